// The end of a program: the reducer's results become the values that the outputs receive.
#pragma once

#include "plan/program.hpp"
#include "plan/recipe.hpp"

namespace tenfold {

/// Adds the targets and `Program::finish`, for a reduction of elements of type `element`.
void add_outputs(const Request& request, const Recipe& recipe, DType element, Program& program);

}  // namespace tenfold
