// The parts of the extension module `tenfold._core`. The package's own code is its only caller.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "api/engine.hpp"
#include "convert.hpp"
#include "gil.hpp"

namespace tenfold::python {

void bind_expressions(nb::module_& module);
void bind_reduce(nb::module_& module);
void bind_accumulator(nb::module_& module);
void bind_takeover(nb::module_& module);
void bind_xla(nb::module_& module);

/// Calls `run` without the GIL, unless it is CPU work that takes less time than to hand that over.
template <class Run>
void unlocked_if_long(const Prepared& prepared, Run run) {
  constexpr i64 kElementsWorthUnlocking = 1 << 15;
  const Layout& layout = prepared.layouts[0];
  std::optional<Unlocked> unlocked;
  if (prepared.device.kind == Device::Kind::cuda ||
      layout.count * layout.outputs >= kElementsWorthUnlocking)
    unlocked.emplace();
  run();
}

/// An integer, or None for the stream that the library of `source` is using.
inline void* stream_of(nb::handle stream, nb::handle source, Device device) {
  return stream.is_none() ? current_stream(source, device) : PyLong_AsVoidPtr(stream.ptr());
}

}  // namespace tenfold::python
