#include "api/accumulator.hpp"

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

void update(Accumulator& self, nb::handle sources, nb::handle offset, nb::handle where,
            nb::handle stream) {
  std::vector<ConstView> inputs;
  for (const nb::handle source : sources) inputs.push_back(view_of(source, false));
  ChunkOptions options{.offset = optional_dims(offset, "offset"),
                       .stream = stream_of(stream, sources[0], inputs[0].device)};
  if (!where.is_none()) options.where = view_of(where, false);
  const Unlocked unlocked;
  self.update(inputs, options);
}

void update_by_key(Accumulator& self, nb::handle x, nb::handle keys, int axis, i64 size, i64 offset,
                   nb::handle where) {
  ChunkOptions options;
  if (!where.is_none()) options.where = view_of(where, false);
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

/// Copies the states to bytes on their own device, for a collective that keeps them there.
void export_states(const Accumulator& self, nb::handle source) {
  const View view = view_of(source, true);
  void* const stream = current_stream(source, view.device);
  const Levels& levels = self.impl().levels;
  const std::size_t bytes = self.impl().progress.state_bytes();
  if (view.device != levels.device() ||
      static_cast<std::size_t>(element_count(view.shape, "out")) != bytes) {
    fail(Code::invalid_argument, "out is ", view.shape, " on ", view.device, "; expected ", bytes,
         " bytes on ", levels.device());
  }
  const StateBuffer& states = levels.total(stream);
  if (const auto& buffer = states.on_device()) {
    buffer->copy_to(view.data, stream);
  } else {
    std::ranges::copy(states.bytes(), static_cast<std::byte*>(view.data));
  }
}

void merge_states(Accumulator& self, const nb::bytes& header, nb::handle source) {
  Progress other{};
  load(from_python(header), other);
  const View view = view_of(source, false);
  const std::size_t bytes = other.state_bytes();
  if (static_cast<std::size_t>(element_count(view.shape, "states")) != bytes)
    fail(Code::invalid_state, "states has shape ", view.shape, "; expected ", bytes, " bytes");
  const Levels::Level level{{view.device, {static_cast<std::byte*>(view.data), bytes}}, 1};
  self.impl().merge(other, {&level, 1}, current_stream(source, view.device));
}

}  // namespace

void bind_accumulator(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<Accumulator>(module, "Accumulator")
      .def("__init__", construct, any, any, any, any, any, any, any, any)
      .def("update", update, any, any, any, any)
      .def("update_by_key", update_by_key, any, any, any, any, any, any)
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
      .def("header",
           [](const Accumulator& self) { return to_python(save(self.impl().progress, {})); })
      .def("state_bytes",
           [](const Accumulator& self) {
             const Progress& progress = self.impl().progress;
             return progress.started() ? progress.state_bytes() : 0;
           })
      .def("export_states", export_states)
      .def("merge_states", merge_states);
}

}  // namespace tenfold::python
