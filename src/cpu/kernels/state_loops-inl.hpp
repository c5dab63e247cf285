// The loops that merge and finish any reducer's states.
#if defined(TENFOLD_STATE_LOOPS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENFOLD_STATE_LOOPS_INL
#undef TENFOLD_STATE_LOOPS_INL
#else
#define TENFOLD_STATE_LOOPS_INL
#endif

#include <hwy/highway.h>

#include "cpu/kernels.hpp"
#include "cpu/kernels/planes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenfold::cpu::HWY_NAMESPACE {

template <class R, bool kVectorises>
struct StateLoops {
  using State = typename R::State;
  using States = Planes<State, kVectorises>;

  TENFOLD_INLINE static States planes(StateArray array) { return {array.memory, array.capacity}; }

  static constexpr int kPairs = HWY_MAX_BYTES / lesser<int>(alignof(State), 4);

  /// Merges `kPairs` pairs of neighbours. Left to itself, the compiler picks slower shuffles.
  TENFOLD_INLINE static void merge_pairs(States states, i64 from, i64 to) {
    alignas(64) char memory[2][kPairs * sizeof(State)];
    const States even{memory[0], kPairs};
    const States odd{memory[1], kPairs};
    State any;
    States::for_each_plane(any, [&]<class T>(const T& /*member*/, int offset) TENFOLD_LAMBDA {
      using Word = If<Real<T> || Integer<T>, T, u64>;
      const hn::ScalableTag<Word> tag;
#pragma GCC unroll 2
      for (std::size_t i = 0; i < kPairs; i += hn::Lanes(tag)) {
        const Word* const pairs = states.template plane<Word>(offset) + from + 2 * i;
        const auto low = hn::LoadU(tag, pairs);
        const auto high = hn::LoadU(tag, pairs + hn::Lanes(tag));
        hn::Store(hn::ConcatEven(tag, high, low), tag, even.template plane<Word>(offset) + i);
        hn::Store(hn::ConcatOdd(tag, high, low), tag, odd.template plane<Word>(offset) + i);
      }
    });
#pragma GCC ivdep
#pragma GCC unroll 1
    for (int i = 0; i < kPairs; ++i) states.set(to + i, R::merge(even.get(i), odd.get(i)));
  }

  static void halve(StateArray array, i64 first, i64 pairs, i64 width) {
    const States states = planes(array);
    i64 i = 0;
    if constexpr (States::kIsSplit) {
      for (; width == 1 && i + kPairs <= pairs; i += kPairs)
        merge_pairs(states, first + 2 * i, first + i);
    }
    for (; i < pairs; ++i) {
      const i64 left = first + 2 * i * width;
#pragma GCC ivdep
      for (i64 lane = 0; lane < width; ++lane)
        states.set(first + i * width + lane,
                   R::merge(states.get(left + lane), states.get(left + width + lane)));
    }
  }

  static void clear(StateArray array, i64 first, i64 count) {
    for (i64 i = first; i < first + count; ++i) planes(array).set(i, R::identity());
  }

  static void shift(StateArray array, i64 count, i64 distance) {
    for (i64 i = 0; R::kIndexed && i < count; ++i) {
      State state = planes(array).get(i);
      R::shift(state, distance);
      planes(array).set(i, state);
    }
  }

  /// Part by part, since a loop that copies a struct does not vectorise.
  template <class T>
  TENFOLD_INLINE static void put(char* results, i64 i, T result) {
    if constexpr (IsComplex<T>) {
      put(results, 2 * i, result.re);
      put(results, 2 * i + 1, result.im);
    } else {
      reinterpret_cast<T*>(results)[i] = result;
    }
  }

  static bool finish(StateArray array, i64 first, i64 count, const Arguments& given, char* results,
                     [[maybe_unused]] char* second_results) {
    const Arguments arguments = given;
    constexpr bool kHasShortcut = requires { R::shortcut(R::identity(), arguments); };
    u64 undecided = 0;
#pragma GCC ivdep
    for (i64 i = 0; i < count; ++i) {
      const State state = planes(array).get(first + i);
      const auto result = [&]() TENFOLD_LAMBDA {
        if constexpr (kHasShortcut) {
          return R::shortcut(state, arguments);
        } else {
          return R::finish(state, arguments);
        }
      }();
      if constexpr (R::kTentative) undecided |= is_undecided(result) ? 1 : 0;
      if constexpr (requires { result.second; }) {
        put(results, i, result.first);
        put(second_results, i, result.second);
      } else {
        put(results, i, result);
      }
    }
    if constexpr (kHasShortcut) {
      if (undecided != 0)
        return finish_hard(array, first, count, given, reinterpret_cast<f64*>(results));
    }
    return undecided != 0;
  }

  /// Those that a shortcut left.
  static bool finish_hard(StateArray array, i64 first, i64 count, const Arguments& arguments,
                          f64* results) {
    bool undecided = false;
    for (i64 i = 0; i < count; ++i) {
      if (!is_undecided(results[i])) continue;
      results[i] = R::finish(planes(array).get(first + i), arguments);
      undecided |= is_undecided(results[i]);
    }
    return undecided;
  }
};

}  // namespace tenfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
