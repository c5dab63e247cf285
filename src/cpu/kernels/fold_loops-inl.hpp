// The loops that turn any reducer's leaves into states.
#if defined(TENFOLD_FOLD_LOOPS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENFOLD_FOLD_LOOPS_INL
#undef TENFOLD_FOLD_LOOPS_INL
#else
#define TENFOLD_FOLD_LOOPS_INL
#endif

#include <hwy/highway.h>

#include <bit>
#include <cstring>

#include "cpu/kernels.hpp"
#include "cpu/kernels/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenfold::cpu::HWY_NAMESPACE {

/// Flags for a group of lanes: from `kMaxLanesAtOnce - n` on, the first n are set.
inline constexpr auto kLeadingFlags = [] {
  std::array<u8, std::size_t{2} * kMaxLanesAtOnce> flags{};
  std::fill_n(flags.begin(), kMaxLanesAtOnce, 0xff);
  return flags;
}();

/// Where the values of one group of lanes are, and which of them count.
struct LaneGroup {
  const char* top;
  i64 stride;
  int whole;         ///< Rows that every lane has.
  const char* last;  ///< A row after those that only `last_width` lanes have, or null.
  int last_width;
};

/// Points a group at copies of the rows that it would read too far past: those that are `bytes`
/// long, of which `used` are its own. `room` holds a leaf.
[[gnu::noinline]] inline LaneGroup padded(LaneGroup group, i64 bytes, i64 used, int size, char* room) {
  if (group.last != nullptr) {
    group.last = static_cast<char*>(
        std::memcpy(room + group.whole * bytes, group.last, std::size_t{1} * group.last_width * size));
  }
  if (used == bytes) return group;
  for (int slot = 0; slot < group.whole; ++slot)
    std::memcpy(room + slot * bytes, group.top + slot * group.stride, used);
  group.top = room;
  group.stride = bytes;
  return group;
}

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
          : std::min<int>({sizeof(Value) <= 2 ? kMaxLanesAtOnce : 32, kMaxBytesAtOnce / sizeof(Value),
                           larger(std::bit_floor(8 * HWY_MAX_BYTES / sizeof(typename R::Leaf)),
                                  std::size_t{HWY_MAX_BYTES} / alignof(Value))});

  /// Lanes past the end of the row fold whatever follows in memory, and their states are dropped.
  template <class Stored, bool kFlags>
  TENFOLD_INLINE static void fold_group(const Leaves& leaves, LaneGroup group, i64 outer, i64 first,
                                        const typename R::Leaf& empty, Backlog& backlog) {
    constexpr i64 kBytes = kLanes * sizeof(Stored);
    const u8* const all = kLeadingFlags.data();
    const u8* const some = all + kMaxLanesAtOnce - group.last_width;
    const u8* const keep = kFlags ? leaves.keep + outer * leaves.keep_outer_stride + first : all;
    // Where a leaf is one stretch of memory, its groups prefetch in the order of addresses.
    const bool dense = leaves.slot_stride == leaves.width * i64{sizeof(Stored)};
    const char* ahead = leaves.values + outer * leaves.outer_stride + leaves.ahead +
                        first * i64{sizeof(Stored)} * (dense ? leaves.count : 1);

    Lanes<R, kLanes> lanes(empty);
    const auto pass = [&]<bool kScan>(int slot, std::bool_constant<kScan>) TENFOLD_LAMBDA {
      const auto feed = [&](const char* row, auto... flags) TENFOLD_LAMBDA {
        if constexpr (!kScan) {
          for (i64 byte = 0; !kFlags && byte < kBytes; byte += 64)
            __builtin_prefetch(ahead + byte, 0, 2);
          ahead += dense ? kBytes : leaves.slot_stride;
#pragma GCC unroll 1
          for (i64 i = 0; backlog.next != backlog.end && i < backlog.step; ++i)
            __builtin_prefetch(*backlog.next++, 0, 2);
        }
        lanes.template feed<kScan>(reinterpret_cast<const Stored*>(row), slot, flags...);
      };
      const auto flags = [&]() TENFOLD_LAMBDA { return keep + slot * leaves.keep_slot_stride; };
#pragma GCC unroll 1
      for (const char* row = group.top + slot * group.stride; slot < group.whole;
           ++slot, row += group.stride) {
        if constexpr (kFlags) {
          feed(row, flags(), all);
        } else {
          feed(row);
        }
      }
      if (group.last != nullptr) feed(group.last, kFlags ? flags() : all, some);
    };
    if constexpr (R::kScans) {
      pass(R::kScansOne && !kFlags ? larger(group.whole - 1, 0) : 0, std::true_type{});
    }
    pass(0, std::false_type{});
    lanes.close(Planes<State, kVectorises>{leaves.states.memory, leaves.states.capacity},
                leaves.first_state + outer * leaves.states_pitch + first,
                leaves.index + outer * leaves.index_per_outer,
                R::kIndexed ? leaves.index_per_lane + first : nullptr, leaves.index_per_slot);
  }

  template <class Stored, bool kFlags>
  [[gnu::noinline]] static void fold_groups(const Leaves& given, const Arguments& arguments) {
    constexpr int kSize = sizeof(Stored);
    const Leaves leaves = given;  // Stores to states cannot alias a copy.
    const typename R::Leaf empty = R::start(arguments);
    Backlog backlog = leaves.backlog != nullptr ? *leaves.backlog : Backlog{};
    alignas(64) char room[kLongLeaf * kLanes * kSize];
    for (i64 outer = 0; outer < leaves.outer; ++outer) {
      for (i64 first = 0; first < leaves.width; first += kLanes) {
        const char* const top = leaves.values + outer * leaves.outer_stride + first * kSize;
        LaneGroup group{top, leaves.slot_stride, leaves.count, nullptr, 0};
        if (first + kLanes > leaves.last_width) {
          const char* const last = top + (leaves.count - 1) * leaves.slot_stride;
          const i64 width = lesser<i64>(leaves.width - first, kLanes);
          if (first + width > leaves.last_width) {
            --group.whole;
            group.last_width = static_cast<int>(larger<i64>(leaves.last_width - first, 0));
            group.last = group.last_width != 0 ? last : nullptr;
          }
          if (larger(top, last) + kLanes * kSize > leaves.readable_end) [[unlikely]]
            group = padded(group, kLanes * kSize, width * kSize, kSize, room);
        }
        fold_group<Stored, kFlags>(leaves, group, outer, first, empty, backlog);
      }
    }
    if (leaves.backlog != nullptr) *leaves.backlog = backlog;
  }

  static void fold(const Leaves& leaves, const Arguments& arguments) {
    if constexpr (R::kRunning) {
      add_to_running(leaves);
    } else if (leaves.keep != nullptr) {
      fold_groups<Value, true>(leaves, arguments);
    } else {
      fold_groups<Value, false>(leaves, arguments);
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
          if (leaves.keep == nullptr ||
              leaves.keep[outer * leaves.keep_outer_stride + slot * leaves.keep_slot_stride + lane] != 0)
            R::add(state, reinterpret_cast<const Value*>(row)[lane], slot);
        }
      }
    }
  }
};

}  // namespace tenfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
