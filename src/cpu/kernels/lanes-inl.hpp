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

#include "math/reducer.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenfold::cpu::HWY_NAMESPACE {

using namespace math;
namespace hn = hwy::HWY_NAMESPACE;

/// On the other targets, Highway's promotion of f16 loses the infinities and NaN.
inline constexpr bool kPromotesHalves =
    HWY_TARGET != HWY_SSE2 && HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR;

/// Leaves of `kLanes` adjacent positions. Each word of a leaf has an array, which becomes vectors.
template <class R, int kLanes>
class Lanes {
 public:
  using Value = typename R::Value;
  using Leaf = typename R::Leaf;

  TENFOLD_INLINE explicit Lanes(const Leaf& empty) {
    const auto words = bit_cast<Words>(empty);
    fill(head_, bit_cast<Head>(words[0]));
#pragma GCC unroll 16
    for (int i = 1; i < kWords; ++i) fill(tail_[i - 1], words[i]);
  }

  /// Applies `step(leaf, x)` in each lane that `keeps(lane)`.
  template <class Stored, class Keeps, class Step>
  TENFOLD_INLINE void feed(const Stored* row, Keeps keeps, Step step) {
    alignas(64) Value wide[kLanes];
    const Value* const values = widen(row, wide);
    for_each_lane([&](int lane) TENFOLD_LAMBDA {
      Leaf leaf = get(lane);
      step(leaf, values[lane]);
      const auto words = bit_cast<Words>(leaf);
      const bool kept = keeps(lane);
      const Head head = head_[lane];
      head_[lane] = kept ? bit_cast<Head>(words[0]) : head;
#pragma GCC unroll 16
      for (int i = 1; i < kWords; ++i) {
        const Word before = tail_[i - 1][lane];
        tail_[i - 1][lane] = kept ? words[i] : before;
      }
    });
  }

  TENFOLD_INLINE void close(typename R::State* states, i64 index, const i64* index_per_lane,
                            i64 index_per_slot) const {
    for_each_lane([&](int lane) TENFOLD_LAMBDA {
      states[lane] =
          R::close(get(lane), R::kIndexed ? index + index_per_lane[lane] : 0, index_per_slot);
    });
  }

 private:
  using Word = If<alignof(Leaf) == 8, u64, u32>;
  /// A leaf of floats starts with one. Only as such does a maximum become one instruction.
  using Head = If<Real<Value>, If<alignof(Leaf) == 8, f64, f32>, Word>;
  static constexpr int kWords = sizeof(Leaf) / (alignof(Leaf) == 8 ? 8 : 4);
  using Words = Array<Word, kWords>;

  /// Loops of one vector each, which vectorise to straight code whose words stay in registers.
  template <class Step>
  TENFOLD_INLINE static void for_each_lane(Step step) {
    constexpr int kVector =
        std::clamp<int>(HWY_MAX_BYTES / lesser(sizeof(Value), sizeof(Word)), 1, kLanes);
#pragma GCC unroll 8
    for (int first = 0; first < kLanes; first += kVector) {
#pragma GCC ivdep
#pragma GCC unroll 1
      for (int lane = 0; lane < kVector; ++lane) step(first + lane);
    }
  }
  template <class T>
  TENFOLD_INLINE static void fill(T* words, T word) {
    const hn::CappedTag<T, kLanes> tag;
#pragma GCC unroll 8
    for (std::size_t lane = 0; lane < kLanes; lane += hn::Lanes(tag))
      hn::StoreU(hn::Set(tag, word), tag, words + lane);
  }
  [[nodiscard]] TENFOLD_INLINE Leaf get(int lane) const {
    Words words;
    words[0] = bit_cast<Word>(head_[lane]);
#pragma GCC unroll 16
    for (int i = 1; i < kWords; ++i) words[i] = tail_[i - 1][lane];
    return bit_cast<Leaf>(words);
  }

  /// Compilers do not vectorise with the hardware's conversions on their own.
  template <class Stored>
  TENFOLD_INLINE static const Value* widen(const Stored* row, Value* wide) {
    if constexpr (kSame<Stored, Value>) {
      return row;
    } else {
      using Half = If<kSame<Stored, f16>, hwy::float16_t, hwy::bfloat16_t>;
      const hn::CappedTag<f32, kLanes> tag;
      const hn::Rebind<Half, decltype(tag)> narrow;
#pragma GCC unroll 8
      for (std::size_t i = 0; i < kLanes; i += hn::Lanes(tag)) {
        const auto halves = hn::LoadU(narrow, reinterpret_cast<const Half*>(row) + i);
        hn::Store(hn::PromoteTo(tag, halves), tag, wide + i);
      }
      return wide;
    }
  }

  alignas(64) Head head_[kLanes];
  alignas(64) Word tail_[larger(kWords - 1, 1)][kLanes];
};

}  // namespace tenfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
