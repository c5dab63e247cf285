// The start of a program: a problem's operands and expressions become the elements that its
// operation sees.
#pragma once

#include "plan/program.hpp"

namespace tenfold {

/// Adds the inputs and the map, or the functor, to `program`. Returns a value for each expression.
std::vector<Value> load_elements(const Problem& problem, Program& program);
Value load_operand(const Operand& operand, Program& program);

}  // namespace tenfold
