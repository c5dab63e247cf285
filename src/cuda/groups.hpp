// The CUDA back end for segments, keys and tables of arrays.
#pragma once

#include "plan/executor.hpp"

namespace tenfold::cuda {

/// With an `architecture`, neither the driver nor a device is touched until it runs.
std::unique_ptr<const tenfold::Executor> make_group_executor(const Request& request,
                                                             const Program& program,
                                                             std::string_view architecture);

}  // namespace tenfold::cuda
