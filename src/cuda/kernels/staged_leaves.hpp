// Folding one position of a tile that lies in shared memory.
#pragma once

#include "cuda/kernels/staging.hpp"

namespace tenfold::kernels {

/// Calls `visit(element, slot)` for the `count` elements at `place`, fewer than 2 * kSome. Shared
/// memory can be indexed, so they come in stretches of straight-line code: a bit of `count` each.
template <class P, int kSome, class Visit>
TENFOLD_INLINE void for_each_staged(const typename P::Call& call, Stages<P> place, int count,
                                    Visit visit) {
  if constexpr (kSome > 0) {
    if ((count & kSome) != 0) {
      const int first = count & -(2 * kSome);
      TENFOLD_UNROLL
      for (int i = 0; i < kSome; ++i) visit(place.template map<kSome>(call, i), first + i);
      place = place.moved(call, 0, 0, kSome);
    }
    for_each_staged<P, kSome / 2>(call, place, count, visit);
  }
}

/// Whether a leaf's elements can be read again in each pass, and so need no registers.
template <class P>
constexpr bool can_reread() {
  using R = typename P::Reducer;
  return P::kWidth == 1 && (P::kPure || !(R::kScans || Sketches<R>));
}

/// The state of `count` elements, from 1 to 2 * kSome - 1. It costs as much as they are many.
template <class P, int kSome>
TENFOLD_INLINE StateOf<P> fold_rereading(const typename P::Call& call, const Stages<P>& place,
                                         i64 index, int count) {
  using R = typename P::Reducer;
  typename R::Leaf leaf = R::start(call.arguments);
  if constexpr (R::kScansOne) {
    auto x = place.template map<1>(call, 0);
    TENFOLD_NO_UNROLL
    for (int slot = 1; !P::kGated && !x.keep[0] && slot < count; ++slot)
      x = place.template map<1>(call, slot);
    R::scan(leaf, x.keep[0] ? x.values[0] : typename R::Value{});
  } else if constexpr (R::kScans) {
    for_each_staged<P, kSome>(call, place, count, [&](const auto& x, int /*slot*/) TENFOLD_LAMBDA {
      if (P::kGated || x.keep[0]) R::scan(leaf, x.values[0]);
    });
  }
  bool settled = false;
  if constexpr (Sketches<R>) {
    for_each_staged<P, kSome>(call, place, count, [&](const auto& x, int /*slot*/) TENFOLD_LAMBDA {
      R::sketch(leaf, x.values[0], P::kGated || x.keep[0]);
    });
    settled = R::is_settled(leaf);
  }
  if (!settled) {
    for_each_staged<P, kSome>(call, place, count, [&](const auto& x, int slot) TENFOLD_LAMBDA {
      add_if<R>(leaf, x.values[0], slot, P::kGated || x.keep[0]);
    });
  }
  const bool open = !P::kGated || place.template map<1>(call, 0).keep[0];
  return {{open ? R::close(leaf, index, Cursor<P>::index_step(call)) : R::identity()}};
}

constexpr int levels_of(int count) { return count <= 1 ? 0 : 1 + levels_of(count / 2); }

template <class P>
TENFOLD_INLINE StateOf<P> fold_full_leaf(const typename P::Call& call, const Stages<P>& place,
                                         i64 index) {
  // A long leaf would spill if it were held during the search for its first kept element.
  constexpr bool kSearches = P::Reducer::kScansOne && P::kMasked && !P::kGated;
  if constexpr (kSearches && P::kLeaf > kMaxLeaf / 4 && can_reread<P>()) {
    return fold_rereading<P, 1 << levels_of(P::kLeaf)>(call, place, index, P::kLeaf);
  } else {
    return fold_slots<P>(call, P::kLeaf, index, [&](int slot) TENFOLD_LAMBDA {
      return place.template map<P::kLeaf>(call, slot);
    });
  }
}

/// The state of fewer elements than a leaf holds, but at least one.
template <class P>
TENFOLD_INLINE StateOf<P> fold_short_leaf(const typename P::Call& call, const Stages<P>& place,
                                          i64 index, int count) {
  if constexpr (can_reread<P>()) {
    return fold_rereading<P, P::kLeaf / 2>(call, place, index, count);
  } else {
    return fold_slots<P>(call, count, index, [&](int slot) TENFOLD_LAMBDA {
      return place.template map<1>(call, lesser(slot, count - 1));
    });
  }
}

/// The state of `steps` elements from `place` on, which are at most `kBatch` leaves.
template <class P>
TENFOLD_INLINE StateOf<P> fold_staged(const typename P::Call& call, const Stages<P>& place,
                                      u32 steps, i64 index) {
  using A = Channels<P>;
  // A stretch of full leaves is straight-line code.
  constexpr int kValues = 128 / larger<int>(sizeof(typename P::Reducer::Value), 4);
  constexpr int kLeaves = lesser(P::kBatch, larger(1, kValues / P::kLeaf));
  constexpr u32 kStretch = kLeaves * P::kLeaf;
  const auto fold_full = [&](u32 step) TENFOLD_LAMBDA {
    return fold_full_leaf<P>(call, place.moved(call, 0, 0, step),
                             index + step * Cursor<P>::index_step(call));
  };
  const auto fold = [&](u32 step) TENFOLD_LAMBDA {
    if (step + P::kLeaf <= steps) return fold_full(step);
    return fold_short_leaf<P>(call, place.moved(call, 0, 0, step),
                              index + step * Cursor<P>::index_step(call),
                              static_cast<int>(steps - step));
  };
  const auto fold_stretch = [&](u32 i) TENFOLD_LAMBDA {
    const u32 first = i * kStretch;
    if (kLeaves > 1 && first + kStretch <= steps) {
      return subtree<A, kLeaves>([&](int leaf)
                                     TENFOLD_LAMBDA { return fold_full(first + leaf * P::kLeaf); });
    }
    const u32 leaves = kLeaves == 1 ? 1 : (steps - first - 1) / P::kLeaf + 1;
    return pairwise<A, levels_of(kLeaves)>(
        leaves, [&](u32 leaf) TENFOLD_LAMBDA { return fold(first + leaf * P::kLeaf); });
  };
  steps = kept(steps);
  return pairwise<A, levels_of(P::kBatch / kLeaves)>((steps + kStretch - 1) / kStretch,
                                                     fold_stretch);
}

}  // namespace tenfold::kernels
