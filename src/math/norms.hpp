// Vector norms that overflow or underflow only when the answer does.
#pragma once

#include "math/functions.hpp"
#include "math/sum.hpp"

namespace tenfold::math {

/// `sum` + |x|^kOrder, and the root that undoes that power. The order is 2, 3 or 4.
template <int kOrder>
TENFOLD_INLINE f64 add_power(f64 sum, f64 x) {
  if constexpr (kOrder == 2) return fused(x, x, sum);
  return fused(x * x, kOrder == 4 ? x * x : magnitude(x), sum);
}
template <int kOrder>
TENFOLD_INLINE f64 whole_root(f64 sum) {
  return kOrder == 2 ? fn::sqrt(sum) : kOrder == 3 ? fn::cbrt(sum) : fn::sqrt(fn::sqrt(sum));
}

/// Calls `add` with the numbers whose squares make up that of `x`. An infinite part makes the
/// modulus infinite, even beside a NaN.
template <class T, class Add>
TENFOLD_INLINE void for_each_part(T x, Add add) {
  if constexpr (Real<T>) {
    add(x);
  } else {
    add(magnitude(x.im) == infinity<PartOf<T>>() ? 0 : x.re);
    add(magnitude(x.re) == infinity<PartOf<T>>() ? x.re : x.im);
  }
}

/// These two take the magnitudes themselves, which saves a CPU a pass over each block.
template <Real T>
struct Norm1 : Sum<T> {
  TENFOLD_INLINE static void add(T& leaf, T x, int /*slot*/) { leaf += magnitude(x); }
};

/// Magnitudes have the order of their words, and a NaN's is the highest.
template <Real T>
struct MaxNorm : Monoid<MaxNorm<T>, T> {
  static constexpr bool kOrdered = false;
  static constexpr bool kLongLeaves = true;

  TENFOLD_INLINE static T identity() { return 0; }
  TENFOLD_INLINE static T neutral() { return 0; }
  TENFOLD_INLINE static void add(T& leaf, T x, int /*slot*/) { leaf = merge(leaf, magnitude(x)); }
  TENFOLD_INLINE static T merge(T a, T b) {
    using Word = If<sizeof(T) == 4, i32, i64>;
    return bit_cast<T>(larger(bit_cast<Word>(a), bit_cast<Word>(b)));
  }
};

template <class T, int kOrder>
struct WholeNorm;

/// These powers of an f32 are far inside the range of f64.
template <int kOrder>
struct WholeNorm<f32, kOrder> : Monoid<WholeNorm<f32, kOrder>, f64> {
  static constexpr bool kLongLeaves = true;
  using Value = f32;

  TENFOLD_INLINE static f64 identity() { return 0; }
  TENFOLD_INLINE static f32 neutral() { return 0; }
  TENFOLD_INLINE static void add(f64& leaf, f32 x, int /*slot*/) {
    leaf = add_power<kOrder>(leaf, x);
  }
  TENFOLD_INLINE static f64 merge(f64 a, f64 b) { return a + b; }
  TENFOLD_INLINE static f64 finish(f64 state, const Arguments& /*arguments*/) {
    return kOrder == 2 ? coarse_root(state) : whole_root<kOrder>(state);
  }
};

template <>
struct WholeNorm<c64, 2> : WholeNorm<f32, 2> {
  using Value = c64;

  TENFOLD_INLINE static c64 neutral() { return {}; }
  TENFOLD_INLINE static void add(f64& leaf, c64 x, int /*slot*/) {
    for_each_part(x, [&](f32 part) TENFOLD_LAMBDA { leaf = add_power<2>(leaf, part); });
  }
};

/// Sums powers in units of a power of two near the largest element.
template <int kOrder>
struct WholeNorm<f64, kOrder> : Reducer {
  static constexpr bool kScans = true;
  using Value = f64;
  struct Leaf {
    f64 largest;
    f64 powers;
  };
  struct State {
    f64 powers;
    i64 exponent;
  };

  TENFOLD_INLINE static State identity() { return {0, -1023}; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {}; }
  TENFOLD_INLINE static void scan(Leaf& leaf, f64 x) {
    leaf.largest = larger_exponent(x, leaf.largest);
  }
  TENFOLD_INLINE static void add(Leaf& leaf, f64 x, int /*slot*/) {
    leaf.powers = add_power<kOrder>(leaf.powers, x * power_of_two(-exponent(leaf)));
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 /*index*/, i64 /*step*/) {
    return {leaf.powers, exponent(leaf)};
  }
  TENFOLD_INLINE static State merge(State a, State b) {
    const auto first = static_cast<Exponent>(a.exponent);
    const auto second = static_cast<Exponent>(b.exponent);
    const Exponent common = larger(first, second);
    return {a.powers * power_of_two(kOrder * (first - common)) +
                b.powers * power_of_two(kOrder * (second - common)),
            common};
  }
  TENFOLD_INLINE static f64 finish(State state, const Arguments& /*arguments*/) {
    return scale(whole_root<kOrder>(state.powers), state.exponent);
  }

 private:
  TENFOLD_INLINE static Exponent exponent(const Leaf& leaf) {
    return lesser<Exponent>(exponent_of(leaf.largest), 1022);
  }
};

template <class T>
using Norm2 = WholeNorm<T, 2>;
template <class T>
using Norm3 = WholeNorm<T, 3>;
template <class T>
using Norm4 = WholeNorm<T, 4>;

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
    return root(state, arguments.parameter);
  }

 private:
  static constexpr f64 kFar = 0x1p1000;  // The exponent of zero, negated, and of an infinity.

  TENFOLD_OUT_OF_LINE static f64 root(State state, f64 order) {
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
  TENFOLD_INLINE static f64 step_down(f64 exponent) {
    return power_of_two(static_cast<Exponent>(larger(exponent, -2000.0)));
  }
  TENFOLD_OUT_OF_LINE static State raise(f64 x, f64 order) {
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
