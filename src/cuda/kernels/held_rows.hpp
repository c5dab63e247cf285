// A reduce phase of a fused kernel. A tile is some whole rows, or the piece of one that a block of
// a cluster takes. States pass through shared memory, so no lane idles whatever a row's length.
//
// Each row of a tile has `across` leaves. They merge in groups of `kBatch`, one for each of the
// row's `threads_per_piece` threads. Each warp merges its groups, and a last warp those totals.
// Large states would crowd shared memory, so those of `kVector` neighbouring lanes go there as one.
#pragma once

#include "cuda/kernels/block.hpp"
#include "cuda/kernels/loads.hpp"
#include "cuda/kernels/warp.hpp"

namespace tenfold::kernels {

template <class P>
class HeldRows {
  using A = Channels<P>;
  using Call = typename P::Call;
  using Index = typename P::Index;
  using State = StateOf<P>;
  static constexpr int kMembers = P::kBatch / P::kVector;  ///< States that a group has there.

 public:
  /// The whole block calls it, once.
  TENFOLD_INLINE static void open_mailboxes(const Call& call) {
    if (thread_index() < 2) open_mailbox(mailbox(call, thread_index()));
  }

  /// Asks for what each row has one of, such as a label or a mean, while its elements are copied.
  TENFOLD_INLINE static void prefetch_rows(const Call& call, u32 block) {
    constexpr u32 kOperands = row_operands(typename P::Operands{});
    const Tile<P> tile(call.geometry, block);
    if ((kOperands | P::kReadTargets) == 0 || thread_index() >= tile.lines) return;
    const auto row = Cursor<P>::line(call, tile.line + thread_index());
    const auto targets = locate_targets<P>(call, tile.line + thread_index());
    TENFOLD_UNROLL
    for (int i = 0; i < P::kSlots.operands; ++i) {
      if ((kOperands >> i & 1) != 0) prefetch(row.at[i]);
    }
    TENFOLD_UNROLL
    for (int i = 0; i < P::kSlots.targets; ++i) {
      if ((P::kReadTargets >> i & 1) != 0) prefetch(targets[i]);
    }
  }

  /// The whole cluster calls it. Afterwards every block has what the phase feeds to later ones.
  /// `round` counts the block's earlier tiles.
  TENFOLD_INLINE static void reduce(const Call& call, const Tile<P>& tile, u32 round) {
    const Geometry& g = call.geometry;
    fold_leaves(call, tile);
    barrier();
    if constexpr (P::kBatch > 1) {
      merge_groups(call, tile, round);
      if constexpr (P::kPieces) {
        const u32 totals = g.threads_per_piece / kWarp * g.splits;
        await_mail(mailbox(call, round), totals * sizeof(State), round / 2);
        merge_warps(call, tile, shared<State>(mailbox(call, round) + mailbox_bytes(0)), totals);
      } else if (!ends_in_warps(g)) {
        barrier();
        merge_warps(call, tile, warp_totals(g), g.threads_per_piece / kWarp);
      }
      barrier();
    }
  }

 private:
  TENFOLD_INLINE static bool ends_in_warps(const Geometry& g) {
    return !P::kPieces && g.threads_per_piece <= kWarp;
  }
  template <class... O>
  TENFOLD_INLINE static constexpr u32 row_operands(List<O...> /*operands*/) {
    return ((u32{O::kAccess == Access::broadcast && !is_held<P>(O::kIndex)} << O::kIndex) | ...);
  }
  /// Two take turns. No block gets two rounds ahead, since each waits for all the others' mail.
  TENFOLD_INLINE static u32 mailbox(const Call& call, u32 round) {
    return window_of<P>(call, P::kSlots.windows - 1).first +
           round % 2 * mailbox_bytes(sizeof(State));
  }
  TENFOLD_INLINE static State& leaf_state(const Geometry& g, u32 row, u32 group, u32 member) {
    const u32 pitch = leaf_pitch(g, P::kBatch);
    return workspace<P, State>()[member * pitch + row * groups_in(g, P::kBatch) + group];
  }
  TENFOLD_INLINE static State* warp_totals(const Geometry& g) {
    return workspace<P, State>() + kMembers * leaf_pitch(g, P::kBatch);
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
    const u32 items = tile.lines * own_leaves(g, tile);
    share_out(items, [&](u32 item) TENFOLD_LAMBDA {
      const u32 row = P::kPieces ? 0 : P::kBatch == 1 ? item : divide(item, g.by_across);
      const u32 own = P::kBatch == 1 ? 0 : item - row * g.across;
      const bool exists = item < items;
      RunLeaf<P> leaf;
      leaf.locate(call, Cursor<P>::line(call, tile.line + row), tile.piece * g.across + own,
                  exists);
      leaf.fetch(call);
      State state = leaf.fold(call, any_lane(leaf.is_short()));
      merge_lanes<A>(state, 1, P::kVector);
      if (!exists || own % P::kVector != 0) return;
      if constexpr (P::kBatch == 1) {
        deliver<P>(call, tile.line + row, state);
      } else {
        leaf_state(g, row, own / P::kBatch, own % P::kBatch / P::kVector) = state;
      }
    });
  }
  /// Fewer than `across` in the last piece of a row.
  TENFOLD_INLINE static u32 own_leaves(const Geometry& g, const Tile<P>& tile) {
    if constexpr (!P::kPieces) return g.across;
    return lesser(g.across, static_cast<u32>(g.leaves) - tile.piece * g.across);
  }

  TENFOLD_INLINE static void merge_groups(const Call& call, const Tile<P>& tile, u32 round) {
    const Geometry& g = call.geometry;
    share_out(tile.lines * g.threads_per_piece, [&](u32 item) TENFOLD_LAMBDA {
      const u32 row = divide(item, g.by_threads_per_piece);
      const u32 group = item - row * g.threads_per_piece;
      const u32 leaves = row < tile.lines ? own_leaves(g, tile) : 0;
      State state = subtree<A, kMembers>([&](int member) TENFOLD_LAMBDA {
        return group * P::kBatch + member * P::kVector < leaves ? leaf_state(g, row, group, member)
                                                                : A::identity();
      });
      merge_lanes<A>(state, 1, lesser<u32>(g.threads_per_piece, kWarp));
      if constexpr (P::kPieces) {
        const u32 place = (tile.piece * g.threads_per_piece + group) / kWarp;
        return send(call, round, place, shuffle(state, 0));
      }
      if (group % kWarp != 0 || row >= tile.lines) return;
      if (ends_in_warps(g)) return deliver<P>(call, tile.line + row, state);
      warp_totals(g)[item / kWarp] = state;
    });
  }

  /// A warp sends its total to every block of the cluster.
  TENFOLD_INLINE static void send(const Call& call, u32 round, u32 place, const State& total) {
    const auto words = bit_cast<Words<State>>(total);
    if (lane_index() >= call.geometry.splits) return;
    TENFOLD_UNROLL
    for (u32 i = 0; i < sizeof(State) / 4; ++i) {
      send_mail(lane_index(), mailbox(call, round),
                mailbox_bytes(0) + place * sizeof(State) + 4 * i, words[i]);
    }
  }

  /// `each` row has a warp's worth of totals at most.
  TENFOLD_INLINE static void merge_warps(const Call& call, const Tile<P>& tile, const State* totals,
                                         u32 each) {
    share_out(tile.lines * kWarp, [&](u32 item) TENFOLD_LAMBDA {
      const u32 row = item / kWarp;
      State state = lane_index() < each ? totals[row * each + lane_index()] : A::identity();
      merge_lanes<A>(state, 1, each);
      if (lane_index() == 0) deliver<P>(call, tile.line + row, state);
    });
  }
};

}  // namespace tenfold::kernels
