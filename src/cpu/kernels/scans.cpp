// The loops of scans. Sums and products of real floats are compiled for every instruction set.
#include "cpu/kernels/targets.hpp"

#include "cpu/order_loops.hpp"
#include "math/order.hpp"
#include "math/product.hpp"
#include "math/sum.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/scans.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenfold::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using namespace math;

template <class R>
class Scanner {
  using State = typename R::State;
  /// Vectors that stay in registers while they take every earlier state.
  static constexpr i64 kStrip = 4;

 public:
  static ScanLoops loops() { return {start, scan, extend, finish}; }

 private:
  static State* as_states(char* bytes) { return reinterpret_cast<State*>(bytes); }
  static const State* as_states(const char* bytes) { return reinterpret_cast<const State*>(bytes); }

  static void start(char* bytes, const char* given, const u8* keep, i64 count) {
    State* HWY_RESTRICT const states = as_states(bytes);
    const auto* const values = reinterpret_cast<const typename R::Value*>(given);
    if (keep == nullptr) {
      for (i64 i = 0; i < count; ++i) states[i] = state_of<R>(values[i], true);
    } else {
      for (i64 i = 0; i < count; ++i) states[i] = state_of<R>(values[i], keep[i] != 0);
    }
  }

  static void finish(char* bytes, const char* states, i64 count) {
    auto* HWY_RESTRICT const results = reinterpret_cast<decltype(R::finish({}, {}))*>(bytes);
    for (i64 i = 0; i < count; ++i) results[i] = R::finish(as_states(states)[i], {});
  }

  /// With `kAlike`, each of `earlier` is one state for the whole row.
  template <bool kAlike>
  TENFOLD_INLINE static void extend_row(State* row, i64 width,
                                        std::span<const char* const> earlier) {
    i64 done = 0;
    if constexpr (Real<State>) {
      const hn::ScalableTag<State> tag;
      const auto lanes = static_cast<i64>(hn::Lanes(tag));
      const auto load = [&](const char* from, i64 at) HWY_ATTR {
        return kAlike ? hn::Set(tag, *as_states(from)) : hn::LoadU(tag, as_states(from) + at);
      };
      for (; done + kStrip * lanes <= width; done += kStrip * lanes) {
        hn::Vec<decltype(tag)> sums[kStrip];
        for (i64 i = 0; i < kStrip; ++i) sums[i] = hn::LoadU(tag, row + done + i * lanes);
        for (const char* const each : earlier) {
          for (i64 i = 0; i < kStrip; ++i) sums[i] = hn::Add(load(each, done + i * lanes), sums[i]);
        }
        for (i64 i = 0; i < kStrip; ++i) hn::StoreU(sums[i], tag, row + done + i * lanes);
      }
      for (; done + lanes <= width; done += lanes) {
        auto sum = hn::LoadU(tag, row + done);
        for (const char* const each : earlier) sum = hn::Add(load(each, done), sum);
        hn::StoreU(sum, tag, row + done);
      }
    }
    for (const char* const each : earlier) {
#pragma GCC ivdep
      for (i64 i = done; i < width; ++i) row[i] = R::merge(as_states(each)[kAlike ? 0 : i], row[i]);
    }
  }

  TENFOLD_INLINE static void extend_rows(State* states, i64 count, i64 width,
                                         std::span<const char* const> earlier) {
    if (width == 1) return extend_row<true>(states, count, earlier);
    for (i64 i = 0; i < count; ++i) extend_row<false>(states + i * width, width, earlier);
  }
  static void extend(char* states, i64 count, i64 width, std::span<const char* const> earlier) {
    extend_rows(as_states(states), count, width, earlier);
  }

  /// Scans each vector of a row by itself, and returns the length of a vector.
  TENFOLD_INLINE static i64 scan_vectors(State* row, i64 count) {
    const hn::ScalableTag<State> tag;
    const hn::RebindToSigned<decltype(tag)> whole;
    const auto lanes = static_cast<i64>(hn::Lanes(tag));
    const auto lane = hn::Iota(whole, 0);
    const auto scanned = [&](auto sums) HWY_ATTR {
      TENFOLD_UNROLL_ANYWHERE
      for (int half = 1; half < lanes; half *= 2) {
        const auto later = hn::TestBit(lane, hn::Set(whole, half));
        const auto last = hn::Or(hn::AndNot(hn::Set(whole, half), lane), hn::Set(whole, half - 1));
        const auto earlier = hn::TableLookupLanes(sums, hn::IndicesFromVec(tag, last));
        sums = hn::MaskedAddOr(sums, hn::RebindMask(tag, later), earlier, sums);
      }
      return sums;
    };
    i64 i = 0;
    for (; i + lanes <= count; i += lanes)
      hn::StoreU(scanned(hn::LoadU(tag, row + i)), tag, row + i);
    if (i < count) hn::StoreN(scanned(hn::LoadN(tag, row + i, count - i)), tag, row + i, count - i);
    return lanes;
  }

  /// Sklansky's scan: the later half of each subtree takes the total of the earlier one.
  static void scan(char* bytes, i64 sheets, i64 count, i64 width) {
    for (State* states = as_states(bytes); sheets-- > 0; states += count * width) {
      if constexpr (!R::kOrdered) {
        for (i64 i = width; i < count * width; ++i)
          states[i] = R::merge(states[i - width], states[i]);
      } else {
        i64 half = 1;
        if constexpr (Real<State>) half = width == 1 ? scan_vectors(states, count) : 1;
        for (; half < count; half *= 2) {
          for (i64 first = half; first < count; first += 2 * half) {
            const char* const total = reinterpret_cast<char*>(states + (first - 1) * width);
            extend_rows(states + first * width, lesser(half, count - first), width, {&total, 1});
          }
        }
      }
    }
  }
};

#define TENFOLD_X(R) \
  if (name == #R) return Scanner<R>::loops();
ScanLoops find_real_scan(std::string_view name) {
  TENFOLD_FOR_REALS(TENFOLD_X, Sum)
  TENFOLD_FOR_REALS(TENFOLD_X, Product)
  return {};
}
#if HWY_TARGET == HWY_STATIC_TARGET
ScanLoops find_other_scan(std::string_view name) {
  // clang-format off
#define TENFOLD_OTHERS(X)                                                                     \
  X(Sum<i8>) X(Sum<u8>) X(Sum<i16>) X(Sum<u16>) X(Sum<i32>) X(Sum<u32>) X(Sum<i64>)           \
  X(Sum<u64>) X(Sum<c64>) X(Sum<c128>) X(Product<u64>) X(Product<c64>) X(Product<c128>)       \
  TENFOLD_FOR_FIELDS(X, Sum) TENFOLD_FOR_FIELDS(X, Product)
  // clang-format on
  TENFOLD_OTHERS(TENFOLD_X)
  return {};
}
#endif
#undef TENFOLD_X

}  // namespace tenfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::cpu {

ScanLoops scan_loops(const ReducerInfo& reducer) {
  const ScanLoops loops = TENFOLD_DISPATCH(find_real_scan)(reducer.name);
  return loops.start != nullptr ? loops : HWY_STATIC_DISPATCH(find_other_scan)(reducer.name);
}

}  // namespace tenfold::cpu
#endif
