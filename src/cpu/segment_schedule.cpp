#include "cpu/segment_schedule.hpp"

#include <bit>

namespace tenfold::cpu {
namespace {

/// The states of the segments that are finished at once, which stay in the L1 cache.
constexpr i64 kHeldStateBytes = 16 << 10;
constexpr i64 kWidestPiece = 2048;
/// Of each operand, in the rows that are gathered at once.
constexpr i64 kGatheredElements = 4096;
constexpr i64 kUnitBytes = 256 << 10;
constexpr i64 kMostPartialBytes = 8 << 20;
constexpr i64 kKeyLineBytes = 128;
constexpr int kKeyLeaf = 8;

i64 floor_power(i64 n) {
  return static_cast<i64>(std::bit_floor(static_cast<u64>(std::max<i64>(n, 1))));
}

/// A key's tree follows from the width of a row, and not from its strides.
math::SegmentTrees trees_of_keys(const Request& request, const ReducerInfo& reducer) {
  const i64 bytes = std::max<i64>(request.outputs, 1) * reducer.value_size;
  const i64 lanes = reducer.running ? 1 : floor_power(kKeyLineBytes / bytes);
  return {{{UINT32_MAX, static_cast<math::u16>(lanes), kKeyLeaf}}, 1};
}

i64 piece_of(const GroupLayout& layout, const ReducerInfo& reducer, i64 lanes) {
  const i64 width = std::max<i64>(layout.line.extent, 1);
  const i64 most =
      std::clamp<i64>(kHeldStateBytes / reducer.state_size / 16 * 16, 64, kWidestPiece);
  return lanes > 1 || width <= most ? width
                                    : ceil_div(ceil_div(width, ceil_div(width, most)), 16) * 16;
}

Axis dense_axis(const Phase& phase, i64 extent, i64 elements) {
  Axis axis{extent, {}};
  for (const Operand& operand : phase.operands)
    axis.strides.push_back(elements * info(operand.dtype).size);
  return axis;
}

Layout written_layout(const GroupLayout& layout) {
  Layout written{.axes = layout.axes,
                 .target_axes = layout.line_targets,
                 .outputs = layout.outputs * layout.group.extent,
                 .element_size = layout.element_size};
  append(written.target_axes, layout.group);
  for (const Axis& axis : layout.position_targets) append(written.target_axes, axis);
  if (written.target_axes.size() > 1 && written.target_axes.back().extent == 1)
    written.target_axes.pop_back();
  return written;
}

}  // namespace

SegmentSchedule::SegmentSchedule(const Request& request, const Program& program, const Phase& phase)
    : layout(request, program, phase),
      size(request.problem.grouping->size),
      combines(request.problem.grouping->combines),
      gathers(has_keys(*request.problem.grouping)),
      trees(gathers
                ? trees_of_keys(request, *phase.reducer)
                : trees_of_slices(request, program, phase,
                                  [&](const Layout& slice) { return make_tree(phase, slice); })),
      piece(piece_of(layout, *phase.reducer, trees.last().lanes)),
      pieces(ceil_div(layout.line.extent, piece)),
      run(gathers ? dense_axis(phase, layout.count, piece) : layout.run),
      line(gathers ? dense_axis(phase, piece, 1) : layout.line),
      written(written_layout(layout)),
      code(request, phase, written,
           Tree({}, {run}, {{piece * trees.last().lanes, line.strides}}, trees.last().leaf)),
      row(piece * trees.last().lanes),
      defers_lanes(layout.line.extent == 1 && trees.count == 1 && !combines),
      counts_groups(std::ranges::any_of(phase.finish, [](const Instruction& step) {
        return step.kind == Instruction::Kind::result && step.a == Instruction::kGroupCount;
      })) {
  const ReducerInfo& reducer = *phase.reducer;
  const i64 leaf = i64{trees.last().lanes} * trees.last().leaf;
  run.index_stride = 1;
  const i64 held =
      std::clamp(kHeldStateBytes / reducer.state_size, row, std::max(row, kWidestPiece));
  code.piece = piece;
  code.lines_per_tile = ceil_div(held, piece);
  batch = floor_power(gathers ? std::min(held / row, kGatheredElements / (leaf * piece))
                              : held / row / 2);

  const i64 places = layout.count + size * kSegmentWeight;
  unit = overrides().splits != 0
             ? leaf
             : std::max(leaf, floor_power(kUnitBytes / (piece * layout.element_size)));
  const i64 partial_bytes = 2 * columns() * row * phase.state_size();
  while (unit < layout.count && places / unit > kMostPartialBytes / std::max<i64>(partial_bytes, 1))
    unit *= 2;
  tiles = places / unit + 1;
  for (i64 state = 0; reducer.indexed && state < row + kMaxLanesAtOnce; ++state)
    code.position_indices.push_back(state / piece % trees.last().lanes);
}

}  // namespace tenfold::cpu
