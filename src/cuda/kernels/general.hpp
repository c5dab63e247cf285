// The general family: any tree, one element at a time. It also serves reducers whose states are
// too large for registers, and so exact mode's repair pass.
#pragma once

#include "cuda/kernels/block.hpp"
#include "cuda/kernels/loads.hpp"

namespace tenfold::kernels {

/// Calls `use(count, index, element)` for one leaf of the position that `cursor` is at.
template <class P, class Use>
TENFOLD_INLINE auto with_leaf(const typename P::Call& call, Cursor<P> cursor,
                              typename P::Index leaf, bool lacks_last_step, Use use) {
  const auto place = cursor.move_to_leaf(call, leaf);
  const int count = place.count - (place.ends_run && lacks_last_step ? 1 : 0);
  Packs<P, P::kLeaf, Slots::kRunStride> packs;
  packs.fetch(call, cursor, count, count > 0);
  packs.settle(call, cursor, count > 0);
  return use(count, cursor.index(), [&](int slot) TENFOLD_LAMBDA { return packs.map(call, slot); });
}

/// The state of one slice of one output.
template <class P>
TENFOLD_INLINE StateOf<P> fold_slice(const typename P::Call& call, typename P::Index output,
                                     u32 split, u32 slice) {
  using A = Channels<P>;
  using Index = typename P::Index;
  const Geometry& g = call.geometry;
  const Index line = output / static_cast<Index>(g.outputs_per_line);
  const Cursor<P> start = Cursor<P>::line(call, line);
  Array<i64, 2> kept{};
  advance(kept, call, g.inner_kept, output - line * static_cast<Index>(g.outputs_per_line));

  if constexpr (P::Reducer::kRunning) {
    // Order is free, and such a tree has no positions to regroup. Neighbours take adjacent leaves.
    Cursor<P> cursor = start;
    cursor.move_along_line(call, kept[0]);
    StateOf<P> state = A::identity();
    TENFOLD_NO_UNROLL
    for (u64 leaf = u64{split} * g.down + slice; leaf < g.leaves; leaf += u64{g.splits} * g.down) {
      with_leaf<P>(call, cursor, static_cast<Index>(leaf), false,
                   [&](int count, i64 /*index*/, auto element) TENFOLD_LAMBDA {
                     TENFOLD_UNROLL
                     for (int slot = 0; slot < P::kLeaf; ++slot) {
                       if (slot >= count) break;
                       const auto x = element(slot);
                       for (int i = 0; i < P::kWidth; ++i) {
                         if (x.keep[i]) P::Reducer::add(state[i], x.values[i], slot);
                       }
                     }
                   });
    }
    return state;
  } else {
    // Slices divide the positions if an output has several, and else the leaves.
    const bool regroups = g.positions_per_output > 1;
    const auto mine =
        slice_of<Index>(g, regroups ? g.positions_per_output : g.leaves, split, slice);
    const Pair<Index> positions = regroups ? mine : Pair<Index>{0, 1};
    const Pair<Index> leaves = regroups ? Pair<Index>{0, static_cast<Index>(g.leaves)} : mine;
    return pairwise<A>(positions.second, [&](Index position) TENFOLD_LAMBDA {
      Array<i64, 2> at = kept;
      advance(at, call, g.inner_reduced, positions.first + position);
      Cursor<P> cursor = start;
      cursor.move_along_line(call, at[0]);
      const bool is_short = g.ragged != 0 && static_cast<u64>(at[0]) >= g.ragged;
      return pairwise<A>(leaves.second, [&](Index leaf) TENFOLD_LAMBDA {
        return with_leaf<P>(call, cursor, leaves.first + leaf, is_short,
                            [&](int count, i64 index, auto element) TENFOLD_LAMBDA {
                              return fold_slots<P>(call, count, index + at[1], element);
                            });
      });
    });
  }
}

template <class P>
TENFOLD_INLINE void reduce_general(const typename P::Call& call) {
  using A = Channels<P>;
  using Index = typename P::Index;
  const Geometry& g = call.geometry;
  const u32 undecided = P::kRepairs ? call.undecided->count : 0;
  if (P::kRepairs && undecided == 0) return;
  const bool listed = P::kRepairs && undecided <= kMaxUndecided;
  const u64 outputs = listed ? undecided : g.outputs;
  const u64 tiles = (outputs + g.across - 1) / g.across;
  const Team team = Team::of(g);

  TENFOLD_NO_UNROLL
  for (u64 block = block_index(); block < tiles * g.splits; block += block_count()) {
    const u64 tile = block % tiles;
    const auto split = static_cast<u32>(block / tiles);
    const u64 place = tile * g.across + team.x;
    const bool active = place < outputs && team.y < g.down;
    const auto output =
        static_cast<Index>(active && listed ? call.undecided->outputs[place] : place);
    StateOf<P> state = active ? fold_slice<P>(call, output, split, team.y) : A::identity();
    merge_slices<P, A>(state, team, g.down);
    if (merge_splits<P, A>(call, state, team, static_cast<u32>(tile), split) && active &&
        team.y == 0) {
      deliver<P>(call, output, state);
    }
  }

  if constexpr (P::kRepairs) {
    barrier();
    const u32 last = block_count() - 1;
    if (thread_index() == 0 && increment(&call.undecided->finished_blocks, last) == last)
      call.undecided->count = 0;
  }
}

}  // namespace tenfold::kernels
