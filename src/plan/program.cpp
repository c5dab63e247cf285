#include "plan/program.hpp"

#include "base/error.hpp"
#include "plan/finisher.hpp"
#include "plan/fuser.hpp"
#include "plan/graph.hpp"
#include "plan/groups.hpp"
#include "plan/loader.hpp"
#include "plan/order.hpp"
#include "plan/reduce_phase.hpp"

namespace tenfold {
namespace {

DType common_type(std::span<const Value> values) {
  DType dtype = values[0].dtype;
  for (const Value& value : values) dtype = promote(dtype, value.dtype);
  return dtype;
}

std::vector<DType> natural_types(const Operation& op, std::span<const Value> elements) {
  const DType element = common_type(elements);
  std::vector<DType> dtypes;
  for (std::size_t i = 0; i < elements.size(); i += op.inputs()) {
    for (int which = 0; which < op.result_count(); ++which) {
      dtypes.push_back(result_type(op, element, which));
    }
  }
  return dtypes;
}

/// The types of a request's results, checked against their defaults.
std::vector<DType> checked_types(const Request& request, std::span<const DType> natural,
                                 std::size_t per_channel) {
  const std::string_view op = name(request.problem);
  std::vector<DType> dtypes;
  if (request.carry != nullptr)
    dtypes.assign(request.carry->dtypes.begin(), request.carry->dtypes.end());
  for (const View& output : request.problem.outputs) dtypes.push_back(output.dtype);
  if (dtypes.size() != natural.size()) {
    fail(Code::invalid_argument, op, " is given ", dtypes.size(), " outputs; expected ",
         natural.size());
  }
  for (std::size_t i = 0; i < dtypes.size(); ++i) {
    check_result_type(op, natural[i], dtypes[i]);
    if (dtypes[i] != dtypes[i % per_channel]) {
      fail(Code::invalid_type, "output ", i, " has type ", dtypes[i], "; expected ",
           dtypes[i % per_channel], ", like the first");
    }
    const bool rounds =
        request.problem.options.mode == Mode::exact && request.problem.op == Op::var_mean;
    if (rounds && real_part(dtypes[i]) != real_part(dtypes[0])) {
      fail(Code::unsupported, "mode is exact, which results of ", dtypes[0], " and ", dtypes[i],
           " cannot keep; expected one precision");
    }
  }
  return dtypes;
}

bool has_quantiles(const Problem& problem) {
  return problem.ordering && problem.ordering->kind == Ordering::Kind::quantile;
}

Program compile_reduction(const Request& request) {
  const Problem& problem = request.problem;
  const Operation& operation = info(problem.op);
  Program program;
  Phase phase{
      .reduced = request.reduced,
      .parameter = operation.takes(kOrd) ? Phase::Parameter::ord : Phase::Parameter::correction,
      .sink = request.sink()};
  Loader loader(problem, program, phase);
  const std::vector<Value> elements = loader.elements();
  const std::vector<DType> natural = natural_types(operation, elements);
  const DType result = checked_types(request, natural, operation.result_count())[0];
  const Options& options = problem.options;
  if (options.compute) check_result_type(operation.name, natural[0], *options.compute);
  std::optional<Value> where;
  if (options.where) where = loader.mask();

  const Needs needs{request, operation, options, where.has_value(), common_type(elements), result};
  const Recipe recipe = add_reducer(needs, elements, where, program, phase);
  const DType sum = phase.reducer->results[0];
  phase.binned = suits_bins(request) && phase.reducer->adds && !recipe.divides &&
                 (sum == DType::float32 || is_integral(sum));
  add_targets(needs, recipe, program, phase);
  add_phase(recipe, std::move(phase), program);
  return program;
}

}  // namespace

DType common_type(const Problem& problem) {
  if (problem.inputs.empty()) fail(Code::invalid_argument, "arrays is empty; expected an array");
  DType common = problem.inputs[0].dtype;
  for (const ConstView& array : problem.inputs) {
    if (array.dtype == common) continue;
    if (kind(array.dtype) != Kind::real || kind(common) != Kind::real) {
      fail(Code::invalid_type, "arrays has types ", common, " and ", array.dtype,
           "; expected one type, or only real floats");
    }
    common = promote(common, array.dtype);
  }
  return common;
}

std::vector<DType> result_types(const Problem& problem) {
  if (problem.fused) return fused_types(problem);
  if (has_quantiles(problem)) {
    const DType element = problem.inputs[0].dtype;
    return {gives_integers(problem) ? element : result_type(info(Op::mean), element, 0)};
  }
  const Operation& operation = info(problem.op);
  if (problem.grouping && operation.inputs() != 1)
    fail(Code::invalid_argument, "op is ", problem.op,
         " for groups; expected one of a single input");
  if (problem.grouping && problem.grouping->kind == Grouping::Kind::arrays)
    return natural_types(operation, std::array{Value{0, common_type(problem)}});
  if (problem.inputs.size() == 1 && problem.map.empty() && operation.inputs() == 1 &&
      problem.options.op_a == Fn::identity) {
    return natural_types(operation, std::array{Value{0, problem.inputs[0].dtype}});
  }
  broadcast_shape(problem);
  Program program;
  Phase phase;
  return natural_types(operation, Loader(problem, program, phase).elements());
}

std::span<const Phase> phases_within_rows(const Request& request, const Program& program) {
  const auto crosses = [&](const Phase& phase) { return (phase.reduced & ~request.reduced) != 0; };
  return {program.phases.begin(), std::ranges::find_if(program.phases, crosses)};
}

Program compile_program(const Request& request) {
  Program program = request.problem.fused            ? compile_fused(request)
                    : has_quantiles(request.problem) ? compile_quantiles(request)
                                                     : compile_reduction(request);
  if (program.scalars.size() > kMaxScalars) {
    fail(Code::limit_exceeded, "map uses ", program.scalars.size(), " scalars; expected at most ",
         kMaxScalars);
  }
  return program;
}

}  // namespace tenfold
