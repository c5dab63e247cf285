// Exact sums: a fixed-point integer that spans every finite term. Always right, and what merges.
#pragma once

#include "math/reducer.hpp"

namespace tenfold::math {

/// (-1)^negative * digits * 2^position, counted from the lowest bit of the term's own type.
struct Term {
  u64 digits;
  int position;
  bool negative;
};

/// Sums terms of type T: f32, f64, or a Pair of either to be multiplied.
template <class T>
struct ExactSum : Reducer {
  static constexpr bool kOrdered = false;
  static constexpr bool kRunning = true;
  static constexpr bool kNarrow = OneOf<T, f32, Pair<f32>>;
  /// The exponent of the lowest bit that a term can have.
  static constexpr int kLowest = (kNarrow ? -149 : -1074) * (Real<T> ? 1 : 2);
  /// Limbs carry 32 bits each, and the top one has room for the carries of 2^63 terms.
  static constexpr int kLimbs = kNarrow ? (Real<T> ? 10 : 19) : Real<T> ? 67 : 133;
  enum Flag : u32 { kNan = 1, kPlusInfinity = 2, kMinusInfinity = 4, kNotMinusZero = 8 };

  using Value = T;
  using RealSum = ExactSum;
  struct State {
    i64 limbs[kLimbs];
    i64 count;
    u32 flags;
    u32 reserved;

    /// Adds a term of at most `kBits` digits.
    template <int kBits>
    TENFOLD_INLINE void deposit(Term term) {
      const int shift = term.position & 31;
      const u64 upper = term.digits >> (32 - shift);
      const u64 pieces[3] = {(term.digits << shift) & kLow, upper & kLow, upper >> 32};
      for (int i = 0; i < (kBits + 62) / 32; ++i) {
        limbs[(term.position >> 5) + i] +=
            term.negative ? -static_cast<i64>(pieces[i]) : static_cast<i64>(pieces[i]);
      }
    }
    TENFOLD_INLINE void count_term() {
      if ((++count & (kTermsPerCarry - 1)) == 0) carry();
    }
    /// Leaves every limb but the top one in [0, 2^32).
    void carry() {
      for (int i = 0; i + 1 < kLimbs; ++i) {
        limbs[i + 1] += limbs[i] >> 32;
        limbs[i] &= kLow;
      }
    }
    void negate() {
      for (i64& each : limbs) each = -each;
    }
    [[nodiscard]] i64 limb(int i) const { return limbs[i]; }
    [[nodiscard]] i64 terms() const { return count; }
  };
  using Leaf = State;

  TENFOLD_INLINE static State identity() { return {}; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {}; }
  /// `sum` is a State, or anything with its `flags`, `deposit` and `count_term`.
  TENFOLD_INLINE static void add(auto& sum, T x, int /*slot*/) {
    if constexpr (Real<T>) {
      const Term term = decode(x);
      if (note(sum, x, term.negative && x == 0)) sum.template deposit<kFractionBits<T> + 1>(term);
    } else {
      add_product(sum, x.first, x.second);
    }
    sum.count_term();
  }
  TENFOLD_INLINE static State close(const Leaf& leaf, i64 /*index*/, i64 /*step*/) { return leaf; }
  __attribute__((noinline)) static State merge(State a, State b) {
    for (int i = 0; i < kLimbs; ++i) a.limbs[i] += b.limbs[i];
    a.count += b.count;
    a.flags |= b.flags;
    a.carry();
    return a;
  }

  /// The result as an f64 that is exactly a value of `arguments.format`, or beyond its range.
  static f64 finish(State sum, const Arguments& arguments) {
    return finish_in_place(sum, arguments);
  }
  /// The same, in anything that has all of a State's functions. It leaves the sum's size there.
  __attribute__((noinline)) static f64 finish_in_place(auto& sum, const Arguments& arguments) {
    const i64 count = sum.terms();
    if (arguments.has_initial) add(sum, as_term(arguments.initial.re), 0);
    if (arguments.averages && count <= 0) return quiet_nan<f64>();
    if (!is_finite_sum(sum)) return special_value(sum);
    if ((count != 0 || arguments.has_initial) && (sum.flags & kNotMinusZero) == 0) return -0.0;
    const bool negative = drop_sign(sum);
    const f64 size = round(sum, arguments.averages ? count : 1, arguments.format);
    return negative ? -size : size;
  }

  TENFOLD_INLINE static bool is_finite_sum(const auto& sum) {
    return (sum.flags & (kNan | kPlusInfinity | kMinusInfinity)) == 0;
  }
  /// That of a sum that is not finite.
  TENFOLD_INLINE static f64 special_value(const auto& sum) {
    const u32 seen = sum.flags & ~u32{kNotMinusZero};
    if (seen != kPlusInfinity && seen != kMinusInfinity) return quiet_nan<f64>();
    return seen == kPlusInfinity ? infinity<f64>() : -infinity<f64>();
  }
  /// Leaves the sum's size, carried, and returns whether it was negative.
  __attribute__((noinline)) static bool drop_sign(auto& sum) {
    sum.carry();
    const bool negative = sum.limb(kLimbs - 1) < 0;
    if (negative) {
      sum.negate();
      sum.carry();
    }
    return negative;
  }

 private:
  static constexpr i64 kTermsPerCarry = 1 << 27;  // Each moves a limb by less than 2^34.
  static constexpr u64 kLow = 0xffffffff;

  TENFOLD_INLINE static T as_term(f64 x) {
    if constexpr (Real<T>) {
      return static_cast<T>(x);
    } else {
      return {static_cast<decltype(T::first)>(x), 1};
    }
  }
  template <Real U>
  TENFOLD_INLINE static Term decode(U x) {
    constexpr Bits<U> kHidden = Bits<U>{1} << kFractionBits<U>;
    const int biased = static_cast<int>(bits(magnitude(x)) >> kFractionBits<U>);
    return {(bits(x) & (kHidden - 1)) | (biased != 0 ? kHidden : 0), larger(biased - 1, 0),
            bits(x) != bits(magnitude(x))};
  }
  /// Records what the limbs cannot, and returns whether `x` is finite.
  template <Real U>
  TENFOLD_INLINE static bool note(auto& sum, U x, bool minus_zero) {
    if (!minus_zero) sum.flags |= kNotMinusZero;
    if (is_finite(x)) return true;
    sum.flags |= x != x ? kNan : x > 0 ? kPlusInfinity : kMinusInfinity;
    return false;
  }
  template <Real U>
  TENFOLD_INLINE static void add_product(auto& sum, U a, U b) {
    const Term x = decode(a);
    const Term y = decode(b);
    const bool negative = x.negative != y.negative;
    const bool finite = is_finite(a) && is_finite(b);
    if (!note(sum, finite ? 0 : a * b, negative && (a == 0 || b == 0))) return;
    const int position = x.position + y.position;
    if constexpr (kNarrow)
      return sum.template deposit<48>({x.digits * y.digits, position, negative});
    const u64 x_low = x.digits & kLow;
    const u64 y_low = y.digits & kLow;
    sum.template deposit<64>({x_low * y_low, position, negative});
    sum.template deposit<64>(
        {x_low * (y.digits >> 32) + (x.digits >> 32) * y_low, position + 32, negative});
    sum.template deposit<64>({(x.digits >> 32) * (y.digits >> 32), position + 64, negative});
  }

  /// Long division of a carried, non-negative sum, from its top bit down to the rounding bit.
  static f64 round(const auto& sum, u64 divisor, Format format) {
    int top = kLimbs - 1;
    while (top >= 0 && sum.limb(top) == 0) --top;
    if (top < 0) return 0;
    const auto limb_of = [](int position) { return lesser(position >> 5, kLimbs - 1); };
    int position = 32 * top + static_cast<int>(exponent_of(static_cast<f64>(sum.limb(top)))) + 1;
    if (top < kLimbs - 1) position = lesser(position, 32 * top + 31);
    const int last = format.min_exponent - 1 - kLowest;
    if (position < last) return 0;

    u64 quotient = 0;
    u64 remainder = 0;
    for (;; --position) {
      const int limb = limb_of(position);
      const u64 bit = position < 0 ? 0 : (sum.limb(limb) >> (position - 32 * limb)) & 1;
      remainder = 2 * remainder + bit;
      const bool fits = remainder >= divisor;
      remainder -= fits ? divisor : 0;
      quotient = 2 * quotient + (fits ? 1 : 0);
      if (position == last || (quotient >> format.precision) != 0) break;
    }
    bool inexact = remainder != 0;
    if (position > 0) {
      const int limb = limb_of(position);
      inexact = inexact || (sum.limb(limb) & ((u64{1} << (position - 32 * limb)) - 1)) != 0;
      for (int i = 0; i < limb; ++i) inexact = inexact || sum.limb(i) != 0;
    }
    const bool up = (quotient & 1) != 0 && (inexact || (quotient & 2) != 0);
    return scale(static_cast<f64>((quotient >> 1) + (up ? 1 : 0)), position + 1 + kLowest);
  }
};

/// An exact real sum `R` for each part of complex terms, or of products of a Pair of them.
template <class R, class T>
struct ExactByParts : ByParts<R, T> {
  using RealSum = R;
  using typename ByParts<R, T>::Leaf;
  using typename ByParts<R, T>::State;

  TENFOLD_INLINE static void scan(Leaf& /*leaf*/, T /*x*/) {}
  TENFOLD_INLINE static void add(auto& leaf, T x, int slot) {
    if constexpr (IsComplex<T>) {
      R::add(leaf.first, x.re, slot);
      R::add(leaf.second, x.im, slot);
    } else {
      R::add(leaf.first, {x.first.re, x.second.re}, slot);
      R::add(leaf.first, {-x.first.im, x.second.im}, slot);
      R::add(leaf.second, {x.first.re, x.second.im}, slot);
      R::add(leaf.second, {x.first.im, x.second.re}, slot);
    }
  }
  TENFOLD_INLINE static c128 finish(const State& state, Arguments arguments) {
    const f64 re = R::finish(state.first, arguments);
    arguments.initial.re = arguments.initial.im;
    return {re, R::finish(state.second, arguments)};
  }
  TENFOLD_INLINE static c128 finish_in_place(auto& sums, Arguments arguments) {
    const f64 re = R::finish_in_place(sums.first, arguments);
    arguments.initial.re = arguments.initial.im;
    return {re, R::finish_in_place(sums.second, arguments)};
  }
};

template <IsComplex T>
struct ExactSum<T> : ExactByParts<ExactSum<typename T::Part>, T> {};
template <>
struct ExactSum<Pair<c128>> : ExactByParts<ExactSum<Pair<f64>>, Pair<c128>> {};

}  // namespace tenfold::math
