// How a row of lanes gets from memory to a reducer: narrow floats widen, and flags become masks.
#if defined(TENFOLD_INTAKE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENFOLD_INTAKE_INL
#undef TENFOLD_INTAKE_INL
#else
#define TENFOLD_INTAKE_INL
#endif

#include <hwy/highway.h>

#include "cpu/kernels.hpp"
#include "cpu/kernels/planes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenfold::cpu::HWY_NAMESPACE {

/// On the other targets, Highway's promotion of f16 loses the infinities and NaN.
inline constexpr bool kPromotesHalves =
    HWY_TARGET != HWY_SSE2 && HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR;

/// Calls `visit(tag, first)` for each vector of `kLanes` Ts.
template <class T, int kLanes, class Visit>
TENFOLD_INLINE void for_each_vector(Visit visit) {
  const hn::CappedTag<T, kLanes> tag;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < kLanes; i += hn::Lanes(tag)) visit(tag, i);
}

/// Compilers do not vectorise with the hardware's f16 conversion on their own. It serves float8
/// too: an e5m2 is the upper half of an f16, and an e4m3 fits in one that is 256 times too small.
template <class T, int kLanes>
TENFOLD_INLINE void widen(const char* row, f32* wide) {
  alignas(64) i16 halves[kLanes];
  if constexpr (sizeof(T) == 1) {
    for_each_vector<i16, kLanes>([&]<class Tag>(Tag tag, std::size_t i) TENFOLD_LAMBDA {
      const auto bytes = hn::LoadU(hn::Rebind<i8, Tag>{}, reinterpret_cast<const i8*>(row) + i);
      auto codes = hn::ShiftLeft<kSame<T, e5m2> ? 8 : 7>(hn::PromoteTo(tag, bytes));
      if constexpr (kSame<T, e4m3>) {  // The exponent's top bit is set only for NaN, by a carry.
        const auto top = hn::Set(tag, 0x4000);
        codes = hn::AndNot(top, codes);
        codes = hn::Or(codes, hn::And(top, hn::Add(codes, hn::Set(tag, 0x80))));
      }
      hn::Store(codes, tag, halves + i);
    });
    row = reinterpret_cast<const char*>(halves);
  }
  using Half = If<kSame<T, bf16>, hwy::bfloat16_t, hwy::float16_t>;
  for_each_vector<f32, kLanes>([&]<class Tag>(Tag tag, std::size_t i) TENFOLD_LAMBDA {
    const auto codes = hn::LoadU(hn::Rebind<i16, Tag>{}, reinterpret_cast<const i16*>(row) + i);
    auto x = hn::PromoteTo(tag, hn::BitCast(hn::Rebind<Half, Tag>{}, codes));
    if constexpr (kSame<T, e4m3>) x = hn::Mul(x, hn::Set(tag, 256));
    hn::StoreU(x, tag, wide + i);
  });
}

/// Stands for f32 and the narrower floats, in a loop that asks which in each row. That is a little
/// slower than a loop for each, and far quicker to build.
struct AnyFloat;

/// One slot of a group of lanes, as the reducer takes it.
template <class Stored, class Value, int kLanes>
struct Row {
  alignas(64) Value wide[kLanes];
  const char* first;

  TENFOLD_INLINE Row(const char* first, DType stored) : first(first) {
    if constexpr (kSame<Stored, AnyFloat>) {
      either(stored).store(wide);
    } else if constexpr (!kSame<Stored, Value>) {
      widen<Stored, kLanes>(first, wide);
    }
  }
  [[nodiscard]] TENFOLD_INLINE const Value* values() const {
    return kSame<Stored, Value> ? reinterpret_cast<const Value*>(first) : wide;
  }

 private:
  [[nodiscard]] TENFOLD_INLINE Registers<f32, kLanes> either(DType stored) const {
    const auto as = [&]<class T>(T /*tag*/) TENFOLD_LAMBDA {
      return Registers<f32, kLanes>::load(Row<T, f32, kLanes>(first, stored).values());
    };
    switch (stored) {
      case DType::bfloat16:
        return as(bf16{});
      case DType::float16:
        return as(f16{});
      case DType::float8_e4m3fn:
        return as(e4m3{});
      case DType::float8_e5m2:
        return as(e5m2{});
      default:
        return as(f32{});
    }
  }
};

/// Flags for a group of lanes: from `kMaxLanesAtOnce - n` on, the first n are set.
inline constexpr auto kLeadingFlags = [] {
  std::array<u8, std::size_t{2} * kMaxLanesAtOnce> flags{};
  std::fill_n(flags.begin(), kMaxLanesAtOnce, 0xff);
  return flags;
}();

/// All ones in the lanes that count, and zero in the others.
template <class Mask, int kLanes>
struct Masks : Registers<Mask, kLanes> {
  using Base = Registers<Mask, kLanes>;

  /// Where a byte is not zero.
  TENFOLD_INLINE static Masks flagged(const u8* flags) {
    alignas(64) Mask lanes[kLanes];
    if constexpr (kLanes == 1) {
      lanes[0] = *flags != 0 ? -1 : 0;
    } else {
      for_each_vector<Mask, kLanes>([&]<class Tag>(Tag tag, std::size_t i) TENFOLD_LAMBDA {
        const auto bytes = hn::LoadU(hn::Rebind<i8, Tag>{}, reinterpret_cast<const i8*>(flags) + i);
        const auto store = [&](auto wide) TENFOLD_LAMBDA {
          hn::Store(hn::VecFromMask(tag, hn::Ne(wide, hn::Zero(tag))), tag, lanes + i);
        };
        if constexpr (sizeof(Mask) == 1) {
          store(bytes);
        } else {
          store(hn::PromoteTo(tag, bytes));
        }
      });
    }
    return {Base::load(lanes)};
  }
  TENFOLD_INLINE static Masks leading(int count) {
    return flagged(kLeadingFlags.data() + kMaxLanesAtOnce - count);
  }
  TENFOLD_INLINE static Masks uniform(bool keep) {
    Masks masks{};
    masks.for_each(
        0, [&](auto& vector, int /*place*/) TENFOLD_LAMBDA { vector -= static_cast<Mask>(keep); });
    return masks;
  }
  /// Where a value is no NaN.
  template <Real T>
  TENFOLD_INLINE static Masks numbers(const T* values) {
    return each(Registers<T, kLanes>::load(values),
                [](auto x, auto /*own*/) TENFOLD_LAMBDA { return x == x; });
  }

  TENFOLD_INLINE Masks operator&(Masks other) const {
    return each(other, [](auto a, auto b) TENFOLD_LAMBDA { return a & b; }, *this);
  }
  TENFOLD_INLINE Masks operator|(Masks other) const {
    return each(other, [](auto a, auto b) TENFOLD_LAMBDA { return a | b; }, *this);
  }
  /// Each lane twice over.
  [[nodiscard]] TENFOLD_INLINE Masks<Mask, 2 * kLanes> doubled() const {
    alignas(64) Mask lanes[kLanes];
    alignas(64) Mask twice[2 * kLanes];
    this->store(lanes);
    for_each_vector<Mask, kLanes>([&](auto tag, std::size_t i) TENFOLD_LAMBDA {
      const auto own = hn::Load(tag, lanes + i);
      hn::StoreInterleaved2(own, own, tag, twice + 2 * i);
    });
    return {Registers<Mask, 2 * kLanes>::load(twice)};
  }
  [[nodiscard]] TENFOLD_INLINE bool all() const {
    alignas(64) Mask lanes[kLanes];
    this->store(lanes);
    bool all = true;
    for_each_vector<Mask, kLanes>([&](auto tag, std::size_t i) TENFOLD_LAMBDA {
      all &= hn::AllTrue(tag, hn::MaskFromVec(hn::Load(tag, lanes + i)));
    });
    return all;
  }

 private:
  template <class Other, class Operation>
  TENFOLD_INLINE static Masks each(const Other& other, Operation operation, Masks own = {}) {
    own.for_each(0, [&]<class Vector>(Vector& vector, int place) TENFOLD_LAMBDA {
      vector = reinterpret_cast<Vector>(operation(other.vectors[place / sizeof(Vector)], vector));
    });
    return own;
  }
};

}  // namespace tenfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
