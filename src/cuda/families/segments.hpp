// The grids of the kernels of groups.
#pragma once

#include "cuda/kernels/group_calls.hpp"
#include "cuda/schedule.hpp"
#include "plan/groups.hpp"

namespace tenfold::cuda {

/// What a plan's phases share. `segments` lacks its addresses.
struct GroupPlan {
  const Request& request;
  const Card& card;
  const Grouping& grouping;
  kernels::Segments segments{};
  std::size_t partial_bytes = 0;  ///< Of the units of long segments.

  GroupPlan(const Request& request, const Program& program, const GroupLayout& layout,
            const Card& card);

  [[nodiscard]] Schedule schedule(const Phase& phase, const GroupLayout& layout,
                                  bool aligned) const;
  /// Of the kernel that adds the terms to their bins, or of the one that then `reads` those.
  [[nodiscard]] Schedule schedule_bins(const Phase& phase, const GroupLayout& layout,
                                       bool reads) const;

 private:
  int batch_ = 1;  ///< Leaves that a lane loads at once, where there is no line.
  int vector_ = 1;
  int slots_ = 1;  ///< The most rows in a leaf.
};

}  // namespace tenfold::cuda
