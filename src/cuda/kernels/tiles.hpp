// The tile family: a block copies a tile to shared memory, and then each thread walks down one
// position of it. There is no pipeline: some of an SM's blocks compute while the others load.
#pragma once

#include "cuda/kernels/regroup.hpp"
#include "cuda/kernels/staging.hpp"

namespace tenfold::kernels {

/// The state of the `count` elements at `place`, which are at most a leaf.
template <class P>
TENFOLD_INLINE StateOf<P> fold_staged_leaf(const typename P::Call& call, const Stages<P>& place,
                                           int count, i64 index) {
  using R = typename P::Reducer;
  const auto element = [&](int slot) TENFOLD_LAMBDA { return place.map(call, slot); };
  if (count == P::kLeaf) return fold_slots<P>(call, P::kLeaf, index, element);
  if constexpr (R::kScans || P::kWidth > 1) {
    return fold_slots<P>(call, count, index, element);
  } else {
    // Shared memory can be indexed, so a short leaf costs only as much as it is long.
    typename R::Leaf leaf = R::start(call.arguments);
    int slot = 0;
    TENFOLD_UNROLL
    for (int some = P::kLeaf / 2; some > 0; some /= 2) {
      if ((count & some) == 0) continue;
      TENFOLD_UNROLL
      for (int i = 0; i < some; ++i, ++slot) {
        const auto x = element(slot);
        if (x.keep[0]) R::add(leaf, x.values[0], slot);
      }
    }
    return {{R::close(leaf, index, Cursor<P>::index_step(call))}};
  }
}

/// The state of `steps` elements from `place` on. Full batches of leaves are straight-line code.
template <class P>
TENFOLD_INLINE StateOf<P> fold_staged(const typename P::Call& call, const Stages<P>& place,
                                      u32 steps, i64 index) {
  using A = Channels<P>;
  constexpr u32 kStretch =
      larger<u32>(P::kLeaf, 128 / larger<u32>(sizeof(typename P::Reducer::Value), 4));
  constexpr u32 kBatch = kStretch / P::kLeaf;
  const auto fold = [&](u32 step, u32 count) TENFOLD_LAMBDA {
    return fold_staged_leaf<P>(call, place.moved(call, 0, 0, step), static_cast<int>(count),
                               index + step * Cursor<P>::index_step(call));
  };
  steps = kept(steps);
  return pairwise<A, kStagedLevels>((steps + kStretch - 1) / kStretch, [&](u32 i) TENFOLD_LAMBDA {
    const u32 first = i * kStretch;
    if constexpr (kBatch == 1) {
      return fold(first, lesser<u32>(steps - first, kStretch));
    } else {
      if (first + kStretch <= steps) {
        return subtree<A, kBatch>(
            [&](int leaf) TENFOLD_LAMBDA { return fold(first + leaf * P::kLeaf, P::kLeaf); });
      }
      constexpr int kLevels = kBatch <= 4 ? 2 : 4;
      return pairwise<A, kLevels>((steps - first - 1) / P::kLeaf + 1, [&](u32 leaf) TENFOLD_LAMBDA {
        const u32 step = first + leaf * P::kLeaf;
        return fold(step, lesser<u32>(steps - step, P::kLeaf));
      });
    }
  });
}

/// Short runs: the tile holds them whole, and a thread takes one output after another. `kBatch` is
/// 1 where a run is one leaf.
template <class P>
TENFOLD_INLINE void reduce_tiles(const typename P::Call& call) {
  const Geometry& g = call.geometry;
  const Tile<P> tile(g);
  const auto run = static_cast<u32>(g.run);
  Cursor<P> top = Cursor<P>::line(call, tile.line);
  if constexpr (!P::kBare) top.move_along_line(call, tile.position(g));
  const bool inside = Stages<P>::inside(call, tile, top, run);
  Stages<P>::prepare();
  const Stages<P> stages(call, tile, top, run, inside, 0);

  const u32 outputs = tile.lines(g) * tile.width(g);
  const auto first = tile.first_output(g);
  TENFOLD_NO_UNROLL
  for (u32 output = thread_index(); output < outputs; output += kThreads) {
    const u32 line = P::kBare ? output : divide(output, g.by_outputs_per_piece);
    const Stages<P> place = stages.moved(call, line, P::kBare ? 0 : output - line * g.piece, 0);
    if constexpr (P::kBatch == 1) {
      deliver<P>(call, first + output,
                 fold_staged_leaf<P>(call, place, static_cast<int>(run), call.first_index));
    } else {
      deliver<P>(call, first + output, fold_staged<P>(call, place, run, call.first_index));
    }
  }
}

/// Long runs: a thread keeps to one position, and the block stages its steps in rounds. The
/// slices divide each round.
template <class P>
TENFOLD_INLINE void reduce_deep_tiles(const typename P::Call& call) {
  using A = Columns<P>;
  using Index = typename P::Index;
  const Geometry& g = call.geometry;
  const Team team = Team::of(g);
  const Tile<P> tile(g);
  const u32 line = kept(divide(team.x, g.by_threads_per_piece));
  const u32 position = kept(team.x - line * g.piece);
  const bool active = team.y < g.down && line < tile.lines(g) && position < tile.width(g);
  const bool is_short = g.ragged != 0 && tile.position(g) + position >= g.ragged;

  const u32 per_slice = P::kLeaf * g.round;
  const u32 per_round = per_slice * g.down;
  const u64 per_block = g.slice * P::kLeaf * g.down;
  const u64 steps = lesser(g.run - tile.split * per_block, per_block);
  const auto rounds = static_cast<Index>((steps - 1) >> log2_of(per_round)) + 1;
  const auto last_round = static_cast<u32>((steps - 1) & (per_round - 1)) + 1;
  const u32 first = team.y * per_slice;
  const u32 last_end = last_round - (is_short && tile.split + 1 == g.splits ? 1 : 0);
  const u32 own = kept(active ? per_slice : 0);
  const u32 own_last = kept(first < last_end ? lesser(last_end - first, own) : 0);

  Cursor<P> top = Cursor<P>::line(call, tile.line);
  top.move_along_line(call, tile.position(g));
  top.move_along_run(call, tile.split * per_block);
  const bool inside = kept(Stages<P>::inside(call, tile, top, steps)) != 0;
  Stages<P>::prepare();
  auto state = pairwise<A>(rounds, [&](Index round) TENFOLD_LAMBDA {
    const bool last = round + 1 == rounds;
    const Stages<P> stages(call, tile, top, last ? last_round : per_round, inside, round);
    typename A::State part{
        {fold_staged<P>(call, stages.moved(call, line, position, first), last ? own_last : own,
                        top.index() + first * Cursor<P>::index_step(call))}};
    barrier();
    if constexpr (A::kOrdered) merge_slices<P, A>(part, team, g.down);
    top.move_along_run(call, per_round);
    return part;
  });
  if constexpr (!A::kOrdered) merge_slices<P, A>(state, team, g.down);
  if (merge_splits<P, A>(call, state, team, tile.index, tile.split))
    regroup<P>(call, team, state, tile);
}

}  // namespace tenfold::kernels
