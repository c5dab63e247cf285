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

template <class R, bool kVectorises>
struct FoldLoops {
  using Value = typename R::Value;
  using State = typename R::State;

  /// A step waits for the one before it, so one narrow vector would leave the core idle.
  static constexpr std::size_t kFewestLanes = lesser(2 * HWY_MAX_BYTES, 64) / alignof(Value);
  /// More vectors, for independent chains of work, but no more leaves than fill eight: more would
  /// idle on narrow lines. An exact sum's merges are too dear for any more.
  static constexpr int kLanes =
      !kVectorises ? 1
      : R::kTentative
          ? kFewestLanes
          : std::min<int>({sizeof(Value) <= 2 ? kMaxLanesAtOnce : 32,
                           kMaxBytesAtOnce / sizeof(Value),
                           larger(std::bit_floor(8 * HWY_MAX_BYTES / sizeof(typename R::Leaf)),
                                  kFewestLanes)});

  static constexpr bool kWidens = kVectorises && kSame<Value, f32> && kPromotesHalves;
  static constexpr bool kSkipsNan = kVectorises && Real<Value>;
  static_assert(kLanes * sizeof(Value) <= kMaxBytesAtOnce && std::has_single_bit(unsigned{kLanes}));

  template <Step kStep>
  using Pass = std::integral_constant<Step, kStep>;
  using Kept = Masks<typename Lanes<R, kLanes>::Mask, kLanes>;

  /// Tells which lanes of a row count.
  struct Sieve {
    enum class By { flags, flag, nan } by;
    i64 stride;

    explicit Sieve(const Leaves& leaves)
        : by(leaves.intake.skips_nan        ? By::nan
             : leaves.keep_lane_stride == 0 ? By::flag
                                            : By::flags),
          stride(leaves.keep_slot_stride) {}

    TENFOLD_INLINE Kept operator()(const Value* values, const u8* keep, int slot) const {
      keep += slot * stride;
      switch (by) {
        case By::flags:
          return Kept::flagged(keep);
        case By::flag:
          return Kept::uniform(*keep != 0);
        case By::nan:
          if constexpr (kSkipsNan) return Kept::numbers(values);
      }
      __builtin_unreachable();
    }
  };

  template <class Stored, bool kSifts>
  static void fold_run(const LaneRun& given, const Leaves& leaves, const Arguments& arguments) {
    using Slot = Row<Stored, Value, kLanes>;
    LaneRun run = given;  // Stores to states cannot alias a copy.
    Backlog backlog = leaves.backlog != nullptr ? *leaves.backlog : Backlog{};
    const Planes<State, kVectorises> states{leaves.states.memory, leaves.states.capacity};
    const DType stored = leaves.intake.stored;
    const Sieve sieve(leaves);
    const i64 index_per_slot = leaves.index_per_slot;
    const typename R::Leaf empty = R::start(arguments);
    const Kept leading = Kept::leading(run.last_width);
    constexpr std::size_t kRowBytes =
        kLanes * sizeof(Value) / (kSifts || kSame<Stored, Value> ? 1 : 2);
    Lookout lookout(run.ahead_stride, run.woven);

    for (; run.groups != 0; --run.groups) {
      Lanes<R, kLanes> lanes(empty);
      lookout.move_to(run.ahead.first);
      const auto pass = [&]<Step kStep>(int slot, Pass<kStep>) TENFOLD_LAMBDA {
        const auto load = [&](const char* first) TENFOLD_LAMBDA {
          if constexpr (kStep == (Sketches<R> ? Step::sketch : Step::add)) {
            const u64 ahead = lookout.next_row();
            for (std::size_t byte = 0; byte < kRowBytes; byte += kCacheLine) prefetch(ahead + byte);
            backlog.prefetch_some();
          }
          return Slot(first, stored);
        };
#pragma GCC unroll 1
        for (const char* first = run.top.first + slot * run.stride; slot < run.whole;
             ++slot, first += run.stride) {
          const Slot row = load(first);
          if constexpr (kSifts) {
            lanes.template feed<kStep>(row.values(), slot,
                                       sieve(row.values(), run.keep.first, slot));
          } else {
            lanes.template feed<kStep>(row.values(), slot);
          }
        }
        if (run.last_width == 0) return;
        const Slot row = load(run.top.first + run.last);
        Kept masks = leading;
        if constexpr (kSifts) masks = masks & sieve(row.values(), run.keep.first, slot);
        lanes.template feed<kStep>(row.values(), slot, masks);
      };
      // The last slot from which on every lane has an element.
      const auto last_needed = [&]() TENFOLD_LAMBDA {
        int slot = larger(run.whole - 1, 0);
        for (Kept seen{}; kSifts && slot > 0; --slot) {
          const Slot row(run.top.first + slot * run.stride, stored);
          seen = seen | sieve(row.values(), run.keep.first, slot);
          if (seen.all()) break;
        }
        return slot;
      };
      if constexpr (R::kScans) pass(R::kScansOne ? last_needed() : 0, Pass<Step::scan>{});
      bool settled = false;
      if constexpr (Sketches<R>) {
        pass(0, Pass<Step::sketch>{});
        settled = lanes.are_settled();
      }
      if (!settled) pass(0, Pass<Step::add>{});
      lanes.close(states, run.state.first, run.index.first, run.index_per_lane.first,
                  index_per_slot);
      [](auto&... each) TENFOLD_LAMBDA { ((each.first += each.step), ...); }(
          run.top, run.ahead, run.keep, run.state, run.index, run.index_per_lane);
    }
    if (leaves.backlog != nullptr) *leaves.backlog = backlog;
  }

  static void fold(const Leaves& leaves, const Arguments& arguments) {
    if constexpr (R::kRunning) {
      add_to_running(leaves);
    } else {
      fold_in_runs(leaves, arguments, loop_for(leaves), kLanes);
    }
  }

  static RunLoop loop_for(const Leaves& leaves) {
    using Any = If<kWidens, AnyFloat, Value>;
    if (leaves.keep != nullptr || leaves.intake.skips_nan) return fold_run<Any, true>;
    if constexpr (kWidens) {
      if (leaves.intake.stored == DType::bfloat16) return fold_run<bf16, false>;
      if (leaves.intake.stored == DType::float16) return fold_run<f16, false>;
      if (leaves.intake.size == 1) return fold_run<AnyFloat, false>;
    }
    return fold_run<Value, false>;
  }

  static void add_to_running(const Leaves& leaves) {
    for (i64 outer = 0; outer < leaves.outer; ++outer) {
      for (i64 lane = 0; lane < leaves.width; ++lane) {
        State& state = reinterpret_cast<State*>(
            leaves.states.memory)[leaves.first_state + outer * leaves.states_pitch + lane];
        for (int slot = 0; slot < leaves.count - (lane < leaves.last_width ? 0 : 1); ++slot) {
          const char* const row =
              leaves.values + outer * leaves.outer_stride + slot * leaves.slot_stride;
          if (leaves.keep == nullptr ||
              leaves.keep[outer * leaves.keep_outer_stride + slot * leaves.keep_slot_stride +
                          lane * leaves.keep_lane_stride] != 0)
            R::add(state, reinterpret_cast<const Value*>(row)[lane], slot);
        }
      }
    }
  }
};

}  // namespace tenfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
