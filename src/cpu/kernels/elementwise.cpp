// The loops of expressions: functions and conversions, for every instruction set.
#include "cpu/kernels/targets.hpp"

#include <cstring>

#include "cpu/kernels.hpp"
#include "math/functions.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/elementwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenfold::cpu::HWY_NAMESPACE {
namespace {

template <class Function, class A, class B = void, class C = void>
void loop(char* out, const char* a, [[maybe_unused]] const char* b, [[maybe_unused]] const char* c,
          i64 count) {
#pragma GCC ivdep
  for (i64 i = 0; i < count; ++i) {
    const auto put = [&]<class T>(T value) TENFOLD_LAMBDA { reinterpret_cast<T*>(out)[i] = value; };
    const A x = reinterpret_cast<const A*>(a)[i];
    if constexpr (kSame<B, void>) {
      put(Function::call(x));
    } else if constexpr (kSame<C, void>) {
      put(Function::call(x, reinterpret_cast<const B*>(b)[i]));
    } else {
      put(Function::call(x, reinterpret_cast<const B*>(b)[i], reinterpret_cast<const C*>(c)[i]));
    }
  }
}

#define TENFOLD_X(name, arity, domain, result) \
  struct name##_function {                     \
    static constexpr Fn kFn = Fn::name;        \
    template <class... T>                      \
    TENFOLD_INLINE static auto call(T... x) {  \
      return fn::name(x...);                   \
    }                                          \
  };
TENFOLD_FUNCTIONS(TENFOLD_X)
#undef TENFOLD_X

template <class To>
struct Conversion {
  template <class From>
  TENFOLD_INLINE static To call(From x) {
    return convert<To>(x);
  }
};
struct Canonical {
  template <class T>
  TENFOLD_INLINE static T call(T x) {
    return canonical(x);
  }
};

template <class T, class To>
void widen_all(char* out, const char* in, const char* b, const char* c, i64 count) {
  constexpr int kLanes = HWY_MAX_BYTES / sizeof(i16);
  i64 i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    alignas(64) f32 wide[kLanes];
    widen<T, kLanes>(in + sizeof(T) * i, wide);
    TENFOLD_UNROLL_ANYWHERE
    for (int lane = 0; lane < kLanes; ++lane) reinterpret_cast<To*>(out)[i + lane] = wide[lane];
  }
  loop<Conversion<To>, T>(out + sizeof(To) * i, in + sizeof(T) * i, b, c, count - i);
}

/// Only AVX-512 and NEON have an instruction for it, and compilers make no vectors without.
template <class T>
void long_to_f64(char* out, const char* in, const char* b, const char* c, i64 count) {
  const hn::ScalableTag<f64> tag;
  const auto lanes = static_cast<i64>(hn::Lanes(tag));
  i64 i = 0;
  for (; i + lanes <= count; i += lanes) {
    const auto x = hn::LoadU(hn::Rebind<T, decltype(tag)>{}, reinterpret_cast<const T*>(in) + i);
    hn::StoreU(hn::ConvertTo(tag, x), tag, reinterpret_cast<f64*>(out) + i);
  }
  loop<Conversion<f64>, T>(out + sizeof(f64) * i, in + sizeof(T) * i, b, c, count - i);
}

template <class T>
constexpr const DTypeInfo& kInfo = kDTypes[static_cast<int>(kDTypeOf<T>)];

template <class Function>
ElementLoop function_loop(DType dtype, bool scales) {
  return visit(dtype, [&]<class T>(T /*tag*/) -> ElementLoop {
    constexpr FunctionInfo kFunction = kFunctions[static_cast<int>(Function::kFn)];
    constexpr bool kWorking =
        !Small<T> && (!Integer<T> || sizeof(T) == 8 || Function::kFn == Fn::multiply);
    if constexpr (!kWorking || !kFunction.takes(kInfo<T>.kind)) {
      return nullptr;
    } else if constexpr (Function::kFn == Fn::identity) {
      return loop<Canonical, T>;
    } else if constexpr (kFunction.arity == 1) {
      return loop<Function, T>;
    } else if constexpr (kFunction.arity == 3) {
      return loop<Function, b8, T, T>;
    } else if constexpr (Function::kFn == Fn::multiply && kInfo<T>.degree > 1) {
      return scales ? loop<Function, T, typename T::Prime> : loop<Function, T, T>;
    } else {
      return loop<Function, T, T>;
    }
  });
}

ElementLoop conversion_loop(DType from, DType to) {
  if (kPromotesHalves && (to == DType::float32 || to == DType::float64)) {
    const auto widening = [&]<class T>(T /*tag*/) {
      return to == DType::float32 ? widen_all<T, f32> : widen_all<T, f64>;
    };
    if (from == DType::float16) return widening(f16{});
    if (from == DType::float8_e4m3fn) return widening(e4m3{});
    if (from == DType::float8_e5m2) return widening(e5m2{});
  }
  if (to == DType::float64) {
    if (from == DType::int64) return long_to_f64<i64>;
    if (from == DType::uint64) return long_to_f64<u64>;
  }
  return visit(from, [&]<class From>(From /*tag*/) {
    return visit(to, []<class To>(To /*tag*/) -> ElementLoop {
      if constexpr (converts_directly(kInfo<From>, kDTypeOf<From>, kInfo<To>, kDTypeOf<To>)) {
        return loop<Conversion<To>, From>;
      } else {
        return nullptr;
      }
    });
  });
}

/// Interleaves two arrays.
template <class T>
void zip(char* out, const char* a, const char* b, const char* /*c*/, i64 count) {
#pragma GCC ivdep
  for (i64 i = 0; i < count; ++i) {
    std::memcpy(out + 2 * i * sizeof(T), a + i * sizeof(T), sizeof(T));
    std::memcpy(out + (2 * i + 1) * sizeof(T), b + i * sizeof(T), sizeof(T));
  }
}

void count_up(i64* to, i64 first, i64 step, i64 count) {
  for (i64 i = 0; i < count; ++i, first += step) to[i] = first;
}

}  // namespace

ElementLoop find_element_loop(const Instructions& code, const Instruction& step) {
  if (step.kind == Instruction::Kind::convert)
    return conversion_loop(code[step.a].dtype, step.dtype);
  if (step.kind == Instruction::Kind::concat) {
    const int size = code[step.a].size() == code[step.b].size() ? code[step.a].size() : 0;
    return size == 4 ? zip<u32> : size == 8 ? zip<u64> : nullptr;
  }
  const DType dtype = code[step.fn == Fn::where ? step.b : step.a].dtype;
  const bool scales = step.b >= 0 && code[step.b].dtype != dtype;
#define TENFOLD_X(name, arity, domain, result) \
  if (step.fn == Fn::name) return function_loop<name##_function>(dtype, scales);
  TENFOLD_FUNCTIONS(TENFOLD_X)
#undef TENFOLD_X
  return nullptr;
}

CountLoop find_count_loop() { return count_up; }

}  // namespace tenfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::cpu {

ElementLoop element_loop(const Instructions& code, const Instruction& step) {
  return TENFOLD_DISPATCH(find_element_loop)(code, step);
}
CountLoop count_loop() { return TENFOLD_DISPATCH(find_count_loop)(); }

}  // namespace tenfold::cpu
#endif
