// Correctly rounded quotients and roots of numbers with thousands of bits. No product is ever
// stored, since a GPU thread has no room for one: its digits are worked out as they are needed.
#pragma once

#include "math/reducer.hpp"

namespace tenfold::math {

// A number here is not negative. It is the sum of `digit(i)` * 2^(32 i), from `first` to `last`.

/// A product of up to three 64-bit integers, times a power of two.
struct ShortNumber {
  Array<u32, 9> digits{};
  int first = 0;
  int last = -1;

  /// whole * 2^exponent
  TENFOLD_INLINE static ShortNumber of(u64 whole, int exponent = 0) {
    const u64 upper = whole >> (32 - (exponent & 31));
    const int count = upper >> 32 != 0 ? 3 : upper != 0 ? 2 : whole != 0 ? 1 : 0;
    return {{{static_cast<u32>(whole << (exponent & 31)), static_cast<u32>(upper),
              static_cast<u32>(upper >> 32)}},
            exponent >> 5,
            (exponent >> 5) + count - 1};
  }
  /// The size of a finite number.
  TENFOLD_INLINE static ShortNumber size_of(f64 x) {
    const Scaled parts = split(magnitude(x));
    return of(static_cast<u64>(parts.fraction * 0x1p52), static_cast<int>(parts.exponent) - 52);
  }
  [[nodiscard]] TENFOLD_INLINE u64 digit(int i) const { return digits[i - first]; }
};

/// The limbs of an exact sum that is carried and not negative. The top one holds two digits.
template <class Sum, int kLimbs>
struct LongNumber {
  const Sum& sum;
  int first = 0;
  int last = kLimbs;

  TENFOLD_INLINE explicit LongNumber(const Sum& sum) : sum(sum) {
    while (last >= 0 && digit(last) == 0) --last;
    while (first < last && digit(first) == 0) ++first;
  }
  [[nodiscard]] TENFOLD_INLINE u64 digit(int i) const {
    const auto limb = static_cast<u64>(sum.limb(lesser(i, kLimbs - 1)));
    return i == kLimbs ? limb >> 32 : limb & 0xffffffff;
  }
};

/// sign * a * b, as one term of a sum.
template <class A, class B>
struct LongProduct {
  i64 sign;
  const A& a;
  const B& b;

  [[nodiscard]] TENFOLD_INLINE bool is_zero() const { return a.last < a.first || b.last < b.first; }
  /// Adds the products of digits that meet in `column`, split at 2^32.
  TENFOLD_INLINE void add_column(int column, i64& low, i64& high) const {
    TENFOLD_NO_UNROLL
    for (int i = larger(a.first, column - b.last); i <= lesser(a.last, column - b.first); ++i) {
      const u64 product = a.digit(i) * b.digit(column - i);
      low += sign * static_cast<i64>(product & 0xffffffff);
      high += sign * static_cast<i64>(product >> 32);
    }
  }
};
template <class A, class B>
TENFOLD_INLINE LongProduct<A, B> product_of(const A& a, const B& b, i64 sign = 1) {
  return {sign, a, b};
}

/// Calls `visit(column, digit)` for each digit of a sum of products that is not 0, from the lowest.
/// Returns whether the sum is negative, in which case those were its two's complement.
template <class Visit, class... Products>
TENFOLD_INLINE bool for_each_digit(Visit visit, const Products&... terms) {
  int first = 1 << 20;
  int last = -first;
  ((first = terms.is_zero() ? first : lesser(first, terms.a.first + terms.b.first)), ...);
  ((last = terms.is_zero() ? last : larger(last, terms.a.last + terms.b.last)), ...);
  i64 carry = 0;
  TENFOLD_NO_UNROLL
  for (int column = first; column <= last || carry > 0; ++column) {
    i64 high = 0;
    (terms.add_column(column, carry, high), ...);
    if (static_cast<u32>(carry) != 0) visit(column, static_cast<u32>(carry));
    carry = high + (carry >> 32);
  }
  return carry < 0;
}

TENFOLD_OUT_OF_LINE ShortNumber operator*(const ShortNumber& a, const ShortNumber& b) {
  ShortNumber product{{}, a.first + b.first, a.first + b.first - 1};
  for_each_digit(
      [&](int column, u32 digit) TENFOLD_LAMBDA {
        product.digits[column - product.first] = digit;
        product.last = column;
      },
      product_of(a, b));
  return product;
}

/// A sum of products: within 2^-52 of it, or a fraction of -1 if it is negative.
template <class... Products>
TENFOLD_OUT_OF_LINE Scaled total_of(const Products&... terms) {
  Scaled total{0, -(1 << 25)};
  const bool negative = for_each_digit(
      [&](int column, u32 digit) TENFOLD_LAMBDA {
        const Exponent exponent = Exponent{32} * column;
        total = {digit + total.fraction * power_of_two(total.exponent - exponent), exponent};
      },
      terms...);
  return negative ? Scaled{-1, 0} : total;
}

/// Rounds whole * 2^exponent, which has at least two bits more than the format.
TENFOLD_INLINE f64 round_whole(u64 whole, int exponent, Format format) {
  int dropped = 2;
  while (whole >> (format.precision + dropped) != 0) ++dropped;
  dropped = larger(dropped, format.min_exponent - exponent);
  if (dropped > 62) return 0;
  const u64 nudge = (u64{1} << (dropped - 1)) - 1 + (whole >> dropped & 1);
  return scale(static_cast<f64>((whole + nudge) >> dropped), exponent + dropped);
}

/// A quotient times 2^unit, or the root of that, rounded once. `excess(guess)` gives the `total_of`
/// the dividend less `guess` times the divisor, which is positive. An estimate leaves a few
/// candidates, and the signs of their excesses choose among them.
template <class Excess>
TENFOLD_INLINE f64 round_quotient(Excess excess, Scaled divisor, int unit, bool root,
                                  Format format) {
  const Scaled dividend = excess(ShortNumber{});
  if (dividend.fraction <= 0) return 0;
  const f64 ratio = dividend.fraction / divisor.fraction;
  const auto exponent = static_cast<int>(dividend.exponent - divisor.exponent) + unit;
  const Scaled estimate =
      split_normal(root ? TENFOLD_LIBM(sqrt)(ratio * (1 + (exponent & 1))) : ratio);

  // Candidates are counted in steps of a quarter of the result's ulp.
  const int step = (root ? exponent >> 1 : exponent) + static_cast<int>(estimate.exponent) -
                   format.precision - 1;
  const auto middle = static_cast<u64>(estimate.fraction * power_of_two(format.precision + 1));
  u64 below = middle - (middle >> 49) - 1;
  u64 above = middle + (middle >> 49) + 2;
  TENFOLD_NO_UNROLL
  while (above - below > 1) {
    const u64 candidate = (below + above) / 2;
    const ShortNumber guess = ShortNumber::of(candidate, step - unit);
    const f64 sign = excess(root ? guess * ShortNumber::of(candidate, step) : guess).fraction;
    if (sign >= 0) below = candidate;
    if (sign <= 0) above = candidate;
  }
  return round_whole(below + above, step - 1, format);
}

}  // namespace tenfold::math
