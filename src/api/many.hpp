// The plan of `reduce_many`, which is made of other plans: one for the dense arrays of each type,
// which a table then lists, and an ordinary one for each other array.
#pragma once

#include "api/engine.hpp"

namespace tenfold {

/// Sets the device, the program, the layouts and the executor.
void plan_many(const Problem& problem, std::string_view architecture, Prepared& prepared);

}  // namespace tenfold
