// The row family: the run is contiguous. Each lane loads whole leaves, and a warp sweeps
// `kBatch` times 32 consecutive ones at a time.
#pragma once

#include "cuda/kernels/block.hpp"
#include "cuda/kernels/loads.hpp"

namespace tenfold::kernels {

template <class State>
TENFOLD_INLINE State exchange_state(const State& state, u32 distance) {
  auto words = bit_cast<Words<State>>(state);
  TENFOLD_UNROLL
  for (u32& word : words.items) word = exchange(word, distance);
  return bit_cast<State>(words);
}

template <class State>
TENFOLD_INLINE State select(bool first, const State& a, const State& b) {
  const auto chosen = bit_cast<Words<State>>(a);
  auto words = bit_cast<Words<State>>(b);
  TENFOLD_UNROLL
  for (int i = 0; i < static_cast<int>(sizeof(State) / 4); ++i)
    words[i] = select_word(first, chosen[i], words[i]);
  return bit_cast<State>(words);
}

/// Merges lanes at the distances first, 2 * first, ... below `end`, into the lowest of each group.
template <class A>
TENFOLD_INLINE void merge_lanes(typename A::State& state, u32 first, u32 end) {
  for (u32 distance = first; distance < end; distance *= 2)
    state = A::merge(state, exchange_state(state, distance));
}

/// Merges groups of `kLanes` adjacent lanes for all `kCount` states, with no lane idle: at each
/// level two lanes divide their states between them. Afterwards states[i] of a lane holds its
/// group's total of the original states[i * kLanes + lane % kLanes].
template <class A, int kLanes, int kCount>
TENFOLD_INLINE void merge_transposed(typename A::State (&states)[kCount]) {
  TENFOLD_UNROLL
  for (int distance = 1; distance < kLanes; distance *= 2) {
    const bool upper = (thread_index() & distance) != 0;
    TENFOLD_UNROLL
    for (int i = 0; i < kCount / (2 * distance); ++i) {
      const auto even = states[2 * i];
      const auto odd = states[2 * i + 1];
      const auto other = exchange_state(select(upper, even, odd), distance);
      states[i] = A::merge(select(upper, other, even), select(upper, odd, other));
    }
  }
}

/// Loads and folds the leaves that `locate(i, cursor)` gives, with all their loads in flight.
template <class P, class Locate, class Meanwhile>
TENFOLD_INLINE void fold_leaves(const typename P::Call& call, StateOf<P> (&states)[P::kBatch],
                                Locate locate, Meanwhile meanwhile) {
  Packs<P, P::kLeaf, Slots::kRunStride> packs[P::kBatch];
  Cursor<P> cursors[P::kBatch];
  int counts[P::kBatch];
  TENFOLD_UNROLL
  for (int i = 0; i < P::kBatch; ++i) counts[i] = locate(i, cursors[i]);
  TENFOLD_UNROLL
  for (int i = 0; i < P::kBatch; ++i) packs[i].fetch(call, cursors[i], counts[i], counts[i] > 0);
  meanwhile();
  TENFOLD_UNROLL
  for (int i = 0; i < P::kBatch; ++i) {
    packs[i].settle(call, cursors[i], counts[i] > 0);
    states[i] = fold_leaf<P>(call, counts[i], cursors[i].index(),
                             [&](int slot) TENFOLD_LAMBDA { return packs[i].map(call, slot); });
  }
}

/// Rows that fit one sweep. Each takes 2^slice_shift of its slots, and `kVector` lanes or more.
template <class P>
TENFOLD_INLINE void reduce_short_rows(const typename P::Call& call) {
  using A = Channels<P>;
  using Index = typename P::Index;
  constexpr int kLanes = P::kVector;
  const Geometry& g = call.geometry;
  const u32 lane = thread_index() % kWarp;
  const u32 slots = 1U << g.slice_shift;
  const Index warp = Index{block_index()} * (kThreads / kWarp) + thread_index() / kWarp;
  const Index first = warp * ((P::kBatch * kWarp) >> g.slice_shift);

  StateOf<P> states[P::kBatch];
  fold_leaves<P>(
      call, states,
      [&](int i, Cursor<P>& cursor) TENFOLD_LAMBDA {
        const u32 slot = i * kWarp + lane;
        const Index output = first + (slot >> g.slice_shift);
        cursor = Cursor<P>::line(call, output);
        const int count = cursor.move_to_leaf(call, slot & (slots - 1)).count;
        return output < g.outputs ? count : 0;
      },
      [] {});
  merge_transposed<A, kLanes>(states);
  TENFOLD_UNROLL
  for (int i = 0; i < P::kBatch / kLanes; ++i) {
    if constexpr (kLanes == P::kBatch) {
      merge_lanes<A>(states[i], kLanes, lesser<u32>(slots, kWarp));
      merge_lanes<A>(states[i], 1, slots / kWarp);
    }
    const u32 slot = (i * kLanes + lane % kLanes) * kWarp + lane / kLanes * kLanes;
    const Index output = first + (slot >> g.slice_shift);
    if ((slot & (slots - 1)) == 0 && output < g.outputs) deliver<P>(call, output, states[i]);
  }
}

/// Longer rows. Each slice is a warp, and a block holds several rows only when none is split.
template <class P>
TENFOLD_INLINE void reduce_long_rows(const typename P::Call& call) {
  using A = Channels<P>;
  using Index = typename P::Index;
  constexpr u32 kSweep = P::kBatch * kWarp;
  const Geometry& g = call.geometry;
  const u32 lane = thread_index() % kWarp;
  const u32 warp = thread_index() / kWarp;
  const u32 tile = g.splits == 1 ? block_index() : block_index() / g.splits;
  const u32 split = block_index() - tile * g.splits;
  const Index output = Index{tile} * g.across + warp / g.down;
  const auto slice =
      slice_of<Index>(g, output < g.outputs ? g.leaves : 0, split, warp & (g.down - 1));
  const Cursor<P> row = Cursor<P>::line(call, output);

  StateOf<P> state =
      pairwise<A>((slice.second + kSweep - 1) / kSweep, [&](Index sweep) TENFOLD_LAMBDA {
        StateOf<P> states[P::kBatch];
        fold_leaves<P>(
            call, states,
            [&](int i, Cursor<P>& cursor) TENFOLD_LAMBDA {
              cursor = row;
              return cursor.move_to_leaf(call, slice.first + sweep * kSweep + i * kWarp + lane)
                  .count;
            },
            [&]() TENFOLD_LAMBDA {
              // The next sweep travels to the L2 cache while this one is folded, two sectors at a
              // time.
              TENFOLD_UNROLL
              for (u32 i = 0; P::kPrefetches && i < kSweep; i += 2 * kWarp) {
                const Index ahead = (sweep + 1) * kSweep + i + 2 * lane;
                Cursor<P> cursor = row;
                cursor.move_to_leaf(call, slice.first + ahead);
                if (ahead < slice.second) Packs<P, P::kLeaf, Slots::kRunStride>::prefetch(cursor);
              }
            });
        if constexpr (A::kOrdered) {
          merge_transposed<A, P::kBatch>(states);
          merge_lanes<A>(states[0], P::kBatch, kWarp);
          merge_lanes<A>(states[0], 1, P::kBatch);
          return states[0];
        } else {
          return subtree<A, P::kBatch>([&](int i) TENFOLD_LAMBDA { return states[i]; });
        }
      });
  if constexpr (!A::kOrdered) merge_lanes<A>(state, 1, kWarp);

  bool holds = lane == 0;
  Index held = output;
  if (g.down > 1) {
    // The first warp merges the others' states, one in each lane.
    auto* const states = workspace<P, StateOf<P>>();
    if (lane == 0) states[warp] = state;
    barrier();
    if (warp == 0) {
      state = states[lane % (kThreads / kWarp)];
      merge_lanes<A>(state, 1, g.down);
    }
    holds = thread_index() < kThreads / kWarp && (lane & (g.down - 1)) == 0;
    held = Index{tile} * g.across + lane / g.down;
  }
  if (g.splits > 1 &&
      !merge_splits<P, A>(call, state, {0, thread_index(), 1, kThreads}, tile, split))
    return;
  if (holds && held < g.outputs) deliver<P>(call, held, state);
}

}  // namespace tenfold::kernels
