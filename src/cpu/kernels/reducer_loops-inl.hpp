// Any reducer, run across SIMD lanes. Each loop body is the reducer's own scalar code, in a form
// that the compiler vectorises; so no reducer is written twice, and no bit depends on the target.
#if defined(TENFOLD_REDUCER_LOOPS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENFOLD_REDUCER_LOOPS_INL
#undef TENFOLD_REDUCER_LOOPS_INL
#else
#define TENFOLD_REDUCER_LOOPS_INL
#endif

#include <hwy/highway.h>

#include "cpu/kernels.hpp"
#include "math/reducers.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenfold::cpu::HWY_NAMESPACE {

using namespace math;

/// `kUnrolls` is false for reducers that would not vectorise anyway.
template <class R, bool kUnrolls>
struct Loops {
  using Value = typename R::Value;
  using State = typename R::State;

  template <int kCount, class Step>
  TENFOLD_INLINE static void for_slots(Step step) {
    if constexpr (kUnrolls) {
#pragma GCC unroll 8
      for (int slot = 0; slot < kCount; ++slot) step(slot);
    } else {
#pragma GCC unroll 1
      for (int slot = 0; slot < kCount; ++slot) step(slot);
    }
  }

  template <int kCount, bool kMasked>
  TENFOLD_INLINE static void fold_lanes(const Array<const Value*, kLeaf> rows, const u32* keep,
                                        State* states, i64 width, const Leaves& leaves, i64 index,
                                        const Arguments& arguments) {
    const i64* const index_per_lane = leaves.index_per_lane;
    const i64 index_per_slot = leaves.index_per_slot;
    const typename R::Leaf empty = R::start(arguments);
#pragma GCC ivdep
    for (i64 lane = 0; lane < width; ++lane) {
      const u32 kept = kMasked ? keep[lane] : ~0U;
      typename R::Leaf leaf = empty;
      if constexpr (R::kScans) {
        for_slots<kCount>([&](int slot) TENFOLD_LAMBDA {
          const Value x = rows[slot][lane];
          if (((kept >> slot) & 1) != 0) R::scan(leaf, x);
        });
      }
      for_slots<kCount>([&](int slot) TENFOLD_LAMBDA {
        const Value x = rows[slot][lane];
        if (((kept >> slot) & 1) != 0) R::add(leaf, x, slot);
      });
      states[lane] = R::close(leaf, R::kIndexed ? index + index_per_lane[lane] : 0, index_per_slot);
    }
  }

  template <int kCount, bool kMasked>
  static void fold_as(const Leaves& leaves, const Arguments& arguments) {
    // Short stretches, so that prefetches go out evenly.
    constexpr i64 kStretch = larger<i64>(256 / sizeof(Value), 32);
    Array<u32, kStretch> counted;
    if (kMasked && leaves.keep == nullptr)
      std::ranges::fill(counted.items, (1U << leaves.count) - 1);
    for (i64 outer = 0; outer < leaves.outer; ++outer) {
      for (i64 first = 0; first < leaves.width; first += kStretch) {
        const i64 width = lesser(kStretch, leaves.width - first);
        Array<const Value*, kLeaf> rows;
        for (int slot = 0; slot < kCount; ++slot) {
          const char* const row = leaves.values + outer * leaves.outer_stride +
                                  lesser(slot, leaves.count - 1) * leaves.slot_stride;
          rows[slot] = reinterpret_cast<const Value*>(row) + first;
          for (i64 byte = 0; leaves.ahead != 0 && byte < width * i64{sizeof(Value)}; byte += 64) {
            __builtin_prefetch(reinterpret_cast<const char*>(rows[slot]) + leaves.ahead + byte);
          }
        }
        Leaves stretch = leaves;
        stretch.index_per_lane += first;
        fold_lanes<kCount, kMasked>(
            rows,
            leaves.keep != nullptr ? leaves.keep + outer * leaves.width + first : counted.items,
            reinterpret_cast<State*>(leaves.states) + outer * leaves.states_pitch + first, width,
            stretch, leaves.index + outer * leaves.index_per_outer, arguments);
      }
    }
  }

  static void add_to_running(const Leaves& leaves) {
    for (i64 outer = 0; outer < leaves.outer; ++outer) {
      for (i64 lane = 0; lane < leaves.width; ++lane) {
        State& state = reinterpret_cast<State*>(leaves.states)[outer * leaves.states_pitch + lane];
        const u32 kept = leaves.keep != nullptr ? leaves.keep[outer * leaves.width + lane] : ~0U;
        for (int slot = 0; slot < leaves.count; ++slot) {
          const char* const row =
              leaves.values + outer * leaves.outer_stride + slot * leaves.slot_stride;
          if (((kept >> slot) & 1) != 0)
            R::add(state, reinterpret_cast<const Value*>(row)[lane], slot);
        }
      }
    }
  }

  static void fold(const Leaves& leaves, const Arguments& arguments) {
    if constexpr (R::kRunning) {
      add_to_running(leaves);
    } else {
      const int plain = leaves.keep == nullptr ? leaves.count : 0;
      if constexpr (kUnrolls) {
        if (plain == kLeaf) return fold_as<kLeaf, false>(leaves, arguments);
        if (plain == 1) return fold_as<1, false>(leaves, arguments);
      }
      // Masking would be most of the work of the cheapest reducers.
      if constexpr (kUnrolls && Real<State>) {
        if (plain == 2) return fold_as<2, false>(leaves, arguments);
        if (plain == 4) return fold_as<4, false>(leaves, arguments);
      }
      fold_as<kLeaf, true>(leaves, arguments);
    }
  }

  static void halve(char* bytes, i64 pairs, i64 width) {
    auto* const states = reinterpret_cast<State*>(bytes);
    if (kUnrolls && width == 1) {
#pragma GCC ivdep
      for (i64 i = 0; i < pairs; ++i) states[i] = R::merge(states[2 * i], states[2 * i + 1]);
      return;
    }
    for (i64 i = 0; i < pairs; ++i) {
      const State* const left = states + 2 * i * width;
#pragma GCC ivdep
      for (i64 lane = 0; lane < width; ++lane)
        states[i * width + lane] = R::merge(left[lane], left[width + lane]);
    }
  }

  static void clear(char* states, i64 count) {
    std::fill_n(reinterpret_cast<State*>(states), count, R::identity());
  }

  static void shift(char* states, i64 count, i64 distance) {
    for (i64 i = 0; R::kIndexed && i < count; ++i)
      R::shift(reinterpret_cast<State*>(states)[i], distance);
  }

  static void finish(const char* bytes, i64 count, const Arguments& given, char* first,
                     [[maybe_unused]] char* second) {
    const Arguments arguments = given;
#pragma GCC ivdep
    for (i64 i = 0; i < count; ++i) {
      auto result = R::finish(reinterpret_cast<const State*>(bytes)[i], arguments);
      if constexpr (requires { result.second; }) {
        reinterpret_cast<decltype(result.first)*>(first)[i] = result.first;
        reinterpret_cast<decltype(result.second)*>(second)[i] = result.second;
      } else {
        reinterpret_cast<decltype(result)*>(first)[i] = result;
      }
    }
  }

  static constexpr ReducerLoops kAll{fold, halve, clear, shift, finish};
};

}  // namespace tenfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
