// Calls that JAX traces. Their problems wait in a table until XLA runs them, on its own buffers.
#pragma once

#include "api/engine.hpp"
#include "convert.hpp"

namespace tenfold::python {

/// The view of `[place, shape, type]`: a contiguous buffer among the arguments and then the results
/// of an XLA call. Its address is never read, and only tells the place.
View placeholder(nb::handle source);

/// Keeps a problem of placeholders, and returns the key that the handler finds it by.
std::uint64_t stage(const Problem& problem, const Prepared& prepared);

}  // namespace tenfold::python
