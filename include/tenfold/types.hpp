// The vocabulary of the C++ API: element types, devices, views, scalars and errors.
#pragma once

#include <algorithm>
#include <array>
#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "tenfold/abi.hpp"
#include "tenfold/fields.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier): CUDA's types.
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
// NOLINTEND(bugprone-reserved-identifier)

namespace tenfold {

inline constexpr int kMaxRank = 64;

/// Why a call failed. The values are those of `tenfold_status`.
enum class Code {
  invalid_argument = 1,
  invalid_type,      ///< The operation has no meaning for an element type.
  unsupported,       ///< A guarantee that cannot be kept.
  buffer_too_small,  ///< A view leaves its bounds, or the workspace is short.
  overlap,           ///< An output overlaps itself or an input.
  not_atomic,        ///< `sum_into` cannot add this type atomically.
  limit_exceeded,    ///< Past a documented limit, or a size that overflows.
  invalid_state,     ///< A saved `Accumulator` is damaged or does not match.
  unavailable,       ///< No usable driver, device or NVRTC.
  compile_failed,    ///< The message holds the compiler's log.
  out_of_memory,
  device_failed,
  internal,
};

class TENFOLD_API Error : public std::runtime_error {
 public:
  Error(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] Code code() const noexcept { return code_; }

 private:
  Code code_;
};

/// Element types. Saved accumulators hold these values, so new ones go at the end.
enum class DType {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float8_e4m3fn,
  float8_e5m2,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
  koalabear,
  babybear,
  mersenne31,
  goldilocks,
  koalabear4,
  babybear4,
  cm31,
  qm31,
  goldilocks2,
};

TENFOLD_API std::string_view name(DType dtype);
/// Bytes in one element, all coefficients included.
TENFOLD_API std::size_t size_of(DType dtype);

struct Device {
  enum class Kind { cpu, cuda };
  Kind kind = Kind::cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }
  bool operator==(const Device&) const = default;
};

/// Up to `kMaxRank` extents, strides, axes or labels, held without allocating.
class Dims {
 public:
  Dims() {}  // NOLINT(modernize-use-equals-default): `= default` would zero all 64 slots.
  Dims(std::initializer_list<std::int64_t> values) { append(values); }
  Dims(std::span<const std::int64_t> values) { append(values); }
  Dims(const Dims& other) { *this = other; }
  Dims& operator=(const Dims& other) {
    size_ = other.size_;
    for (int i = 0; i < size_; ++i) values_[i] = other.values_[i];
    return *this;
  }

  void push_back(std::int64_t value) {
    if (size_ == kMaxRank) {
      throw Error(Code::limit_exceeded, "rank is over 64; expected at most 64 axes");
    }
    values_[size_++] = value;
  }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] const std::int64_t* begin() const { return values_.data(); }
  [[nodiscard]] const std::int64_t* end() const { return begin() + size_; }
  std::int64_t& operator[](int i) { return values_[i]; }
  std::int64_t operator[](int i) const { return values_[i]; }
  bool operator==(const Dims& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }

 private:
  void append(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }

  int size_ = 0;
  std::array<std::int64_t, kMaxRank> values_;
};

/// The allocation that a view must stay inside. Unknown, and unchecked, while `begin` is null.
struct Bounds {
  const void* begin = nullptr;
  std::size_t bytes = 0;
};

/// @cond INTERNAL
namespace detail {

/// What a view of T is unless it says otherwise. Bytes and unknown types tell nothing.
template <class T>
consteval DType default_dtype() {
  if constexpr (std::is_integral_v<T>) {
    if (std::is_same_v<T, bool>) return DType::boolean;
    if (sizeof(T) == 2) return std::is_signed_v<T> ? DType::int16 : DType::uint16;
    if (sizeof(T) == 4) return std::is_signed_v<T> ? DType::int32 : DType::uint32;
    if (sizeof(T) == 8) return std::is_signed_v<T> ? DType::int64 : DType::uint64;
  }
  // Before version 13, GCC's C++ has this type only on x86, though it defines the macro elsewhere.
#if defined(__FLT16_MAX__) && (defined(__clang__) || __GNUC__ >= 13 || defined(__x86_64__))
  if (std::is_same_v<T, _Float16>) return DType::float16;
#endif
  return std::is_same_v<T, double>                 ? DType::float64
         : std::is_same_v<T, std::complex<float>>  ? DType::complex64
         : std::is_same_v<T, std::complex<double>> ? DType::complex128
         : std::is_same_v<T, __half>               ? DType::float16
         : std::is_same_v<T, __nv_bfloat16>        ? DType::bfloat16
         : std::is_same_v<T, __nv_fp8_e4m3>        ? DType::float8_e4m3fn
         : std::is_same_v<T, __nv_fp8_e5m2>        ? DType::float8_e5m2
         : std::is_same_v<T, fields::KoalaBear>    ? DType::koalabear
         : std::is_same_v<T, fields::BabyBear>     ? DType::babybear
         : std::is_same_v<T, fields::Mersenne31>   ? DType::mersenne31
         : std::is_same_v<T, fields::Goldilocks>   ? DType::goldilocks
         : std::is_same_v<T, fields::KoalaBear4>   ? DType::koalabear4
         : std::is_same_v<T, fields::BabyBear4>    ? DType::babybear4
         : std::is_same_v<T, fields::CM31>         ? DType::cm31
         : std::is_same_v<T, fields::QM31>         ? DType::qm31
         : std::is_same_v<T, fields::Goldilocks2>  ? DType::goldilocks2
                                                   : DType::float32;
}

/// Stands for a `Void*`, and knows what type of pointer it was made from.
template <class Void>
class Pointer {
 public:
  constexpr Pointer(Void* address = nullptr) : address_(address) {}
  template <class From>
    requires(!std::is_same_v<std::remove_cvref_t<From>, Pointer> &&
             std::is_convertible_v<From, Void*>)
  constexpr Pointer(From&& address)
      : address_(address),
        dtype_(default_dtype<std::remove_cv_t<
                   std::remove_all_extents_t<std::remove_pointer_t<std::decay_t<From>>>>>()) {}

  constexpr operator Void*&() { return address_; }
  constexpr operator Void* const&() const { return address_; }
  template <class T>
    requires(!std::is_void_v<T>)
  explicit operator T*() const {
    void* const address = const_cast<void*>(address_);
    return static_cast<T*>(address);
  }
  constexpr Void** operator&() { return &address_; }
  constexpr Void* const* operator&() const { return &address_; }
  [[nodiscard]] constexpr DType dtype() const { return dtype_; }

 private:
  Void* address_;
  DType dtype_ = DType::float32;
};

}  // namespace detail
/// @endcond

/// A strided tensor in memory that the caller owns.
template <class Void>
struct BasicView {
  detail::Pointer<Void> data = nullptr;  ///< The element whose every index is 0, as a `Void*`.
  /// By default the type that `data` is initialised to point to; float32 for void and bytes.
  DType dtype = data.dtype();
  Dims shape{};
  Dims strides{};  ///< In elements, or in words for an extension field. Empty means row-major.
  Device device{};
  Bounds bounds{};
  std::int64_t coefficient_stride = 1;  ///< Words between the coefficients of an extension field.

  operator BasicView<const void>() const
    requires(!std::is_const_v<Void>)
  {
    return {data, dtype, shape, strides, device, bounds, coefficient_stride};
  }
};
using View = BasicView<void>;
using ConstView = BasicView<const void>;

/// A number on the host, converted to the type of the place where it is used.
class Scalar {
 public:
  enum class Kind { boolean, integer, large_unsigned, real, complex, words };
  using Words = std::array<std::uint64_t, 4>;

  Scalar(bool value) : kind_(Kind::boolean), words_{value} {}
  template <std::integral T>
  Scalar(T value) : kind_(Kind::integer), words_{static_cast<std::uint64_t>(value)} {
    if (std::is_unsigned_v<T> && words_[0] > INT64_MAX) kind_ = Kind::large_unsigned;
  }
  Scalar(double value) : kind_(Kind::real), number_(value) {}
  Scalar(std::complex<double> value) : kind_(Kind::complex), number_(value) {}
  /// An element of `field`, given as its stored words. (An integer converts by value.)
  Scalar(DType field, const Words& words) : kind_(Kind::words), field_(field), words_(words) {}

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] DType field() const { return field_; }
  /// The stored words; of an integer, the first holds its two's complement.
  [[nodiscard]] const Words& words() const { return words_; }
  [[nodiscard]] std::complex<double> number() const {
    if (kind_ == Kind::real || kind_ == Kind::complex) return number_;
    if (kind_ == Kind::large_unsigned) return static_cast<double>(words_[0]);
    return static_cast<double>(static_cast<std::int64_t>(words_[0]));
  }

 private:
  Kind kind_;
  DType field_ = DType::boolean;
  Words words_{};
  std::complex<double> number_;
};

}  // namespace tenfold
