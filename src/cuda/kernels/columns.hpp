// The column family: the line is contiguous. Each thread folds `kVector` positions down its slice
// of the steps, and the block regroups positions into outputs once, at the end.
#pragma once

#include "cuda/kernels/loads.hpp"
#include "cuda/kernels/regroup.hpp"

namespace tenfold::kernels {

/// One leaf of a thread's positions.
template <class P>
struct ColumnLeaf {
  using Call = typename P::Call;
  using Row = Packs<P, P::kVector, Slots::kPositionStride>;

  /// Whether a run's last step may end within a vector. Only a line that takes in a reduced axis
  /// is ragged, and a vector that is aligned divides what it has of that step.
  static constexpr bool kUneven = P::kRegroups && P::kVector > 1 && !Row::kAligned;

  Row rows[P::kLeaf];
  Cursor<P> cursor;
  int count;  ///< Rows.
  int width;  ///< Positions in each row but the last.
  int last_width;
  bool full;     ///< It has all its rows, and so have its neighbours along the line.
  bool vectors;  ///< They serve unless they would leave the view, or show a functor too much.

  template <class Step>
  TENFOLD_INLINE void for_each_row(const Call& call, Step step) {
    Cursor<P> at = cursor;
    TENFOLD_UNROLL
    for (int row = 0; row < P::kLeaf; ++row) {
      step(rows[row], at, row);
      at.move_along_run(call, 1);
    }
  }
  /// Positions past the line's end are never delivered, so a pure map may run on them.
  TENFOLD_INLINE void fetch(const Call& call) {
    Cursor<P> last = cursor;
    last.move_along_run(call, count - 1);
    const bool clipped = Row::reaches_out(call, cursor) || Row::reaches_out(call, last);
    vectors = steps_at(0) > 0 && (P::kPure || width == P::kVector) && !clipped;
    // The loads of a full leaf need no predicates, which would be half of their instructions.
    if (vectors && full) {
      for_each_row(call, [&](auto& row, const Cursor<P>& at, int /*i*/) TENFOLD_LAMBDA {
        row.fetch(call, at, P::kVector == 1 ? 1 : width, true, false);
      });
    } else if (vectors) {
      for_each_row(call, [&](auto& row, const Cursor<P>& at, int i) TENFOLD_LAMBDA {
        const int positions = kUneven && i == count - 1 ? last_width : width;
        row.fetch(call, at, P::kVector == 1 ? 1 : positions, i < steps_at(0), false);
      });
    }
  }
  /// Neighbouring threads, counted by `x`, share out the rows.
  TENFOLD_INLINE void prefetch(const Call& call, u32 x) const {
    const auto first = static_cast<int>(x % Row::kPrefetched);
    Cursor<P> at = cursor;
    at.move_along_run(call, first);
    TENFOLD_UNROLL
    for (int row = 0; row < P::kLeaf; row += Row::kPrefetched) {
      if (first + row < count) Row::prefetch(at);
      at.move_along_run(call, Row::kPrefetched);
    }
  }
  TENFOLD_INLINE typename Columns<P>::State fold(const Call& call) {
    if (!vectors) return fold_one_by_one(call);
    for_each_row(call, [&](auto& row, const Cursor<P>& at, int /*i*/)
                           TENFOLD_LAMBDA { row.settle(call, at, false); });
    typename Columns<P>::State states;
    const auto fold_all = [&](bool whole) TENFOLD_LAMBDA {
      TENFOLD_UNROLL
      for (int i = 0; i < P::kVector; ++i) {
        states[i] =
            fold_slots<P>(call, whole ? P::kLeaf : steps_at(kUneven ? i : 0), cursor.index(),
                          [&](int row) TENFOLD_LAMBDA { return rows[row].map(call, i); });
      }
    };
    full ? fold_all(true) : fold_all(false);
    return states;
  }

 private:
  [[nodiscard]] TENFOLD_INLINE int steps_at(int position) const {
    return count - (position < last_width ? 0 : 1);
  }
  TENFOLD_INLINE typename Columns<P>::State fold_one_by_one(const Call& call) const {
    auto states = Columns<P>::identity();
    if constexpr (P::kVector == 1 && !Row::kShifts) return states;
    TENFOLD_NO_UNROLL
    for (int i = 0; i < width && steps_at(i) > 0; ++i) {
      const int steps = steps_at(i);
      const StateOf<P> state =
          fold_slots<P>(call, steps, cursor.index(), [&](int row) TENFOLD_LAMBDA {
            Cursor<P> at = cursor;
            at.move_along_line(call, i);
            at.move_along_run(call, lesser(row, steps - 1));
            return Row::map_at(call, at);
          });
      TENFOLD_UNROLL
      for (int j = 0; j < P::kVector; ++j) states[j] = select(j == i, state, states[j]);
    }
    return states;
  }
};

template <class P, bool kOneBatch = false>
TENFOLD_INLINE void reduce_columns(const typename P::Call& call) {
  using A = Columns<P>;
  using Index = typename P::Index;
  const Geometry& g = call.geometry;
  const Team team = Team::of(g);
  const Tile<P> tile(g);

  const u32 own_line = divide(team.x, g.by_threads_per_piece);
  const i64 within = (team.x - own_line * g.threads_per_piece) * P::kVector;
  const i64 position = static_cast<i64>(tile.position(g)) + within;
  const auto positions_before = [&](i64 end) TENFOLD_LAMBDA {
    return static_cast<int>(
        larger<i64>(0, lesser<i64>(lesser(end - position, g.piece - within), P::kVector)));
  };
  const int width = own_line < tile.lines ? positions_before(static_cast<i64>(g.width)) : 0;
  const int last_width =
      g.ragged == 0 ? width : lesser(width, positions_before(static_cast<i64>(g.ragged)));
  Cursor<P> top = Cursor<P>::line(call, tile.line + own_line);
  top.move_along_line(call, static_cast<Index>(position));

  const auto slice = slice_of<Index>(g, width > 0 ? g.leaves : 0, tile.split, team.y);
  const auto locate = [&](ColumnLeaf<P>& leaf, Index within_slice) TENFOLD_LAMBDA {
    leaf.cursor = top;
    const auto place = leaf.cursor.move_to_leaf(call, slice.first + within_slice);
    leaf.count = within_slice < slice.second ? place.count : 0;
    leaf.width = width;
    leaf.last_width = place.later == 0 ? last_width : width;
    leaf.full = leaf.count == P::kLeaf && (place.later != 0 || g.ragged == 0);
  };
  if (!kOneBatch && ColumnLeaf<P>::Row::leads(g)) {
    constexpr u32 kLeafBytes = kThreads * P::kLeaf * ColumnLeaf<P>::Row::kBytes;
    TENFOLD_NO_UNROLL
    for (u32 i = 0; i * kLeafBytes < g.lead; ++i) {
      ColumnLeaf<P> leaf;
      locate(leaf, i);
      leaf.prefetch(call, team.x);
    }
  }
  await_turn();

  using Batch = Array<ColumnLeaf<P>, P::kBatch>;
  Batch next;
  const auto fetch = [&](Index batch) TENFOLD_LAMBDA {
    TENFOLD_UNROLL
    for (int i = 0; i < P::kBatch; ++i) locate(next[i], batch * P::kBatch + i);
    TENFOLD_UNROLL
    for (ColumnLeaf<P>& leaf : next.items) leaf.fetch(call);
  };
  if constexpr (P::kLoadsAhead) fetch(0);
  const auto fold_batch = [&](Index batch) TENFOLD_LAMBDA {
    if constexpr (!P::kLoadsAhead) fetch(batch);
    Batch leaves = next;
    if constexpr (P::kLoadsAhead) fetch(batch + 1);
    return subtree<A, P::kBatch>([&](int i) TENFOLD_LAMBDA { return leaves[i].fold(call); });
  };

  if constexpr (kOneBatch) {
    regroup<P>(call, team, fold_batch(0), tile);
  } else {
    auto states = pairwise<A>((slice.second + P::kBatch - 1) / P::kBatch, fold_batch);
    merge_slices<P, A>(states, team, g.down);
    if (merge_splits<P, A>(call, states, team, tile.index, tile.split))
      regroup<P>(call, team, states, tile);
  }
}

/// With no loop, slices or splits it needs far fewer registers, so more blocks are resident.
template <class P>
TENFOLD_INLINE void reduce_short_columns(const typename P::Call& call) {
  reduce_columns<P, true>(call);
}

}  // namespace tenfold::kernels
