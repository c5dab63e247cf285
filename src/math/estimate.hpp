// Arithmetic to about 104 bits that bounds its own error. The bound stays 0 while no step rounds,
// so that a tie can be told from a number near one.
#pragma once

#include "math/certified_sum.hpp"

namespace tenfold::math {

/// A number within `radius` of head + tail. An overflow leaves a NaN, which decides nothing.
struct Estimate {
  f64 head;
  f64 tail = 0;
  f64 radius = 0;  ///< Itself a rounded sum, short by far less than `rounded` allows for.

  TENFOLD_INLINE static Estimate of(Headed sum) {
    const f64 high = sum.tail.bound<true>();
    const Pair<f64> parts = two_sum(sum.head, high);
    return {parts.first, parts.second, high - sum.tail.bound<false>()};
  }

  TENFOLD_INLINE friend Estimate operator-(Estimate a) { return {-a.head, -a.tail, a.radius}; }
  TENFOLD_INLINE friend Estimate operator+(Estimate a, Estimate b) {
    const Pair<f64> heads = two_sum(a.head, b.head);
    return gather(heads.first, heads.second, a.tail, b.tail, a.radius + b.radius);
  }
  TENFOLD_INLINE friend Estimate operator-(Estimate a, Estimate b) { return a + -b; }
  TENFOLD_INLINE friend Estimate operator*(Estimate a, Estimate b) {
    const Estimate heads = product(a.head, b.head);
    const Estimate left = product(a.head, b.tail);
    const Estimate right = product(a.tail, b.head);
    const bool has_rest = (a.radius + b.radius != 0) | ((a.tail != 0) & (b.tail != 0));
    const f64 rest = magnitude(a.head) * b.radius + magnitude(b.head) * a.radius +
                     a.slack() * b.slack() + (has_rest ? kUnderflow : 0);
    return gather(heads.head, heads.tail, left.head, right.head,
                  heads.radius + left.slack() + right.slack() + rest);
  }
  TENFOLD_INLINE friend Estimate operator/(Estimate a, Estimate b) {
    const f64 quotient = a.head / b.head;
    return corrected(quotient, a - Estimate{quotient} * b, b.head, b.slack());
  }
  /// The true root exceeds r by (a - r^2) / (r + the true root).
  TENFOLD_INLINE friend Estimate root_of(Estimate a) {
    const f64 root = TENFOLD_LIBM(sqrt)(a.head);
    const Estimate rest = a - Estimate{root} * Estimate{root};
    const Estimate result =
        corrected(root, rest, 2 * root, (magnitude(rest.head) + rest.slack()) / root);
    return a.is_zero() ? Estimate{0} : result;
  }

  [[nodiscard]] TENFOLD_INLINE bool is_zero() const { return (head == 0) & (radius == 0); }
  /// The number in `format`, or `undecided()`. An exact zero is +0.
  [[nodiscard]] TENFOLD_INLINE f64 rounded(Format format) const {
    const f64 low = round_pair(two_sum(head, directed_sum<false>(tail, -1.001 * radius)), format);
    const f64 high = round_pair(two_sum(head, directed_sum<true>(tail, 1.001 * radius)), format);
    const bool agree = (bits(low) == bits(high)) & is_finite(high) & is_finite(radius);
    return is_zero() ? 0 : agree ? high : undecided();
  }

 private:
  /// More than all the operations of one step can lose among the subnormals.
  static constexpr f64 kUnderflow = 0x1p-1020;

  /// How far the number may be from `head`.
  [[nodiscard]] TENFOLD_INLINE f64 slack() const { return magnitude(tail) + radius; }
  TENFOLD_INLINE static Estimate product(f64 a, f64 b) {
    const bool tiny = (magnitude(a * b) < 0x1p-960) & (a != 0) & (b != 0);
    return {a * b, fused(a, b, -(a * b)), tiny ? kUnderflow : 0};
  }
  /// head + a + b + c
  TENFOLD_INLINE static Estimate gather(f64 head, f64 a, f64 b, f64 c, f64 radius) {
    const Pair<f64> last = two_sum(b, c);
    const Pair<f64> rest = two_sum(a, last.first);
    const Pair<f64> sum = two_sum(head, rest.first);
    return {sum.first, sum.second, radius + magnitude(last.second) + magnitude(rest.second)};
  }
  /// first + rest / d, where d is within `doubt` of `divisor`.
  TENFOLD_INLINE static Estimate corrected(f64 first, Estimate rest, f64 divisor, f64 doubt) {
    const f64 inverse = magnitude(1 / divisor);
    const f64 step = rest.head / divisor;
    const Estimate back = product(step, divisor);
    const f64 missed = magnitude(rest.head - back.head) + back.slack() + rest.slack();
    const bool is_exact = (missed == 0) & ((step == 0) | (doubt == 0));
    const f64 radius = 2 * (missed * inverse + magnitude(step) * (doubt * inverse)) + kUnderflow;
    const Pair<f64> sum = two_sum(first, step);
    return {sum.first, sum.second,
            doubt * inverse < 0.25 ? is_exact ? 0 : radius : infinity<f64>()};
  }
};

}  // namespace tenfold::math
