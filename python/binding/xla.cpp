#include "xla.hpp"

#include <xla/ffi/api/c_api.h>

#include <map>
#include <mutex>

#include "api/call.hpp"
#include "base/checksum.hpp"
#include "base/error.hpp"
#include "bindings.hpp"

namespace tenfold::python {
namespace {

/// A placeholder's address is its place plus one, shifted so far, plus any offset in the buffer.
constexpr int kPlaceShift = 47;

template <class Visit>
void for_each_view(Problem& problem, Visit visit) {
  for (ConstView& input : problem.inputs) visit(input);
  for (View& output : problem.outputs) visit(output);
  if (problem.options.where) visit(*problem.options.where);
  if (problem.options.weights) visit(*problem.options.weights);
  if (problem.grouping && problem.grouping->kind < Problem::Grouping::Kind::arrays)
    visit(problem.grouping->indices);
}

/// Nothing leaves it, since a compiled program may be run at any later time.
struct Table {
  std::mutex mutex;
  std::map<u64, Problem> problems;
};
Table& table() {
  static auto& instance = *new Table;  // XLA's threads may outlive the process's destructors.
  return instance;
}

Problem staged(u64 key) {
  const std::scoped_lock lock(table().mutex);
  const auto found = table().problems.find(key);
  if (found == table().problems.end()) {
    fail(Code::invalid_state, "an XLA program has a call with key ", key,
         "; expected one that this process has traced");
  }
  return found->second;
}

/// Calls one of the functions that tell a handler about its context.
template <class Arguments>
Arguments ask(const XLA_FFI_CallFrame& frame, XLA_FFI_Error* (*function)(Arguments*)) {
  Arguments arguments{};
  arguments.struct_size = sizeof arguments;
  arguments.ctx = frame.ctx;
  if (function(&arguments) != nullptr)
    fail(Code::unavailable, "XLA gives no CUDA stream or device");
  return arguments;
}

void run(const XLA_FFI_CallFrame& frame, Device::Kind kind) {
  const auto* const key = static_cast<const XLA_FFI_Scalar*>(frame.attrs.attrs[0]);
  Problem problem = staged(*static_cast<const u64*>(key->value));
  Device device;
  if (kind == Device::Kind::cuda) {
    device = Device::cuda(ask(frame, frame.api->XLA_FFI_DeviceOrdinal_Get).device_ordinal);
    problem.options.stream = ask(frame, frame.api->XLA_FFI_Stream_Get).stream;
  }
  for_each_view(problem, [&](auto& view) {
    const auto address = reinterpret_cast<i64>(+view.data);
    const i64 place = (address >> kPlaceShift) - 1;
    const i64 arguments = frame.args.size;
    const auto* const buffer = static_cast<const XLA_FFI_Buffer*>(
        place < arguments ? frame.args.args[place] : frame.rets.rets[place - arguments]);
    view.data = static_cast<void*>(static_cast<char*>(buffer->data) +
                                   (address & ((i64{1} << kPlaceShift) - 1)));
    view.device = device;
  });
  execute(*prepare(problem), problem, nullptr, Addresses::trusted);
}

/// It uses only what every version of the interface has, so it claims the runtime's where that is
/// older than the header's.
void describe_handler(const XLA_FFI_CallFrame& frame) {
  XLA_FFI_Metadata& metadata =
      *reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame.extension_start)->metadata;
  metadata.api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR,
                          std::min(XLA_FFI_API_MINOR, frame.api->api_version.minor_version)};
  metadata.traits = 0;
  metadata.state_type_id = XLA_FFI_UNKNOWN_TYPE_ID;
}

template <Device::Kind kKind>
XLA_FFI_Error* handle(XLA_FFI_CallFrame* frame) try {
  const bool asks = frame->extension_start != nullptr &&
                    frame->extension_start->type == XLA_FFI_Extension_Metadata;
  asks ? describe_handler(*frame) : run(*frame, kKind);
  return nullptr;
} catch (const std::exception& error) {
  const auto* const ours = dynamic_cast<const Error*>(&error);
  const bool is_refusal = ours != nullptr && ours->code() == Code::invalid_argument;
  XLA_FFI_Error_Create_Args arguments{
      XLA_FFI_Error_Create_Args_STRUCT_SIZE, nullptr, error.what(),
      is_refusal ? XLA_FFI_Error_Code_INVALID_ARGUMENT : XLA_FFI_Error_Code_INTERNAL};
  return frame->api->XLA_FFI_Error_Create(&arguments);
}

}  // namespace

View placeholder(nb::handle source) {
  const auto place = nb::cast<u64>(source[0]) + 1;
  if (place >> (63 - kPlaceShift) != 0)
    fail(Code::limit_exceeded, "a traced call has ", place, " arrays; expected under 65,536");
  return {.data = std::bit_cast<void*>(place << kPlaceShift),
          .dtype = static_cast<DType>(nb::cast<int>(source[2])),
          .shape = dims_of(source[1], "shape")};
}

/// The key follows from all that the call means, so a program from JAX's persistent cache finds the
/// problem that its tracing has just staged.
u64 stage(const Problem& problem, const Prepared& prepared) {
  std::string meaning = key_of(problem);
  const auto add = [&](const auto&... values) {
    (meaning.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  };
  const FlatExpr map(problem.map);
  Bindings bindings;
  bind_scalars(prepared, {problem, &map, {}, {}}, bindings);
  for (std::size_t i = 0; i < prepared.program.scalars.size(); ++i) add(bindings.scalars[i]);
  add(bindings.ord, bindings.correction, bindings.initial, problem.options.check_indices,
      problem.labels.has_value());
  Problem kept = problem;
  for_each_view(kept, [&](const auto& view) { add(+view.data); });

  const u64 key = checksum(std::as_bytes(std::span(meaning))) >> 1;  // JAX wants it to fit an i64.
  const std::scoped_lock lock(table().mutex);
  table().problems.try_emplace(key, std::move(kept));
  return key;
}

void bind_xla(nb::module_& module) {
  module.attr("XLA_HANDLERS") = nb::dict();
  module.attr("XLA_HANDLERS")["cpu"] =
      nb::capsule(reinterpret_cast<void*>(handle<Device::Kind::cpu>));
  module.attr("XLA_HANDLERS")["CUDA"] =
      nb::capsule(reinterpret_cast<void*>(handle<Device::Kind::cuda>));
}

}  // namespace tenfold::python
