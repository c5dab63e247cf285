// The second stage of the tree: a tile's positions become its outputs.
#pragma once

#include "cuda/kernels/block.hpp"

namespace tenfold::kernels {

/// The states of a thread's `kVector` positions.
template <class P>
using Columns = Several<Channels<P>, P::kVector>;

/// Delivers a tile's outputs, a thread for each, from the states of its positions.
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
  TENFOLD_NO_UNROLL
  for (u32 output = thread_index(); output < count; output += kThreads) {
    const u32 own_line = divide(output, g.by_outputs_per_piece);
    const u32 within = output - own_line * g.outputs_per_piece;
    const u32 origin = own_line * g.threads_per_piece * P::kVector;
    StateOf<P> state;
    if (g.positions_per_output == 1) {
      state = state_at(origin + within);
    } else {
      Array<i64, 2> kept{{origin, 0}};
      advance(kept, call, g.inner_kept, within);
      state = pairwise<Channels<P>>(g.positions_per_output, [&](u32 inner) TENFOLD_LAMBDA {
        Array<i64, 2> at = kept;
        advance(at, call, g.inner_reduced, inner);
        StateOf<P> part = state_at(static_cast<u32>(at[0]));
        Channels<P>::shift(part, at[1]);
        return part;
      });
    }
    deliver<P>(call, first + output, state);
  }
}

}  // namespace tenfold::kernels
