// The grid of kernels/rows.hpp.
#include <cmath>

#include "cuda/families/draft.hpp"

namespace tenfold::cuda {
namespace {

constexpr int kWarps = kThreads / kWarp;

int leaves_per_lane(const Draft& d) {
  // A small problem waits on the length of each thread's code, and not on memory.
  const bool small = d.layout.outputs < tuning::kSmallLeaves / d.tree.leaves();
  return static_cast<int>(
      std::min({floor_pow2(tuning::kMostBytesInFlight / (i64{d.tree.leaf()} * d.held())),
                d.reducer->state_size > tuning::kLightState
                    ? 1
                    : floor_pow2(2 * tree_rules::kStateBytes / d.state),
                knob(Knob::row_batch, small ? 1 : tuning::kMaxBatch)}));
}

void schedule_short_rows(Draft& d) {
  const i64 slots = ceil_pow2(d.tree.leaves());
  d.kernel = {"rows", "reduce_short_rows"};
  // Small blocks overlap better in a few waves: 4 points.
  if (d.is_middling() && !d.large) d.batch = static_cast<int>(ceil_div(slots, kWarp));
  d.vector = static_cast<int>(std::min<i64>(slots, d.batch));
  d.geometry.slice = slots;
  // A weight takes the registers of a second leaf, so more blocks must make up for its loads.
  const bool is_weighed = d.access.size() == 2 && d.access[1] == Access::aligned && d.is_reused(1);
  if ((is_weighed && d.batch == 1 && d.state <= tuning::kSmallState) || (d.large && d.is_simple()))
    d.reside(tuning::kLightBlocksPerSm);
  d.blocks = ceil_div(d.layout.outputs, i64{kThreads} * d.batch / slots);
}

/// Warps that share a row each end with merges, and take a power of two of leaves, which may leave
/// some idle. That tells where the reducer does much work: by up to 25 points.
bool suits_one_warp(const Draft& d) {
  const bool works = d.is_laborious() || has_costly_merges(*d.reducer) || d.is_gated();
  return works && d.forced.splits == 0 && d.block_hint == 0 &&
         d.layout.outputs >= kWarps * tuning::kEnoughRowWaves * d.resident_blocks();
}

/// A block reads whole sweeps of one stretch of memory: all of some rows, or part of one.
void slice_rows(Draft& d, i64 slice) {
  kernels::Geometry& g = d.geometry;
  g.down = std::min<i64>(kWarps, ceil_pow2(ceil_div(d.tree.leaves(), slice)));
  g.across = kWarps / g.down;
  g.tiles = ceil_div(d.layout.outputs, g.across);
  d.shared_bytes = 0;
  d.split(d.tree.leaves(), slice, kWarp, 1, kThreads);
}

i64 usual_slice(const Draft& d) {
  const i64 leaves = d.tree.leaves();
  const i64 leaf_bytes = i64{d.tree.leaf()} * d.held();
  const i64 block_bytes = d.phase.width() > tuning::kLightWidth ? tuning::kManyResultsRowBlockBytes
                          : d.is_laborious() || d.loaded > d.size ? tuning::kLaboriousRowBlockBytes
                                                                  : tuning::kRowBlockBytes;
  const i64 per_block = d.leaves_per_block(d.layout.outputs, leaf_bytes, block_bytes);
  // Fewer warps share a row, where that still leaves many blocks.
  const i64 roomy = tuning::kRowBlockBytes / leaf_bytes;
  const bool plenty = d.layout.outputs >= i64{d.card.sm_count} * tuning::kRowsPerSm;
  const i64 blocks = std::max<i64>(d.block_hint, 2 * tuning::kEnoughRowWaves * d.resident_blocks());
  const i64 share = d.layout.outputs / blocks * leaves;
  const i64 stretch = d.forced.splits != 0 ? 0 : plenty ? roomy : std::min(roomy, share);
  const i64 slice = std::max({i64{d.batch} * kWarp, floor_pow2(stretch / kWarps),
                              std::min(per_block, ceil_pow2(leaves)) / kWarps});
  return leaves <= kWarps * slice && suits_one_warp(d) ? ceil_pow2(leaves) : slice;
}

/// Gives a middling input the batch of least cost, and returns its slice.
i64 search_slices(Draft& d) {
  const i64 leaves = d.tree.leaves();
  std::tuple<double, int, i64> best{INFINITY, 0, 0};
  for (; d.batch > 0; d.batch /= 2) {
    const i64 sweep = i64{d.batch} * kWarp;
    const auto consider = [&](i64 slice) {
      slice_rows(d, std::max(sweep, slice));
      best = std::min(best, {d.grid_cost(sweep, kThreads), d.batch, std::max(sweep, slice)});
    };
    for (int down = 1; down <= kWarps; down *= 2) consider(ceil_pow2(ceil_div(leaves, down)));
    for (const int waves : {1, 2}) {
      if (d.geometry.down == kWarps) consider(d.slice_for(waves, sweep));
    }
  }
  d.batch = std::get<int>(best);
  return std::get<i64>(best);
}

/// Whether a block can load a whole row at once. Without a loop, more blocks are then resident: up
/// to 11 points, unless several of their warps would be idle in hard work, or mostly be merging.
bool fits_one_block(const Draft& d) {
  const i64 leaves = d.tree.leaves();
  if (!d.sizeable || !d.is_free() || d.adds_words() ||
      leaves > i64{kThreads} * std::min(d.batch, tuning::kMostBatchAtOnce))
    return false;
  if (d.brief || (d.state > tuning::kLightState ? 4 : 2) * leaves <= kThreads) return true;
  const bool idles = 8 * leaves <= 7 * ceil_pow2(leaves) && suits_one_warp(d);
  return !idles && 2 * d.state <= ceil_div(leaves, kThreads) * d.tree.leaf() * d.size;
}

void schedule_rows_at_once(Draft& d) {
  d.kernel = {"rows", "reduce_rows_at_once"};
  d.vector = 1;
  d.batch = static_cast<int>(ceil_div(d.tree.leaves(), kThreads));
  slice_rows(d, i64{d.batch} * kWarp);
  d.may_split = false;
}

/// Shares an SM's registers between the leaves of a batch and more blocks.
void fit_batch(Draft& d) {
  using namespace tuning;
  if (d.is_plain_sum()) {
    d.batch = std::min(d.batch, 2);
    return d.reside(kLightBlocksPerSm);
  }
  // Each leaf has an address for every operand, and a state.
  const i64 registers =
      d.pack_registers(d.tree.leaf(), true) + 2 * std::ssize(d.access) + d.state / 4;
  int most = d.is_simple() ? kSimpleRowRegisters : kRowRegisters;
  // A small exact sum may share its kernel with its repair, which needs the registers.
  if (d.is_simple() && registers <= kLightLeafRegisters && (d.large || !d.reducer->tentative)) {
    d.reside(kLightBlocksPerSm);
    // A leaf of many elements takes more to unpack, and a second shifted operand to clip.
    const bool clips_twice = std::ranges::count(d.access, Access::shifted) > 1;
    most = kLightRowRegisters - (d.tree.leaf() == math::kMaxLeaf ? 4 : 0) - (clips_twice ? 6 : 0);
  }
  while (d.batch > 1 && d.blocks_per_sm > 1 && d.batch * registers > most) d.batch /= 2;
}

void schedule_long_rows(Draft& d) {
  d.kernel = {"rows", "reduce_long_rows"};
  d.vector = 1;
  fit_batch(d);
  slice_rows(d, d.is_middling() ? search_slices(d) : usual_slice(d));
}

}  // namespace

void schedule_rows(Draft& d) {
  d.tree = d.tree.without_line();
  // The short runs of small inputs share their kernels.
  if (!d.sizeable && !d.tree.outer_steps().empty() && d.tree.leaves_per_run() == 1)
    d.tree = d.tree.with_leaf(std::max(d.tree.leaf(), tree_rules::kRowLeafBytes / d.loaded));
  d.describe_tree();
  d.batch = leaves_per_lane(d);
  d.choose_access(d.tree.leaf(), true);
  d.stream(Caching::streamed);
  const bool crowded = d.batch > 1 || d.state > tuning::kRowState || d.phase.stores();
  d.reside(d.is_heavy() && crowded ? 1 : tuning::kBlocksPerSm);
  if (d.tree.leaves() <= i64{d.batch} * kWarp) return schedule_short_rows(d);
  fits_one_block(d) ? schedule_rows_at_once(d) : schedule_long_rows(d);
}

}  // namespace tenfold::cuda
