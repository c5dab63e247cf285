// What an operation is, to every kernel family on every back end.
//
// A kernel cuts the reduced elements into leaves of at most `kMaxLeaf`, turns each leaf into a
// State, and merges the states. A reducer R supplies:
//
//   Value, Leaf, State        an element; a leaf under way; a partial result
//   identity()                a State that changes no bit of a result when merged on the right
//   start(arguments)          an empty Leaf
//   scan(leaf, x)             a first pass over the leaf's elements, if `kScans`
//   add(leaf, x, slot)        the main pass; `slot` is the element's place in the leaf
//   neutral()                 optional: an element that changes no result. It is shown in place
//                             of a masked one, which takes fewer instructions than to skip that
//   add_if(leaf, x, slot, b)  optional: `add` if `b`, where there is a still shorter way
//   sketch(leaf, x, b)        optional: a cheaper pass before the main one; `x` counts if `b`
//   is_settled(leaf)          with it: whether that has made the main pass needless
//   close(leaf, index, step)  the State; the element in `slot` has index `index + slot * step`
//   merge(left, right)        need not commute
//   shift(state, distance)    moves the indices in a State, if `kIndexed`
//   finish(state, arguments)  the result, or a Pair of results
//   shortcut(state, ...)      optional: `finish` without branches, or `undecided()` if that is hard
//
// Masked elements never reach a state. States are what a saved Accumulator holds, so changing
// one's layout changes that format.
#pragma once

#include "math/elements.hpp"

namespace tenfold::math {

inline constexpr int kMaxLeaf = 32;
inline constexpr int kLongLeaf = 128;

/// A binary float format, as the target of a correct rounding.
struct Format {
  int precision;     ///< Significant bits.
  int min_exponent;  ///< Of the smallest subnormal.
};

/// The run-time values that reducers may need.
struct Arguments {
  f64 parameter;  ///< The correction of a variance, or the order of a norm.
  c128 initial;   ///< For products and exact sums, which cannot take it afterwards.
  i64 count;      ///< Elements in each result, where no mask or `Counted` applies.
  Format format;  ///< The output's, in exact mode.
  bool has_initial;
  bool averages;  ///< An exact sum is divided by its count.
  bool roots;     ///< A variance becomes a standard deviation.
};

/// What a tentative reducer gives in place of a result: a NaN that is not the canonical one. A GPU
/// leaves every NaN to the second pass.
TENFOLD_INLINE f64 undecided() { return bit_cast<f64>(bits(quiet_nan<f64>()) + (kOnGpu ? 0 : 1)); }
TENFOLD_INLINE bool is_undecided(f64 result) {
  return kOnGpu ? result != result : bits(result) == bits(undecided());
}
TENFOLD_INLINE bool is_undecided(c128 result) {
  return is_undecided(result.re) | is_undecided(result.im);
}
/// The first of two results speaks for both.
template <class Second>
TENFOLD_INLINE bool is_undecided(Pair<f64, Second> results) {
  return is_undecided(results.first);
}

/// Defaults for the optional parts.
struct Reducer {
  static constexpr bool kScans = false;
  /// `scan` needs to see just one element, and to scan a zero is the same as to scan nothing. A CPU
  /// shows it a leaf's last, and a GPU its first.
  static constexpr bool kScansOne = false;
  static constexpr bool kIndexed = false;
  /// Whether the order of merges can change a bit of the result.
  static constexpr bool kOrdered = true;
  /// Padding a row must change no bit, so its tree must not depend on its length.
  static constexpr bool kPads = false;
  /// A leaf may hold `kLongLeaf` elements, at no cost in accuracy.
  static constexpr bool kLongLeaves = false;
  /// The Leaf is the State and holds any number of elements. For states too large to copy often.
  static constexpr bool kRunning = false;
  /// `finish` may give `undecided()`, which calls for a second pass with another reducer.
  static constexpr bool kTentative = false;

  template <class Leaf, class Value>
  TENFOLD_INLINE static void scan(Leaf& /*leaf*/, const Value& /*x*/) {}
  template <class State>
  TENFOLD_INLINE static void shift(State& /*state*/, i64 /*distance*/) {}
};

/// Adds `x` if `keep`. Not under a branch, where what depends only on the scan would be worked out
/// for every element.
template <class R>
TENFOLD_INLINE void add_if(typename R::Leaf& leaf, typename R::Value x, int slot, bool keep) {
  if constexpr (requires { R::add_if(leaf, x, slot, keep); }) {
    R::add_if(leaf, x, slot, keep);
  } else if constexpr (requires { R::neutral(); }) {
    R::add(leaf, keep ? x : R::neutral(), slot);
  } else {
    typename R::Leaf added = leaf;
    R::add(added, x, slot);
    if (keep) leaf = added;
  }
}

template <class R>
concept Sketches = requires { R::sketch; };

/// A reducer whose elements are already states. `Self` supplies `identity` and `merge`.
template <class Self, class T>
struct Monoid : Reducer {
  using Value = T;
  using Leaf = T;
  using State = T;

  TENFOLD_INLINE static T start(const Arguments& /*arguments*/) { return Self::identity(); }
  TENFOLD_INLINE static void add(T& leaf, T x, int /*slot*/) { leaf = Self::merge(leaf, x); }
  TENFOLD_INLINE static T close(T leaf, i64 /*index*/, i64 /*step*/) { return leaf; }
  TENFOLD_INLINE static T finish(T state, const Arguments& /*arguments*/) { return state; }
};

/// Two reducers side by side over the same elements.
template <class A, class B>
struct Both : Reducer {
  static constexpr bool kScans = A::kScans || B::kScans;
  static constexpr bool kIndexed = A::kIndexed || B::kIndexed;
  static constexpr bool kOrdered = A::kOrdered || B::kOrdered;
  static constexpr bool kPads = A::kPads;
  static constexpr bool kLongLeaves = A::kLongLeaves && B::kLongLeaves;
  static constexpr bool kRunning = A::kRunning && B::kRunning;
  static constexpr bool kTentative = A::kTentative;
  using First = A;
  using Second = B;
  using Value = typename A::Value;
  using Leaf = Pair<typename A::Leaf, typename B::Leaf>;
  using State = Pair<typename A::State, typename B::State>;

  TENFOLD_INLINE static State identity() { return {A::identity(), B::identity()}; }
  TENFOLD_INLINE static Leaf start(const Arguments& arguments) {
    return {A::start(arguments), B::start(arguments)};
  }
  TENFOLD_INLINE static void scan(Leaf& leaf, Value x) {
    A::scan(leaf.first, x);
    B::scan(leaf.second, x);
  }
  TENFOLD_INLINE static void add(Leaf& leaf, Value x, int slot) {
    A::add(leaf.first, x, slot);
    B::add(leaf.second, x, slot);
  }
  TENFOLD_INLINE static void add_if(Leaf& leaf, Value x, int slot, bool keep) {
    math::add_if<A>(leaf.first, x, slot, keep);
    math::add_if<B>(leaf.second, x, slot, keep);
  }
  TENFOLD_INLINE static State close(const Leaf& leaf, i64 index, i64 step) {
    return {A::close(leaf.first, index, step), B::close(leaf.second, index, step)};
  }
  TENFOLD_INLINE static State merge(const State& a, const State& b) {
    return {A::merge(a.first, b.first), B::merge(a.second, b.second)};
  }
  TENFOLD_INLINE static void shift(State& state, i64 distance) {
    A::shift(state.first, distance);
    B::shift(state.second, distance);
  }
  TENFOLD_INLINE static auto finish(const State& state, const Arguments& arguments) {
    const auto first = A::finish(state.first, arguments);
    const auto second = B::finish(state.second, arguments);
    return Pair<decltype(A::finish(state.first, arguments)),
                decltype(B::finish(state.second, arguments))>{first, second};
  }
};

/// A real reducer on each part of complex elements. What derives from it supplies `finish`.
template <class R, class Element>
struct ByParts : Both<R, R> {
  using Value = Element;
  using typename Both<R, R>::Leaf;

  TENFOLD_INLINE static void scan(Leaf& leaf, Value x) {
    if constexpr (R::kScans) {
      R::scan(leaf.first, x.re);
      R::scan(leaf.second, x.im);
    }
  }
  TENFOLD_INLINE static void add(Leaf& leaf, Value x, int slot) {
    R::add(leaf.first, x.re, slot);
    R::add(leaf.second, x.im, slot);
  }
  TENFOLD_INLINE static void add_if(Leaf& leaf, Value x, int slot, bool keep)
    requires IsComplex<Element>
  {
    math::add_if<R>(leaf.first, x.re, slot, keep);
    math::add_if<R>(leaf.second, x.im, slot, keep);
  }
};

/// The number of elements.
template <class T>
struct Count : Reducer {
  static constexpr bool kOrdered = false;
  static constexpr bool kLongLeaves = true;
  using Value = T;
  using Leaf = If<kOnGpu || alignof(T) == 4, i32, If<alignof(T) == 8, i64, i16>>;
  using State = i64;

  TENFOLD_INLINE static State identity() { return 0; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return 0; }
  TENFOLD_INLINE static void add(Leaf& leaf, Value /*x*/, int /*slot*/) { ++leaf; }
  TENFOLD_INLINE static void add_if(Leaf& leaf, Value /*x*/, int /*slot*/, bool keep)
    requires(kOnGpu)
  {
    leaf = gpu::add_if(leaf, 1, keep);
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 /*index*/, i64 /*step*/) { return leaf; }
  TENFOLD_INLINE static State merge(State a, State b) { return a + b; }
  TENFOLD_INLINE static i64 finish(State state, const Arguments& /*arguments*/) { return state; }
};

/// R, finished with the number of elements that it was shown.
template <class R>
struct Counted : Both<R, Count<typename R::Value>> {
  TENFOLD_INLINE static auto finish(const Pair<typename R::State, i64>& state,
                                    Arguments arguments) {
    arguments.count = state.second;
    return R::finish(state.first, arguments);
  }
  TENFOLD_INLINE static f64 shortcut(const Pair<typename R::State, i64>& state, Arguments arguments)
    requires requires { R::shortcut; }
  {
    arguments.count = state.second;
    return R::shortcut(state.first, arguments);
  }
};

}  // namespace tenfold::math
