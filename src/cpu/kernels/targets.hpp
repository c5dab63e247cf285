// The instruction sets that are worth their build time, and the choice among them. Include it
// before Highway's headers.
#pragma once

#include <cstdint>
#include <type_traits>

#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR))
#endif

#include <hwy/detect_targets.h>

namespace tenfold::cpu {

/// Highway's bit for the instruction set that new plans use.
std::int64_t chosen_target();

template <class Function>
Function* dispatch(Function* baseline, std::type_identity_t<Function*> avx2,
                   std::type_identity_t<Function*> avx3) {
  const std::int64_t target = chosen_target();
  return target == HWY_AVX3 ? avx3 : target == HWY_AVX2 ? avx2 : baseline;
}

}  // namespace tenfold::cpu

/// The chosen target's copy of a function. Highway's own dispatch would be the only use of its
/// library, whose binaries need a newer libgcc than a manylinux wheel may.
#define TENFOLD_DISPATCH(function)                                                    \
  ::tenfold::cpu::dispatch(&HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), \
                           HWY_CHOOSE_AVX3(function))
