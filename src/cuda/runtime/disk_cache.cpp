#include "cuda/runtime/disk_cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <fstream>

#include "base/checksum.hpp"
#include "base/error.hpp"
#include "cuda/runtime/nvrtc.hpp"

namespace tenfold::cuda {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t kMaxBytes = std::uintmax_t{256} << 20;
/// A trim looks at thousands of entries in a full cache. A process's first store makes one.
constexpr unsigned kStoresPerTrim = 32;
constexpr std::string_view kExtension = ".tenfold-kernel";

// An entry is its whole key, the cubin, and the cubin's checksum as 16 hexadecimal digits.
constexpr std::size_t kDigits = 16;

std::string digest(std::string_view text) {
  return join(std::hex, std::setfill('0'), std::setw(kDigits),
              checksum(std::as_bytes(std::span(text))));
}

/// Kernels are code, so only root, this user and a named folder's owner may have written them.
bool is_trusted(const struct stat& file, const fs::path& folder, DiskCache::Folder kind) {
  if ((file.st_mode & S_IWOTH) != 0) return false;
  if (file.st_uid == geteuid() || file.st_uid == 0) return true;
  struct stat status{};
  return kind == DiskCache::Folder::named && stat(folder.c_str(), &status) == 0 &&
         status.st_uid == file.st_uid && (status.st_mode & S_IWOTH) == 0;
}

/// How the names of this library's entries for an architecture begin. NVRTC's version follows.
std::string prefix(int architecture) {
  return join(embedded_digest().substr(0, 8), "-sm_", architecture, "-nvrtc");
}

}  // namespace

fs::path DiskCache::default_folder() {
  if (const char* folder = std::getenv("TENFOLD_CACHE_DIR")) return folder;
  if (const char* caches = std::getenv("XDG_CACHE_HOME")) return fs::path(caches) / "tenfold";
  if (const char* home = std::getenv("HOME")) return fs::path(home) / ".cache" / "tenfold";
  return {};
}

DiskCache DiskCache::usual(const Card& card, int version) {
  const bool named = std::getenv("TENFOLD_CACHE_DIR") != nullptr;
  return {default_folder(), named ? Folder::named : Folder::personal, card, version};
}

DiskCache::DiskCache(fs::path folder, Folder kind, const Card& card, int version)
    : folder_(std::move(folder)), kind_(kind), architecture_(card.architecture), version_(version) {
  if (version != 0) return;
  const std::string start = prefix(architecture_);
  std::error_code error;
  for (fs::directory_iterator it(folder_, error); it != fs::directory_iterator();
       it.increment(error)) {
    const std::string name = it->path().filename();
    int found = 0;
    if (name.starts_with(start))
      std::from_chars(name.data() + start.size(), name.data() + name.size(), found);
    if (driver_accepts(card, found)) version_ = std::max(version_, found);
  }
}

std::string DiskCache::key_of(const std::string& source) const {
  std::string key = join("tenfold ", TENFOLD_VERSION, ' ', embedded_digest(), " NVRTC ", version_);
  for (const std::string& flag : compile_flags(architecture_)) key += ' ' + flag;
  return join(key, '\n', source, '\0');
}

fs::path DiskCache::path_of(const std::string& key) const {
  return folder_ / join(prefix(architecture_), version_, '-', digest(key), kExtension);
}

std::optional<std::string> DiskCache::load(const std::string& source) const {
  const std::string key = key_of(source);
  const fs::path path = path_of(key);
  struct stat status{};
  if (folder_.empty() || stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
      !is_trusted(status, folder_, kind_)) {
    return std::nullopt;
  }
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size <= key.size() + kDigits || size > kMaxBytes) return std::nullopt;
  std::string entry(size, '\0');
  std::ifstream(path, std::ios::binary).read(entry.data(), status.st_size);
  std::string cubin = entry.substr(key.size(), size - key.size() - kDigits);
  if (!entry.starts_with(key) || !entry.ends_with(digest(cubin))) return std::nullopt;
  return cubin;
}

bool DiskCache::store(const std::string& source, const std::string& cubin) const {
  if (folder_.empty()) return false;
  std::error_code error;
  if (fs::create_directories(folder_, error) && kind_ == Folder::personal)
    fs::permissions(folder_, fs::perms::owner_all, error);
  const std::string key = key_of(source);
  std::string temporary = folder_ / join("XXXXXX", kExtension);
  const int file = mkstemps(temporary.data(), kExtension.size());
  if (file < 0) return false;
  const std::string entry = key + cubin + digest(cubin);
  const bool written =
      write(file, entry.data(), entry.size()) == std::ssize(entry) && fchmod(file, 0644) == 0;
  const bool stored =
      close(file) == 0 && written && rename(temporary.c_str(), path_of(key).c_str()) == 0;
  if (!stored) fs::remove(temporary, error);
  static std::atomic<unsigned> stores = 0;
  if (stores++ % kStoresPerTrim == 0) trim();
  return stored;
}

void DiskCache::trim() const {
  std::error_code error;
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> entries;
  for (fs::directory_iterator it(folder_, error); it != fs::directory_iterator();
       it.increment(error)) {
    std::error_code gone;
    const std::uintmax_t size = it->file_size(gone);
    if (!gone && it->path().extension() == kExtension)
      entries.emplace_back(it->last_write_time(gone), size, it->path());
  }
  std::ranges::sort(entries, std::greater{});
  std::uintmax_t total = 0;
  for (const auto& [time, size, path] : entries) {
    total += size;
    if (total > kMaxBytes) fs::remove(path, error);
  }
}

}  // namespace tenfold::cuda
