// The grid of kernels/columns.hpp.
#include <cmath>
#include <numeric>

#include "cuda/families/draft.hpp"

namespace tenfold::cuda {
namespace {

/// Cuts lines into pieces of whole groups, or packs several into a tile, for `threads` across. A
/// line up to `slack` times too wide for those stays whole. Unless `down` is given, it follows.
void fill_threads(Draft& d, i64 threads, int slack, i64 down = 0) {
  kernels::Geometry& g = d.geometry;
  const i64 width = d.tree.width();
  const i64 most = i64{kThreads} * d.vector;
  // Pieces start on whole sectors if a block is wide enough for that, else on whole vectors.
  i64 unit = d.tree.group();
  for (const i64 multiple : {d.vector, std::max(d.vector, kSectorBytes / d.size)}) {
    if (std::lcm(d.tree.group(), multiple) <= most) unit = std::lcm(d.tree.group(), multiple);
  }
  const i64 limit = std::max(unit, threads * d.vector / unit * unit);
  const i64 even = round_up(ceil_div(width, ceil_div(width, limit)), std::lcm(unit, 128 / d.size));
  const i64 piece = width <= std::min(most, slack * limit) ? width : std::min(limit, even);
  const i64 per_piece = ceil_div(piece, d.vector);
  g.down = down != 0 ? down : std::min(floor_pow2(kThreads / per_piece), kThreads / threads);
  d.cut_lines(piece, kThreads / (g.down * per_piece), volume(d.tree.lines()));
  g.across = g.lines_per_tile * g.threads_per_piece;
}

/// Slices have a power of two of leaves, so some may have few or none. But a block that takes whole
/// runs may have any number of slices: this finds those that leave its threads the least idle.
void even_out_slices(Draft& d) {
  kernels::Geometry& g = d.geometry;
  const auto cost = [&] { return g.tiles * g.slice; };
  kernels::Geometry best = g;
  u64 least = cost() * 7 / 8;
  const auto usual = static_cast<i64>(g.slice);
  for (i64 slice = std::max<i64>(d.batch, usual / 2); slice <= 4 * usual; slice *= 2) {
    const i64 down = ceil_div(d.tree.leaves(), slice);
    if (down > kThreads / kWarp) continue;
    fill_threads(d, kThreads / down / 8 * 8, 1, down);
    g.slice = std::min(slice, d.tree.leaves());
    const bool fits = g.across * down <= kThreads;
    if (!fits || cost() >= least ||
        static_cast<i64>(g.tiles) < tuning::kEnoughColumnWaves * d.resident_blocks())
      continue;
    least = cost() * 15 / 16;
    best = g;
  }
  g = best;
  d.blocks = static_cast<i64>(g.tiles);
}

/// The fewest threads across a tile that has slices.
i64 least_threads(const Draft& d) {
  const i64 contiguous = knob(Knob::column_bytes, tuning::kColumnBytes) / (i64{d.vector} * d.size);
  const bool are_distant = d.large && !d.fused &&
                           d.tree.leaves() * d.tree.leaf() <= tuning::kFewColumnRows &&
                           d.tree.steps()[0].strides[0] >= tuning::kDistantRowBytes;
  return (are_distant ? 4 : 1) * std::clamp<i64>(contiguous, kWarp, tuning::kMostColumnThreads);
}

/// Gives a middling input the tiles of least cost, and returns their slice.
i64 search_grids(Draft& d) {
  const kernels::Geometry& g = d.geometry;
  const i64 most_down = floor_pow2(ceil_div(d.tree.leaves(), d.batch));
  const int shared_bytes = d.shared_bytes;
  std::tuple<double, i64, i64> best{INFINITY, 0, 0};
  for (i64 threads = kThreads; threads >= kWarp / 4 && threads * most_down >= kThreads;
       threads /= 2) {
    fill_threads(d, threads, 1);
    const double pieces = g.pieces_per_line > 1 ? tuning::kPieceCost / (g.piece * d.size) : 0;
    for (const int waves : {0, 1, 2}) {
      const i64 slice = d.slice_for(waves, d.batch);
      d.split(d.tree.leaves(), slice, d.batch, g.across, g.down);
      best = std::min(best, {d.grid_cost(d.batch, g.down) + pieces, threads, slice});
      d.shared_bytes = shared_bytes;
    }
  }
  const auto [cost, threads, slice] = best;
  fill_threads(d, threads, 1);
  return slice;
}

/// The same for any other input. It slices only as far as it takes to get small enough blocks, and
/// enough of them.
i64 usual_grid(Draft& d) {
  const Tree& tree = d.tree;
  const kernels::Geometry& g = d.geometry;
  const i64 leaves = tree.leaves();
  const i64 leaf_bytes = i64{tree.leaf()} * d.vector * d.held();
  const i64 block_bytes = d.reducer->ordered
                              ? i64{tuning::kColumnBlockElements} * std::clamp(d.size, 2, 4)
                              : tuning::kUnorderedColumnBlockBytes;
  const i64 vectors = volume(tree.lines()) * ceil_div(tree.width(), d.vector);
  const i64 per_thread =
      d.leaves_per_block(ceil_div(vectors, kThreads), leaf_bytes * kThreads, block_bytes);
  const i64 slices =
      std::min(ceil_pow2(ceil_div(leaves, per_thread)), floor_pow2(ceil_div(leaves, d.batch)));
  const i64 narrowest = std::min(least_threads(d), floor_pow2(vectors));
  fill_threads(d, std::max(narrowest, kThreads / slices), 2);
  const i64 per_block =
      d.leaves_per_block(static_cast<i64>(g.tiles), leaf_bytes * g.across, block_bytes);
  return std::max<i64>(d.batch, std::min(per_block, ceil_pow2(leaves)) / g.down);
}

/// It gives no registers to rows that a short run lacks. A full leaf also takes fewer instructions,
/// which is worth a kernel of its own to a large input.
i64 fitted_leaf(const Draft& d) {
  const i64 run = d.tree.run().extent;
  const i64 fitted = d.sizeable || run == 1 ? run : round_up(run, std::max(d.tree.leaf() / 4, 4));
  return std::min<i64>(d.tree.leaf(), fitted);
}

/// The registers of a thread that has so many `leaves` in flight.
i64 registers_for(const Draft& d, int vector, int leaves) {
  const int states = d.tree.leaves() == 1 ? 1 : 2;
  return leaves * fitted_leaf(d) * d.pack_registers(vector, false) + states * vector * d.state / 4;
}

int leaves_in_batch(const Draft& d) {
  const i64 leaf = d.tree.leaf();
  const i64 row_bytes = i64{d.vector} * d.held();
  auto batch =
      static_cast<int>(std::min<i64>({floor_pow2(tuning::kBytesInFlight / (leaf * row_bytes)),
                                      floor_pow2(column_rows(d.vector * d.held()) / leaf),
                                      d.tree.leaves() == 1 ? 1 : tuning::kMaxBatch}));
  while (batch > 1 && !d.is_heavy() && registers_for(d, d.vector, batch) > tuning::kColumnRegisters)
    batch /= 2;
  // Where order is free, an operand that is one load for a whole row need not shorten the batch.
  const bool is_alone = !d.reducer->ordered && d.is_simple() && d.phase.operands.size() == 2 &&
                        d.pack_access(1, d.vector, false) == Access::broadcast;
  const bool doubles = is_alone && batch < std::min<i64>(d.tree.leaves(), tuning::kMaxBatch) &&
                       2 * leaf * batch <= column_rows(d.vector * d.size) &&
                       registers_for(d, d.vector, 2 * batch) <= tuning::kLongBatchRegisters;
  return doubles ? 2 * batch : batch;
}

/// Makes a run of a few batches one batch, if it fits. Its loads then have one latency, and a
/// kernel without a loop has more blocks resident: up to 16 points.
void load_at_once(Draft& d) {
  const bool is_few = d.tree.leaves() > d.batch && d.tree.leaves() <= i64{2} * tuning::kMaxBatch;
  if (!is_few || !d.is_free() || !(d.large || d.is_middling())) return;
  const auto leaves = static_cast<int>(d.tree.leaves());
  const bool halves = d.vector > 1 && d.vector * d.size == kVectorBytes && d.tree.group() == 1 &&
                      registers_for(d, d.vector, leaves) > tuning::kLongBatchRegisters;
  const int vector = halves ? d.vector / 2 : d.vector;
  if (registers_for(d, vector, leaves) > tuning::kLongBatchRegisters) return;
  d.vector = vector;
  d.batch = static_cast<int>(ceil_pow2(leaves));
}

/// Whether a middling input's threads wait on the arithmetic of their trees, and not on memory.
bool waits_on_trees(const Draft& d) {
  return d.is_middling() && d.reducer->ordered && !d.reducer->tentative && !d.adds_words() &&
         d.size < kVectorBytes;
}

int resident_columns(const Draft& d) {
  using namespace tuning;
  const bool newest = d.card.architecture >= 100;
  if (d.is_heavy() || (newest && (d.size < 4 || d.state > kLightStateOnSm100))) return 1;
  if (newest || d.transposed_lines != 0) return kBlocksPerSm;
  const bool is_light = d.is_plain_sum() && d.size == 4 && d.tree.leaf() <= tree_rules::kColumnLeaf;
  const bool is_narrow = waits_on_trees(d) && d.vector == 1 && d.is_simple() &&
                         registers_for(d, 1, d.batch) <= kLightColumnRegisters;
  return is_light || is_narrow ? kLightBlocksPerSm : kBlocksPerSm;
}

/// Whether a second batch fits the registers of a kernel that would have no more blocks without it.
bool can_load_ahead(const Draft& d) {
  if (d.brief && !waits_on_trees(d)) return false;
  const int most =
      d.state > tuning::kSmallState ? tuning::kAheadRegisters : tuning::kColumnRegisters;
  // A second operand of single loads would spill.
  const std::size_t operands = d.batch == 1 && d.vector > 1 ? tuning::kLightOperands : 1;
  return d.blocks_per_sm <= tuning::kBlocksPerSm && d.phase.width() == 1 &&
         d.phase.operands.size() <= operands && d.tree.leaf() * d.batch <= tuning::kMostRowsAhead &&
         registers_for(d, d.vector, 2 * d.batch) <= most;
}

}  // namespace

int column_vector(const Draft& d) {
  int vector = d.vector;
  const auto can_halve = [&] { return vector > 1 && d.tree.group() <= kThreads * vector / 2; };
  // A thread would wait for each load that spills before it starts the next.
  while (can_halve() && !d.is_heavy() && registers_for(d, vector, 1) > tuning::kColumnRegisters)
    vector /= 2;
  if (d.sizeable && !d.adds_words() && can_halve() &&
      d.pack_access(0, vector, false) == Access::shifted &&
      d.pack_access(0, vector / 2, false) == Access::aligned)
    vector /= 2;
  const bool ends_in_merges = d.sizeable && d.brief && d.tree.leaves() > 1;
  while (ends_in_merges && can_halve() && vector * d.size > 4 &&
         vector * d.state > tuning::kBriefStateBytes)
    vector /= 2;
  // Vectors of a line that is only a few positions wide would be half empty, and seldom aligned.
  while (vector > 1 && d.tree.width() < 2 * vector && d.tree.width() % vector != 0) vector /= 2;
  return vector;
}

void schedule_columns(Draft& d) {
  d.vector = column_vector(d);
  d.tree = d.tree.with_leaf(fitted_leaf(d));
  d.batch = leaves_in_batch(d);
  if (d.transposed_lines == 0) load_at_once(d);
  // Where order is free, a batch may be one long leaf, which is located and merged only once.
  const int rows = d.tree.leaf() * d.batch;
  if (!d.reducer->ordered && d.transposed_lines == 0 &&
      rows <= std::min<i64>(d.tree.run().extent, math::kMaxLeaf)) {
    d.tree = d.tree.with_leaf(rows);
    d.batch = 1;
  }
  d.describe_tree();
  d.choose_access(d.vector, false);
  d.reside(resident_columns(d));
  if (d.transposed_lines != 0) return schedule_transposed(d);
  const Tree& tree = d.tree;
  const kernels::Geometry& g = d.geometry;
  const i64 leaves = tree.leaves();
  const i64 slice = d.is_middling() ? search_grids(d) : usual_grid(d);
  d.choose_access(d.vector, false);  // Pieces may start within a vector.
  d.split(leaves, slice, d.batch, g.across, g.down);
  if (d.large && !d.fused && g.splits == 1 && g.down > 1 && d.reducer->ordered && tree.group() == 1)
    even_out_slices(d);
  const bool one_batch = leaves <= d.batch && g.down == 1;
  d.kernel = {"columns", one_batch ? "reduce_short_columns" : "reduce_columns"};
  d.loads_ahead = !one_batch && can_load_ahead(d);
  d.plan_regrouping();
  const bool wide = tree.width() * d.size >= tuning::kWideFetchLineBytes;
  d.stream(wide ? Caching::streamed_wide : Caching::streamed);
}

}  // namespace tenfold::cuda
