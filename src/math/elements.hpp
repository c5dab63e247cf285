// Element types that C++ lacks, and conversions between all element types.
#pragma once

#include "math/real.hpp"

namespace tenfold::math {

using fields::BabyBear;
using fields::BabyBear4;
using fields::CM31;
using fields::Goldilocks;
using fields::Goldilocks2;
using fields::KoalaBear;
using fields::KoalaBear4;
using fields::Mersenne31;
using fields::QM31;

/// A byte that is true unless zero. (Any byte is a valid `b8`, which is not so for `bool`.)
enum class b8 : u8 {};
TENFOLD_INLINE b8 truth(bool value) { return static_cast<b8>(value); }
TENFOLD_INLINE bool is_true(b8 value) { return value != b8{}; }

/// A float of fewer than 32 bits. It only stores: arithmetic happens in f32.
template <class Word, int kFraction, bool kHasInfinity>
struct SmallFloat {
  static constexpr int kSignBit = 8 * sizeof(Word) - 1;
  static constexpr int kOwnBias = (1 << (kSignBit - kFraction - 1)) - 1;
  static constexpr int kShift = 23 - kFraction;
  static constexpr u32 kMagnitude = (1U << kSignBit) - 1;
  /// The code that follows the largest finite one: infinity, or NaN where there is none.
  static constexpr u32 kOverflow = kHasInfinity ? kMagnitude >> kFraction << kFraction : kMagnitude;
  static constexpr u32 kNan = kOverflow | (1U << (kFraction - 1));

  Word word;

  [[nodiscard]] TENFOLD_INLINE f32 widen() const {
    if constexpr (kOwnBias == 127) return bit_cast<f32>(u32{word} << 16);
    if constexpr (kOnGpu && kOwnBias == 15) return gpu::widen_f16(word << (15 - kSignBit));
    if constexpr (kFromSm90 && !kHasInfinity)
      return gpu::widen_f16(static_cast<u16>(gpu::e4m3s_to_f16s(word)));
    const u32 code = word & kMagnitude;
    const f32 finite = bit_cast<f32>(code << kShift) * power_of_two<f32>(127 - kOwnBias);
    const u32 special = kHasInfinity && code == kOverflow ? 0x7f800000 : 0x7fc00000;
    const u32 sign = u32{word} >> kSignBit << 31;
    return bit_cast<f32>((code >= kOverflow ? special : bits(finite)) | sign);
  }

  /// Rounds to nearest, ties to even.
  TENFOLD_INLINE static SmallFloat narrow(f32 x) {
    if constexpr (kFromSm80 && sizeof(Word) == 2) return narrow_on_gpu(x);
    const u32 size = bits(magnitude(x));
    const u32 rebiased = size - (u32{127 - kOwnBias} << 23);
    u32 code = (rebiased + (1U << (kShift - 1)) - 1 + ((size >> kShift) & 1)) >> kShift;
    if constexpr (kOwnBias != 127) {
      // Adding a number whose ulp is our subnormal step makes the hardware do the rounding.
      const f32 rounder = power_of_two<f32>(kShift + 1 - kOwnBias);
      const u32 subnormal = bits(magnitude(x) + rounder) - bits(rounder);
      code = size < (u32{128 - kOwnBias} << 23) ? subnormal : code;
    }
    code = lesser(code, kOverflow);
    const bool nan = (x != x) | (!kHasInfinity && code == kOverflow);
    return {static_cast<Word>(nan ? kNan : code | (bits(x) >> 31 << kSignBit))};
  }
  TENFOLD_INLINE static SmallFloat narrow(f64 x) {
    if constexpr (kFromSm90 && sizeof(Word) == 2) return narrow_on_gpu(x);
    // Rounded to odd with two bits to spare, it is exact as an f32, or else too small to count.
    constexpr u64 kDropped = (u64{1} << (50 - kFraction)) - 1;
    const u64 odd = (bits(x) | ((bits(x) & kDropped) + kDropped)) & ~kDropped;
    return narrow(static_cast<f32>(bit_cast<f64>(odd)));
  }
  /// Two at once. The hardware's NaN is the only code that is above ours as a signed number.
  TENFOLD_INLINE static u32 narrow(f32 low, f32 high)
    requires(kFromSm90 && sizeof(Word) == 2)
  {
    const u32 codes =
        kOwnBias == 15 ? gpu::narrow_to_f16(low, high) : gpu::narrow_to_bf16(low, high);
    return gpu::min_of_halves(codes, kNan * 0x10001);
  }

 private:
  template <Real T>
  TENFOLD_INLINE static SmallFloat narrow_on_gpu(T x) {
    const u16 code = kOwnBias == 15 ? gpu::narrow_to_f16(x) : gpu::narrow_to_bf16(x);
    return {x != x ? static_cast<u16>(kNan) : code};
  }
};
using f16 = SmallFloat<u16, 10, true>;
using bf16 = SmallFloat<u16, 7, true>;
using e4m3 = SmallFloat<u8, 3, false>;
using e5m2 = SmallFloat<u8, 2, true>;

template <class T>
concept Small = OneOf<T, f16, bf16, e4m3, e5m2>;

template <Real T>
struct Complex {
  using Part = T;
  T re;
  T im;

  TENFOLD_INLINE friend Complex operator+(Complex a, Complex b) {
    return {a.re + b.re, a.im + b.im};
  }
  TENFOLD_INLINE friend Complex operator-(Complex a, Complex b) {
    return {a.re - b.re, a.im - b.im};
  }
  TENFOLD_INLINE friend Complex operator*(Complex a, Complex b) {
    return {a.re * b.re + negated(a.im * b.im), a.re * b.im + a.im * b.re};
  }
  /// Divides through by the larger part of `b` first, so that squaring it cannot overflow.
  TENFOLD_INLINE friend Complex operator/(Complex a, Complex b) {
    if (b.im == 0) return {a.re / b.re, a.im / b.re};
    if (magnitude(b.re) < magnitude(b.im)) {
      a = {a.im, -a.re};
      b = {b.im, -b.re};
    }
    const T ratio = b.im / b.re;
    const T divisor = b.re + b.im * ratio;
    return {(a.re + a.im * ratio) / divisor, (a.im + negated(a.re * ratio)) / divisor};
  }
  TENFOLD_INLINE friend bool operator==(Complex a, Complex b) {
    return (a.re == b.re) & (a.im == b.im);
  }

 private:
  /// -x, where the compiler cannot see it. GCC 12 fuses products that are subtracted in one lane
  /// and added in the next, whatever -ffp-contract says.
  TENFOLD_INLINE static T negated(T x) {
    return kOnGpu ? -x : bit_cast<T>(bits(x) ^ bits(T{-0.0}));
  }
};
using c64 = Complex<f32>;
using c128 = Complex<f64>;

template <class T>
concept IsComplex = OneOf<T, c64, c128>;
/// The type of a real or complex number's parts.
template <class T>
using PartOf = If<OneOf<T, f32, c64>, f32, f64>;

template <class T>
TENFOLD_INLINE T highest() {
  if constexpr (Real<T>) {
    return infinity<T>();
  } else {
    return static_cast<T>(~u64{0} >> (64 - 8 * sizeof(T) + (Signed<T> ? 1 : 0)));
  }
}
template <class T>
TENFOLD_INLINE T lowest() {
  if constexpr (Real<T>) {
    return -infinity<T>();
  } else {
    return static_cast<T>(~highest<T>());
  }
}

/// Floats round once; integers wrap; a float becomes an integer by truncation, saturating at 64
/// bits, with NaN as 0; an integer enters a field by value, and a subfield's element as itself.
template <class To, class From>
TENFOLD_INLINE To convert(From x) {
  if constexpr (kSame<To, From>) {
    return x;
  } else if constexpr (Field<To> && Field<From>) {
    Array<From, sizeof(To) / sizeof(From)> terms{{x}};
    return bit_cast<To>(terms);
  } else if constexpr (Field<To>) {
    return x < 0 ? To{} - To::from(0 - static_cast<u64>(x)) : To::from(x);
  } else if constexpr (kSame<From, b8>) {
    return convert<To>(static_cast<u8>(is_true(x)));
  } else if constexpr (Small<From> && kSame<To, b8>) {
    return truth((x.word & From::kMagnitude) != 0);
  } else if constexpr (Small<From>) {
    return convert<To>(x.widen());
  } else if constexpr (kSame<To, b8>) {
    return truth(!(x == From{}));
  } else if constexpr (IsComplex<To> && IsComplex<From>) {
    return {convert<typename To::Part>(x.re), convert<typename To::Part>(x.im)};
  } else if constexpr (IsComplex<To>) {
    return {convert<typename To::Part>(x), 0};
  } else if constexpr (Small<To> && kSame<From, f32>) {
    return To::narrow(x);
  } else if constexpr (Small<To>) {
    return To::narrow(static_cast<f64>(x));
  } else if constexpr (Integer<To> && Real<From>) {
    if (x != x) return 0;
    if (kSame<To, u64> && x >= 0) return static_cast<To>(x < 0x1p64 ? static_cast<u64>(x) : ~0UL);
    if (magnitude(x) < 0x1p63) return static_cast<To>(static_cast<i64>(x));
    return static_cast<To>(x < 0 ? lowest<i64>() : highest<i64>());
  } else {
    return static_cast<To>(x);
  }
}

/// Gives every NaN the same bits. (`SmallFloat::narrow` has done so already.)
template <class T>
TENFOLD_INLINE T canonical(T x) {
  if constexpr (Real<T>) {
    return x != x ? quiet_nan<T>() : x;
  } else if constexpr (IsComplex<T>) {
    return {canonical(x.re), canonical(x.im)};
  } else {
    return x;
  }
}

}  // namespace tenfold::math
