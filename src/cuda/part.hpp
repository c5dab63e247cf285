// One phase's share of a kernel: its schedule, and its block of the kernel's parameters.
#pragma once

#include "cuda/runtime/context.hpp"
#include "cuda/schedule.hpp"
#include "plan/executor.hpp"

namespace tenfold::cuda {

/// What a kernel's parameters may take.
inline constexpr std::size_t kMaxParameterBytes = 4096;

/// What lies where in `Call::words`, and how many there are.
struct Words {
  kernels::Slots slots;
  kernels::Tables tables;
  int count;
};

class Part {
 public:
  /// A part that is `alone` in its kernel takes one of a few sizes, so that more shapes share that.
  Part(const Request& request, const Program& program, const Phase& phase, const Layout& layout,
       Schedule schedule, bool alone);

  const Phase& phase;
  const Layout& layout;

  [[nodiscard]] const Schedule& schedule() const { return schedule_; }
  [[nodiscard]] Words words() const { return {slots_, tables_, static_cast<int>(words_.size())}; }
  [[nodiscard]] std::size_t call_bytes() const;
  /// Throws if the device could not reach its targets, or its operands.
  void check_pointers(const Context& context, const Bindings& bindings, bool with_operands) const;
  [[nodiscard]] bool suits(const Frame& frame) const;
  void write_call(const Frame& frame, const Scratch& scratch, i64* call) const;

 private:
  kernels::Table add_table(std::span<const Axis> given, int least_rank, int columns, bool indexed);
  void add_operands();

  Schedule schedule_;
  kernels::Slots slots_;
  kernels::Tables tables_;
  std::vector<i64> words_;  ///< `Call::words`, with each operand's address taken as 0.
};

}  // namespace tenfold::cuda
