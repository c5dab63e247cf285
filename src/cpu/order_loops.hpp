// The inner loops of scans and selection. Like those of kernels.hpp, they know nothing of shapes.
#pragma once

#include "plan/reducers.hpp"

namespace tenfold::cpu {

/// On dense arrays of whole states. Wherever there is a `keep`, it may be null.
struct ScanLoops {
  void (*start)(char* states, const char* values, const math::u8* keep, i64 count);
  /// Scans each [count][width] of `sheets` down its columns.
  void (*scan)(char* states, i64 sheets, i64 count, i64 width);
  /// Merges rows of `earlier` states, one after another, on the left of each of `count` rows.
  void (*extend)(char* states, i64 count, i64 width, std::span<const char* const> earlier);
  void (*finish)(char* results, const char* states, i64 count);
};
ScanLoops scan_loops(const ReducerInfo& reducer);

/// The most keys that `KeyLoops::of_rank` takes.
inline constexpr int kFewKeys = 16;
/// Keys past the end of an array that these loops may read, and that `filter` may write.
inline constexpr int kSpareKeys = 16;

/// On the keys of math/order.hpp.
template <class Key>
struct KeyLoops {
  void (*make)(Key* keys, const char* values, const math::u8* keep, i64 count);
  i64 (*count_from)(const Key* keys, i64 count, Key least);
  /// Copies the keys from `least` to `most`, and returns their number.
  i64 (*filter)(const Key* keys, i64 count, Key least, Key most, Key* to);
  /// The same from `least` up, each with its index.
  i64 (*collect)(const Key* keys, i64 count, i64 first_index, Key least, Key* to, i64* indices);
  /// Copies the keys above `pivot` to the start of `to`, and those below to its end. Returns the
  /// two numbers.
  math::Pair<i64> (*partition)(const Key* keys, i64 count, Key pivot, Key* to);
  /// Among keys that are `step` apart. The largest has rank 0.
  Key (*of_rank)(const Key* keys, int count, i64 step, i64 rank);
};
/// For values of a type as wide as the key.
template <class Key>
KeyLoops<Key> key_loops(DType value, bool largest);

}  // namespace tenfold::cpu
