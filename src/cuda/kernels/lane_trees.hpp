// Trees whose leaves are dealt out to the lanes of a warp. At each level two lanes divide their
// states between them, so that none idles.
#pragma once

#include "cuda/kernels/block.hpp"

namespace tenfold::kernels {

/// Of two lanes at `distance`, the lower gets the merge of both their `even`, and the upper that of
/// both their `odd`.
template <class A>
TENFOLD_INLINE typename A::State merge_shared_out(typename A::State even, typename A::State odd,
                                                  u32 distance) {
  const bool upper = (thread_index() & distance) != 0;
  const auto other = exchange_state(select(upper, even, odd), distance);
  return A::merge(select(upper, other, even), select(upper, odd, other));
}

/// Merges groups of `kLanes` adjacent lanes for all `kCount` states. Afterwards states[i] of a lane
/// holds its group's total of the original states[i * kLanes + lane % kLanes].
template <class A, int kLanes, int kCount>
TENFOLD_INLINE void merge_transposed(typename A::State (&states)[kCount]) {
  TENFOLD_UNROLL
  for (int distance = 1; distance < kLanes; distance *= 2) {
    TENFOLD_UNROLL
    for (int i = 0; i < kCount / (2 * distance); ++i)
      states[i] = merge_shared_out<A>(states[2 * i], states[2 * i + 1], distance);
  }
}

/// The binary tree over the lanes of item(0), ..., item(count - 1), in the first lane. Each item
/// has been through `merge_transposed` with `kLanes`, and later levels go on in the same way, round
/// and round the bits of a lane's number. An item so costs one merge, and not one for each bit.
template <class A, int kLanes, class Index, class Item>
TENFOLD_INLINE typename A::State pairwise_over_lanes(Index count, Item item) {
  using State = typename A::State;
  constexpr int kAll = sizeof(Index) == 4 ? kNarrowSweepLevels : kWideLevels;
  constexpr int kNear = sizeof(State) <= 40 ? 2 : 1;  // The busiest levels stay in registers.
  const auto next = [](u32 distance) TENFOLD_LAMBDA { return distance == 16 ? 1 : 2 * distance; };
  State near[kNear];
  State far[kAll - kNear];
  State state = A::identity();
  u32 distance = 0;
  TENFOLD_NO_UNROLL
  for (Index i = 0; i < count; ++i) {
    state = item(i);
    distance = kLanes;
    const bool is_last = i + 1 == count;
    // Returns whether the state has gone up a level. The last has no neighbour to wait for.
    const auto climb = [&](State& waiting, int level) TENFOLD_LAMBDA {
      if (is_last && (i >> level) == 0) return false;
      if (((i >> level) & 1) == 0) {
        waiting = state;
        if (!is_last) return false;
        state = A::identity();
      }
      state = merge_shared_out<A>(waiting, state, distance);
      distance = next(distance);
      return true;
    };
    bool climbs = true;
    TENFOLD_UNROLL
    for (int level = 0; level < kNear; ++level) climbs = climbs && climb(near[level], level);
    TENFOLD_NO_UNROLL
    for (int level = kNear; climbs && level < kAll; ++level)
      climbs = climb(far[level - kNear], level);
  }
  if (count == 0) return state;
  TENFOLD_UNROLL
  for (u32 left = kWarp; left > 1; left /= 2, distance = next(distance))
    state = A::merge(state, exchange_state(state, distance));
  return state;
}

}  // namespace tenfold::kernels
