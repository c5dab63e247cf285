// Sums and means, for every instruction set.
#include "cpu/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/sums.cpp"
#include <hwy/foreach_target.h>

#include "cpu/kernels/reducer_loops-inl.hpp"

TENFOLD_FIND_LOOPS(find_in_sums, TENFOLD_SUMS)

#if HWY_ONCE
namespace tenfold::cpu {

ReducerLoops loops_of_sums(std::string_view name) { return TENFOLD_DISPATCH(find_in_sums)(name); }

}  // namespace tenfold::cpu
#endif
