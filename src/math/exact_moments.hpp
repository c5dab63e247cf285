// Variances, 2-norms and weighted means, rounded once. Their states are exact sums of products.
#pragma once

#include "math/long_numbers.hpp"
#include "math/norms.hpp"
#include "math/superaccumulator.hpp"
#include "math/weighted.hpp"

namespace tenfold::math {

/// Makes a sum of R's its own size, and gives that in units of 2^R::kLowest.
template <class R, class Sum>
TENFOLD_INLINE LongNumber<Sum, R::kLimbs> size_of(Sum& sum) {
  R::drop_sign(sum);
  return LongNumber<Sum, R::kLimbs>(sum);
}

/// A sum that the parts of T share, and one for each of them.
template <class T>
struct ExactSums : Reducer {
  static constexpr bool kOrdered = false;
  static constexpr bool kRunning = true;
  using RealSum = ExactSum<Pair<PartOf<T>>>;
  using State = If<Real<T>, Pair<typename RealSum::State>, Triple<typename RealSum::State>>;
  using Leaf = State;

  TENFOLD_INLINE static State identity() { return {}; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {}; }
  TENFOLD_INLINE static State close(const Leaf& leaf, i64 /*index*/, i64 /*step*/) { return leaf; }
  static State merge(State a, const State& b) {
    a.first = RealSum::merge(a.first, b.first);
    a.second = RealSum::merge(a.second, b.second);
    if constexpr (IsComplex<T>) a.third = RealSum::merge(a.third, b.third);
    return a;
  }
};

/// The squares come first, then the elements. Finishes as `Moments` does.
template <class T>
struct ExactMoments : ExactSums<T> {
  using typename ExactSums<T>::RealSum;
  using typename ExactSums<T>::State;
  using Value = T;

  TENFOLD_INLINE static void add(auto& sums, T x, int /*slot*/) {
    if constexpr (Real<T>) {
      add_part(sums.first, sums.second, x);
    } else {
      add_part(sums.first, sums.second, x.re);
      add_part(sums.first, sums.third, x.im);
    }
  }
  static auto finish(State sums, const Arguments& arguments) {
    return finish_in_place(sums, arguments);
  }
  TENFOLD_INLINE static auto finish_in_place(auto& sums, const Arguments& arguments) {
    const i64 count = sums.second.terms();
    // The mean comes first, as the variance drops the sums' signs.
    const auto mean = [&](auto& sum) TENFOLD_LAMBDA {
      return arguments.averages ? RealSum::finish_in_place(sum, arguments) : 0;
    };
    if constexpr (Real<T>) {
      const f64 average = mean(sums.second);
      return Pair<f64>{spread(arguments, count, sums.first, sums.second), average};
    } else {
      const c128 average{mean(sums.second), mean(sums.third)};
      return Pair<f64, c128>{spread(arguments, count, sums.first, sums.second, sums.third),
                             average};
    }
  }

 private:
  TENFOLD_INLINE static void add_part(auto& squares, auto& sum, PartOf<T> x) {
    RealSum::add(squares, {x, x}, 0);
    RealSum::add(sum, {x, 1}, 0);
  }
  /// (n * squares - sum^2) / (n * n - n * correction), or its root.
  TENFOLD_OUT_OF_LINE static f64 spread(const Arguments& arguments, i64 count, auto& squares,
                                        auto&... parts) {
    const f64 correction = arguments.parameter;
    if (!RealSum::is_finite_sum(squares) || count <= 0 || correction == infinity<f64>())
      return quiet_nan<f64>();
    if (!is_finite(correction)) return 0;
    const ShortNumber n = ShortNumber::of(count);
    const ShortNumber less = ShortNumber::size_of(correction);
    const i64 sign = correction < 0 ? -1 : 1;
    const Scaled divisor = total_of(product_of(n, n), product_of(n, less, -sign));
    if (divisor.fraction <= 0) return quiet_nan<f64>();

    const ShortNumber scaled_n = ShortNumber::of(count, -RealSum::kLowest);
    const auto rounded = [&](const auto& q, const auto&... s) TENFOLD_LAMBDA {
      const auto excess = [&](const ShortNumber& guess) TENFOLD_LAMBDA {
        const ShortNumber share = guess * n;
        return total_of(product_of(scaled_n, q), product_of(s, s, -1)..., product_of(share, n, -1),
                        product_of(share, less, sign));
      };
      return round_quotient(excess, divisor, 2 * RealSum::kLowest, arguments.roots,
                            arguments.format);
    };
    return rounded(size_of<RealSum>(squares), size_of<RealSum>(parts)...);
  }
};

template <class T>
struct ExactNorm : ExactSum<Pair<PartOf<T>>> {
  using RealSum = ExactSum<Pair<PartOf<T>>>;
  using Value = T;

  TENFOLD_INLINE static void add(auto& sum, T x, int slot) {
    for_each_part(x, [&](PartOf<T> part) TENFOLD_LAMBDA { RealSum::add(sum, {part, part}, slot); });
  }
  static f64 finish(typename RealSum::State sum, const Arguments& arguments) {
    return finish_in_place(sum, arguments);
  }
  TENFOLD_OUT_OF_LINE static f64 finish_in_place(auto& sum, const Arguments& arguments) {
    if (!RealSum::is_finite_sum(sum)) return RealSum::special_value(sum);
    const auto squares = size_of<RealSum>(sum);
    const ShortNumber one = ShortNumber::of(1);
    const auto excess = [&](const ShortNumber& guess) TENFOLD_LAMBDA {
      return total_of(product_of(one, squares), product_of(guess, one, -1));
    };
    return round_quotient(excess, {1, 0}, RealSum::kLowest, true, arguments.format);
  }
};

/// The weights come first, then their products with the elements.
template <class T>
struct ExactWeightedMean : ExactSums<T> {
  using typename ExactSums<T>::RealSum;
  using typename ExactSums<T>::State;
  using Value = If<Real<T>, Weighted<T>, WeightedComplex>;

  TENFOLD_INLINE static void add(auto& sums, Value x, int slot) {
    const auto add_part = [&](auto& sum, Pair<PartOf<T>> part) TENFOLD_LAMBDA {
      part = admitted(part);
      if (part.second != 0) RealSum::add(sum, part, slot);
    };
    if constexpr (Real<T>) {
      add_part(sums.first, {1, x.second});
      add_part(sums.second, x);
    } else {
      add_part(sums.first, {1, x.re.second});
      add_part(sums.second, x.re);
      add_part(sums.third, x.im);
    }
  }
  static auto finish(State sums, const Arguments& arguments) {
    return finish_in_place(sums, arguments);
  }
  TENFOLD_INLINE static auto finish_in_place(auto& sums, const Arguments& arguments) {
    const f64 first = quotient(sums.second, sums.first, arguments.format);
    if constexpr (Real<T>) {
      return first;
    } else {
      return c128{first, quotient(sums.third, sums.first, arguments.format)};
    }
  }

 private:
  TENFOLD_OUT_OF_LINE static f64 quotient(auto& sum, auto& weights, Format format) {
    const ShortNumber one = ShortNumber::of(1);
    const auto weight = size_of<RealSum>(weights);
    const Scaled divisor = total_of(product_of(one, weight));
    if (divisor.fraction == 0) return quiet_nan<f64>();
    if (!RealSum::is_finite_sum(sum)) return RealSum::special_value(sum);
    const bool negative = RealSum::drop_sign(sum) || (sum.flags & RealSum::kNotMinusZero) == 0;
    const auto dividend = size_of<RealSum>(sum);
    const auto excess = [&](const ShortNumber& guess) TENFOLD_LAMBDA {
      return total_of(product_of(one, dividend), product_of(guess, weight, -1));
    };
    const f64 size = round_quotient(excess, divisor, 0, false, format);
    return negative ? -size : size;
  }
};

}  // namespace tenfold::math
