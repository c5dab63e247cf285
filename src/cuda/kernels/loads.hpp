// Loading runs of elements into registers, at any alignment, without leaving a view's bytes.
#pragma once

#include "cuda/kernels/thread.hpp"

namespace tenfold::kernels {

template <int kPlace, class T, Access kHow, Caching kKept>
struct Operand {
  using Type = T;
  static constexpr int kIndex = kPlace;
  static constexpr Access kAccess = kHow;
  static constexpr Caching kCaching = kKept;
};
template <class... Operands>
struct List {};

/// An e4m3 as a map takes it, beside its value. Neighbours in a word share their conversion.
struct WidenedE4m3 : e4m3 {
  f32 value;

  TENFOLD_INLINE WidenedE4m3(e4m3 x) : e4m3(x), value(x.widen()) {}
  TENFOLD_INLINE WidenedE4m3(u32 word, int place) : WidenedE4m3(e4m3{byte_of<u8>(word, place)}) {
    if constexpr (kFromSm90) {
      const u32 pair = gpu::e4m3s_to_f16s(static_cast<u16>(word >> (place / 2 * 16)));
      value = gpu::widen_f16(static_cast<u16>(pair >> (place % 2 * 16)));
    }
  }
};

/// Element `i` of those that fill some registers.
template <class T>
TENFOLD_INLINE auto element_of(const u32* words, int i) {
  constexpr int kSize = sizeof(T);
  if constexpr (kSame<T, e4m3>) {
    return WidenedE4m3(words[i / 4], i % 4);
  } else if constexpr (kSize == 1 && !kSame<T, b8>) {
    return bit_cast<T>(byte_of<If<kSame<T, i8>, i8, u8>>(words[i / 4], i % 4));
  } else if constexpr (kSize < 4) {
    return bit_cast<T>(static_cast<Bits<T>>(words[i * kSize / 4] >> (i * kSize % 4 * 8)));
  } else {
    Array<u32, kSize / 4> element;
    TENFOLD_UNROLL
    for (int j = 0; j < kSize / 4; ++j) element[j] = words[i * kSize / 4 + j];
    return bit_cast<T>(element);
  }
}

template <class P, class O>
TENFOLD_INLINE typename O::Type load_element(const typename P::Call& call, i64 address) {
  if constexpr (O::kAccess == Access::index) {
    return address;
  } else if constexpr (is_held<P>(O::kIndex)) {
    return *held<const typename O::Type, P>(call, O::kIndex, address);
  } else {
    return *global<const typename O::Type>(address);
  }
}

/// Writes a field element in one instruction, unless it is only aligned to its words.
template <Field T>
TENFOLD_INLINE T store_element(i64 address, T value) {
  using Whole = Aligned<u32, sizeof(T) / 4>;
  if (address % sizeof(T) == 0) {
    *global<Whole>(address) = bit_cast<Whole>(value);
  } else {
    *global<T>(address) = value;
  }
  return value;
}

/// Four bytes at any address, with 0 for those outside [low, high). Only the first and last
/// vectors of a view need it, so it stays out of line. A weight has those in every row.
TENFOLD_OUT_OF_LINE u32 load_clipped(i64 address, i64 low, i64 high) {
  if (address % 4 == 0 && address >= low && address + 4 <= high) return *global<const u32>(address);
  u32 word = 0;
  for (int i = 0; i < 4; ++i) {
    if (address + i >= low && address + i < high)
      word |= u32{*global<const u8>(address + i)} << (8 * i);
  }
  return word;
}

/// `kCount` consecutive elements of one operand. `fetch` starts the loads and `settle` waits for
/// them, so that several packs can be in flight at once. Elements past `count` are arbitrary.
/// Nothing is loaded unless `any`, which is all that most loads need to know. A pack
/// that `reaches_out` of the view must be `clipped`: `settle` then loads it in small parts. No
/// address leaves a window, so an operand that is held needs none of these checks.
template <class P, class O, int kCount>
struct Pack {
  using T = typename O::Type;
  static constexpr int kLoaded = O::kAccess == Access::broadcast ? 1 : kCount;
  T elements[kLoaded];

  TENFOLD_INLINE static bool reaches_out(const typename P::Call& /*call*/, i64 /*address*/) {
    return false;
  }
  TENFOLD_INLINE void fetch(const typename P::Call& call, i64 address, i64 stride, int count,
                            bool any, bool /*clipped*/) {
    TENFOLD_UNROLL
    for (int i = 0; i < kLoaded; ++i) {
      const bool loads = is_held<P>(O::kIndex) || (any & (i == 0 || i < count));
      elements[i] = loads ? load_element<P, O>(call, address + i * stride) : T{};
    }
  }
  /// Its elements from `left` on are those of the same places in a pack that starts at `next`.
  TENFOLD_INLINE void fetch_wrapped(const typename P::Call& call, i64 address, i64 next, i64 stride,
                                    u32 left, bool any) {
    TENFOLD_UNROLL
    for (u32 i = 0; i < kCount; ++i) {
      const auto load = [&](i64 first) TENFOLD_LAMBDA {
        return is_held<P>(O::kIndex) || any ? load_element<P, O>(call, first + i * stride) : T{};
      };
      const bool stays = i == 0 || i < left;
      if constexpr (is_recorded<P>(O::kIndex)) {
        const Pair<T> both{load(address), load(next)};
        elements[i] = stays ? both.first : both.second;
      } else {
        elements[i] = load(stays ? address : next);
      }
    }
  }
  TENFOLD_INLINE void settle(const typename P::Call& /*call*/, i64 /*address*/, bool /*clipped*/) {}
  TENFOLD_INLINE void zero_from(int /*count*/) {}
  [[nodiscard]] TENFOLD_INLINE T get(int i) const { return elements[i % kLoaded]; }
};

template <class P, class O, int kCount>
  requires(O::kAccess == Access::aligned || O::kAccess == Access::shifted)
struct Pack<P, O, kCount> {
  using T = typename O::Type;
  static constexpr bool kShifted = O::kAccess == Access::shifted;
  static constexpr bool kClips = kShifted && !is_held<P>(O::kIndex);
  static constexpr int kSize = sizeof(T);
  static constexpr int kWords = kCount * kSize / 4;
  static constexpr int kChunk = kShifted ? shifted_chunk(kWords) : lesser(kWords, 4);
  static constexpr int kLoaded = kWords + (kShifted ? kChunk : 0);
  u32 words[kLoaded];

  TENFOLD_INLINE static bool reaches_out(const typename P::Call& call, i64 address) {
    return kClips && (address < bound(call, Slots::kLow) + 4 * kChunk) |
                         (address > bound(call, Slots::kHigh) - 4 * kLoaded);
  }

  TENFOLD_INLINE void fetch(const typename P::Call& call, i64 address, i64 /*stride*/, int count,
                            bool any, bool clipped) {
    const int skipped = kShifted ? misalignment(address) : 0;
    const bool loads = any & !(kShifted && clipped);
    TENFOLD_UNROLL
    for (int i = 0; i < kLoaded; i += kChunk) {
      const i64 from = address - skipped + 4 * i;
      if constexpr (is_held<P>(O::kIndex)) {
        const auto chunk = *held<const Aligned<u32, kChunk>, P>(call, O::kIndex, from);
        TENFOLD_UNROLL
        for (int j = 0; j < kChunk; ++j) words[i + j] = chunk.items[j];
      } else {
        const bool needed =
            i == 0 || (kShifted ? i < kWords || skipped != 0 : 4 * i < count * kSize);
        load_words<kChunk, O::kCaching>(words + i, from, loads & needed);
      }
    }
  }

  TENFOLD_INLINE void settle(const typename P::Call& call, i64 address, bool clipped) {
    if constexpr (kShifted) {
      const int skipped = misalignment(address);
      if constexpr (kChunk == 4 && kClips) {
        // A row's lanes all go the same way. Wide types never take some, but those keep every
        // loaded register in use: to write to one that was given away would wait for its load.
        const bool odd = (skipped & 4) != 0;
        if ((skipped & 8) != 0) {
          odd ? drop_bytes<3>(skipped) : drop_bytes<2>(skipped);
        } else {
          odd ? drop_bytes<1>(skipped) : drop_bytes<0>(skipped);
        }
      } else {
        if constexpr (kChunk > 2) drop_words<2>((skipped & 8) != 0);
        if constexpr (kChunk > 1) drop_words<1>((skipped & 4) != 0);
        if constexpr (alignof(T) < 4) drop_bytes<0>(skipped);
      }
      if (kClips && clipped) {
        TENFOLD_UNROLL
        for (int i = 0; i < kWords; ++i)
          words[i] =
              load_clipped(address + 4 * i, bound(call, Slots::kLow), bound(call, Slots::kHigh));
      }
    }
  }

  TENFOLD_INLINE void zero_from(int count) {
    TENFOLD_UNROLL
    for (int i = 0; i < kWords; ++i) {
      words[i] &= kSize < 4               ? low_bits(8 * kSize * count - 32 * i)
                  : 4 * i / kSize < count ? ~0U
                                          : 0;
    }
  }

  [[nodiscard]] TENFOLD_INLINE auto get(int i) const { return element_of<T>(words, i); }

 private:
  TENFOLD_INLINE static int misalignment(i64 address) {
    return static_cast<int>(address) & (4 * kChunk - 1);
  }
  TENFOLD_INLINE static i64 bound(const typename P::Call& call, Slots::Field which) {
    return Cursor<P>::field(call, O::kIndex, which);
  }
  /// Drops `kDistance` words, and then `bytes` modulo 4.
  template <int kDistance>
  TENFOLD_INLINE void drop_bytes(int bytes) {
    TENFOLD_UNROLL
    for (int i = 0; i < kWords; ++i)
      words[i] = funnel(words[i + kDistance], words[i + kDistance + 1], 8 * bytes);
  }
  template <int kDistance>
  TENFOLD_INLINE void drop_words(bool drops) {
    TENFOLD_UNROLL
    for (int i = 0; i < kWords + kDistance; ++i)
      words[i] = select_word(drops, words[i + kDistance], words[i]);
  }
};

/// A pack of each operand, along the run or along the line.
template <class P, int kCount, Slots::Field kAlong, class = typename P::Operands>
struct Packs;

template <class P, int kCount, Slots::Field kAlong, class... O>
struct Packs<P, kCount, kAlong, List<O...>> : Pack<P, O, kCount>... {
  using Call = typename P::Call;
  static constexpr int kBytes = kCount * (sizeof(typename O::Type) + ...);
  static constexpr bool kShifts = ((O::kAccess == Access::shifted) || ...);
  /// Whether some pack is one aligned load.
  static constexpr bool kAligned =
      ((O::kAccess == Access::aligned && kCount * sizeof(typename O::Type) <= 16) || ...);
  /// Neighbouring packs that one prefetch brings.
  static constexpr int kPrefetched = larger(1, kPrefetchBytes / (kCount * P::kElementSize));

  /// Whether this block starts while the kernel before is ending, and has something to prefetch.
  TENFOLD_INLINE static bool leads(const Geometry& g) {
    return ((O::kCaching != Caching::usual) || ...) && block_index() < g.first_wave;
  }
  TENFOLD_INLINE static void prefetch(const Cursor<P>& cursor) {
    ((O::kCaching != Caching::usual ? kernels::prefetch(cursor.at[O::kIndex]) : void()), ...);
  }
  TENFOLD_INLINE static bool reaches_out(const Call& call, const Cursor<P>& cursor) {
    return (Pack<P, O, kCount>::reaches_out(call, cursor.at[O::kIndex]) || ...);
  }
  TENFOLD_INLINE void fetch(const Call& call, const Cursor<P>& cursor, int count, bool any,
                            bool clipped) {
    (Pack<P, O, kCount>::fetch(call, cursor.at[O::kIndex],
                               Cursor<P>::field(call, O::kIndex, kAlong), count, any, clipped),
     ...);
  }
  TENFOLD_INLINE void settle(const Call& call, const Cursor<P>& cursor, bool clipped) {
    (Pack<P, O, kCount>::settle(call, cursor.at[O::kIndex], clipped), ...);
  }
  TENFOLD_INLINE void zero_from(int count) { (Pack<P, O, kCount>::zero_from(count), ...); }
  [[nodiscard]] TENFOLD_INLINE auto map(const Call& call, int i) const {
    return P::map(call, Pack<P, O, kCount>::get(i)...);
  }
  /// Loads and maps one element.
  TENFOLD_INLINE static auto map_at(const Call& call, const Cursor<P>& cursor) {
    return P::map(call, load_element<P, O>(call, cursor.at[O::kIndex])...);
  }
};

/// One leaf along the run, on its way from memory.
template <class P>
struct RunLeaf {
  using Call = typename P::Call;
  using Elements = Packs<P, P::kLeaf, Slots::kRunStride>;

  Elements packs;
  Cursor<P> cursor;
  int count;
  bool clipped;

  /// Points at one leaf of the position at `first`, or at nothing unless it `exists`.
  TENFOLD_INLINE void locate(const Call& call, const Cursor<P>& first, typename P::Index leaf,
                             bool exists, bool lacks_last_step = false) {
    cursor = first;
    const auto place = cursor.move_to_leaf(call, leaf);
    count = exists ? place.count - (lacks_last_step && place.later == 0 ? 1 : 0) : 0;
    clipped = (count > 0) & Elements::reaches_out(call, cursor);
  }
  TENFOLD_INLINE void fetch(const Call& call) {
    packs.fetch(call, cursor, count, count > 0, clipped);
  }
  [[nodiscard]] TENFOLD_INLINE bool is_short() const { return (count > 0) & (count < P::kLeaf); }
  /// `may_be_short` is best the same for a whole warp, which would otherwise run both ways.
  TENFOLD_INLINE StateOf<P> fold(const Call& call, bool may_be_short) {
    const auto element = [&](int slot) TENFOLD_LAMBDA { return packs.map(call, slot); };
    if (count == 0) return Channels<P>::identity();
    packs.settle(call, cursor, clipped);
    if constexpr (P::kIgnoresZeros) {
      if (may_be_short) packs.zero_from(count);
    } else if (may_be_short) {
      return fold_slots<P>(call, count, cursor.index(), element);
    }
    return fold_slots<P>(call, P::kLeaf, cursor.index(), element);
  }
};

}  // namespace tenfold::kernels
