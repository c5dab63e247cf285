// Runs selection and scans on the CPU.
#pragma once

#include "plan/executor.hpp"

namespace tenfold::cpu {

std::unique_ptr<const Executor> make_scan(const Request& request, const Program& program);
std::unique_ptr<const Executor> make_top_k(const Request& request, const Program& program);
std::unique_ptr<const Executor> make_quantiles(const Request& request, const Program& program);

inline std::unique_ptr<const Executor> make_order_executor(const Request& request,
                                                           const Program& program) {
  const auto kind = static_cast<int>(request.problem.ordering.value().kind);
  return std::array{make_scan, make_top_k, make_quantiles}[kind](request, program);
}

}  // namespace tenfold::cpu
