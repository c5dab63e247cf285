// One kernel launch of a plan: its schedule, its parameter block and its compiled code.
#pragma once

#include <atomic>

#include "cuda/runtime/context.hpp"
#include "cuda/schedule.hpp"
#include "plan/executor.hpp"

namespace tenfold::cuda {

class Pass {
 public:
  Pass(const Request& request, const Program& program, const Layout& layout, const Card& card,
       Variant variant);

  [[nodiscard]] const Schedule& schedule() const { return schedule_; }
  [[nodiscard]] bool suits(const Bindings& bindings) const;
  [[nodiscard]] const std::string& source() const { return source_; }
  /// Compiles on first use.
  [[nodiscard]] CUfunction kernel(Context& context) const;
  void launch(const Context& context, CUfunction kernel, const Bindings& bindings,
              const Scratch& scratch) const;

 private:
  kernels::Table add_table(std::span<const Axis> axes, int columns, bool indexed,
                           bool optional = false);
  void add_operands();

  const Program& program_;
  Schedule schedule_;
  kernels::Slots slots_;
  std::vector<i64> words_;  ///< `Call::words`, with each operand's address taken as 0.
  std::string source_;
  mutable std::atomic<CUfunction> kernel_{};
};

/// A pass for aligned pointers and one for others, so that addresses stay out of a plan's key.
struct Passes {
  Pass aligned;
  Pass other;

  Passes(const Request& request, const Program& program, const Layout& layout, const Card& card,
         bool repairs)
      : aligned(request, program, layout, card, {repairs, true}),
        other(request, program, layout, card, {repairs, false}) {}

  [[nodiscard]] const Pass& for_pointers(const Bindings& bindings) const {
    return aligned.suits(bindings) ? aligned : other;
  }
  [[nodiscard]] std::size_t workspace_size() const {
    return std::max(aligned.schedule().workspace_bytes, other.schedule().workspace_bytes);
  }
};

}  // namespace tenfold::cuda
