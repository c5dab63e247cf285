#include "api/accumulator.hpp"

#include <nanobind/stl/array.h>

#include <cstring>

#include "base/error.hpp"
#include "bindings.hpp"
#include "plan/view.hpp"
#include "request.hpp"

namespace tenfold::python {
namespace {

nb::bytes to_python(std::span<const std::byte> bytes) {
  return nb::bytes(bytes.data(), bytes.size());
}
std::span<const std::byte> from_python(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

std::optional<Dims> optional_dims(nb::handle value, std::string_view what) {
  return value.is_none() ? std::nullopt : std::optional(dims_of(value, what));
}

void construct(Accumulator* self, int op, nb::handle axis, bool exact, std::optional<int> dtype,
               nb::handle initial, bool skip_nan, nb::handle parameter, nb::handle extents) {
  AccumulatorOptions options{
      .mode = exact ? Mode::exact : Mode::deterministic,
      .dtype = dtype ? std::optional(static_cast<DType>(*dtype)) : std::nullopt,
      .initial = initial.is_none() ? std::nullopt : std::optional(scalar_of(initial, "initial")),
      .skip_nan = skip_nan,
      .extents = optional_dims(extents, "extents").value_or(Dims{})};
  set_parameter(static_cast<Op>(op), parameter, options);
  new (self) Accumulator(static_cast<Op>(op), optional_dims(axis, "axis"), options);
}

std::optional<ConstView> optional_view(nb::handle source) {
  return source.is_none() ? std::nullopt : std::optional<ConstView>(view_of(source, false));
}

void update(Accumulator& self, nb::handle sources, nb::handle offset, nb::handle where,
            nb::handle weights, nb::handle stream) {
  std::vector<ConstView> inputs;
  for (const nb::handle source : sources) inputs.push_back(view_of(source, false));
  const ChunkOptions options{.offset = optional_dims(offset, "offset"),
                             .where = optional_view(where),
                             .stream = stream_of(stream, sources[0], inputs[0].device),
                             .weights = optional_view(weights)};
  const Unlocked unlocked;
  self.update(inputs, options);
}

void update_by_key(Accumulator& self, nb::handle x, nb::handle keys, int axis, i64 size, i64 offset,
                   nb::handle where, nb::handle weights) {
  const ChunkOptions options{.where = optional_view(where), .weights = optional_view(weights)};
  const View chunk = view_of(x, false);
  const Problem::Grouping grouping{Problem::Grouping::Kind::keys, view_of(keys, false), size};
  const Unlocked unlocked;
  self.impl().update_groups(chunk, axis, grouping, offset, options);
}

std::vector<nb::object> result(const Accumulator& self, bool keepdims, nb::handle allocate,
                               std::uintptr_t stream) {
  Results results = Results::from(allocate);
  std::vector<View> outputs;
  for (const DType dtype : self.result_types())
    outputs.push_back(results.add(self.result_shape(keepdims), dtype));
  self.result(outputs, std::bit_cast<void*>(stream));
  return results.take();
}

/// Gives it a chunk of no elements and one output. `types` has those of the two inputs, the weights
/// and the mask, where there are any.
void start(Accumulator& self, const std::array<std::optional<int>, 4>& types) {
  std::array<std::optional<ConstView>, 4> views;
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (const auto& type = types[i])
      views[i] = {.dtype = static_cast<DType>(*type), .shape = {0, 1}};
  }
  const auto& [x, y, weights, where] = views;
  std::vector inputs{x.value()};
  if (y) inputs.push_back(*y);
  self.update(inputs, {.where = where, .weights = weights});
}

std::span<std::byte> bytes_of(const View& view) {
  return {static_cast<std::byte*>(view.data),
          element_count(view.shape, "a buffer") * size_of(view.dtype)};
}

/// Copies the states to a buffer on their own device, or on the CPU.
void export_states(const Accumulator& self, nb::handle buffer) {
  const View view = view_of(buffer, true);
  const Levels& levels = self.impl().levels;
  void* const stream = current_stream(buffer, view.device);
  const StateBuffer states = levels.total(stream).to(view.device, stream);
  if (states.bytes().size() != bytes_of(view).size())
    fail(Code::internal, "states of ", states.bytes().size(), " bytes do not fit ", view.shape);
  if (const auto& on_device = states.on_device()) {
    on_device->copy_to(view.data, stream);
  } else {
    std::copy_n(states.bytes().data(), states.bytes().size(), bytes_of(view).data());
  }
}

/// Takes in states like `model`'s, each of which stands for `rows` more places along the one axis.
void merge_states(Accumulator& self, const Accumulator& model, nb::handle buffer, i64 rows) {
  const View view = view_of(buffer, false);
  Progress other = model.impl().progress;
  other.shape = {rows, std::ssize(bytes_of(view)) / other.reducer().state_size};
  other.length = rows;
  other.has_elements = rows != 0;
  const Levels::Level level{{view.device, bytes_of(view)}, 1};
  self.impl().merge(other, {&level, 1}, current_stream(buffer, view.device));
}

/// Copies a buffer into a contiguous array, from byte `offset` on. It waits unless both are on a
/// GPU.
void copy(nb::handle buffer, nb::handle array, std::size_t offset, std::uintptr_t stream) {
  const View from = view_of(buffer, false);
  const View to = view_of(array, true);
  const std::span<const std::byte> bytes = bytes_of(from);
  if (offset + bytes.size() > bytes_of(to).size())
    fail(Code::internal, bytes.size(), " bytes at ", offset, " do not fit ", to.shape);
  if (bytes.empty()) return;
  std::byte* const first = &bytes_of(to)[offset];
  const Unlocked unlocked;
  if (to.device.kind == Device::Kind::cpu)
    return void(std::memcpy(first, bytes.data(), bytes.size()));
  auto* const queue = std::bit_cast<void*>(stream);
  const cuda::Context::Current current(cuda::Context::of(to.device.index), queue);
  cuda::check(cuda::driver().cuMemcpyAsync(first, bytes.data(), bytes.size(), queue), "copying");
  if (from.device != to.device) cuda::check(cuda::driver().cuStreamSynchronize(queue), "copying");
}

}  // namespace

void bind_accumulator(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<Accumulator>(module, "Accumulator")
      .def("__init__", construct, any, any, any, any, any, any, any, any)
      .def("update", update, any, any, any, any, any)
      .def("update_by_key", update_by_key, any, any, any, any, any, any, any)
      .def("merge", [](Accumulator& self, const Accumulator& other,
                       std::uintptr_t stream) { self.merge(other, std::bit_cast<void*>(stream)); })
      .def("result", result, any, any, any)
      .def("save", [](const Accumulator& self) { return to_python(self.save()); })
      .def_static("load",
                  [](const nb::bytes& bytes) { return Accumulator::load(from_python(bytes)); })
      .def("lacks_elements",
           [](const Accumulator& self) {
             const Progress& progress = self.impl().progress;
             return info(progress.op).lacks_identity() && !progress.has_elements &&
                    !progress.options.initial;
           })
      .def("start", start)
      .def("settings",
           [](const Accumulator& self) {
             const AccumulatorOptions& options = self.impl().progress.options;
             return nb::make_tuple(options.skip_nan, options.correction, options.ord);
           })
      .def("result_types",
           [](const Accumulator& self) {
             nb::list codes;
             for (const DType dtype : self.result_types()) codes.append(static_cast<int>(dtype));
             return codes;
           })
      .def("state_size",
           [](const Accumulator& self) { return self.impl().progress.reducer().state_size; })
      .def("export_states", export_states)
      .def("merge_states", merge_states);
  module.def("copy", copy);
}

}  // namespace tenfold::python
