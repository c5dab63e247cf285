// Tiles of lines, for selection and scans: the ways from operands to values, and from results to
// targets.
#pragma once

#include "cpu/tasks.hpp"
#include "plan/order.hpp"

namespace tenfold::cpu {

/// Elements in a block, which is some steps of each line of a tile.
inline constexpr i64 kLineBlock = 4096;

/// What every thread knows of a problem. A tile is a piece of the innermost kept axis.
class LineExecutor : public Executor {
 public:
  LineExecutor(const Request& request, const Program& program);

  [[nodiscard]] Family family() const final { return across_ ? Family::columns : Family::rows; }
  [[nodiscard]] std::string describe(std::size_t phase) const final;

 protected:
  [[nodiscard]] Frame frame_of(const Bindings& bindings) const {
    return {bindings, phase_, layout_, nullptr};
  }
  [[nodiscard]] DType value_type() const { return phase_.map[phase_.channels[0].value].dtype; }
  [[nodiscard]] i64 pieces() const { return ceil_div(layout_.lines.back().extent, piece_); }
  [[nodiscard]] i64 tiles() const;
  [[nodiscard]] i64 threads() const;
  /// The steps that a task takes: all of them, or else a power of two that is at least `least`.
  [[nodiscard]] i64 chunk(i64 threads, i64 least) const;

  const Phase& phase_;
  OrderLayout layout_;
  Ordering ordering_;
  bool across_;    ///< Blocks are [step][line], and otherwise [line][step].
  i64 piece_ = 1;  ///< Lines in a tile.
  int splits_;

 private:
  friend class LineTile;

  Script map_;
  std::vector<int> stored_;
  Script finish_;
};

/// One thread's tile.
class LineTile {
 public:
  struct Block {
    const char* values;
    const math::u8* keep;  ///< Null if all are kept.
    i64 steps;
  };

  LineTile(const LineExecutor& plan, const Frame& frame);

  void locate(i64 tile);
  [[nodiscard]] i64 lines() const { return lines_; }
  /// As many of these steps as one block can take.
  Block load(i64 first, i64 steps) { return load(0, lines_, first, steps); }
  const char* load_one(i64 line, i64 step) { return load(line, 1, step, 1).values; }
  /// Copies elements that are laid out as the last block's, to rows that are `pitch` bytes apart.
  void unpack(char* to, i64 pitch, const char* from, int size) const;
  /// Takes a block of each of the reducer's results, for `count` results of each line.
  void store(i64 first, i64 count, std::span<const char* const> results);

 private:
  Block load(i64 line, i64 lines, i64 first, i64 steps);

  const LineExecutor& plan_;
  const Frame& frame_;
  Memory memory_;
  Carver carver_;
  Interpreter map_;
  Interpreter finish_;
  std::array<i64, kMaxOperands + kMaxTargets> offsets_{};  ///< In each operand, then each target.
  i64 lines_ = 0;
  i64 width_ = 0;  ///< Of the last block.
};

}  // namespace tenfold::cpu
