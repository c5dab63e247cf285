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
       bool repairs);

  [[nodiscard]] const Schedule& schedule() const { return schedule_; }
  /// Whether the pointers suit the kernel with plain vector loads.
  [[nodiscard]] bool aligned(const Bindings& bindings) const;
  [[nodiscard]] const std::string& source(bool aligned) const { return sources_[aligned ? 1 : 0]; }
  /// Compiles on first use.
  [[nodiscard]] CUfunction kernel(Context& context, const Bindings& bindings) const;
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
  std::array<std::string, 2> sources_;
  mutable std::array<std::atomic<CUfunction>, 2> kernels_{};
};

}  // namespace tenfold::cuda
