// Offsets and keys, which may have any integer type and any stride.
#pragma once

#include "math/elements.hpp"

namespace tenfold::math {

template <class T>
struct IndicesOf {
  const char* address;
  i64 stride;

  TENFOLD_INLINE i64 operator()(u64 i) const {
    const T index = *reinterpret_cast<const T*>(address + static_cast<i64>(i) * stride);
    if constexpr (kSame<T, u64>) return static_cast<i64>(lesser<u64>(index, highest<i64>()));
    return static_cast<i64>(index);
  }
};

struct Indices {
  const char* address;
  i64 stride;  ///< In bytes.
  int size;
  bool is_signed;

  /// Calls `use(get)`, where `get(i)` is an index, or 2^63 - 1 for any that is larger. A loop
  /// inside `use` is so compiled for each type.
  template <class Use>
  TENFOLD_INLINE auto with_type(Use use) const {
    if (size == 8)
      return is_signed ? use(IndicesOf<i64>{address, stride})
                       : use(IndicesOf<u64>{address, stride});
    if (size == 4)
      return is_signed ? use(IndicesOf<i32>{address, stride})
                       : use(IndicesOf<u32>{address, stride});
    if (size == 2)
      return is_signed ? use(IndicesOf<i16>{address, stride})
                       : use(IndicesOf<u16>{address, stride});
    return is_signed ? use(IndicesOf<i8>{address, stride}) : use(IndicesOf<u8>{address, stride});
  }
  TENFOLD_INLINE i64 operator[](u64 i) const {
    return with_type([&](auto get) TENFOLD_LAMBDA { return get(i); });
  }
};

/// The first i below `count` for which `reaches(i)`, or else `count`. It asks about three at a
/// time, since each answer waits for memory.
template <class Reaches>
TENFOLD_INLINE u64 first_that(u64 count, Reaches reaches) {
  u64 first = 0;
  TENFOLD_NO_UNROLL
  while (count != 0) {
    const u64 step = count / 4 + 1;
    u64 passed = 0;
    TENFOLD_UNROLL
    for (u64 i = 1; i < 4; ++i)
      passed += (i * step <= count) & !reaches(first + lesser(i * step, count) - 1) ? step : 0;
    first += passed;
    count = lesser(count - passed, step - 1);
  }
  return first;
}

/// Where one of many arrays is. The entry after it says where it would end among all the elements.
struct TableEntry {
  static constexpr i64 kSkipped = -1;  ///< The address of an array that is reduced elsewhere.
  i64 address;
  i64 start;
};

/// How a segment of up to `longest` elements merges: they are dealt out to `lanes`, whose shares
/// are cut into leaves. A lane's leaves merge in a binary tree, and then so do the lanes.
struct SegmentTree {
  u32 longest;
  u16 lanes;
  u16 leaf;
};

/// Those of rising lengths. The last takes any.
struct SegmentTrees {
  static constexpr int kMost = 12;
  SegmentTree items[kMost];
  int count;

  [[nodiscard]] TENFOLD_INLINE SegmentTree of(u64 length) const {
    int i = count - 1;
    while (i > 0 && length <= items[i - 1].longest) --i;
    return items[i];
  }
  [[nodiscard]] TENFOLD_INLINE SegmentTree last() const { return items[count - 1]; }
};

}  // namespace tenfold::math
