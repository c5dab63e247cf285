// The smallest and largest elements, and where they are.
#pragma once

#include "math/reducer.hpp"

namespace tenfold::math {

template <class T, bool kLargest>
struct Extreme : Monoid<Extreme<T, kLargest>, T> {
  static constexpr bool kOrdered = false;
  static constexpr bool kLongLeaves = true;

  TENFOLD_INLINE static T identity() { return kLargest ? lowest<T>() : highest<T>(); }
  TENFOLD_INLINE static T neutral()
    requires(kOnGpu && Integer<T>)
  {
    return identity();
  }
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

/// A GPU has no instruction for these. A leaf takes plain comparisons, and mends what they miss, a
/// NaN and the sign of a zero, at its end: the largest is negative only if all are.
template <OneOf<f64> T, bool kLargest>
  requires(kOnGpu)
struct Extreme<T, kLargest> : Monoid<Extreme<T, kLargest>, T> {
  static constexpr bool kOrdered = false;
  struct Leaf {
    T best;
    u32 signs;
    bool nan;
  };

  TENFOLD_INLINE static T identity() { return kLargest ? lowest<T>() : highest<T>(); }
  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) {
    return {identity(), kLargest ? ~0U : 0, false};
  }
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int slot) { add_if(leaf, x, slot, true); }
  TENFOLD_INLINE static void add_if(Leaf& leaf, T x, int /*slot*/, bool keep) {
    const auto upper = static_cast<u32>(bits(keep ? x : identity()) >> 32);
    leaf = {keep & (kLargest ? x > leaf.best : x < leaf.best) ? x : leaf.best,
            kLargest ? leaf.signs & upper : leaf.signs | upper,
            static_cast<bool>(leaf.nan | (keep & (x != x)))};
  }
  TENFOLD_INLINE static T close(Leaf leaf, i64 /*index*/, i64 /*step*/) {
    constexpr u64 kSign = u64{1} << 63;
    const u64 word = (bits(leaf.best) & ~kSign) | (u64{leaf.signs} << 32 & kSign);
    return bit_cast<T>(leaf.nan ? ~u64{0} : word);
  }
  TENFOLD_INLINE static T merge(T a, T b) { return extreme<kLargest>(a, b); }
};

/// The first index of the extreme, or of a NaN; -1 over no elements.
template <class T, bool kLargest>
struct PlainPosition : Reducer {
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
    const bool wins = beats(x, leaf.best);
    leaf = {wins ? x : leaf.best, wins | (leaf.slot < 0) ? slot : leaf.slot};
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

template <class T, bool kLargest>
struct Position : PlainPosition<T, kLargest> {};

/// A GPU finds the extreme first, with an instruction for each element. One comparison then tells
/// whether an element is that extreme, or a NaN where the extreme is.
template <OneOf<f32> T, bool kLargest>
  requires(kFromSm80)
struct Position<T, kLargest> : PlainPosition<T, kLargest> {
  static_assert(kMaxLeaf <= 32);
  static constexpr bool kScans = true;
  using Base = PlainPosition<T, kLargest>;
  using typename Base::State;
  struct Leaf {
    T best;
    i32 hits;  ///< A bit for each slot.
  };

  TENFOLD_INLINE static Leaf start(const Arguments& /*arguments*/) {
    return {Base::identity().best, 0};
  }
  TENFOLD_INLINE static void scan(Leaf& leaf, T x) { leaf.best = extreme<kLargest>(leaf.best, x); }
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int slot) { add_if(leaf, x, slot, true); }
  TENFOLD_INLINE static void add_if(Leaf& leaf, T x, int slot, bool keep) {
    const bool hits = !((kLargest ? x : -x) <= runner_up(kLargest ? leaf.best : -leaf.best));
    leaf.hits = gpu::add_if(leaf.hits, static_cast<i32>(1U << slot), keep & hits);
  }
  TENFOLD_INLINE static State close(Leaf leaf, i64 index, i64 step) {
    return Base::close({leaf.best + T{0}, gpu::first_bit(leaf.hits)}, index, step);
  }

 private:
  /// The highest number that loses to `best`, or a NaN if none does.
  TENFOLD_INLINE static T runner_up(T best) {
    const u32 word = bits(best + T{0});
    const u32 below = static_cast<i32>(word) > 0 ? word - 1 : (word | bits(-T{0})) + 1;
    return bit_cast<T>(best == best ? below : bits(infinity<T>()));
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
template <OneOf<f32> T, bool kLargest>
  requires(kFromSm80)
struct Located<T, kLargest> : Both<Extreme<T, kLargest>, Position<T, kLargest>> {
  using typename Both<Extreme<T, kLargest>, Position<T, kLargest>>::Leaf;

  /// The position's scan has found the extreme.
  TENFOLD_INLINE static void add(Leaf& leaf, T x, int slot) { add_if(leaf, x, slot, true); }
  TENFOLD_INLINE static void add_if(Leaf& leaf, T x, int slot, bool keep) {
    leaf.first = leaf.second.best;
    Position<T, kLargest>::add_if(leaf.second, x, slot, keep);
  }
};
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
