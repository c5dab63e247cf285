#include "order.hpp"

#include "base/error.hpp"
#include "plan/order.hpp"

namespace tenfold::python {
namespace {

struct OrderFunction {
  const char* name;
  Op op;
  Ordering::Kind kind;
};
constexpr auto kOrdered = std::to_array<OrderFunction>({
    {"top_k", Op::max_with_index, Ordering::Kind::top_k},
    {"quantile", Op::max, Ordering::Kind::quantile},
    {"cumulative_sum", Op::sum, Ordering::Kind::scan},
    {"cumulative_prod", Op::prod, Ordering::Kind::scan},
});

/// Takes the request's `parameter`, whose fields are those of `Order` in `tenfold._request`.
Ordering ordering_of(Ordering::Kind kind, nb::handle settings) {
  const auto field = [&](int i) { return nb::handle(PyTuple_GetItem(settings.ptr(), i)); };
  const bool first = field(0).is(Py_True);
  const bool second = field(1).is(Py_True);
  if (kind == Ordering::Kind::scan)
    return {.kind = kind, .include_initial = first, .reverse = second};
  const i64 number = integer_of(field(2), "k");
  if (kind == Ordering::Kind::top_k)
    return {.kind = kind, .k = number, .largest = first, .sorted = second};
  Ordering ordering{.kind = kind, .method = static_cast<Interpolation>(number), .stacked = first};
  for (const nb::handle q : field(3)) ordering.q.push_back(real_of(q, "q"));
  return ordering;
}

}  // namespace

std::optional<Dims> set_order(const Request& request, Problem& problem) {
  static const Places places(kOrdered);
  const long place = places.of(request.op);
  if (place < 0) return std::nullopt;
  const OrderFunction& function = kOrdered[place];
  problem.op = function.op;
  problem.ordering = ordering_of(function.kind, request.parameter);
  problem.options.skip_nan = request.skip_nan.is(Py_True);
  const Dims& shape = problem.inputs[0].shape;
  if (function.kind == Ordering::Kind::quantile) {
    problem.axes = request.axis.is_none() ? all_axes(shape.size()) : dims_of(request.axis, "axis");
  } else if (function.kind == Ordering::Kind::scan && request.axis.is_none()) {
    if (shape.size() != 1)
      fail(Code::invalid_argument, "axis is None for shape ", shape, "; expected an axis");
    problem.axes = {0};
  } else {
    problem.axes = {integer_of(request.axis, "axis")};
  }
  return ordered_shape(problem, request.keepdims.is(Py_True));
}

}  // namespace tenfold::python
