// What the kernels of selection and scans are given. The host fills it, so it compiles there too.
#pragma once

#include "cuda/kernels/call.hpp"
#include "math/order.hpp"

namespace tenfold::kernels {

/// How the threads of a block go through a tile's vectors, in the order of memory.
struct Sweep {
  u32 inner;  ///< Vectors along the axis that is innermost in memory.
  Divisor by_inner;
};

/// A *line* is one index of the kept axes, and its elements are its *steps*. A *crew* of threads
/// takes each line of a tile. A block takes one *chunk* of the steps of one tile.
struct Ordered {
  u64 lines;
  u64 steps;
  u64 results;  ///< Of each line, in this launch.
  i64 result_strides[2];
  i64 first_result;  ///< Where this launch's results start; for a scan, those of its steps.
  u32 tiles;
  Divisor by_tiles;
  u32 chunks;
  u64 chunk;   ///< In leaves.
  u64* board;  ///< What the blocks of a line tell one another. All 0 at the start of a run.
  void* entries;
  void* merged_entries;

  // A tile in shared memory.
  Sweep loads;
  Sweep elements;  ///< The same, with vectors of one.
  u32 line_pitch;
  u32 member_pitch;

  // Passes over a long line. Each of the first `digits` finds `digit_bits` more bits of a key.
  u32 first_pass;
  u32 end_pass;
  u32 digits;
  u32 digit_bits;
  u32 zero_bits;  ///< At the low end of every key.
  Method method;
  u64 sorted_run;  ///< Entries in each run that is sorted already, or 0.

  /// The ranks that passes look for: one for top-k, and two for each quantile.
  [[nodiscard]] constexpr u32 ranks(bool quantiles) const { return quantiles ? 2 * results : 1; }
  /// Of the board of a line that takes passes: two counts, the ranks, and their digits' counts, or
  /// in the end two counts for each chunk.
  [[nodiscard]] constexpr u64 board_words(bool quantiles) const {
    return 2 + 2 * ranks(quantiles) + larger<u64>(ranks(quantiles) << digit_bits, 2 * chunks);
  }
};

/// Quantiles in one launch. Their `q` follow its `Ordered`.
inline constexpr int kMostQuantiles = 16;
/// Entries that a thread sorts, and that it merges at a time.
inline constexpr int kSortedEach = 8;
/// The start of shared memory, through which a crew's warps talk.
inline constexpr int kCrewBytes = 2 * (kThreads / kWarp) * 8;

/// A candidate of top-k.
template <class Key, class Index>
struct alignas(2 * larger(sizeof(Key), sizeof(Index))) Entry {
  Key key;
  Index index;
};
/// The place of an entry in shared memory, where threads are `kSortedEach` entries apart.
constexpr u32 padded(u32 entry) { return entry + entry / kSortedEach; }

}  // namespace tenfold::kernels
