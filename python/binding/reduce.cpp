// The entry points of every reduction: each gathers a Problem, makes its results, and runs it.
#include <nanobind/stl/filesystem.h>

#include "api/call.hpp"
#include "base/error.hpp"
#include "bindings.hpp"
#include "fused.hpp"
#include "order.hpp"
#include "plan/order.hpp"
#include "replay.hpp"
#include "tenfold/tenfold.hpp"
#include "torch.hpp"
#include "xla.hpp"

namespace tenfold::python {
namespace {

/// NumPy has no identity for min and max, so neither has Python's tenfold.
void check_has_elements(const Problem& problem, const Prepared& prepared) {
  if (!info(problem.op).lacks_identity() || problem.options.initial) return;
  if (problem.grouping || problem.ordering) return;
  if (prepared.layouts[0].count == 0 || problem.options.where) {
    fail(Code::invalid_argument, problem.op, problem.options.where ? " with where may be" : " is",
         " over no elements, and initial is None; expected a value for initial");
  }
}

void run(const Prepared& prepared, const Problem& problem, Addresses addresses) {
  unlocked_if_long(prepared, [&] { execute(prepared, problem, nullptr, addresses); });
}

Plan plan_for(Problem problem, const std::string& architecture) {
  if (!architecture.empty() && problem.inputs[0].device.kind == Device::Kind::cpu) {
    for (ConstView& input : problem.inputs) input.device = Device::cuda();
    for (View& output : problem.outputs) output.device = Device::cuda();
    if (problem.options.where) problem.options.where->device = Device::cuda();
    if (problem.options.weights) problem.options.weights->device = Device::cuda();
    if (problem.grouping) problem.grouping->indices.device = Device::cuda();
  }
  return Plan(problem, architecture);
}

/// Makes whichever results a problem lacks, and checks those that it has.
struct Provider {
  const Request& request;
  Problem& problem;
  std::optional<DType> dtype;
  Results& results;
  bool plans;

  void add(const Dims& shape, DType type) const {
    problem.outputs.push_back(
        plans ? View{.dtype = type, .shape = shape, .device = problem.inputs[0].device}
              : results.add(shape, type));
  }
  void check_out(DType type) const {
    if (!problem.outputs.empty() && problem.outputs[0].dtype != type) {
      fail(Code::invalid_type, "out has type ", problem.outputs[0].dtype,
           "; expected dtype, which is ", type);
    }
  }

  /// As `Provide`, for a fused function. `dtype` is that of its first result.
  void operator()(std::size_t index, const Dims& shape, DType natural) const {
    if (dtype && kind(*dtype) != Kind::real)
      fail(Code::invalid_type, "dtype is ", *dtype, "; expected a real float type");
    if (request.out.is_none()) return add(shape, index == 0 && dtype ? *dtype : natural);
    if (index >= problem.outputs.size())
      fail(Code::invalid_argument, "out is empty; expected an array");
    if (dtype) check_out(*dtype);
  }

  void for_reduction(const Dims& shape) const {
    const auto types = [&] {
      std::vector<DType> natural = result_types(problem);
      if (!dtype) return natural;
      check_result_type(name(problem), natural[0], *dtype);
      return with_type(info(problem.op), natural, *dtype);
    };
    for (const View& view : problem.outputs) {
      if (view.shape != shape && !request.takes_any_out())
        fail(Code::invalid_argument, "out has shape ", view.shape, "; expected ", shape);
    }
    if (request.out.is_none()) {
      for (const DType type : types()) add(shape, type);
    } else if (dtype) {
      check_out(types()[0]);
    }
  }
};

/// Takes a problem that has the views of the request's arrays, its `initial` and its stream, and
/// makes whichever results it lacks. Calls `use(prepared)`, unless a plan is wanted.
template <class Use>
std::optional<Plan> complete(const Request& request, Problem& problem, std::optional<int> dtype,
                             Results& results, Use use) {
  const std::optional<std::string> architecture = request.architecture();
  const Provider provider{request, problem,
                          dtype ? std::optional(static_cast<DType>(*dtype)) : std::nullopt, results,
                          architecture.has_value()};
  if (const std::optional<Dims> shape = set_order(request, problem)) {
    provider.for_reduction(*shape);
  } else if (!lower_fused(request, problem, std::cref(provider))) {
    request.start(problem);
    provider.for_reduction(request.set_axes(problem));
    request.lower(problem);
  }
  if (architecture) return plan_for(problem, *architecture);
  const std::shared_ptr<const Prepared> prepared = prepare(problem);
  if (request.has_axes()) check_has_elements(problem, *prepared);
  use(prepared);
  return std::nullopt;
}

/// Takes what the request's library has made of its arrays, its type and its `initial`. With
/// `kStages`, they are placeholders, and the results are followed by the key of the call.
template <bool kStages>
nb::object reduce(nb::handle given, nb::handle inputs, nb::handle where, nb::handle weights,
                  nb::handle outs, std::optional<int> dtype, nb::handle initial,
                  nb::handle allocate, nb::handle stream) {
  Problem problem;
  Options& options = problem.options;
  for (const nb::handle input : inputs) problem.inputs.push_back(view_of(input, false));
  for (const nb::handle out : outs) problem.outputs.push_back(view_of(out, true));
  if (!where.is_none()) options.where = view_of(where, false);
  if (!weights.is_none()) options.weights = view_of(weights, false);
  if (!initial.is_none()) options.initial = scalar_of(initial, "initial");
  options.stream = stream_of(stream, inputs[0], problem.inputs[0].device);
  Results results = Results::from(allocate);
  std::uint64_t key = 0;
  const auto plan = complete(Request(given), problem, dtype, results, [&](const auto& prepared) {
    kStages ? void(key = stage(problem, *prepared)) : run(*prepared, problem, Addresses::checked);
  });
  if (plan) return nb::cast(*plan);
  std::vector<nb::object> made = results.take();
  if (kStages) made.emplace_back(nb::int_(key));
  return nb::cast(made);
}

/// Returns the words of the groups.
nb::object make_groups(nb::handle source, nb::handle size, bool check, nb::handle allocate,
                       nb::handle stream) {
  const View keys = view_of(source, false);
  const i64 count = integer_of(size, "size");
  Results results = Results::from(allocate);
  const View words =
      results.add({group_words(keys.shape.empty() ? 0 : keys.shape[0], count)}, DType::int32);
  const Options options{.stream = stream_of(stream, source, keys.device), .check_indices = check};
  {
    const Unlocked unlocked;
    group_keys(keys, count, words, options);
  }
  return results.take()[0];
}

bool is_plain(nb::handle x) { return is_numpy(x) || is_plain_tensor(x); }

/// The view of an array of the same library as the plain `x`, if it needs no help from Python.
template <bool kDispatched>
std::optional<View> view_like(nb::handle x, nb::handle array, bool writes) {
  if (!kDispatched && !array.is(x) && !(is_numpy(x) ? is_numpy(array) : is_plain_itself(array)))
    return std::nullopt;
  try {
    std::optional<View> view = view_of(array, writes);
    if (!is_numpy(x) && kind(view->dtype) == Kind::complex && is_conjugated(array)) view.reset();
    return view;
  } catch (const nb::python_error&) {
    return std::nullopt;  // Its library's adapter converts it, or says what is wrong.
  }
}

/// Adds the view of an array, or of each in a tuple, unless one has none.
template <bool kDispatched, class Views>
bool add_plain_views(nb::handle arrays, nb::handle x, bool writes, Views& views) {
  const auto add = [&](nb::handle array) {
    const std::optional<View> view = view_like<kDispatched>(x, array, writes);
    if (view) views.emplace_back(*view);
    return view.has_value();
  };
  if (!PyTuple_CheckExact(arrays.ptr())) return add(arrays);
  for (Py_ssize_t i = 0; i < PyTuple_Size(arrays.ptr()); ++i) {
    if (!add(PyTuple_GetItem(arrays.ptr(), i))) return false;
  }
  return true;
}

/// A call on NumPy arrays alone or plain tensors alone, which needs no adapter. Returns None,
/// having done nothing, for any other. With `kDispatched`, they are any tensors that have reached a
/// kernel of PyTorch's dispatcher, where autograd and the tracers have had their turn.
template <bool kDispatched>
nb::object reduce_plainly(nb::handle given, nb::handle dtype_code) {
  const Request request(given);
  const nb::handle x = PyTuple_GetItem(request.inputs.ptr(), 0);
  // A map may give field elements, whose words only an adapter can allocate.
  if ((!kDispatched && !is_plain(x)) || request.has_map()) return nb::none();
  // Views are too large for the allocator's fast path, so their room is kept from call to call.
  static auto& spare = *new std::pair<std::vector<ConstView>, std::vector<View>>;
  Problem problem;
  Options& options = problem.options;
  problem.inputs.swap(spare.first);
  problem.outputs.swap(spare.second);
  const auto give_back = [&](Problem* done) {
    done->inputs.clear();
    done->outputs.clear();
    spare = {std::move(done->inputs), std::move(done->outputs)};
  };
  const std::unique_ptr<Problem, decltype(give_back)> borrowed(&problem, give_back);

  if (!add_plain_views<kDispatched>(request.inputs, x, false, problem.inputs) ||
      (!request.out.is_none() &&
       !add_plain_views<kDispatched>(request.out, x, true, problem.outputs))) {
    return nb::none();
  }
  if (!request.where.is_none()) {
    options.where = view_like<kDispatched>(x, request.where, false);
    if (!options.where) return nb::none();
  }
  if (!request.weights.is_none()) {
    options.weights = view_like<kDispatched>(x, request.weights, false);
    if (!options.weights) return nb::none();
  }
  if (PyObject* const initial = request.initial.ptr(); initial != Py_None) {
    if (!PyFloat_CheckExact(initial) && !PyLong_CheckExact(initial)) return nb::none();
    options.initial = scalar_of(initial, "initial");
  }
  std::optional<int> dtype;
  if (!request.dtype.is_none()) dtype = nb::cast<int>(dtype_code(request.dtype));
  options.stream = current_stream(x, problem.inputs[0].device);

  Results results = Results::like(x, problem.inputs[0].device);
  const auto use = [&](const auto& prepared) {
    run(*prepared, problem, Addresses::trusted);
    if constexpr (kDispatched) record_run(problem, prepared, results.so_far());
  };
  if (const auto plan = complete(request, problem, dtype, results, use)) return nb::cast(*plan);
  if (!request.out.is_none()) {
    if (!kDispatched && !is_numpy(x)) mark_written(request.out);
    return nb::borrow(request.out);
  }
  const std::vector<nb::object> arrays = results.take();
  return arrays.size() == 1 ? arrays[0] : nb::tuple(nb::cast(arrays));
}

}  // namespace

void bind_reduce(nb::module_& module) {
  const auto any = nb::arg().none();
  module.def("reduce", reduce<false>, any, any, any, any, any, any, any, any, any);
  module.def("stage", reduce<true>, any, any, any, any, any, any, any, any, any);
  module.def("reduce_plainly", reduce_plainly<false>);
  module.def("reduce_dispatched", reduce_plainly<true>);
  module.def("lends_plainly", [](nb::handle x) {
    return is_plain_tensor(x) && view_like<false>(x, x, false).has_value();
  });
  module.def("item", item_of);
  module.def("group_keys", make_groups, any, any, any, any, any);

  nb::class_<Plan>(module, "Plan")
      .def("describe", &Plan::describe)
      .def("kernel", &Plan::kernel)
      .def("workspace_size", &Plan::workspace_size)
      .def("precompile", &Plan::precompile, nb::call_guard<Unlocked>())
      .def("compile", [](const Plan& self, int artifact) {
        const std::string bytes = self.compile(static_cast<Artifact>(artifact));
        return nb::bytes(bytes.data(), bytes.size());
      });
}

}  // namespace tenfold::python
