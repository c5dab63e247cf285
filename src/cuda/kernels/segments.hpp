// What the kernels of segments share: their units, and the way from those to an output.
#pragma once

#include "cuda/kernels/block.hpp"
#include "cuda/kernels/group_calls.hpp"
#include "cuda/kernels/loads.hpp"

namespace tenfold::kernels {

template <class P, class T = Segments>
TENFOLD_INLINE const T& groups_of(const typename P::Call& call) {
  constexpr Slots kSlots = P::kSlots;
  return *reinterpret_cast<const T*>(call.words + kSlots.functor());
}

/// One segment's elements.
template <class P>
struct Segment {
  using Index = typename P::Index;

  Index begin;  ///< Along the axis as it is walked, or in the order of the keys.
  Index length;
  Index first_tile;
  i64 address = 0;  ///< Of an array.

  TENFOLD_INLINE static i64 offset(const Segments& g, Index segment) {
    return IndicesOf<typename P::Offset>{g.offsets.address, g.offsets.stride}(segment);
  }

  TENFOLD_INLINE Segment(const Segments& g, Index segment)
      : Segment(g, segment, offset(g, segment), offset(g, segment + 1)) {}
  /// Bad offsets give some part of the axis.
  TENFOLD_INLINE Segment(const Segments& g, Index segment, i64 from, i64 to)
      : begin(static_cast<Index>(lesser<u64>(larger<i64>(from, 0), g.length))) {
    length = static_cast<Index>(lesser<u64>(larger<i64>(to, begin), g.length)) - begin;
    first_tile = (begin + segment * g.weight) >> g.shift;
    if constexpr (P::kReversed) begin = static_cast<Index>(g.length) - begin - length;
    if constexpr (P::kHasTable) {
      address =
          reinterpret_cast<const TableEntry*>(g.offsets.address - sizeof(i64))[segment].address;
      begin = 0;
    }
  }

  [[nodiscard]] TENFOLD_INLINE Index units(const Segments& g) const {
    return length == 0 ? 1 : ((length - 1) >> g.shift) + 1;
  }
  /// Whether one of its units starts in a tile.
  [[nodiscard]] TENFOLD_INLINE bool reaches(const Segments& g, Index tile) const {
    return tile - first_tile < units(g) && address != TableEntry::kSkipped;
  }
};

/// From a column's first element to the one at `place`, whose index stays `place`.
template <class P>
TENFOLD_INLINE Cursor<P> element_at(const typename P::Call& call, Cursor<P> cursor,
                                    typename P::Index place) {
  const Segments& g = groups_of<P>(call);
  const i64 index = cursor.index() + static_cast<i64>(place);
  // The order is the caller's memory, and so may hold anything.
  if constexpr (P::kGathers)
    place = lesser(static_cast<u32>(g.order[place]), static_cast<u32>(g.length - 1));
  cursor.move_along_run(call, static_cast<i64>(place));
  cursor.at[Cursor<P>::kOperands] = index;
  return cursor;
}

/// Delivers a segment's state, with an index that is a place along the axis.
template <class P>
TENFOLD_INLINE void deliver_group(const typename P::Call& call, typename P::Index output,
                                  StateOf<P> state, u64 count) {
  if constexpr (P::kGathers && P::Reducer::kIndexed) {
    const u64 index = [&]() TENFOLD_LAMBDA {
      if constexpr (requires { state[0].index; }) {
        return state[0].index;
      } else {
        return state[0].second.index;
      }
    }();
    const i64 place = static_cast<i64>(index) - call.first_index;
    if (index != ~u64{0}) Channels<P>::shift(state, groups_of<P>(call).order[place] - place);
  }
  deliver<P>(call, output, state, static_cast<i64>(count));
}

/// The states that one column leaves for the units of a long segment. Each tile has room for two:
/// that of a segment that began earlier, and the first of one that begins there.
template <class P, class A>
class Partials {
  using Index = typename P::Index;
  using State = typename A::State;
  static constexpr int kWords = sizeof(State) / 4;
  /// Units that one thread merges at a time.
  static constexpr int kFan = sizeof(State) <= 32 ? 8 : 2;

 public:
  TENFOLD_INLINE Partials(const typename P::Call& call, Index column, Index first_tile)
      : g_(groups_of<P>(call)), words_(call.partials), column_(column), first_tile_(first_tile) {}

  TENFOLD_INLINE void store(Index unit, u32 lane, const State& state) const {
    const auto words = bit_cast<Words<State>>(state);
    TENFOLD_UNROLL
    for (int i = 0; i < kWords; ++i) at(unit, lane)[i * g_.columns] = words[i];
  }
  [[nodiscard]] TENFOLD_INLINE State load(Index unit, u32 lane) const {
    Words<State> words;
    TENFOLD_UNROLL
    for (int i = 0; i < kWords; ++i) words[i] = load_fresh(at(unit, lane) + i * g_.columns);
    return bit_cast<State>(words);
  }

  /// Follows the stores of a unit. The last of each group to arrive merges it, level by level, so
  /// none waits. Returns true in the one that leaves the total as unit 0.
  [[nodiscard]] TENFOLD_INLINE bool merge(Index unit, Index units, u32 lanes) const {
    TENFOLD_NO_UNROLL
    for (Index apart = 1; apart < units; apart *= kFan) {
      unit &= ~(apart * kFan - 1);
      u32 members = 1;
      while (members < kFan && unit + members * apart < units) ++members;
      if (members == 1) continue;
      // No other group has the same second member.
      u32* const ticket = g_.tickets + (first_tile_ + unit + apart) * g_.columns + column_;
      if (draw_ticket(ticket, members - 1) != members - 1) return false;
      TENFOLD_NO_UNROLL
      for (u32 lane = 0; lane < lanes; ++lane) {
        store(unit, lane, subtree<A, kFan>([&](u32 i) TENFOLD_LAMBDA {
                return i < members ? load(unit + i * apart, lane) : A::identity();
              }));
      }
    }
    return true;
  }

 private:
  [[nodiscard]] TENFOLD_INLINE u32* at(Index unit, u32 lane) const {
    const u64 slot = 2 * u64{first_tile_ + unit} + (unit == 0 ? 1 : 0);
    return words_ + column_ +
           (P::kFolds ? slot * g_.trees.last().lanes + lane : slot) * kWords * g_.columns;
  }

  const Segments& g_;
  u32* words_;
  Index column_;
  Index first_tile_;
};

}  // namespace tenfold::kernels
