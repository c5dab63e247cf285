// log(sum(exp(x))) in one pass, with one exponential for each element.
#pragma once

#include "math/functions.hpp"
#include "math/reducer.hpp"

namespace tenfold::math {

/// The sum is exp(largest) * (1 + rest). Keeping the 1 apart lets a tiny rest reach `log1p`.
template <Real T, bool kCoarse = false>
struct LogSumExp : Reducer {
  static constexpr bool kScans = true;
  using Value = T;
  struct Leaf {
    T largest;
    T below;
    If<kOnGpu && sizeof(T) == 8, i32, T> ties;
  };
  struct State {
    T largest;
    T rest;
  };

  TENFOLD_INLINE static State identity() { return {lowest<T>(), 0}; }
  /// Only a leaf of nothing else counts it, and that leaf has no weight in a merge.
  TENFOLD_INLINE static T neutral()
    requires(kOnGpu)
  {
    return lowest<T>();
  }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {lowest<T>(), 0, 0}; }
  TENFOLD_INLINE static void scan(Leaf& leaf, T x) { leaf.largest = maximum(leaf.largest, x); }
  /// Elements equal to the largest are counted, which also keeps inf - inf out of the sum.
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int /*slot*/) {
    const T term = exp(x - leaf.largest);
    const bool below = x != leaf.largest;
    if constexpr (kOnGpu) {
      leaf.below = below ? leaf.below + term : leaf.below;
      leaf.ties = below ? leaf.ties : leaf.ties + 1;
    } else {  // A vector takes fewer steps to clear than to blend.
      leaf.below += below ? term : 0;
      leaf.ties += below ? T{0} : T{1};
    }
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 /*index*/, i64 /*step*/) {
    return {leaf.largest,
            leaf.below + static_cast<T>(larger<decltype(Leaf::ties)>(leaf.ties - 1, 0))};
  }
  TENFOLD_INLINE static State merge(State a, State b) {
    const bool swap = a.largest < b.largest;
    const T gap = -magnitude(a.largest - b.largest);
    const T weight = gap == gap ? exp(gap) : 0;
    return {maximum(a.largest, b.largest),
            fused(1 + (swap ? a.rest : b.rest), weight, swap ? b.rest : a.rest)};
  }
  TENFOLD_INLINE static T finish(State state, const Arguments& /*arguments*/) {
    return state.largest + fn::log1p(state.rest);
  }

 private:
  /// A plain one skips a NaN, which `add` puts in the sum. `extreme` can be one instruction too.
  TENFOLD_INLINE static T maximum(T so_far, T x) {
    return kFromSm80 && kSame<T, f32> ? extreme<true>(so_far, x) : larger(x, so_far);
  }
  TENFOLD_INLINE static T exp(T x) {
    if constexpr (kCoarse) {
      return coarse_exponential(x);
    } else {
      return decay(x);
    }
  }
};

/// For results of 16 bits or fewer.
template <Real T>
using CoarseLogSumExp = LogSumExp<T, true>;

/// Finishes as (largest, rest). Their logsumexp would round away what a softmax needs.
template <Real T, bool kCoarse = false>
struct SoftmaxTerms : LogSumExp<T, kCoarse> {
  static constexpr bool kPads = true;

  TENFOLD_INLINE static Pair<T> finish(typename LogSumExp<T, kCoarse>::State state,
                                       const Arguments& /*arguments*/) {
    return {state.largest, state.rest};
  }
};
template <Real T>
using CoarseSoftmaxTerms = SoftmaxTerms<T, true>;

}  // namespace tenfold::math
