// The loops that turn any reducer's leaves into states.
#if defined(TENFOLD_FOLD_LOOPS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENFOLD_FOLD_LOOPS_INL
#undef TENFOLD_FOLD_LOOPS_INL
#else
#define TENFOLD_FOLD_LOOPS_INL
#endif

#include <hwy/highway.h>

#include <bit>

#include "cpu/kernels/lanes-inl.hpp"
#include "cpu/lane_runs.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenfold::cpu::HWY_NAMESPACE {

/// Flags for a group of lanes: from `kMaxLanesAtOnce - n` on, the first n are set.
inline constexpr auto kLeadingFlags = [] {
  std::array<u8, std::size_t{2} * kMaxLanesAtOnce> flags{};
  std::fill_n(flags.begin(), kMaxLanesAtOnce, 0xff);
  return flags;
}();

template <class R, bool kVectorises>
struct FoldLoops {
  using Value = typename R::Value;
  using State = typename R::State;

  /// Several vectors, for independent chains of work, but no more leaves than fill eight. An exact
  /// sum has chains enough in one, and its merges are dear.
  static constexpr int kLanes =
      !kVectorises ? 1
      : R::kTentative
          ? larger<int>(HWY_MAX_BYTES / alignof(Value), 4)
          : std::min<int>({sizeof(Value) <= 2 ? kMaxLanesAtOnce : 32,
                           kMaxBytesAtOnce / sizeof(Value),
                           larger(std::bit_floor(8 * HWY_MAX_BYTES / sizeof(typename R::Leaf)),
                                  std::size_t{HWY_MAX_BYTES} / alignof(Value))});

  template <class Stored, bool kFlags>
  static void fold_run(const LaneRun& given, const Leaves& leaves, const Arguments& arguments) {
    LaneRun run = given;  // Stores to states cannot alias a copy.
    Backlog backlog = leaves.backlog != nullptr ? *leaves.backlog : Backlog{};
    const Planes<State, kVectorises> states{leaves.states.memory, leaves.states.capacity};
    const i64 keep_stride = leaves.keep_slot_stride;
    const i64 index_per_slot = leaves.index_per_slot;
    const typename R::Leaf empty = R::start(arguments);
    const u8* const all = kLeadingFlags.data();
    const u8* const some = all + kMaxLanesAtOnce - run.last_width;

    for (; run.groups != 0; --run.groups) {
      Lanes<R, kLanes> lanes(empty);
      const char* ahead = run.ahead.first;
      const auto pass = [&]<bool kScan>(int slot, std::bool_constant<kScan>) TENFOLD_LAMBDA {
        const auto feed = [&](const char* row, auto... flags) TENFOLD_LAMBDA {
          if constexpr (!kScan) {
            for (std::size_t byte = 0; !kFlags && byte < kLanes * sizeof(Stored); byte += 64)
              __builtin_prefetch(ahead + byte, 0, 2);
            ahead += run.ahead_stride;
            if (backlog.next < backlog.end) backlog.prefetch_some();
          }
          lanes.template feed<kScan>(reinterpret_cast<const Stored*>(row), slot, flags...);
        };
        const auto flags = [&]() TENFOLD_LAMBDA { return run.keep.first + slot * keep_stride; };
#pragma GCC unroll 1
        for (const char* row = run.top.first + slot * run.stride; slot < run.whole;
             ++slot, row += run.stride) {
          if constexpr (kFlags) {
            feed(row, flags(), all);
          } else {
            feed(row);
          }
        }
        if (run.last_width != 0) feed(run.top.first + run.last, kFlags ? flags() : all, some);
      };
      if constexpr (R::kScans)
        pass(R::kScansOne && !kFlags ? larger(run.whole - 1, 0) : 0, std::true_type{});
      pass(0, std::false_type{});
      lanes.close(states, run.state.first, run.index.first, run.index_per_lane.first,
                  index_per_slot);
      [](auto&... each) TENFOLD_LAMBDA { ((each.first += each.step), ...); }(
          run.top, run.ahead, run.keep, run.state, run.index, run.index_per_lane);
    }
    if (leaves.backlog != nullptr) *leaves.backlog = backlog;
  }

  template <class Stored, bool kFlags = false>
  static void fold_groups(const Leaves& leaves, const Arguments& arguments) {
    static_assert(kLanes * sizeof(Stored) <= kMaxBytesAtOnce &&
                  std::has_single_bit(unsigned{kLanes}));
    fold_in_runs(leaves, arguments, fold_run<Stored, kFlags>, kLanes, sizeof(Stored));
  }

  static void fold(const Leaves& leaves, const Arguments& arguments) {
    if constexpr (R::kRunning) {
      add_to_running(leaves);
    } else if (leaves.keep != nullptr) {
      fold_groups<Value, true>(leaves, arguments);
    } else {
      fold_groups<Value>(leaves, arguments);
    }
  }

  static void add_to_running(const Leaves& leaves) {
    for (i64 outer = 0; outer < leaves.outer; ++outer) {
      for (i64 lane = 0; lane < leaves.width; ++lane) {
        State& state = reinterpret_cast<State*>(
            leaves.states.memory)[leaves.first_state + outer * leaves.states_pitch + lane];
        for (int slot = 0; slot < leaves.count - (lane < leaves.last_width ? 0 : 1); ++slot) {
          const char* const row =
              leaves.values + outer * leaves.outer_stride + slot * leaves.slot_stride;
          if (leaves.keep == nullptr || leaves.keep[outer * leaves.keep_outer_stride +
                                                    slot * leaves.keep_slot_stride + lane] != 0)
            R::add(state, reinterpret_cast<const Value*>(row)[lane], slot);
        }
      }
    }
  }
};

}  // namespace tenfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
