// How a phase over groups is divided. Nothing here depends on the thread count.
#pragma once

#include "cpu/schedule.hpp"
#include "plan/groups.hpp"

namespace tenfold::cpu {

/// A segment counts as this many elements more, so that empty ones are shared out too.
inline constexpr i64 kSegmentWeight = 8;

/// Segment s starts at *place* `offsets[s] + s * kSegmentWeight`, and is cut into *units* of `unit`
/// elements, each a subtree. A task takes one piece of one line, of the units that start in its
/// *tile* of `unit` places. Outputs are numbered by line, then segment, then position.
struct SegmentSchedule {
  GroupLayout layout;
  i64 size;
  bool combines;
  bool gathers;  ///< Rows are copied to a dense buffer, in the order of their keys.
  math::SegmentTrees trees;
  i64 piece;
  i64 pieces;
  Axis run;  ///< These two are the layout's, or the buffer's.
  Axis line;
  Layout written;  ///< What the writer sees.
  Schedule code;

  i64 row;    ///< The most states that one leaf gives.
  i64 batch;  ///< Leaves that are folded before any are merged.
  i64 unit;
  i64 tiles;
  /// Each segment has one output and the same lanes, so those of many can merge at once.
  bool defers_lanes;
  bool counts_groups;  ///< The finish reads how many elements each has.

  SegmentSchedule(const Request& request, const Program& program, const Phase& phase);
  SegmentSchedule(const SegmentSchedule&) = delete;

  [[nodiscard]] i64 columns() const { return volume(layout.lines) * pieces; }
};

}  // namespace tenfold::cpu
