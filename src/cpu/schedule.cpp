#include "cpu/schedule.hpp"

#include <bit>

namespace tenfold::cpu {
namespace {

/// Two cache lines of lanes give every target several independent accumulators.
constexpr int kLineBytes = 128;
/// States of one tile: with the stack above them, they stay in the L2 cache.
constexpr i64 kTileStateBytes = 16 << 10;
constexpr i64 kMaxLanes = 2048;
/// Input for one tile, where lines allow: small enough to share out evenly.
constexpr i64 kTileBytes = 256 << 10;
/// Small problems take smaller tiles, down to this size, until there are `kFewestTiles`.
constexpr i64 kSmallestTileBytes = 32 << 10;
constexpr i64 kFewestTiles = 64;
/// Contiguous input that is worth reading at once: a few pages.
constexpr i64 kStretchBytes = 16 << 10;
/// A loop may pass over its input once for each group of lanes, so that must fit the L1 cache.
constexpr i64 kBurstBytes = 16 << 10;
/// Rows of a leaf that may lie far apart. Prefetchers and cache sets hold only so many streams.
constexpr int kStreams = 8;
/// Where order is free, rows up to this long take no more lanes than a loop does at once.
constexpr i64 kShortRow = 512;
/// Rows with fewer elements, or lines with fewer positions, take a lane each.
constexpr i64 kTinyRow = 8;

/// Whether the map does no more than make a 16-bit float an f32.
bool only_widens(const Phase& phase) {
  const Instructions& map = phase.map;
  if (phase.operands[0].is_index() || phase.width() != 1) return false;
  return map.size() == 1 || (map.size() == 2 && map[1].kind == Instruction::Kind::convert &&
                             phase.channels[0].value == 1 && map[1].dtype == DType::float32 &&
                             (map[0].dtype == DType::float16 || map[0].dtype == DType::bfloat16));
}

ReducerLoops loops_of(const ReducerInfo& reducer) {
  ReducerLoops loops = vector_loops(reducer);
  return loops.fold != nullptr ? loops : plain_loops(reducer);
}

/// Kept elements inside the innermost reduced axis.
i64 inner_elements(const Layout& layout) {
  const auto run =
      std::ranges::find(layout.axes.rbegin(), layout.axes.rend(), true, &Axis::reduced);
  return volume({run.base(), layout.axes.end()});
}

/// The map has no say here: only the reducer and the layout may shape the tree.
TreeRules rules_for(const Layout& layout, const ReducerInfo& reducer, const ReducerLoops& loops) {
  // A running reducer is scalar code with a large state: lanes would only add merges.
  const bool lanes = !reducer.running;
  // The blocks that a gather works in would be too narrow for long leaves.
  const bool long_leaves = reducer.long_leaves && !layout.axes.empty() &&
                           layout.axes.back().strides[0] == layout.element_size;
  const bool one_stream = inner_elements(layout) <= kWideBytes / layout.element_size;
  const bool narrow = !reducer.ordered && layout.count <= kShortRow;
  return {.element_size = reducer.value_size,
          .ordered = reducer.ordered,
          .row_leaf = long_leaves ? math::kLongLeaf : math::kMaxLeaf,
          .column_leaf = long_leaves && one_stream ? math::kMaxLeaf : kStreams,
          .stretched_leaf = 0,
          .line_bytes = narrow ? loops.lanes * reducer.value_size : kLineBytes,
          .line_alignment = 16,
          .long_run = lanes ? 2 * kLineBytes : 0,
          .short_run = kLineBytes,
          .min_steps = 4,
          .max_fold = lanes ? static_cast<int>(kMaxLanes / 2) : 1,
          .max_group = lanes ? static_cast<int>(kMaxLanes / 2) : 1,
          .folds_rows = lanes && (reducer.ordered || layout.count >= kTinyRow),
          .repeats = false};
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

Script map_script(const Phase& phase, i64 block) {
  std::vector<int> results;
  for (const Channel& channel : phase.channels)
    results.insert(results.end(), {channel.value, channel.keep});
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

/// The loop that reads the input as it is stored, or null.
FoldLoop direct_loop(const Phase& phase, const ReducerLoops& loops) {
  if (!only_widens(phase)) return nullptr;
  if (phase.map.size() == 1) return loops.fold;
  return phase.map[0].dtype == DType::float16 ? loops.fold_f16 : loops.fold_bf16;
}

i64 bytes_if_dense(const Layout& layout, i64 size) {
  for (auto axis = layout.axes.rbegin(); axis != layout.axes.rend(); ++axis) {
    if (axis->strides[0] != size) return 0;
    size *= axis->extent;
  }
  return size;
}

}  // namespace

Tree make_tree(const Phase& phase, const Layout& layout) {
  const Tree tree(layout, rules_for(layout, *phase.reducer, loops_of(*phase.reducer)));
  // A map's blocks take more lanes at once where leaves are shorter.
  const bool shortens =
      !phase.reducer->ordered && phase.reducer->long_leaves && !only_widens(phase);
  return shortens ? tree.with_leaf(std::max(tree.leaf() / 4, kStreams)) : tree;
}

Schedule::Schedule(const Phase& phase, const Layout& layout, Tree given)
    : phase(phase),
      layout(layout),
      reducer(*phase.reducer),
      loops(loops_of(reducer)),
      tree(std::move(given)),
      block(tree.leaf() > math::kMaxLeaf ? 2 * kBlock : kBlock),
      map(map_script(phase, block)),
      finish(finish_script(phase, std::min(kBlock, layout.outputs), stored)) {
  const i64 width = tree.width();
  const i64 group = tree.group();
  const i64 leaves = std::max<i64>(tree.leaves(), 1);
  const i64 lanes =
      std::clamp(kTileStateBytes / reducer.state_size, std::max<i64>(group, 64), kMaxLanes);
  pieces = ceil_div(width, lanes / group * group);
  const i64 unit = group == 1 ? 16 : group;
  piece = pieces == 1
              ? width
              : std::min(lanes / group * group, ceil_div(ceil_div(width, pieces), unit) * unit);
  pieces = ceil_div(width, piece);

  line_run = tree.lines().empty() ? 1 : tree.lines().back().extent;
  const i64 per_position = volume(tree.steps());
  const int stored = info(phase.operands[0].dtype).size;
  const FoldLoop in_place = direct_loop(phase, loops);
  // One flat pass over whole lines, or one masked load for each, beats gathering across them.
  const bool flat = in_place != nullptr && tree.position_stride(0) == stored &&
                    (per_position == 1 || width >= kTinyRow);
  const bool awkward = group > 1 && per_position * width <= 64 &&
                       (tree.ragged() != 0 || !std::has_single_bit(static_cast<u64>(width)));
  across = !reducer.running && !flat && line_run >= 16 && per_position <= 64 &&
           (width < kTinyRow || awkward);
  // Short runs of neighbouring lines are read together, so that no page is visited twice.
  const i64 run_bytes = std::max<i64>(1, tree.run().extent * width * stored);
  const bool adjacent = !tree.lines().empty() && tree.lines().back().strides[0] <= 2 * run_bytes;
  const i64 tile_elements =
      std::clamp(layout.count * layout.outputs / kFewestTiles,
                 kSmallestTileBytes / layout.element_size, kTileBytes / layout.element_size);
  const i64 fitting =
      std::max(tile_elements / piece / std::max<i64>(per_position, 1),
               adjacent && tree.leaves_per_run() == 1 ? kStretchBytes / run_bytes : 0);
  lines_per_tile = pieces > 1 ? 1 : std::clamp<i64>(std::min(lanes / piece, fitting), 1, line_run);
  if (across)
    lines_per_tile = std::min(
        line_run,
        std::max<i64>(
            16, std::min(lines_per_tile, kBlock / 2 / std::max<i64>(per_position, 1)) / 16 * 16));
  // Lines are folded one by one where each is a long stream of its own.
  together =
      across || tree.leaves_per_run() == 1 || run_bytes < 4 * kWideBytes ? lines_per_tile : 1;
  batch = static_cast<i64>(
      std::min(std::bit_ceil(static_cast<u64>(leaves)),
               std::bit_floor(static_cast<u64>(std::max<i64>(1, lanes / 2 / (together * piece))))));
  tiles = volume(tree.lines()) / line_run * ceil_div(line_run, lines_per_tile) * pieces;

  const i64 lane_stride = across ? tree.lines().back().strides[0] : tree.position_stride(0);
  if (lane_stride == stored || (width == 1 && !across)) direct = in_place;
  if (!across && group > 1 && tree.line().back().reduced)
    neighbours = i64{1} << std::countr_zero(static_cast<u64>(tree.line().back().extent));
  burst = ceil_div(kBurstBytes, tree.leaf() * piece * stored);
  dense_bytes = bytes_if_dense(layout, stored);

  Axes kept = tree.within_line(false);
  std::erase_if(kept, [&](const Axis& axis) { return axis.strides[0] >= group; });
  kept_positions = enumerate(kept, false);
  reduced_positions = enumerate(tree.within_line(true), false);
  const std::vector<i64> indices =
      enumerate(std::span(tree.line()).last(kept.size() + tree.within_line(true).size()), true);
  for (i64 position = 0; reducer.indexed && position < piece + kMaxLanesAtOnce; ++position)
    position_indices.push_back(indices[position % group]);
}

Tile Schedule::tile(i64 index) const {
  const i64 per_run = ceil_div(line_run, lines_per_tile);
  const i64 within = index / pieces % per_run * lines_per_tile;
  const i64 line = index / pieces / per_run * line_run + within;
  const i64 lines = std::min(lines_per_tile, line_run - within);
  const i64 position = index % pieces * piece;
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
  const i64 outer =
      line / line_run * ceil_div(line_run, lines_per_tile) + line % line_run / lines_per_tile;
  return outer * pieces + positions % tree.width() / piece;
}

}  // namespace tenfold::cpu
