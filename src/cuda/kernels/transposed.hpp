// Short reductions whose outputs lie in another order than their inputs. A tile is a piece of
// several lines, which are neighbours in the targets: it is read along them, and written across.
#pragma once

#include "cuda/kernels/columns.hpp"

namespace tenfold::kernels {

/// What a tile keeps in shared memory. An output's offset in a target is its line's plus its
/// position's, so each of those is worked out once.
template <class P>
struct TransposedTile {
  using Offsets = Array<i64, P::kSlots.targets>;
  static constexpr u32 kPeriod = padding_period(sizeof(StateOf<P>), P::kVector);

  Offsets* offsets = workspace<P, Offsets>();
  StateOf<P>* states;
  u32 pitch;

  TENFOLD_INLINE explicit TransposedTile(const Geometry& g)
      : states(reinterpret_cast<StateOf<P>*>(offsets + (g.piece + 1) / 2 * 2)),
        pitch(padded_pitch(g.threads_per_piece * P::kVector, kPeriod)) {}
  [[nodiscard]] TENFOLD_INLINE StateOf<P>* state(u32 line, u32 position) const {
    return states + line * pitch + position + position / kPeriod;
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
  const TransposedTile<P> shared(g);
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
    for (int j = 0; j < P::kVector; ++j) shared.state(line, within)[j] = states[i][j];
  }
  TENFOLD_NO_UNROLL
  for (u32 position = thread_index(); position < width; position += kThreads) {
    typename TransposedTile<P>::Offsets offsets{};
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
      deliver_at<P>(call, at, first + tile.position(g) + position, *shared.state(line, position));
    }
  }
}

}  // namespace tenfold::kernels
