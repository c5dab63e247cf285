#include "plan/request.hpp"

#include <bit>
#include <cmath>

#include "base/error.hpp"
#include "plan/groups.hpp"
#include "plan/order.hpp"
#include "plan/view.hpp"

namespace tenfold {
namespace {

void check_device(Device expected, Device device, std::string_view what) {
  if (device != expected) {
    fail(Code::invalid_argument, what, " is on ", device, "; expected ", expected,
         ", where the other operands are");
  }
}

void check_mask(const ConstView& mask, const Dims& shape) {
  check_view(mask, "where");
  if (mask.dtype != DType::boolean) {
    fail(Code::invalid_type, "where has type ", mask.dtype, "; expected bool");
  }
  check_broadcasts(mask, shape, "where");
}

void check_weights(const ConstView& weights, const Dims& shape) {
  check_view(weights, "weights");
  if (kind(weights.dtype) > Kind::real)
    fail(Code::invalid_type, "weights has type ", weights.dtype, "; expected a real type");
  check_broadcasts(weights, shape, "weights");
}

void check_functor(const Problem& problem, const Functor& functor, Device device) {
  if (!problem.inputs.empty() || !problem.map.empty()) {
    fail(Code::invalid_argument, "a problem with a functor has inputs or a map; expected neither");
  }
  if (functor.width < 1 || functor.width > kMaxResults) {
    fail(Code::limit_exceeded, "functor.width is ", functor.width, "; expected 1 to ", kMaxResults);
  }
  if (functor.arguments.size() > kMaxFunctorBytes || functor.shared_bytes > kMaxFunctorShared) {
    fail(Code::limit_exceeded, "the functor has ", functor.arguments.size(),
         " bytes of arguments and ", functor.shared_bytes, " of shared memory; expected at most ",
         kMaxFunctorBytes, " and ", kMaxFunctorShared);
  }
  const bool on_cpu = device.kind == Device::Kind::cpu;
  if (on_cpu ? !functor.cpu && !functor.cpu_with_arguments : functor.cuda.empty()) {
    fail(Code::invalid_argument, "functor.", on_cpu ? "cpu" : "cuda",
         " is empty; expected code for ", device);
  }
}

}  // namespace

void check_options(const Options& options) {
  if (options.mode != Mode::deterministic && options.mode != Mode::exact) {
    fail(Code::invalid_argument, "mode is ", static_cast<int>(options.mode), "; expected 0 or 1");
  }
  if (std::isnan(options.ord) || std::isnan(options.correction)) {
    fail(Code::invalid_argument, std::isnan(options.ord) ? "ord" : "correction",
         " is NaN; expected a number");
  }
  if ((options.alignment & (options.alignment - 1)) != 0) {
    fail(Code::invalid_argument, "alignment is ", options.alignment, "; expected a power of two");
  }
  if (options.blocks < 0) {
    fail(Code::invalid_argument, "blocks is ", options.blocks, "; expected 0 or more");
  }
}

Overrides& overrides() {
  thread_local Overrides current;
  return current;
}

void check_broadcasts(const ConstView& view, const Dims& shape, std::string_view what) {
  const int missing = shape.size() - view.shape.size();
  bool fits = missing >= 0;
  for (int i = 0; fits && i < view.shape.size(); ++i) {
    fits = view.shape[i] == 1 || view.shape[i] == shape[i + missing];
  }
  if (!fits) {
    fail(Code::invalid_argument, what, " has shape ", view.shape,
         "; expected one that broadcasts to ", shape);
  }
}

Request::Request(const Problem& problem, const Carry* carry)
    : problem(problem), carry(carry), shape(broadcast_shape(problem)) {
  const Options& options = problem.options;
  check_options(options);
  element_count(shape, "input");
  reduced = axis_mask(problem.axes, shape.size());
  for (int axis = 0; axis < shape.size(); ++axis) (reduces(axis) ? count : outputs) *= shape[axis];

  if (problem.inputs.empty() && problem.outputs.empty()) {
    fail(Code::invalid_argument, "outputs is empty; expected a view");
  }
  device = problem.inputs.empty() ? problem.outputs[0].device : problem.inputs[0].device;
  if (problem.functor) check_functor(problem, *problem.functor, device);
  if (problem.inputs.size() > kMaxOperands) {
    fail(Code::limit_exceeded, "there are ", problem.inputs.size(), " inputs; expected at most ",
         kMaxOperands);
  }
  for (const ConstView& input : problem.inputs) {
    check_view(input, "input");
    check_device(device, input.device, "an input");
  }
  if (options.where) {
    check_mask(*options.where, shape);
    check_device(device, options.where->device, "where");
  }
  if (options.weights) {
    check_weights(*options.weights, shape);
    check_device(device, options.weights->device, "weights");
  }
  if (problem.grouping) {
    check_grouping(*problem.grouping, count);
    if (problem.grouping->kind != Grouping::Kind::table)
      check_device(device, problem.grouping->indices.device,
                   has_keys(*problem.grouping) ? "keys" : "offsets");
    element_count(output_shape(), "the result");
  }

  const auto check_output = [&](const ConstView& view, std::string_view what) {
    check_view(view, what);
    check_device(device, view.device, what);
    if (problem.fused) return;  // Its expression decides its shape.
    if (problem.ordering) {
      const Dims wanted = ordered_shape(problem, false);
      if (view.shape != wanted && view.shape != ordered_shape(problem, true))
        fail(Code::invalid_argument, what, " has shape ", view.shape, "; expected ", wanted);
      return;
    }
    if (problem.grouping && !problem.grouping->combines && view.shape != output_shape())
      fail(Code::invalid_argument, what, " has shape ", view.shape, "; expected ", output_shape());
    const Dims dropped = result_shape(shape, reduced, false);
    if (view.shape != dropped && view.shape != output_shape()) {
      fail(Code::invalid_argument, what, " has shape ", view.shape, "; expected ", dropped,
           ", with or without 1s for the reduced axes");
    }
  };
  for (const View& output : problem.outputs) {
    check_output(output, "out");
    check_no_self_overlap(output);
  }
  if (options.addend) check_output(*options.addend, "addend");
}

bool Request::is_per_row(const ConstView& view) const {
  const int missing = shape.size() - view.shape.size();
  for (int axis = 0; axis < view.shape.size(); ++axis) {
    if (reduces(axis + missing) && view.shape[axis] != 1) return false;
  }
  return true;
}

Dims Request::output_shape() const {
  Dims extents = result_shape(shape, reduced, true);
  if (problem.grouping && !problem.grouping->combines)
    extents[std::countr_zero(reduced)] = problem.grouping->size;
  return extents;
}

}  // namespace tenfold
