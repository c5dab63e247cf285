// The grids of kernels/tiles.hpp.
#include <numeric>

#include "cuda/families/stages.hpp"

namespace tenfold::cuda {
namespace {

i64 slab_bytes(const Draft& d) { return box_bytes(d, d.tree.run().extent, d.tree.width()); }
/// Leaves in which each position has about `bytes`.
i64 leaves_in(const Draft& d, i64 bytes) {
  return floor_pow2(bytes * d.tree.width() * 9 / 8 / box_bytes(d, d.tree.leaf(), d.tree.width()));
}
i64 slice_leaves(const Draft& d) { return leaves_in(d, tuning::kSliceBytes); }

/// What the operands may take of shared memory, beside the states that `threads` exchange.
i64 shared_room(const Draft& d, i64 total = tuning::kMaxShared, i64 threads = kThreads) {
  const auto margins = static_cast<i64>(3 * kVectorBytes * d.phase.operands.size());
  return total - d.functor_shared - threads * d.state - margins;
}
/// Bytes of input in a tile. Its rows' padding may take it further.
i64 short_tile_bytes(const Draft& d) {
  const i64 standard = d.card.shared_per_sm / tuning::kTilesPerSm - 2048;
  return std::min(knob(Knob::tile_bytes, standard), shared_room(d) * 3 / 4);
}
i64 large_tile_bytes(const Draft& d) {
  return std::min(knob(Knob::tile_bytes, d.card.shared_per_sm / tuning::kLargeTilesPerSm),
                  shared_room(d, tuning::kMaxShared, 0) * 4 / 5);
}
i64 round_bytes(const Draft& d) {
  return knob(Knob::round_bytes, floor_pow2(d.card.shared_per_sm / tuning::kRoundsPerSm));
}
/// The most that a tile may take where its size follows from that of its slices.
i64 sliced_tile_bytes(const Draft& d, i64 threads = kThreads) {
  return std::min(round_bytes(d) * 5 / 4, shared_room(d, tuning::kMaxShared, threads));
}

bool holds_slabs(const Draft& d, i64 bytes) {
  return fills_slab(d, 0) && slab_length(d.tree) <= bytes && slab_bytes(d) <= bytes;
}
/// Whether a tile with one position for each thread would hold too little to be worth a block.
bool is_shallow(const Draft& d) {
  return d.sizeable && d.tree.run().extent * d.loaded < tuning::kLeastPositionBytes;
}
/// Whether each line is one output, and a tile holds one for most of its threads.
bool has_short_outputs(const Draft& d) {
  const Tree& tree = d.tree;
  // Where its positions are deep enough for a thread each, fewer threads may idle.
  const int lines = d.sizeable && !is_shallow(d) ? kThreads / 2 : kThreads / 4;
  return tree.within_line(false).empty() && tree.ragged() == 0 &&
         tree.width() <= kernels::kMaxOwnPositions && d.layout.outputs >= kThreads &&
         holds_slabs(d, short_tile_bytes(d) / lines);
}
/// Whether a thread can take whole runs, and a tile hold enough of them to keep its threads busy.
bool has_short_runs(const Draft& d) {
  return (d.tree.group() == 1 || has_short_outputs(d)) && d.tree.leaves() <= slice_leaves(d) &&
         box_bytes(d, d.tree.run().extent, kWarp) <= short_tile_bytes(d) / 2;
}
/// Whether a block has a thread for every slice of a slab.
bool can_slice_slabs(const Draft& d) {
  // One large tile is up to 24 points better than two rounds.
  const i64 share = d.card.shared_per_sm / tuning::kStagingBlocksPerSm - tuning::kReservedShared;
  const i64 most = std::max(sliced_tile_bytes(d) * 7 / 8, d.sizeable ? shared_room(d, share) : 0);
  return holds_slabs(d, most) && d.tree.width() <= kThreads;
}

/// Lines that are one stride apart, and so may share a tile.
i64 adjacent_lines(const Tree& tree) {
  return tree.lines().empty() ? 1 : tree.lines().back().extent;
}
/// Puts up to `most` slabs in each tile, and as many in the last of a sheet as can be.
void cut_slabs(Draft& d, i64 most) {
  const i64 sheet = adjacent_lines(d.tree);
  const i64 tiles = ceil_div(sheet, std::max<i64>(most, 1));
  const bool few = d.tree.lines().size() > 1 && tiles < 8;
  d.cut_lines(d.tree.width(), few ? ceil_div(sheet, tiles) : most, sheet);
}

/// Equal pieces of at most `most` positions, in whole groups, and in whole sectors if rows are.
i64 even_piece(const Draft& d, i64 most) {
  const i64 group = std::max(d.tree.group(), d.tree.repeat());
  const i64 sectors = std::lcm<i64>(group, std::max(1, kSectorBytes / d.size));
  const i64 unit = sectors <= most && d.tree.run().strides[0] % kSectorBytes == 0 ? sectors : group;
  const i64 pieces = ceil_div(d.tree.width(), std::max(unit, most / unit * unit));
  return d.tree.width() <= most ? d.tree.width() : round_up(ceil_div(d.tree.width(), pieces), unit);
}

void schedule_short_tiles(Draft& d) {
  const Tree& tree = d.tree;
  const i64 outputs = tree.width() / tree.group();  // In a line.
  const i64 run = tree.run().extent;
  d.regroups = tree.group() > 1;
  d.one_leaf = tree.leaves() == 1 && d.sizeable;
  if (d.one_leaf) d.tree = tree.with_leaf(run);
  d.describe_tree();
  d.kernel = {"tiles", "reduce_tiles"};
  d.batch = static_cast<int>(d.sizeable ? ceil_pow2(tree.leaves()) : slice_leaves(d));
  // Small problems still reach every SM.
  const i64 fair_share = std::max<i64>(kThreads, ceil_div(d.layout.outputs, d.card.sm_count));
  const i64 bytes = d.brief ? short_tile_bytes(d) : large_tile_bytes(d);
  if (holds_slabs(d, bytes)) {
    const i64 fitting = bytes / choose_stages(d, true, tree.width());
    i64 slabs = std::min({fitting, ceil_div(fair_share, outputs), adjacent_lines(tree)});
    // Whole rounds of outputs keep every thread busy, and whole sectors are cheaper to write.
    const i64 round = slabs * outputs >= kThreads ? kThreads : kWarp;
    const i64 fewer = slabs * outputs / round * round / outputs;
    const bool is_busier =
        fewer * round_up(slabs * outputs, round) > slabs * round_up(fewer * outputs, round);
    if (is_busier && slabs < adjacent_lines(tree)) slabs = fewer;
    const i64 unit = 8 / std::gcd<i64>(outputs, 8);
    cut_slabs(d, slabs >= 4 * unit && slabs < adjacent_lines(tree) ? slabs / unit * unit : slabs);
    place_stages(d, d.geometry.lines_per_tile);
  } else {
    const i64 fitting = std::min(bytes * kWarp / box_bytes(d, run, kWarp), fair_share);
    d.cut_lines(even_piece(d, fitting >= kThreads ? fitting / kThreads * kThreads : fitting), 1,
                volume(tree.lines()));
    choose_stages(d, false, d.geometry.piece);
    place_stages(d, run);
  }
  d.blocks = static_cast<i64>(d.geometry.tiles);
}

/// Makes room for the states that slices exchange, which come first in shared memory.
void reserve_exchange(Draft& d) {
  kernels::Geometry& g = d.geometry;
  g.across = g.lines_per_tile * g.piece;
  if (g.down > 1)
    d.shared_bytes = static_cast<int>(round_up(i64{g.across} * g.down * d.state, kVectorBytes));
}

void schedule_sliced_tiles(Draft& d) {
  const Tree& tree = d.tree;
  kernels::Geometry& g = d.geometry;
  d.describe_tree();
  d.kernel = {"tiles", "reduce_sliced_tiles"};
  const i64 slab = choose_stages(d, true, tree.width());
  const i64 fair_share = ceil_div(volume(tree.lines()), tuning::kFewTiles);
  // A large input gains from fuller tiles, wherever memory is not its limit: 7 points on an H200.
  const bool fills = !d.brief && !d.adds_words();
  const i64 bytes = fills ? sliced_tile_bytes(d) : std::min(round_bytes(d), shared_room(d));
  const i64 fitting = std::clamp<i64>(bytes / slab, 1, std::min(adjacent_lines(tree), fair_share));
  const auto slices = [&] { return ceil_div(tree.leaves(), d.batch); };
  const auto seated = [&] { return kThreads / (slices() * tree.width()); };
  // Slices grow while the threads could not take most of what a tile holds.
  const auto is_sparse = [&] { return 6 * seated() < (fills ? 5 : 4) * fitting; };
  d.batch = static_cast<int>(slice_leaves(d));
  while (slices() > kernels::kMaxStagedSlices || (slices() > 1 && is_sparse())) d.batch *= 2;
  g.down = slices();
  cut_slabs(d, std::min(fitting, seated()));
  reserve_exchange(d);
  place_stages(d, g.lines_per_tile);
  d.blocks = static_cast<i64>(g.tiles);
  d.plan_regrouping();
}

void schedule_deep_tiles(Draft& d) {
  const Tree& tree = d.tree;
  kernels::Geometry& g = d.geometry;
  const i64 leaves = tree.leaves();
  d.describe_tree();
  d.kernel = {"tiles", "reduce_deep_tiles"};
  d.regroups = true;
  // Wide states of narrow elements wait on their own arithmetic, which a fourth block hides.
  if (!d.brief && d.size == 2 && d.is_simple() && has_costly_merges(*d.reducer))
    d.reside(tuning::kStagingBlocksPerSm);
  // Leaves that each thread would take of a round, were none idle. It may take twice as many.
  i64 per_slice = leaves_in(d, round_bytes(d) / kThreads);
  const i64 slices =
      std::min<i64>(ceil_pow2(ceil_div(leaves, per_slice)), kernels::kMaxStagedSlices);
  // Narrow pieces leave fewer partial results, and more slices to merge them.
  const bool is_paired = !d.brief && d.loaded > d.size && d.state <= tuning::kSmallState;
  const i64 piece_bytes = knob(Knob::piece_bytes, (is_paired ? 2 : 1) * tuning::kPieceBytes);
  const i64 narrow = d.sizeable && tree.run().extent * d.size <= tuning::kWidePieceBytes
                         ? kThreads
                         : std::max<i64>(kWarp, piece_bytes / d.size);
  const i64 most = std::min<i64>(std::max(narrow, kThreads / slices), kThreads);
  const bool whole = tree.width() <= std::min<i64>(2 * most, kThreads);
  d.cut_lines(whole ? tree.width() : even_piece(d, tree.group() > 1 ? kThreads : most), 1,
              volume(tree.lines()));
  g.down = std::min(slices, floor_pow2(kThreads / g.piece));
  const i64 rows = sliced_tile_bytes(d, i64{g.piece} * g.down) / choose_stages(d, false, g.piece);
  while (g.down > 1 && i64{g.down} * tree.leaf() > rows) g.down /= 2;
  per_slice = std::min(2 * per_slice, floor_pow2(rows / (i64{g.down} * tree.leaf())));
  d.batch = static_cast<int>(per_slice);
  reserve_exchange(d);
  place_stages(d, std::min(tree.run().extent, g.down * per_slice * tree.leaf()));
  const i64 per_block = d.leaves_per_block(
      static_cast<i64>(g.tiles), box_bytes(d, tree.leaf(), g.across), tuning::kDeepTileBlockBytes);
  const i64 usual = std::max(per_slice, std::min(per_block, ceil_pow2(leaves)) / g.down);
  d.split(leaves, d.is_middling() ? d.slice_for(1, per_slice) : usual, per_slice, g.across, g.down);
  choose_bulk_copies(d);
  d.plan_regrouping();
}

/// Whether rows load well straight to registers, where lanes may idle and data may need shifting.
bool suits_registers(const Draft& d) {
  const Tree& tree = d.tree;
  const i64 bytes = tree.run().extent * d.size;
  i64 starts = bytes;
  for (const Axis& axis : tree.lines()) starts |= axis.strides[0];
  const i64 percent = 100 * tree.run().extent / (ceil_pow2(tree.leaves()) * tree.leaf());
  const bool light = d.size >= 4 && d.state <= 8 && !has_costly_merges(*d.reducer);
  // A lane then holds one leaf, so each level of the warp's tree is a whole merge for every lane.
  if (d.state > tuning::kLightState && d.state < tuning::kRowState && tree.leaves() >= 8)
    return false;
  // In so few waves, a tile's barriers cost more than shifts or single vectors do.
  const bool is_prompt = d.is_middling() && !d.adds_words();
  if (bytes < (is_prompt ? kVectorBytes : tree_rules::kRowLeafBytes) ||
      d.state >= tree.leaf() * d.size * (d.reducer->ordered ? 2 : 1))
    return false;
  if (is_prompt && d.state <= 8 && percent >= 95 && !has_short_runs(d)) return true;
  return d.aligned && starts % kVectorBytes == 0 ? light || percent >= 75
                                                 : light && d.loaded == d.size && percent >= 90;
}

/// Whether a long run of a line is better staged in rounds than loaded straight to registers.
bool prefers_rounds(const Draft& d) {
  const Tree& tree = d.tree;
  if (d.reducer->state_size > tuning::kLightState) return false;
  const int vector = column_vector(d);
  const int vector_bytes = vector * d.size;
  const bool large_states = d.state > tuning::kSmallState;
  // Columns of these would spill.
  const bool is_crowded = d.size == 2 && large_states && d.phase.operands.size() > 1;
  if (d.sizeable && tree.width() > kThreads) {
    const i64 depth = tree.run().extent * d.loaded;
    if (depth * kThreads < round_bytes(d) / 2) return false;
    if (depth <= tuning::kShallowBytes && d.size > 1 && vector_bytes >= 4 && !is_crowded)
      return false;
  }
  bool shifts = false;
  for (int i = 0; i < std::ssize(d.phase.operands); ++i)
    shifts |= d.pack_access(i, vector, false) == Access::shifted;
  const bool narrow = tree.width() * d.size < 2 * tree_rules::kLineBytes || tree.group() != 1;
  // A vector of small integers has states of many times its size.
  if (d.size == 1 && is_integral(d.phase.operands[0].dtype))
    return shifts || large_states || (narrow && !d.is_middling());
  // Columns take narrower pieces, which leave less to merge at the end.
  if (d.is_middling() && !d.adds_words())
    return is_crowded || (d.size == 2 && !large_states && narrow && shifts);
  // A tile converts each float8 alone.
  if (d.size == 1 || (shifts && narrow)) return shifts;
  if (d.size < 4 && (shifts || large_states || vector < d.vector)) return true;
  if (large_states || (d.size == 8 && d.reducer->scans)) return false;
  return narrow || (vector < d.vector && vector_bytes == 4 && d.phase.operands.size() > 1);
}

int resident_tiles(const Draft& d) {
  using namespace tuning;
  if (d.phase.width() > kLightWidth) return 1;
  const int light = d.card.architecture >= 100 ? kLightStateOnSm100 : kLightState;
  const i64 steps = d.map_steps();
  if (d.state > light || steps > kLightMap || d.phase.operands.size() > kLightOperands + 1 ||
      d.reducer->holds_weights)
    return kBlocksPerSm;
  const bool maps_bytes = d.size == 1 && steps > 0 && d.loaded > 1;
  const bool rescales_doubles = d.size == 8 && has_costly_merges(*d.reducer);
  const bool crowded = d.is_heavy() || maps_bytes || rescales_doubles;
  return crowded || d.state > kSmallState ? kLightBlocksPerSm : kStagingBlocksPerSm;
}

}  // namespace

bool can_tile(const Draft& d) {
  const auto padding = static_cast<i64>(2 * kVectorBytes * d.phase.operands.size());
  const i64 leaf_bytes = d.tree.leaf() * (i64{kThreads} * d.loaded + padding);
  return !d.phase.stores() && d.tree.steps().size() == 1 && d.tree.group() <= kThreads &&
         d.state <= 64 && leaf_bytes <= tuning::kMaxShared - d.functor_shared;
}

bool prefers_tiles(const Draft& d) {
  const Tree& tree = d.tree;
  if (d.phase.operands[0].is_index() || !fills_steps(d, 0)) return false;
  const bool holds =
      holds_slabs(d, round_bytes(d)) &&
      (tree.lines().size() <= 1 || adjacent_lines(tree) * slab_bytes(d) >= round_bytes(d) / 4);
  if (tree.line().empty()) {
    if (!holds || suits_registers(d)) return false;
    return has_short_runs(d) || (d.sizeable && can_slice_slabs(d) &&
                                 tree.run().extent * d.size <= tuning::kLongestStagedRow);
  }
  // Otherwise a tile is one line at most, which must be worth a block.
  const bool suffices = slab_length(tree) * d.loaded >= round_bytes(d) / 4 &&
                        (tree.width() >= tuning::kMinTileWidth || fills_slab(d, 0));
  if (!holds && !suffices) return false;
  if (has_short_runs(d) || d.vector * d.size < 4) return true;
  if (!holds || !can_slice_slabs(d)) return prefers_rounds(d);
  // A wide slab of one leaf leaves a block too little to load.
  return tree.run().extent > math::kMaxLeaf || (2 * tree.width() < kThreads && !is_shallow(d));
}

void schedule_tiles(Draft& d) {
  // Where order is free, longer leaves cost fewer instructions for each element.
  if (!d.reducer->ordered && d.tree.leaves() > 1) {
    // Two passes over a leaf hold a register for each element, and for each flag of a full mask.
    const bool spills = d.reducer->indexed && d.size > 1 && d.phase.operands.size() > 1 &&
                        fills_steps(d, 1) && d.tree.repeat(1) == 1 &&
                        d.tree.run().extent > math::kMaxLeaf;
    const i64 longest =
        std::min<i64>(math::kMaxLeaf / (spills ? 2 : 1),
                      std::min(round_bytes(d), shared_room(d)) / kThreads / d.loaded);
    d.tree = d.tree.with_leaf(std::max<i64>(d.tree.leaf(), floor_pow2(longest)));
  }
  // A short leaf costs only as much as it is long, so short runs can share their kernels.
  d.tree = d.tree.with_leaf(std::max(
      d.tree.leaf(), d.tree.leaves() == 1 ? std::min(tree_rules::kColumnLeaf, 128 / d.size) : 1));
  d.vector = 1;
  d.reside(resident_tiles(d));
  if (d.forced.splits <= 1 && has_short_runs(d)) {
    schedule_short_tiles(d);
  } else if (d.forced.splits <= 1 && can_slice_slabs(d)) {
    schedule_sliced_tiles(d);
  } else {
    schedule_deep_tiles(d);
  }
}

}  // namespace tenfold::cuda
