// Strided copies, for every instruction set: gathers, broadcasts and transpositions.
#include "cpu/kernels/targets.hpp"

#include <bit>
#include <cstring>
#include <utility>

#include "cpu/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/copies.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenfold::cpu::HWY_NAMESPACE {
namespace {

using namespace math;
namespace hn = hwy::HWY_NAMESPACE;

/// Interleaving instructions work within so many bytes of a vector.
constexpr int kSection = 16;

template <class T, int kStride>
void gather(char* to, const char* from, i64 count) {
#pragma GCC ivdep
  for (i64 i = 0; i < count; ++i) {
    T value;
    std::memcpy(&value, from + i * kStride * sizeof(T), sizeof(T));
    std::memcpy(to + i * sizeof(T), &value, sizeof(T));
  }
}

template <class T>
void copy_as(char* to, i64 to_stride, const char* from, i64 from_stride, i64 count) {
  constexpr i64 kSize = sizeof(T);
  if (to_stride == kSize) {
    // With a constant stride, the compiler loads whole vectors and shuffles them.
    if (from_stride == 0) return gather<T, 0>(to, from, count);
    if (from_stride == 2 * kSize) return gather<T, 2>(to, from, count);
    if (from_stride == 3 * kSize) return gather<T, 3>(to, from, count);
    if (from_stride == 4 * kSize) return gather<T, 4>(to, from, count);
  }
#pragma GCC unroll 4
  for (i64 i = 0; i < count; ++i) std::memcpy(to + i * to_stride, from + i * from_stride, kSize);
}

void copy(char* to, i64 to_stride, const char* from, i64 from_stride, i64 count, int size) {
  if (to_stride == size && from_stride == size) {
    std::memcpy(to, from, count * size);
    return;
  }
  switch (size) {
    case 1:
      return copy_as<u8>(to, to_stride, from, from_stride, count);
    case 2:
      return copy_as<u16>(to, to_stride, from, from_stride, count);
    case 4:
      return copy_as<u32>(to, to_stride, from, from_stride, count);
    case 8:
      return copy_as<u64>(to, to_stride, from, from_stride, count);
    case 16:
      return copy_as<Array<u64, 2>>(to, to_stride, from, from_stride, count);
    default:
      for (i64 i = 0; i < count; ++i) std::memcpy(to + i * to_stride, from + i * from_stride, size);
  }
}

Strided turned(Strided block) { return {block.first, block.along, block.down}; }
char* at(const Strided& block, i64 row, i64 column) {
  return const_cast<char*>(block.first) + row * block.down + column * block.along;
}

/// Calls `visit(first)` for pieces that cover `count`, which is one or more. The last two may
/// overlap.
template <i64 kPiece, class Visit>
TENFOLD_INLINE void cover(i64 count, Visit visit) {
  for (i64 first = 0; first < count; first += kPiece) visit(lesser(first, count - kPiece));
}

/// To contiguous rows, from others or from one element for each.
template <class T, int kPiece = HWY_MAX_BYTES / sizeof(T)>
void copy_rows(const Strided& given_to, const Strided& given_from, i64 height, i64 width) {
  if constexpr (kPiece > 1) {
    if (width < kPiece) return copy_rows<T, kPiece / 2>(given_to, given_from, height, width);
  }
  const Strided to = given_to;  // The stores cannot alias copies.
  const Strided from = given_from;
  const hn::CappedTag<T, kPiece> tag;
  for (i64 row = 0; row < height; ++row) {
    T* const target = reinterpret_cast<T*>(at(to, row, 0));
    const T* const source = reinterpret_cast<const T*>(at(from, row, 0));
    if (from.along == 0) {
      T value;
      std::memcpy(&value, source, sizeof value);
      const auto vector = hn::Set(tag, value);
      cover<kPiece>(width, [&](i64 i) TENFOLD_LAMBDA { hn::StoreU(vector, tag, target + i); });
    } else {
      cover<kPiece>(width, [&](i64 i) TENFOLD_LAMBDA {
        hn::StoreU(hn::LoadU(tag, source + i), tag, target + i);
      });
    }
  }
}

/// Each element `kWidth` times over, as a mask is that broadcasts along a few channels.
template <class T, int kWidth>
void repeat(char* to, const char* from, i64 count) {
#pragma GCC ivdep
  for (i64 i = 0; i < count; ++i) {
    for (int j = 0; j < kWidth; ++j)
      std::memcpy(to + (i * kWidth + j) * sizeof(T), from + i * sizeof(T), sizeof(T));
  }
}

/// A vector whose sections are `stride` bytes apart in memory.
template <class Tag>
TENFOLD_INLINE hn::Vec<Tag> load_sections(Tag tag, const char* from, i64 stride) {
  using T = hn::TFromD<Tag>;
  const auto section = [&](int i) TENFOLD_LAMBDA {
    return hn::LoadU(hn::Full128<T>{}, reinterpret_cast<const T*>(from + i * stride));
  };
  auto vector = hn::ResizeBitCast(tag, section(0));
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) TENFOLD_LAMBDA {
    ((vector = hn::InsertBlock<kIndex + 1>(vector, section(kIndex + 1))), ...);
  }(std::make_integer_sequence<int, hn::MaxLanes(Tag{}) * sizeof(T) / kSection - 1>{});
  return vector;
}

/// Reads one section from each of as many columns as a vector has lanes, and writes the first
/// `height` rows of them. Loads do the moves between sections, which shuffles would do slowly.
template <class Tag>
TENFOLD_INLINE void transpose_tile(Tag tag, char* to, i64 down, const char* from, i64 along,
                                   i64 height) {
  using T = hn::TFromD<Tag>;
  constexpr int kRows = kSection / sizeof(T);
  hn::Vec<Tag> rows[kRows];
  TENFOLD_UNROLL_ANYWHERE
  for (int i = 0; i < kRows; ++i) rows[i] = load_sections(tag, from + i * along, kRows * along);
  TENFOLD_UNROLL_ANYWHERE
  for (int round = 1; round < kRows; round *= 2) {
    hn::Vec<Tag> mixed[kRows];
    TENFOLD_UNROLL_ANYWHERE
    for (int i = 0; i < kRows / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(tag, rows[i], rows[i + kRows / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(tag, rows[i], rows[i + kRows / 2]);
    }
    TENFOLD_UNROLL_ANYWHERE
    for (int i = 0; i < kRows; ++i) rows[i] = mixed[i];
  }
  TENFOLD_UNROLL_ANYWHERE
  for (int i = 0; i < kRows; ++i) {
    if (i < height) hn::StoreU(rows[i], tag, reinterpret_cast<T*>(to + i * down));
  }
}

/// To contiguous rows from contiguous columns. It reads a whole section of a shorter column.
template <class T, int kLanes = HWY_MAX_BYTES / sizeof(T)>
void transpose(const Strided& given_to, const Strided& given_from, i64 height, i64 width) {
  constexpr i64 kRows = kSection / sizeof(T);
  if constexpr (kLanes > kRows) {
    if (width < kLanes) return transpose<T, kRows>(given_to, given_from, height, width);
  }
  // The stores cannot alias copies, and the strides that are known save multiplications.
  const Strided to{given_to.first, given_to.down, sizeof(T)};
  const Strided from{given_from.first, sizeof(T), given_from.along};
  cover<kLanes>(width, [&](i64 column) TENFOLD_LAMBDA {
    cover<kRows>(larger(height, kRows), [&](i64 row) TENFOLD_LAMBDA {
      transpose_tile(hn::CappedTag<T, kLanes>{}, at(to, row, column), to.down,
                     at(from, row, column), from.along, height);
    });
  });
}

/// For short columns that lie end to end. The last few are read from a copy, which has room after
/// it.
template <class T>
void transpose_short(const Strided& to, const Strided& from, i64 height, i64 width) {
  constexpr i64 kLanes = HWY_MAX_BYTES / sizeof(T);
  const i64 safe = width < 2 * kLanes ? 0 : width - kLanes;
  if (safe != 0) transpose<T>(to, from, height, safe);
  char room[2 * kLanes * kSection];
  std::memmove(room, at(from, 0, safe), (width - safe) * from.along);
  transpose<T>({at(to, 0, safe), to.down, to.along}, {room, from.down, from.along}, height,
               width - safe);
}

/// Returns false if vectors cannot do it.
template <class T>
bool copy_vectors(const Strided& to, const Strided& from, i64 height, i64 width) {
  constexpr i64 kSize = sizeof(T);
  if (to.along != kSize) return false;
  if (from.along == 0 && from.down == kSize && to.down == width * kSize && width <= 4) {
    static constexpr std::array kLoops{repeat<T, 2>, repeat<T, 3>, repeat<T, 4>};
    kLoops[width - 2](at(to, 0, 0), from.first, height);
    return true;
  }
  if (from.along == kSize || from.along == 0) {
    copy_rows<T>(to, from, height, width);
    return true;
  }
  if (from.down != kSize || width * kSize < kSection) return false;
  if (height * kSize >= kSection) {
    transpose<T>(to, from, height, width);
    return true;
  }
  if (height <= 4 || from.along != height * kSize) return false;  // `gather` does the shortest.
  transpose_short<T>(to, from, height, width);
  return true;
}

void copy_as_given(const Strided& to, const Strided& from, i64 height, i64 width, int size) {
  if (to.down == width * to.along && from.down == width * from.along)
    width *= std::exchange(height, 1);
  if (height > 1 && size <= 8 && std::has_single_bit(static_cast<unsigned>(size))) {
    static constexpr std::array kLoops{copy_vectors<u8>, copy_vectors<u16>, copy_vectors<u32>,
                                       copy_vectors<u64>};
    if (kLoops[std::countr_zero(static_cast<unsigned>(size))](to, from, height, width)) return;
  }
  if (width < 8 && height > width) {
    for (i64 column = 0; column < width; ++column)
      copy(at(to, 0, column), to.down, at(from, 0, column), from.down, height, size);
  } else {
    for (i64 row = 0; row < height; ++row)
      copy(at(to, row, 0), to.along, at(from, row, 0), from.along, width, size);
  }
}

/// Blocks go by reference: to copy one whose words were just stored stalls the core.
void copy_block(const Strided& to, const Strided& from, i64 height, i64 width, int size) {
  if (height == 0 || width == 0) return;
  if (width == 1 || (height > 1 && to.along != size && to.down == size))
    return copy_as_given(turned(to), turned(from), width, height, size);
  copy_as_given(to, from, height, width, size);
}

}  // namespace

CopyLoop find_copy_loop() { return copy; }
BlockCopyLoop find_block_copy_loop() { return copy_block; }

}  // namespace tenfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::cpu {

CopyLoop copy_loop() { return TENFOLD_DISPATCH(find_copy_loop)(); }
BlockCopyLoop block_copy_loop() { return TENFOLD_DISPATCH(find_block_copy_loop)(); }

}  // namespace tenfold::cpu
#endif
