// The tile family: a block copies a tile to shared memory, and then each thread walks down one
// position of it. Some of an SM's blocks compute while the others load.
#pragma once

#include "cuda/kernels/regroup.hpp"
#include "cuda/kernels/staged_leaves.hpp"

namespace tenfold::kernels {

template <class P>
TENFOLD_INLINE Cursor<P> top_of(const typename P::Call& call, const Tile<P>& tile) {
  Cursor<P> top = Cursor<P>::line(call, tile.line);
  if constexpr (!P::kBare) top.move_along_line(call, tile.position(call.geometry));
  return top;
}

template <class P>
TENFOLD_INLINE Stages<P> stage_runs(const typename P::Call& call, const Tile<P>& tile) {
  const Geometry& g = call.geometry;
  const auto run = static_cast<u32>(g.run);
  const Cursor<P> top = top_of(call, tile);
  const bool inside = Stages<P>::inside(call, tile, top, run);
  Stages<P> stages{};
  Stages<P>::prepare(call, tile, top, run);
  stages.start(call, tile, top, run, inside);
  stages.finish(0);
  return stages;
}

template <class P>
TENFOLD_INLINE StateOf<P> fold_run(const typename P::Call& call, const Stages<P>& top, i64 index) {
  if constexpr (P::kOneLeaf) {
    return fold_full_leaf<P>(call, top, index);
  } else {
    return fold_staged<P>(call, top, static_cast<u32>(call.geometry.run), index);
  }
}

/// The state of a line whose positions all belong to one output.
template <class P>
TENFOLD_INLINE StateOf<P> fold_line(const typename P::Call& call, const Stages<P>& line) {
  const Geometry& g = call.geometry;
  const auto fold_position = [&](u32 i) TENFOLD_LAMBDA {
    Array<i64, 2> at{};
    advance<P::kTables.inner_reduced>(at, call, i);
    return fold_run<P>(call, line.moved(call, 0, i, 0), call.first_index + at[1]);
  };
  return pairwise<Channels<P>, levels_of(kMaxOwnPositions)>(g.piece, fold_position);
}

/// Short runs: a thread takes one output after another.
template <class P>
TENFOLD_INLINE void reduce_tiles(const typename P::Call& call) {
  const Geometry& g = call.geometry;
  const Tile<P> tile(g);
  const Stages<P> stages = stage_runs(call, tile);
  constexpr bool kWholeLines = P::kBare || P::kRegroups;
  const u32 outputs = kWholeLines ? tile.lines : tile.lines * tile.width(g);
  const auto first = tile.first_output(g);
  TENFOLD_NO_UNROLL
  for (u32 output = thread_index(); output < outputs; output += kThreads) {
    const u32 line = kWholeLines ? output : divide(output, g.by_outputs_per_piece);
    const Stages<P> place = stages.moved(call, line, kWholeLines ? 0 : output - line * g.piece, 0);
    if constexpr (P::kRegroups) {
      deliver<P>(call, first + output, fold_line<P>(call, place));
    } else {
      deliver<P>(call, first + output, fold_run<P>(call, place, call.first_index));
    }
  }
}

/// The position that a thread keeps to, in a tile whose runs are cut into slices of `kSteps`.
template <class P>
struct Seat {
  static constexpr u32 kSteps = P::kBatch * P::kLeaf;
  Team team;
  u32 line;
  u32 position;
  bool active;
  bool lacks_last_step;

  TENFOLD_INLINE Seat(const Geometry& g, const Tile<P>& tile) : team(Team::of(g)) {
    line = P::kBare ? team.x : P::kSplits ? 0 : divide(team.x, g.by_threads_per_piece);
    position = P::kBare ? 0 : team.x - line * g.piece;
    active = team.y < g.down && line < tile.lines && (!P::kSplits || position < tile.width(g));
    lacks_last_step = P::kRegroups && g.ragged != 0 && tile.position(g) + position >= g.ragged;
  }
  /// Its share of `steps` that are staged.
  [[nodiscard]] TENFOLD_INLINE u32 share(u32 steps) const {
    const u32 first = team.y * kSteps;
    return active && first < steps ? lesser(steps - first, kSteps) : 0;
  }
  [[nodiscard]] TENFOLD_INLINE typename Columns<P>::State fold(const typename P::Call& call,
                                                               const Stages<P>& stages, u32 own,
                                                               i64 index) const {
    const u32 first = team.y * kSteps;
    return {{fold_staged<P>(call, stages.moved(call, line, position, first), own,
                            index + first * Cursor<P>::index_step(call))}};
  }

  /// Slices merge into slice 0 in two steps, with a barrier between them. Adjacent lanes take four
  /// slices each, so that few warps run the merges, and none runs many.
  template <class State>
  TENFOLD_INLINE void offer(const State& state) const {
    if (team.down > 1 && team.y < team.down) workspace<P, State>()[thread_index()] = state;
  }
  template <class A>
  TENFOLD_INLINE void collect(typename A::State& state) const {
    if (team.down == 1) return;
    auto* const offered = workspace<P, typename A::State>();
    const u32 shift = team.down <= 4 ? 0 : log2_of(team.down - 1) - 1;
    const u32 x = thread_index() >> shift;
    const u32 first = 4 * (thread_index() - (x << shift));
    const auto pair = [&](u32 y) TENFOLD_LAMBDA {
      const auto left = offered[y * team.across + x];
      return y + 1 < team.down ? A::merge(left, offered[(y + 1) * team.across + x]) : left;
    };
    if (thread_index() / kWarp * kWarp < team.across << shift) {
      state = A::identity();
      if (x < team.across && first < team.down) {
        state = pair(first);
        if (first + 2 < team.down) state = A::merge(state, pair(first + 2));
      }
      merge_lanes<A>(state, 1, 1U << shift);
    }
    if (shift == 0) return;
    if (x < team.across && first == 0) offered[x] = state;
    barrier();
    if (team.y == 0) state = offered[team.x];
  }
};

/// Longer runs that a tile still holds whole: each thread takes one slice of one.
template <class P>
TENFOLD_INLINE void reduce_sliced_tiles(const typename P::Call& call) {
  const Geometry& g = call.geometry;
  const Tile<P> tile(g);
  const Stages<P> stages = stage_runs(call, tile);
  const Seat<P> seat(g, tile);
  const u32 steps = static_cast<u32>(g.run) - (seat.lacks_last_step ? 1 : 0);
  auto state = seat.fold(call, stages, seat.share(steps), call.first_index);
  seat.offer(state);
  barrier();
  seat.template collect<Columns<P>>(state);
  regroup<P>(call, seat.team, state, tile);
}

/// Long runs: the block stages their steps in rounds, which its slices divide.
template <class P>
TENFOLD_INLINE void reduce_deep_tiles(const typename P::Call& call) {
  using A = Columns<P>;
  using Index = typename P::Index;
  const Geometry& g = call.geometry;
  const Tile<P> tile(g);
  const Seat<P> seat(g, tile);

  const u32 per_round = Seat<P>::kSteps * g.down;
  const u64 per_block = g.slice * P::kLeaf * g.down;
  const u64 steps = lesser(g.run - tile.split * per_block, per_block);
  const auto rounds = static_cast<Index>((steps - 1) >> log2_of(per_round)) + 1;
  const auto last_round = static_cast<u32>((steps - 1) & (per_round - 1)) + 1;
  const bool ends_early = seat.lacks_last_step && tile.split + 1 == g.splits;
  const u32 own = kept(seat.share(per_round));
  const u32 own_last = kept(seat.share(last_round - (ends_early ? 1 : 0)));
  const auto steps_of = [&](Index round)
                            TENFOLD_LAMBDA { return round + 1 == rounds ? last_round : per_round; };

  Cursor<P> top = top_of(call, tile);
  top.move_along_run(call, tile.split * per_block);
  const bool inside = kept(Stages<P>::inside(call, tile, top, steps)) != 0;
  Stages<P> stages{};
  Stages<P>::prepare(call, tile, top, steps_of(0));
  stages.start(call, tile, top, steps_of(0), inside);
  const auto fold_round = [&](Index round) TENFOLD_LAMBDA {
    const bool last = round + 1 == rounds;
    stages.finish(round);
    auto part = seat.fold(call, stages, last ? own_last : own, top.index());
    if constexpr (A::kOrdered) seat.offer(part);
    barrier();
    top.move_along_run(call, per_round);
    if (!last) stages.start(call, tile, top, steps_of(round + 1), inside);
    if constexpr (A::kOrdered) seat.template collect<A>(part);
    return part;
  };
  auto state = pairwise<A>(rounds, fold_round, seat.team.y == 0);
  if constexpr (!A::kOrdered) {
    seat.offer(state);
    barrier();
    seat.template collect<A>(state);
  }
  if (merge_splits<P, A>(call, state, seat.team, tile.index, tile.split))
    regroup<P>(call, seat.team, state, tile);
}

}  // namespace tenfold::kernels
