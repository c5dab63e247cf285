// A block's lines, for selection and scans: where their elements are, and where their results go.
#pragma once

#include "cuda/kernels/block.hpp"
#include "cuda/kernels/loads.hpp"
#include "cuda/kernels/order_calls.hpp"

namespace tenfold::kernels {

template <class P>
struct Lines {
  using Call = typename P::Call;
  using Index = typename P::Index;
  static constexpr u32 kPerTile = kThreads / P::kCrew;

  const Call& call;
  const Ordered g;
  u32 chunk;
  Index first;  ///< The tile's first line.

  /// Neighbouring blocks take neighbouring tiles, and every chunk comes after those before it.
  TENFOLD_INLINE Lines(const Call& call, u32 block)
      : call(call),
        g(given(call)),
        chunk(P::kSplits ? divide(block, g.by_tiles) : 0),
        first(Index{block - chunk * g.tiles} * kPerTile) {}

  TENFOLD_INLINE static Ordered given(const Call& call) {
    constexpr Slots kSlots = P::kSlots;
    return read_words<Ordered>(call, kSlots.functor());
  }
  /// Where the quantile with this number lies among so many elements.
  [[nodiscard]] TENFOLD_INLINE Place place(u32 quantile, u64 count) const {
    constexpr Slots kSlots = P::kSlots;
    const i64 q = call.words[kSlots.functor() + sizeof(Ordered) / 8 + quantile];
    return Place::of(bit_cast<f64>(q), count, g.method);
  }

  /// This thread's line in the tile, and its place in that line's crew.
  TENFOLD_INLINE static u32 own() { return thread_index() / P::kCrew; }
  TENFOLD_INLINE static u32 member() { return thread_index() % P::kCrew; }
  [[nodiscard]] TENFOLD_INLINE bool has(u32 line) const {
    return first + line < static_cast<Index>(g.lines);
  }

  /// The first step of a line. A vector of `kVector` lines is one line to a Cursor.
  [[nodiscard]] TENFOLD_INLINE Cursor<P> start(u32 line) const {
    Cursor<P> cursor = Cursor<P>::line(call, (first + line) / P::kVector);
    if constexpr (P::kVector > 1) cursor.move_along_line(call, line % P::kVector);
    return cursor;
  }
  [[nodiscard]] TENFOLD_INLINE auto targets(u32 line, i64 result) const {
    auto at = locate_targets<P>(call, first + line);
    TENFOLD_UNROLL
    for (int i = 0; i < P::kSlots.targets; ++i)
      at[i] += (g.first_result + result) * g.result_strides[i];
    return at;
  }
  template <class Result>
  TENFOLD_INLINE void store(u32 line, i64 result, const Result& value) const {
    P::store(call, targets(line, result), Array<Result, 1>{{value}}, 0);
  }
};

/// Shared memory, past the crews' words.
template <class T>
TENFOLD_INLINE T* crew_memory(u32 offset = 0) {
  return shared<T>(shared_address() + kCrewBytes + offset);
}

/// A thread's share of one round over a long line: `kBatch` leaves, which are `stride` apart.
template <class P>
struct Round {
  using Value = typename P::Reducer::Value;
  static constexpr int kCount = P::kBatch * P::kLeaf;
  static constexpr u32 kLeaves = P::kBatch * kThreads;  ///< Leaves.

  Value values[kCount];
  u32 kept = 0;  ///< A bit for each value that exists and is not left out.

  TENFOLD_INLINE Round(const Lines<P>& lines, typename P::Index first, u32 stride) {
    const Cursor<P> start = lines.start(0);
    RunLeaf<P> leaves[P::kBatch];
    TENFOLD_UNROLL
    for (int i = 0; i < P::kBatch; ++i) {
      leaves[i].locate(lines.call, start, first + i * stride, true);
      leaves[i].fetch(lines.call);
    }
    TENFOLD_UNROLL
    for (int i = 0; i < P::kBatch; ++i) {
      leaves[i].packs.settle(lines.call, leaves[i].cursor, leaves[i].clipped);
      u32 keeps = low_bits(leaves[i].count);
      TENFOLD_UNROLL
      for (int slot = 0; slot < P::kLeaf; ++slot) {
        const auto mapped = leaves[i].packs.map(lines.call, slot);
        values[i * P::kLeaf + slot] = mapped.values[0];
        keeps &= mapped.keep[0] ? ~0U : ~(1U << slot);
      }
      kept |= keeps << (i * P::kLeaf);
    }
  }
  template <class Keys>
  TENFOLD_INLINE void make_keys(typename Keys::Key (&keys)[kCount]) const {
    TENFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) keys[i] = (kept >> i & 1) != 0 ? Keys::of(values[i]) : 0;
  }

  /// Calls `use(first)` with the first leaf of each round of the block's chunk.
  template <class Use>
  TENFOLD_INLINE static void for_each_round(const Lines<P>& lines, Use use) {
    using Index = typename P::Index;
    const auto leaves = static_cast<Index>(lines.call.geometry.leaves);
    const Index begin = lines.chunk * static_cast<Index>(lines.g.chunk);
    const Index end = lesser<Index>(begin + static_cast<Index>(lines.g.chunk), leaves);
    TENFOLD_NO_UNROLL
    for (Index first = begin; first < end; first += kLeaves) use(first);
  }
};

}  // namespace tenfold::kernels
