// Variance and mean. Deviations are taken from a pivot that is one of the elements, so the
// error does not grow with the data's offset and constant data gives exactly 0.
#pragma once

#include "math/functions.hpp"
#include "math/reducer.hpp"

namespace tenfold::math {

/// A variance from a sum of squared deviations; NaN unless the count exceeds the correction.
TENFOLD_INLINE f64 variance(f64 squares, f64 count, const Arguments& arguments) {
  const bool defined = (count > arguments.parameter) & (count > 0);
  const f64 freedom = count - arguments.parameter;
  return defined ? divide_by_count(larger(0.0, squares), freedom) : quiet_nan<f64>();
}

/// `x` is 0 if `count` is.
TENFOLD_INLINE f64 divide_or_zero(f64 x, f64 count) {
  return divide_by_count(x, larger(count, 0x1p-1022));
}

/// Finishes as (variance or standard deviation, mean).
template <class T>
struct Moments;

/// Plain sums in f64. Its range holds any square of an f32, and its 29 spare bits absorb the
/// final cancellation, which is at most a factor of the count. Merging needs no division.
template <>
struct Moments<f32> : Reducer {
  static constexpr bool kScans = true;
  static constexpr bool kScansOne = true;
  static constexpr bool kLongLeaves = true;
  using Value = f32;
  struct State {
    f64 pivot;
    f64 count;
    f64 sum;
    f64 squares;
  };
  struct Leaf {
    If<kOnGpu, f32, f64> pivot;
    i32 count;
    f64 sum;
    f64 squares;
  };

  TENFOLD_INLINE static State identity() { return {}; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {}; }
  /// The pivot is that element, or 0 if that is not finite: an infinity must reach the mean.
  TENFOLD_INLINE static void scan(Leaf& leaf, f32 x) { leaf.pivot = is_finite(x) ? x : 0.0F; }
  TENFOLD_INLINE static void add(Leaf& leaf, f32 x, int slot) { add_if(leaf, x, slot, true); }
  TENFOLD_INLINE static void add_if(Leaf& leaf, f32 x, int /*slot*/, bool keep) {
    const f64 deviation = f64{keep ? x : leaf.pivot} - f64{leaf.pivot};
    leaf.count = kOnGpu ? gpu::add_if(leaf.count, 1, keep) : leaf.count + (keep ? 1 : 0);
    leaf.sum += deviation;
    leaf.squares = fused(deviation, deviation, leaf.squares);
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 /*index*/, i64 /*step*/) {
    return {leaf.pivot, static_cast<f64>(leaf.count), leaf.sum, leaf.squares};
  }
  TENFOLD_INLINE static State merge(State a, State b) {
    const f64 pivot = a.count == 0 ? b.pivot : a.pivot;
    const f64 gap = b.pivot - pivot;
    const f64 moved = fused(b.count, gap, b.sum);
    return {pivot, a.count + b.count, a.sum + moved,
            a.squares + fused(gap, b.sum + moved, b.squares)};
  }
  TENFOLD_INLINE static Pair<f64> finish(State state, const Arguments& arguments) {
    const f64 offset = divide_by_count(state.sum, state.count);
    const f64 result = variance(fused(-offset, state.sum, state.squares), state.count, arguments);
    return {arguments.roots ? coarse_root(result) : result, state.pivot + offset};
  }
};

/// Chan's merge of means and squared deviations, in units of a power of two near the largest
/// element so that no square overflows or underflows.
template <>
struct Moments<f64> : Reducer {
  static constexpr bool kScans = true;
  using Value = f64;
  struct Leaf {
    f64 largest;
    f64 pivot;
    f64 count;
    f64 sum;
    f64 squares;
  };
  struct State {
    i64 exponent;
    f64 pivot;
    f64 count;
    f64 offset;  ///< The mean less the pivot.
    f64 squares;
  };

  TENFOLD_INLINE static State identity() { return {-1023, 0, 0, 0, 0}; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {}; }
  TENFOLD_INLINE static void scan(Leaf& leaf, f64 x) {
    leaf.largest = larger_exponent(x, leaf.largest);
    leaf.pivot = is_finite(x) ? x : leaf.pivot;
    leaf.count += 1;
  }
  TENFOLD_INLINE static f64 from_pivot(const Leaf& leaf, f64 x) {
    const f64 unit = power_of_two(-exponent(leaf));
    return fused(x, unit, -leaf.pivot * unit);
  }
  TENFOLD_INLINE static void add(Leaf& leaf, f64 x, int /*slot*/) {
    const f64 deviation = from_pivot(leaf, x);
    leaf.sum += deviation;
    leaf.squares = fused(deviation, deviation, leaf.squares);
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 /*index*/, i64 /*step*/) {
    const f64 offset = divide_or_zero(leaf.sum, leaf.count);
    return {exponent(leaf), leaf.pivot * power_of_two(-exponent(leaf)), leaf.count, offset,
            fused(-offset, leaf.sum, leaf.squares)};
  }
  TENFOLD_INLINE static State merge(State a, State b) {
    const Exponent common = larger(exponent(a), exponent(b));
    a = rescale(a, common);
    b = rescale(b, common);
    const f64 pivot = a.count == 0 ? b.pivot : a.pivot;
    const f64 count = a.count + b.count;
    const f64 share = divide_or_zero(b.count, count);
    const f64 gap = (b.pivot - pivot) + (b.offset - a.offset);
    const f64 offset = is_finite(gap) ? fused(gap, share, a.offset) : a.offset + b.offset;
    return {common, pivot, count, offset, fused(gap * gap, a.count * share, a.squares + b.squares)};
  }
  TENFOLD_INLINE static Pair<f64> finish(State state, const Arguments& arguments) {
    const f64 result = variance(state.squares, state.count, arguments);
    const f64 mean = state.count == 0 ? quiet_nan<f64>() : state.pivot + state.offset;
    return {arguments.roots ? scale(fn::sqrt(result), state.exponent)
                            : scale(result, 2 * state.exponent),
            scale(mean, state.exponent)};
  }

 private:
  TENFOLD_INLINE static Exponent exponent(const Leaf& leaf) {
    return lesser<Exponent>(exponent_of(leaf.largest), 1022);
  }
  TENFOLD_INLINE static Exponent exponent(const State& state) {
    return static_cast<Exponent>(state.exponent);
  }
  TENFOLD_INLINE static State rescale(State state, Exponent common) {
    const f64 factor = power_of_two(exponent(state) - common);
    return {common, state.pivot * factor, state.count, state.offset * factor,
            state.squares * factor * factor};
  }
};

/// Chan's merge again. An f64 cannot hold every 64-bit integer, so these are subtracted first.
template <Integer T>
struct Moments<T> : Reducer {
  static constexpr bool kScans = true;
  static constexpr bool kScansOne = true;
  using Value = T;
  struct Leaf {
    T pivot;
    f64 count;
    f64 sum;
    f64 squares;
  };
  struct State {
    T pivot;
    f64 count;
    f64 offset;  ///< The mean less the pivot.
    f64 squares;
  };

  TENFOLD_INLINE static State identity() { return {}; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {}; }
  TENFOLD_INLINE static void scan(Leaf& leaf, T x) { leaf.pivot = x; }
  TENFOLD_INLINE static f64 from_pivot(const Leaf& leaf, T x) { return difference(x, leaf.pivot); }
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int /*slot*/) {
    const f64 deviation = from_pivot(leaf, x);
    leaf.count += 1;
    leaf.sum += deviation;
    leaf.squares = fused(deviation, deviation, leaf.squares);
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 /*index*/, i64 /*step*/) {
    const f64 offset = divide_or_zero(leaf.sum, leaf.count);
    return {leaf.pivot, leaf.count, offset, fused(-offset, leaf.sum, leaf.squares)};
  }
  TENFOLD_INLINE static State merge(State a, State b) {
    const T pivot = a.count == 0 ? b.pivot : a.pivot;
    const f64 count = a.count + b.count;
    const f64 share = divide_or_zero(b.count, count);
    const f64 gap = difference(b.pivot, pivot) + (b.offset - a.offset);
    return {pivot, count, fused(gap, share, a.offset),
            fused(gap * gap, a.count * share, a.squares + b.squares)};
  }
  TENFOLD_INLINE static Pair<f64> finish(State state, const Arguments& arguments) {
    const f64 result = variance(state.squares, state.count, arguments);
    return {arguments.roots ? fn::sqrt(result) : result,
            state.count == 0 ? quiet_nan<f64>() : static_cast<f64>(state.pivot) + state.offset};
  }

 private:
  /// a - b, rounded once. It may not fit in T.
  TENFOLD_INLINE static f64 difference(T a, T b) {
    const auto size = static_cast<f64>(bits(larger(a, b)) - bits(lesser(a, b)));
    return a < b ? -size : size;
  }
};

/// Exact sums of fewer than 2^31 integers of at most 16 bits, and of their squares.
template <class T>
struct WholeMoments : Reducer {
  static constexpr bool kOrdered = false;
  static constexpr bool kLongLeaves = true;
  using Value = T;
  struct State {
    i64 squares;
    i64 sum;
    i64 count;
  };
  struct Leaf {
    If<sizeof(T) == 1, i32, i64> squares;
    If<sizeof(T) == 1, i16, T> sum;
    If<sizeof(T) == 1, u8, T> count;
  };

  TENFOLD_INLINE static State identity() { return {}; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {}; }
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int /*slot*/) {
    leaf.squares += static_cast<If<sizeof(T) == 1, u16, i64>>(decltype(leaf.squares){x} * x);
    leaf.sum += x;
    ++leaf.count;
  }
  TENFOLD_INLINE static void add_if(Leaf& leaf, T x, int slot, bool keep)
    requires(!kOnGpu)
  {
    add(leaf, keep ? x : 0, slot);
    leaf.count -= keep ? 0 : 1;
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 /*index*/, i64 /*step*/) {
    return {leaf.squares, leaf.sum, leaf.count};
  }
  TENFOLD_INLINE static State merge(State a, State b) {
    return {a.squares + b.squares, a.sum + b.sum, a.count + b.count};
  }
  /// The sums move exactly to the integer nearest the mean, after which little can cancel.
  TENFOLD_INLINE static Pair<f64> finish(State state, const Arguments& arguments) {
    const auto count = static_cast<f64>(state.count);
    const f64 mean = divide_by_count(static_cast<f64>(state.sum), count);
    const i64 pivot = state.count == 0 ? 0 : static_cast<i64>(fn::rint(mean));
    const i64 rest = state.sum - pivot * state.count;
    const auto squares = static_cast<f64>(state.squares - pivot * (state.sum + rest));
    const auto sum = static_cast<f64>(rest);
    const f64 result =
        variance(fused(-divide_by_count(sum, count), sum, squares), count, arguments);
    return {arguments.roots ? fn::sqrt(result) : result, mean};
  }
};

template <IsComplex T>
struct Moments<T> : ByParts<Moments<typename T::Part>, T> {
  using Part = Moments<typename T::Part>;

  TENFOLD_INLINE static Pair<f64, c128> finish(const Pair<typename Part::State>& state,
                                               const Arguments& arguments) {
    const Pair<f64> re = Part::finish(state.first, arguments);
    const Pair<f64> im = Part::finish(state.second, arguments);
    const f64 sum = re.first + im.first;
    return {arguments.roots && sum == sum ? fn::hypot(re.first, im.first) : sum,
            {re.second, im.second}};
  }
};

}  // namespace tenfold::math
