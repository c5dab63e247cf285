#include "c/descriptors.hpp"

#include <cstdio>

namespace tenfold::c {
namespace {

// A fixed buffer, so that reporting cannot fail in turn.
thread_local std::array<char, 8192> message{};

tenfold_status report(Code code, const char* text) {
  std::snprintf(message.data(), message.size(), "%s", text);
  return static_cast<tenfold_status>(code);
}

Functor functor_of(const tenfold_functor& given) {
  const auto bytes = array_of(static_cast<const std::byte*>(given.arguments), given.argument_bytes,
                              "functor.arguments");
  Functor functor{.shape = dims_of(given.shape, given.rank, "functor.shape"),
                  .dtype = static_cast<DType>(given.dtype),
                  .width = given.width != 0 ? given.width : 1,
                  .cuda = given.cuda != nullptr ? given.cuda : "",
                  .arguments = {bytes.begin(), bytes.end()},
                  .shared_bytes = given.shared_bytes};
  functor.cpu_with_arguments = given.cpu;
  return functor;
}

}  // namespace

tenfold_status current_status() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return report(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return report(Code::out_of_memory, "no host memory is left");
  } catch (const std::exception& error) {
    return report(Code::internal, error.what());
  } catch (...) {
    return report(Code::internal, "a callback threw an exception");
  }
}

Dims dims_of(const std::int64_t* values, std::int32_t count, std::string_view what) {
  return array_of(values, count, what);
}

View view_of(const tenfold_view* view, std::string_view what) {
  const tenfold_view given = read(view, what);
  return {given.data,
          static_cast<DType>(given.dtype),
          dims_of(given.shape, given.rank, "a view's shape"),
          dims_of(given.strides, given.strides != nullptr ? given.rank : 0, "a view's strides"),
          {static_cast<Device::Kind>(given.device_kind), given.device_index},
          {given.buffer, given.buffer_bytes},
          given.coefficient_stride != 0 ? given.coefficient_stride : 1};
}

Scalar scalar_of(const tenfold_scalar& scalar) {
  switch (scalar.kind) {
    case TENFOLD_REAL:
      return scalar.real;
    case TENFOLD_COMPLEX:
      return std::complex(scalar.real, scalar.imag);
    case TENFOLD_INTEGER:
      return scalar.integer;
    case TENFOLD_UNSIGNED:
      return static_cast<std::uint64_t>(scalar.integer);
    case TENFOLD_WORDS:
      return {static_cast<DType>(scalar.field), std::to_array(scalar.words)};
    default:
      fail(Code::invalid_argument, "a scalar's kind is ", scalar.kind, "; expected 0 to ",
           TENFOLD_WORDS);
  }
}

Options options_of(const tenfold_options* options) {
  const tenfold_options given = read_options(options);
  Options result{.mode = static_cast<Mode>(given.mode),
                 .skip_nan = given.skip_nan != 0,
                 .correction = given.correction,
                 .op_a = static_cast<Fn>(given.op_a),
                 .op_c = static_cast<Fn>(given.op_c),
                 .alignment = given.alignment,
                 .blocks = given.blocks,
                 .stream = given.stream,
                 .workspace = {static_cast<std::byte*>(given.workspace), given.workspace_bytes},
                 .check_indices = given.check_indices != 0};
  if (given.workspace_limit != nullptr) result.workspace_limit = *given.workspace_limit;
  if (given.where != nullptr) result.where = view_of(given.where, "where");
  if (given.weights != nullptr) result.weights = view_of(given.weights, "weights");
  if (given.addend != nullptr) result.addend = view_of(given.addend, "addend");
  if (given.initial != nullptr) result.initial = scalar_of(*given.initial);
  if (given.alpha != nullptr) result.alpha = scalar_of(*given.alpha);
  if (given.beta != nullptr) result.beta = scalar_of(*given.beta);
  if (given.compute != nullptr) result.compute = static_cast<DType>(*given.compute);
  if (given.ord != nullptr) result.ord = *given.ord;
  for (const tenfold_scalar& parameter :
       array_of(given.parameters, given.parameter_count, "parameters")) {
    result.parameters.push_back(scalar_of(parameter));
  }
  return result;
}

std::vector<Expr> expressions_of(const tenfold_expr* const* list, std::size_t count,
                                 std::string_view what) {
  std::vector<Expr> values;
  for (const tenfold_expr* expr : array_of(list, count, what))
    values.push_back(required(expr, join("an entry of ", what)).value);
  return values;
}

Problem problem_of(const tenfold_problem* problem) {
  const tenfold_problem given = read(problem, "problem");
  Problem result{.op = static_cast<Op>(given.op),
                 .axes = dims_of(given.axes, given.axis_count, "axes")};
  for (const tenfold_view* view : array_of(given.inputs, given.input_count, "inputs"))
    result.inputs.push_back(view_of(view, "an input"));
  for (const tenfold_view* view : array_of(given.outputs, given.output_count, "outputs"))
    result.outputs.push_back(view_of(view, "an output"));
  result.map = expressions_of(given.map, given.map_count, "map");
  if (given.functor != nullptr) result.functor = functor_of(read(given.functor, "functor"));
  return result;
}

}  // namespace tenfold::c

const char* tenfold_last_error() { return tenfold::c::message.data(); }
