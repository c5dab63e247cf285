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

}  // namespace tenfold::kernels
