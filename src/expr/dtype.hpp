// The table of element types: their facts, their C++ types, and NumPy's promotion rules.
#pragma once

#include "math/elements.hpp"
#include "tenfold/types.hpp"

namespace tenfold {

using math::i64;
using math::u64;

// X(DType, C++ type, Kind), in the order of DType.
// clang-format off
#define TENFOLD_DTYPES(X)              \
  X(boolean, b8, boolean)              \
  X(int8, i8, signed_int)              \
  X(int16, i16, signed_int)            \
  X(int32, i32, signed_int)            \
  X(int64, i64, signed_int)            \
  X(uint8, u8, unsigned_int)           \
  X(uint16, u16, unsigned_int)         \
  X(uint32, u32, unsigned_int)         \
  X(uint64, u64, unsigned_int)         \
  X(float8_e4m3fn, e4m3, real)         \
  X(float8_e5m2, e5m2, real)           \
  X(float16, f16, real)                \
  X(bfloat16, bf16, real)              \
  X(float32, f32, real)                \
  X(float64, f64, real)                \
  X(complex64, c64, complex)           \
  X(complex128, c128, complex)         \
  X(koalabear, KoalaBear, field)       \
  X(babybear, BabyBear, field)         \
  X(mersenne31, Mersenne31, field)     \
  X(goldilocks, Goldilocks, field)     \
  X(koalabear4, KoalaBear4, field)     \
  X(babybear4, BabyBear4, field)       \
  X(cm31, CM31, field)                 \
  X(qm31, QM31, field)                 \
  X(goldilocks2, Goldilocks2, field)
// clang-format on

enum class Kind { boolean, unsigned_int, signed_int, real, complex, field };

template <class T>
inline constexpr DType kDTypeOf = static_cast<DType>(-1);
#define TENFOLD_X(dtype, type, kind) \
  template <>                        \
  inline constexpr DType kDTypeOf<math::type> = DType::dtype;
TENFOLD_DTYPES(TENFOLD_X)
#undef TENFOLD_X

struct DTypeInfo {
  std::string_view name;
  std::string_view spelling;  ///< Its C++ type in namespace `math`.
  Kind kind;
  int size;
  int alignment;
  int degree;   ///< Words in a field element; 1 for other types.
  DType prime;  ///< A field's prime field; the type itself for others.

  /// Bytes that one step of a view's stride covers.
  [[nodiscard]] constexpr int unit() const { return size / degree; }
};

template <class T>
constexpr DTypeInfo describe_dtype(std::string_view name, std::string_view spelling, Kind kind) {
  if constexpr (math::Field<T>) {
    return {name, spelling, kind, sizeof(T), alignof(T), T::kDegree, kDTypeOf<typename T::Prime>};
  } else {
    return {name, spelling, kind, sizeof(T), alignof(T), 1, kDTypeOf<T>};
  }
}

#define TENFOLD_X(dtype, type, kind) describe_dtype<math::type>(#dtype, #type, Kind::kind),
inline constexpr std::array kDTypes{TENFOLD_DTYPES(TENFOLD_X)};
#undef TENFOLD_X

[[noreturn]] void refuse_dtype(DType dtype);
inline const DTypeInfo& info(DType dtype) {
  if (static_cast<std::size_t>(dtype) >= kDTypes.size()) refuse_dtype(dtype);
  return kDTypes[static_cast<std::size_t>(dtype)];
}
inline Kind kind(DType dtype) { return info(dtype).kind; }
/// Booleans count too.
inline bool is_integral(DType dtype) { return kind(dtype) <= Kind::signed_int; }
inline bool is_inexact(DType dtype) {
  return kind(dtype) == Kind::real || kind(dtype) == Kind::complex;
}
/// The type of each part of a complex number; any other type itself.
inline DType real_part(DType dtype) {
  if (dtype == DType::complex64) return DType::float32;
  return dtype == DType::complex128 ? DType::float64 : dtype;
}

/// Returns `visitor(T{})` for the C++ type T of `dtype`.
template <class Visitor>
decltype(auto) visit(DType dtype, Visitor&& visitor) {
  switch (dtype) {
#define TENFOLD_X(dtype, type, kind) \
  case DType::dtype:                 \
    return visitor(math::type{});
    TENFOLD_DTYPES(TENFOLD_X)
#undef TENFOLD_X
  }
  refuse_dtype(dtype);
}

/// NumPy's result type for two operands. Throws where there is none.
DType promote(DType a, DType b);
/// The type that arithmetic on `dtype` is done in.
DType widened(DType dtype);

/// Room for one element of any type.
struct alignas(8) Element {
  std::array<std::byte, 16> bytes;
};
/// Converts `value`, the argument called `what`. Throws if `dtype` cannot hold it.
Element encode(const Scalar& value, DType dtype, std::string_view what);

}  // namespace tenfold
