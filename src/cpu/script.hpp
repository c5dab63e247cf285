// Typed code, made ready for the CPU's interpreter.
#pragma once

#include <utility>

#include "cpu/kernels.hpp"
#include "plan/executor.hpp"

namespace tenfold::cpu {

/// Elements in one block.
inline constexpr i64 kBlock = 2048;

/// Hands out pieces of one allocation. With no memory it only measures.
class Carver {
 public:
  explicit Carver(char* memory = nullptr) : memory_(memory) {}
  template <class T = char>
  T* take(i64 count) {
    const i64 offset = std::exchange(used_, used_ + ceil_div(count * i64{sizeof(T)}, 64) * 64);
    return memory_ != nullptr ? reinterpret_cast<T*>(memory_ + offset) : nullptr;
  }
  [[nodiscard]] i64 used() const { return used_; }

 private:
  char* memory_;
  i64 used_ = 0;
};

/// Code with its loops looked up, its f32 arithmetic joined into chains, and its values given
/// places. Made once for a plan.
struct Script {
  /// One instruction, or else a chain.
  struct Task {
    int id;
    ElementLoop loop = nullptr;
    std::vector<Link> chain{};
  };

  Instructions code;
  std::vector<Task> tasks;
  std::vector<i64> offsets;  ///< Of each value's room.
  std::vector<i64> sizes;    ///< Of each value's elements.
  i64 bytes = 0;
  CopyLoop copy = copy_loop();
  BlockCopyLoop copy_block = block_copy_loop();
  CountLoop count = count_loop();
  ChainLoop chain = chain_loop();

  /// `block` is the most elements that will be run at once. Only `results` outlast a run, and -1
  /// among them is none. The others stay in registers, or give up their room once they are read.
  Script(Instructions instructions, std::span<const int> results, i64 block);
};

/// Whether an instruction's value follows from other values alone.
inline bool is_computed(const Instruction& step) {
  using enum Instruction::Kind;
  return step.kind == convert || step.kind == apply || step.kind == concat;
}

/// Returns a value like `id` whose NaNs all have the same bits, and adds its code if it needs any.
int add_canonical(Instructions& code, int id);

}  // namespace tenfold::cpu
