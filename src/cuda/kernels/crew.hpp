// What the threads that share a line work out together, and above all where its keys are cut.
#pragma once

#include "cuda/kernels/lines.hpp"
#include "cuda/kernels/warp.hpp"

namespace tenfold::kernels {

/// The keys from `least` up, and their number.
template <class Key>
struct Cut {
  Key least;
  u32 count;
};

/// The lowest and the highest of some keys, and every bit that one of them has.
template <class Key>
struct Span {
  Key low;
  Key high;
  Key bits;

  TENFOLD_INLINE static Span merge(Span a, Span b) {
    return {lesser(a.low, b.low), larger(a.high, b.high), a.bits | b.bits};
  }
};

/// `kSize` consecutive threads. Every thread of the block makes the same calls.
template <int kSize>
class Crew {
  static constexpr u32 kLanes = lesser(kSize, kWarp);
  static constexpr u32 kWarps = kSize / kLanes;

 public:
  template <class T, class Merge>
  TENFOLD_INLINE T reduce(T value, Merge merge) {
    TENFOLD_UNROLL
    for (u32 distance = 1; distance < kLanes; distance *= 2)
      value = merge(value, exchange_state(value, distance));
    return reduce_warps(value, merge);
  }
  TENFOLD_INLINE u32 sum(u32 value) {
    const auto add = [](u32 a, u32 b) TENFOLD_LAMBDA { return a + b; };
    if constexpr (kLanes == kWarp && kFromSm80) return reduce_warps(sum_of_warp(value), add);
    return reduce(value, add);
  }
  /// The sum over the earlier members, and over all.
  template <class T>
  TENFOLD_INLINE Pair<T> scan(T value) {
    Pair<T> sums{0, value};
    TENFOLD_UNROLL
    for (u32 half = 1; half < kLanes; half *= 2) {
      const T other = exchange_state(sums.second, half);
      sums = {sums.first + ((lane_index() & half) != 0 ? other : 0), sums.second + other};
    }
    if constexpr (kWarps > 1) {
      const T* const totals = share(sums.second);
      sums.second = 0;
      TENFOLD_UNROLL
      for (u32 warp = 0; warp < kWarps; ++warp) {
        sums.first += warp < thread_index() % kSize / kWarp ? totals[warp] : 0;
        sums.second += totals[warp];
      }
    }
    return sums;
  }

  /// Of the keys of every member.
  template <class Key, int kCount>
  TENFOLD_INLINE u32 count_from(const Key (&keys)[kCount], Key least) {
    f32 count = 0x1p23F;  // The comparisons alone keep the integer units busy.
    TENFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (keys[i] >= least) count += 1;
    }
    return sum(bits(count) - bits(0x1p23F));
  }

  /// A cut with at least `rank` keys. It has at most `enough`, unless its `least` is the key of
  /// that rank. Each round halves the range in which that key lies, which starts no lower than
  /// `floor`, and skips the low bits that no key has.
  template <class Key, int kCount>
  TENFOLD_INLINE Cut<Key> cut(const Key (&keys)[kCount], u32 rank, u32 enough, Key floor = 0) {
    Span<Key> span{~Key{0}, 0, 0};
    TENFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) span = Span<Key>::merge(span, {keys[i], keys[i], keys[i]});
    // Every member has a key that is no lower than its highest.
    if (rank <= kSize) span.low = span.high;
    span = reduce(span,
                  [](Span<Key> a, Span<Key> b) TENFOLD_LAMBDA { return Span<Key>::merge(a, b); });
    const Key step = span.bits & (0 - span.bits);
    Cut<Key> found{larger(span.low, floor & (0 - step)), 0};
    found.count = count_from(keys, found.least);
    while (any_crew((found.least < span.high) & (found.count > enough))) {
      const Key middle = span.high - ((span.high - found.least) / 2 & (0 - step));
      const u32 count = count_from(keys, middle);
      if (count >= rank) {
        found = {middle, count};
      } else {
        span.high = middle - step;
      }
    }
    return found;
  }

 private:
  template <class T>
  using Shared = If<sizeof(T) <= 8, Aligned<T, kWarps>, Array<T, kWarps>>;

  /// Among the crews that share shuffles or barriers with this one.
  TENFOLD_INLINE static bool any_crew(bool yes) {
    if constexpr (kSize == 1 || kSize == kWarp || kSize == kThreads) return yes;
    return kSize < kWarp ? vote(yes) != 0 : barrier_any(yes);
  }

  /// Each warp's value. Two sets of words take turns, so that one barrier serves.
  template <class T>
  TENFOLD_INLINE const T* share(T value) {
    turn_ ^= kCrewBytes / 2;
    T* const values = shared<T>(shared_address() + turn_);
    if (lane_index() == 0) values[thread_index() / kWarp] = value;
    barrier();
    return values + thread_index() / kSize * kWarps;
  }
  template <class T, class Merge>
  TENFOLD_INLINE T reduce_warps(T value, Merge merge) {
    if constexpr (kWarps > 1) {
      const auto values = *reinterpret_cast<const Shared<T>*>(share(value));
      value = values.items[0];
      TENFOLD_UNROLL
      for (u32 warp = 1; warp < kWarps; ++warp) value = merge(value, values.items[warp]);
    }
    return value;
  }

  u32 turn_ = 0;
};

}  // namespace tenfold::kernels
