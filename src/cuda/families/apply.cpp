// The grid of kernels/apply.hpp.
#include <numeric>

#include "cuda/families/draft.hpp"

namespace tenfold::cuda {
namespace {

/// Lines are cut at multiples of this many positions, which keeps their alignment.
constexpr i64 kPieceUnit = 128;

int widest_target(const Phase& phase) {
  int size = 1;
  for (const Target& target : phase.targets) size = std::max(size, info(target.dtype).size);
  return size;
}

/// The bytes that an element takes from operands that move along the line, less those of `skipped`.
int moving_bytes(const Phase& phase, const Axis& line, u64 skipped) {
  int bytes = 0;
  for (int i = 0; i < std::ssize(phase.operands); ++i) {
    if (line.strides[i] != 0 && !phase.operands[i].is_index() && (skipped >> i & 1) == 0)
      bytes += info(phase.operands[i].dtype).size;
  }
  return std::max(bytes, 1);
}

int batch_of(const Draft& d, const Axis& line, u64 fixed) {
  i64 room = knob(Knob::apply_bytes, tuning::kApplyBytes);
  if (d.fused && line.reduced) {
    // What stays in registers down a column is held as f32 or wider.
    for (int i = 0; i < std::ssize(d.access); ++i)
      room -= (fixed >> i & 1) != 0 && line.strides[i] != 0 ? d.vector * 4 : 0;
    if (d.totals() != nullptr) room -= i64{d.vector} * d.totals()->state_size();
    if (has_long_pieces(d)) room *= 2;  // Their weights come from the L2 cache.
  }
  const i64 bytes = d.vector * moving_bytes(d.phase, line, fixed);
  return static_cast<int>(std::min<i64>(floor_pow2(room / bytes), tuning::kMaxBatch));
}

Cut own_cut(const Draft& d, const Lines& lines) {
  const i64 sweep = i64{kThreads} * d.vector;
  const i64 elements = std::clamp(floor_pow2(d.layout.outputs / tuning::kFewTiles), sweep,
                                  2 * sweep * batch_of(d, lines.line, 0));
  const i64 width = lines.line.extent;
  const i64 piece = round_up(ceil_div(width, ceil_div(width, elements)), kPieceUnit);
  return {piece, elements / std::min(piece, width), volume(lines.outer)};
}

/// Whether an operand is the same in all the lines of any tile, as a norm's weight is.
bool is_invariant(const Draft& d, int operand) {
  const kernels::Geometry& g = d.geometry;
  const Axes& axes = d.tree.lines();
  const auto moves = [&](const Axis& axis) { return axis.strides[operand] != 0; };
  const auto still = static_cast<u64>(
      volume({std::find_if(axes.rbegin(), axes.rend(), moves).base(), axes.end()}));
  return still % g.lines_per_sheet == 0 ||
         (still % g.lines_per_tile == 0 && g.lines_per_sheet % g.lines_per_tile == 0);
}

/// Whether an operand or a target goes on from the end of each line to the start of the next.
bool runs_on(const Lines& lines, std::size_t column) {
  return lines.outer[0].strides[column] == lines.line.extent * lines.line.strides[column];
}

/// The edges of short lines would take longer than their vectors.
bool can_wrap(const Draft& d, const Lines& lines) {
  if (d.has_pieces || lines.outer.size() != 1 || lines.line.extent >= i64{kThreads} * d.vector)
    return false;
  for (std::size_t i = d.phase.operands.size(); i < lines.line.strides.size(); ++i) {
    if (!runs_on(lines, i)) return false;
  }
  return true;
}

void choose_wrapping(Draft& d, Schedule::Apply& apply, const Lines& lines) {
  for (std::size_t i = 0; i < d.access.size(); ++i) {
    if (runs_on(lines, i)) continue;
    apply.wrapping |= u64{1} << i;
    d.alignments[i] = 1;
    if (d.access[i] != Access::index) d.access[i] = Access::strided;
  }
}

/// Where lines are peeled, what keeps in step with the first target is as aligned as that.
void choose_vectors(Draft& d, Schedule::Apply& apply, const Lines& lines, bool may_peel) {
  const auto first = static_cast<int>(d.phase.operands.size());
  const int first_size = info(d.phase.targets[0].dtype).size;
  const auto starts = [&](int column, i64 size) {
    i64 bits = d.geometry.pieces_per_line > 1 && !apply.peels ? d.geometry.piece * size : 0;
    for (const Axis& axis : lines.outer)
      bits |= axis.strides[column] - (apply.peels ? axis.strides[first] / first_size * size : 0);
    return bits;
  };
  apply.peels =
      may_peel && (!d.aligned || starts(first, first_size) % (d.vector * first_size) != 0);
  for (int i = 0; i < first; ++i)
    d.add_access(d.vector, lines.line.strides[i], starts(i, info(d.phase.operands[i].dtype).size));
  if (apply.peels && can_wrap(d, lines)) choose_wrapping(d, apply, lines);
  // At the ends of its array a shifted vector goes byte by byte, and a weight's are in every line.
  for (int i = 0; i < first; ++i) {
    if (d.access[i] == Access::shifted && d.is_reused(i)) d.access[i] = Access::strided;
  }
  apply.vector_targets = apply.peels ? 1 : 0;
  for (int i = 0; d.aligned && i < std::ssize(d.phase.targets); ++i) {
    const int size = info(d.phase.targets[i].dtype).size;
    if (starts(first + i, size) % (d.vector * size) != 0) continue;
    apply.vector_targets |= u64{1} << i;
    d.alignments[first + i] = d.vector * size;
  }
  const bool ragged = (d.geometry.width | d.geometry.piece) % d.vector != 0;
  apply.edge = apply.peels ? 2 * d.vector : ragged ? d.vector : 0;
}

/// Whether a weight is loaded element by element along lines that are peeled.
bool loads_weights_singly(const Draft& d, const Schedule::Apply& apply) {
  for (int i = 0; apply.peels && apply.wrapping == 0 && i < std::ssize(d.access); ++i) {
    if (d.access[i] == Access::strided && d.is_reused(i)) return true;
  }
  return false;
}

/// A thread goes down a column where that saves it loads, or where a line has no more for it.
void choose_direction(Draft& d, Schedule::Apply& apply) {
  kernels::Geometry& g = d.geometry;
  const i64 vectors = std::max<i64>(g.piece / d.vector, 1);
  g.across = ceil_div(vectors, ceil_div(vectors, kThreads));
  g.down = std::min(kThreads / g.across, g.lines_per_tile);
  u64 broadcast = 0;
  u64 invariant = 0;
  for (int i = 0; i < std::ssize(d.access); ++i) {
    broadcast |= u64{d.access[i] == Access::broadcast} << i;
    invariant |= u64{d.access[i] != Access::index && is_invariant(d, i)} << i;
  }
  if (apply.peels) invariant &= broadcast;
  apply.downward = apply.totals != nullptr || vectors == g.across ||
                   ((invariant & ~broadcast) != 0 && g.lines_per_tile >= 2 * g.down);
  apply.fixed = apply.downward && apply.wrapping == 0 ? invariant : broadcast;
}

}  // namespace

bool has_long_pieces(const Draft& d) {
  return i64{d.geometry.piece} * d.size >= tuning::kMostFusedBytes / 2;
}

bool can_store_vectors(const Phase& phase, const Axis& line) {
  const auto strides = std::span(line.strides).last(phase.targets.size());
  return std::ranges::equal(phase.targets, strides, [](const Target& target, i64 stride) {
    return kind(target.dtype) != Kind::field && stride == info(target.dtype).size;
  });
}

void schedule_apply(Draft& d, const Lines& lines, std::optional<Cut> cut, const Phase* totals) {
  const auto operands = std::ssize(d.phase.operands);
  Schedule::Apply& apply = d.apply.emplace(Schedule::Apply{.totals = totals});
  d.family = Family::columns;
  d.kernel = {"apply", "apply_lines"};
  d.tree = d.tree.with_kept(columns_of(lines.outer, 0, operands),
                            columns_of({&lines.line, 1}, 0, operands));
  d.target_axes = columns_of(lines.outer, operands, std::ssize(d.phase.targets));
  d.describe_tree();

  d.vector = static_cast<int>(
      std::min<i64>(kVectorBytes / widest_target(d.phase),
                    floor_pow2(tuning::kBytesInFlight / moving_bytes(d.phase, lines.line, 0))));
  // A thread's totals belong to the same positions in every line, wherever that starts.
  const DTypeInfo& first = info(d.phase.targets[0].dtype);
  const bool may_peel =
      totals == nullptr && d.vector > 1 && first.size == first.alignment &&
      lines.line.extent >= (can_wrap(d, lines) ? 1 : tuning::kPeeledVectors) * d.vector;
  if (!may_peel) d.vector = static_cast<int>(std::gcd(d.vector, lines.line.extent));

  if (!cut) cut = own_cut(d, lines);
  d.cut_lines(cut->piece, cut->lines, cut->sheet);
  d.blocks = static_cast<i64>(d.geometry.tiles);
  choose_vectors(d, apply, lines, may_peel);
  if (d.vector > 2 && loads_weights_singly(d, apply)) {
    // Each such load of a warp then spans half as many cache lines, which is worth 8 points.
    d.vector /= 2;
    d.access.clear();
    std::ranges::fill(d.alignments, 1);
    choose_vectors(d, apply, lines, may_peel);
  }
  choose_direction(d, apply);
  d.batch = batch_of(d, lines.line, apply.fixed);
  d.stream(Caching::streamed);
  d.reside(tuning::kBlocksPerSm);
}

}  // namespace tenfold::cuda
