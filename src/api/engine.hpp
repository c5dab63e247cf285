// Joins the planner to the back ends: one cached, immutable result for each distinct problem.
#pragma once

#include "plan/executor.hpp"
#include "plan/view.hpp"

namespace tenfold {

/// All that follows from a problem's structure. It holds no address and no scalar's value.
struct Prepared {
  Device device;
  Program program;
  Layout layout;
  std::vector<Footprint> inputs;
  std::vector<Footprint> outputs;
  Footprint where;
  Footprint addend;
  std::unique_ptr<const Executor> executor;  ///< Refers to `program` and `layout`.
};

/// `dtypes` are the result types of a problem that has no outputs because it keeps its states.
std::shared_ptr<const Prepared> prepare(const Problem& problem, std::string_view architecture = {},
                                        const Carry* carry = nullptr,
                                        std::span<const DType> dtypes = {});

}  // namespace tenfold
