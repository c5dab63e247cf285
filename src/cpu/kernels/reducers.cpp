// Finds a reducer's loops, and holds those that are compiled once, for the baseline instruction
// set.
#include "cpu/kernels/targets.hpp"

#include "cpu/kernels/reducer_loops-inl.hpp"

namespace tenfold::cpu {

/// Each is empty where another list of the catalogue has the reducer.
ReducerLoops loops_of_sums(std::string_view name);
ReducerLoops loops_of_extremes(std::string_view name);
ReducerLoops loops_of_statistics(std::string_view name);

ReducerLoops loops_of(const ReducerInfo& reducer) {
  for (const auto find : {loops_of_sums, loops_of_extremes, loops_of_statistics}) {
    if (ReducerLoops loops = find(reducer.name); loops.fold != nullptr) return loops;
  }
  using namespace math;
#define TENFOLD_X(R) \
  if (reducer.name == #R) return HWY_NAMESPACE::reducer_loops<R, false>();
  TENFOLD_PLAIN_REDUCERS(TENFOLD_X)
#undef TENFOLD_X
  return {};
}

}  // namespace tenfold::cpu
