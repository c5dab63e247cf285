// What one thread does with states: makes them from leaves, and merges them.
#pragma once

#include "cuda/kernels/addressing.hpp"

namespace tenfold::kernels {

/// What a program's `map` gives for one element: a value for each channel, and whether it counts.
template <class Value, int kWidth>
struct Mapped {
  Value values[kWidth];
  bool keep[kWidth];
};

/// `kCount` states of the reducer, or of another Several, that merge side by side.
template <class R, int kCount>
struct Several {
  static constexpr bool kOrdered = R::kOrdered;
  using State = Array<typename R::State, kCount>;

  TENFOLD_INLINE static State identity() {
    State state;
    TENFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) state[i] = R::identity();
    return state;
  }
  TENFOLD_INLINE static State merge(State a, const State& b) {
    TENFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) a[i] = R::merge(a[i], b[i]);
    return a;
  }
  TENFOLD_INLINE static void shift(State& state, i64 distance) {
    TENFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) R::shift(state[i], distance);
  }
};

/// The states of one output of the program P.
template <class P>
using Channels = Several<typename P::Reducer, P::kWidth>;
template <class P>
using StateOf = typename Channels<P>::State;

/// The state of a leaf's first `count` elements. `element(slot)` is called once for each, and for
/// the other slots too if the map is pure.
template <class P, int kSlots = P::kLeaf, class Element>
TENFOLD_INLINE StateOf<P> fold_slots(const typename P::Call& call, int count, i64 index,
                                     Element element) {
  using R = typename P::Reducer;
  decltype(element(0)) mapped[kSlots];
  TENFOLD_UNROLL
  for (int slot = 0; slot < kSlots; ++slot) {
    mapped[slot] = {};
    if (P::kPure || slot < count) mapped[slot] = element(slot);
  }
  // A mask that is constant along the run applies to the leaf as a whole.
  const bool open = !P::kGated || mapped[0].keep[0];
  const auto keeps = [&](int slot, int channel) TENFOLD_LAMBDA {
    return (slot < count) & (P::kGated || mapped[slot].keep[channel]);
  };
  StateOf<P> state;
  TENFOLD_UNROLL
  for (int channel = 0; channel < P::kWidth; ++channel) {
    typename R::Leaf leaf = R::start(call.arguments);
    if constexpr (R::kScansOne) {
      // The first that is kept. It is seldom far, and a search of all would hold on to every flag.
      constexpr int kNear = P::kMasked && !P::kGated ? lesser(4, kSlots) : 1;
      typename R::Value first{};
      const auto search = [&](int begin, int end) TENFOLD_LAMBDA {
        bool found = false;
        TENFOLD_UNROLL
        for (int slot = end - 1; slot >= begin; --slot) {
          first = keeps(slot, channel) ? mapped[slot].values[channel] : first;
          found |= keeps(slot, channel);
        }
        return found;
      };
      if (!search(0, kNear) && kNear > 1) search(kNear, kSlots);
      R::scan(leaf, first);
    } else if constexpr (R::kScans) {
      TENFOLD_UNROLL
      for (int slot = 0; slot < kSlots; ++slot) {
        const auto value = mapped[slot].values[channel];
        if constexpr (requires { R::neutral(); }) {
          R::scan(leaf, keeps(slot, channel) ? value : R::neutral());
        } else if (keeps(slot, channel)) {
          R::scan(leaf, value);
        }
      }
    }
    bool settled = false;
    if constexpr (Sketches<R>) {
      TENFOLD_UNROLL
      for (int slot = 0; slot < kSlots; ++slot)
        R::sketch(leaf, mapped[slot].values[channel], keeps(slot, channel));
      settled = R::is_settled(leaf);
    }
    if (!settled) {
      TENFOLD_UNROLL
      for (int slot = 0; slot < kSlots; ++slot)
        add_if<R>(leaf, mapped[slot].values[channel], slot, keeps(slot, channel));
    }
    state[channel] = R::close(leaf, index, Cursor<P>::index_step(call));
    if (!open) state[channel] = R::identity();
  }
  return state;
}

/// The binary tree over item(first), ..., item(first + kCount - 1).
template <class A, int kCount, class Item>
TENFOLD_INLINE typename A::State subtree(Item item, int first = 0) {
  if constexpr (kCount == 1) {
    return item(first);
  } else {
    const auto left = subtree<A, kCount / 2>(item, first);
    return A::merge(left, subtree<A, kCount / 2>(item, first + kCount / 2));
  }
}

/// The binary tree over item(0), ..., item(count - 1), kept as a binary counter of subtrees.
/// `count` is at most 2^kLevels, where that is given. A thread for which the tree is not `wanted`
/// only calls `item`, and keeps nothing in local memory.
template <class A, int kLevels = -1, class Index, class Item>
TENFOLD_INLINE typename A::State pairwise(Index count, Item item, bool wanted = true) {
  using State = typename A::State;
  State state = A::identity();
  if constexpr (kLevels == 0) {
    return count == 0 ? state : item(0);
  } else if constexpr (!A::kOrdered) {
    TENFOLD_NO_UNROLL
    for (Index i = 0; i < count; ++i) state = A::merge(state, item(i));
    return state;
  } else {
    // Each level is used half as often as the one below. The busiest stay in registers.
    constexpr int kAll = kLevels > 0 ? kLevels : sizeof(Index) == 4 ? kNarrowLevels : kWideLevels;
    constexpr int kFitting = sizeof(State) <= 16   ? 3
                             : sizeof(State) <= 32 ? 2
                             : sizeof(State) <= 64 ? 1
                                                   : 0;
    constexpr int kNear = lesser(kFitting, kAll);
    State near[kNear + 1];
    State far[larger(kAll - kNear, 1)];
    TENFOLD_NO_UNROLL
    for (Index i = 0; i < count; ++i) {
      state = item(i);
      if (kLevels > 0 && count == 1) return state;  // Common in a tile, whose runs may be short.
      if (!wanted) continue;
      bool carries = true;
      TENFOLD_UNROLL
      for (int level = 0; level < kNear; ++level) {
        if (carries && ((i >> level) & 1) != 0) {
          state = A::merge(near[level], state);
        } else if (carries) {
          near[level] = state;
          carries = false;
        }
      }
      if (kAll <= kNear || !carries) continue;
      int level = 0;
      TENFOLD_NO_UNROLL
      for (; ((i >> (kNear + level)) & 1) != 0; ++level) state = A::merge(far[level], state);
      if (i + 1 < count) far[level] = state;
    }
    // `state` is the last subtree. Those before it belong to the higher bits of the count.
    const Index earlier = wanted ? count & (count - 1) : 0;
    TENFOLD_UNROLL
    for (int level = 0; level < kNear; ++level) {
      if (((earlier >> level) & 1) != 0) state = A::merge(near[level], state);
    }
    TENFOLD_NO_UNROLL
    for (int level = 0; kAll > kNear && (earlier >> (kNear + level)) != 0; ++level) {
      if (((earlier >> (kNear + level)) & 1) != 0) state = A::merge(far[level], state);
    }
    return state;
  }
}

/// A run-time scalar, or the caller's functor.
template <class T, class Call>
TENFOLD_INLINE T read_words(const Call& call, int first) {
  // Whole words first: a copy straight from the parameters would go byte by byte.
  i64 words[(sizeof(T) + 7) / 8];
  TENFOLD_UNROLL
  for (i64& word : words) word = call.words[first++];
  T value;
  memcpy(&value, words, sizeof(T));
  return value;
}

}  // namespace tenfold::kernels
