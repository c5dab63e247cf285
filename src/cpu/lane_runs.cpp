#include "cpu/lane_runs.hpp"

#include <bit>
#include <cstring>

namespace tenfold::cpu {
namespace {

struct Cutter {
  const Leaves& leaves;
  const math::Arguments& arguments;
  RunLoop loop;
  i64 lanes;
  i64 size;

  /// Its groups follow one another along `outer`, or else along the width.
  [[nodiscard, gnu::always_inline]] LaneRun run_at(i64 outer, i64 first, i64 groups,
                                                   bool down) const {
    const char* const row = leaves.values + outer * leaves.outer_stride;
    // Where a leaf is one stretch of memory, its groups prefetch in the order of addresses.
    const bool dense = leaves.count == 1 || leaves.slot_stride == leaves.width * size;
    const i64 ahead_size = dense ? size * leaves.count : size;
    return {
        .groups = groups,
        .top = {row + first * size, down ? leaves.outer_stride : lanes * size},
        .stride = leaves.slot_stride,
        .whole = leaves.count,
        .last_width = 0,
        .last = (leaves.count - 1) * leaves.slot_stride,
        .ahead = {std::bit_cast<i64>(row) + leaves.ahead + first * ahead_size,
                  down ? leaves.outer_stride : lanes * ahead_size},
        .ahead_stride = dense ? lanes * size : leaves.slot_stride,
        .woven = dense && leaves.woven,
        .keep = {leaves.keep + outer * leaves.keep_outer_stride + first * leaves.keep_lane_stride,
                 down ? leaves.keep_outer_stride : lanes * leaves.keep_lane_stride},
        .state = {leaves.first_state + outer * leaves.states_pitch + first,
                  down ? leaves.states_pitch : lanes},
        .index = {leaves.index + outer * leaves.index_per_outer, down ? leaves.index_per_outer : 0},
        .index_per_lane = {leaves.index_per_lane + first, down ? 0 : lanes}};
  }

  /// The groups at `first`, in which some lanes lack the last slot or all of them.
  void fold_edge(i64 first) const {
    const i64 width = std::min(leaves.width - first, lanes);
    const auto ragged = [&](LaneRun run) {
      if (first + width <= leaves.last_width) return run;
      --run.whole;
      run.last_width = static_cast<int>(std::max<i64>(leaves.last_width - first, 0));
      return run;
    };
    LaneRun run = ragged(run_at(0, first, leaves.outer, true));
    const char* const end = run.top.first + std::max<i64>(run.last, 0) + lanes * size;
    const auto overruns = [&](i64 outer) {
      return end + outer * run.top.step > leaves.readable_end;
    };
    if (overruns(0)) run.groups = 0;
    while (run.groups != 0 && overruns(run.groups - 1)) --run.groups;
    if (run.groups != 0) loop(run, leaves, arguments);
    for (i64 outer = run.groups; outer < leaves.outer; ++outer)
      fold_copy(ragged(run_at(outer, first, 1, true)), width);
  }

  /// Points one group at copies of the rows that it would read too far past.
  [[gnu::noinline]] void fold_copy(LaneRun run, i64 width) const {
    alignas(64) char room[(math::kLongLeaf + 1) * kMaxBytesAtOnce];
    std::memmove(room, run.top.first + run.last, run.last_width * size);
    if (width < lanes) {
      char* const rows = room + kMaxBytesAtOnce;
      for (i64 slot = 0; slot < run.whole; ++slot)
        std::memmove(rows + slot * lanes * size, run.top.first + slot * run.stride, width * size);
      run.top.first = rows;
      run.stride = lanes * size;
    }
    run.last = reinterpret_cast<i64>(room) - reinterpret_cast<i64>(run.top.first);
    loop(run, leaves, arguments);
  }
};

}  // namespace

void fold_in_runs(const Leaves& leaves, const math::Arguments& arguments, RunLoop loop, int lanes) {
  const Cutter cutter{leaves, arguments, loop, lanes, leaves.intake.size};
  const i64 full = leaves.last_width & -lanes;
  // The last groups go first, as they overwrite the states that follow their own.
  for (i64 first = (leaves.width - 1) & -lanes; first >= full; first -= lanes)
    cutter.fold_edge(first);
  const i64 groups = full >> std::countr_zero(static_cast<unsigned>(lanes));
  const bool down = groups < std::min<i64>(leaves.outer, 4);
  for (i64 i = 0; groups != 0 && i < (down ? groups : leaves.outer); ++i) {
    loop(
        down ? cutter.run_at(0, i * lanes, leaves.outer, true) : cutter.run_at(i, 0, groups, false),
        leaves, arguments);
  }
}

}  // namespace tenfold::cpu
