// The second stage of the tree: a tile's positions become its outputs.
#pragma once

#include "cuda/kernels/block.hpp"

namespace tenfold::kernels {

/// The states of a thread's `kVector` positions.
template <class P>
using Columns = Several<Channels<P>, P::kVector>;

/// The states of a tile's positions, in shared memory.
template <class P>
struct Positions {
  StateOf<P>* states = workspace<P, StateOf<P>>();
  u32 pitch;

  /// The whole block calls it.
  TENFOLD_INLINE Positions(const Team& team, const typename Columns<P>::State& own)
      : pitch(lane_pitch(team.across, P::kVector)) {
    if (team.y == 0) {
      TENFOLD_UNROLL
      for (int i = 0; i < P::kVector; ++i) states[i * pitch + team.x] = own[i];
    }
    barrier();
  }
  TENFOLD_INLINE StateOf<P> operator[](u32 position) const {
    return states[position % P::kVector * pitch + position / P::kVector];
  }
  /// Where the line of one of the tile's outputs starts, and which of that line's outputs it is.
  TENFOLD_INLINE static Pair<u32> origin_of(const Geometry& g, u32 output) {
    const u32 line = divide(output, g.by_outputs_per_piece);
    return {line * g.threads_per_piece * P::kVector, output - line * g.outputs_per_piece};
  }
};

/// Delivers `count` outputs from `first` on, each the merge of several positions.
template <class P>
TENFOLD_INLINE void merge_positions(const typename P::Call& call, const Positions<P>& positions,
                                    typename P::Index first, u32 count) {
  const Geometry& g = call.geometry;
  const u32 lanes = g.regrouping_lanes;
  const u32 skipped = (thread_index() & (lanes - 1)) * g.regrouped;
  const u32 own =
      lesser(g.positions_per_output - lesser(skipped, g.positions_per_output), g.regrouped);
  const u32 warp = thread_index() / kWarp * kWarp;
  TENFOLD_NO_UNROLL
  for (u32 done = 0; done + warp < count * lanes; done += kThreads) {
    const u32 output = (done + thread_index()) >> log2_of(lanes);
    const Pair<u32> origin = Positions<P>::origin_of(g, output);
    Array<i64, 2> kept{{origin.first, 0}};
    advance<P::kTables.inner_kept>(kept, call, origin.second);
    StateOf<P> state = pairwise<Channels<P>>(output < count ? own : 0, [&](u32 i) TENFOLD_LAMBDA {
      Array<i64, 2> at = kept;
      advance<P::kTables.inner_reduced>(at, call, skipped + i);
      StateOf<P> part = positions[static_cast<u32>(at[0])];
      Channels<P>::shift(part, at[1]);
      return part;
    });
    merge_lanes<Channels<P>>(state, 1, lanes);
    if (output < count && skipped == 0) deliver<P>(call, first + output, state);
  }
}

/// Delivers a tile's outputs from the states of its positions, which slice 0 holds.
template <class P>
TENFOLD_INLINE void regroup(const typename P::Call& call, const Team& team,
                            const typename Columns<P>::State& states, const Tile<P>& tile) {
  using Index = typename P::Index;
  const Geometry& g = call.geometry;
  const Index first = tile.first_output(g);
  const Index end = (tile.line + tile.lines) * static_cast<Index>(g.outputs_per_line);
  const auto count =
      static_cast<u32>(lesser<Index>(end - first, g.lines_per_tile * g.outputs_per_piece));
  if constexpr (P::kRegroups) {
    merge_positions<P>(call, {team, states}, first, count);
  } else if constexpr (P::kVector == 1) {
    if (thread_index() < count) deliver<P>(call, first + thread_index(), states[0]);
  } else {
    const Positions<P> positions(team, states);
    TENFOLD_NO_UNROLL
    for (u32 output = thread_index(); output < count; output += kThreads) {
      const Pair<u32> origin = Positions<P>::origin_of(g, output);
      deliver<P>(call, first + output, positions[origin.first + origin.second]);
    }
  }
}

}  // namespace tenfold::kernels
