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
  /// From there, the first step of a leaf; and then the steps that the leaf has.
  [[nodiscard]] TENFOLD_INLINE Cursor<P> leaf(Cursor<P> cursor, Index leaf) const {
    if constexpr (P::kRuns) {
      cursor.move_to_leaf(call, leaf);
    } else {
      move(cursor, leaf * P::kLeaf, typename P::Operands{});
    }
    return cursor;
  }
  [[nodiscard]] TENFOLD_INLINE int steps_of(Index leaf) const {
    if constexpr (P::kRuns) return Cursor<P>{}.move_to_leaf(call, leaf).count;
    const auto steps = static_cast<Index>(g.steps);
    return static_cast<int>(lesser<Index>(steps - lesser(leaf * P::kLeaf, steps), P::kLeaf));
  }

  [[nodiscard]] TENFOLD_INLINE auto targets(u32 line, Index result) const {
    auto at = locate_targets<P>(call, first + line);
    TENFOLD_UNROLL
    for (int i = 0; i < P::kSlots.targets; ++i) {
      at[i] += g.first_result * g.result_strides[i];
      at[i] += static_cast<i64>(result) * g.result_strides[i];
    }
    return at;
  }
  template <class Result>
  TENFOLD_INLINE void store(u32 line, Index result, const Result& value) const {
    P::store(call, targets(line, result), Array<Result, 1>{{value}}, 0);
  }

 private:
  /// With the strides that the compiler can know.
  template <class... O>
  TENFOLD_INLINE void move(Cursor<P>& cursor, i64 steps, List<O...> /*operands*/) const {
    ((cursor.at[O::kIndex] += steps * (!P::kAcross && O::kAccess <= Access::shifted
                                           ? i64{sizeof(typename O::Type)}
                                           : Cursor<P>::field(call, O::kIndex, Slots::kRunStride))),
     ...);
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
    const auto& call = lines.call;
    const auto cursor = [&](int leaf) TENFOLD_LAMBDA {
      return lines.leaf(lines.start(0), first + leaf * stride);
    };
    const auto steps = [&](int leaf)
                           TENFOLD_LAMBDA { return lines.steps_of(first + leaf * stride); };
    bool is_ragged = false;
    TENFOLD_UNROLL
    for (int leaf = 0; leaf < P::kBatch; ++leaf)
      is_ragged |= (steps(leaf) < P::kLeaf) | Leaf::reaches_out(call, cursor(leaf));

    if (any_lane(is_ragged)) {  // Only at the ends of a run, so its steps are loaded one by one.
      TENFOLD_UNROLL
      for (int i = 0; i < kCount; ++i) {
        Cursor<P> step = cursor(i / P::kLeaf);
        step.move_along_run(call, i % P::kLeaf);
        const bool exists = i % P::kLeaf < steps(i / P::kLeaf);
        set(i, exists ? Leaf::map_at(call, step) : Mapped<Value, 1>{});
      }
      return;
    }
    Leaf leaves[P::kBatch];
    TENFOLD_UNROLL
    for (int leaf = 0; leaf < P::kBatch; ++leaf)
      leaves[leaf].fetch(call, cursor(leaf), P::kLeaf, true, false);
    TENFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (i % P::kLeaf == 0) leaves[i / P::kLeaf].settle(call, cursor(i / P::kLeaf), false);
      set(i, leaves[i / P::kLeaf].map(call, i % P::kLeaf));
    }
  }
  template <class Keys>
  TENFOLD_INLINE void make_keys(typename Keys::Key (&keys)[kCount]) const {
    TENFOLD_UNROLL
    for (int i = 0; i < kCount; ++i)
      keys[i] = Keys::of(values[i]) & (0 - typename Keys::Key{kept >> i & 1});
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

 private:
  using Leaf = Packs<P, P::kLeaf, Slots::kRunStride>;

  TENFOLD_INLINE void set(int i, Mapped<Value, 1> mapped) {
    values[i] = mapped.values[0];
    kept |= u32{mapped.keep[0]} << i;
  }
};

}  // namespace tenfold::kernels
