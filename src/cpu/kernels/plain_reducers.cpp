// The reducers that are compiled once, for the baseline instruction set.
#include "cpu/kernels/targets.hpp"

#include "cpu/kernels/reducer_loops-inl.hpp"

namespace tenfold::cpu {

ReducerLoops plain_loops(const ReducerInfo& reducer) {
  using namespace math;
#define TENFOLD_X(R) \
  if (reducer.name == #R) return HWY_NAMESPACE::reducer_loops<R, false>();
  TENFOLD_PLAIN_REDUCERS(TENFOLD_X)
#undef TENFOLD_X
  return {};
}

}  // namespace tenfold::cpu
