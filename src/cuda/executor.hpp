// The CUDA back end: one launch for each run, and a second where exact mode may need repair.
#pragma once

#include "cuda/pass.hpp"

namespace tenfold::cuda {

class Executor final : public tenfold::Executor {
 public:
  /// With an `architecture`, neither the driver nor a device is touched until `run`.
  Executor(const Request& request, const Program& program, const Layout& layout,
           std::string_view architecture);

  void check(const Bindings& bindings) const override;
  void run(const Bindings& bindings) const override;
  [[nodiscard]] Family family() const override { return main_.aligned.schedule().family; }
  [[nodiscard]] std::size_t workspace_size() const override;
  [[nodiscard]] std::string describe() const override;

  [[nodiscard]] std::string compile(Artifact artifact, const Bindings& bindings) const;
  void precompile(const std::filesystem::path& folder) const;

 private:
  void check_pointers(const Context& context, const Bindings& bindings) const;

  const Program& program_;
  bool reads_;
  int device_;
  Card card_;
  Passes main_;
  std::optional<Passes> repair_;
};

}  // namespace tenfold::cuda
