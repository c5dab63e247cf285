// What the kernels of selection and scans are given. The host fills it, so it compiles there too.
#pragma once

#include "cuda/kernels/call.hpp"
#include "math/order.hpp"

namespace tenfold::kernels {

/// The shape of a tile of lines in shared memory, in items.
struct LineTile {
  u32 crew;
  u32 each;  ///< Consecutive steps that a member of a crew holds.
  bool across;

  /// The pitches put a warp's members in different banks. Across the lines, they do the same for
  /// the elements that a warp loads.
  [[nodiscard]] constexpr u32 line_pitch() const { return (each | 1) * (is_skewed() ? 1 : crew); }
  [[nodiscard]] constexpr u32 member_pitch() const {
    const u32 lines = kThreads / crew;
    return is_skewed() ? lines * (each | 1) + (kWarp / crew - lines) * (each | 1) % kWarp
                       : each | 1;
  }
  [[nodiscard]] constexpr u32 items() const {
    return (kThreads / crew - 1) * line_pitch() + (crew - 1) * member_pitch() + each;
  }
  /// The threads that load so many vectors side by side.
  [[nodiscard]] constexpr u32 lanes(u32 vectors) const {
    u32 lanes = 1;
    while (lanes < lesser<u32>(vectors, across ? kThreads : larger<u32>(crew, kWarp))) lanes *= 2;
    return lanes;
  }
  [[nodiscard]] constexpr bool is_skewed() const { return across && crew <= kWarp; }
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
  u32 ahead;   ///< A scan's block prefetches the tile of the one that comes so many later.
  u64 chunk;   ///< In leaves.
  u64* board;  ///< What the blocks of a line tell one another. All 0 at the start of a run.
  void* entries;
  void* merged_entries;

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
inline constexpr int kCrewBytes = 2 * (kThreads / kWarp) * 24;

/// What a cut leaves of a long line's candidates for top-k. An exact cut would take more rounds.
constexpr u32 survivors(u32 k, u32 room) { return lesser(k + k / 2, room / 2); }

/// A candidate of top-k.
template <class Key, class Index>
struct alignas(2 * larger(sizeof(Key), sizeof(Index))) Entry {
  Key key;
  Index index;
};
/// The place of an entry in shared memory, where threads are `kSortedEach` entries apart.
constexpr u32 padded(u32 entry) { return entry + entry / kSortedEach; }

}  // namespace tenfold::kernels
