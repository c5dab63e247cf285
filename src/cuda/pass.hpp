// One kernel launch of a plan, which runs one phase or several that are fused.
#pragma once

#include <atomic>
#include <deque>

#include "cuda/part.hpp"
#include "cuda/runtime/context.hpp"

namespace tenfold::cuda {

class Pass {
 public:
  Pass(std::vector<Part> parts, const std::optional<Functor>& functor);

  [[nodiscard]] std::span<const Part> parts() const { return parts_; }
  [[nodiscard]] std::size_t workspace_size() const { return parts_[0].schedule().workspace_bytes; }
  [[nodiscard]] bool suits(const Bindings& bindings) const;
  [[nodiscard]] const std::string& source() const { return source_; }
  /// Compiles on first use.
  CUfunction kernel(Context& context) const;
  void launch(Context& context, const Bindings& bindings, void* fed, const Scratch& scratch) const;

 private:
  std::vector<Part> parts_;
  std::string source_;
  Grid grid_;
  mutable std::atomic<const Context::Kernel*> kernel_{};
};

/// A pass for aligned pointers and a pass for others, so that addresses stay out of a plan's key.
/// Both follow the same trees, but each may have its own families.
struct Passes {
  Pass aligned;
  Pass other;

  /// Of phases that are fused.
  explicit Passes(std::array<std::vector<Part>, 2> parts)
      : aligned(std::move(parts[0]), {}), other(std::move(parts[1]), {}) {}
  /// Of a phase that has its kernel to itself. `schedule(aligned)` gives each pass's.
  template <class MakeSchedule>
  Passes(const Request& request, const Program& program, const Phase& phase, const Layout& layout,
         MakeSchedule schedule)
      : aligned({Part(request, program, phase, layout, schedule(true), true)},
                request.problem.functor),
        other({Part(request, program, phase, layout, schedule(false), true)},
              request.problem.functor) {}

  [[nodiscard]] bool writes() const { return aligned.parts()[0].layout.outputs != 0; }
  [[nodiscard]] const Pass& for_pointers(const Bindings& bindings) const {
    return aligned.suits(bindings) ? aligned : other;
  }
};

std::vector<std::string> sources_of(const std::deque<Passes>& launches);

}  // namespace tenfold::cuda
