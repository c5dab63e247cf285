// Arithmetic on f32 and f64 that reducers share. The portable forms have no branches or library
// calls, so that CPU loops over them vectorise.
#pragma once

#include "math/gpu.hpp"

namespace tenfold::math {

template <Real T>
inline constexpr int kFractionBits = sizeof(T) == 4 ? 23 : 52;
template <Real T>
inline constexpr int kBias = sizeof(T) == 4 ? 127 : 1023;
/// Any exponent times the first is exact.
template <Real T>
inline constexpr T kLn2High = sizeof(T) == 4 ? 0x1.62e4p-1 : 0x1.62e42feep-1;
template <Real T>
inline constexpr T kLn2Low = sizeof(T) == 4 ? 0x1.7f7d1cp-20 : 0x1.a39ef35793c76p-33;
template <Real T>
inline constexpr T kLog2E = static_cast<T>(0x1.71547652b82fep0);

template <Real T>
TENFOLD_INLINE T infinity() {
  return bit_cast<T>(Bits<T>{2 * kBias<T> + 1} << kFractionBits<T>);
}
/// The one NaN that results hold.
template <Real T>
TENFOLD_INLINE T quiet_nan() {
  return bit_cast<T>(Bits<T>{4 * kBias<T> + 3} << (kFractionBits<T> - 1));
}

TENFOLD_INLINE f32 magnitude(f32 x) { return TENFOLD_LIBM(fabsf)(x); }
TENFOLD_INLINE f64 magnitude(f64 x) { return TENFOLD_LIBM(fabs)(x); }
TENFOLD_INLINE f32 fused(f32 a, f32 b, f32 c) { return TENFOLD_LIBM(fmaf)(a, b, c); }
TENFOLD_INLINE f64 fused(f64 a, f64 b, f64 c) { return TENFOLD_LIBM(fma)(a, b, c); }

template <Real T>
TENFOLD_INLINE bool is_finite(T x) {
  return magnitude(x) < infinity<T>();
}

/// An f64's exponent: one register of a GPU, and a lane as wide as the f64's on a CPU.
using Exponent = If<kOnGpu, i32, i64>;

/// 2^exponent for a normal result, and 0 for any exponent below those.
template <Real T = f64>
TENFOLD_INLINE T power_of_two(If<sizeof(T) == 4, i32, Exponent> exponent) {
  const auto biased = exponent + kBias<T>;
  return bit_cast<T>(static_cast<Bits<T>>(biased < 0 ? 0 : biased) << kFractionBits<T>);
}

/// floor(log2 |x|) of a normal number; -1023 for zero and subnormals, 1024 if not finite.
TENFOLD_INLINE Exponent exponent_of(f64 x) {
  return static_cast<Exponent>((bits(x) >> 52) & 0x7ff) - 1023;
}

/// A number whose exponent is the larger of those of `x` and of `so_far`, which is 0 or such a
/// number. A GPU compares the upper words alone.
TENFOLD_INLINE f64 larger_exponent(f64 x, f64 so_far) {
  if constexpr (!kOnGpu) return larger(magnitude(x), so_far);
  const auto upper = [](f64 y) TENFOLD_LAMBDA { return static_cast<u32>(bits(y) >> 32); };
  return bit_cast<f64>(u64{larger(upper(x) & 0x7ff00000, upper(so_far))} << 32);
}

/// x * 2^exponent for any exponent.
TENFOLD_INLINE f64 scale(f64 x, i64 exponent) {
  if constexpr (kOnGpu)
    return TENFOLD_LIBM(ldexp)(x,
                               static_cast<int>(larger<i64>(-4096, lesser<i64>(exponent, 4096))));
  // A step down stops 53 binades short, so that a number which it rounds then rounds to zero.
  TENFOLD_UNROLL_ANYWHERE
  for (int i = 0; i < 2; ++i) {
    const i64 step = exponent > 1023 ? 1023 : exponent < -1022 ? -969 : 0;
    x *= power_of_two(step);
    exponent -= step;
  }
  return x * power_of_two(larger<i64>(-1022, lesser<i64>(exponent, 1023)));
}

/// A number with an exponent of its own: fraction * 2^exponent.
struct Scaled {
  f64 fraction;
  Exponent exponent;
};

/// `split`, for a number that is not subnormal.
TENFOLD_INLINE Scaled split_normal(f64 x) {
  const Exponent exponent = exponent_of(x);
  const bool ordinary = static_cast<Bits<Exponent>>(exponent + 1022) < 2046;
  const f64 fraction = bit_cast<f64>((bits(x) & 0x800fffffffffffff) | 0x3ff0000000000000);
  return {ordinary ? fraction : x, ordinary ? exponent : 0};
}
/// Brings the fraction into [1, 2). Zero, the infinities and NaN stay; their exponent is small.
TENFOLD_INLINE Scaled split(f64 x) {
  const bool subnormal = magnitude(x) < 0x1p-1022;
  const Scaled parts = split_normal(x * (subnormal ? 0x1p64 : 1.0));
  return {parts.fraction, parts.exponent - (subnormal ? 64 : 0)};
}

/// x / count, correctly rounded if the count is whole and below 2^48, and the quotient is normal.
/// A GPU's own division calls a slow routine on zeros, and shares its reciprocal with no other.
TENFOLD_INLINE f64 divide_by_count(f64 x, f64 count) {
  if constexpr (!kOnGpu) {
    return x / count;
  } else {
    const f64 rough = gpu::rough_reciprocal(count);
    const f64 error = fused(-count, rough, 1.0);
    const f64 reciprocal = fused(fused(error, error, error), rough, rough);
    const f64 quotient = x * reciprocal;
    const f64 corrected = fused(fused(-quotient, count, x), reciprocal, quotient);
    return is_finite(quotient) ? corrected : x * rough;
  }
}

/// The root of a number that is not negative, to 38 bits: enough for an f32 result.
TENFOLD_INLINE f64 coarse_root(f64 x) {
  if constexpr (!kOnGpu) {
    return TENFOLD_LIBM(sqrt)(x);
  } else {
    const f64 inverse = gpu::rough_inverse_root(x);
    const f64 root = x * inverse;
    return is_finite(root) ? fused(fused(-root, root, x), 0.5 * inverse, root) : x;
  }
}

/// The larger or smaller of two. For floats -0 is below +0, and a NaN gives one fixed NaN.
template <bool kLargest, class T>
TENFOLD_INLINE T extreme(T a, T b) {
  if constexpr (kFromSm80 && kSame<T, f32>) {
    return kLargest ? gpu::max(a, b) : gpu::min(a, b);
  } else if constexpr (Real<T>) {
    // The two orders of comparison disagree only on zeros of opposite sign, and on NaN.
    const Bits<T> ordered = kLargest ? bits(larger(a, b)) & bits(larger(b, a))
                                     : bits(lesser(a, b)) | bits(lesser(b, a));
    return bit_cast<T>(ordered | (TENFOLD_UNORDERED(a, b) ? ~Bits<T>{0} : 0));
  } else {
    return kLargest ? larger(a, b) : lesser(a, b);
  }
}

/// e^x within about an ulp, subnormal results included.
template <Real T>
TENFOLD_INLINE T exponential(T x) {
  if constexpr (kOnGpu && kSame<T, f32>) return gpu::exp(x);  // Its f64 one branches.
  constexpr bool kSingle = sizeof(T) == 4;
  constexpr T kLimit = kSingle ? 110 : 760;
  constexpr T kRounder = kSingle ? 0x1.8p23 : 0x1.8p52;
  constexpr int kDegree = kSingle ? 7 : 13;
  constexpr auto kTaylor = [] {
    Array<f64, 14> terms{{1}};
    for (int i = 1; i < 14; ++i) terms[i] = terms[i - 1] / i;
    return terms;
  }();
  const T clamped = larger(-kLimit, lesser(kLimit, x));  // This order lets NaN through.
  const T shifted = fused(clamped, kLog2E<T>, kRounder);
  const T n = shifted - kRounder;
  const T r = fused(n, -kLn2Low<T>, fused(n, -kLn2High<T>, clamped));
  auto series = static_cast<T>(kTaylor[kDegree]);
  TENFOLD_UNROLL_ANYWHERE
  for (int i = kDegree - 1; i >= 0; --i) series = fused(series, r, static_cast<T>(kTaylor[i]));
  // 2^n as two normal factors, so that the result rounds once on its way to zero or infinity.
  const Bits<T> biased = bits(shifted) - bits(kRounder) + 2 * kBias<T>;
  const Bits<T> half = biased >> 1;
  return series * bit_cast<T>(half << kFractionBits<T>) *
         bit_cast<T>((biased - half) << kFractionBits<T>);
}

/// The same for an x that is not above 0, in two thirds of the instructions. Its last bit may
/// differ.
template <Real T>
TENFOLD_INLINE T decay(T x) {
  if constexpr (kOnGpu && kSame<T, f32>) return gpu::exp(x);
  constexpr bool kSingle = sizeof(T) == 4;
  constexpr T kLimit = kSingle ? 110 : 760;
  // The series is 2^96 times too small, so that one normal factor takes it as far down as zero.
  constexpr T kScale = 0x1p-96;
  constexpr T kRounder = (kSingle ? 0x1.8p23 : 0x1.8p52) + kBias<T> + 96;
  // The polynomials that start 1 + r and whose largest relative error is least, highest term first.
  constexpr auto kTerms = [] {
    if constexpr (kSingle) {
      return Array<f32, 7>{
          {0x1.6a2412p-10, 0x1.1239f2p-7, 0x1.5558f2p-5, 0x1.555492p-3, 0x1.fffffcp-2, 1, 1}};
    } else {
      return Array<f64, 12>{{0x1.ad7f6bc0241e7p-26, 0x1.28ad7dd058215p-22, 0x1.71df2566505cdp-19,
                             0x1.a0199a00e7b87p-16, 0x1.a01a012a468bp-13, 0x1.6c16c1842e226p-10,
                             0x1.1111111127c31p-7, 0x1.555555555086bp-5, 0x1.55555555554fap-3,
                             0x1.000000000000ap-1, 1, 1}};
    }
  }();
  const T clamped = larger(-kLimit, x);  // This order lets NaN through.
  const T shifted = fused(clamped, kLog2E<T>, kRounder);
  const T n = shifted - kRounder;
  const T r = fused(n, -kLn2Low<T>, fused(n, -kLn2High<T>, clamped));
  T series = kTerms[0] * kScale;
  TENFOLD_UNROLL_ANYWHERE
  for (int i = 1; i < (kSingle ? 7 : 12); ++i) series = fused(series, r, kTerms[i] * kScale);
  return series * bit_cast<T>(bits(shifted) << kFractionBits<T>);
}

/// e^x to about 2^-17 of its value: enough for a result of 16 bits or fewer.
TENFOLD_INLINE f32 coarse_exponential(f32 x) {
  const f32 power = x * 0x1.715476p0F;
  if constexpr (kOnGpu) return gpu::rough_exp2(power);
  constexpr f32 kRounder = 0x1.8p23F + 127;  // Leaves the biased exponent in the low bits.
  const f32 shifted = power + kRounder;
  const f32 r = power - (shifted - kRounder);
  // The quartic through 1 whose largest relative error is least, for 2^r on [-1/2, 1/2].
  f32 series = fused(fused(0.0095828558F, r, 0.0559064677F), r, 0.240240988F);
  series = fused(fused(series, r, 0.693124189F), r, 1.0F);
  const f32 result = series * bit_cast<f32>(bits(shifted) << 23);
  return power < -127 ? 0 : result;
}

/// a + b as the rounded sum and its exact error.
TENFOLD_INLINE Pair<f64> two_sum(f64 a, f64 b) {
  const f64 sum = a + b;
  const f64 from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

/// Rounds `nearest + error` to odd, so that a later rounding to fewer bits is correct.
TENFOLD_INLINE f64 round_to_odd(f64 nearest, f64 error) {
  const bool overshot = (error < 0) != (bits(nearest) >> 63 != 0);
  const auto odd = bit_cast<f64>((bits(nearest) - (overshot ? 1 : 0)) | 1);
  return magnitude(error) > 0 ? odd : nearest;
}

}  // namespace tenfold::math
