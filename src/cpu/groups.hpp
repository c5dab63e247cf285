// The CPU back end for segments, keys and tables of arrays.
#pragma once

#include "plan/executor.hpp"

namespace tenfold::cpu {

std::unique_ptr<const Executor> make_group_executor(const Request& request, const Program& program);

}  // namespace tenfold::cpu
