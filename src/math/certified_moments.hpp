// The fast passes of exact_moments.hpp: they prove a result's rounding, or admit that they cannot.
#pragma once

#include "math/estimate.hpp"
#include "math/norms.hpp"
#include "math/weighted.hpp"

namespace tenfold::math {

/// Terms of f32, or their products, need a head only between leaves. Where a variance cancels most,
/// the elements lie close together, and a leaf's sums then round little or not at all.
template <OneOf<f32, Pair<f32>> T>
struct HeadedSum<T> : HeadedSum<f64> {
  using Value = T;
  using Leaf = If<Real<T>, CertifiedSum<f32>::Leaf, Enclosure>;

  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {}; }
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int /*slot*/) {
    if constexpr (Real<T>) {
      add_term(leaf, x);
    } else {
      leaf.add(f64{x.first} * f64{x.second});
    }
  }
  TENFOLD_INLINE static Headed close(Leaf leaf, i64 /*index*/, i64 /*step*/) {
    const Enclosure sum = enclosure_of(leaf);
    return {sum.estimate(), sum.doubt()};
  }
};

/// The sum of some numbers, and that of their products with others.
template <Real T>
struct TermsAndProducts : Both<HeadedSum<T>, HeadedSum<Pair<T>>> {
  using typename Both<HeadedSum<T>, HeadedSum<Pair<T>>>::Leaf;

  TENFOLD_INLINE static void scan(Leaf& /*leaf*/, auto /*x*/) {}
  static void add_if() = delete;  // What derives from this has a `neutral` instead.
  TENFOLD_INLINE static void add_pair(Leaf& leaf, T term, T factor) {
    HeadedSum<T>::add(leaf.first, term, 0);
    HeadedSum<Pair<T>>::add(leaf.second, {term, factor}, 0);
  }
};

template <Real T>
struct TermsAndSquares : TermsAndProducts<T> {
  TENFOLD_INLINE static T neutral() { return -0.0; }
  TENFOLD_INLINE static void add(typename TermsAndProducts<T>::Leaf& leaf, T x, int /*slot*/) {
    TermsAndProducts<T>::add_pair(leaf, x, x);
  }
};

/// Finishes as `Moments` does. The first result is undecided if either is.
template <class T>
struct CertifiedMoments
    : Both<If<Real<T>, TermsAndSquares<PartOf<T>>, ByParts<TermsAndSquares<f64>, T>>, Count<T>> {
  using Sums = Pair<Headed>;

  TENFOLD_INLINE static Pair<f64> finish(const Pair<Sums, i64>& state, const Arguments& arguments) {
    const f64 average = mean(state.first, state.second, arguments);
    return {is_undecided(average) ? undecided() : spread(arguments, state.second, state.first),
            average};
  }
  TENFOLD_INLINE static Pair<f64, c128> finish(const Pair<Pair<Sums>, i64>& state,
                                               const Arguments& arguments) {
    const Pair<Sums>& parts = state.first;
    const c128 average{mean(parts.first, state.second, arguments),
                       mean(parts.second, state.second, arguments)};
    return {is_undecided(average) ? undecided()
                                  : spread(arguments, state.second, parts.first, parts.second),
            average};
  }

 private:
  TENFOLD_INLINE static f64 mean(const Sums& sums, i64 count, Arguments arguments) {
    arguments.count = count;
    return arguments.averages ? CertifiedSum<f64>::finish(sums.first, arguments) : 0;
  }
  /// (n * squares - sum^2) / (n * (n - correction)), or its root.
  template <class... Parts>
  TENFOLD_INLINE static f64 spread(const Arguments& arguments, i64 count, const Parts&... parts) {
    const Estimate n{static_cast<f64>(count)};
    const auto deviations = [&](const Sums& sums) TENFOLD_LAMBDA {
      const Estimate sum = Estimate::of(sums.first);
      return n * Estimate::of(sums.second) - sum * sum;
    };
    const Estimate result = (deviations(parts) + ...) / (n * (n - Estimate{arguments.parameter}));
    const f64 rounded = (arguments.roots ? root_of(result) : result).rounded(arguments.format);
    const bool finite = kOnGpu || (is_finite(parts.first.head) & ...);
    const bool defined = finite & (count > 0) & (n.head > arguments.parameter);
    return count >> 53 != 0 ? undecided() : defined ? rounded : quiet_nan<f64>();
  }
};

template <class T>
struct CertifiedNorm : HeadedSum<Pair<f64>> {
  using Value = T;

  TENFOLD_INLINE static T neutral() { return {}; }
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int slot) {
    for_each_part(x, [&](f64 part) TENFOLD_LAMBDA { HeadedSum::add(leaf, {part, part}, slot); });
  }
  TENFOLD_INLINE static f64 finish(Headed sum, const Arguments& arguments) {
    const f64 result = root_of(Estimate::of(sum)).rounded(arguments.format);
    return kOnGpu || is_finite(sum.head) ? result : canonical(sum.head);
  }
};

/// Squares of f32 cannot cancel, so a CPU's leaf is the default mode's, with a bound that holds for
/// any. A GPU's stays a point while it is exact: short rows of narrow floats have ties, and too
/// many undecided outputs would send all to the second pass.
template <OneOf<f32, c64> T>
struct CertifiedNorm<T> : WholeNorm<T, 2> {
  static constexpr bool kOrdered = false;
  static constexpr bool kTentative = true;
  using Leaf = If<kOnGpu, Interval, f64>;
  using State = Enclosure;

  TENFOLD_INLINE static State identity() { return {}; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {}; }
  TENFOLD_INLINE static void add(auto& leaf, T x, int slot) {
    if constexpr (kOnGpu) {
      for_each_part(x, [&](f32 part) TENFOLD_LAMBDA { leaf.add(f64{part} * f64{part}); });
    } else {
      WholeNorm<T, 2>::add(leaf, x, slot);
    }
  }
  /// Each of a CPU's 2^8 additions at most errs by 2^-53 of the sum.
  TENFOLD_INLINE static State close(auto leaf, i64 /*index*/, i64 /*step*/) {
    static_assert(kLongLeaf == 1 << 7);
    if constexpr (kOnGpu) {
      return leaf;
    } else {
      return {leaf, leaf * 0x1.1p-45};
    }
  }
  TENFOLD_INLINE static State merge(State a, State b) {
    a.add(b);
    return a;
  }
  TENFOLD_INLINE static f64 finish(State sum, const Arguments& arguments) {
    const auto root = [&](f64 end) TENFOLD_LAMBDA {
      const f64 nearest = TENFOLD_LIBM(sqrt)(magnitude(end));
      return round_pair({nearest, fused(-nearest, nearest, magnitude(end))}, arguments.format);
    };
    const f64 high = root(sum.template bound<true>());
    const f64 result = root(sum.template bound<false>()) == high ? high : undecided();
    return is_finite(sum.estimate()) ? result : canonical(sum.estimate());
  }
};

template <class T>
struct CertifiedWeightedMean : TermsAndProducts<T> {
  using Value = Weighted<T>;

  TENFOLD_INLINE static Value neutral() { return {}; }
  TENFOLD_INLINE static void add(typename TermsAndProducts<T>::Leaf& leaf, Value given,
                                 int /*slot*/) {
    const Value x = admitted(given, T{-0.0});
    TermsAndProducts<T>::add_pair(leaf, magnitude(x.second), x.first);
  }
  TENFOLD_INLINE static f64 finish(const Pair<Headed>& sums, const Arguments& arguments) {
    const Estimate weight = Estimate::of(sums.first);
    const Estimate sum = Estimate::of(sums.second);
    // The second pass gives a zero its sign.
    const bool may_be_minus_zero = bits(sums.second.head) == bits(-0.0);
    const f64 result = may_be_minus_zero ? undecided() : (sum / weight).rounded(arguments.format);
    const f64 special = weight.is_zero() ? quiet_nan<f64>() : canonical(sums.second.head);
    return !kOnGpu && (weight.is_zero() | !is_finite(sums.second.head)) ? special : result;
  }
};

template <>
struct CertifiedWeightedMean<c128> : MeanByParts<CertifiedWeightedMean<f64>> {};

}  // namespace tenfold::math
