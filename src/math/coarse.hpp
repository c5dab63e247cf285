// Reducers for results of 16 bits or fewer. Their wide forms convert each element to f64, which is
// slow. These first sketch a leaf in f32, and take the wide way only where that cannot be trusted.
#pragma once

#include "math/norms.hpp"
#include "math/weighted.hpp"

namespace tenfold::math {

/// `Wide`, with its states, but for the leaves that a `Sketch` settles.
template <class Wide, class Sketch>
struct Coarse : Wide {
  using typename Wide::State;
  using typename Wide::Value;
  struct Leaf {
    Sketch sketch;
    typename Wide::Leaf wide;
  };

  TENFOLD_INLINE static Leaf start(const Arguments& arguments) {
    return {{}, Wide::start(arguments)};
  }
  TENFOLD_INLINE static void scan(Leaf& leaf, Value x) {
    if constexpr (Wide::kScans) {
      leaf.sketch.scan(x);
      Wide::scan(leaf.wide, x);
    }
  }
  TENFOLD_INLINE static void sketch(Leaf& leaf, Value x, bool keep) { leaf.sketch.add(x, keep); }
  TENFOLD_INLINE static bool is_settled(const Leaf& leaf) { return leaf.sketch.is_settled(); }
  TENFOLD_INLINE static void add(Leaf& leaf, Value x, int slot) { Wide::add(leaf.wide, x, slot); }
  TENFOLD_INLINE static void add_if(Leaf& leaf, Value x, int slot, bool keep) {
    math::add_if<Wide>(leaf.wide, x, slot, keep);
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 index, i64 step) {
    return is_settled(leaf) ? leaf.sketch.state() : Wide::close(leaf.wide, index, step);
  }
};

struct SquaresSketch {
  f32 sum;
  u32 seen;  ///< The bits of any element, which tell zeros from what underflowed.

  TENFOLD_INLINE void add(f32 x, bool keep) {
    x = keep ? x : 0;
    sum = fused(x, x, sum);
    seen |= bits(x);
  }
  [[nodiscard]] TENFOLD_INLINE bool is_settled() const {
    return is_finite(sum) & ((sum >= 0x1p-100F) | (seen << 1 == 0));
  }
  [[nodiscard]] TENFOLD_INLINE f64 state() const { return sum; }
};

struct MomentsSketch {
  f32 pivot;
  i32 count;
  f32 sum;
  SquaresSketch squares;

  TENFOLD_INLINE void scan(f32 x) { pivot = x; }
  TENFOLD_INLINE void add(f32 x, bool keep) {
    const f32 deviation = keep ? x - pivot : 0;
    count += keep ? 1 : 0;
    sum += deviation;
    squares.add(deviation, true);
  }
  /// An outlying pivot magnifies the squares' error by up to the count, which could show in the
  /// result. Here it may be 16 at most.
  [[nodiscard]] TENFOLD_INLINE bool is_settled() const {
    const f32 most = static_cast<f32>(count) * squares.sum;
    return squares.is_settled() & is_finite(most) & (sum * sum <= 0.9375F * most);
  }
  [[nodiscard]] TENFOLD_INLINE Moments<f32>::State state() const {
    return {pivot, static_cast<f64>(count), sum, squares.sum};
  }
};

struct WeightedSketch {
  f32 sum;
  f32 weight;
  u32 signs;

  TENFOLD_INLINE void add(Weighted<f32> x, bool keep) {
    x = keep ? x : Weighted<f32>{};
    sum = fused(x.first, x.second, sum);
    weight += x.second;
    signs |= bits(x.second);
  }
  /// Underflow costs a sum less than 2^-143, which must not show in its mean.
  [[nodiscard]] TENFOLD_INLINE bool is_settled() const {
    const bool resolves = (magnitude(sum) >= 0x1p-120F) | (weight >= 0x1p-6F) | (weight == 0);
    return resolves & is_finite(sum + weight) & (bit_cast<i32>(signs) >= 0);
  }
  [[nodiscard]] TENFOLD_INLINE WeightedMean<f32>::State state() const { return {sum, weight}; }
};

template <OneOf<f32> T>
using CoarseNorm2 = Coarse<Norm2<T>, SquaresSketch>;
template <OneOf<f32> T>
using CoarseMoments = Coarse<Moments<T>, MomentsSketch>;
template <OneOf<f32> T>
using CoarseWeightedMean = Coarse<WeightedMean<T>, WeightedSketch>;

}  // namespace tenfold::math
