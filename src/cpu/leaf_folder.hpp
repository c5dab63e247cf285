// Turns blocks of leaves into states: in place if it can, and otherwise through their map.
#pragma once

#include "cpu/states.hpp"

namespace tenfold::cpu {

/// The addresses of an element of each operand, and its index.
struct Cursor {
  std::array<const char*, kMaxOperands> at;
  i64 index;

  /// `axis` may be null if `steps` is 0.
  void move(const Axis* axis, i64 steps) {
    if (steps == 0) return;
    for (std::size_t i = 0; i < axis->strides.size(); ++i) at[i] += steps * axis->strides[i];
    index += steps * axis->index_stride;
  }
  /// To an element of some axes, in row-major order.
  void move(std::span<const Axis> axes, i64 element) {
    for (; axes.size() > 1; axes = axes.first(axes.size() - 1)) {
      move(&axes.back(), element % axes.back().extent);
      element /= axes.back().extent;
    }
    move(axes.data(), element);
  }
};

class LeafFolder {
 public:
  /// One dimension of a block of leaves.
  struct Span {
    i64 count;
    const Axis* axis;  ///< Null where `count` is 1.
    i64 scale;         ///< Steps of `axis` in one step of the span.

    [[nodiscard]] i64 stride(int operand) const {
      return axis != nullptr ? axis->strides[operand] * scale : 0;
    }
    [[nodiscard]] i64 index_stride() const {
      return axis != nullptr ? axis->index_stride * scale : 0;
    }
  };
  struct Block {
    Cursor cursor;
    Span outer;
    Span lanes;
    Span slots;
    i64 state;
    i64 pitch;
    const i64* index_per_lane;
    i64 missing;   ///< Positions at the end that lack the last slot.
    i64 next_run;  ///< Bytes from the first operand's run to the one that follows it, or 0.
    const char* readable_end;  ///< Of the first operand, as `Leaves` has it.
    Span after;                ///< From the start of its run to what is folded next.
    bool ends_run;
  };

  LeafFolder(const Schedule& schedule, const Frame& frame, const States& states, Carver& carver);

  /// Its lanes are positions. It may overwrite the states after its own, and join the block's
  /// `outer` to its `lanes`: to copy a block takes as long as to fold a short row.
  void fold(Block& block);
  /// Its lanes are lines, and `outer` is their positions, to which `index_per_lane` belongs.
  void fold_across(const Block& block);

 private:
  /// A block as the map sees it: the first `height` of `major` by `minor` rows.
  struct Sheet {
    Span major;
    Span minor;
    i64 height;
    Span columns;
  };

  /// Less where their values are.
  [[nodiscard]] Leaves leaves_of(const Block& block, int channel) const;
  /// Whether a step of `outer` is all of `inner`, for every operand.
  [[nodiscard]] bool continues(Span outer, Span inner) const;
  /// Whether its states and indices let `outer` by `lanes` be taken as one row of lanes.
  [[nodiscard]] bool may_join(const Block& block) const;
  void fold_in_place(const Block& block) const;
  /// Bytes to the same place in the leaf that is folded next, if slots lie far apart; or else 0.
  [[nodiscard]] i64 next_leaf(const Block& block, int operand) const;
  [[nodiscard]] i64 prefetch_distance(const Block& block) const;
  [[nodiscard]] i64 run_bytes(const Block& block) const;
  /// Whether the whole of the next run should be fetched while this one is folded.
  [[nodiscard]] bool has_short_runs(const Block& block) const;
  [[nodiscard]] Block part_of(const Block& block, i64 outer, i64 lane) const;
  void fold_ragged(const Block& block);
  void fold_mapped(Block& block);
  void map(const Block& block, const Sheet& sheet);
  Strided load(const Block& block, const Sheet& sheet, int operand, char* room);
  void look_ahead(Strided rows, i64 height, i64 width, int size, i64 next);
  void store(const Instruction& step, i64 count);
  void call_functor(const Instruction& step, i64 count, char* room);

  const Schedule& s_;
  const Frame& frame_;
  States states_;
  Interpreter map_;
  i64* list_;  ///< Of the backlog.
  i64 listed_ = 0;
  Backlog backlog_;
  char* functor_values_;
  std::byte* functor_arguments_;  ///< A copy, aligned for any type.
};

}  // namespace tenfold::cpu
