// Cuts leaves into what a fold loop takes at once: runs of like groups of lanes.
#pragma once

#include "cpu/kernels.hpp"

namespace tenfold::cpu {

/// Something of a run's first group, and what each further group adds to it.
template <class T>
struct Stepping {
  T first;
  i64 step;
};

/// Groups whose every lane may be read. Lanes past the end of a row fold whatever follows in
/// memory, and their states are overwritten or dropped.
struct LaneRun {
  i64 groups;
  Stepping<const char*> top;
  i64 stride;      ///< From one slot's values to the next's.
  int whole;       ///< Slots that every lane has.
  int last_width;  ///< Lanes that have one more, which is `last` bytes from the top.
  i64 last;
  Stepping<i64> ahead;  ///< This and the next two are for a `Lookout`.
  i64 ahead_stride;
  bool woven;
  Stepping<const math::u8*> keep;
  Stepping<i64> state;
  Stepping<i64> index;
  Stepping<const i64*> index_per_lane;
};
using RunLoop = void (*)(const LaneRun& run, const Leaves& leaves,
                         const math::Arguments& arguments);

/// `loop` takes `lanes` values at once.
void fold_in_runs(const Leaves& leaves, const math::Arguments& arguments, RunLoop loop, int lanes);

}  // namespace tenfold::cpu
