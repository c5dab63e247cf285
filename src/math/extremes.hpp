// The smallest and largest elements, and where they are.
#pragma once

#include "math/reducer.hpp"

namespace tenfold::math {

template <class T, bool kLargest>
struct Extreme : Monoid<Extreme<T, kLargest>, T> {
  static constexpr bool kOrdered = false;

  TENFOLD_INLINE static T identity() { return kLargest ? lowest<T>() : highest<T>(); }
  TENFOLD_INLINE static T merge(T a, T b) { return extreme<kLargest>(a, b); }
};

/// The first index of the extreme, or of a NaN; -1 over no elements.
template <class T, bool kLargest>
struct Position : Reducer {
  static constexpr bool kOrdered = false;
  static constexpr bool kScans = true;
  static constexpr bool kIndexed = true;
  static constexpr u64 kNowhere = ~u64{0};
  using Value = T;
  struct Leaf {
    T best;
    Bits<T> winners;  ///< A bit for each slot that holds it.
  };
  struct State {
    T best;
    u64 index;
  };

  TENFOLD_INLINE static State identity() { return {Extreme<T, kLargest>::identity(), kNowhere}; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {identity().best, 0}; }
  TENFOLD_INLINE static void scan(Leaf& leaf, T x) { leaf.best = extreme<kLargest>(leaf.best, x); }
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int slot) {
    leaf.winners += wins(x, leaf.best) ? Bits<T>{1} << slot : 0;
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 index, i64 step) {
    // The lowest bit's place is its exponent as a float, which every SIMD unit can find.
    const auto lowest_bit = static_cast<i32>(leaf.winners & (0 - leaf.winners));
    const i64 slot = static_cast<i32>(bits(static_cast<f32>(lowest_bit)) << 1 >> 24) - 127;
    return {leaf.best, leaf.winners == 0 ? kNowhere : static_cast<u64>(index + slot * step)};
  }
  TENFOLD_INLINE static State merge(State a, State b) {
    const T best = extreme<kLargest>(a.best, b.best);
    return {best, lesser(ties(a.best, best) ? a.index : kNowhere,
                         ties(b.best, best) ? b.index : kNowhere)};
  }
  TENFOLD_INLINE static void shift(State& state, i64 distance) {
    state.index += state.index == kNowhere ? 0 : distance;
  }
  TENFOLD_INLINE static i64 finish(State state, const Arguments& /*arguments*/) {
    return static_cast<i64>(state.index);
  }

 private:
  /// `ties` in one comparison, with the float that is just short of the best.
  TENFOLD_INLINE static bool wins(T x, T best) {
    if constexpr (Real<T>) {
      const T top = kLargest ? best : -best;
      const T next = bit_cast<T>(top > 0 ? bits(top) - 1 : bits(-magnitude(top)) + 1);
      return !((kLargest ? x : -x) <= (top != top ? infinity<T>() : next));
    } else {
      return x == best;
    }
  }
  // Not by bits: a state from another device may hold another NaN.
  TENFOLD_INLINE static bool ties(T x, T best) { return (x == best) | (x != x); }
};

template <class T>
using Min = Extreme<T, false>;
template <class T>
using Max = Extreme<T, true>;
template <class T>
using ArgMin = Position<T, false>;
template <class T>
using ArgMax = Position<T, true>;
template <class T>
using MinMax = Both<Min<T>, Max<T>>;
template <class T>
using MinWithIndex = Both<Min<T>, ArgMin<T>>;
template <class T>
using MaxWithIndex = Both<Max<T>, ArgMax<T>>;

}  // namespace tenfold::math
