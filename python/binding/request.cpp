#include "request.hpp"

#include "base/error.hpp"
#include "bindings.hpp"
#include "plan/groups.hpp"
#include "tenfold/reduce.hpp"

namespace tenfold::python {
namespace {

bool truth(nb::handle value) {
  if (value.is(Py_False)) return false;
  return static_cast<bool>(nb::bool_(value));
}

Op op_of(nb::handle name) {
  static const Places codes(operations());
  const long code = codes.of(name);
  if (code < 0) fail(Code::internal, "there is no operation ", nb::repr(name).c_str());
  return static_cast<Op>(code);
}

Mode mode_of(nb::handle mode) {
  static const nb::handle usual = interned("deterministic");
  if (mode.is(usual)) return Mode::deterministic;
  if (std::string_view name; nb::try_cast(mode, name)) {
    if (name == "deterministic") return Mode::deterministic;
    if (name == "exact") return Mode::exact;
  }
  fail(Code::invalid_argument, "mode is ", nb::repr(mode).c_str(),
       "; expected one of deterministic, exact");
}

/// Calls `use(value)` unless the form's field is None.
template <class Use>
void with_field(nb::handle form, const char* name, Use use) {
  if (form.is_none()) return;
  if (const nb::object value = nb::getattr(form, name); !value.is_none()) use(value);
}

}  // namespace

Request::Request(nb::handle fields) {
  const Py_ssize_t count = PyTuple_Size(fields.ptr());
  Py_ssize_t i = 0;
  for (nb::handle* field : {&op, &inputs, &axis, &keepdims, &dtype, &out, &where, &initial,
                            &skip_nan, &mode, &parameter, &weights, &form}) {
    *field = i < count ? PyTuple_GetItem(fields.ptr(), i++) : Py_None;
  }
}

void Request::start(Problem& problem) const {
  Options& options = problem.options;
  problem.op = op_of(op);
  options.mode = mode_of(mode);
  options.skip_nan = truth(skip_nan);
  set_parameter(problem.op, parameter, options);
  const auto function = [](nb::handle code) { return static_cast<Fn>(nb::cast<int>(code)); };
  with_field(form, "alpha", [&](nb::handle value) { options.alpha = scalar_of(value, "alpha"); });
  with_field(form, "beta", [&](nb::handle value) { options.beta = scalar_of(value, "beta"); });
  with_field(form, "op_a", [&](nb::handle value) { options.op_a = function(value); });
  with_field(form, "op_c", [&](nb::handle value) { options.op_c = function(value); });
  with_field(form, "blocks", [&](nb::handle value) {
    options.blocks = static_cast<int>(std::min<i64>(dims_of(value, "blocks")[0], INT32_MAX));
  });
  with_field(form, "map",
             [&](nb::handle value) { problem.map = nb::cast<std::vector<Expr>>(value); });
}

bool Request::has_axes() const {
  return form.is_none() || nb::cast<std::string_view>(form.attr("kind")) == "axes";
}

bool Request::has_map() const { return !form.is_none() && !form.attr("map").is_none(); }

bool Request::takes_any_out() const { return !has_axes() && form.attr("shape").is_none(); }

bool Request::has_groups() const { return !form.is_none() && !form.attr("grouping").is_none(); }

Dims Request::set_groups(Problem& problem) const {
  const nb::tuple given(form.attr("grouping"));  // The kind, the size, and `check` or `combine`.
  const auto kind = static_cast<Grouping::Kind>(nb::cast<int>(given[0]));
  if (kind == Grouping::Kind::arrays) {
    const i64 size = std::ssize(problem.inputs);
    problem.grouping = {kind, {}, size, truth(given[2])};
    return problem.grouping->combines ? Dims{} : Dims{size};
  }
  const ConstView indices = problem.inputs.at(1);
  problem.inputs.pop_back();
  problem.axes = {integer_of(axis, "axis")};
  problem.options.check_indices = truth(given[2]);
  problem.grouping = {kind, indices,
                      kind != Grouping::Kind::segments ? integer_of(given[1], "size")
                      : indices.shape.empty()          ? 0
                                                       : indices.shape[0] - 1};
  Dims shape = problem.inputs[0].shape;
  std::int64_t& length = shape[std::countr_zero(axis_mask(problem.axes, shape.size()))];
  check_grouping(*problem.grouping, std::exchange(length, problem.grouping->size));
  return shape;
}

Dims Request::set_axes(Problem& problem) const {
  if (has_groups()) return set_groups(problem);
  Dims shape;
  with_field(form, "shape", [&](nb::handle value) { shape = dims_of(value, "shape"); });
  if (!has_axes()) return shape;
  const int rank = broadcast_rank(problem);
  problem.axes = axis.is_none() ? all_axes(rank) : dims_of(axis, "axis");
  return result_shape(broadcast_shape(problem), axis_mask(problem.axes, rank), truth(keepdims));
}

void Request::lower(Problem& problem) const {
  if (has_axes()) return;
  const auto kind = nb::cast<std::string>(form.attr("kind"));
  if (kind == "axis") {
    const Dims shape = dims_of(form.attr("extents"), "outer, length or inner");
    problem = lower::reduce_axis(problem.op, problem.inputs, {shape[0], shape[1], shape[2]},
                                 problem.outputs, problem.options);
    return;
  }
  if (problem.outputs.size() != 1)
    fail(Code::invalid_argument, "op is ", problem.op, "; expected one with a single result");
  const ConstView& x = problem.inputs[0];
  const View& y = problem.outputs[0];
  const auto modes = [&](int which) { return dims_of(form.attr("modes")[which], "modes"); };
  problem = kind == "to" ? lower::reduce_to(problem.op, x, y, problem.options)
            : kind == "into"
                ? lower::sum_into(x, y, problem.options)
                : lower::reduce_modes(problem.op, x, modes(0), y, modes(1), problem.options);
}

std::optional<std::string> Request::architecture() const {
  std::optional<std::string> name;
  with_field(form, "architecture", [&](nb::handle value) { name = nb::cast<std::string>(value); });
  return name;
}

}  // namespace tenfold::python
