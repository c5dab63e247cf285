// The second stage of the tree: a tile's positions become its outputs.
#pragma once

#include "cuda/kernels/block.hpp"

namespace tenfold::kernels {

/// The states of a thread's `kVector` positions.
template <class P>
using Columns = Several<Channels<P>, P::kVector>;

/// Delivers a tile's outputs from the states of its positions.
template <class P>
TENFOLD_INLINE void regroup(const typename P::Call& call, const Team& team,
                            const typename Columns<P>::State& states, const Tile<P>& tile) {
  using Index = typename P::Index;
  const Geometry& g = call.geometry;
  auto* const shared = workspace<P, StateOf<P>>();
  const u32 pitch = lane_pitch(g.across, P::kVector);
  if (team.y == 0) {
    TENFOLD_UNROLL
    for (int i = 0; i < P::kVector; ++i) shared[i * pitch + team.x] = states[i];
  }
  barrier();
  const auto state_at = [&](u32 position) TENFOLD_LAMBDA {
    return shared[position % P::kVector * pitch + position / P::kVector];
  };

  const Index first = tile.first_output(g);
  const Index end = (tile.line + tile.lines(g)) * static_cast<Index>(g.outputs_per_line);
  const auto count =
      static_cast<u32>(lesser<Index>(end - first, g.lines_per_tile * g.outputs_per_piece));
  const auto origin_of = [&](u32 output) TENFOLD_LAMBDA {
    const u32 line = divide(output, g.by_outputs_per_piece);
    return Pair<u32>{line * g.threads_per_piece * P::kVector, output - line * g.outputs_per_piece};
  };
  if (g.positions_per_output == 1) {
    TENFOLD_NO_UNROLL
    for (u32 output = thread_index(); output < count; output += kThreads) {
      const Pair<u32> origin = origin_of(output);
      deliver<P>(call, first + output, state_at(origin.first + origin.second));
    }
    return;
  }

  const u32 lanes = g.regrouping_lanes;
  const u32 skipped = (thread_index() & (lanes - 1)) * g.regrouped;
  const u32 own =
      lesser(g.positions_per_output - lesser(skipped, g.positions_per_output), g.regrouped);
  const u32 warp = thread_index() / kWarp * kWarp;
  TENFOLD_NO_UNROLL
  for (u32 done = 0; done + warp < count * lanes; done += kThreads) {
    const u32 output = (done + thread_index()) >> log2_of(lanes);
    const Pair<u32> origin = origin_of(output);
    Array<i64, 2> kept{{origin.first, 0}};
    advance(kept, call, g.inner_kept, origin.second);
    StateOf<P> state = pairwise<Channels<P>>(output < count ? own : 0, [&](u32 i) TENFOLD_LAMBDA {
      Array<i64, 2> at = kept;
      advance(at, call, g.inner_reduced, skipped + i);
      StateOf<P> part = state_at(static_cast<u32>(at[0]));
      Channels<P>::shift(part, at[1]);
      return part;
    });
    merge_lanes<Channels<P>>(state, 1, lanes);
    if (output < count && skipped == 0) deliver<P>(call, first + output, state);
  }
}

}  // namespace tenfold::kernels
