// Merging states across the lanes of a warp, the slices of a block, and the blocks that share
// outputs.
#pragma once

#include "cuda/kernels/sinks.hpp"

namespace tenfold::kernels {

template <class State>
using Words = Array<u32, sizeof(State) / 4>;

/// A state in the widest pieces that divide it, for its way through memory.
template <class State>
struct Chunks {
  static constexpr int kBytes = sizeof(State) % 16 == 0 ? 16 : sizeof(State) % 8 == 0 ? 8 : 4;
  static constexpr int kCount = sizeof(State) / kBytes;
  using Chunk = Aligned<u32, kBytes / 4>;
  Chunk items[kCount];
};

/// The library's shared memory, which follows that of the caller's functor.
template <class P, class T = char>
TENFOLD_INLINE T* workspace() {
  return reinterpret_cast<T*>(shared_memory() + P::kFunctorShared);
}

/// Lets the caller's functor fill its shared memory, if it has a `set_up`.
template <class Functor>
TENFOLD_INLINE void set_up(const Functor& functor) {
  if constexpr (requires { functor.set_up(0, 0); }) {
    functor.set_up(thread_index(), kThreads);
    barrier();
  }
}

template <class State>
TENFOLD_INLINE State select(bool first, const State& a, const State& b) {
  const auto chosen = bit_cast<Words<State>>(a);
  auto words = bit_cast<Words<State>>(b);
  TENFOLD_UNROLL
  for (int i = 0; i < static_cast<int>(sizeof(State) / 4); ++i)
    words[i] = select_word(first, chosen[i], words[i]);
  return bit_cast<State>(words);
}

template <class State>
TENFOLD_INLINE State exchange_state(const State& state, u32 distance) {
  auto words = bit_cast<Words<State>>(state);
  TENFOLD_UNROLL
  for (u32& word : words.items) word = exchange(word, distance);
  return bit_cast<State>(words);
}

/// Merges lanes at the distances first, 2 * first, ... below `end`, into the lowest of each group.
template <class A>
TENFOLD_INLINE void merge_lanes(typename A::State& state, u32 first, u32 end) {
  for (u32 distance = first; distance < end; distance *= 2)
    state = A::merge(state, exchange_state(state, distance));
}

/// A thread's place in a block of `down` slices, each `across` wide. Spare threads have y >= down.
struct Team {
  u32 x;
  u32 y;
  u32 across;
  u32 down;

  TENFOLD_INLINE static Team of(const Geometry& g) {
    const u32 y = divide(thread_index(), g.by_across);
    return {thread_index() - y * g.across, y, g.across, g.down};
  }
};

/// Merges the first `live` slices by index into slice 0. The whole block calls it.
template <class P, class A>
TENFOLD_INLINE void merge_slices(typename A::State& state, const Team& team, u32 live) {
  using State = typename A::State;
  using Pieces = Chunks<State>;
  constexpr int kRound = exchanged_bytes(sizeof(State)) / Pieces::kBytes;
  auto* const own = workspace<P, typename Pieces::Chunk>() + thread_index();
  TENFOLD_NO_UNROLL
  for (u32 distance = 1; distance < live; distance *= 2) {
    const bool gives = (team.y & (2 * distance - 1)) == distance && team.y < live;
    const bool takes = (team.y & (2 * distance - 1)) == 0 && team.y + distance < live;
    const auto* const other = own + distance * team.across;
    const auto given = bit_cast<Pieces>(state);
    Pieces taken;
    for (int first = 0; first < Pieces::kCount; first += kRound) {
      TENFOLD_UNROLL
      for (int i = 0; i < kRound; ++i) {
        if (gives && first + i < Pieces::kCount) own[i * kThreads] = given.items[first + i];
      }
      barrier();
      TENFOLD_UNROLL
      for (int i = 0; i < kRound; ++i) {
        if (takes && first + i < Pieces::kCount) taken.items[first + i] = other[i * kThreads];
      }
      if constexpr (Pieces::kCount > kRound) barrier();  // Otherwise no thread gives twice.
    }
    if (takes) state = A::merge(state, bit_cast<State>(taken));
  }
  if (live > 1) barrier();
}

/// Publishes the whole block's stores. Returns true in the last of `members` blocks to do so,
/// which may then read the others'.
TENFOLD_INLINE bool arrives_last(u32* ticket, u32 members) {
  barrier();
  return barrier_any(thread_index() == 0 && draw_ticket(ticket, members - 1) == members - 1);
}

/// `subtree`, for a `count` that is a power of two from 2 to `kMost`.
template <class A, int kMost, class Item>
TENFOLD_INLINE typename A::State subtree_of(u32 count, Item item) {
  if constexpr (kMost > 2) {
    if (count < kMost) return subtree_of<A, kMost / 2>(count, item);
  }
  return subtree<A, kMost>(item);
}

/// Merges slice 0 of the blocks that share `tile`, by index. The last block of each group to
/// arrive merges that group, level by level, so no block waits. Returns true in the one block
/// that ends up with the total. The whole block calls it.
template <class P, class A>
TENFOLD_INLINE bool merge_splits(const typename P::Call& call, typename A::State& state,
                                 const Team& team, u32 tile, u32 split) {
  using State = typename A::State;
  using Pieces = Chunks<State>;
  constexpr int kEach = P::kPartials;
  const Geometry& g = call.geometry;
  const u32 fan = kEach * team.down;
  const u32 pitch = kept(Pieces::kCount * team.across);
  auto* partials = reinterpret_cast<typename Pieces::Chunk*>(call.partials) +
                   (tile * g.partials_per_tile * pitch + team.x);
  u32* tickets = call.tickets + tile * g.tickets_per_tile;
  TENFOLD_NO_UNROLL
  for (u32 count = g.splits; count > 1;) {
    if (team.y == 0) {
      const auto given = bit_cast<Pieces>(state);
      for (int i = 0; i < Pieces::kCount; ++i)
        partials[split * pitch + i * team.across] = given.items[i];
    }
    const u32 group = split >> log2_of(fan);
    const u32 members = lesser(fan, count - group * fan);
    if (!arrives_last(tickets + group, members)) return false;

    // The slices share out the members evenly, since the block's time is that of its busiest.
    const u32 shift = log2_of((members - 1) >> log2_of(team.down) | 1) + 1;
    const u32 first = team.y << shift;
    const auto* const own = partials + (group * fan + first) * pitch;
    const auto left = static_cast<int>(members - first);
    state = subtree_of<A, kEach>(1U << shift, [&](int part) TENFOLD_LAMBDA {
      auto taken = bit_cast<Pieces>(A::identity());
      for (int i = 0; i < Pieces::kCount; ++i)
        refresh(taken.items[i], own + part * pitch + i * team.across, part < left);
      return bit_cast<State>(taken);
    });
    merge_slices<P, A>(state, team, ((members - 1) >> shift) + 1);
    partials += count * pitch;
    count = (count + fan - 1) >> log2_of(fan);
    tickets += count;
    split = group;
  }
  return true;
}

/// The items that one slice of one block takes, out of `total`.
template <class Index>
TENFOLD_INLINE Pair<Index> slice_of(const Geometry& g, u64 total, u32 split, u32 slice) {
  const u64 first = (split * g.down + slice) * g.slice;
  const bool any = slice < g.down && first < total;
  return {static_cast<Index>(first), static_cast<Index>(any ? lesser(g.slice, total - first) : 0)};
}

}  // namespace tenfold::kernels

namespace tenfold {
/// For functors: the shared memory that `Functor::shared_bytes` asked for.
template <class T>
TENFOLD_INLINE T* shared_memory() {
  return reinterpret_cast<T*>(kernels::shared_memory());
}
}  // namespace tenfold
