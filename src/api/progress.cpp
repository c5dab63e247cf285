#include "api/progress.hpp"

#include "base/error.hpp"
#include "plan/operations.hpp"
#include "plan/view.hpp"

namespace tenfold {

u64 Progress::reduced() const {
  return axis_mask(axes.value_or(all_axes(shape.size())), shape.size());
}

Problem Progress::empty_problem(Device device) const {
  Dims kept = result_shape(shape, reduced(), false);
  kept.push_back(0);
  Problem problem{.op = op,
                  .axes = {-1},
                  .options = {.mode = options.mode,
                              .initial = options.initial,
                              .skip_nan = options.skip_nan,
                              .correction = options.correction,
                              .ord = options.ord}};
  for (const DType dtype : inputs)
    problem.inputs.push_back({.dtype = dtype, .shape = kept, .device = device});
  if (weights) problem.options.weights = {.dtype = *weights, .shape = kept, .device = device};
  return problem;
}

std::vector<DType> Progress::result_types() const {
  const std::vector<DType> natural = tenfold::result_types(empty_problem(Device::cpu()));
  return options.dtype ? with_type(info(op), natural, *options.dtype) : natural;
}

const ReducerInfo& Progress::reducer() const {
  const Problem problem = empty_problem(Device::cpu());
  const std::vector<DType> dtypes = result_types();
  const Carry carry{.sink = Sink::keep, .dtypes = dtypes};
  return *compile_program(Request(problem, &carry)).phases[0].reducer;
}

std::size_t Progress::state_bytes() const {
  constexpr i64 kMaxStateBytes = i64{1} << 36;
  const int each = reducer().state_size;
  const i64 outputs = element_count(result_shape(shape, reduced(), false), "the result");
  if (outputs > kMaxStateBytes / each) {
    fail(Code::limit_exceeded, "there are ", outputs, " states of ", each,
         " bytes; expected at most 64 GiB");
  }
  return outputs * each;
}

}  // namespace tenfold
