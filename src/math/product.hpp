// Products. Floats keep a separate exponent, so only the result can overflow or underflow.
#pragma once

#include "math/reducer.hpp"

namespace tenfold::math {

/// For u64, which wraps, and for fields.
template <class T>
struct Product : Monoid<Product<T>, T> {
  static constexpr bool kOrdered = false;

  TENFOLD_INLINE static T identity() { return convert<T>(1); }
  TENFOLD_INLINE static T merge(T a, T b) { return a * b; }
};

template <class T>
  requires OneOf<T, f64, c128>
struct Product<T> : Reducer {
  struct State {
    T fraction;
    i64 exponent;
  };
  using Value = T;
  using Leaf = State;

  TENFOLD_INLINE static State identity() { return {convert<T>(1), 0}; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return identity(); }
  /// Fractions are below 2^1.5 in size, so a whole leaf of them cannot overflow.
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int /*slot*/) {
    const State factor = normalise(x, leaf.exponent);
    leaf = {times(leaf.fraction, factor.fraction), factor.exponent};
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 /*index*/, i64 /*step*/) {
    return normalise(leaf.fraction, leaf.exponent);
  }
  TENFOLD_INLINE static State merge(State a, State b) {
    return normalise(times(a.fraction, b.fraction), a.exponent + b.exponent);
  }
  TENFOLD_INLINE static T finish(State state, const Arguments& arguments) {
    if constexpr (Real<T>) {
      if (arguments.has_initial) state = merge(state, normalise(arguments.initial.re, 0));
      return scale(state.fraction, state.exponent);
    } else {
      if (arguments.has_initial) state = merge(state, normalise(arguments.initial, 0));
      return {scale(state.fraction.re, state.exponent), scale(state.fraction.im, state.exponent)};
    }
  }

 private:
  TENFOLD_INLINE static f64 times(f64 a, f64 b) { return a * b; }
  /// Multiplying by 1 + 0i would turn an infinity into NaN and lose the sign of a zero.
  TENFOLD_INLINE static c128 times(c128 a, c128 b) {
    return b == c128{1, 0} ? a : a == c128{1, 0} ? b : a * b;
  }
  TENFOLD_INLINE static State normalise(T x, i64 exponent) {
    if constexpr (Real<T>) {
      const Scaled parts = split(x);
      return {parts.fraction, exponent + parts.exponent};
    } else {
      const i64 size = split(larger(magnitude(x.re), magnitude(x.im))).exponent;
      const f64 first = power_of_two(-(size / 2));
      const f64 second = power_of_two(size / 2 - size);
      return {{x.re * first * second, x.im * first * second}, exponent + size};
    }
  }
};

}  // namespace tenfold::math
