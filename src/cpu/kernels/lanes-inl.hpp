// A reducer's leaves, side by side in SIMD registers. Each loop body is the reducer's own scalar
// code, in a form that the compiler vectorises; so no reducer is written twice, and no bit depends
// on the target.
#if defined(TENFOLD_LANES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENFOLD_LANES_INL
#undef TENFOLD_LANES_INL
#else
#define TENFOLD_LANES_INL
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "cpu/kernels/intake-inl.hpp"
#include "cpu/kernels/planes-inl.hpp"
#include "math/mean.hpp"
#include "math/moments.hpp"
#include "math/sum.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenfold::cpu::HWY_NAMESPACE {

/// `chosen` where `mask` is all ones, and `other` where it is zero. Given a plain selection, GCC
/// makes stores conditional, with a branch for each, and so keeps leaves out of the registers.
template <class T, class Mask>
TENFOLD_INLINE T blend(Mask mask, T chosen, T other) {
  if constexpr (__is_class(T)) {
    [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) TENFOLD_LAMBDA {
      ((member<kIndex>(chosen) = blend(mask, member<kIndex>(chosen), member<kIndex>(other))), ...);
    }(MemberNumbers<T>{});
    return chosen;
  } else {
    const auto changes = (bits(chosen) ^ bits(other)) & static_cast<Bits<T>>(mask);
    return bit_cast<T>(static_cast<Bits<T>>(bits(other) ^ changes));
  }
}

/// The passes over a leaf's elements.
enum class Step { scan, sketch, add };

/// Leaves of `kLanes` adjacent positions, whose planes become vectors.
template <class R, int kLanes>
class Lanes {
 public:
  using Value = typename R::Value;
  using Leaf = typename R::Leaf;
  using Mask = hwy::SignedFromSize<alignof(Value)>;

  TENFOLD_INLINE explicit Lanes(const Leaf& empty) {
    change<false>([&](Leaf& leaf, int /*lane*/) TENFOLD_LAMBDA { leaf = empty; });
  }

  template <Step kStep>
  TENFOLD_INLINE void feed(const Value* values, int slot) {
    change([&](Leaf& leaf, int lane) TENFOLD_LAMBDA { step<R, kStep>(leaf, values[lane], slot); });
  }
  template <Step kStep>
  TENFOLD_INLINE void feed(const Value* values, int slot, Masks<Mask, kLanes> masks) {
    alignas(64) Mask lanes[kLanes];
    masks.store(lanes);
    change([&](Leaf& leaf, int lane)
               TENFOLD_LAMBDA { step_where<R, kStep>(lanes[lane], leaf, values[lane], slot); });
  }

  TENFOLD_INLINE bool are_settled() {
    alignas(64) Mask settled[kLanes];
    change([&](Leaf& leaf, int lane)
               TENFOLD_LAMBDA { settled[lane] = R::is_settled(leaf) ? -1 : 0; });
    return Masks<Mask, kLanes>{Registers<Mask, kLanes>::load(settled)}.all();
  }

  template <class States>
  TENFOLD_INLINE void close(States states, i64 first, i64 index, const i64* index_per_lane,
                            i64 index_per_slot) {
    change([&](Leaf& leaf, int lane) TENFOLD_LAMBDA {
      const i64 own = R::kIndexed ? index + index_per_lane[lane] : 0;
      states.set(first + lane, R::close(leaf, own, index_per_slot));
    });
  }

 private:
  /// Calls `step(leaf, lane)`. The memory that the leaves pass through is optimised away.
  template <bool kReads = true, class Action>
  TENFOLD_INLINE void change(Action step) {
    if constexpr (kLanes == 1) {
      step(leaves_, 0);
    } else {
      alignas(64) char memory[kLanes * sizeof(Leaf)];
      const Planes<Leaf, true> planes{memory, kLanes};
      leaves_.for_each(0, [&]<class Vector>(Vector& vector, int place) TENFOLD_LAMBDA {
        if constexpr (kReads) *reinterpret_cast<Vector*>(memory + place) = vector;
      });
      for_each_lane([&](int lane) TENFOLD_LAMBDA {
        Leaf leaf = kReads ? planes.get(lane) : Leaf{};
        step(leaf, lane);
        planes.set(lane, leaf);
      });
      leaves_.for_each(0, [&]<class Vector>(Vector& vector, int place) TENFOLD_LAMBDA {
        vector = *reinterpret_cast<const Vector*>(memory + place);
      });
    }
  }

  template <class Part, Step kStep>
  TENFOLD_INLINE static void step(typename Part::Leaf& leaf, Value x, int slot) {
    if constexpr (kStep == Step::sketch) {
      Part::sketch(leaf, x, true);
    } else {
      kStep == Step::scan ? Part::scan(leaf, x) : Part::add(leaf, x, slot);
    }
  }
  template <class Part, Step kStep>
  TENFOLD_INLINE static void step_where(Mask mask, typename Part::Leaf& leaf, Value x, int slot) {
    if constexpr (kStep == Step::sketch) {
      Part::sketch(leaf, x, mask != 0);
    } else if constexpr (requires { Part::neutral(); }) {
      step<Part, kStep>(leaf, blend(mask, x, Part::neutral()), slot);
    } else if constexpr (requires { requires kSame<typename Part::First::Value, Value>; }) {
      step_where<typename Part::First, kStep>(mask, leaf.first, x, slot);
      step_where<typename Part::Second, kStep>(mask, leaf.second, x, slot);
    } else if constexpr (kLanes == 1) {
      if (mask != 0) step<Part, kStep>(leaf, x, slot);
    } else if constexpr (kStep == Step::add && !__is_class(Value) &&
                         requires { Part::add_if(leaf, x, slot, true); }) {
      Part::add_if(leaf, x, slot, mask != 0);
    } else {
      typename Part::Leaf fed = leaf;
      step<Part, kStep>(fed, x, slot);
      leaf = blend(mask, fed, leaf);
    }
  }

  /// Loops of one vector each, which vectorise to straight code whose planes stay in registers.
  template <class Action>
  TENFOLD_INLINE static void for_each_lane(Action step) {
    constexpr int kVector = std::clamp<int>(HWY_MAX_BYTES / alignof(Value), 1, kLanes);
#pragma GCC unroll 8
    for (int first = 0; first < kLanes; first += kVector) {
#pragma GCC ivdep
#pragma GCC unroll 1
      for (int lane = 0; lane < kVector; ++lane) step(first + lane);
    }
  }

  If<kLanes == 1, Leaf, Registers<Leaf, kLanes>> leaves_;
};

/// The reducers that treat each part of a complex number as their real form would.
template <template <class> class R, class T>
concept KeepsPartsApart = kSame<R<T>, Sum<T>> || kSame<R<T>, Mean<T>> || kSame<R<T>, Moments<T>>;

/// Their parts stay interleaved, as memory has them, until the leaves close.
template <template <class> class R, IsComplex T, int kLanes>
  requires(kLanes > 1 && KeepsPartsApart<R, T>)
class Lanes<R<T>, kLanes> {
  using Part = R<PartOf<T>>;
  using Parts = Lanes<Part, 2 * kLanes>;

 public:
  using Mask = typename Parts::Mask;

  TENFOLD_INLINE explicit Lanes(typename R<T>::Leaf empty) : parts_(member<0>(empty)) {}

  template <Step kStep>
  TENFOLD_INLINE void feed(const T* values, int slot) {
    parts_.template feed<kStep>(reinterpret_cast<const PartOf<T>*>(values), slot);
  }
  template <Step kStep>
  TENFOLD_INLINE void feed(const T* values, int slot, Masks<Mask, kLanes> masks) {
    parts_.template feed<kStep>(reinterpret_cast<const PartOf<T>*>(values), slot, masks.doubled());
  }

  template <class States>
  TENFOLD_INLINE void close(States states, i64 first, i64 /*index*/, const i64* /*index_per_lane*/,
                            i64 /*index_per_slot*/) {
    alignas(64) char memory[2 * kLanes * sizeof(typename Part::State)];
    const Planes<typename Part::State, true> closed{memory, 2 * kLanes};
    parts_.close(closed, 0, 0, nullptr, 0);
#pragma GCC ivdep
#pragma GCC unroll 1
    for (int lane = 0; lane < kLanes; ++lane)
      states.set(first + lane, {closed.get(2 * lane), closed.get(2 * lane + 1)});
  }

 private:
  Parts parts_;
};

}  // namespace tenfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
