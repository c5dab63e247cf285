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
  requires Real<T> || IsComplex<T>
struct Product<T> : Reducer {
  using Wide = If<Real<T>, f64, c128>;
  using Value = T;
  struct State {
    Wide fraction;
    i64 exponent;
  };
  struct Leaf {
    Wide fraction;
    Exponent exponent;
  };

  TENFOLD_INLINE static State identity() { return {convert<Wide>(1), 0}; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {convert<Wide>(1), 0}; }
  TENFOLD_INLINE static T neutral() { return convert<T>(1); }
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int slot) {
    if constexpr (kSame<T, Wide>) {
      // Fractions are below 2^1.5 in size, so a whole leaf of them cannot overflow.
      const Leaf factor = normalise(x);
      leaf = {times(leaf.fraction, factor.fraction), leaf.exponent + factor.exponent};
    } else {
      // Four narrow factors are far inside the wide range.
      leaf.fraction = times(leaf.fraction, convert<Wide>(x));
      if (slot % 4 != 3) return;
      const Leaf parts = normalise<true>(leaf.fraction);
      leaf = {parts.fraction, leaf.exponent + parts.exponent};
    }
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 /*index*/, i64 /*step*/) {
    return state_of(leaf.fraction, leaf.exponent);
  }
  TENFOLD_INLINE static State merge(State a, State b) {
    return state_of(times(a.fraction, b.fraction), a.exponent + b.exponent);
  }
  TENFOLD_INLINE static Wide finish(State state, const Arguments& arguments) {
    if (arguments.has_initial) {
      const Leaf initial = normalise(initial_of(arguments));
      state = merge(state, {initial.fraction, initial.exponent});
    }
    if constexpr (Real<T>) {
      return scale(state.fraction, state.exponent);
    } else {
      return {scale(state.fraction.re, state.exponent), scale(state.fraction.im, state.exponent)};
    }
  }

 private:
  TENFOLD_INLINE static Wide initial_of(const Arguments& arguments) {
    if constexpr (Real<T>) {
      return arguments.initial.re;
    } else {
      return arguments.initial;
    }
  }
  TENFOLD_INLINE static f64 times(f64 a, f64 b) { return a * b; }
  /// Multiplying by 1 + 0i would turn an infinity into NaN and lose the sign of a zero.
  TENFOLD_INLINE static c128 times(c128 a, c128 b) {
    return b == c128{1, 0} ? a : a == c128{1, 0} ? b : a * b;
  }
  TENFOLD_INLINE static State state_of(Wide product, i64 exponent) {
    const Leaf parts = normalise<true>(product);
    return {parts.fraction, exponent + parts.exponent};
  }
  /// A product of fractions `kIsNormal`, or else is zero or not finite.
  template <bool kIsNormal = false>
  TENFOLD_INLINE static Leaf normalise(Wide x) {
    if constexpr (Real<T>) {
      const Scaled parts = kIsNormal ? split_normal(x) : split(x);
      return {parts.fraction, parts.exponent};
    } else if constexpr (kIsNormal) {
      const Exponent size = split_normal(larger(magnitude(x.re), magnitude(x.im))).exponent;
      const f64 factor = power_of_two(-size);
      return {{x.re * factor, x.im * factor}, size};
    } else {
      const Exponent size = split(larger(magnitude(x.re), magnitude(x.im))).exponent;
      const f64 first = power_of_two(-(size / 2));
      const f64 second = power_of_two(size / 2 - size);
      return {{x.re * first * second, x.im * first * second}, size};
    }
  }
};

}  // namespace tenfold::math
