#include "cpu/schedule.hpp"

#include <bit>

#include "cpu/tasks.hpp"

namespace tenfold::cpu {
namespace {

/// Two cache lines of lanes give every target several independent accumulators.
constexpr int kLineBytes = 128;
/// States of one tile: with the stack above them, they stay in the L2 cache.
constexpr i64 kTileStateBytes = 16 << 10;
/// Wide lines that come from memory may take more, if they have so many steps.
constexpr i64 kWideTileStateBytes = 64 << 10;
constexpr i64 kFewestWideSteps = 4;
constexpr i64 kMaxLanes = 2048;
/// Where outputs turn, each lane has a cache line of them open, which should stay in the L1 cache.
constexpr i64 kTurningLanes = 512;
/// Input for one tile, where lines allow: small enough to share out evenly.
constexpr i64 kTileBytes = 256 << 10;
/// Small problems take smaller tiles, down to this size, until each thread has a few.
constexpr i64 kSmallestTileBytes = 32 << 10;
constexpr i64 kTilesPerThread = 4;
/// Contiguous input that is worth reading at once: a few pages.
constexpr i64 kStretchBytes = 16 << 10;
/// A loop may pass over its input once for each group of lanes, so that must fit the L1 cache.
constexpr i64 kBurstBytes = 16 << 10;
/// Rows of a leaf that may lie far apart. Prefetchers and cache sets hold only so many streams.
constexpr int kStreams = 8;
/// Where order is free, rows take no more lanes than a loop does at once, nor do columns this
/// short.
constexpr i64 kShortColumn = 512;
/// And values of so many bytes take one lane, however cheap their states are.
constexpr int kOneLaneBytes = 192;
/// A lane of a short row is worth its state, and the merging of that, for so many elements.
constexpr int kStepsPerLane = 16;
/// With fewer lines side by side, most lanes across them would be idle.
constexpr i64 kFewestAcross = 8;
/// The most in one leaf of all the lines that a loop takes across at once.
constexpr i64 kMostAcrossBytes = 32 << 10;
constexpr i64 kPage = 4096;
constexpr i64 kCachedBytes = 512 << 10;
/// An input this large comes from memory, and not from the last cache.
constexpr i64 kDistantBytes = 32 << 20;
/// A woven stream starts with a window that was not fetched, and ends with one that is not read.
constexpr i64 kWovenBytes = 32 * Lookout::kWindow;

/// Kept elements inside the innermost reduced axis.
i64 inner_elements(const Layout& layout) {
  const auto run =
      std::ranges::find(layout.axes.rbegin(), layout.axes.rend(), true, &Axis::reduced);
  return volume({run.base(), layout.axes.end()});
}

/// Whether order is free, and lines are so short and so many that each should be one lane's: to
/// transpose their elements costs less than to merge the states of a whole group of lanes.
bool suits_one_lane(const Layout& layout, const ReducerInfo& reducer, const ReducerLoops& loops) {
  const Axes& axes = layout.axes;
  const auto first = std::ranges::find(axes, true, &Axis::reduced);
  if (reducer.ordered || first == axes.begin() || first[-1].extent < kFewestAcross) return false;
  return volume({first, axes.end()}) <=
         std::max(loops.lanes * reducer.state_size / layout.element_size,
                  kOneLaneBytes / reducer.value_size);
}

/// The positions that a line should have at least.
i64 wanted_lanes(const Layout& layout, const ReducerInfo& reducer, const ReducerLoops& loops) {
  const i64 most = kLineBytes / reducer.value_size;
  if (suits_one_lane(layout, reducer, loops)) return 1;
  const bool is_row = inner_elements(layout) == 1;
  if (!reducer.ordered) return is_row || layout.count <= kShortColumn ? loops.lanes : most;
  if (reducer.pads || !is_row) return most;
  // A row that fills all the lanes is not transposed, which pays for a few more states.
  if (layout.count >= most * std::max(4, 2 * reducer.state_size / reducer.value_size)) return most;
  return std::clamp<i64>(std::bit_floor(static_cast<u64>(layout.count / kStepsPerLane)), 1, most);
}

/// The map has no say here: only the reducer and the layout may shape the tree.
TreeRules rules_for(const Layout& layout, const ReducerInfo& reducer, const ReducerLoops& loops) {
  // A running reducer is scalar code with a large state: lanes would only add merges.
  const bool folds = !reducer.running;
  // The blocks that a gather works in would be too narrow for long leaves.
  const bool long_leaves = reducer.long_leaves && !layout.axes.empty() &&
                           layout.axes.back().strides[0] == layout.element_size;
  const bool one_stream = inner_elements(layout) <= kWideBytes / layout.element_size;
  const bool dear_merges = reducer.scans || reducer.state_size >= 4 * reducer.value_size;
  const int narrow_leaf =
      long_leaves ? 2 * math::kMaxLeaf : math::kMaxLeaf / (reducer.pads ? 2 : 1);
  const i64 lanes = wanted_lanes(layout, reducer, loops);
  return {.element_size = reducer.value_size,
          .ordered = reducer.ordered,
          .row_leaf = long_leaves ? math::kLongLeaf : math::kMaxLeaf,
          .column_leaf = one_stream    ? narrow_leaf
                         : dear_merges ? 2 * kStreams
                                       : kStreams,
          .stretched_leaf = 0,
          .line_bytes = static_cast<int>(lanes * reducer.value_size),
          .line_alignment = lanes == 1 ? 1 : 16,
          .long_run = folds ? 2 * kLineBytes : 0,
          .leading_run = 2 * kLineBytes,
          .short_run = kLineBytes,
          .min_steps = dear_merges ? 8 : 4,
          .max_fold = folds ? static_cast<int>(kMaxLanes / 2) : 1,
          .max_group = folds ? static_cast<int>(kMaxLanes / 2) : 1,
          .folds_rows = folds,
          .repeats = false};
}

/// The elements of one leaf at every position of a line.
i64 leaf_elements(const Tree& tree) {
  return std::clamp<i64>(tree.run().extent, 1, tree.leaf()) * std::max<i64>(tree.width(), 1);
}

/// Whether the first operand's lines would be one, but for another's strides.
bool lines_abut(const Tree& tree) {
  return !tree.lines().empty() && !tree.line().empty() &&
         tree.lines().back().strides[0] == tree.width() * tree.position_stride(0) &&
         tree.run().extent > 1;
}

/// Whether each step passes over all of a run of lines, which should then be read together.
bool lines_interleave(const Tree& tree) {
  return !tree.lines().empty() && tree.run().extent > 1 &&
         tree.lines().back().strides[0] < tree.run().strides[0];
}

/// Whether a leaf's positions would leave most lanes idle, and many leaves fit in a block.
bool is_narrow(const Tree& tree, const ReducerInfo& reducer, const ReducerLoops& loops) {
  return 2 * tree.width() <= loops.lanes &&
         leaf_elements(tree) * loops.lanes * reducer.value_size <= kMostAcrossBytes;
}

bool suits_across(const Tree& tree, const ReducerInfo& reducer, const ReducerLoops& loops) {
  if (reducer.running || tree.lines().empty() || tree.lines().back().extent < kFewestAcross ||
      lines_abut(tree))
    return false;
  const i64 steps = volume(tree.steps());
  // Neighbouring positions merge quickly only in powers of two.
  const bool awkward = tree.group() > 1 && steps <= 2 && tree.width() <= kMaxLanesAtOnce &&
                       !std::has_single_bit(static_cast<u64>(tree.width()));
  // Lines of one step each are one flat stretch of lanes, or worth copying into one.
  const bool flat = steps == 1 && !reducer.indexed &&
                    (tree.line().empty() || continues(tree.lines().back(), tree.line()[0]) ||
                     4 * tree.width() >= loops.lanes);
  return awkward || (!flat && is_narrow(tree, reducer, loops));
}

bool has_turning_outputs(const Layout& layout) {
  const Axes& axes = layout.target_axes;
  return axes.size() > 1 && std::abs(axes.back().strides[0]) > std::abs(axes.end()[-2].strides[0]);
}

/// Narrow elements take longer blocks, and one leaf of `across` lines always fits.
i64 block_of(const Phase& phase, const Tree& tree, i64 across) {
  const bool in_place =
      across == 0 && tree.position_stride(0) == info(phase.operands[0].dtype).size;
  int widest = 1;
  for (int id = 0; id < std::ssize(phase.map); ++id) {
    if (!in_place || !is_first_operand(phase, id)) widest = std::max(widest, phase.map[id].size());
  }
  const i64 usual = 2 * kBlock * std::max(4 / widest, 1);
  return std::max<i64>(usual, std::bit_ceil(static_cast<u64>(across * leaf_elements(tree))));
}

/// Every offset of some axes of a line, in positions or in indices, in row-major order.
std::vector<i64> enumerate(std::span<const Axis> axes, bool indices) {
  std::vector<i64> offsets{0};
  for (const Axis& axis : axes) {
    std::vector<i64> longer;
    for (const i64 offset : offsets) {
      for (i64 i = 0; i < axis.extent; ++i)
        longer.push_back(offset + i * (indices ? axis.index_stride : axis.strides[0]));
    }
    offsets = std::move(longer);
  }
  return offsets;
}

Script map_script(const Phase& phase, std::span<const Feed> feeds, i64 block) {
  std::vector<int> results;
  for (const Feed& feed : feeds)
    results.insert(results.end(), {feed.channel.value, feed.channel.keep});
  return {phase.map, results, block};
}

/// Sets `stored` to the value of each target.
Script finish_script(const Phase& phase, i64 block, std::vector<int>& stored) {
  Instructions code = phase.finish;
  for (const Target& target : phase.targets) {
    const bool canonical = target.value >= 0 && target.role == Target::Role::output;
    stored.push_back(canonical ? add_canonical(code, target.value) : target.value);
  }
  return {code, stored, block};
}

/// A gap of less than a page lies in the pages of its neighbours.
i64 bytes_if_readable(const Layout& layout, i64 size) {
  for (auto axis = layout.axes.rbegin(); axis != layout.axes.rend(); ++axis) {
    if (axis->strides[0] < 0 || axis->strides[0] >= size + kPage) return 0;
    size += (axis->extent - 1) * axis->strides[0];
  }
  return size;
}

/// The bytes of the first operand that are read in the order of their addresses, without a gap,
/// from a tile's first `bytes` on.
i64 stream_bytes(const Tree& tree, i64 bytes) {
  for (const Axes* axes : {&tree.steps(), &tree.lines()}) {
    for (auto axis = axes->rbegin(); axis != axes->rend(); ++axis) {
      if (axis->extent == 1) continue;
      if (axis->strides[0] <= 0 || axis->strides[0] > bytes + kCacheLine) return bytes;
      bytes = axis->extent * axis->strides[0];
    }
  }
  return bytes;
}

}  // namespace

Tree make_tree(const Phase& phase, const Layout& layout) {
  const ReducerInfo& reducer = *phase.reducer;
  const ReducerLoops loops = loops_of(reducer);
  Tree tree(layout, rules_for(layout, reducer, loops));
  if (reducer.ordered || 4 * tree.width() > loops.lanes || is_narrow(tree, reducer, loops))
    return tree;
  return tree.with_leaf(std::min(tree.leaf(), math::kMaxLeaf));  // So that lanes can run across.
}

Schedule::Schedule(const Request& request, const Phase& phase, const Layout& layout, Tree given)
    : phase(phase),
      layout(layout),
      reducer(*phase.reducer),
      loops(loops_of(reducer)),
      tree(std::move(given)),
      streams(request.count * request.outputs >= kCachedBytes / layout.element_size),
      turns(has_turning_outputs(layout)),
      across(suits_across(tree, reducer, loops)),
      across_leaves(!across && !reducer.indexed && !lines_abut(tree) &&
                    is_narrow(tree, reducer, loops) && tree.ragged() == 0 &&
                    tree.leaves_per_run() > kFewestAcross),
      block(block_of(phase, tree, across || across_leaves ? loops.lanes : 0)),
      feeds(feeds_of(phase, loops)),
      map(map_script(phase, feeds, block)),
      finish(finish_script(phase, std::min(kBlock, layout.outputs), stored)) {
  const i64 width = tree.width();
  const i64 group = tree.group();
  const i64 leaves = std::max<i64>(tree.leaves(), 1);
  const i64 per_position = volume(tree.steps());
  const double bytes = static_cast<double>(layout.count * layout.outputs) * layout.element_size;
  const i64 threads = threads_for(bytes);
  const bool distant = bytes >= kDistantBytes;
  const i64 tile_elements =
      std::clamp(layout.count * layout.outputs / (kTilesPerThread * threads),
                 kSmallestTileBytes / layout.element_size, kTileBytes / layout.element_size);
  // In a small problem, threads do better to take pieces of a line than to merge their states.
  const i64 most_lanes = turns && width > kMaxLanes ? kTurningLanes
                         : streams || across
                             ? kMaxLanes
                             : std::max(2 * tile_elements / std::max<i64>(per_position, 1),
                                        2 * kWideBytes / layout.element_size);
  const i64 usual = std::clamp(std::min(kTileStateBytes / reducer.state_size, most_lanes),
                               std::max<i64>(group, 64), kMaxLanes);
  // Each row of a piece is a stream of its own, which memory is slow to start.
  const bool takes_more =
      distant && width > usual && per_position >= kFewestWideSteps && !turns && !across;
  const i64 widest = std::min({kWideTileStateBytes / reducer.state_size,
                               kStretchBytes / layout.element_size, kMostPositions});
  const i64 lanes = takes_more ? std::max(usual, widest) : usual;
  pieces = across ? 1 : ceil_div(width, lanes / group * group);
  const i64 unit = group == 1 ? 16 : group;
  piece = pieces == 1
              ? width
              : std::min(lanes / group * group, ceil_div(ceil_div(width, pieces), unit) * unit);
  pieces = ceil_div(width, piece);

  line_run = tree.lines().empty() ? 1 : tree.lines().back().extent;
  const int stored = info(phase.operands[0].dtype).size;
  // Short runs of neighbouring lines are read together, so that no page is visited twice.
  const i64 run_bytes = std::max<i64>(1, tree.run().extent * width * stored);
  const bool adjacent = !tree.lines().empty() && tree.lines().back().strides[0] <= 2 * run_bytes;
  const i64 fitting =
      lines_interleave(tree)
          ? line_run
          : std::max(tile_elements / piece / std::max<i64>(per_position, 1),
                     adjacent && tree.leaves_per_run() == 1 ? kStretchBytes / run_bytes : 0);
  lines_per_tile = pieces > 1 ? 1 : std::clamp<i64>(std::min(lanes / piece, fitting), 1, line_run);
  if (across) {
    // All of a tile's lines are one block, so that their states are written in order.
    const i64 most = std::min(block / leaf_elements(tree), lanes / piece);
    lines_per_tile = std::min(line_run, std::max<i64>(most / loops.lanes, 1) * loops.lanes);
  }
  if (across_leaves) lines_per_tile = 1;
  // Lines are folded one by one where each is a long stream of its own.
  together = across || !streams || lines_interleave(tree) || tree.leaves_per_run() == 1 ||
                     run_bytes < 4 * kWideBytes
                 ? lines_per_tile
                 : 1;
  batch = static_cast<i64>(
      std::min(std::bit_ceil(static_cast<u64>(leaves)),
               std::bit_floor(static_cast<u64>(std::max<i64>(1, lanes / 2 / (together * piece))))));
  if (across_leaves)
    batch = std::min<i64>(batch, std::bit_floor(static_cast<u64>(block / leaf_elements(tree))));
  tiles = volume(tree.lines()) / line_run * ceil_div(line_run, lines_per_tile) * pieces;

  direct = !across && (tree.position_stride(0) == stored || width == 1) && is_bare(phase, feeds);
  woven = direct && distant && stream_bytes(tree, piece * stored) >= threads * kWovenBytes;
  if (!across && group > 1 && tree.line().back().reduced)
    neighbours = i64{1} << std::countr_zero(static_cast<u64>(tree.line().back().extent));
  burst = ceil_div(kBurstBytes, tree.leaf() * piece * stored);
  readable_bytes = bytes_if_readable(layout, stored);

  Axes kept = tree.within_line(false);
  std::erase_if(kept, [&](const Axis& axis) { return axis.strides[0] >= group; });
  kept_positions = enumerate(kept, false);
  reduced_positions = enumerate(tree.within_line(true), false);
  if (!reducer.indexed || reduced_positions.size() <= 1) return;
  const std::vector<i64> indices =
      enumerate(std::span(tree.line()).last(kept.size() + tree.within_line(true).size()), true);
  for (i64 position = 0; position < piece + kMaxLanesAtOnce; ++position)
    position_indices.push_back(indices[position % group]);
}

Tile Schedule::tile(i64 index) const {
  const i64 per_run = ceil_div(line_run, lines_per_tile);
  const i64 within = (turns ? index : index / pieces) % per_run * lines_per_tile;
  const i64 line = index / pieces / per_run * line_run + within;
  const i64 lines = std::min(lines_per_tile, line_run - within);
  const i64 position = (turns ? index / per_run : index) % pieces * piece;
  const i64 width = std::min(piece, tree.width() - position);
  const i64 per_output = std::ssize(reduced_positions);
  return {line,
          lines,
          position,
          width,
          (line * tree.width() + position) / per_output,
          lines * width / per_output};
}

i64 Schedule::tile_of(i64 output) const {
  const i64 positions = output * std::ssize(reduced_positions);
  const i64 line = positions / tree.width();
  const i64 per_run = ceil_div(line_run, lines_per_tile);
  const i64 down = line % line_run / lines_per_tile;
  const i64 along = positions % tree.width() / piece;
  return line / line_run * per_run * pieces +
         (turns ? along * per_run + down : down * pieces + along);
}

}  // namespace tenfold::cpu
