// Exact sums of f32 by key, to which a term adds one integer, so that their order is free.
#pragma once

#include "math/elements.hpp"

namespace tenfold::math {

/// A sum has a 64-bit cell in each of some rows. The first rows each take the terms of `bits`
/// exponents; the next counts those that are not finite, and the last counts all.
class Bins {
 public:
  struct Deposit {
    u32 row;
    u64 amount;
  };

  Bins() = default;
  /// Each cell then has room for `terms`, which must be below 2^31.
  explicit Bins(u64 terms)
      : bits_(lesser(16, 38 - static_cast<int>(exponent_of(static_cast<f64>(terms | 1))))),
        reciprocal_((1 << 16) / bits_ + 1),
        windows_(253 / bits_ + 1) {}

  [[nodiscard]] TENFOLD_INLINE u32 windows() const { return windows_; }
  [[nodiscard]] TENFOLD_INLINE u32 count_row() const { return windows_ + 1; }

  [[nodiscard]] TENFOLD_INLINE Deposit deposit(f32 x) const {
    const u32 biased = bits(x) >> 23 & 255;
    if (biased == 255)
      return {windows_, u64{x != -infinity<f32>()} | u64{x != infinity<f32>()} << 32};
    const u32 position = larger(biased, 1U) - 1;
    const u32 row = position * reciprocal_ >> 16;
    const i64 digits = (bits(x) & 0x7fffff) | (biased != 0 ? 0x800000 : 0);
    const i64 sign = static_cast<i32>(bits(x)) >> 31;
    return {row, static_cast<u64>((digits ^ sign) - sign) << (position - row * bits_)};
  }

  /// The sum or the mean. `cell(row)` would be 0 for the windows outside [first, end).
  template <class Cell>
  [[nodiscard]] TENFOLD_INLINE f32 result(Cell cell, u32 first, u32 end, bool averages) const {
    const f64 sum = total(cell, first, end);
    return static_cast<f32>(averages ? sum / static_cast<f64>(cell(count_row())) : sum);
  }

 private:
  /// Rounded to odd, and so the same for rows of any width.
  template <class Cell>
  [[nodiscard]] TENFOLD_INLINE f64 total(Cell cell, u32 first, u32 end) const {
    if (const auto odd = static_cast<u64>(cell(windows_)); odd != 0)
      return odd >> 32 == 0   ? infinity<f64>()
             : odd << 32 == 0 ? -infinity<f64>()
                              : quiet_nan<f64>();
    i64 carry = 0;
    for (u32 row = first; row < end; ++row) carry = (cell(row) + carry) >> bits_;
    const i64 sign = carry < 0 ? -1 : 1;
    f64 sum = 0;
    carry = 0;
    for (u32 row = first; row < end || carry != 0; ++row, carry >>= bits_) {
      carry += row < end ? sign * cell(row) : 0;
      const auto digit = static_cast<i32>(carry & ((1 << bits_) - 1));
      if (digit == 0) continue;
      const f64 higher = digit * power_of_two<f64>(static_cast<int>(row * bits_) - 149);
      const f64 nearest = higher + sum;
      sum = round_to_odd(nearest, sum - (nearest - higher));
    }
    return sign < 0 ? -sum : sum;
  }

  u32 bits_;
  u32 reciprocal_;
  u32 windows_;
};

}  // namespace tenfold::math
