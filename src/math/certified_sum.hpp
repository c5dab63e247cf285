// Exact mode's fast pass: a sum in f64 with bounds that prove its rounding, or admit they cannot.
#pragma once

#include "math/superaccumulator.hpp"

namespace tenfold::math {

/// Rounds `nearest + error` up or down, where only the sign of `error` counts.
template <bool kUp>
TENFOLD_INLINE f64 round_toward(f64 nearest, f64 error) {
  const f64 next = bit_cast<f64>(bits(nearest) + ((nearest > 0) == kUp ? 1 : ~u64{0}));
  const f64 moved = nearest == 0 ? (kUp ? 0x1p-1074 : -0x1p-1074) : next;
  return (kUp ? error > 0 : error < 0) ? moved : nearest;
}
template <bool kUp>
TENFOLD_INLINE f64 directed_sum(f64 a, f64 b) {
  if constexpr (kOnGpu) return kUp ? gpu::add_up(a, b) : gpu::add_down(a, b);
  const Pair<f64> sum = two_sum(a, b);
  return round_toward<kUp>(sum.first, sum.second);
}
/// `count` is a whole number, so the remainder is exact.
template <bool kUp>
TENFOLD_INLINE f64 directed_quotient(f64 x, f64 count) {
  const f64 quotient = x / count;
  return round_toward<kUp>(quotient, fused(-quotient, count, x));
}

/// A GPU's enclosure, whose ends round outward.
struct Interval {
  f64 low = -0.0;
  f64 high = -0.0;

  TENFOLD_INLINE void add(f64 x) { add(Interval{x, x}); }
  TENFOLD_INLINE void add(Interval other) {
    low = directed_sum<false>(low, other.low);
    high = directed_sum<true>(high, other.high);
  }
  TENFOLD_INLINE void widen(f64 distance) { add(Interval{-distance, distance}); }
  template <bool kUp>
  [[nodiscard]] TENFOLD_INLINE f64 bound() const {
    return kUp ? high : low;
  }
  [[nodiscard]] TENFOLD_INLINE f64 estimate() const { return high; }
  /// Holds what the estimate lacks.
  [[nodiscard]] TENFOLD_INLINE Interval doubt() const {
    return {directed_sum<false>(low, -high), -0.0};
  }
  [[nodiscard]] TENFOLD_INLINE f64 point() const { return low == high ? high : undecided(); }
};

/// A CPU's. It cannot round both ways in one loop, so it sums the sizes of its rounding errors.
struct Ball {
  f64 middle = -0.0;
  f64 radius = 0;

  TENFOLD_INLINE void add(f64 x) {
    const Pair<f64> sum = two_sum(middle, x);
    middle = sum.first;
    radius += magnitude(sum.second);
  }
  TENFOLD_INLINE void add(Ball other) {
    add(other.middle);
    radius += other.radius;
  }
  TENFOLD_INLINE void widen(f64 distance) { radius += distance; }
  /// The radius is itself a rounded sum, short by far less than the factor here.
  template <bool kUp>
  [[nodiscard]] TENFOLD_INLINE f64 bound() const {
    return radius == 0 ? middle : directed_sum<kUp>(middle, (kUp ? 1.001 : -1.001) * radius);
  }
  [[nodiscard]] TENFOLD_INLINE f64 estimate() const { return middle; }
  [[nodiscard]] TENFOLD_INLINE Ball doubt() const { return {-0.0, radius}; }
  [[nodiscard]] TENFOLD_INLINE f64 point() const { return radius == 0 ? middle : undecided(); }
};

/// Holds a true sum, and is a single point while no addition has rounded.
using Enclosure = If<kOnGpu, Interval, Ball>;

/// A CPU's leaf of f32 terms: a plain sum, and the bits of the terms' largest and smallest sizes,
/// which bound its error.
struct RangedSum {
  f64 sum = -0.0;
  u32 largest = 0;
  u32 under_smallest = ~0U;  ///< Less one, so that a zero wraps out of the way.
};
TENFOLD_INLINE void add_term(RangedSum& leaf, f32 x) {
  const u32 size = bits(magnitude(x));
  leaf = {leaf.sum + f64{x}, larger(leaf.largest, size), lesser(leaf.under_smallest, size - 1)};
}
/// Every partial sum is below 2^7 times the largest term, and a multiple of the smallest's ulp.
/// So none rounds if those are within 22 binades; otherwise each of 2^7 errs by 2^-53 of it.
TENFOLD_INLINE Ball enclosure_of(RangedSum leaf) {
  static_assert(kLongLeaf == 1 << 7);
  const bool exact = static_cast<i32>(leaf.largest - leaf.under_smallest) <= 22 << 23;
  return {leaf.sum, f64{bit_cast<f32>(exact ? 0U : leaf.largest)} * 0x1p-39};
}
TENFOLD_INLINE void add_term(Interval& leaf, f32 x) { leaf.add(f64{x}); }
TENFOLD_INLINE Enclosure enclosure_of(Enclosure leaf) { return leaf; }

/// Rounds to a format of at most 24 bits, by adding a number whose ulp is the format's.
TENFOLD_INLINE f64 round_to_format(f64 x, Format format) {
  const auto ulp = larger<Exponent>(exponent_of(x) + 1 - format.precision, format.min_exponent);
  const f64 rounder = power_of_two(lesser<Exponent>(ulp, 900) + 52);
  return TENFOLD_LIBM(copysign)((magnitude(x) + rounder) - rounder, x);
}

/// Rounds a number, given as a rounded value and its error.
TENFOLD_INLINE f64 round_pair(Pair<f64> x, Format format) {
  return format.precision == 53 ? x.first
                                : round_to_format(round_to_odd(x.first, x.second), format);
}

/// The result, given the two ends rounded; `upper` is the unrounded upper end.
TENFOLD_INLINE f64 verdict(f64 low, f64 high, bool is_zero, f64 upper) {
  // Rounding down turns x - x into -0, so the upper end has the true zero. It is -0 only if every
  // term is, or there are none; the second pass tells those apart.
  if (is_zero) return bits(upper) == 0 ? 0.0 : undecided();
  return (bits(low) == bits(high)) & is_finite(high) ? high : undecided();
}

/// The result, where the terms' own sum is an infinity or NaN.
TENFOLD_INLINE f64 special_sum(f64 sum, const Arguments& arguments) {
  return canonical(sum + (arguments.has_initial ? arguments.initial.re : 0));
}

/// A sum that is `head` plus a number inside `tail`.
struct Headed {
  f64 head = -0.0;
  Enclosure tail;

  TENFOLD_INLINE void add(f64 x) {
    const Pair<f64> added = two_sum(head, x);
    head = added.first;
    tail.add(added.second);
  }
};

/// Takes the same terms as ExactSum. What derives from it supplies `finish`.
template <class T>
struct HeadedSum : Reducer {
  static constexpr bool kOrdered = false;  // Order changes what is decided, but no decision.
  static constexpr bool kTentative = true;
  using Value = T;
  using State = Headed;
  struct Leaf {
    State sum;
    f64 special = 0;  ///< On a CPU: the result, if it is not finite. No overflow makes it so.
  };

  TENFOLD_INLINE static State identity() { return {}; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {}; }
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int /*slot*/) {
    State& sum = leaf.sum;
    if constexpr (Real<T>) {
      sum.add(x);
      leaf.special = fused(x, 0x1p-8, leaf.special);
    } else {
      leaf.special = TENFOLD_UNORDERED(x.first, x.second) ? quiet_nan<f64>() : leaf.special;
      const f64 product = x.first * x.second;
      sum.add(product);
      sum.tail.add(fused(x.first, x.second, -product));
      // Near the subnormals the product's error term is rounded too.
      const bool tiny = (magnitude(product) < 0x1p-960) & (x.first != 0) & (x.second != 0);
      sum.tail.widen(tiny ? 0x1p-1022 : 0.0);
    }
  }
  /// A CPU gives up on a leaf so large that merges could overflow. A head that is not finite is
  /// then the result.
  TENFOLD_INLINE static State close(Leaf leaf, i64 /*index*/, i64 /*step*/) {
    if constexpr (!kOnGpu) {
      const bool fits = magnitude(leaf.sum.head) < 0x1p960;
      leaf.sum.head = !is_finite(leaf.special) ? leaf.special : fits ? leaf.sum.head : 0;
      leaf.sum.tail.widen(fits ? 0 : infinity<f64>());
    }
    return leaf.sum;
  }
  TENFOLD_INLINE static State merge(State a, State b) {
    a.add(b.head);
    a.tail.add(b.tail);
    return a;
  }
};

template <class T>
struct CertifiedSum : HeadedSum<T> {
  TENFOLD_INLINE static f64 shortcut(Headed sum, Arguments arguments) {
    if (arguments.has_initial | arguments.averages) return undecided();
    const f64 low = round<false>(two_sum(sum.head, sum.tail.template bound<false>()), arguments);
    const f64 high = round<true>(two_sum(sum.head, sum.tail.template bound<true>()), arguments);
    return (low == high) & (high != 0) & is_finite(high) ? high : undecided();
  }
  TENFOLD_INLINE static f64 finish(Headed sum, const Arguments& arguments) {
    if (!kOnGpu && !is_finite(sum.head)) return special_sum(sum.head, arguments);
    if (arguments.has_initial) sum.add(arguments.initial.re);
    // Short sums mostly have an exact tail. The conversion to the output's type rounds this again.
    const Pair<f64> total = two_sum(sum.head, sum.tail.point());
    if (!arguments.averages && total.first != 0 && is_finite(total.second)) {
      return arguments.format.precision == 53 ? total.first
                                              : round_to_odd(total.first, total.second);
    }
    const Pair<f64> low = two_sum(sum.head, sum.tail.template bound<false>());
    const Pair<f64> high = two_sum(sum.head, sum.tail.template bound<true>());
    if (arguments.averages && (arguments.count == 0 || arguments.count >> 50 != 0)) {
      return undecided();
    }
    return verdict(round<false>(low, arguments), round<true>(high, arguments),
                   (low.first == 0) & (high.first == 0), sum.head == 0 ? sum.head : 0.0);
  }

 private:
  /// Rounds one end, given as a rounded value and its error, or a number a little beyond it.
  template <bool kUp>
  TENFOLD_INLINE static f64 round(Pair<f64> end, const Arguments& arguments) {
    if (arguments.averages) {
      const auto count = static_cast<f64>(arguments.count);
      const f64 quotient = end.first / count;
      if (magnitude(quotient) < 0x1p-900) return undecided();
      const f64 rest = directed_sum<kUp>(fused(-quotient, count, end.first), end.second);
      end = two_sum(quotient, directed_quotient<kUp>(rest, count));
    }
    return round_pair(end, arguments.format);
  }
};

/// Terms and results of at most 24 bits leave f64 enough room without a head.
template <>
struct CertifiedSum<f32> : Reducer {
  static constexpr bool kOrdered = false;
  static constexpr bool kTentative = true;
  static constexpr bool kLongLeaves = true;
  using Value = f32;
  using Leaf = If<kOnGpu, Interval, RangedSum>;
  using State = Enclosure;

  TENFOLD_INLINE static State identity() { return {}; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {}; }
  TENFOLD_INLINE static f32 neutral() { return -0.0F; }
  TENFOLD_INLINE static void add(Leaf& leaf, f32 x, int /*slot*/) { add_term(leaf, x); }
  TENFOLD_INLINE static State close(Leaf leaf, i64 /*index*/, i64 /*step*/) {
    return enclosure_of(leaf);
  }
  TENFOLD_INLINE static State merge(State a, State b) {
    a.add(b);
    return a;
  }
  /// Short sums are mostly exact, and the conversion to the output's type then rounds them. A
  /// quotient may be rounded first: it can become a tie of 25 bits only if the sum is that tie
  /// times the count, since both are f64 numbers.
  TENFOLD_INLINE static f64 shortcut(State sum, const Arguments& arguments) {
    const i64 count = arguments.averages ? arguments.count : 1;
    const bool is_plain = !arguments.has_initial & (count != 0) & (count >> 28 == 0);
    if (kOnGpu && !is_plain) return undecided();
    const f64 total = sum.point();
    const f64 result = arguments.averages ? divide_by_count(total, static_cast<f64>(count)) : total;
    const f64 finite =
        is_plain & is_finite(total) & (bits(total) != bits(-0.0)) ? result : undecided();
    if constexpr (kOnGpu) return finite;
    return is_finite(sum.estimate()) ? finite : special_sum(sum.estimate(), arguments);
  }
  TENFOLD_INLINE static f64 finish(State sum, const Arguments& arguments) {
    if (const f64 result = shortcut(sum, arguments); !is_undecided(result)) return result;
    if (arguments.has_initial) sum.add(arguments.initial.re);
    f64 low = sum.bound<false>();
    f64 high = sum.bound<true>();
    if (arguments.averages) {
      if (arguments.count == 0 || arguments.count >> 50 != 0) return undecided();
      low = directed_quotient<false>(low, static_cast<f64>(arguments.count));
      high = directed_quotient<true>(high, static_cast<f64>(arguments.count));
    }
    return verdict(round_to_format(low, arguments.format), round_to_format(high, arguments.format),
                   (low == 0) & (high == 0), high);
  }
};

template <IsComplex T>
struct CertifiedSum<T> : ExactByParts<CertifiedSum<typename T::Part>, T> {};
template <>
struct CertifiedSum<Pair<c128>> : ExactByParts<CertifiedSum<Pair<f64>>, Pair<c128>> {};

/// For means under a mask.
template <class T>
using CountedCertifiedSum = Counted<CertifiedSum<T>>;

}  // namespace tenfold::math
