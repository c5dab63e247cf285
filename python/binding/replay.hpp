// Repeats the work of a handler of PyTorch's operators without its Python, which would take longer
// than a small call itself.
#pragma once

#include "api/engine.hpp"
#include "convert.hpp"

namespace tenfold::python {

/// `handler(mode, *arguments, **keywords)`.
nb::object call_handler(nb::handle handler, nb::handle mode, const nb::tuple& arguments,
                        const nb::dict& keywords);

/// Tells the handler that this thread is in, if any, of a run that has made these results.
void record_run(const Problem& problem, const std::shared_ptr<const Prepared>& prepared,
                std::span<const nb::object> results);

}  // namespace tenfold::python
