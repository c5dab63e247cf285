// The order in which elements merge. A back end fixes it from the layout's axes from the
// outermost reduced one inward; every kernel family and every split then follows it.
//
// An output is reduced in two stages. First, at each position of the `line`, over the `steps`:
// each run of the last step axis is cut into leaves of `leaf` elements, and the leaves, numbered
// in order, merge in a binary tree by index. Then the positions that belong to the output merge
// in a binary tree by index too. Any aligned power-of-two range of leaves is a subtree, which is
// what lets a schedule split the work freely.
#pragma once

#include "plan/layout.hpp"

namespace tenfold {

/// What a back end's kernels like. Changing any of it changes results' bits.
struct TreeRules {
  int element_size;
  int row_leaf;
  int column_leaf;
  int line_bytes;   ///< A shorter line grows, if it can, by taking in outer axes.
  int long_run;     ///< An innermost reduced axis of this many bytes needs no line.
  int short_run;    ///< A reduced axis of at most this many bytes is never folded.
  int min_steps;    ///< That folding leaves each position; regrouping must not outweigh them.
  int max_fold;     ///< Positions that folding may make a line.
  int max_group;    ///< Positions that one block or task can regroup.
  bool folds_rows;  ///< Whether a single reduced axis is dealt out to lanes, for SIMD.
};

struct Tree {
  Axes lines;  ///< Kept axes outside the line.
  Axes steps;  ///< Reduced axes outside the line; never empty.
  Axes line;   ///< The innermost axes, kept or reduced, which each operand walks with one stride.
  i64 ragged = 0;  ///< Where not 0, the positions that exist in the last step of each run.
  int leaf = 1;

  [[nodiscard]] const Axis& run() const { return steps.back(); }
  [[nodiscard]] std::span<const Axis> outer_steps() const {
    return {steps.data(), steps.size() - 1};
  }
  [[nodiscard]] i64 leaves_per_run() const { return (run().extent + leaf - 1) / leaf; }
  [[nodiscard]] i64 leaves() const { return volume(outer_steps()) * leaves_per_run(); }
  [[nodiscard]] i64 width() const { return volume(line); }
  /// The positions that must stay together: those of the outermost reduced axis of the line.
  [[nodiscard]] i64 group() const;
  /// The line's kept or reduced axes, each with its stride in positions.
  [[nodiscard]] Axes within_line(bool reduced) const;
  /// The bytes from one position to the next.
  [[nodiscard]] i64 position_stride(int operand) const {
    return line.empty() ? 0 : line.back().strides[operand];
  }
  /// Moves the line's axes out to `lines`. The order of merges is unchanged if `group()` is 1.
  void drop_line();
};

Tree make_tree(const Layout& layout, const TreeRules& rules);

}  // namespace tenfold
