// The smallest and largest elements, and where they are.
#pragma once

#include "math/reducer.hpp"

namespace tenfold::math {

template <class T, bool kLargest>
struct Extreme : Monoid<Extreme<T, kLargest>, T> {
  static constexpr bool kOrdered = false;
  static constexpr bool kLongLeaves = true;

  TENFOLD_INLINE static T identity() { return kLargest ? lowest<T>() : highest<T>(); }
  TENFOLD_INLINE static T merge(T a, T b) { return extreme<kLargest>(a, b); }
};

/// A CPU compares a leaf's words as integers, which takes fewer and quicker instructions. A NaN is
/// beyond the infinity of its sign.
template <Real T>
struct ExtremeWords {
  If<sizeof(T) == 4, i32, i64>
      highest;      ///< The largest number that is not negative, if any is not.
  Bits<T> lowest;   ///< The smallest that is negative, if there is one.
  Bits<T> nearest;  ///< To zero, and not negative if any is not.
};

template <Real T, bool kLargest>
  requires(!kOnGpu)
struct Extreme<T, kLargest> : Monoid<Extreme<T, kLargest>, T> {
  static constexpr bool kOrdered = false;
  static constexpr bool kLongLeaves = true;
  using Leaf = ExtremeWords<T>;
  using Word = decltype(Leaf::highest);

  TENFOLD_INLINE static T identity() { return kLargest ? lowest<T>() : highest<T>(); }
  TENFOLD_INLINE static T neutral() { return identity(); }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) {
    return {lowest<Word>(), 0, ~Bits<T>{0}};
  }
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int /*slot*/) {
    leaf = {larger(leaf.highest, bit_cast<Word>(x)), larger(leaf.lowest, bits(x)),
            lesser(leaf.nearest, bits(x))};
  }
  TENFOLD_INLINE static T close(Leaf leaf, i64 /*index*/, i64 /*step*/) {
    const Bits<T> outer = kLargest ? static_cast<Bits<T>>(leaf.highest) : leaf.lowest;
    const bool is_outer = (static_cast<Word>(outer) >= 0) == kLargest;
    const bool nan =
        (leaf.highest > bit_cast<Word>(highest<T>())) | (leaf.lowest > bits(lowest<T>()));
    const Bits<T> inner = lesser(leaf.nearest, bits(identity()));
    return bit_cast<T>(nan ? ~Bits<T>{0} : is_outer ? outer : inner);
  }
  TENFOLD_INLINE static T merge(T a, T b) { return extreme<kLargest>(a, b); }
};

/// The first index of the extreme, or of a NaN; -1 over no elements.
template <class T, bool kLargest>
struct Position : Reducer {
  static constexpr bool kOrdered = false;
  static constexpr bool kLongLeaves = true;
  static constexpr bool kIndexed = true;
  static constexpr u64 kNowhere = ~u64{0};
  using Value = T;
  struct Leaf {
    T best;
    If<sizeof(T) == 8 && !kOnGpu, i64, i32> slot;
  };
  struct State {
    T best;
    u64 index;
  };

  TENFOLD_INLINE static State identity() { return {Extreme<T, kLargest>::identity(), kNowhere}; }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return {identity().best, -1}; }
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int slot) {
    if constexpr (kFromSm80 && kSame<T, f32>) {
      // Adding 0 makes -0 tie with +0, and `extreme` has one NaN, so new bits mean a new winner.
      const T best = extreme<kLargest>(leaf.best, x + T{0});
      leaf = {best, leaf.slot < 0 || bits(best) != bits(leaf.best) ? slot : leaf.slot};
    } else {
      const bool wins = beats(x, leaf.best);
      leaf = {wins ? x : leaf.best, wins | (leaf.slot < 0) ? slot : leaf.slot};
    }
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 index, i64 step) {
    return {leaf.best, leaf.slot < 0
                           ? kNowhere
                           : static_cast<u64>(index + static_cast<u32>(leaf.slot) * step)};
  }
  TENFOLD_INLINE static State merge(State a, State b) {
    const bool second = beats(b.best, a.best) | (!beats(a.best, b.best) & (b.index < a.index));
    return {second ? b.best : a.best, second ? b.index : a.index};
  }
  TENFOLD_INLINE static void shift(State& state, i64 distance) {
    state.index += state.index == kNowhere ? 0 : distance;
  }
  TENFOLD_INLINE static i64 finish(State state, const Arguments& /*arguments*/) {
    return static_cast<i64>(state.index);
  }

 private:
  /// A NaN beats any number, and no other NaN.
  TENFOLD_INLINE static bool beats(T x, T best) {
    return !(kLargest ? x <= best : x >= best) & (best == best);
  }
};

/// A GPU's register has room for a narrow integer and its slot, so one comparison finds both.
/// States are those of i32.
template <class T, bool kLargest>
  requires(sizeof(T) < 4 && kOnGpu)
struct Position<T, kLargest> : Position<i32, kLargest> {
  static constexpr i32 kFlip = kLargest ? 255 : 0;  ///< Makes the earlier of two slots win.
  using Wide = Position<i32, kLargest>;
  using Value = T;
  using Leaf = i32;
  using typename Wide::State;

  TENFOLD_INLINE static State identity() {
    return {Extreme<T, kLargest>::identity(), Wide::kNowhere};
  }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) { return Wide::identity().best; }
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int slot) { add_if(leaf, x, slot, true); }
  TENFOLD_INLINE static void add_if(Leaf& leaf, T x, int slot, bool keep) {
    leaf = extreme<kLargest>(leaf, keep ? x * 256 + (slot ^ kFlip) : Wide::identity().best);
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 index, i64 step) {
    if (leaf == Wide::identity().best) return identity();
    return Wide::close({leaf >> 8, (leaf & 255) ^ kFlip}, index, step);
  }
};

/// A CPU's lanes of 8 and 16 bits have slots as narrow.
template <class T, bool kLargest>
  requires(sizeof(T) < 4 && !kOnGpu)
struct Position<T, kLargest> : Position<i32, kLargest> {
  static_assert(kLongLeaf <= 128);
  using Wide = Position<i32, kLargest>;
  using Slot = If<sizeof(T) == 1, i8, i16>;
  using Value = T;
  using typename Wide::State;
  struct Leaf {
    T best;
    Slot slot;
  };

  TENFOLD_INLINE static State identity() {
    return {Extreme<T, kLargest>::identity(), Wide::kNowhere};
  }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) {
    return {Extreme<T, kLargest>::identity(), -1};
  }
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int slot) {
    const T best = extreme<kLargest>(leaf.best, x);
    leaf = {best, (best != leaf.best) | (leaf.slot < 0) ? static_cast<Slot>(slot) : leaf.slot};
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 index, i64 step) {
    return Wide::close({leaf.best, leaf.slot}, index, step);
  }
};

/// The extreme and its index.
template <class T, bool kLargest>
struct Located : Both<Extreme<T, kLargest>, Position<T, kLargest>> {};
/// An integer has no second zero or NaN, so a position's best is the extreme.
template <class T, bool kLargest>
  requires(sizeof(T) < 4)
struct Located<T, kLargest> : Position<T, kLargest> {
  TENFOLD_INLINE static Pair<T, i64> finish(typename Located::State state,
                                            const Arguments& /*arguments*/) {
    return {static_cast<T>(state.best), static_cast<i64>(state.index)};
  }
};

/// Whether every element is true, or else any. A CPU finds that quicker than it counts them.
template <class T, bool kEvery>
struct Truth : Monoid<Truth<T, kEvery>, u8> {
  static constexpr bool kOrdered = false;
  static constexpr bool kLongLeaves = true;
  using Value = T;

  TENFOLD_INLINE static u8 identity() { return kEvery ? 1 : 0; }
  TENFOLD_INLINE static u8 merge(u8 a, u8 b) { return extreme<!kEvery>(a, b); }
  TENFOLD_INLINE static void add(u8& leaf, T x, int /*slot*/) { leaf = merge(leaf, bits(x)); }
  TENFOLD_INLINE static b8 finish(u8 state, const Arguments& /*arguments*/) {
    return truth(state != 0);
  }
};

template <class T>
using Any = Truth<T, false>;
template <class T>
using All = Truth<T, true>;
template <class T>
using Min = Extreme<T, false>;
template <class T>
using Max = Extreme<T, true>;
template <class T>
using ArgMin = Position<T, false>;
template <class T>
using ArgMax = Position<T, true>;
template <class T>
struct MinMax : Both<Min<T>, Max<T>> {};
/// One leaf serves both.
template <Real T>
  requires(!kOnGpu)
struct MinMax<T> : Min<T> {
  using State = Pair<T>;
  using typename Min<T>::Leaf;

  static T neutral() = delete;
  TENFOLD_INLINE static State identity() { return {Min<T>::identity(), Max<T>::identity()}; }
  TENFOLD_INLINE static State close(Leaf leaf, i64 index, i64 step) {
    return {Min<T>::close(leaf, index, step), Max<T>::close(leaf, index, step)};
  }
  TENFOLD_INLINE static State merge(State a, State b) {
    return {Min<T>::merge(a.first, b.first), Max<T>::merge(a.second, b.second)};
  }
  TENFOLD_INLINE static State finish(State state, const Arguments& /*arguments*/) { return state; }
};
template <class T>
using MinWithIndex = Located<T, false>;
template <class T>
using MaxWithIndex = Located<T, true>;

}  // namespace tenfold::math
