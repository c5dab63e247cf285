// The loops of any reducer: folding leaves, merging states and finishing them.
#if defined(TENFOLD_REDUCER_LOOPS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENFOLD_REDUCER_LOOPS_INL
#undef TENFOLD_REDUCER_LOOPS_INL
#else
#define TENFOLD_REDUCER_LOOPS_INL
#endif

#include <hwy/highway.h>

#include <bit>
#include <cstring>
#include <utility>

#include "cpu/kernels.hpp"
#include "cpu/kernels/lanes-inl.hpp"
#include "math/reducers.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenfold::cpu::HWY_NAMESPACE {

inline constexpr std::size_t kRegisterBytes = HWY_MAX_BYTES == 64 ? 2048 : 512;

/// Copies some bytes, after clearing `room`. Inlined, it would become a slow string instruction.
[[gnu::noinline]] inline void pad(void* to, std::size_t room, const void* from, std::size_t bytes) {
  if (room != 0) std::memset(to, 0, room);
  std::memcpy(to, from, bytes);
}

/// `kVectorises` is false for reducers that would gain nothing from lanes.
template <class R, bool kVectorises>
struct Loops {
  using Value = typename R::Value;
  using State = typename R::State;

  /// Several vectors, for independent chains of work, but no more than the registers hold.
  static constexpr int kLanes =
      !kVectorises ? 1
                   : std::min<int>({sizeof(Value) == 1 ? kMaxLanesAtOnce : 32, 128 / sizeof(Value),
                                    std::bit_floor(kRegisterBytes / 2 / sizeof(typename R::Leaf))});

  /// How a group of lanes learns which of its elements count.
  enum class Mask { none, width, flags };

  TENFOLD_INLINE static void widen_flags(const u8* flags, int width, Array<u32, kLanes>& wide) {
    Array<u8, kLanes> padded;
    if (width < kLanes) pad(&padded, kLanes, std::exchange(flags, padded.items), width);
    const hn::CappedTag<u32, kLanes> tag;
    const hn::Rebind<u8, decltype(tag)> narrow;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kLanes; i += hn::Lanes(tag))
      hn::StoreU(hn::PromoteTo(tag, hn::LoadU(narrow, flags + i)), tag, wide.items + i);
  }

  /// Folds `width` lanes, from `first` on, of one row of leaves.
  template <class Stored, Mask kMask>
  TENFOLD_INLINE static void fold_lanes(const Leaves& leaves, i64 outer, i64 first, int width,
                                        const typename R::Leaf& empty) {
    constexpr i64 kBytes = kLanes * sizeof(Stored);
    const char* const top = leaves.values + outer * leaves.outer_stride + first * sizeof(Stored);
    const int last = leaves.count - 1;
    const auto last_width = static_cast<int>(std::clamp<i64>(leaves.last_width - first, 0, width));
    const auto overreads = [&](int slot) TENFOLD_LAMBDA {
      return top + slot * leaves.slot_stride + kBytes > leaves.readable_end;
    };
    // Slots before `plain` need no mask. Lanes past the width hold whatever follows in memory.
    int plain = kMask == Mask::flags ? 0 : leaves.count;
    if (kMask == Mask::width && last_width < width) plain = last;
    if (kMask == Mask::width && width < kLanes && (overreads(0) || overreads(last))) plain = 0;

    // Where a leaf is one stretch of memory, its groups of lanes prefetch in the order of
    // addresses.
    const bool dense = leaves.slot_stride == leaves.width * i64{sizeof(Stored)};
    const i64 ahead_stride = dense ? kBytes : leaves.slot_stride;
    const char* ahead = top + leaves.ahead + (dense ? first * last * i64{sizeof(Stored)} : 0);

    Lanes<R, kLanes> lanes(empty);
    const auto pass = [&](int slot, bool prefetches, auto step) TENFOLD_LAMBDA {
      const char* row = top + slot * leaves.slot_stride;
      const auto feed = [&](const void* values, auto keeps) TENFOLD_LAMBDA {
        for (i64 byte = 0; prefetches && byte < kBytes; byte += 64)
          __builtin_prefetch(ahead + byte, 0, 2);
        if (prefetches) ahead += ahead_stride;
        lanes.feed(static_cast<const Stored*>(values), keeps,
                   [&](auto& leaf, Value x) TENFOLD_LAMBDA { step(leaf, x, slot); });
      };
#pragma GCC unroll 1
      for (; slot < plain; ++slot, row += leaves.slot_stride)
        feed(row, [](int /*lane*/) TENFOLD_LAMBDA { return true; });
#pragma GCC unroll 1
      for (; kMask != Mask::none && slot <= last; ++slot, row += leaves.slot_stride) {
        const int valid = slot == last ? last_width : width;
        Array<Stored, kLanes> padded;
        const bool pads = valid < kLanes && overreads(slot);
        if (pads) [[unlikely]]
          pad(&padded, kBytes, row, valid * sizeof(Stored));
        Array<u32, kLanes> keep;
        if constexpr (kMask == Mask::flags)
          widen_flags(leaves.keep + (outer * leaves.count + slot) * leaves.width + first, width,
                      keep);
        feed(pads ? static_cast<const void*>(&padded) : row, [&](int lane) TENFOLD_LAMBDA {
          return kMask == Mask::flags ? keep[lane] != 0 : lane < valid;
        });
      }
    };
    if constexpr (R::kScans) {
      pass(R::kScansLast ? larger(plain - 1, 0) : 0, false,
           [](auto& leaf, Value x, int /*slot*/) TENFOLD_LAMBDA { R::scan(leaf, x); });
    }
    pass(0, true, [](auto& leaf, Value x, int slot) TENFOLD_LAMBDA { R::add(leaf, x, slot); });

    State* const states =
        reinterpret_cast<State*>(leaves.states) + outer * leaves.states_pitch + first;
    alignas(64) std::byte spare[kLanes * sizeof(State)];
    lanes.close(width == kLanes ? states : reinterpret_cast<State*>(spare),
                leaves.index + outer * leaves.index_per_outer,
                R::kIndexed ? leaves.index_per_lane + first : nullptr, leaves.index_per_slot);
    if (width < kLanes) pad(states, 0, spare, width * sizeof(State));
  }

  template <class Stored, Mask kEdge = Mask::width>
  static void fold_groups(const Leaves& given, const Arguments& arguments) {
    const Leaves leaves = given;  // Stores to states cannot alias a copy.
    const typename R::Leaf empty = R::start(arguments);
    const i64 full = kEdge == Mask::flags ? 0 : leaves.last_width / kLanes * kLanes;
    for (i64 outer = 0; outer < leaves.outer; ++outer) {
      for (i64 first = 0; first < full; first += kLanes)
        fold_lanes<Stored, Mask::none>(leaves, outer, first, kLanes, empty);
      for (i64 first = full; first < leaves.width; first += kLanes) {
        const auto width = static_cast<int>(lesser<i64>(kLanes, leaves.width - first));
        fold_lanes<Stored, kEdge>(leaves, outer, first, width, empty);
      }
    }
  }

  static void fold(const Leaves& leaves, const Arguments& arguments) {
    if constexpr (R::kRunning) {
      add_to_running(leaves);
    } else if (leaves.keep != nullptr) {
      fold_groups<Value, Mask::flags>(leaves, arguments);
    } else {
      fold_groups<Value>(leaves, arguments);
    }
  }

  static void add_to_running(const Leaves& leaves) {
    for (i64 outer = 0; outer < leaves.outer; ++outer) {
      for (i64 lane = 0; lane < leaves.width; ++lane) {
        State& state = reinterpret_cast<State*>(leaves.states)[outer * leaves.states_pitch + lane];
        for (int slot = 0; slot < leaves.count; ++slot) {
          const char* const row =
              leaves.values + outer * leaves.outer_stride + slot * leaves.slot_stride;
          if (leaves.keep == nullptr ||
              leaves.keep[(outer * leaves.count + slot) * leaves.width + lane] != 0)
            R::add(state, reinterpret_cast<const Value*>(row)[lane], slot);
        }
      }
    }
  }

  static void halve(char* bytes, i64 pairs, i64 width) {
    auto* const states = reinterpret_cast<State*>(bytes);
    if (kVectorises && width == 1) {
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

  static ReducerLoops all() {
    ReducerLoops loops{fold, nullptr, nullptr, halve, clear, shift, finish};
    if constexpr (kVectorises && kSame<Value, f32> && kPromotesHalves) {
      loops.fold_f16 = fold_groups<f16>;
      loops.fold_bf16 = fold_groups<bf16>;
    }
    return loops;
  }
};

}  // namespace tenfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
