// The grid of kernels/held_rows.hpp.
#include "cuda/families/draft.hpp"

namespace tenfold::cuda {
namespace {

using namespace tuning;

/// The elements that one warp merges of a row that a cluster shares. A last warp merges its totals.
i64 elements_per_warp(i64 count) {
  return std::max<i64>(ceil_pow2(count) / kWarp, kLeastFusedElements);
}

/// The leaves that one thread merges.
i64 group_of(const Draft& d, i64 piece) {
  if (piece < d.layout.count) return elements_per_warp(d.layout.count) / (kWarp * d.tree.leaf());
  const i64 leaves = ceil_pow2(d.tree.leaves());
  return std::max(std::min<i64>(leaves, kHeldGroup), leaves / (kWarp * kWarp));
}

/// The lanes that merge their states before these go to shared memory.
int joined_lanes(const Draft& d) {
  const i64 leaf_bytes = i64{d.tree.leaf()} * d.loaded;
  const i64 lanes = floor_pow2(i64{kLeafBytesPerHeldByte} * d.state / leaf_bytes);
  // A row's leaves are padded to a multiple of them.
  return static_cast<int>(std::min({lanes, i64{d.batch}, floor_pow2(d.tree.leaves() / 8)}));
}

/// Only a large Hopper card is sure to have room for more than the portable size, and that is taken
/// only where it lets the blocks hold their pieces of a row: 4 to 15 points.
i64 largest_cluster(const Card& card, i64 row_bytes) {
  if (card.architecture < 90) return 1;
  const bool is_needed = ceil_pow2(row_bytes) == kernels::kMaxCluster * kMostFusedBytes / 2;
  return is_needed && card.architecture == 90 && card.sm_count >= kLargeClusterSms
             ? kernels::kMaxCluster
             : kernels::kPortableCluster;
}

i64 rows_per_tile(std::span<const Draft> reductions, i64 elements, i64 room) {
  const i64 count = reductions[0].layout.count;
  const i64 fair_share = std::max(ceil_div(reductions[0].layout.outputs, kFewHeldTiles),
                                  ceil_div(kLeastFusedElements, count));
  i64 rows = std::min<i64>({elements / count, fair_share, kMostHeldRows});
  for (const Draft& d : reductions) {
    const i64 states = round_up(d.tree.leaves(), group_of(d, count));
    if (states > 1) rows = std::min(rows, room / 2 / (states * d.state));
  }
  return std::max<i64>(rows, 1);
}

}  // namespace

std::optional<Cut> cut_rows(std::span<const Draft> reductions, i64 bytes, bool one_run) {
  const Card& card = reductions[0].card;
  const i64 rows = reductions[0].layout.outputs;
  const i64 count = reductions[0].layout.count;
  const i64 room = knob(Knob::fused_bytes, floor_pow2(card.shared_per_sm / kHeldTilesPerSm));
  const i64 cluster = one_run ? largest_cluster(card, count * bytes) : 1;
  const i64 least = std::max<i64>(ceil_pow2(ceil_div(count, cluster)), kLeastFusedElements);
  i64 elements = std::max(floor_pow2(room / bytes), least);
  // Where registers allow fewer blocks, those of a cluster make up for it with longer pieces.
  const Draft& first = reductions[0];
  if (cluster > 1 && count > elements && reductions.size() == 1 && bytes == first.size &&
      first.state > kSlimState)
    elements = std::max(elements, floor_pow2(2 * room / bytes));
  const auto are_few = [&] { return rows * ceil_div(count, elements) < kFewTiles; };
  while (count > elements && elements > least && are_few()) elements /= 2;
  // Separate kernels would spread such rows over the whole card.
  if (elements * bytes > (are_few() ? 2 * room : kMostFusedBytes)) return std::nullopt;

  const i64 splits = ceil_div(count, elements);
  i64 piece = splits == 1 ? count : round_up(ceil_div(count, splits), elements_per_warp(count));
  if (ceil_div(count, piece) * piece > kWarp * elements_per_warp(count)) piece = ceil_pow2(piece);
  for (const Draft& d : reductions) {
    if (d.reducer->running || d.state > tree_rules::kStateBytes ||
        group_of(d, piece) > kMostHeldGroup)
      return std::nullopt;
  }
  return Cut{piece, rows_per_tile(reductions, elements, room), rows};
}

void schedule_held_rows(Draft& d, const Cut& cut) {
  kernels::Geometry& g = d.geometry;
  d.family = Family::rows;
  d.kernel = {"fused", "fuse_rows"};
  d.holds_rows = true;
  d.batch = static_cast<int>(group_of(d, cut.piece));
  d.vector = joined_lanes(d);
  d.describe_tree();
  d.choose_access(d.tree.leaf(), true);
  g.width = d.layout.count;
  d.cut_lines(cut.piece, cut.lines, cut.sheet);
  d.blocks = static_cast<i64>(g.tiles);
  g.splits = g.pieces_per_line;
  g.by_lines_per_row = divisor(1);
  d.has_runs = g.runs;
  d.has_pieces = g.splits > 1;
  d.has_sheets = false;
  g.across = g.splits == 1 ? round_up(d.tree.leaves(), d.vector) : cut.piece / d.tree.leaf();
  const i64 groups = kernels::groups_in(g, d.batch);
  g.threads_per_piece = groups <= kWarp ? ceil_pow2(groups) : round_up(groups, kWarp);
  const i64 warps = ceil_div(i64{g.lines_per_tile} * g.threads_per_piece, kWarp);
  const i64 states =
      d.batch == 1 ? 0 : d.batch / d.vector * kernels::leaf_pitch(g, d.batch) + warps;
  d.shared_bytes = static_cast<int>(states * d.state);
}

}  // namespace tenfold::cuda
