// What the kernels of groups are given. The host fills these, so they compile there too.
#pragma once

#include "cuda/kernels/call.hpp"
#include "math/bins.hpp"
#include "math/indices.hpp"

namespace tenfold::kernels {

/// Segment s starts at *place* `offsets[s] + s * weight`, and is cut into *units* of `1 << shift`
/// elements, each a subtree. A *tile* is as many places, and has the units that start there. So a
/// segment's units lie in consecutive tiles, and every tile has about as much to do.
///
/// A *column* is what one thread or warp takes of the kept axes. Outputs are numbered by segment.
struct Segments {
  Indices offsets;
  const i32* order;  ///< For keys.
  u64 count;
  u64 length;   ///< Of the axis.
  u64 outputs;  ///< Of each segment.
  u64 tiles;
  u64 columns;
  u32 shift;
  u32 weight;
  u64* first_segments;  ///< That start in each tile, and past the last.
  u32* tickets;         ///< For each tile and column.
  SegmentTrees trees;
};

/// Sums by key, in cells of [row][key][output].
struct Binning {
  Indices keys;
  u64* cells;
  u32* used;  ///< How far the cells in use reach from the first, and then from the last possible.
  u32 length;
  u32 size;
  u32 outputs;  ///< Of each key.
  Bins bins;
};

/// Cells that a block keeps in shared memory, each with a tag that says which it is.
inline constexpr u32 kNearCells = 4096;
/// Terms that a thread loads at once.
inline constexpr int kBinBatch = 8;

/// One pass of a stable radix sort, which drops the keys that are out of range.
struct Sorting {
  static constexpr int kDigitBits = 8;  ///< A thread for each value.
  static constexpr int kKeysPerThread = 16;
  static constexpr u32 kTile = kKeysPerThread * kThreads;
  /// Of shared memory: a tile's keys, its places and in 16 bits its order; a count of each digit
  /// for each warp and for the block; and a sum for each warp.
  static constexpr u32 kWords =
      5 * kTile / 2 + (kThreads / kWarp + 1) * kThreads + kThreads / kWarp;

  Indices keys;
  const i32* order;  ///< Null in the first pass.
  i32* sorted_keys;
  i32* sorted_order;
  i32* copy;    ///< If not null, it gets each key, or -1.
  u32* counts;  ///< [digit][tile], then each digit's total, then the keys that are kept.
  u32 length;
  u32 size;
  u32 shift;
  u32 tiles;
};

/// The one kernel that prepares for the others, whatever their types.
struct Preparation {
  enum class Step { count_digits, scan_counts, move_keys, find_offsets, find_tiles };
  Step step;
  i32* offsets;
  Sorting sorting;
  Segments segments;
};

/// Brings a table to the device as a kernel's parameter, which a graph can hold.
template <int kEntries>
struct Upload {
  TableEntry* to;
  u64 count;
  TableEntry entries[kEntries];
};

}  // namespace tenfold::kernels
