// The plain reductions, plans, expressions and accumulators of tenfold.h. Each function converts
// its arguments and calls the C++ API.
#include "c/descriptors.hpp"

using namespace tenfold;
using namespace tenfold::c;

struct tenfold_accumulator {
  Accumulator value;
};

namespace {

Dims modes_of(const int32_t* modes, const View& view, std::string_view what) {
  Dims labels;
  for (const int32_t label : array_of(modes, view.shape.size(), what)) labels.push_back(label);
  return labels;
}

tenfold_status use_plan(const tenfold_plan* plan, const tenfold_operands* operands,
                        void (Plan::*use)(const Operands&, const Launch&) const) {
  return guarded([&] {
    const tenfold_operands given = read(operands, "operands");
    thread_local std::vector<Scalar> parameters;  // Kept, so that a warm run does not allocate.
    parameters.clear();
    for (const tenfold_scalar& each :
         array_of(given.parameters, given.parameter_count, "parameters"))
      parameters.push_back(scalar_of(each));
    const auto maybe = [](const tenfold_scalar* scalar) {
      return scalar != nullptr ? std::optional(scalar_of(*scalar)) : std::nullopt;
    };
    const auto pointer = [](const std::optional<Scalar>& scalar) {
      return scalar ? &*scalar : nullptr;
    };
    const std::optional<Scalar> alpha = maybe(given.alpha);
    const std::optional<Scalar> beta = maybe(given.beta);
    const std::optional<Scalar> initial = maybe(given.initial);
    (required(plan, "plan").value.*use)(
        {array_of(given.inputs, given.input_count, "inputs", kMostArrays),
         array_of(given.outputs, given.output_count, "outputs"), given.where, given.addend,
         parameters,
         array_of(static_cast<const std::byte*>(given.functor_arguments),
                  given.functor_argument_bytes, "functor_arguments"),
         given.indices, given.weights, pointer(alpha), pointer(beta), pointer(initial)},
        {given.stream, {static_cast<std::byte*>(given.workspace), given.workspace_bytes}});
  });
}

}  // namespace

const char* tenfold_version() { return TENFOLD_VERSION; }

tenfold_status tenfold_set_num_threads(int32_t count) {
  return guarded([&] { set_num_threads(count); });
}

tenfold_status tenfold_reduce(tenfold_op op, const tenfold_view* x, const int64_t* axes,
                              int32_t axis_count, const tenfold_view* y,
                              const tenfold_options* options, tenfold_plan** plan) {
  return submit(options, plan, [&](const Options& settings) {
    return lower::reduce(static_cast<Op>(op), view_of(x, "x"), dims_of(axes, axis_count, "axes"),
                         view_of(y, "y"), settings);
  });
}

tenfold_status tenfold_reduce_modes(tenfold_op op, const tenfold_view* a, const int32_t* a_modes,
                                    const tenfold_view* d, const int32_t* d_modes,
                                    const tenfold_options* options, tenfold_plan** plan) {
  return submit(options, plan, [&](const Options& settings) {
    const View input = view_of(a, "a");
    const View output = view_of(d, "d");
    const int32_t order = read_options(options).order;
    if (order != TENFOLD_ROW_MAJOR && order != TENFOLD_COLUMN_MAJOR)
      fail(Code::invalid_argument, "order is ", order, "; expected 0 or 1");
    return lower::reduce_modes(static_cast<Op>(op), input, modes_of(a_modes, input, "a_modes"),
                               output, modes_of(d_modes, output, "d_modes"), settings,
                               static_cast<Order>(order));
  });
}

tenfold_status tenfold_reduce_axis(tenfold_op op, const tenfold_view* x, const tenfold_view* x2,
                                   int64_t outer, int64_t length, int64_t inner,
                                   const tenfold_view* y, const tenfold_view* y2,
                                   const tenfold_options* options, tenfold_plan** plan) {
  return submit(options, plan, [&](const Options& settings) {
    return lower::reduce_axis(static_cast<Op>(op), views_of<ConstView>(x, x2, "x"),
                              {outer, length, inner}, views_of<View>(y, y2, "y"), settings);
  });
}

tenfold_status tenfold_reduce_to(tenfold_op op, const tenfold_view* x, const tenfold_view* y,
                                 const tenfold_options* options, tenfold_plan** plan) {
  return submit(options, plan, [&](const Options& settings) {
    return lower::reduce_to(static_cast<Op>(op), view_of(x, "x"), view_of(y, "y"), settings);
  });
}

tenfold_status tenfold_sum_into(const tenfold_view* x, const tenfold_view* out,
                                const tenfold_options* options, tenfold_plan** plan) {
  return submit(options, plan, [&](const Options& settings) {
    return lower::sum_into(view_of(x, "x"), view_of(out, "out"), settings);
  });
}

tenfold_status tenfold_reduce_problem(const tenfold_problem* problem,
                                      const tenfold_options* options, tenfold_plan** plan) {
  return submit(options, plan, [&](const Options& settings) {
    Problem result = problem_of(problem);
    result.options = settings;
    return result;
  });
}

tenfold_status tenfold_plan_run(const tenfold_plan* plan, const tenfold_operands* operands) {
  return use_plan(plan, operands, &Plan::run);
}
tenfold_status tenfold_plan_check(const tenfold_plan* plan, const tenfold_operands* operands) {
  return use_plan(plan, operands, &Plan::check);
}

tenfold_status tenfold_plan_get_info(const tenfold_plan* plan, tenfold_plan_info* info) {
  return guarded([&] {
    const std::size_t size = required(info, "info").size;
    if (size < sizeof size)
      fail(Code::invalid_argument, "info.size is ", size, "; expected its sizeof");
    const Guarantee promise = required(plan, "plan").value.guarantee();
    const tenfold_plan_info full{size,
                                 plan->value.workspace_size(),
                                 plan->kernel.c_str(),
                                 plan->description.c_str(),
                                 static_cast<tenfold_dtype>(promise.accumulator),
                                 promise.deterministic,
                                 promise.batch_invariant,
                                 promise.exact};
    std::memcpy(info, &full, std::min(size, sizeof full));
  });
}

tenfold_status tenfold_plan_compile(const tenfold_plan* plan, int32_t artifact, tenfold_sink sink,
                                    void* context) {
  return guarded([&] {
    if (artifact < TENFOLD_SOURCE || artifact > TENFOLD_CUBIN)
      fail(Code::invalid_argument, "artifact is ", artifact, "; expected 0 to 2");
    const std::string bytes = required(plan, "plan").value.compile(static_cast<Artifact>(artifact));
    required(sink, "sink")(context, bytes.data(), bytes.size());
  });
}

tenfold_status tenfold_plan_precompile(const tenfold_plan* plan, const char* folder) {
  return guarded([&] { required(plan, "plan").value.precompile(&required(folder, "folder")); });
}

void tenfold_plan_destroy(tenfold_plan* plan) { delete plan; }

tenfold_status tenfold_on_completion(int32_t device_kind, int32_t device_index, void* stream,
                                     void (*done)(void*, tenfold_status, const char*),
                                     void* context) {
  return guarded([&] {
    required(done, "done");
    on_completion({static_cast<Device::Kind>(device_kind), device_index}, stream,
                  [=](const std::exception_ptr& error) {
                    const tenfold_status status =
                        error ? guarded([&] { std::rethrow_exception(error); }) : TENFOLD_OK;
                    done(context, status, error ? tenfold_last_error() : "");
                  });
  });
}

tenfold_status tenfold_expr_input(int32_t index, tenfold_expr** expr) {
  return create(expr, [&] { return Expr::input(index); });
}
tenfold_status tenfold_expr_parameter(int32_t index, tenfold_expr** expr) {
  return create(expr, [&] { return Expr::parameter(index); });
}
tenfold_status tenfold_expr_constant(const tenfold_scalar* value, tenfold_expr** expr) {
  return create(expr, [&] { return Expr(scalar_of(required(value, "value"))); });
}
tenfold_status tenfold_expr_cast(const tenfold_expr* value, tenfold_dtype dtype,
                                 tenfold_expr** expr) {
  return create(expr,
                [&] { return required(value, "value").value.cast(static_cast<DType>(dtype)); });
}
tenfold_status tenfold_expr_apply(tenfold_fn fn, const tenfold_expr* const* arguments, size_t count,
                                  tenfold_expr** expr) {
  return create(expr, [&] {
    return Expr(static_cast<Fn>(fn), expressions_of(arguments, count, "arguments"));
  });
}
void tenfold_expr_destroy(tenfold_expr* expr) { delete expr; }

tenfold_status tenfold_accumulator_create(tenfold_op op, const int64_t* axes, int32_t axis_count,
                                          const tenfold_dtype* dtype, const int64_t* extents,
                                          int32_t extent_count, const tenfold_options* options,
                                          tenfold_accumulator** accumulator) {
  return create(accumulator, [&] {
    const Options given = options_of(options);
    return Accumulator(
        static_cast<Op>(op),
        axis_count == -1 ? std::nullopt : std::optional(dims_of(axes, axis_count, "axes")),
        {given.mode, dtype != nullptr ? std::optional(static_cast<DType>(*dtype)) : std::nullopt,
         given.initial, given.skip_nan, given.correction, given.ord,
         dims_of(extents, extent_count, "extents")});
  });
}

tenfold_status tenfold_accumulator_update(tenfold_accumulator* accumulator, const tenfold_view* x,
                                          const tenfold_view* x2, const int64_t* offset,
                                          int32_t offset_count, const tenfold_options* options) {
  return guarded([&] {
    const Options given = options_of(options);
    required(accumulator, "accumulator")
        .value.update(views_of<ConstView>(x, x2, "x"),
                      {offset != nullptr ? std::optional(dims_of(offset, offset_count, "offset"))
                                         : std::nullopt,
                       given.where, given.stream, given.weights});
  });
}

tenfold_status tenfold_accumulator_merge(tenfold_accumulator* accumulator,
                                         const tenfold_accumulator* other, void* stream) {
  return guarded([&] {
    required(accumulator, "accumulator").value.merge(required(other, "other").value, stream);
  });
}

tenfold_status tenfold_accumulator_result(const tenfold_accumulator* accumulator,
                                          const tenfold_view* y, const tenfold_view* y2,
                                          void* stream) {
  return guarded([&] {
    required(accumulator, "accumulator").value.result(views_of<View>(y, y2, "y"), stream);
  });
}

tenfold_status tenfold_accumulator_save(const tenfold_accumulator* accumulator, tenfold_sink sink,
                                        void* context) {
  return guarded([&] {
    const std::vector<std::byte> bytes = required(accumulator, "accumulator").value.save();
    required(sink, "sink")(context, bytes.data(), bytes.size());
  });
}

tenfold_status tenfold_accumulator_load(const void* bytes, size_t count,
                                        tenfold_accumulator** accumulator) {
  return create(accumulator, [&] {
    return Accumulator::load({&required(static_cast<const std::byte*>(bytes), "bytes"), count});
  });
}

void tenfold_accumulator_destroy(tenfold_accumulator* accumulator) { delete accumulator; }
