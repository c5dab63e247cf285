// The CUDA back end: one launch for the phases that fuse, and one for each of the others.
#pragma once

#include "cuda/fusion.hpp"
#include "cuda/pass.hpp"

namespace tenfold::cuda {

class Executor final : public tenfold::Executor {
 public:
  /// With an `architecture`, neither the driver nor a device is touched until `run`.
  Executor(const Request& request, const Program& program, std::span<const Layout> layouts,
           std::string_view architecture);

  void check(const Bindings& bindings) const override;
  void run(const Bindings& bindings) const override;
  [[nodiscard]] Family family() const override { return parts_[0]->schedule().family; }
  [[nodiscard]] bool fuses() const override { return launches_.size() < parts_.size(); }
  [[nodiscard]] std::size_t workspace_size() const override { return workspace_size_; }
  [[nodiscard]] std::string describe(std::size_t phase) const override;

  [[nodiscard]] std::string compile(Artifact artifact, const Bindings& bindings) const override;
  void precompile(const std::filesystem::path& folder) const override;

 private:
  void check_pointers(const Context& context, const Bindings& bindings) const;

  int device_;
  Card card_;
  std::optional<SumOfSets> sum_of_sets_;
  std::deque<Passes> launches_;
  std::vector<const Part*> parts_;  ///< Of each phase, for aligned pointers.
  /// The start of the workspace, which holds what phases feed one another.
  std::size_t fed_room_ = 0;
  std::size_t workspace_size_ = 0;
};

}  // namespace tenfold::cuda
