// Compiled kernels on disk. The cache is disposable: an entry that cannot be trusted is a miss.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace tenfold::cuda {

class DiskCache {
 public:
  /// TENFOLD_CACHE_DIR, else tenfold/ under XDG_CACHE_HOME or ~/.cache; empty if there is none.
  static std::filesystem::path default_folder();

  explicit DiskCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// An entry from any version of NVRTC serves, so that a machine with none can run.
  [[nodiscard]] std::optional<std::string> load(const std::string& source, int architecture) const;
  /// Returns whether the entry was written. Other processes see all of it or none.
  [[nodiscard]] bool store(const std::string& source, int architecture,
                           const std::string& cubin) const;

 private:
  void trim() const;

  std::filesystem::path folder_;
};

}  // namespace tenfold::cuda
