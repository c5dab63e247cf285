// How a fold fetches what it will read next: a little with each row of lanes, since a burst would
// stall it.
#pragma once

#include <bit>
#include <utility>

#include "expr/dtype.hpp"

namespace tenfold::cpu {

inline constexpr i64 kCacheLine = 64;

/// To the L2 cache.
TENFOLD_INLINE void prefetch(u64 address) {
  __builtin_prefetch(std::bit_cast<const char*>(address), 0, 2);
}

/// Runs ahead of the rows that a fold reads in place.
///
/// Memory serves a core faster from several places than from one. So a long stream is *woven*: the
/// next aligned window of it is fetched as a few strands, a row of each in turn. The fold's own
/// loads, and so its bits, keep their order.
class Lookout {
 public:
  static constexpr u64 kWindow = 64 << 10;
  static constexpr u64 kStrands = 4;

  /// Rows are `stride` bytes apart. Those of a woven stream abut.
  TENFOLD_INLINE Lookout(i64 stride, bool woven)
      : step_(woven ? (kWindow + stride) / kStrands : stride),
        wrap_(woven ? kWindow - 1 : ~u64{0}),
        row_bits_(std::countr_zero(static_cast<u64>(stride))) {}

  /// To the row at `address`, or to its stand-in in the next window.
  TENFOLD_INLINE void move_to(u64 address) {
    offset_ = address;
    if (wrap_ >= kWindow) return;
    window_ = (address | wrap_) + 1;
    offset_ = ((address >> row_bits_) % kStrands * kWindow + address % kWindow) / kStrands;
  }

  /// It has no branch, as any more work here slows the reducers that arithmetic bounds.
  TENFOLD_INLINE u64 next_row() {
    return window_ + std::exchange(offset_, (offset_ + step_) & wrap_);
  }

 private:
  u64 step_;
  u64 wrap_;
  int row_bits_;
  u64 window_ = 0;
  u64 offset_ = 0;
};

/// Cache lines of a map's operands, which the fold of the block before them fetches.
struct Backlog {
  const i64* next = nullptr;  ///< Their addresses.
  const i64* end = nullptr;
  i64 step = 1;  ///< For each row of a group of lanes. So many may be read past the end.

  TENFOLD_INLINE void prefetch_some() {
    if (next >= end) [[likely]]
      return;
    const i64* const stop = next + step;
    do prefetch(*next);
    while (++next != stop);
  }
};

}  // namespace tenfold::cpu
