// The CPU's logarithms and their kin. Unlike the math library's they have no branches, so loops
// over them vectorise, and they give the same bits on every instruction set.
#pragma once

#include "math/real.hpp"

namespace tenfold::math {

/// A positive, finite number is 2^`whole` * e^(`head` + `tail`), where `head` is exact.
template <Real T>
struct Logarithm {
  T whole;
  T head;
  T tail;

  TENFOLD_INLINE explicit Logarithm(T x) {
    constexpr int kShift = kFractionBits<T>;
    const bool subnormal = x < power_of_two<T>(1 - kBias<T>);
    const Bits<T> word = bits(x * (subnormal ? power_of_two<T>(kShift) : 1));
    // Moving the word up a little centres the fraction on 1: from the root of 1/2 to that of 2.
    const Bits<T> biased = (word + bits(T{1}) - bits(static_cast<T>(0.7071067811865476))) >> kShift;
    const T rounder = power_of_two<T>(kShift);
    whole = (bit_cast<T>(bits(rounder) | biased) - rounder) -
            (subnormal ? T{kBias<T> + kShift} : T{kBias<T>});
    head = bit_cast<T>(word - (biased << kShift) + bits(T{1})) - 1;
    // log(1 + f) is twice the series of atanh(s), and 2s = f - sf.
    const T s = head / (2 + head);
    T series = 0;
    TENFOLD_UNROLL_ANYWHERE
    for (int odd = sizeof(T) == 4 ? 9 : 21; odd > 1; odd -= 2)
      series = fused(series, s * s, T{2} / odd);
    tail = s * fused(series, s * s, -head);
  }

  [[nodiscard]] TENFOLD_INLINE T natural(T correction = 0) const {
    return fused(whole, kLn2High<T>, head + (tail + fused(whole, kLn2Low<T>, correction)));
  }
  /// `ordinary`, unless `x` is not positive and finite.
  TENFOLD_INLINE static T checked(T x, T ordinary) {
    const T special = x == 0 ? -infinity<T>() : x < 0 ? quiet_nan<T>() : x;
    return (x > 0) & (x < infinity<T>()) ? ordinary : special;
  }
};

/// This and the next are within about an ulp, and the others within three.
template <Real T>
TENFOLD_INLINE T vector_log(T x) {
  return Logarithm<T>::checked(x, Logarithm(x).natural());
}
template <Real T>
TENFOLD_INLINE T vector_log1p(T x) {
  const T sum = 1 + x;
  const T result = Logarithm<T>::checked(sum, Logarithm(sum).natural((x - (sum - 1)) / sum));
  return sum == 1 ? x : result;
}
template <Real T>
TENFOLD_INLINE T vector_log2(T x) {
  const Logarithm parts(x);
  return Logarithm<T>::checked(x, fused(parts.head + parts.tail, kLog2E<T>, parts.whole));
}

template <Real T>
TENFOLD_INLINE T vector_expm1(T x) {
  T series = 1;
  TENFOLD_UNROLL_ANYWHERE
  for (int i = sizeof(T) == 4 ? 9 : 16; i > 1; --i) series = fused(series, x * (T{1} / i), T{1});
  const T far = exponential(x) - 1;
  return magnitude(x) < T{0.625} ? x * series : far;
}
template <Real T>
TENFOLD_INLINE T vector_tanh(T x) {
  const T term = vector_expm1(-2 * magnitude(x));
  return bit_cast<T>(bits(magnitude(term / (term + 2))) | (bits(x) & bits(T{-0.0})));
}

/// One step of Newton's method, whose residual is all but exact, mends a rough root.
template <Real T>
TENFOLD_INLINE T vector_cbrt(T x) {
  const bool small = magnitude(x) < 1;  // The residual must not underflow, nor the cube overflow.
  const T size = magnitude(x) * (small ? T{0x1p60} : T{0x1p-3});
  const T rough = exponential(Logarithm(size).natural() * (T{1} / 3));
  const T square = rough * rough;
  const T residual = fused(-fused(rough, rough, -square), rough, fused(-square, rough, size));
  const T root = (rough + residual / (3 * square)) * (small ? T{0x1p-20} : 2);
  return (x != 0) & is_finite(x) ? (x < 0 ? -root : root) : x;
}

template <Real T>
TENFOLD_INLINE T vector_hypot(T x, T y) {
  const f64 size = larger<f64>(magnitude(x), magnitude(y));
  const f64 factor = kSame<T, f32> ? 1 : size > 0x1p500 ? 0x1p-600 : size < 0x1p-450 ? 0x1p600 : 1;
  const f64 a = x * factor;
  const f64 b = y * factor;
  const f64 inverse = bit_cast<f64>(2 * bits(1.0) - bits(factor));
  const auto root = static_cast<T>(TENFOLD_LIBM(sqrt)(fused(a, a, b * b)) * inverse);
  return (magnitude(x) == infinity<T>()) | (magnitude(y) == infinity<T>()) ? infinity<T>() : root;
}

}  // namespace tenfold::math
