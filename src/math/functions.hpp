// The element-wise functions of expressions, one for each `tenfold::Fn`. Their arguments are b8,
// i64, u64, f32, f64, complex numbers or field elements; expr/functions.hpp says which.
#pragma once

#include "math/elements.hpp"
#include "math/transcendental.hpp"

namespace tenfold::math::fn {

#define TENFOLD_UNARY(name, libm)                                     \
  TENFOLD_INLINE f32 name(f32 x) { return TENFOLD_LIBM(libm##f)(x); } \
  TENFOLD_INLINE f64 name(f64 x) { return TENFOLD_LIBM(libm)(x); }
#define TENFOLD_BINARY(name, libm)                                              \
  TENFOLD_INLINE f32 name(f32 x, f32 y) { return TENFOLD_LIBM(libm##f)(x, y); } \
  TENFOLD_INLINE f64 name(f64 x, f64 y) { return TENFOLD_LIBM(libm)(x, y); }
TENFOLD_UNARY(sqrt, sqrt)
TENFOLD_UNARY(exp2, exp2)
TENFOLD_UNARY(log10, log10)
TENFOLD_UNARY(sin, sin)
TENFOLD_UNARY(cos, cos)
TENFOLD_UNARY(tan, tan)
TENFOLD_UNARY(sinh, sinh)
TENFOLD_UNARY(cosh, cosh)
TENFOLD_UNARY(arcsin, asin)
TENFOLD_UNARY(arccos, acos)
TENFOLD_UNARY(arctan, atan)
TENFOLD_UNARY(arcsinh, asinh)
TENFOLD_UNARY(arccosh, acosh)
TENFOLD_UNARY(arctanh, atanh)
TENFOLD_UNARY(erf, erf)
TENFOLD_UNARY(ceil, ceil)
TENFOLD_UNARY(floor, floor)
TENFOLD_UNARY(trunc, trunc)
TENFOLD_UNARY(rint, rint)
TENFOLD_BINARY(power, pow)
TENFOLD_BINARY(arctan2, atan2)
TENFOLD_BINARY(copysign, copysign)
TENFOLD_BINARY(truncated_remainder, fmod)
#ifndef __CUDA_ARCH__  // The rest have vector code on a CPU.
#undef TENFOLD_UNARY
#undef TENFOLD_BINARY
#define TENFOLD_UNARY(name, libm) \
  template <Real T>               \
  TENFOLD_INLINE T name(T x) {    \
    return vector_##libm(x);      \
  }
#define TENFOLD_BINARY(name, libm)  \
  template <Real T>                 \
  TENFOLD_INLINE T name(T x, T y) { \
    return vector_##libm(x, y);     \
  }
#endif
TENFOLD_UNARY(cbrt, cbrt)
TENFOLD_UNARY(expm1, expm1)
TENFOLD_UNARY(log, log)
TENFOLD_UNARY(log2, log2)
TENFOLD_UNARY(log1p, log1p)
TENFOLD_UNARY(tanh, tanh)
TENFOLD_BINARY(hypot, hypot)
#undef TENFOLD_UNARY
#undef TENFOLD_BINARY

// Signed integers wrap, as NumPy's do.
template <class T>
using Ring = If<kSame<T, i64>, u64, T>;

template <class T>
TENFOLD_INLINE T add(T a, T b) {
  return static_cast<T>(static_cast<Ring<T>>(a) + static_cast<Ring<T>>(b));
}
template <class T>
TENFOLD_INLINE T subtract(T a, T b) {
  return static_cast<T>(static_cast<Ring<T>>(a) - static_cast<Ring<T>>(b));
}
/// `b` has the type of `a`, or is an element of its prime field.
template <class T, class U>
TENFOLD_INLINE T multiply(T a, U b) {
  return static_cast<T>(static_cast<Ring<T>>(a) * static_cast<Ring<U>>(b));
}
template <class T>
TENFOLD_INLINE T divide(T a, T b) {
  return a / b;
}
template <class T>
TENFOLD_INLINE T negative(T x) {
  if constexpr (Real<T>) {
    return -x;
  } else if constexpr (IsComplex<T>) {
    return {-x.re, -x.im};
  } else {
    return subtract(T{}, x);
  }
}
template <class T>
TENFOLD_INLINE T identity(T x) {
  return x;
}
template <class T>
TENFOLD_INLINE T square(T x) {
  return multiply(x, x);
}
template <class T>
TENFOLD_INLINE T reciprocal(T x) {
  return convert<T>(1) / x;
}
TENFOLD_OUT_OF_LINE f64 extreme_modulus(c128 x) { return hypot(x.re, x.im); }
template <class T>
TENFOLD_INLINE auto absolute(T x) {
  if constexpr (kOnGpu && kSame<T, c128>) {
    // A third of the instructions of `hypot`, which must scale its arguments.
    const f64 square = fused(x.re, x.re, x.im * x.im);
    const Exponent exponent = exponent_of(square);
    return exponent > -900 && exponent < 900 ? sqrt(square) : extreme_modulus(x);
  } else if constexpr (IsComplex<T>) {
    return hypot(x.re, x.im);
  } else if constexpr (Real<T>) {
    return magnitude(x);
  } else {
    return x > 0 ? x : Signed<T> ? negative(x) : x;
  }
}
/// For a complex64, whose square is far inside the range of f64, and for an f32 result.
TENFOLD_INLINE f64 coarse_modulus(c128 x) {
  const bool infinite = (magnitude(x.re) == infinity<f64>()) | (magnitude(x.im) == infinity<f64>());
  return infinite ? infinity<f64>() : coarse_root(fused(x.re, x.re, x.im * x.im));
}
template <class T>
TENFOLD_INLINE T sign(T x) {
  return x > 0 ? T{1} : x == 0 ? T{0} : x != x ? x : negative(T{1});
}

/// Has the sign of `b`, as Python's has. Integer division by zero gives 0.
template <class T>
TENFOLD_INLINE T remainder(T a, T b) {
  if constexpr (Real<T>) {
    const T rest = truncated_remainder(a, b);
    return rest == 0 ? copysign(T{0}, b) : (rest < 0) != (b < 0) ? rest + b : rest;
  } else {
    if (b == 0 || (Signed<T> && b == static_cast<T>(-1))) return 0;
    const T rest = a % b;
    return rest != 0 && (rest > 0) != (b > 0) ? rest + b : rest;
  }
}
template <class T>
TENFOLD_INLINE T floor_divide(T a, T b) {
  if constexpr (Real<T>) {
    if (b == 0) return a / b;
    const T rest = truncated_remainder(a, b);
    return rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  } else {
    if (b == 0) return 0;
    if (Signed<T> && b == static_cast<T>(-1)) return negative(a);
    return a / b - (remainder(a, b) != a % b ? 1 : 0);
  }
}
/// A negative exponent gives the quotient rounded toward zero.
template <Integer T>
TENFOLD_INLINE T power(T base, T exponent) {
  if (exponent != 0 && !(exponent > 0) && absolute(base) != 1) return 0;
  T result = 1;
  for (auto rest = static_cast<u64>(exponent); rest != 0; rest >>= 1, base = square(base)) {
    if ((rest & 1) != 0) result = multiply(result, base);
  }
  return result;
}

template <class T>
TENFOLD_INLINE T minimum(T a, T b) {
  return extreme<false>(a, b);
}
template <class T>
TENFOLD_INLINE T maximum(T a, T b) {
  return extreme<true>(a, b);
}

template <Real T>
TENFOLD_INLINE T exp(T x) {
  return exponential(x);
}
template <class T>
TENFOLD_INLINE T relu(T x) {
  return maximum(x, T{0});
}
template <Real T>
TENFOLD_INLINE T sigmoid(T x) {
  const T small = exp(-magnitude(x));
  return (x < 0 ? small : 1) / (1 + small);
}
template <Real T>
TENFOLD_INLINE T softplus(T x) {
  return relu(x) + log1p(exp(-magnitude(x)));
}
template <Real T>
TENFOLD_INLINE T mish(T x) {
  return x * tanh(softplus(x));
}
template <Real T>
TENFOLD_INLINE T swish(T x) {
  return x * sigmoid(x);
}
template <Real T>
TENFOLD_INLINE T softsign(T x) {
  return x / (1 + magnitude(x));
}

template <IsComplex T>
TENFOLD_INLINE T conjugate(T x) {
  return {x.re, -x.im};
}
template <IsComplex T>
TENFOLD_INLINE auto real(T x) {
  return x.re;
}
template <IsComplex T>
TENFOLD_INLINE auto imag(T x) {
  return x.im;
}

template <class T>
TENFOLD_INLINE b8 isnan(T x) {
  return truth(!(x == x));
}
template <class T>
TENFOLD_INLINE b8 isinf(T x) {
  if constexpr (IsComplex<T>) {
    return truth(is_true(isinf(x.re)) || is_true(isinf(x.im)));
  } else {
    return truth(magnitude(x) == infinity<T>());
  }
}
template <class T>
TENFOLD_INLINE b8 isfinite(T x) {
  return truth(!is_true(isnan(x)) && !is_true(isinf(x)));
}

#define TENFOLD_COMPARISON(name, test) \
  template <class T>                   \
  TENFOLD_INLINE b8 name(T a, T b) {   \
    return truth(test);                \
  }
TENFOLD_COMPARISON(equal, a == b)
TENFOLD_COMPARISON(not_equal, !(a == b))
TENFOLD_COMPARISON(less, a < b)
TENFOLD_COMPARISON(less_equal, a <= b)
TENFOLD_COMPARISON(greater, a > b)
TENFOLD_COMPARISON(greater_equal, a >= b)
#undef TENFOLD_COMPARISON

// NOLINTBEGIN(bugprone-macro-parentheses): `op` is an operator.
#define TENFOLD_BITWISE(name, op)                                                \
  TENFOLD_INLINE b8 name(b8 a, b8 b) { return truth(is_true(a) op is_true(b)); } \
  template <Integer T>                                                           \
  TENFOLD_INLINE T name(T a, T b) {                                              \
    return a op b;                                                               \
  }
// NOLINTEND(bugprone-macro-parentheses)
TENFOLD_BITWISE(bitwise_and, &)
TENFOLD_BITWISE(bitwise_or, |)
TENFOLD_BITWISE(bitwise_xor, ^)
#undef TENFOLD_BITWISE

TENFOLD_INLINE b8 invert(b8 x) { return truth(!is_true(x)); }
template <Integer T>
TENFOLD_INLINE T invert(T x) {
  return ~x;
}

template <class T>
TENFOLD_INLINE T where(b8 condition, T a, T b) {
  return is_true(condition) ? a : b;
}

}  // namespace tenfold::math::fn
