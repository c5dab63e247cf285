// The order in which elements merge. A back end fixes it from the reducer and the layout's axes
// from the outermost reduced one inward; every kernel family and every split then follows it.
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
  bool ordered;  ///< Whether the reducer's results depend on the tree at all.
  int row_leaf;
  int column_leaf;
  /// A line's leaves up to this long double, if that lets one hold a run under half as long again.
  int stretched_leaf;
  int line_bytes;      ///< A shorter line grows, if it can, by taking in outer axes.
  int line_alignment;  ///< Folding goes on, if it can, until a line's bytes are a multiple of this.
  int long_run;        ///< An innermost reduced axis of this many bytes needs no line.
  int leading_run;     ///< Nor does one of this many that is as long as the others together.
  int short_run;       ///< A reduced axis of at most this many bytes is never folded.
  int min_steps;       ///< That folding leaves each position; regrouping must not outweigh them.
  int max_fold;        ///< Positions that folding may make a line.
  int max_group;       ///< Positions that one block or task can regroup.
  bool folds_rows;     ///< Whether a single reduced axis is dealt out to lanes, for SIMD.
  /// Whether a short line may grow where an operand is constant along it so far, or from then on.
  bool repeats;
};

/// Immutable. What a schedule may do with it is to ask for another that gives the same bits.
class Tree {
 public:
  Tree(const Layout& layout, const TreeRules& rules);
  /// The axes and the leaf of a kernel whose order of merges is its own, as for groups and scans.
  Tree(Axes lines, Axes steps, Axes line, int leaf)
      : lines_(std::move(lines)),
        steps_(std::move(steps)),
        line_(std::move(line)),
        leaf_(leaf),
        ordered_(true) {}

  /// Kept axes outside the line.
  [[nodiscard]] const Axes& lines() const { return lines_; }
  /// Reduced axes outside the line; never empty.
  [[nodiscard]] const Axes& steps() const { return steps_; }
  /// The innermost axes, kept or reduced, which each operand walks with one stride.
  [[nodiscard]] const Axes& line() const { return line_; }
  /// Where not 0, the positions that exist in the last step of each run.
  [[nodiscard]] i64 ragged() const { return ragged_; }
  [[nodiscard]] int leaf() const { return leaf_; }

  [[nodiscard]] const Axis& run() const { return steps_.back(); }
  [[nodiscard]] std::span<const Axis> outer_steps() const {
    return {steps_.data(), steps_.size() - 1};
  }
  [[nodiscard]] i64 leaves_per_run() const { return (run().extent + leaf_ - 1) / leaf_; }
  [[nodiscard]] i64 leaves() const { return volume(outer_steps()) * leaves_per_run(); }
  [[nodiscard]] i64 width() const { return volume(line_); }
  /// The positions that must stay together: those of the outermost reduced axis of the line.
  [[nodiscard]] i64 group() const;
  /// The line's kept or reduced axes, each with its stride in positions.
  [[nodiscard]] Axes within_line(bool reduced) const;
  /// The bytes from one of an operand's elements in the line to the next.
  [[nodiscard]] i64 position_stride(int operand) const;
  /// The consecutive positions that share each of those, if the operand moves along the line at
  /// all; or else 1. All operands for which it is more than 1 agree.
  [[nodiscard]] i64 repeat(int operand) const;
  [[nodiscard]] i64 repeat() const;
  /// The positions after which an operand starts again, if it does; or else 0. They divide a group.
  /// All operands that start again agree.
  [[nodiscard]] i64 cycle(int operand) const;
  [[nodiscard]] i64 cycle() const;

  /// Whether both give each output the same bits, whatever their kept axes.
  [[nodiscard]] bool merges_as(const Tree& other) const;

  /// With the line's axes among `lines`. Throws unless `group()` is 1.
  [[nodiscard]] Tree without_line() const;
  /// With the kept axes ordered and divided in another way. Throws unless `group()` is 1.
  [[nodiscard]] Tree with_kept(Axes lines, Axes line) const;
  /// Throws unless order is free, or both the old leaf and the new hold a whole run.
  [[nodiscard]] Tree with_leaf(i64 leaf) const;
  /// With a leaf no longer than the power of two that holds a run.
  [[nodiscard]] Tree trimmed() const;

 private:
  void fold(Axis& axis, i64 lanes);
  [[nodiscard]] bool can_repeat(const Axis& next, const TreeRules& rules) const;
  [[nodiscard]] bool can_cycle(std::span<const Axis> outer, const TreeRules& rules) const;
  void grow_line(Axes& axes, const TreeRules& rules);

  Axes lines_;
  Axes steps_;
  Axes line_;
  i64 ragged_ = 0;
  int leaf_;
  bool ordered_;
};

}  // namespace tenfold
