// Sums by key in bins, of which each thread has its own. See math/bins.hpp.
#pragma once

#include "cpu/segment_schedule.hpp"

namespace tenfold::cpu {

/// Throws for a bad key, before it writes.
void run_bins(const SegmentSchedule& schedule, const Frame& frame, math::Indices keys);

}  // namespace tenfold::cpu
