// What selection and scans compute, on every back end.
#pragma once

#include "math/reducer.hpp"

namespace tenfold::math {

/// Unsigned *keys* that order values, with the larger key for the value that selection wants first.
/// NaN ranks above +inf, and the zeros tie. No float has the key 0, which stands for an element
/// that is left out. A narrow float's key has the trailing zeros of its value.
template <class T, bool kLargest>
struct Keys {
  using Value = T;
  using Key = Bits<T>;
  static constexpr Key kHalf = Key{1} << (8 * sizeof(T) - 1);

  TENFOLD_INLINE static Key of(T x) {
    if constexpr (Real<T>) {
      const Key size = bits(x != x ? quiet_nan<T>() : magnitude(x));
      return (x < 0) == kLargest ? kHalf - size : kHalf + size;
    } else {
      return bits(x) ^ kFlipped;
    }
  }
  /// With +0 for either zero.
  TENFOLD_INLINE static T value(Key key) {
    if constexpr (Real<T>) {
      const Key rising = kLargest ? key : 0 - key;
      return bit_cast<T>(rising >= kHalf ? rising - kHalf : 0 - rising);
    } else {
      return bit_cast<T>(static_cast<Key>(key ^ kFlipped));
    }
  }

 private:
  static constexpr Key kFlipped = (Signed<T> ? kHalf : 0) ^ (kLargest ? 0 : ~Key{0});
};

/// Quantiles count from the smallest value. Only floats may be left out.
template <class T>
struct QuantileKeys : Keys<T, false> {
  /// The keys below this one are NaN's, or 0.
  TENFOLD_INLINE static Bits<T> least_number() { return Keys<T, false>::of(highest<T>()); }
};

/// In the order of `tenfold::Interpolation`.
enum class Method { linear, lower, higher, nearest, midpoint };

/// A quantile lies `weight` of the way from the element of this rank, counted from 1, to the next.
struct Place {
  u64 rank;
  f64 weight;

  TENFOLD_INLINE static Place of(f64 q, u64 count, Method method) {
    const u64 last = larger<u64>(count, 1) - 1;
    const f64 index = static_cast<f64>(last) * q;
    const u64 below = lesser(static_cast<u64>(index), last);
    const f64 rest = below < last ? index - static_cast<f64>(below) : 0;
    if (method == Method::linear) return {below + 1, rest};
    if (method == Method::midpoint) return {below + 1, rest > 0 ? 0.5 : 0};
    const bool nearer = rest > 0.5 || (rest == 0.5 && below % 2 == 1);
    const bool rises = method == Method::higher ? rest > 0 : method == Method::nearest && nearer;
    return {below + (rises ? 2 : 1), 0};
  }
};

/// The number `weight` of the way from `low` up to `high`. Beside an infinity it is the limit.
TENFOLD_INLINE f64 interpolate(f64 low, f64 high, f64 weight) {
  if (weight == 0 || low == high) return low;
  if (!is_finite(low) || !is_finite(high)) return low + high;
  // Halving is exact wherever a sum or a difference would overflow.
  const f64 scale = is_finite(magnitude(low) + magnitude(high)) ? 1 : 2;
  low /= scale;
  high /= scale;
  if (weight == 0.5) return (low + high) * (scale / 2);
  const f64 span = high - low;
  return scale * (weight < 0.5 ? low + span * weight : high - span * (1 - weight));
}

/// A quantile from the keys at its place and after it. `Result` is f64, or else an integer `T`.
template <class Result, class T>
TENFOLD_INLINE Result quantile_of(Pair<Bits<T>> keys, f64 weight, bool defined) {
  const T low = QuantileKeys<T>::value(keys.first);
  if constexpr (Real<Result>) {
    const auto high = static_cast<f64>(QuantileKeys<T>::value(keys.second));
    return defined ? interpolate(static_cast<f64>(low), high, weight) : quiet_nan<f64>();
  } else {
    return low;
  }
}

/// The state of one element of a scan.
template <class R>
TENFOLD_INLINE typename R::State state_of(typename R::Value x, bool keep) {
  typename R::Leaf leaf = R::start({});
  add_if<R>(leaf, x, 0, keep);
  return R::close(leaf, 0, 0);
}

}  // namespace tenfold::math
