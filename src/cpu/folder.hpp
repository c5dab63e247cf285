// The first stage of the tree on the CPU: a tile's leaves become one state for each position.
#pragma once

#include "cpu/leaf_folder.hpp"

namespace tenfold::cpu {

class Folder {
 public:
  Folder(const Schedule& schedule, const Frame& frame, Carver& carver);

  /// Folds an aligned range of leaves. The tile's states are then the first of `states()`.
  void fold(const Tile& tile, i64 first_leaf, i64 leaves);
  [[nodiscard]] const States& states() const { return states_; }

 private:
  /// Moves to a run of the steps, and returns the first operand's bytes from there to the next.
  i64 move_to_run(Cursor& cursor, i64 run);
  /// From a run of these lines to the one that is most likely to be folded next.
  [[nodiscard]] LeafFolder::Span after(const Tile& tile, i64 lines) const;
  void fold_batch(const Cursor& start, const Tile& tile, i64 lines, i64 state, i64 first_leaf,
                  i64 leaves);
  void fold_positions(LeafFolder::Block& block, const Tile& tile, i64 lines);

  const Schedule& s_;
  const Frame& frame_;
  States states_;
  LeafFolder leaves_;
  i64* digits_;  ///< The place of `run_` along each outer step.
  i64 per_run_;  ///< Leaves, and of those the ones that lack no element.
  i64 full_;
  i64 run_ = -2;
};

}  // namespace tenfold::cpu
