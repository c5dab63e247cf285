// What the standard library would supply. Headers under src/math include only one another, so
// that the host compiler and NVRTC compile the same text, and NVRTC does so quickly.
#pragma once

#include "tenfold/fields.hpp"

#ifdef __CUDA_ARCH__
#define TENFOLD_LIBM(function) ::function
#define TENFOLD_UNROLL _Pragma("unroll")
#define TENFOLD_UNROLL_ANYWHERE _Pragma("unroll")
#define TENFOLD_UNROLL_BY_4 _Pragma("unroll 4")
#define TENFOLD_NO_UNROLL _Pragma("unroll 1")
#define TENFOLD_UNORDERED(a, b) (((a) != (a)) | ((b) != (b)))
#else
#define TENFOLD_LIBM(function) __builtin_##function
#define TENFOLD_UNROLL
#define TENFOLD_UNROLL_ANYWHERE _Pragma("GCC unroll 16")
#define TENFOLD_UNROLL_BY_4
#define TENFOLD_NO_UNROLL
#define TENFOLD_UNORDERED(a, b) __builtin_isunordered(a, b)
#endif
/// For long or rare code, which an unrolled loop must not repeat.
#define TENFOLD_OUT_OF_LINE __attribute__((noinline)) inline

namespace tenfold::math {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long;
using f32 = float;
using f64 = double;
static_assert(sizeof(i64) == 8, "tenfold needs an LP64 platform");

template <class A, class B>
inline constexpr bool kSame = false;
template <class A>
inline constexpr bool kSame<A, A> = true;
template <class T, class... Choices>
concept OneOf = (kSame<T, Choices> || ...);

template <bool kFirst, class A, class B>
struct Choose {
  using Type = A;
};
template <class A, class B>
struct Choose<false, A, B> {
  using Type = B;
};
template <bool kFirst, class A, class B>
using If = typename Choose<kFirst, A, B>::Type;

template <class T>
concept Signed = OneOf<T, i8, i16, i32, i64>;
template <class T>
concept Integer = Signed<T> || OneOf<T, u8, u16, u32, u64>;
template <class T>
concept Real = OneOf<T, f32, f64>;
template <class T>
concept Field = requires { typename T::Prime; };

/// The unsigned integer as large as T.
template <class T>
using Bits = If<sizeof(T) == 8, u64, If<sizeof(T) == 4, u32, If<sizeof(T) == 2, u16, u8>>>;

template <class T, int kSize>
struct Array {
  T items[kSize];

  TENFOLD_INLINE constexpr T& operator[](int i) { return items[i]; }
  TENFOLD_INLINE constexpr const T& operator[](int i) const { return items[i]; }
};

template <class A, class B = A>
struct Pair {
  A first;
  B second;
};
template <class T>
struct Triple {
  T first;
  T second;
  T third;
};

template <class To, class From>
TENFOLD_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
#ifdef __CUDA_ARCH__
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
#else
  return __builtin_bit_cast(To, from);
#endif
}

template <class T>
TENFOLD_INLINE Bits<T> bits(T x) {
  return bit_cast<Bits<T>>(x);
}

template <class T>
TENFOLD_INLINE constexpr T lesser(T a, T b) {
  return a < b ? a : b;
}
template <class T>
TENFOLD_INLINE constexpr T larger(T a, T b) {
  return a > b ? a : b;
}

}  // namespace tenfold::math
