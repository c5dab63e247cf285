// The instructions that a GPU's arithmetic has and a CPU's lacks. The tests' emulator defines the
// same names, and so takes every branch that a GPU takes.
#pragma once

#include "math/basics.hpp"

namespace tenfold::math {

#if defined(__CUDA_ARCH__) || defined(TENFOLD_EMULATED)
inline constexpr bool kOnGpu = true;
#else
inline constexpr bool kOnGpu = false;
#endif
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
inline constexpr bool kFromSm80 = false;
#else
inline constexpr bool kFromSm80 = kOnGpu;
#endif
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
inline constexpr bool kFromSm90 = false;
#else
inline constexpr bool kFromSm90 = kOnGpu;
#endif

namespace gpu {

f32 widen_f16(u16 code);
f64 add_up(f64 a, f64 b);
f64 add_down(f64 a, f64 b);
f32 exp(f32 x);
/// `sum + term` if `adds`, in one instruction. Compilers would select between the two sums.
i32 add_if(i32 sum, i32 term, bool adds);
/// The place of the lowest bit that is set, or -1.
i32 first_bit(i32 word);
/// Within 2 ulps, and 0 in place of a subnormal.
f32 rough_exp2(f32 x);
/// 1 / x and 1 / sqrt(x), to 20 bits. A subnormal counts as 0.
f64 rough_reciprocal(f64 x);
f64 rough_inverse_root(f64 x);

// From sm_80 on. For any NaN, each gives the one with all bits set but the sign.
u16 narrow_to_f16(f32 x);
u16 narrow_to_bf16(f32 x);
f32 max(f32 a, f32 b);
f32 min(f32 a, f32 b);

// From sm_90 on.
u32 e4m3s_to_f16s(u16 codes);
u16 narrow_to_f16(f64 x);
u16 narrow_to_bf16(f64 x);
u32 narrow_to_f16(f32 low, f32 high);
u32 narrow_to_bf16(f32 low, f32 high);
/// Takes each half as a signed number.
u32 min_of_halves(u32 a, u32 b);

#ifdef __CUDA_ARCH__
TENFOLD_INLINE f32 widen_f16(u16 code) {
  f32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(code));
  return wide;
}
TENFOLD_INLINE f64 add_up(f64 a, f64 b) { return __dadd_ru(a, b); }
TENFOLD_INLINE f64 add_down(f64 a, f64 b) { return __dadd_rd(a, b); }
TENFOLD_INLINE f32 exp(f32 x) { return ::expf(x); }
TENFOLD_INLINE i32 add_if(i32 sum, i32 term, bool adds) {
  asm("{.reg .pred p; setp.ne.b32 p, %2, 0; @p add.s32 %0, %0, %1;}"
      : "+r"(sum)
      : "r"(term), "r"(int{adds}));
  return sum;
}
TENFOLD_INLINE i32 first_bit(i32 word) { return __ffs(word) - 1; }
TENFOLD_INLINE f32 rough_exp2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
TENFOLD_INLINE f64 rough_reciprocal(f64 x) {
  asm("rcp.approx.ftz.f64 %0, %0;" : "+d"(x));
  return x;
}
TENFOLD_INLINE f64 rough_inverse_root(f64 x) {
  asm("rsqrt.approx.ftz.f64 %0, %0;" : "+d"(x));
  return x;
}
TENFOLD_INLINE u16 narrow_to_f16(f32 x) {
  u16 code;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(x));
  return code;
}
TENFOLD_INLINE u16 narrow_to_bf16(f32 x) {
  u16 code;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(code) : "f"(x));
  return code;
}
TENFOLD_INLINE f32 max(f32 a, f32 b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
TENFOLD_INLINE f32 min(f32 a, f32 b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
TENFOLD_INLINE u32 e4m3s_to_f16s(u16 codes) {
  u32 pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(codes));
  return pair;
}
TENFOLD_INLINE u16 narrow_to_f16(f64 x) {
  u16 code;
  asm("cvt.rn.f16.f64 %0, %1;" : "=h"(code) : "d"(x));
  return code;
}
TENFOLD_INLINE u16 narrow_to_bf16(f64 x) {
  u16 code;
  asm("cvt.rn.bf16.f64 %0, %1;" : "=h"(code) : "d"(x));
  return code;
}
TENFOLD_INLINE u32 narrow_to_f16(f32 low, f32 high) {
  u32 codes;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(codes) : "f"(high), "f"(low));
  return codes;
}
TENFOLD_INLINE u32 narrow_to_bf16(f32 low, f32 high) {
  u32 codes;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(codes) : "f"(high), "f"(low));
  return codes;
}
TENFOLD_INLINE u32 min_of_halves(u32 a, u32 b) {
  asm("min.s16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}
#endif

}  // namespace gpu
}  // namespace tenfold::math
