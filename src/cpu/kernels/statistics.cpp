// Products, moments, norms and logsumexp, for every instruction set.
#include "cpu/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/statistics.cpp"
#include <hwy/foreach_target.h>

#include "cpu/kernels/reducer_loops-inl.hpp"

TENFOLD_FIND_LOOPS(find_in_statistics, TENFOLD_STATISTICS)

#if HWY_ONCE
namespace tenfold::cpu {

ReducerLoops loops_of_statistics(std::string_view name) {
  return TENFOLD_DISPATCH(find_in_statistics)(name);
}

}  // namespace tenfold::cpu
#endif
