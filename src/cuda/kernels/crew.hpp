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

  /// Of the keys `key(0)` to `key(kCount - 1)` of every member.
  template <int kCount, class Key, class KeyOf>
  TENFOLD_INLINE u32 count_from(Key least, KeyOf key) {
    f32 count = 0x1p23F;  // The comparisons alone keep the integer units busy.
    TENFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (key(i) >= least) count += 1;
    }
    return sum(bits(count) - bits(0x1p23F));
  }

  /// A cut with at least `rank` keys. It has at most `enough`, unless its `least` is the key of
  /// that rank. Each round settles one bit, and skips those that no key has.
  template <int kCount, class KeyOf>
  TENFOLD_INLINE auto cut(KeyOf key, u32 rank, u32 enough) {
    using Key = decltype(key(0));
    Key open = 0;
    TENFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) open |= key(i);
    open = reduce(open, [](Key a, Key b) TENFOLD_LAMBDA { return a | b; });
    Cut<Key> found{0, kSize * kCount};
    while (any_crew((open != 0) & (found.count > enough))) {
      const Key bit = highest_bit(open | 1);
      open &= ~bit;
      const u32 count = count_from<kCount>(found.least | bit, key);
      if (count >= rank) found = {found.least | bit, count};
    }
    return found;
  }

 private:
  TENFOLD_INLINE static u32 highest_bit(u32 word) { return 1U << log2_of(word); }
  TENFOLD_INLINE static u64 highest_bit(u64 word) {
    const auto upper = static_cast<u32>(word >> 32);
    return u64{1} << (upper != 0 ? 32 + log2_of(upper) : log2_of(static_cast<u32>(word)));
  }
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
      const auto values = *reinterpret_cast<const Aligned<T, kWarps>*>(share(value));
      value = values.items[0];
      TENFOLD_UNROLL
      for (u32 warp = 1; warp < kWarps; ++warp) value = merge(value, values.items[warp]);
    }
    return value;
  }

  u32 turn_ = 0;
};

}  // namespace tenfold::kernels
