// The order of the outputs, where the targets' innermost axis is not the input's, and the grid of
// kernels/transposed.hpp.
//
// A sector that is written in parts is read from memory and written back for each, unless the
// parts meet in the L2 cache. Even there, each part costs more than a sector of input.
#include "cuda/families/draft.hpp"

namespace tenfold::cuda {
namespace {

/// At least the size of what the reducer's `finish` gives for one output.
int result_bytes(const Draft& d) {
  const auto [first, second] = d.reducer->results;
  const bool is_pair = d.reducer->result_count == 2;
  return d.phase.width() *
         (is_pair ? 2 * std::max(info(first).size, info(second).size) : info(first).size);
}

}  // namespace

Axes columns_of(std::span<const Axis> axes, std::ptrdiff_t first, std::ptrdiff_t count) {
  Axes part;
  for (const Axis& axis : axes)
    part.push_back(
        {axis.extent, {axis.strides.begin() + first, axis.strides.begin() + first + count}});
  return part;
}

void follow_targets(Draft& d) {
  using namespace tuning;
  Axes kept = d.layout.kept_axes;
  if (!d.sizeable || d.tree.group() != 1 || kept.size() < 2) return;
  const auto operands = std::ssize(d.phase.operands);
  const auto target_stride = [&](const Axis& axis) { return std::abs(axis.strides[operands]); };
  const auto fastest = [&] { return std::ranges::min_element(kept, {}, target_stride); };
  const i64 behind = d.layout.count * d.loaded;
  const i64 apart = std::abs(fastest()->strides[0]);
  // A warp's stores go to so many places, and fill a sector at each only if those are few.
  const i64 places = std::min<i64>(volume({fastest() + 1, kept.end()}), kWarp);
  const i64 sectors = std::min(places, target_stride(kept.back()) * kWarp / kSectorBytes);
  const bool crowds = places > target_stride(*fastest()) &&
                      behind * kWarp < kDenseOutputBytes * sectors * std::ssize(d.phase.targets);
  const bool scatters = crowds || (behind < kSparseOutputBytes && apart > kFarBytes);
  if (!scatters || fastest() + 1 == kept.end()) return;
  // Rows that fill sectors can be read in any order, as long as their neighbours come soon.
  const bool whole_rows = d.tree.line().empty() && behind > kSectorBytes &&
                          (behind > 2 * kSectorBytes || d.layout.count > kWarp / 2);
  if (whole_rows && fastest()->extent * behind > apart) return;

  // The line is what remains after the last axis that moves inward among the lines.
  const i64 result = std::max<i64>(2, target_stride(*fastest()));
  const i64 wanted = std::max<i64>(behind <= kHeavyOutputRatio * result ? kWarp : kWarp / 2,
                                   2 * kSectorBytes / result);
  i64 width = d.tree.line().empty() ? kept.back().extent : d.tree.width();
  Axes moved;
  while (volume(moved) < wanted && fastest() + 1 != kept.end()) {
    width = std::min(width, volume({fastest() + 1, kept.end()}));
    moved.insert(moved.begin(), *fastest());
    kept.erase(fastest());
  }
  auto line = kept.end();
  while (!whole_rows && volume({line, kept.end()}) < width) --line;
  const auto lines = line - kept.begin() + std::ssize(moved);
  kept.insert(line, moved.begin(), moved.end());

  const std::span<const Axis> all = kept;
  d.tree = d.tree.with_kept(columns_of(all.first(lines), 0, operands),
                            columns_of(all.subspan(lines), 0, operands));
  d.target_axes = columns_of(all, operands, std::ssize(d.phase.targets));
  if (whole_rows) return;
  d.transposed_lines = static_cast<int>(std::min(wanted, volume(moved)));
  // Positions that lie apart are loaded singly, and neighbouring threads should share sectors.
  const i64 singly = std::min<i64>(floor_pow2(kTransposedThreadBytes / behind), kMaxBatch);
  if (d.tree.position_stride(0) != d.size) d.vector = std::min(d.vector, static_cast<int>(singly));
}

void schedule_transposed(Draft& d) {
  using namespace tuning;
  const Tree& tree = d.tree;
  kernels::Geometry& g = d.geometry;
  d.kernel = {"transposed", "reduce_transposed"};
  d.one_leaf = tree.leaves() == 1 && tree.run().extent == tree.leaf();
  const i64 stride = std::abs(tree.position_stride(0));
  const int results = result_bytes(d);
  d.finishes_first = results <= d.state && d.phase.find(Target::Role::prior) < 0 &&
                     d.phase.find(Target::Role::states) < 0;
  const int parcel = d.finishes_first ? results : d.state;
  const int held = 4 * d.pack_registers(d.vector, false);
  d.batch = !d.one_leaf ? 1
                        : static_cast<int>(std::clamp<i64>(
                              std::min<i64>(kBytesInFlight / std::max(held * tree.leaf(), 1),
                                            tree_rules::kStateBytes / (d.vector * parcel)),
                              1, kMaxBatch));

  const bool slim = d.batch * tree.leaf() * held <= 4 * kRowRegisters;
  if (d.one_leaf && !d.is_heavy() && d.card.architecture < 100)
    d.reside(slim ? kStagingBlocksPerSm : kLightBlocksPerSm);

  const i64 offsets = std::ssize(d.phase.targets) * i64{sizeof(i64)};
  const i64 vectors = ceil_div(tree.width(), d.vector);
  const i64 least = ceil_div(d.one_leaf ? kTransposedPieceBytes : kPieceBytes,
                             d.vector * std::max<i64>(stride, d.size));
  const i64 most = std::clamp<i64>(kTransposedOffsetBytes / (offsets * d.vector), 1, kThreads);
  const i64 wanted = std::min(most, std::max<i64>(least, kThreads * d.batch / d.transposed_lines));
  g.across = std::min(floor_pow2(wanted), vectors);
  while (g.across >= 2 * least && 8 * round_up(vectors, g.across) > 9 * vectors) g.across /= 2;
  g.down = kThreads / g.across;
  // So many lines fill whole sectors of the targets.
  if (g.down > kWarp / 2) g.down -= g.down % (kWarp / 2);
  d.cut_lines(i64{g.across} * d.vector, i64{g.down} * d.batch, volume(tree.lines()));
  const i64 side_by_side = ceil_pow2(std::min<i64>(g.lines_per_tile, d.transposed_lines));
  // A thread should have a few positions of each line that it locates.
  const i64 lanes = std::min(kThreads / floor_pow2(g.piece / 4), floor_pow2(g.lines_per_tile));
  g.regrouping_lanes = std::max(side_by_side, lanes);
  d.blocks = static_cast<i64>(g.tiles);

  d.choose_access(d.vector, false);
  d.stream(Caching::streamed);
  const u32 period = kernels::padding_period(parcel, d.vector);
  const i64 parcels = i64{g.lines_per_tile} * kernels::padded_pitch(g.across * d.vector, period);
  d.shared_bytes = static_cast<int>(round_up(g.piece, 2) * offsets + parcels * parcel);
}

}  // namespace tenfold::cuda
