#include "cuda/families/segments.hpp"

#include <numeric>

#include "cuda/families/draft.hpp"

namespace tenfold::cuda {
namespace {

using math::SegmentTrees;

bool has_line(const GroupLayout& layout) { return layout.line.extent > 1; }

SegmentTrees one_tree(int leaf) { return {{{UINT32_MAX, 1, static_cast<math::u16>(leaf)}}, 1}; }

/// The longest of the trees that have several.
int usual_leaf(const SegmentTrees& trees) {
  int leaf = 1;
  for (const math::SegmentTree& tree : std::span(trees.items, trees.count))
    leaf = tree.longest > u32{tree.lanes} * tree.leaf ? std::max<int>(leaf, tree.leaf) : leaf;
  return leaf;
}

DType offset_type(const Grouping& grouping) {
  if (grouping.kind == Grouping::Kind::segments) return grouping.indices.dtype;
  return has_keys(grouping) ? DType::int32 : DType::int64;
}

/// Everything that the kernels of groups have in common.
void start(Draft& d, const GroupPlan& plan, const GroupLayout& layout, bool keeps_line, int slots) {
  Axes lines = layout.lines;
  if (has_line(layout) && !keeps_line) lines.push_back(layout.line);
  d.tree = Tree(lines, {layout.run}, keeps_line ? Axes{layout.line} : Axes{}, slots);
  d.target_axes = {layout.group};
  for (const Axes& axes : {layout.line_targets, layout.position_targets}) {
    for (const Axis& axis : axes) append(d.target_axes, axis);
  }
  d.family = keeps_line ? Family::columns : Family::rows;
  d.groups = {.gathers = has_keys(plan.grouping),
              .has_table = plan.grouping.kind == Grouping::Kind::table,
              .combines = plan.grouping.combines,
              .reversed = layout.reversed,
              .folds = plan.segments.trees.last().lanes > 1,
              .one_tree = plan.segments.trees.count == 1 && plan.segments.trees.last().lanes == 1,
              .usual_leaf = usual_leaf(plan.segments.trees),
              .offsets = offset_type(plan.grouping)};
  d.argument_bytes = d.phase.binned ? sizeof(kernels::Binning) : sizeof(kernels::Segments);
  d.describe_tree();
}

Schedule finish(Draft& d, const GroupPlan& plan) {
  Schedule schedule = complete(d);
  const i64 leaves = (i64{1} << plan.segments.shift) / plan.segments.trees.last().leaf;
  const kernels::Segments& g = plan.segments;
  const u64 largest = std::max({g.outputs * g.count, g.tiles << g.shift, g.tiles * g.columns});
  schedule.wide_indices =
      d.forced.wide_indices || largest >= (u64{1} << 30) || leaves > (1 << kernels::kNarrowLevels);
  schedule.gated = false;
  return schedule;
}

/// A thread's results are stored as one vector if they are side by side in the one target.
bool stores_vectors(const Draft& d, const GroupLayout& layout) {
  const Target& target = d.phase.targets[0];
  if (!d.aligned || d.vector == 1 || d.phase.targets.size() != 1 ||
      target.role != Target::Role::output || d.reducer->tentative || d.reducer->indexed ||
      kind(target.dtype) == Kind::field) {
    return false;
  }
  const int size = info(target.dtype).size;
  const Axis& inner = d.target_axes.back();
  i64 starts = 0;
  for (const Axis& axis : std::span(d.target_axes).first(d.target_axes.size() - 1))
    starts |= axis.strides[0];
  return inner.strides[0] == size && layout.position_targets.back().extent % d.vector == 0 &&
         starts % std::min(d.vector * size, kVectorBytes) == 0;
}

}  // namespace

GroupPlan::GroupPlan(const Request& request, const Program& program, const GroupLayout& layout,
                     const Card& card)
    : request(request), card(card), grouping(request.problem.grouping.value()) {
  const Phase& phase = program.phases[0];
  const Draft d(request, phase, layout, card, true);
  kernels::Segments& g = segments;
  // A key's tree may not follow from the strides.
  g.trees = has_keys(grouping) || (has_line(layout) && !d.reducer->ordered)
                ? one_tree(tree_rules::kColumnLeaf)
                : trees_of_slices(request, program, phase, [&](const Layout& slice) {
                    return make_tree(*d.reducer, slice);
                  });
  for (const math::SegmentTree& tree : std::span(g.trees.items, g.trees.count))
    slots_ = static_cast<int>(std::max<i64>(slots_, std::min<i64>(tree.leaf, tree.longest)));
  const i64 leaf = i64{g.trees.last().lanes} * g.trees.last().leaf;
  if (has_line(layout)) {
    vector_ = static_cast<int>(std::min(floor_pow2(kVectorBytes / d.size),
                                        floor_pow2(tree_rules::kStackedBytes / d.state)));
    while (vector_ > 1 && slots_ * vector_ * d.held() > tuning::kMostSegmentLeafBytes) vector_ /= 2;
    vector_ = static_cast<int>(std::gcd(vector_, layout.line.extent));
  }
  if (!has_line(layout) && !has_keys(grouping) && layout.count > grouping.size * leaf)
    batch_ = static_cast<int>(
        std::min<i64>(floor_pow2(knob(Knob::piece_bytes, tuning::kPackBytes) / (slots_ * d.held())),
                      tuning::kMaxBatch));
  g.count = grouping.size;
  g.length = layout.count;
  g.outputs = layout.outputs;
  g.columns = layout.outputs / vector_;
  g.weight = has_line(layout) ? tuning::kSegmentRows : std::max<i64>(batch_ * leaf / 2, 1);

  // Units shrink until a small input reaches every SM, and grow until partial states are few.
  const i64 places = layout.count + grouping.size * g.weight;
  const auto columns = std::max<i64>(static_cast<i64>(g.columns), 1);
  const i64 least = has_line(layout) ? std::max(leaf, ceil_pow2(slots_)) : kWarp * leaf;
  const i64 unit_bytes =
      grouping.kind == Grouping::Kind::table ? tuning::kArrayUnitBytes : tuning::kUnitBytes;
  const i64 usual = has_line(layout)
                        ? knob(Knob::unit_rows, tuning::kUnitRows) * g.trees.last().lanes
                        : knob(Knob::unit_bytes, unit_bytes) / d.size;
  const i64 workers =
      has_line(layout) ? tuning::kFewSegmentThreads : tuning::kFewSegmentThreads / kWarp;
  const i64 fair_share = floor_pow2(places / ceil_div(workers, columns));
  i64 unit = std::max(least, d.forced.splits != 0 ? 1 : std::min(floor_pow2(usual), fair_share));
  const i64 tile_bytes = 2 * columns * g.trees.last().lanes * vector_ * d.state;
  while (has_line(layout) && unit < layout.count &&
         places / unit > tuning::kMostUnitStates / tile_bytes)
    unit *= 2;
  if (!has_line(layout)) unit = std::min(unit, kWarp * least * batch_);
  g.shift = std::countr_zero(static_cast<u64>(unit));
  g.tiles = places / unit + 1;
  if (layout.count > unit || grouping.combines) partial_bytes = g.tiles * tile_bytes;
}

Schedule GroupPlan::schedule(const Phase& phase, const GroupLayout& layout, bool aligned) const {
  if (phase.reducer->running) {
    // Shaped as if all the segments were alike.
    Layout alike = layout;
    alike.outputs *= layout.group.extent;
    Draft d(request, phase, alike, card, aligned);
    start(d, *this, layout, false, 1);
    const Tree whole = d.tree;
    d.tree =
        Tree(whole.lines(),
             {{layout.count / std::max<i64>(layout.group.extent, 1), layout.run.strides}}, {}, 1);
    schedule_digits(d);
    d.tree = whole;
    d.kernel = {"segment_digits", "reduce_segments_exactly"};
    return finish(d, *this);
  }
  Draft d(request, phase, layout, card, aligned);
  start(d, *this, layout, has_line(layout), slots_);
  const auto workers = static_cast<i64>(segments.tiles * segments.columns);
  d.vector = vector_;
  d.geometry.piece = vector_;
  if (has_line(layout)) {
    d.kernel = {"segment_columns", "reduce_segment_columns"};
    d.blocks = ceil_div(workers, kThreads);
    d.choose_access(vector_, false);
    d.stores_vectors = stores_vectors(d, layout);
    if (d.stores_vectors)
      d.alignments[phase.operands.size()] =
          std::min(vector_ * info(phase.targets[0].dtype).size, kVectorBytes);
    const bool is_light = vector_ * d.state <= tuning::kSmallState && !d.groups->folds;
    d.reside(d.is_heavy() ? 1 : is_light ? tuning::kLightBlocksPerSm : tuning::kBlocksPerSm);
  } else {
    d.kernel = {"segment_rows", "reduce_segment_rows"};
    d.blocks = ceil_div(workers, kThreads / kWarp);
    d.aligned = false;  // A segment starts anywhere.
    d.batch = batch_;
    d.choose_access(batch_ * slots_, true);
    const bool is_large = d.state > tuning::kSmallState || slots_ * d.held() > tuning::kPackBytes;
    d.reside(is_large ? tuning::kBlocksPerSm : tuning::kStagingBlocksPerSm);
  }
  d.stream(Caching::streamed);
  return finish(d, *this);
}

Schedule GroupPlan::schedule_bins(const Phase& phase, const GroupLayout& layout, bool reads) const {
  Draft d(request, phase, layout, card, false);
  start(d, *this, layout, false, 1);
  d.choose_access(1, true);
  d.kernel = {"bins", reads ? "read_bins" : "fill_bins"};
  d.reside(tuning::kStagingBlocksPerSm);
  d.shared_bytes = reads ? 0 : 3 * kernels::kNearCells * sizeof(u32);
  d.blocks = reads ? ceil_div(layout.outputs * grouping.size, kThreads)
                   : std::clamp<i64>(layout.count / (kernels::kBinBatch * kThreads), 1,
                                     d.resident_blocks());
  return finish(d, *this);
}

}  // namespace tenfold::cuda
