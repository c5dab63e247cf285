// The column family: the line is contiguous. Each thread folds `kVector` positions down its slice
// of the steps, and the block regroups positions into outputs once, at the end.
#pragma once

#include "cuda/kernels/block.hpp"
#include "cuda/kernels/loads.hpp"

namespace tenfold::kernels {

template <class P>
using Columns = Several<Channels<P>, P::kVector>;

/// One leaf of a thread's positions.
template <class P>
struct ColumnLeaf {
  using Call = typename P::Call;

  Packs<P, P::kVector, Slots::kPositionStride> rows[P::kLeaf];
  Cursor<P> cursor;
  int count;  ///< Rows.
  int width;  ///< Positions in each row but the last.
  int last_width;

  [[nodiscard]] TENFOLD_INLINE int width_of(int row) const {
    return row + 1 < count ? width : row + 1 == count ? last_width : 0;
  }
  template <class Step>
  TENFOLD_INLINE void for_each_row(const Call& call, Step step) {
    Cursor<P> at = cursor;
    const int filled = last_width > 0 ? count : count - 1;
    TENFOLD_UNROLL
    for (int row = 0; row < P::kLeaf; ++row) {
      step(rows[row], at, row, row < filled);
      at.move_along_run(call, 1);
    }
  }
  TENFOLD_INLINE void fetch(const Call& call) {
    for_each_row(call, [&](auto& row, const Cursor<P>& at, int i, bool any)
                           TENFOLD_LAMBDA { row.fetch(call, at, width_of(i), any); });
  }
  TENFOLD_INLINE void prefetch(const Call& call) {
    for_each_row(call, [](auto& row, const Cursor<P>& at, int /*i*/, bool any) TENFOLD_LAMBDA {
      if (any) row.prefetch(at);
    });
  }
  TENFOLD_INLINE typename Columns<P>::State fold(const Call& call) {
    for_each_row(call, [&](auto& row, const Cursor<P>& at, int /*i*/, bool any)
                           TENFOLD_LAMBDA { row.settle(call, at, any); });
    typename Columns<P>::State states;
    const auto fold_all = [&](auto count_at) TENFOLD_LAMBDA {
      TENFOLD_UNROLL
      for (int i = 0; i < P::kVector; ++i) {
        states[i] = fold_slots<P>(call, count_at(i), cursor.index(),
                                  [&](int row) TENFOLD_LAMBDA { return rows[row].map(call, i); });
      }
    };
    // Positions past the line's end are never delivered, so a pure map may run on them.
    if (count == P::kLeaf && last_width == (P::kPure ? width : P::kVector)) {
      fold_all([](int /*i*/) TENFOLD_LAMBDA { return P::kLeaf; });
    } else {
      fold_all([&](int i) TENFOLD_LAMBDA {
        return i < last_width ? count : i < width ? count - 1 : 0;
      });
    }
    return states;
  }
};

/// Delivers a tile's outputs, a thread for each, from the states of its positions.
template <class P>
TENFOLD_INLINE void regroup(const typename P::Call& call, const Team& team,
                            const typename Columns<P>::State& states, typename P::Index line,
                            u32 piece) {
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

  const auto per_line = static_cast<Index>(g.outputs_per_line);
  const Index first = line * per_line + Index{piece} * g.outputs_per_piece;
  const Index end = lesser<Index>(line + g.lines_per_tile, g.line_count) * per_line;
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

template <class P, bool kOneBatch = false>
TENFOLD_INLINE void reduce_columns(const typename P::Call& call) {
  using A = Columns<P>;
  using Index = typename P::Index;
  const Geometry& g = call.geometry;
  const Team team = Team::of(g);
  const u32 split = g.splits == 1 ? 0 : block_index() / static_cast<u32>(g.tiles);
  const u32 tile = block_index() - split * static_cast<u32>(g.tiles);
  const u32 outer = divide(tile, g.by_pieces_per_line);
  const u32 piece = tile - outer * g.pieces_per_line;
  const Index first_line = Index{outer} * g.lines_per_tile;

  const u32 own_line = divide(team.x, g.by_threads_per_piece);
  const i64 within = (team.x - own_line * g.threads_per_piece) * P::kVector;
  const i64 position = i64{piece} * g.piece + within;
  const auto positions_before = [&](i64 end) TENFOLD_LAMBDA {
    return static_cast<int>(
        larger<i64>(0, lesser<i64>(lesser(end - position, g.piece - within), P::kVector)));
  };
  const int width =
      first_line + own_line < g.line_count ? positions_before(static_cast<i64>(g.width)) : 0;
  const int last_width =
      g.ragged == 0 ? width : lesser(width, positions_before(static_cast<i64>(g.ragged)));
  Cursor<P> top = Cursor<P>::line(call, first_line + own_line);
  top.move_along_line(call, position);

  const auto slice = slice_of<Index>(g, width > 0 ? g.leaves : 0, split, team.y);
  const auto locate = [&](ColumnLeaf<P>& leaf, Index within_slice) TENFOLD_LAMBDA {
    leaf.cursor = top;
    const auto place = leaf.cursor.move_to_leaf(call, slice.first + within_slice);
    leaf.count = within_slice < slice.second ? place.count : 0;
    leaf.width = width;
    leaf.last_width = place.ends_run ? last_width : width;
  };
  const auto fold_batch = [&](Index batch) TENFOLD_LAMBDA {
    ColumnLeaf<P> leaves[P::kBatch];
    TENFOLD_UNROLL
    for (int i = 0; i < P::kBatch; ++i) locate(leaves[i], batch * P::kBatch + i);
    TENFOLD_UNROLL
    for (ColumnLeaf<P>& leaf : leaves) leaf.fetch(call);
    // The next batch travels to the L2 cache while this one is folded.
    TENFOLD_UNROLL
    for (int i = 0; P::kPrefetches && i < P::kBatch; ++i) {
      ColumnLeaf<P> next;
      locate(next, (batch + 1) * P::kBatch + i);
      next.prefetch(call);
    }
    return subtree<A, P::kBatch>([&](int i) TENFOLD_LAMBDA { return leaves[i].fold(call); });
  };

  if constexpr (kOneBatch) {
    regroup<P>(call, team, fold_batch(0), first_line, piece);
  } else {
    auto states = pairwise<A>((slice.second + P::kBatch - 1) / P::kBatch, fold_batch);
    merge_slices<P, A>(states, team, g.down);
    if (merge_splits<P, A>(call, states, team, tile, split))
      regroup<P>(call, team, states, first_line, piece);
  }
}

/// With no loop, slices or splits it needs far fewer registers, so more blocks are resident.
template <class P>
TENFOLD_INLINE void reduce_short_columns(const typename P::Call& call) {
  reduce_columns<P, true>(call);
}

}  // namespace tenfold::kernels
