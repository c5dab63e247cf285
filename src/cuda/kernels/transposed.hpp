// Short reductions whose outputs lie in another order than their inputs. A tile is a piece of
// several lines, which are neighbours in the targets: it is read along them, and written across.
#pragma once

#include "cuda/kernels/columns.hpp"

namespace tenfold::kernels {

/// What crosses the lines for an output. Its finish takes fewer instructions beside its fold, where
/// its count may be a constant, and its divisors are those of the thread's other outputs.
template <class P>
TENFOLD_INLINE auto parcel_of(const typename P::Call& call, const StateOf<P>& state) {
  if constexpr (P::kFinishesFirst) {
    return results_of<P>(call, state);
  } else {
    return state;
  }
}

/// What a tile keeps in shared memory. An output's offset in a target is its line's plus its
/// position's, so each of those is worked out once.
template <class P, class Parcel>
struct TransposedTile {
  using Offsets = Array<i64, P::kSlots.targets>;
  static constexpr u32 kPeriod = padding_period(sizeof(Parcel), P::kVector);

  Offsets* offsets = workspace<P, Offsets>();
  Parcel* parcels;
  u32 pitch;

  TENFOLD_INLINE explicit TransposedTile(const Geometry& g)
      : parcels(reinterpret_cast<Parcel*>(offsets + (g.piece + 1) / 2 * 2)),
        pitch(padded_pitch(g.threads_per_piece * P::kVector, kPeriod)) {}
  [[nodiscard]] TENFOLD_INLINE Parcel* parcel(u32 line, u32 position) const {
    return parcels + line * pitch + position + position / kPeriod;
  }
};

/// A block is `down` lines of `across` threads, and each thread takes `kBatch` lines.
template <class P>
TENFOLD_INLINE void reduce_transposed(const typename P::Call& call) {
  using A = Several<Columns<P>, P::kBatch>;
  using Index = typename P::Index;
  const Geometry& g = call.geometry;
  const Team team = Team::of(g);
  const Tile<P> tile(g);
  const TransposedTile<P, decltype(parcel_of<P>(call, {}))> shared(g);
  const u32 width = tile.width(g);
  const bool seated = team.y < g.down && team.x * P::kVector < width;
  const u32 within = seated ? team.x * P::kVector : 0;
  const u32 lines = seated ? tile.lines : 0;
  const int own = larger(1, lesser(static_cast<int>(width - within), P::kVector));

  await_turn();
  const auto fold_leaves = [&](Index index) TENFOLD_LAMBDA {
    ColumnLeaf<P> leaves[P::kBatch];
    TENFOLD_UNROLL
    for (int i = 0; i < P::kBatch; ++i) {
      ColumnLeaf<P>& leaf = leaves[i];
      const u32 line = team.y + i * g.down;
      // A spare thread repeats another's work if it may, which takes no checks.
      leaf.cursor = Cursor<P>::line(call, tile.line + lesser(line, tile.lines - 1));
      leaf.cursor.move_along_line(call, tile.position(g) + within);
      const int count = P::kOneLeaf ? P::kLeaf : leaf.cursor.move_to_leaf(call, index).count;
      leaf.count = P::kPure || line < lines ? count : 0;
      leaf.width = leaf.last_width = own;
      leaf.full = leaf.count == P::kLeaf;
      leaf.fetch(call);
    }
    typename A::State states;
    TENFOLD_UNROLL
    for (int i = 0; i < P::kBatch; ++i) states[i] = leaves[i].fold(call);
    return states;
  };
  const auto states = P::kOneLeaf ? fold_leaves(0) : pairwise<A>(Index(g.leaves), fold_leaves);
  TENFOLD_UNROLL
  for (int i = 0; i < P::kBatch; ++i) {
    const u32 line = team.y + i * g.down;
    if (line >= lines) continue;
    TENFOLD_UNROLL
    for (int j = 0; j < P::kVector; ++j)
      shared.parcel(line, within)[j] = parcel_of<P>(call, states[i][j]);
  }
  TENFOLD_NO_UNROLL
  for (u32 position = thread_index(); position < width; position += kThreads) {
    Array<i64, P::kSlots.targets> offsets{};
    advance<P::kTables.targets>(offsets, call, tile.position(g) + position);
    shared.offsets[position] = offsets;
  }
  barrier();

  const u32 lanes = g.regrouping_lanes;
  TENFOLD_NO_UNROLL
  for (u32 line = thread_index() & (lanes - 1); line < tile.lines; line += lanes) {
    const Index first = (tile.line + line) * static_cast<Index>(g.width);
    const auto start = locate_targets<P>(call, first);
    TENFOLD_NO_UNROLL
    for (u32 position = thread_index() >> log2_of(lanes); position < width;
         position += kThreads >> log2_of(lanes)) {
      auto at = shared.offsets[position];
      TENFOLD_UNROLL
      for (int i = 0; i < P::kSlots.targets; ++i) at[i] += start[i];
      const Index output = first + tile.position(g) + position;
      if constexpr (P::kFinishesFirst) {
        store_results<P>(call, at, output, *shared.parcel(line, position));
      } else {
        deliver_at<P>(call, at, output, *shared.parcel(line, position));
      }
    }
  }
}

}  // namespace tenfold::kernels
