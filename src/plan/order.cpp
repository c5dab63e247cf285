#include "plan/order.hpp"

#include <bit>

#include "base/error.hpp"
#include "math/order.hpp"
#include "plan/finisher.hpp"
#include "plan/loader.hpp"
#include "plan/reduce_phase.hpp"
#include "plan/view.hpp"

namespace tenfold {
namespace {

using enum Ordering::Kind;

static_assert(static_cast<int>(math::Method::midpoint) ==
              static_cast<int>(Interpolation::midpoint));

void check_takes_options(const Problem& problem) {
  const Options& options = problem.options;
  const auto refuse_if = [&](bool given, std::string_view option) {
    if (given)
      fail(Code::invalid_argument, option, " is given for ", name(problem), "; expected none");
  };
  refuse_if(options.initial.has_value(), "initial");
  refuse_if(options.weights.has_value(), "weights");
  refuse_if(!is_one(options.alpha) || !is_zero(options.beta), "alpha or beta");
  refuse_if(options.op_a != Fn::identity || !problem.map.empty(), "op_a or a map");
  refuse_if(problem.ordering->kind == top_k && (options.where || options.skip_nan),
            "where or skip_nan");

  const DType element = problem.inputs[0].dtype;
  if (problem.ordering->kind != scan && kind(element) > Kind::real)
    fail(Code::invalid_type, name(problem), " is not defined for ", element,
         "; expected a real type");
  if (problem.ordering->kind == scan && options.mode == Mode::exact &&
      (is_inexact(element) || (!problem.outputs.empty() && is_inexact(problem.outputs[0].dtype))))
    fail(Code::unsupported, "mode is exact, which ", name(problem),
         " of floats cannot keep; expected deterministic");
}

Dims shape_of_quantiles(const Ordering& ordering, const Dims& of_each) {
  if (static_cast<unsigned>(ordering.method) > static_cast<unsigned>(Interpolation::midpoint))
    fail(Code::invalid_argument, "method is ", static_cast<int>(ordering.method),
         "; expected 0 to 4");
  for (const double q : ordering.q) {
    if (!(q >= 0 && q <= 1)) fail(Code::invalid_argument, "q has ", q, "; expected 0 to 1");
  }
  Dims shape;
  if (ordering.stacked) shape.push_back(std::ssize(ordering.q));
  for (const i64 extent : of_each) shape.push_back(extent);
  return shape;
}

/// Floats, where there must be a key for what is left out.
DType key_type(const Needs& needs) {
  if (!needs.masked || !is_integral(needs.element)) return recipes::comparisons(needs).value;
  return info(needs.element).size <= 2 ? DType::float32 : DType::float64;
}

}  // namespace

std::string_view name(const Problem& problem) {
  if (!problem.ordering) return name(problem.op);
  const Ordering& ordering = *problem.ordering;
  if (ordering.kind == scan) return problem.op == Op::sum ? "cumulative_sum" : "cumulative_prod";
  if (ordering.kind == top_k) return "top_k";
  return ordering.q == std::vector{0.5} && !ordering.stacked ? "median" : "quantile";
}

Dims ordered_shape(const Problem& problem, bool keepdims) {
  const Ordering& ordering = problem.ordering.value();
  check_takes_options(problem);
  Dims shape = problem.inputs[0].shape;
  element_count(shape, "input");
  const u64 reduced = axis_mask(problem.axes, shape.size());
  if (ordering.kind == quantile)
    return shape_of_quantiles(ordering, result_shape(shape, reduced, keepdims));
  std::int64_t& length = shape[std::countr_zero(reduced)];
  if (ordering.kind == top_k && (ordering.k < 0 || ordering.k > length))
    fail(Code::invalid_argument, "k is ", ordering.k, "; expected 0 to ", length,
         ", the length of the axis");
  if (ordering.include_initial && length == INT64_MAX)
    fail(Code::limit_exceeded, "the axis has ", length, " elements; expected room for one more");
  length = ordering.kind == top_k ? ordering.k : length + (ordering.include_initial ? 1 : 0);
  return shape;
}

bool gives_integers(const Problem& problem) {
  const Interpolation method = problem.ordering.value().method;
  return method != Interpolation::linear && method != Interpolation::midpoint &&
         is_integral(problem.inputs[0].dtype) && !problem.options.where;
}

Program compile_quantiles(const Request& request) {
  const Problem& problem = request.problem;
  if (problem.outputs.size() != 1)
    fail(Code::invalid_argument, "out has ", problem.outputs.size(), " arrays; expected 1");
  const View& output = problem.outputs[0];
  check_result_type(name(problem), result_types(problem)[0], output.dtype);
  const bool whole = !is_inexact(output.dtype);
  if (whole && request.count == 0 && request.outputs != 0)
    fail(Code::invalid_argument, "axes ", problem.axes, " of shape ", request.shape,
         " hold no element, and the result has type ", output.dtype, "; expected an element");

  Program program;
  Phase phase{.reduced = request.reduced};
  Loader loader(problem, program, phase);
  Value element = loader.input(0);
  std::optional<Value> where;
  if (problem.options.where) where = loader.mask();
  Needs needs{request,           info(Op::max), problem.options,
              where.has_value(), element.dtype, output.dtype};
  element = Builder(phase.map, program.scalars).cast(element, needs.element = key_type(needs));
  const Recipe recipe = add_reducer(needs, {&element, 1}, where, program, phase);

  Builder build(phase.finish, program.scalars);
  const Value result =
      build.emit({Instruction::Kind::result, whole ? recipe.value : DType::float64, 0});
  add_target(phase, Target::Role::output, output, 0);
  phase.targets[0].value = build.cast(result, output.dtype).id;
  program.phases.push_back(std::move(phase));
  return program;
}

OrderLayout::OrderLayout(const Request& request, const Program& program)
    : Layout(make_layout(request, program, program.phases[0], request.shape)),
      lines(kept_axes),
      across(!axes.empty() && !axes.back().reduced) {
  const Problem& problem = request.problem;
  const Ordering& ordering = problem.ordering.value();
  const std::size_t operands = operand_offsets.size();
  if (lines.empty()) lines.push_back({outputs, std::vector<i64>(operands + target_offsets.size())});
  for (const Axis& axis : axes) {
    if (axis.reduced) append(steps, axis);
  }
  if (steps.empty()) steps.push_back({count, std::vector<i64>(operands), 0, true});

  const int axis = ordering.kind == quantile ? 0 : std::countr_zero(request.reduced);
  results = ordering.kind == quantile ? std::ssize(ordering.q) : problem.outputs[0].shape[axis];
  for (const View& output : problem.outputs) {
    const bool moves = results > 1 && outputs != 0;
    result_strides.push_back(moves ? strides_of(output)[axis] * info(output.dtype).unit() : 0);
  }
  if (ordering.kind != scan) return;

  // A layout walks memory upward, whichever way the axis runs.
  const bool flipped = strides_of(request, program.phases[0])[0][axis] < 0;
  for (std::size_t i = 0; flipped != ordering.reverse && i < operands; ++i) {
    operand_offsets[i] += steps[0].strides[i] * (count - 1);
    steps[0].strides[i] *= -1;
  }
  if (ordering.reverse) {
    target_offsets[0] += result_strides[0] * (results - 1);
    result_strides[0] *= -1;
  }
}

}  // namespace tenfold
