// The front ends of the fused functions: each checks its arguments, and picks its map.
#include <cmath>

#include "api/fused_statistics.hpp"
#include "base/error.hpp"
#include "plan/operations.hpp"
#include "plan/view.hpp"

namespace tenfold {
namespace {

using Function = Variant::Function;

/// Gathers the problem of a named function, whose first input has the shape of the whole.
class Gatherer {
 public:
  Gatherer(Function function, const ConstView& first, std::string_view what, const Dims& axes,
           const Options& options)
      : variant{function}, problem_{.axes = axes, .options = options, .fused = true} {
    add_input(first, what);
    reduced_ = axis_mask(axes, first.shape.size());
    for (int axis = 0; axis < first.shape.size(); ++axis)
      length_ *= has_axis(reduced_, axis) ? first.shape[axis] : 1;
    problem_.options.parameters = {length_};
    variant.masked = options.where && function <= Function::log_softmax;
    variant.bounded = info(first.dtype).size <= 2 && first.dtype != DType::bfloat16;
    if (is_integral(first.dtype)) variant.compute = DType::float64;
  }

  Variant variant;

  void add_weight(const ConstView& view, std::string_view what) {
    add_input(view, what);
    check_broadcasts(view, shape(), what);
  }
  void add_grad(const ConstView& grad) {
    variant.backward = true;
    add_input(grad, "grad");
    check_shape(grad, shape(), "grad");
  }
  void add_loss_grad(const ConstView& grad) {
    variant.backward = true;
    add_input(with_reduced_axis(grad, "grad"), "grad");
  }
  void add_result(const View& view, std::string_view what) {
    add_output(view, what);
    check_shape(view, shape(), what);
  }
  void add_loss(const View& loss) {
    add_output(loss, "out");
    check_shape(loss, result_shape(shape(), reduced_, false), "out");
  }
  /// The gradient of something that broadcasts. It is given the rank of the whole.
  void add_total(const View& given, std::string_view what) {
    add_output(given, what);
    check_broadcasts(given, shape(), what);
    const int missing = shape().size() - given.shape.size();
    View& view = problem_.outputs.back();
    while (view.shape.size() < given.shape.size() + missing) view = with_axis(view, 0);
  }

  /// They come after every view that sets the precision.
  template <class Void>
  void add_statistics(std::span<const BasicView<Void>> views) {
    for (const BasicView<Void>& view : views) {
      check_view(view, "a statistic");
      check_shape(view, result_shape(shape(), reduced_, true), "a statistic");
      variant.has_statistics = true;
      variant.wide_statistics = info(view.dtype).size > info(variant.compute).size;
      if constexpr (std::is_const_v<Void>) {
        problem_.inputs.push_back(view);
      } else {
        problem_.outputs.push_back(view);
      }
    }
  }

  void set_eps(double eps) {
    if (!(eps >= 0) || std::isinf(eps))
      fail(Code::invalid_argument, "eps is ", eps, "; expected a finite number, 0 or more");
    problem_.options.parameters.emplace_back(eps);
  }

  void add_labels(const ConstView& labels, const Loss& how) {
    if (!is_integral(labels.dtype) || labels.dtype == DType::boolean)
      fail(Code::invalid_type, "labels has type ", labels.dtype, "; expected an integer type");
    if (!(how.label_smoothing >= 0 && how.label_smoothing <= 1))
      fail(Code::invalid_argument, "label_smoothing is ", how.label_smoothing, "; expected 0 to 1");
    problem_.inputs.push_back(with_reduced_axis(labels, "labels"));
    problem_.options.parameters = {length_, how.label_smoothing, how.ignore_index};
    if (how.check || labels.device.kind == Device::Kind::cpu)
      problem_.labels = {1, length_, how.ignore_index};
    variant.smoothed = how.label_smoothing != 0;
    variant.empty = length_ == 0;
    variant.vast = length_ > UINT32_MAX;
  }

  Problem finish() {
    const auto is_narrow = [&](const ConstView& view) {
      return variant.compute == DType::float32 && info(view.dtype).size <= 2;
    };
    const ConstView& x = problem_.inputs[0];
    const bool on_gpu = x.device.kind == Device::Kind::cuda;
    variant.coarse = variant.coarse_terms = is_narrow(problem_.outputs[0]);
    if (variant.function == Function::cross_entropy) {
      // A GPU's coarse exponential is off by a few ulps where it counts in a sum; a CPU's by far
      // more.
      variant.coarse_terms = is_narrow(x) && on_gpu;
    } else if (variant.function >= Function::rms_norm) {
      // Only a CPU gains. The gradient has the result's type, so both passes find the same
      // statistics.
      const bool narrow_result = variant.backward ? is_narrow(problem_.inputs[1]) : variant.coarse;
      variant.coarse_terms = !on_gpu && is_narrow(x) && narrow_result;
    }
    problem_.map = map_of(variant);
    return std::move(problem_);
  }

  static void check_shape(const ConstView& view, const Dims& shape, std::string_view what) {
    if (view.shape != shape)
      fail(Code::invalid_argument, what, " has shape ", view.shape, "; expected ", shape);
  }

 private:
  [[nodiscard]] const Dims& shape() const { return problem_.inputs[0].shape; }

  void add_input(const ConstView& view, std::string_view what) {
    check_view(view, what);
    if (kind(view.dtype) > Kind::real)
      fail(Code::invalid_type, what, " has type ", view.dtype, "; expected a real type");
    if (view.dtype == DType::float64) variant.compute = DType::float64;
    problem_.inputs.push_back(view);
  }
  void add_output(const View& view, std::string_view what) {
    check_view(view, what);
    if (kind(view.dtype) != Kind::real)
      fail(Code::invalid_type, what, " has type ", view.dtype, "; expected a real float type");
    if (view.dtype == DType::float64) variant.compute = DType::float64;
    problem_.outputs.push_back(view);
  }

  template <class Void>
  static BasicView<Void> with_axis(BasicView<Void> view, int place) {
    const Dims shape = view.shape;
    const Dims strides = strides_of(view);
    view.shape = view.strides = {};
    for (int axis = 0; axis <= shape.size(); ++axis) {
      const int from = axis < place ? axis : axis - 1;
      view.shape.push_back(axis == place ? 1 : shape[from]);
      view.strides.push_back(axis == place ? 0 : strides[from]);
    }
    return view;
  }
  /// Takes a view with an element for each row.
  [[nodiscard]] ConstView with_reduced_axis(const ConstView& view, std::string_view what) const {
    check_view(view, what);
    check_shape(view, result_shape(shape(), reduced_, false), what);
    return with_axis(view, std::countr_zero(reduced_));
  }

  Problem problem_;
  u64 reduced_ = 0;
  i64 length_ = 1;
};

Problem softmax_problem(Function function, const ConstView& x, const Dims& axes, const View& y,
                        const Options& options) {
  Gatherer gather(function, x, "x", axes, options);
  gather.add_result(y, "out");
  return gather.finish();
}

Problem softmax_gradient(Function function, const ConstView& y, const ConstView& grad,
                         const Dims& axes, const View& grad_x, const Options& options) {
  Gatherer gather(function, y, "y", axes, options);
  gather.add_grad(grad);
  gather.add_result(grad_x, "grad_x");
  return gather.finish();
}

}  // namespace

Problem norm_problem(Function function, const ConstView& x, const OptionalView& weight,
                     const OptionalView& bias, const Dims& axes, double eps, const View& y,
                     const Options& options, std::span<const View> statistics) {
  Gatherer gather(function, x, "x", axes, options);
  gather.set_eps(eps);
  if (weight) gather.add_weight(*weight, "weight");
  if (bias) gather.add_weight(*bias, "bias");
  gather.add_result(y, "out");
  gather.add_statistics(statistics);
  gather.variant.weighted = weight.has_value();
  gather.variant.biased = bias.has_value();
  return gather.finish();
}

Problem norm_gradients(Function function, const ConstView& x, const ConstView& grad,
                       const OptionalView& weight, const Dims& axes, double eps,
                       const NormGradients& gradients, const Options& options,
                       std::span<const ConstView> statistics) {
  if (!gradients.x && !gradients.weight && !gradients.bias)
    fail(Code::invalid_argument, "gradients is empty; expected a view for x, weight or bias");
  if ((gradients.weight && !weight) || (gradients.bias && function == Function::rms_norm)) {
    fail(Code::invalid_argument, "gradients has a view for ",
         gradients.weight && !weight ? "weight" : "bias", ", which the norm lacks; expected none");
  }
  Gatherer gather(function, x, "x", axes, options);
  gather.set_eps(eps);
  gather.add_grad(grad);
  if (weight) gather.add_weight(*weight, "weight");
  if (gradients.x) gather.add_result(*gradients.x, "gradients.x");
  if (gradients.weight) {
    Gatherer::check_shape(*gradients.weight, weight->shape, "gradients.weight");
    gather.add_total(*gradients.weight, "gradients.weight");
  }
  if (gradients.bias) gather.add_total(*gradients.bias, "gradients.bias");
  gather.add_statistics(statistics);
  gather.variant.weighted = weight.has_value();
  gather.variant.for_x = gradients.x.has_value();
  gather.variant.for_weight = gradients.weight.has_value();
  gather.variant.for_bias = gradients.bias.has_value();
  return gather.finish();
}

Problem loss_problem(const ConstView& logits, const ConstView& labels, int axis, const Loss& how,
                     const View& loss, const Options& options, std::span<const View> statistics) {
  Gatherer gather(Function::cross_entropy, logits, "logits", {axis}, options);
  gather.add_labels(labels, how);
  gather.add_loss(loss);
  gather.add_statistics(statistics);
  return gather.finish();
}

Problem loss_gradient(const ConstView& logits, const ConstView& labels, const ConstView& grad,
                      int axis, const Loss& how, const View& grad_logits, const Options& options,
                      std::span<const ConstView> statistics) {
  Gatherer gather(Function::cross_entropy, logits, "logits", {axis}, options);
  gather.add_labels(labels, how);
  gather.add_loss_grad(grad);
  gather.add_result(grad_logits, "grad_logits");
  gather.add_statistics(statistics);
  return gather.finish();
}

Expr reduced(Op op, const std::vector<Expr>& operands, const Reduction& how) {
  const Operation& operation = info(op);
  if (std::ssize(operands) != operation.inputs())
    fail(Code::invalid_argument, op, " is given ", operands.size(), " operands; expected ",
         operation.inputs());
  if (how.result < 0 || how.result >= operation.result_count()) {
    fail(Code::invalid_argument, "result is ", how.result, " for ", op, "; expected 0",
         operation.result_count() == 2 ? " or 1" : "");
  }
  check_options({.mode = how.mode, .correction = how.correction, .ord = how.ord});
  if (how.dtype) info(*how.dtype);
  const double parameter = operation.takes(kOrd) ? how.ord : how.correction;
  Node node{Node::Kind::reduce,
            static_cast<int>(op),
            0,
            operands,
            {how.mode, how.where.has_value(), how.skip_nan, parameter, how.dtype},
            how.result};
  if (how.where) node.arguments.push_back(*how.where);
  return Node::make(node);
}

namespace lower {

Problem fuse(const std::vector<Expr>& map, const std::vector<ConstView>& inputs, const Dims& axes,
             const std::vector<View>& outputs, const Options& options) {
  return {.inputs = inputs,
          .axes = axes,
          .outputs = outputs,
          .map = map,
          .options = options,
          .fused = true};
}

Problem softmax(const ConstView& x, const Dims& axes, const View& y, const Options& options) {
  return softmax_problem(Function::softmax, x, axes, y, options);
}
Problem log_softmax(const ConstView& x, const Dims& axes, const View& y, const Options& options) {
  return softmax_problem(Function::log_softmax, x, axes, y, options);
}
Problem softmax_backward(const ConstView& y, const ConstView& grad, const Dims& axes,
                         const View& grad_x, const Options& options) {
  return softmax_gradient(Function::softmax, y, grad, axes, grad_x, options);
}
Problem log_softmax_backward(const ConstView& y, const ConstView& grad, const Dims& axes,
                             const View& grad_x, const Options& options) {
  return softmax_gradient(Function::log_softmax, y, grad, axes, grad_x, options);
}

Problem rms_norm(const ConstView& x, const OptionalView& weight, const Dims& axes, double eps,
                 const View& y, const Options& options) {
  return norm_problem(Function::rms_norm, x, weight, std::nullopt, axes, eps, y, options);
}
Problem layer_norm(const ConstView& x, const OptionalView& weight, const OptionalView& bias,
                   const Dims& axes, double eps, const View& y, const Options& options) {
  return norm_problem(Function::layer_norm, x, weight, bias, axes, eps, y, options);
}
Problem rms_norm_backward(const ConstView& x, const ConstView& grad, const OptionalView& weight,
                          const Dims& axes, double eps, const NormGradients& gradients,
                          const Options& options) {
  return norm_gradients(Function::rms_norm, x, grad, weight, axes, eps, gradients, options);
}
Problem layer_norm_backward(const ConstView& x, const ConstView& grad, const OptionalView& weight,
                            const Dims& axes, double eps, const NormGradients& gradients,
                            const Options& options) {
  return norm_gradients(Function::layer_norm, x, grad, weight, axes, eps, gradients, options);
}

Problem cross_entropy(const ConstView& logits, const ConstView& labels, int axis, const Loss& how,
                      const View& loss, const Options& options) {
  return loss_problem(logits, labels, axis, how, loss, options);
}
Problem cross_entropy_backward(const ConstView& logits, const ConstView& labels,
                               const ConstView& grad, int axis, const Loss& how,
                               const View& grad_logits, const Options& options) {
  return loss_gradient(logits, labels, grad, axis, how, grad_logits, options);
}

}  // namespace lower
}  // namespace tenfold
