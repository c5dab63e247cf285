// Sums of floats, integers and field elements.
#pragma once

#include "math/reducer.hpp"

namespace tenfold::math {

/// Starting each leaf from +0 keeps -0 out of every state, so trailing zeros change no bit.
template <class T>
struct Sum : Monoid<Sum<T>, T> {
  static constexpr bool kPads = true;

  TENFOLD_INLINE static T identity() { return {}; }
  TENFOLD_INLINE static T neutral()
    requires(!kOnGpu)
  {
    return {};
  }
  TENFOLD_INLINE static T merge(T a, T b) { return a + b; }
};

/// Wraps at 64 bits. A leaf of narrow integers fits a narrower, faster sum.
template <Integer T>
struct Sum<T> : Reducer {
  static constexpr bool kOrdered = false;
  static constexpr bool kLongLeaves = true;
  using Value = T;
  using Leaf = If<sizeof(T) == 1 && !kOnGpu, i16, If<sizeof(T) <= 2, i32, u64>>;
  using State = u64;

  TENFOLD_INLINE static State identity() { return 0; }
  TENFOLD_INLINE static T neutral()
    requires(!kOnGpu)
  {
    return 0;
  }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return 0; }
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int /*slot*/) {
    leaf = static_cast<Leaf>(leaf + x);
  }
  TENFOLD_INLINE static void add_if(Leaf& leaf, T x, int /*slot*/, bool keep)
    requires(kOnGpu && sizeof(T) <= 2)
  {
    leaf = gpu::add_if(leaf, x, keep);
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 /*index*/, i64 /*step*/) {
    return static_cast<State>(leaf);
  }
  TENFOLD_INLINE static State merge(State a, State b) { return a + b; }
  TENFOLD_INLINE static auto finish(State state, const Arguments& /*arguments*/) {
    return static_cast<If<Signed<T>, i64, u64>>(state);
  }
};

/// Counts the true ones as they are stored: on a CPU, a byte to a lane.
template <OneOf<b8> T>
struct Sum<T> : Sum<u8> {
  static_assert(kLongLeaf < 256);
  using Value = T;
  using Leaf = If<kOnGpu, i32, u8>;

  TENFOLD_INLINE static T neutral() { return {}; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return 0; }
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int /*slot*/) { leaf += lesser<u8>(bits(x), 1); }
  TENFOLD_INLINE static void add_if(Leaf& leaf, T x, int /*slot*/, bool keep)
    requires(kOnGpu)
  {
    leaf = gpu::add_if(leaf, 1, keep & is_true(x));
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 /*index*/, i64 /*step*/) { return leaf; }
};

/// For means of integers under a mask. Finishes as (sum, count).
template <class T>
using CountedSum = Both<Sum<T>, Count<T>>;

/// Adds the stored words of a leaf as plain integers, 32 bits at a time, and reduces them once.
template <Field T>
struct Sum<T> : Reducer {
  static constexpr bool kOrdered = false;
  static constexpr bool kLongLeaves = true;
  static constexpr int kWords = sizeof(T) / 4;
  using Prime = typename T::Prime;
  using Value = T;
  using Leaf = Array<u64, kWords>;
  using State = T;

  TENFOLD_INLINE static State identity() { return {}; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {}; }
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int /*slot*/) {
    const auto words = bit_cast<Array<u32, kWords>>(x);
    for (int i = 0; i < kWords; ++i) leaf[i] += words[i];
  }
  TENFOLD_INLINE static State close(const Leaf& leaf, i64 /*index*/, i64 /*step*/) {
    Array<Prime, T::kDegree> terms;
    for (int i = 0; i < T::kDegree; ++i) {
      if constexpr (sizeof(Prime) == 4) {
        terms[i] = remainder(leaf[i]);
      } else {
        const u64 upper = leaf[2 * i + 1] + (leaf[2 * i] >> 32);
        terms[i] = Prime::from_sum((upper << 32) | (leaf[2 * i] & 0xffffffff), upper >> 32);
      }
    }
    return bit_cast<T>(terms);
  }
  TENFOLD_INLINE static State merge(State a, State b) { return a + b; }
  TENFOLD_INLINE static T finish(State state, const Arguments& /*arguments*/) { return state; }

 private:
  /// Of a leaf's words, for a prime of 31 bits. The quotient is at most 1 too small.
  TENFOLD_INLINE static Prime remainder(u64 words) {
    constexpr u64 kReciprocal = (u64{1} << 62) / Prime::kPrime;
    const auto share = static_cast<u32>(words / kLongLeaf);
    const auto quotient = static_cast<u32>(share * kReciprocal / ((u64{1} << 62) / kLongLeaf));
    const u32 rest = static_cast<u32>(words) - quotient * Prime::kPrime;
    return {lesser(rest, rest - Prime::kPrime)};
  }
};

}  // namespace tenfold::math
