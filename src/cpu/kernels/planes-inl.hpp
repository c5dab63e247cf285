// Arrays of leaves or states, stored member by member. A loop over whole structs would spend most
// of its instructions on shuffles; over planes, each member of several structs is one vector.
#if defined(TENFOLD_PLANES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENFOLD_PLANES_INL
#undef TENFOLD_PLANES_INL
#else
#define TENFOLD_PLANES_INL
#endif

#include <hwy/highway.h>

#include <tuple>

#include "math/reducer.hpp"
#include "plan/members.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenfold::cpu::HWY_NAMESPACE {

using namespace math;
namespace hn = hwy::HWY_NAMESPACE;

template <class T>
constexpr int aligned(int offset) {
  return (offset + alignof(T) - 1) / alignof(T) * alignof(T);
}

/// Calls `visit(number, offset)` for each number in `x`, which lies at `offset` or just after.
/// Returns the offset of its end.
template <class T, class Visit>
TENFOLD_INLINE int for_each_member(T& x, int offset, Visit visit) {
  offset = aligned<T>(offset);
  if constexpr (__is_class(T)) {
    [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) TENFOLD_LAMBDA {
      int next = offset;
      ((next = for_each_member(member<kIndex>(x), next, visit)), ...);
    }(MemberNumbers<T>{});
  } else {
    visit(x, offset);
  }
  return offset + sizeof(T);
}

/// `capacity` Ts in as many bytes as an array would take. The plane of a member starts at
/// `capacity` times its offset. Unless `kSplit`, there is one plane, of whole Ts.
template <class T, bool kSplit>
struct Planes {
  static constexpr bool kIsSplit = kSplit;

  char* memory;
  i64 capacity;

  /// Calls `visit(member, offset)` for each part of `x` that has a plane.
  template <class Visit>
  TENFOLD_INLINE static void for_each_plane(T& x, Visit visit) {
    if constexpr (kSplit) {
      for_each_member(x, 0, visit);
    } else {
      visit(x, 0);
    }
  }
  template <class Member>
  [[nodiscard]] TENFOLD_INLINE Member* plane(int offset) const {
    return reinterpret_cast<Member*>(memory + offset * capacity);
  }

  [[nodiscard]] TENFOLD_INLINE T get(i64 i) const {
    T x;
    for_each_plane(x, [&]<class Member>(Member& member, int offset)
                          TENFOLD_LAMBDA { member = plane<Member>(offset)[i]; });
    return x;
  }
  TENFOLD_INLINE void set(i64 i, T x) const {
    for_each_plane(x, [&]<class Member>(const Member& member, int offset)
                          TENFOLD_LAMBDA { plane<Member>(offset)[i] = member; });
  }
};

/// The planes of `kCount` Ts, as variables. What a loop carries in an array stays in memory.
template <class T, int kCount>
struct Registers {
  static constexpr int kBytes = lesser<int>(kCount * sizeof(T), HWY_MAX_BYTES);
  using Vector [[gnu::vector_size(kBytes)]] = T;
  using Unaligned [[gnu::vector_size(kBytes), gnu::aligned(1), gnu::may_alias]] = T;
  Vector vectors[kCount * sizeof(T) / kBytes];

  /// Calls `visit(vector, bytes from the start of the planes)`.
  template <class Visit>
  TENFOLD_INLINE void for_each(int offset, Visit visit) {
    [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) TENFOLD_LAMBDA {
      (visit(vectors[kIndex], offset * kCount + kIndex * kBytes), ...);
    }(std::make_integer_sequence<int, kCount * sizeof(T) / kBytes>{});
  }
  TENFOLD_INLINE static Registers load(const T* from) {
    Registers loaded;
    loaded.for_each(0, [&](Vector& vector, int place) TENFOLD_LAMBDA {
      vector = reinterpret_cast<const Unaligned*>(from)[place / kBytes];
    });
    return loaded;
  }
  TENFOLD_INLINE void store(T* to) const {
    Registers(*this).for_each(0, [&](Vector& vector, int place) TENFOLD_LAMBDA {
      reinterpret_cast<Unaligned*>(to)[place / kBytes] = vector;
    });
  }
};

template <class T, int kCount>
  requires std::is_class_v<T>
struct Registers<T, kCount> {
  template <int kIndex>
  using Member = std::remove_reference_t<decltype(member<kIndex>(std::declval<T&>()))>;
  template <int... kIndex>
  static std::tuple<Registers<Member<kIndex>, kCount>...> all(
      std::integer_sequence<int, kIndex...>);
  decltype(all(MemberNumbers<T>{})) members;

  template <class Visit>
  TENFOLD_INLINE void for_each(int offset, Visit visit) {
    [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) TENFOLD_LAMBDA {
      ((offset = aligned<Member<kIndex>>(offset), std::get<kIndex>(members).for_each(offset, visit),
        offset += sizeof(Member<kIndex>)),
       ...);
    }(MemberNumbers<T>{});
  }
};

}  // namespace tenfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
