// Turns a stretch of one segment into states.
#pragma once

#include "cpu/leaf_folder.hpp"
#include "cpu/segment_schedule.hpp"

namespace tenfold::cpu {

/// Where one run finds its segments.
struct Segments {
  math::Indices offsets;
  const math::i32* order = nullptr;         ///< For keys.
  const math::TableEntry* table = nullptr;  ///< For arrays.
};

class SegmentFolder {
 public:
  SegmentFolder(const SegmentSchedule& schedule, const Frame& frame, const Segments& segments,
                Carver& carver);

  [[nodiscard]] const States& states() const { return states_; }
  /// Points it at one piece of one line, and returns how wide that is.
  i64 start(i64 column);
  /// Folds `count` elements of a segment, after `skipped`, into [lane][position] states from
  /// `state` on. Those above them are lost.
  void fold(i64 segment, std::array<i64, 2> bounds, i64 skipped, i64 count, math::SegmentTree tree,
            i64 state) {
    if (count == 0 || !in_place_ || count > tree.lanes * tree.leaf)
      return fold_any(segment, bounds, skipped, count, tree, state);
    Leaves& leaf = short_leaf_;
    leaf.values = top_.at[0] + (bounds[0] + skipped) * s_.run.strides[0];
    leaf.index = top_.index + bounds[0] + skipped;
    leaf.width = leaf.index_per_slot = tree.lanes;
    leaf.slot_stride = tree.lanes * s_.run.strides[0];
    leaf.count = static_cast<int>((count - 1) >> std::countr_zero(tree.lanes)) + 1;
    leaf.last_width = ((count - 1) & (tree.lanes - 1)) + 1;
    leaf.first_state = state;
    s_.code.loops.fold(leaf, frame_.arguments);
  }

 private:
  void fold_any(i64 segment, std::array<i64, 2> bounds, i64 skipped, i64 count,
                math::SegmentTree tree, i64 state);
  /// Copies the rows of some places of the order to the buffer, and points there.
  Cursor gather(i64 first, i64 count);
  void fold_leaves(LeafFolder::Block& block, i64 count, math::SegmentTree tree);

  const SegmentSchedule& s_;
  const Frame& frame_;
  const Segments& segments_;
  States states_;
  LeafFolder leaves_;
  Cursor buffer_{};
  const char* buffer_end_ = nullptr;
  Cursor top_{};
  i64 width_ = 0;
  /// Whether a stretch of one leaf is read in place. That leaf is then all but set up.
  bool in_place_ = false;
  Leaves short_leaf_{};
};

}  // namespace tenfold::cpu
