// The row family: the run is contiguous. Each lane loads whole leaves, and a warp sweeps
// `kBatch` times 32 consecutive ones at a time.
#pragma once

#include "cuda/kernels/lane_trees.hpp"
#include "cuda/kernels/loads.hpp"

namespace tenfold::kernels {

/// Loads and folds the leaves of a sweep. The whole warp calls it.
template <class P>
TENFOLD_INLINE void fold_leaves(const typename P::Call& call, RunLeaf<P> (&leaves)[P::kBatch],
                                StateOf<P> (&states)[P::kBatch]) {
  TENFOLD_UNROLL
  for (RunLeaf<P>& leaf : leaves) leaf.fetch(call);
  TENFOLD_UNROLL
  for (int i = 0; i < P::kBatch; ++i)
    states[i] = leaves[i].fold(call, any_lane(leaves[i].is_short()));
}

/// Rows that fit one sweep. Each takes `slice` of its slots, and `kVector` lanes or more.
template <class P>
TENFOLD_INLINE void reduce_short_rows(const typename P::Call& call) {
  using A = Channels<P>;
  using Index = typename P::Index;
  constexpr int kLanes = P::kVector;
  const Geometry& g = call.geometry;
  const u32 lane = thread_index() % kWarp;
  const auto slots = static_cast<u32>(g.slice);
  const u32 shift = log2_of(slots);
  const Index warp = Index{block_index()} * (kThreads / kWarp) + thread_index() / kWarp;
  const Index first = warp * ((P::kBatch * kWarp) >> shift);

  RunLeaf<P> leaves[P::kBatch];
  TENFOLD_UNROLL
  for (int i = 0; i < P::kBatch; ++i) {
    const u32 slot = i * kWarp + lane;
    const Index output = first + (slot >> shift);
    leaves[i].locate(call, Cursor<P>::line(call, output), slot & (slots - 1), output < g.outputs);
  }
  await_turn();
  StateOf<P> states[P::kBatch];
  fold_leaves<P>(call, leaves, states);
  merge_transposed<A, kLanes>(states);
  TENFOLD_UNROLL
  for (int i = 0; i < P::kBatch / kLanes; ++i) {
    if constexpr (kLanes == P::kBatch) {
      merge_lanes<A>(states[i], kLanes, lesser<u32>(slots, kWarp));
      merge_lanes<A>(states[i], 1, slots / kWarp);
    }
    const u32 slot = (i * kLanes + lane % kLanes) * kWarp + lane / kLanes * kLanes;
    const Index output = first + (slot >> shift);
    if ((slot & (slots - 1)) == 0 && output < g.outputs) deliver<P>(call, output, states[i]);
  }
}

/// Asks for a warp's share of its block's lead.
template <class P>
TENFOLD_INLINE void prefetch_slice(const typename P::Call& call, const Cursor<P>& row,
                                   Pair<typename P::Index> slice) {
  using Elements = typename RunLeaf<P>::Elements;
  constexpr u32 kApart = Elements::kPrefetched;
  const u32 lead = call.geometry.lead / (kThreads / kWarp * Elements::kBytes);
  TENFOLD_NO_UNROLL
  for (u32 leaf = thread_index() % kWarp * kApart; leaf < lead && leaf < slice.second;
       leaf += kWarp * kApart) {
    Cursor<P> at = row;
    at.move_to_leaf(call, slice.first + leaf);
    Elements::prefetch(at);
  }
}

/// Merges the states of a sweep's leaves, in the first lane.
template <class P>
TENFOLD_INLINE StateOf<P> merge_sweep(StateOf<P> (&states)[P::kBatch]) {
  using A = Channels<P>;
  merge_transposed<A, P::kBatch>(states);
  merge_lanes<A>(states[0], P::kBatch, kWarp);
  merge_lanes<A>(states[0], 1, P::kBatch);
  return states[0];
}

/// `sweep_slice`, for a slice of one sweep at most.
template <class P>
TENFOLD_INLINE StateOf<P> sweep_once(const typename P::Call& call, const Cursor<P>& row,
                                     Pair<typename P::Index> slice) {
  RunLeaf<P> leaves[P::kBatch];
  TENFOLD_UNROLL
  for (int i = 0; i < P::kBatch; ++i) {
    const u32 leaf = i * kWarp + thread_index() % kWarp;
    leaves[i].locate(call, row, slice.first + leaf, leaf < slice.second);
  }
  await_turn();
  if (slice.second == 0) return Channels<P>::identity();
  StateOf<P> states[P::kBatch];
  fold_leaves<P>(call, leaves, states);
  return merge_sweep<P>(states);
}

/// One warp's state of the leaves in `slice`, in its first lane.
template <class P>
TENFOLD_INLINE StateOf<P> sweep_slice(const typename P::Call& call, const Cursor<P>& row,
                                      Pair<typename P::Index> slice) {
  using A = Channels<P>;
  using Index = typename P::Index;
  using Elements = typename RunLeaf<P>::Elements;
  constexpr u32 kSweep = P::kBatch * kWarp;
  const Geometry& g = call.geometry;
  const u32 lane = thread_index() % kWarp;

  // The first `plain` leaves are full, evenly spaced and well inside the view: they need no checks.
  Cursor<P> start = row;
  const Index later = start.move_to_leaf(call, slice.first).later;
  Index plain = lesser<Index>(slice.second, later + (g.tail == P::kLeaf ? 1 : 0));
  Cursor<P> end = start;
  end.move_along_run(call, (static_cast<i64>(plain) - 1) * P::kLeaf);
  if (Elements::reaches_out(call, start) || Elements::reaches_out(call, end)) plain = 0;

  const auto locate = [&](RunLeaf<P>(&leaves)[P::kBatch], Index first) TENFOLD_LAMBDA {
    const bool is_plain = first + kSweep <= plain;
    TENFOLD_UNROLL
    for (int i = 0; i < P::kBatch; ++i) {
      leaves[i].cursor = start;
      leaves[i].cursor.move_along_run(call, static_cast<i64>(first + lane + i * kWarp) * P::kLeaf);
      leaves[i].count = is_plain ? P::kLeaf : 0;
      leaves[i].clipped = false;
    }
    if (is_plain || first >= slice.second) return;
    TENFOLD_UNROLL
    for (int i = 0; i < P::kBatch; ++i) {
      const Index leaf = first + lane + i * kWarp;
      leaves[i].locate(call, row, slice.first + leaf, leaf < slice.second);
    }
  };
  if (Elements::leads(g)) prefetch_slice<P>(call, row, slice);
  RunLeaf<P> leaves[P::kBatch];
  locate(leaves, 0);
  await_turn();
  TENFOLD_UNROLL
  for (RunLeaf<P>& leaf : leaves) leaf.fetch(call);
  const auto fold_sweep = [&](StateOf<P>(&states)[P::kBatch], Index sweep) TENFOLD_LAMBDA {
    RunLeaf<P> next[P::kBatch];
    locate(next, (sweep + 1) * kSweep);
    // A leaf's registers take their next load at once, so loads stay in flight while folding.
    TENFOLD_UNROLL
    for (int i = 0; i < P::kBatch; ++i) {
      states[i] = leaves[i].fold(call, any_lane(leaves[i].is_short()));
      next[i].fetch(call);
      leaves[i] = next[i];
    }
  };

  const Index sweeps = (slice.second + kSweep - 1) / kSweep;
  StateOf<P> states[P::kBatch];
  if constexpr (A::kOrdered && P::Reducer::kScans && P::kElementSize >= 8) {
    // A leaf is short, and a merge rescales, so merges would be most of the work.
    return pairwise_over_lanes<A, P::kBatch>(sweeps, [&](Index sweep) TENFOLD_LAMBDA {
      fold_sweep(states, sweep);
      merge_transposed<A, P::kBatch>(states);
      return states[0];
    });
  } else if constexpr (A::kOrdered) {
    // Each lane keeps the total of one sweep, which takes fewer registers than a stack.
    const auto fold_group = [&](Index group) TENFOLD_LAMBDA {
      const auto count = static_cast<u32>(lesser<Index>(sweeps - group * kWarp, kWarp));
      StateOf<P> own = A::identity();
      TENFOLD_NO_UNROLL
      for (u32 i = 0; i < count; ++i) {
        fold_sweep(states, group * kWarp + i);
        own = select(lane == i, exchange_state(merge_sweep<P>(states), lane), own);
      }
      merge_lanes<A>(own, 1, count);
      return own;
    };
    // The schedule takes 64-bit indices wherever one group is not enough.
    if constexpr (sizeof(Index) == 4) return fold_group(0);
    return pairwise<A>((sweeps + kWarp - 1) / kWarp, fold_group);
  } else {
    StateOf<P> state = pairwise<A>(sweeps, [&](Index sweep) TENFOLD_LAMBDA {
      fold_sweep(states, sweep);
      return subtree<A, P::kBatch>([&](int i) TENFOLD_LAMBDA { return states[i]; });
    });
    merge_lanes<A>(state, 1, kWarp);
    return state;
  }
}

/// Longer rows. Each slice is a warp, and a block holds several rows only when none is split.
template <class P, bool kOneSweep = false>
TENFOLD_INLINE void reduce_long_rows(const typename P::Call& call) {
  using A = Channels<P>;
  using Index = typename P::Index;
  const Geometry& g = call.geometry;
  const u32 lane = thread_index() % kWarp;
  const u32 warp = thread_index() / kWarp;
  const u32 tile = divide(block_index(), g.by_splits);
  const u32 split = block_index() - tile * g.splits;
  const Index first = Index{tile} * g.across;
  const Index output = first + warp * g.across / (kThreads / kWarp);
  const auto row = Cursor<P>::line(call, output);
  const auto slice =
      slice_of<Index>(g, output < g.outputs ? g.leaves : 0, split, warp & (g.down - 1));
  StateOf<P> state;
  if constexpr (kOneSweep) {
    state = sweep_once<P>(call, row, slice);
  } else {
    state = sweep_slice<P>(call, row, slice);
  }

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
    held = first + lane * g.across / (kThreads / kWarp);
  }
  if (P::kSplits && g.splits > 1 &&
      !merge_splits<P, A>(call, state, {0, thread_index(), 1, kThreads}, tile, split))
    return;
  if (holds && held < g.outputs) deliver<P>(call, held, state);
}

/// With no loop it needs far fewer registers, so more blocks are resident.
template <class P>
TENFOLD_INLINE void reduce_rows_at_once(const typename P::Call& call) {
  reduce_long_rows<P, true>(call);
}

}  // namespace tenfold::kernels
