#include "fused.hpp"

#include "api/fused_statistics.hpp"
#include "base/error.hpp"
#include "bindings.hpp"

namespace tenfold::python {
namespace {

using Named = Variant::Function;

/// A request's arrays and `Settings`, as the arguments of the C++ functions.
class Arguments {
 public:
  Arguments(const Request& request, const Problem& problem, const Provide& provide)
      : request_(request), problem_(problem), provide_(provide) {}

  [[nodiscard]] const ConstView& input(std::size_t i) const { return problem_.inputs.at(i); }
  [[nodiscard]] const Options& options() const { return problem_.options; }
  [[nodiscard]] Dims axes() const {
    return request_.axis.is_none() ? all_axes(input(0).shape.size())
                                   : dims_of(request_.axis, "axis");
  }
  [[nodiscard]] int axis() const {
    return std::countr_zero(axis_mask({integer_of(request_.axis, "axis")}, input(0).shape.size()));
  }
  [[nodiscard]] double eps() const { return real_of(setting(kNumber), "eps"); }
  [[nodiscard]] Loss how() const {
    return {integer_of(setting(kIgnoreIndex), "ignore_index"),
            real_of(setting(kNumber), "label_smoothing"), flag(kCheck)};
  }
  /// These two are the last inputs.
  [[nodiscard]] OptionalView bias() const {
    return flag(kBiased) ? OptionalView(problem_.inputs.back()) : std::nullopt;
  }
  [[nodiscard]] OptionalView weight() const {
    return flag(kWeighted) ? OptionalView(problem_.inputs.rbegin()[flag(kBiased) ? 1 : 0])
                           : std::nullopt;
  }

  const View& result_like(const ConstView& view) {
    return result(view.shape, float_type(view.dtype));
  }
  Problem loss() {
    result(result_shape(input(0).shape, u64{1} << axis(), false),
           widened(float_type(input(0).dtype)));
    const std::span statistics = new_statistics(Named::cross_entropy);
    return loss_problem(input(0), input(1), axis(), how(), problem_.outputs[0], options(),
                        statistics);
  }
  Problem loss_backward() {
    return loss_gradient(input(0), input(1), input(2), axis(), how(), result_like(input(0)),
                         options(), std::span(problem_.inputs).subspan(3));
  }
  Problem norm(Named function) {
    result_like(input(0));
    const std::span statistics = new_statistics(function);
    return norm_problem(function, input(0), weight(), bias(), axes(), eps(), problem_.outputs[0],
                        options(), statistics);
  }
  /// Any statistics follow the gradient.
  Problem norm_backward(Named function) {
    const auto wanted = [&](int which) { return setting(kWanted)[which].is(Py_True); };
    NormGradients views;
    if (wanted(0)) views.x = result_like(input(0));
    if (wanted(1)) views.weight = result_like(weight().value());
    if (wanted(2)) views.bias = result_like(bias().value());
    return norm_gradients(function, input(0), input(1), weight(), axes(), eps(), views, options(),
                          std::span(problem_.inputs).subspan(2, statistics(function)));
  }

 private:
  enum Field { kNumber, kWeighted, kBiased, kIgnoreIndex, kCheck, kWanted, kStatisticBytes };

  [[nodiscard]] nb::handle setting(Field field) const {
    return PyTuple_GetItem(request_.parameter.ptr(), field);
  }
  [[nodiscard]] bool flag(Field field) const { return setting(field).is(Py_True); }
  [[nodiscard]] long statistic_bytes() const {
    return PyLong_AsLong(setting(kStatisticBytes).ptr());
  }
  [[nodiscard]] std::size_t statistics(Named function) const {
    return statistic_bytes() != 0 ? statistics_of(function) : 0;
  }
  /// They follow the one result.
  std::span<const View> new_statistics(Named function) {
    const DType dtype = statistic_bytes() == 8 ? DType::float64 : DType::float32;
    const Dims& shape = input(0).shape;
    for (std::size_t i = 0; i < statistics(function); ++i)
      result(result_shape(shape, axis_mask(axes(), shape.size()), true), dtype);
    return std::span(problem_.outputs).subspan(1, statistics(function));
  }
  /// A type that is not real gives one for now, and is refused by name later.
  static DType float_type(DType dtype) {
    return kind(dtype) > Kind::real ? DType::float32 : result_type(info(Op::mean), dtype, 0);
  }
  const View& result(const Dims& shape, DType dtype) {
    provide_(results_, shape, dtype);
    return problem_.outputs[results_++];
  }

  const Request& request_;
  const Problem& problem_;
  const Provide& provide_;
  std::size_t results_ = 0;
};

struct Function {
  const char* name;
  Problem (*lower)(Arguments& a);  ///< Null for a caller's own.
};

constexpr auto kNamed = std::to_array<Function>({
    {"softmax",
     [](Arguments& a) {
       return lower::softmax(a.input(0), a.axes(), a.result_like(a.input(0)), a.options());
     }},
    {"log_softmax",
     [](Arguments& a) {
       return lower::log_softmax(a.input(0), a.axes(), a.result_like(a.input(0)), a.options());
     }},
    {"rms_norm", [](Arguments& a) { return a.norm(Named::rms_norm); }},
    {"layer_norm", [](Arguments& a) { return a.norm(Named::layer_norm); }},
    {"cross_entropy", [](Arguments& a) { return a.loss(); }},
    {"softmax_backward",
     [](Arguments& a) {
       return lower::softmax_backward(a.input(0), a.input(1), a.axes(), a.result_like(a.input(0)),
                                      a.options());
     }},
    {"log_softmax_backward",
     [](Arguments& a) {
       return lower::log_softmax_backward(a.input(0), a.input(1), a.axes(),
                                          a.result_like(a.input(0)), a.options());
     }},
    {"rms_norm_backward", [](Arguments& a) { return a.norm_backward(Named::rms_norm); }},
    {"layer_norm_backward", [](Arguments& a) { return a.norm_backward(Named::layer_norm); }},
    {"cross_entropy_backward", [](Arguments& a) { return a.loss_backward(); }},
    {"fuse", nullptr},
});

std::vector<Scalar> parameters_of(nb::handle values) {
  std::vector<Scalar> parameters;
  for (const nb::handle value : values) parameters.push_back(scalar_of(value, "an argument"));
  return parameters;
}

/// For a function that `fuse` has traced.
void lower_traced(const Request& request, Problem& problem, const Provide& provide) {
  problem.fused = true;
  problem.axes = dims_of(request.axis, "axis");
  problem.map = nb::cast<std::vector<Expr>>(request.form.attr("map"));
  problem.options.parameters = parameters_of(request.parameter);
  for (const nb::handle result : request.form.attr("results"))
    provide(problem.outputs.size(), dims_of(result[0], "shape"),
            static_cast<DType>(nb::cast<int>(result[1])));
}

}  // namespace

bool lower_fused(const Request& request, Problem& problem, const Provide& provide) {
  static const Places places(kNamed);
  const long place = places.of(request.op);
  if (place < 0) return false;
  if (kNamed[place].lower == nullptr) {
    lower_traced(request, problem, provide);
  } else {
    Arguments arguments(request, problem, provide);
    Problem lowered = kNamed[place].lower(arguments);
    if (lowered.outputs.size() != problem.outputs.size())
      fail(Code::invalid_argument, "out has ", problem.outputs.size(), " arrays; expected ",
           lowered.outputs.size());
    problem = std::move(lowered);
  }
  return true;
}

void bind_expressions(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<Expr>(module, "Expr")
      .def_static("input", Expr::input)
      .def_static("parameter", Expr::parameter)
      .def_static("constant", [](nb::handle value) { return Expr(scalar_of(value, "a constant")); })
      .def_static("apply",
                  [](int fn, const std::vector<Expr>& arguments) {
                    return Expr(static_cast<Fn>(fn), arguments);
                  })
      .def_static(
          "reduced",
          [](nb::handle given, const std::vector<Expr>& operands, const std::optional<Expr>& where,
             std::optional<int> dtype, int result) {
            Problem problem;
            Request(given).start(problem);
            const Options& o = problem.options;
            return reduced(
                problem.op, operands,
                {o.mode, where, o.skip_nan, o.correction, o.ord,
                 dtype ? std::optional(static_cast<DType>(*dtype)) : std::nullopt, result});
          },
          any, any, any, any, any)
      .def("cast", [](const Expr& self, int dtype) { return self.cast(static_cast<DType>(dtype)); })
      .def("dtype", [](const Expr& self, const std::vector<int>& inputs, nb::handle parameters) {
        Problem problem =
            lower::fuse({self}, {}, {}, {}, {.parameters = parameters_of(parameters)});
        for (const int dtype : inputs)
          problem.inputs.push_back({.dtype = static_cast<DType>(dtype)});
        return static_cast<int>(result_types(problem)[0]);
      });
  module.def("describe", [](nb::handle source) {
    const View view = view_of(source, false);
    return nb::make_tuple(tuple_of(view.shape), static_cast<int>(view.dtype));
  });
}

}  // namespace tenfold::python
