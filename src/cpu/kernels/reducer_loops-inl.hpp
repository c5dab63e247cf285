// All the loops of one reducer.
#if defined(TENFOLD_REDUCER_LOOPS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENFOLD_REDUCER_LOOPS_INL
#undef TENFOLD_REDUCER_LOOPS_INL
#else
#define TENFOLD_REDUCER_LOOPS_INL
#endif

#include <hwy/highway.h>

#include "cpu/kernels/fold_loops-inl.hpp"
#include "cpu/kernels/state_loops-inl.hpp"
#include "math/reducers.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenfold::cpu::HWY_NAMESPACE {

/// `kVectorises` is false for reducers that would gain nothing from lanes.
template <class R, bool kVectorises>
ReducerLoops reducer_loops() {
  using Fold = FoldLoops<R, kVectorises>;
  using Rest = StateLoops<R, kVectorises>;
  ReducerLoops loops{Fold::fold, Rest::halve,  Rest::clear,   Rest::shift,    Rest::finish,
                     {},         Fold::kLanes, Fold::kWidens, Fold::kSkipsNan};
  typename R::State any;
  Rest::States::for_each_plane(any, [&](const auto& member, int offset) {
    loops.members.push_back({offset, sizeof member});
  });
  return loops;
}

}  // namespace tenfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

/// The x86 baseline serves only old processors, so it takes the form that compiles quickly.
#define TENFOLD_LOOPS_IF_NAMED(R) \
  if (name == #R) return reducer_loops<R, HWY_TARGET != HWY_SSE2>();
#define TENFOLD_FIND_LOOPS(function, LIST)       \
  namespace tenfold::cpu::HWY_NAMESPACE {        \
  ReducerLoops function(std::string_view name) { \
    LIST(TENFOLD_LOOPS_IF_NAMED)                 \
    return {};                                   \
  }                                              \
  }

#endif
