// Means and variances whose elements have weights. A weight of 0 leaves its element out, and one
// that is negative, infinite or NaN makes the result NaN.
#pragma once

#include "math/moments.hpp"

namespace tenfold::math {

/// An element and its weight.
template <class T>
using Weighted = Pair<T, If<Real<T>, T, f64>>;
/// Each part has the element's weight.
struct WeightedComplex {
  Weighted<f64> re;
  Weighted<f64> im;
};

/// The pair as it counts: a bad weight is NaN, and an element without weight is `absent`.
template <class T, Real Weight>
TENFOLD_INLINE Pair<T, Weight> admitted(Pair<T, Weight> x, T absent = T{}) {
  const bool usable = (x.second >= 0) & (x.second < infinity<Weight>());
  return {x.second == 0 ? absent : x.first, usable ? x.second : quiet_nan<Weight>()};
}

/// A weighted mean `R` of each part.
template <class R>
struct MeanByParts : ByParts<R, WeightedComplex> {
  TENFOLD_INLINE static c128 finish(const Pair<typename R::State>& state,
                                    const Arguments& arguments) {
    return {R::finish(state.first, arguments), R::finish(state.second, arguments)};
  }
};

template <class T>
struct WeightedMean;

/// Sums in f64, which holds any product of two f32 exactly.
template <>
struct WeightedMean<f32> : Reducer {
  static constexpr bool kLongLeaves = true;
  using Value = Weighted<f32>;
  struct State {
    f64 sum;
    f64 weight;
  };
  /// It takes bad weights as they are, and leaves them to `close`.
  struct Leaf {
    f64 sum;
    f64 weight;
    f32 lightest;
  };

  TENFOLD_INLINE static State identity() { return {}; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {}; }
  TENFOLD_INLINE static Value neutral() { return {}; }
  TENFOLD_INLINE static void add(Leaf& leaf, Value x, int /*slot*/) {
    const f32 element = x.second == 0 ? 0 : x.first;
    leaf = {fused(f64{element}, f64{x.second}, leaf.sum), leaf.weight + f64{x.second},
            kFromSm80 ? extreme<false>(x.second, leaf.lightest) : lesser(x.second, leaf.lightest)};
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 /*index*/, i64 /*step*/) {
    const bool usable = (leaf.lightest >= 0) & is_finite(leaf.weight);
    return {leaf.sum, usable ? leaf.weight : quiet_nan<f64>()};
  }
  TENFOLD_INLINE static State merge(State a, State b) {
    return {a.sum + b.sum, a.weight + b.weight};
  }
  TENFOLD_INLINE static f64 finish(State state, const Arguments& /*arguments*/) {
    return divide_by_count(state.sum, state.weight);
  }
};

/// As `Mean`, it keeps a second sum on a scale where that does not overflow.
template <>
struct WeightedMean<f64> : Reducer {
  static constexpr f64 kScale = 0x1p-256;
  using Value = Weighted<f64>;
  struct State {
    f64 sum;
    f64 scaled;
    f64 weight;
  };
  using Leaf = State;

  TENFOLD_INLINE static State identity() { return {}; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {}; }
  TENFOLD_INLINE static Value neutral() { return {}; }
  TENFOLD_INLINE static void add(Leaf& leaf, Value given, int /*slot*/) {
    const Pair<f64> x = admitted(given);
    leaf = {fused(x.first, x.second, leaf.sum), fused(x.first * kScale, x.second, leaf.scaled),
            leaf.weight + x.second};
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 /*index*/, i64 /*step*/) { return leaf; }
  TENFOLD_INLINE static State merge(State a, State b) {
    return {a.sum + b.sum, a.scaled + b.scaled, a.weight + b.weight};
  }
  TENFOLD_INLINE static f64 finish(State state, const Arguments& /*arguments*/) {
    const bool fits = is_finite(state.sum);
    const f64 mean = (fits ? state.sum : state.scaled) / state.weight * (fits ? 1 : 1 / kScale);
    return is_finite(state.weight) ? mean : quiet_nan<f64>();
  }
};

template <>
struct WeightedMean<c128> : MeanByParts<WeightedMean<f64>> {};

/// `Moments`, whose count is the sum of the weights. The pivot is a heavy element: a light one may
/// lie any number of standard deviations from the mean.
template <class T>
struct WeightedMoments : Moments<T> {
  static constexpr bool kScansOne = false;
  using Plain = Moments<T>;
  using Value = Weighted<T>;
  using typename Plain::State;
  struct Leaf {
    typename Plain::Leaf moments;
    f64 heaviest;
  };

  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {}; }
  TENFOLD_INLINE static Value neutral() { return {}; }
  TENFOLD_INLINE static void scan(Leaf& leaf, Value given) {
    const Value x = admitted(given);
    bool leads = x.second > leaf.heaviest;
    if constexpr (Real<T>) {
      leaf.moments.largest = larger_exponent(x.first, leaf.moments.largest);
      leads &= is_finite(x.first);
    }
    leaf.moments.pivot = leads ? x.first : leaf.moments.pivot;
    leaf.heaviest = leads ? x.second : leaf.heaviest;
  }
  TENFOLD_INLINE static void add(Leaf& leaf, Value given, int /*slot*/) {
    const Value x = admitted(given);
    const f64 deviation = Plain::from_pivot(leaf.moments, x.first);
    leaf.moments.count += x.second;
    leaf.moments.sum += x.second * deviation;
    leaf.moments.squares = fused(x.second * deviation, deviation, leaf.moments.squares);
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 index, i64 step) {
    return Plain::close(leaf.moments, index, step);
  }
  TENFOLD_INLINE static State merge(State a, State b) {
    const bool turns = b.count > a.count;
    return Plain::merge(turns ? b : a, turns ? a : b);
  }
};

template <>
struct WeightedMoments<c128> : ByParts<WeightedMoments<f64>, WeightedComplex> {
  TENFOLD_INLINE static Pair<f64, c128> finish(const State& state, const Arguments& arguments) {
    return Moments<c128>::finish(state, arguments);
  }
};

}  // namespace tenfold::math
