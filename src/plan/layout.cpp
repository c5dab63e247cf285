#include "plan/layout.hpp"

#include <bit>
#include <numeric>

#include "base/error.hpp"
#include "plan/view.hpp"

namespace tenfold {
namespace {

/// Byte strides of a view broadcast to `shape`.
Dims broadcast_strides(const ConstView& view, const Dims& shape) {
  const Dims own = strides_of(view);
  const bool empty = element_count(view.shape, "a view") == 0;
  Dims strides;
  for (int axis = view.shape.size() - shape.size(); axis < view.shape.size(); ++axis) {
    const bool moves = !empty && axis >= 0 && view.shape[axis] > 1;
    strides.push_back(moves ? own[axis] * info(view.dtype).unit() : 0);
  }
  return strides;
}

/// Row-major strides over the request's reduced axes alone, or over its kept ones.
Dims index_strides(const Request& request, bool reduced, i64 unit) {
  const bool whole = reduced && request.carry != nullptr && !request.carry->extents.empty();
  int remaining = whole ? request.carry->extents.size() : 0;
  Dims strides = request.shape;
  for (int axis = strides.size() - 1; axis >= 0; --axis) {
    strides[axis] = request.reduces(axis) == reduced ? unit : 0;
    if (request.reduces(axis) != reduced) continue;
    unit *= whole ? request.carry->extents[--remaining] : request.shape[axis];
  }
  return strides;
}

Dims strides_of(const Request& request, const Operand& operand) {
  const Problem& problem = request.problem;
  switch (operand.source) {
    case Operand::Source::input:
      return broadcast_strides(aligned_input(problem, operand.input), request.shape);
    case Operand::Source::weights:
      return broadcast_strides(problem.options.weights.value(), request.shape);
    case Operand::Source::where:
      return broadcast_strides(problem.options.where.value(), request.shape);
    case Operand::Source::fed:
      return index_strides(request, false, info(operand.dtype).size);
    case Operand::Source::output_address:
      return broadcast_strides(problem.outputs[operand.input], request.shape);
    default:
      return index_strides(request, operand.source == Operand::Source::reduced_index, 1);
  }
}

i64 offset_of(const Request& request, const Program& program, const Operand& operand) {
  if (operand.source == Operand::Source::fed) return program.fed[operand.input].offset;
  if (operand.plane == 0) return 0;
  return operand.plane * request.problem.inputs[operand.input].coefficient_stride *
         info(operand.dtype).size;
}

i64 offset_of(const Request& request, const Program& program, const Target& target) {
  if (target.role == Target::Role::total)
    return program.fed_bytes + target.place * request.count * info(target.dtype).size;
  return target.role == Target::Role::fed ? program.fed[target.place].offset : 0;
}

Dims strides_of(const Request& request, const Phase& phase, const Target& target) {
  if (target.role >= Target::Role::states) {
    Dims strides = tenfold::strides_of(ConstView{.shape = request.output_shape()});
    for (int axis = 0; axis < strides.size(); ++axis) strides[axis] *= phase.state_size();
    return strides;
  }
  if (target.role == Target::Role::fed || target.role == Target::Role::total)
    return index_strides(request, target.role == Target::Role::total, info(target.dtype).size);
  if (target.role == Target::Role::input)
    return broadcast_strides(request.problem.inputs[target.place], request.shape);
  const ConstView output = request.problem.outputs[target.place];
  const ConstView view = target.role == Target::Role::addend
                             ? request.problem.options.addend.value_or(output)
                             : output;
  Dims own = broadcast_strides(view, view.shape);
  if (request.problem.ordering && request.problem.ordering->stacked)
    own = Dims(std::span(own.begin() + 1, own.end()));
  if (own.size() == request.shape.size()) return own;
  Dims strides;
  for (int axis = 0, next = 0; axis < request.shape.size(); ++axis) {
    strides.push_back(request.reduces(axis) ? 0 : own[next++]);
  }
  return strides;
}

/// Masks and fed values do not count, so that they cannot change the tree. Nor do the inputs of a
/// fused map that might as well have been fed.
int element_size(const Request& request, const Phase& phase) {
  int size = 0;
  for (const Operand& operand : phase.operands) {
    const bool as_if_fed = request.problem.fused && operand.source == Operand::Source::input &&
                           operand.input != 0 &&
                           request.is_per_row(request.problem.inputs[operand.input]);
    if (operand.source <= Operand::Source::weights && !as_if_fed)
      size = std::max(size, info(operand.dtype).size);
  }
  return size != 0 ? size : std::min(phase.reducer->value_size, 16);
}

/// The axes that an operand does not move along, from the outermost reduced one inward: leaving
/// out the others keeps the order of merges the same for every batch size.
int still_axes(const Request& request, const Dims& strides) {
  int count = 0;
  for (int axis = std::countr_zero(request.reduced); axis < strides.size(); ++axis) {
    count += strides[axis] == 0 ? 1 : 0;
  }
  return count;
}

/// Those of the least broadcast input. A functor has none, so its axes keep their order.
Dims leading_strides(const Request& request, const Phase& phase) {
  if (phase.operands[0].is_index()) return index_strides(request, true, 0);
  Dims leader = strides_of(request, phase.operands[0]);
  for (const Operand& operand : phase.operands) {
    if (operand.source != Operand::Source::input) continue;
    const Dims own = strides_of(request, operand);
    if (still_axes(request, own) < still_axes(request, leader)) leader = own;
  }
  return leader;
}

}  // namespace

i64 volume(std::span<const Axis> axes) {
  i64 product = 1;
  for (const Axis& axis : axes) product *= axis.extent;
  return product;
}

bool continues(const Axis& outer, const Axis& inner) {
  return std::ranges::equal(outer.strides, inner.strides,
                            [&](i64 a, i64 b) { return a == b * inner.extent; });
}

void append(Axes& axes, Axis axis) {
  if (!axes.empty() && axes.back().reduced == axis.reduced && continues(axes.back(), axis) &&
      axes.back().index_stride == axis.index_stride * axis.extent) {
    axis.extent *= axes.back().extent;
    axes.pop_back();
  }
  axes.push_back(std::move(axis));
}

Axis gather(std::span<const Dims> strides, int axis, i64 extent, bool flip,
            std::span<i64> offsets) {
  Axis result{extent, {}};
  for (std::size_t i = 0; i < strides.size(); ++i) {
    if (flip) offsets[i] += strides[i][axis] * (extent - 1);
    result.strides.push_back(flip ? -strides[i][axis] : strides[i][axis]);
  }
  return result;
}

std::vector<Dims> strides_of(const Request& request, const Phase& phase) {
  std::vector<Dims> strides;
  strides.reserve(phase.operands.size() + phase.targets.size());
  for (const Operand& operand : phase.operands) strides.push_back(strides_of(request, operand));
  for (const Target& target : phase.targets) strides.push_back(strides_of(request, phase, target));
  return strides;
}

std::vector<int> memory_order(const Request& request, const Phase& phase) {
  const Dims leader = leading_strides(request, phase);
  std::vector<int> order(request.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int axis) {
    return leader[axis] == 0 ? INT64_MAX : std::abs(leader[axis]);
  });
  return order;
}

std::optional<std::vector<int>> common_order(const Request& request,
                                             std::span<const Phase> phases) {
  std::optional<std::vector<int>> common;
  for (const Phase& phase : phases) {
    std::vector<int> order = memory_order(request, phase);
    std::erase_if(order, [&](int axis) { return request.shape[axis] == 1; });
    for (const Dims& strides : strides_of(request, phase)) {
      if (std::ranges::any_of(strides, [](i64 stride) { return stride < 0; })) return std::nullopt;
    }
    if (common.value_or(order) != order) return std::nullopt;
    common = order;
  }
  return common;
}

Layout make_layout(const Request& request, const Program& program, const Phase& phase,
                   const Dims& extents) {
  Layout layout{.element_size = element_size(request, phase)};
  for (int axis = 0; axis < extents.size(); ++axis)
    (has_axis(phase.reduced, axis) ? layout.count : layout.outputs) *= extents[axis];
  for (const Operand& operand : phase.operands)
    layout.operand_offsets.push_back(offset_of(request, program, operand));
  for (const Target& target : phase.targets)
    layout.target_offsets.push_back(offset_of(request, program, target));
  const std::vector<Dims> strides = strides_of(request, phase);
  const auto operands = std::span(strides).first(phase.operands.size());
  const auto targets = std::span(strides).last(phase.targets.size());
  const Dims indices = index_strides(request, true, phase.reducer->indexed ? 1 : 0);
  const Dims leader = leading_strides(request, phase);

  for (const int index : memory_order(request, phase)) {
    const i64 extent = extents[index];
    const bool reduced = has_axis(phase.reduced, index);
    if (extent == 1 || layout.outputs == 0 || (reduced && layout.count == 0)) continue;
    // Walk memory upward, except where the first of equal elements must be met first.
    const bool flip = leader[index] < 0 && indices[index] == 0;
    Axis axis = gather(operands, index, extent, flip, layout.operand_offsets);
    axis.index_stride = indices[index];
    axis.reduced = reduced;
    append(layout.axes, axis);
    if (reduced) continue;
    const Axis target = gather(targets, index, extent, flip, layout.target_offsets);
    append(layout.target_axes, target);
    axis.strides.insert(axis.strides.end(), target.strides.begin(), target.strides.end());
    append(layout.kept_axes, axis);
  }
  return layout;
}

std::string describe(std::span<const Axis> axes) {
  std::string text;
  for (const Axis& axis : axes) {
    text += join(text.empty() ? "" : " x ", axis.reduced ? "reduce " : "keep ", axis.extent, " @",
                 axis.strides[0], 'B');
  }
  return text.empty() ? "scalar" : text;
}

}  // namespace tenfold
