// Vector norms that overflow or underflow only when the answer does.
#pragma once

#include "math/functions.hpp"
#include "math/reducer.hpp"

namespace tenfold::math {

template <class T>
struct Norm2;

/// The square of an f32 is exact in f64, and far inside its range.
template <>
struct Norm2<f32> : Monoid<Norm2<f32>, f64> {
  static constexpr bool kLongLeaves = true;
  using Value = f32;

  TENFOLD_INLINE static f64 identity() { return 0; }
  TENFOLD_INLINE static void add(f64& leaf, f32 x, int /*slot*/) {
    leaf = fused(f64{x}, f64{x}, leaf);
  }
  TENFOLD_INLINE static f64 merge(f64 a, f64 b) { return a + b; }
  TENFOLD_INLINE static f64 finish(f64 state, const Arguments& /*arguments*/) {
    return fn::sqrt(state);
  }
};

/// Sums squares in units of a power of two near the largest element.
template <>
struct Norm2<f64> : Reducer {
  static constexpr bool kScans = true;
  using Value = f64;
  struct Leaf {
    f64 largest;
    f64 squares;
  };
  struct State {
    f64 squares;
    i64 exponent;
  };

  TENFOLD_INLINE static State identity() { return {0, -1023}; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {}; }
  TENFOLD_INLINE static void scan(Leaf& leaf, f64 x) {
    leaf.largest = larger(magnitude(x), leaf.largest);
  }
  TENFOLD_INLINE static void add(Leaf& leaf, f64 x, int /*slot*/) {
    const f64 scaled = x * power_of_two(-exponent(leaf));
    leaf.squares = fused(scaled, scaled, leaf.squares);
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 /*index*/, i64 /*step*/) {
    return {leaf.squares, exponent(leaf)};
  }
  TENFOLD_INLINE static State merge(State a, State b) {
    const i64 common = larger(a.exponent, b.exponent);
    return {a.squares * power_of_two(2 * (a.exponent - common)) +
                b.squares * power_of_two(2 * (b.exponent - common)),
            common};
  }
  TENFOLD_INLINE static f64 finish(State state, const Arguments& /*arguments*/) {
    return scale(fn::sqrt(state.squares), state.exponent);
  }

 private:
  TENFOLD_INLINE static i64 exponent(const Leaf& leaf) {
    return lesser<i64>(exponent_of(leaf.largest), 1022);
  }
};

/// Any finite order but 0. Each |x|^order is held as a fraction times a whole power of two.
template <class T>
struct NormP : Reducer {
  using Value = T;
  struct State {
    f64 fraction;
    f64 exponent;
  };
  struct Leaf {
    State sum;
    f64 order;
  };

  TENFOLD_INLINE static State identity() { return {0, -kFar}; }
  TENFOLD_INLINE static Leaf start(const Arguments& arguments) {
    return {identity(), arguments.parameter};
  }
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int /*slot*/) {
    leaf.sum = merge(leaf.sum, raise(magnitude(x), leaf.order));
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 /*index*/, i64 /*step*/) { return leaf.sum; }
  TENFOLD_INLINE static State merge(State a, State b) {
    const f64 common = larger(a.exponent, b.exponent);
    return {
        a.fraction * step_down(a.exponent - common) + b.fraction * step_down(b.exponent - common),
        common};
  }
  TENFOLD_INLINE static f64 finish(State state, const Arguments& arguments) {
    const f64 order = arguments.parameter;
    if (state.fraction == 0 || !is_finite(state.fraction)) {
      return fn::power(state.fraction, 1 / order);
    }
    const Scaled sum = split(state.fraction);
    const f64 exponent = state.exponent + static_cast<f64>(sum.exponent);
    const f64 whole = fn::rint(exponent / order);
    const f64 rest = (fused(-whole, order, exponent) + fn::log2(sum.fraction)) / order;
    const f64 carry = fn::rint(rest);
    return scale(fn::exp2(rest - carry), convert<i64>(whole + carry));
  }

 private:
  static constexpr f64 kFar = 0x1p1000;  // The exponent of zero, negated, and of an infinity.

  TENFOLD_INLINE static f64 step_down(f64 exponent) {
    return power_of_two(static_cast<i64>(larger(exponent, -2000.0)));
  }
  TENFOLD_INLINE static State raise(f64 x, f64 order) {
    if (x == 0 || !is_finite(x)) {
      const f64 term = fn::power(x, order);
      return {term, term == 0 ? -kFar : kFar};
    }
    const Scaled parts = split(x);
    const auto exponent = static_cast<f64>(parts.exponent);
    const f64 whole = fn::rint(exponent * order);
    const f64 rest = fused(fn::log2(parts.fraction), order, fused(exponent, order, -whole));
    const f64 carry = fn::rint(rest);
    return {fn::exp2(rest - carry), whole + carry};
  }
};

}  // namespace tenfold::math
