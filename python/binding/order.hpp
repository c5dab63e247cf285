// The requests of selection and scans, which `tenfold._order` makes.
#pragma once

#include "request.hpp"

namespace tenfold::python {

/// Completes a problem that has the request's arrays, and returns the shape of its results. Returns
/// nothing, having done nothing, for any other request.
std::optional<Dims> set_order(const Request& request, Problem& problem);

}  // namespace tenfold::python
