// The loops of selection, for every instruction set.
#include "cpu/kernels/targets.hpp"

#include <bit>

#include "cpu/order_loops.hpp"
#include "math/order.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/keys.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenfold::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using namespace math;

template <class Key>
class Selector {
  using Tag = hn::CappedTag<Key, kSpareKeys>;
  static constexpr Tag kTag{};

 public:
  static KeyLoops<Key> loops(DType value, bool largest) {
    const auto make_keys = visit(value, [&]<class T>(T /*tag*/) -> decltype(KeyLoops<Key>::make) {
      if constexpr (OneOf<T, f32, f64, i32, i64, u64> && sizeof(T) == sizeof(Key))
        return largest ? make<T, true> : make<T, false>;
      return nullptr;
    });
    return {make_keys, count_from, filter, collect, partition, of_rank};
  }

 private:
  template <class T, bool kLargest>
  static void make(Key* HWY_RESTRICT keys, const char* values, const u8* keep, i64 count) {
    for (i64 i = 0; i < count; ++i)
      keys[i] = Keys<T, kLargest>::of(reinterpret_cast<const T*>(values)[i]);
    if (keep == nullptr) return;
    for (i64 i = 0; i < count; ++i) keys[i] = keep[i] != 0 ? keys[i] : 0;
  }

  /// Calls `use(vector, exists, first)`.
  template <class Use>
  TENFOLD_INLINE static void for_each_vector(const Key* keys, i64 count, Use use) {
    const auto lanes = static_cast<i64>(hn::Lanes(kTag));
    i64 i = 0;
    for (; i + lanes <= count; i += lanes)
      use(hn::LoadU(kTag, keys + i), hn::Not(hn::MaskFalse(kTag)), i);
    if (i < count) use(hn::LoadU(kTag, keys + i), hn::FirstN(kTag, count - i), i);
  }

  static i64 count_from(const Key* keys, i64 count, Key least) {
    std::size_t found = 0;
    for_each_vector(keys, count, [&](auto vector, auto exists, i64 /*first*/) HWY_ATTR {
      found += hn::CountTrue(kTag, hn::AndNot(hn::Lt(vector, hn::Set(kTag, least)), exists));
    });
    return static_cast<i64>(found);
  }

  static i64 filter(const Key* keys, i64 count, Key least, Key most, Key* to) {
    Key* end = to;
    for_each_vector(keys, count, [&](auto vector, auto exists, i64 /*first*/) HWY_ATTR {
      const auto above = hn::Sub(vector, hn::Set(kTag, least));
      const auto inside = hn::AndNot(hn::Gt(above, hn::Set(kTag, most - least)), exists);
      hn::StoreU(hn::Compress(vector, inside), kTag, end);
      end += hn::CountTrue(kTag, inside);
    });
    return end - to;
  }

  static i64 collect(const Key* keys, i64 count, i64 first_index, Key least, Key* to,
                     i64* indices) {
    i64 found = 0;
    for_each_vector(keys, count, [&](auto vector, auto exists, i64 first) HWY_ATTR {
      std::array<u8, 8> bytes{};
      hn::StoreMaskBits(kTag, hn::AndNot(hn::Lt(vector, hn::Set(kTag, least)), exists),
                        bytes.data());
      for (auto passed = bit_cast<u64>(bytes); passed != 0; passed &= passed - 1, ++found) {
        const i64 place = first + std::countr_zero(passed);
        to[found] = keys[place];
        indices[found] = first_index + place;
      }
    });
    return found;
  }

  static Pair<i64> partition(const Key* keys, i64 count, Key pivot, Key* to) {
    const auto lanes = static_cast<i64>(hn::Lanes(kTag));
    const auto middle = hn::Set(kTag, pivot);
    Key* front = to;
    Key* back = to + count;
    for_each_vector(keys, count, [&](auto vector, auto exists, i64 /*first*/) HWY_ATTR {
      const auto above = hn::And(hn::Gt(vector, middle), exists);
      const auto below = hn::And(hn::Lt(vector, middle), exists);
      const auto high = hn::Compress(vector, above);
      const auto low = hn::Compress(vector, below);
      const std::size_t highs = hn::CountTrue(kTag, above);
      const std::size_t lows = hn::CountTrue(kTag, below);
      if (back - front >= 2 * lanes) {  // Whole vectors spill only into the gap.
        hn::StoreU(high, kTag, front);
        hn::StoreU(hn::Reverse(kTag, low), kTag, back - lanes);
      } else {
        hn::StoreN(high, kTag, front, highs);
        hn::StoreN(low, kTag, back - lows, lows);
      }
      front += highs;
      back -= lows;
    });
    return {front - to, to + count - back};
  }

  /// It is the smallest key with no more than `rank` above it.
  static Key of_rank(const Key* keys, int count, i64 step, i64 rank) {
    std::array<Key, kFewKeys> few{};
    for (int i = 0; i < count; ++i) few[i] = keys[i * step];
    auto smallest = hn::Set(kTag, ~Key{0});
    for_each_vector(few.data(), count, [&](auto vector, auto exists, i64 /*first*/) HWY_ATTR {
      auto above = hn::Zero(kTag);
      for (const Key key : few)
        above = hn::Sub(above, hn::VecFromMask(kTag, hn::Gt(hn::Set(kTag, key), vector)));
      const auto early = hn::AndNot(hn::Gt(above, hn::Set(kTag, static_cast<Key>(rank))), exists);
      smallest = hn::IfThenElse(early, hn::Min(smallest, vector), smallest);
    });
    return hn::ReduceMin(kTag, smallest);
  }
};

KeyLoops<u32> find_narrow_loops(DType value, bool largest) {
  return Selector<u32>::loops(value, largest);
}
KeyLoops<u64> find_wide_loops(DType value, bool largest) {
  return Selector<u64>::loops(value, largest);
}

}  // namespace tenfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::cpu {

template <>
KeyLoops<math::u32> key_loops(DType value, bool largest) {
  return TENFOLD_DISPATCH(find_narrow_loops)(value, largest);
}
template <>
KeyLoops<u64> key_loops(DType value, bool largest) {
  return TENFOLD_DISPATCH(find_wide_loops)(value, largest);
}

}  // namespace tenfold::cpu
#endif
