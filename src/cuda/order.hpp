// Runs selection and scans on a CUDA device.
#pragma once

#include "plan/executor.hpp"

namespace tenfold::cuda {

std::unique_ptr<const tenfold::Executor> make_order_executor(const Request& request,
                                                             const Program& program,
                                                             std::string_view architecture);

}  // namespace tenfold::cuda
