// The grids of kernels/general.hpp and kernels/digits.hpp.
#include "base/error.hpp"
#include "cuda/families/draft.hpp"

namespace tenfold::cuda {

void schedule_general(Draft& d) {
  d.describe_tree();
  kernels::Geometry& g = d.geometry;
  d.kernel = {"general", "reduce_general"};
  d.vector = 1;
  d.choose_access(d.tree.leaf(), true);
  d.reside(d.is_heavy() ? 1 : tuning::kBlocksPerSm);
  const i64 items = g.positions_per_output > 1 ? g.positions_per_output : d.tree.leaves();
  const i64 grid = i64{d.card.sm_count} * tuning::kGeneralBlocksPerSm;
  // Neighbouring threads read neighbouring memory: along a row, or across the line.
  const i64 side_by_side = std::min<i64>(static_cast<i64>(g.outputs_per_line), kWarp);
  g.down = std::min(floor_pow2(items), kThreads / ceil_pow2(side_by_side));
  g.across = std::clamp<i64>(d.layout.outputs, 1, kThreads / g.down);
  const i64 tiles = ceil_div(d.layout.outputs, g.across);
  g.tiles = tiles;
  const i64 splits =
      d.forced.splits != 0 ? d.forced.splits : ceil_div(grid, std::max<i64>(1, tiles));
  d.split(items, ceil_pow2(ceil_div(items, splits * g.down)), 1, g.across, g.down);
  d.blocks = std::min(d.blocks, 32 * grid);
}

void schedule_digits(Draft& d) {
  d.tree = d.tree.without_line();
  d.describe_tree();
  kernels::Geometry& g = d.geometry;
  d.kernel = {"digits", "reduce_exactly"};
  d.vector = 1;
  d.choose_access(d.tree.leaf(), true);
  // Complex products would spill, and the driver reserves a spill for every thread of the card.
  const bool wide =
      d.phase.width() > tuning::kLightWidth || d.phase.operands.size() > tuning::kLightOperands;
  d.reside(wide                                   ? 1
           : d.reducer->value_size > kVectorBytes ? tuning::kBlocksPerSm
                                                  : tuning::kDigitBlocksPerSm);
  const i64 leaves = d.tree.leaves();
  const i64 column_bytes = i64{4} * d.phase.width() * d.reducer->exact_parts *
                           kernels::digit_rows(d.reducer->exact_limbs);
  if (column_bytes > tuning::kMaxShared - d.functor_shared) {
    fail(Code::limit_exceeded, "the exact states of ", d.phase.width(), " results take ",
         column_bytes, " bytes; expected at most ", tuning::kMaxShared - d.functor_shared);
  }
  const i64 room = floor_pow2((tuning::kMaxShared - d.functor_shared) / column_bytes);
  // A warp's worth of outputs shares the cost of rounding; more where each has few leaves.
  g.across = std::min(
      {room, ceil_pow2(d.layout.outputs), std::max<i64>(kWarp, kThreads / floor_pow2(leaves / 4))});
  g.down = kThreads / g.across;
  g.copies = std::max<i64>(g.across, std::min<i64>(room, kWarp));
  d.shared_bytes = static_cast<int>(g.copies * column_bytes);
  const i64 tiles = std::max<i64>(1, ceil_div(d.layout.outputs, g.across));
  g.tiles = tiles;
  if (d.repairs_own) {
    d.kernel = {"own_repair", "repair_own"};
    return;
  }

  const i64 grid = i64{d.card.sm_count} * tuning::kDigitBlocksPerSm;
  const i64 wanted =
      d.forced.splits != 0 ? d.forced.splits : std::min(grid / tiles, leaves / (i64{4} * g.down));
  const i64 room_for_partials = static_cast<i64>(d.workspace_limit) - kVectorBytes;
  const i64 fitting = room_for_partials / (g.across * column_bytes) / tiles;
  g.splits = tiles > tuning::kMaxTickets
                 ? 1
                 : std::clamp<i64>(std::min(wanted, fitting), 1, kernels::kMaxExactSplits);
  if (g.splits > 1) d.workspace_bytes = tiles * g.splits * g.across * column_bytes + kVectorBytes;
  d.blocks = std::min(tiles * g.splits, grid);
}

}  // namespace tenfold::cuda
