// The reducers that are compiled for every instruction set.
#include "cpu/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/vector_reducers.cpp"
#include <hwy/foreach_target.h>

#include "cpu/kernels/reducer_loops-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenfold::cpu::HWY_NAMESPACE {

void find_vector_loops(std::string_view name, ReducerLoops* loops) {
  // The x86 baseline serves only old processors, so it takes the form that compiles quickly.
#define TENFOLD_X(R) \
  if (name == #R) *loops = reducer_loops<R, HWY_TARGET != HWY_SSE2>();
  TENFOLD_VECTOR_REDUCERS(TENFOLD_X)
#undef TENFOLD_X
}

}  // namespace tenfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::cpu {

HWY_EXPORT(find_vector_loops);

ReducerLoops vector_loops(const ReducerInfo& reducer) {
  ReducerLoops loops{};
  HWY_DYNAMIC_DISPATCH(find_vector_loops)(reducer.name, &loops);
  return loops;
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets())
    names.emplace_back(hwy::TargetName(target));
  return names;
}

void choose_instruction_set(std::string_view name) {
  hwy::SetSupportedTargetsForTest(0);
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (name == hwy::TargetName(target)) hwy::SetSupportedTargetsForTest(target);
  }
}

}  // namespace tenfold::cpu
#endif
