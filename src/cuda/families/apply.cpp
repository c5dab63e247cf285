// The grid of kernels/apply.hpp.
#include "cuda/families/draft.hpp"

namespace tenfold::cuda {
namespace {

int widest_target(const Phase& phase) {
  int size = 1;
  for (const Target& target : phase.targets) size = std::max(size, info(target.dtype).size);
  return size;
}

Cut own_cut(const Draft& d, const Lines& lines) {
  const i64 sweep = i64{kThreads} * d.vector;
  const i64 elements =
      std::clamp(floor_pow2(d.layout.outputs / d.card.sm_count), sweep, 2 * sweep * d.batch);
  const i64 width = lines.line.extent;
  const i64 piece = round_up(ceil_div(width, ceil_div(width, elements)), kPieceUnit);
  return {piece, elements / std::min(piece, width), volume(lines.outer)};
}

}  // namespace

bool can_store_vectors(const Phase& phase, const Axis& line) {
  const auto strides = std::span(line.strides).last(phase.targets.size());
  return std::ranges::equal(phase.targets, strides, [](const Target& target, i64 stride) {
    return kind(target.dtype) != Kind::field && stride == info(target.dtype).size;
  });
}

void schedule_apply(Draft& d, const Lines& lines, std::optional<Cut> cut) {
  const auto operands = std::ssize(d.phase.operands);
  d.family = Family::columns;
  d.kernel = {"apply", "apply_lines"};
  d.stores_vectors = true;
  d.tree = d.tree.with_kept(columns_of(lines.outer, 0, operands),
                            columns_of({&lines.line, 1}, 0, operands));
  d.target_axes = columns_of(lines.outer, operands, std::ssize(d.phase.targets));
  d.describe_tree();

  int moving = 0;  // Bytes that each element takes from operands that are not broadcast.
  for (int i = 0; i < operands; ++i)
    moving += lines.line.strides[i] == 0 || d.phase.operands[i].is_index()
                  ? 0
                  : info(d.phase.operands[i].dtype).size;
  moving = std::max(moving, 1);
  d.vector = static_cast<int>(std::min<i64>(kVectorBytes / widest_target(d.phase),
                                            floor_pow2(tuning::kBytesInFlight / moving)));
  d.batch = static_cast<int>(
      std::min<i64>(floor_pow2(knob(Knob::apply_bytes, tuning::kApplyBytes) / (d.vector * moving)), tuning::kMaxBatch));

  const auto [piece, per_tile, sheet] = cut.value_or(own_cut(d, lines));
  d.cut_lines(piece, per_tile, sheet);
  kernels::Geometry& g = d.geometry;
  d.blocks = static_cast<i64>(g.tiles);
  // A team is a warp, or less where each thread would lack a batch. It takes two sectors at once if
  // it can, and grows where there are too few lines for every team.
  const i64 vectors = ceil_pow2(ceil_div(g.piece, d.vector));
  g.across = std::max({std::min<i64>(vectors / d.batch, kWarp), std::min<i64>(vectors, 4),
                       kThreads / floor_pow2(g.lines_per_tile)});
  g.down = kThreads / g.across;

  d.peels = !d.aligned;
  for (std::size_t i = 0; i < d.phase.targets.size(); ++i) {
    const i64 size = info(d.phase.targets[i].dtype).size;
    i64 starts = g.pieces_per_line > 1 ? g.piece * size : 0;
    for (const Axis& axis : d.target_axes) starts |= axis.strides[i];
    d.peels |= starts % (d.vector * size) != 0;
  }
  d.aligned = !d.peels;
  d.choose_access(d.vector, false);
  d.stream(Caching::streamed);
  d.reside(tuning::kBlocksPerSm);
}

}  // namespace tenfold::cuda
