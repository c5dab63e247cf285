// A phase over segments, whose work is divided by elements.
#pragma once

#include <set>

#include "cpu/segment_folder.hpp"

namespace tenfold::cpu {

/// Reduces the segments in `only`, or all if it is null. Returns those that it left undecided.
std::set<i64> run_segments(const SegmentSchedule& schedule, const Frame& frame,
                           const Segments& segments, const std::set<i64>* only);

}  // namespace tenfold::cpu
