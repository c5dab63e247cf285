// A reduce phase of a fused kernel. A tile is some whole rows, or the piece of one that a block of
// a cluster takes. States pass through shared memory, so no lane idles whatever a row's length.
//
// Each row of a tile has `across` leaves. They merge in groups of `kBatch`, one for each of the
// row's `threads_per_piece` threads. Each warp merges its groups, and a last warp those totals.
#pragma once

#include "cuda/kernels/block.hpp"
#include "cuda/kernels/loads.hpp"

namespace tenfold::kernels {

template <class P>
class HeldRows {
  using A = Channels<P>;
  using Call = typename P::Call;
  using Index = typename P::Index;
  using State = StateOf<P>;

 public:
  /// The whole cluster calls it. Afterwards every block has what the phase feeds to later ones.
  TENFOLD_INLINE static void reduce(const Call& call, u32 block) {
    const Geometry& g = call.geometry;
    const Tile<P> tile(g, block);
    fold_leaves(call, tile);
    barrier();
    if constexpr (P::kBatch > 1) {
      merge_groups(call, tile);
      meet(g);
      if (ends_in_warps(g)) return;
      merge_warps(call, tile);
      meet(g);
    }
  }

 private:
  TENFOLD_INLINE static bool ends_in_warps(const Geometry& g) {
    return g.threads_per_piece <= kWarp && g.splits == 1;
  }
  TENFOLD_INLINE static void meet(const Geometry& g) {
    g.splits > 1 ? cluster_barrier() : barrier();
  }
  TENFOLD_INLINE static State& leaf_state(const Geometry& g, u32 row, u32 group, u32 member) {
    const u32 pitch = leaf_pitch(g, P::kBatch);
    return workspace<P, State>()[member * pitch + row * groups_in(g, P::kBatch) + group];
  }
  TENFOLD_INLINE static State* warp_totals(const Geometry& g) {
    return workspace<P, State>() + P::kBatch * leaf_pitch(g, P::kBatch);
  }
  /// Calls `step` for the items below `count`, and for the rest of their warps.
  template <class Step>
  TENFOLD_INLINE static void share_out(u32 count, Step step) {
    TENFOLD_NO_UNROLL
    for (u32 first = thread_index() / kWarp * kWarp; first < count; first += kThreads)
      step(first + thread_index() % kWarp);
  }

  TENFOLD_INLINE static void fold_leaves(const Call& call, const Tile<P>& tile) {
    const Geometry& g = call.geometry;
    share_out(tile.lines * own_leaves(g, tile), [&](u32 item) TENFOLD_LAMBDA {
      const u32 row = P::kBatch == 1 ? item : divide(item, g.by_across);
      const u32 own = P::kBatch == 1 ? 0 : item - row * g.across;
      RunLeaf<P> leaf;
      leaf.locate(call, Cursor<P>::line(call, tile.line + row), tile.piece * g.across + own,
                  row < tile.lines);
      leaf.fetch(call);
      const State state = leaf.fold(call, any_lane(leaf.is_short()));
      if (row >= tile.lines) return;
      if constexpr (P::kBatch == 1) {
        deliver<P>(call, tile.line + row, state);
      } else {
        leaf_state(g, row, own / P::kBatch, own % P::kBatch) = state;
      }
    });
  }
  /// Fewer than `across` in the last piece of a row.
  TENFOLD_INLINE static u32 own_leaves(const Geometry& g, const Tile<P>& tile) {
    return lesser(g.across, static_cast<u32>(g.leaves) - tile.piece * g.across);
  }

  TENFOLD_INLINE static void merge_groups(const Call& call, const Tile<P>& tile) {
    const Geometry& g = call.geometry;
    share_out(tile.lines * g.threads_per_piece, [&](u32 item) TENFOLD_LAMBDA {
      const u32 row = divide(item, g.by_threads_per_piece);
      const u32 group = item - row * g.threads_per_piece;
      const u32 leaves = row < tile.lines ? own_leaves(g, tile) : 0;
      State state = subtree<A, P::kBatch>([&](int member) TENFOLD_LAMBDA {
        return group * P::kBatch + member < leaves ? leaf_state(g, row, group, member)
                                                   : A::identity();
      });
      merge_lanes<A>(state, 1, lesser<u32>(g.threads_per_piece, kWarp));
      if (group % kWarp != 0 || row >= tile.lines) return;
      if (ends_in_warps(g)) return deliver<P>(call, tile.line + row, state);
      warp_totals(g)[item / kWarp] = state;
    });
  }

  /// A row has a warp's worth of totals at most, in all its blocks.
  TENFOLD_INLINE static void merge_warps(const Call& call, const Tile<P>& tile) {
    const Geometry& g = call.geometry;
    const u32 each = g.threads_per_piece / kWarp;
    share_out(tile.lines * kWarp, [&](u32 item) TENFOLD_LAMBDA {
      const u32 row = item / kWarp;
      const u32 lane = item % kWarp;
      const u32 rank = divide(lane * kWarp, g.by_threads_per_piece);
      State state = A::identity();
      if (rank < g.splits)
        state = *in_block(warp_totals(g) + (row * each + lane - rank * each), rank);
      merge_lanes<A>(state, 1, each * g.splits);
      if (lane == 0) deliver<P>(call, tile.line + row, state);
    });
  }
};

}  // namespace tenfold::kernels
