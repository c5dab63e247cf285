// Schedules several phases for one kernel, whose blocks each take the same rows in all of them.
// Every phase keeps its tree, and so its bits.
#pragma once

#include "cuda/schedule.hpp"
#include "plan/totals.hpp"

namespace tenfold::cuda {

struct Fusion {
  /// Of the program's first phases, or none. The first has the kernel's shared memory.
  std::vector<Schedule> schedules{};
  i64 fed_bytes = 0;                       ///< What the program then needs of device memory.
  std::optional<SumOfSets> sum_of_sets{};  ///< Stands for the one phase that is left.
};

Fusion fuse_phases(const Request& request, const Program& program, std::span<const Layout> layouts,
                   const Card& card, bool aligned);

}  // namespace tenfold::cuda
