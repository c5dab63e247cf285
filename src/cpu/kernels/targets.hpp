// Limits Highway to the instruction sets that are worth their build time. Include it first.
#pragma once

#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR))
#endif
