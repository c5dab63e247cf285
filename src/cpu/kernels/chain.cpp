// The loop of a chain, for every instruction set. It gives the bits of its steps' own loops.
#include "cpu/kernels/targets.hpp"

#include "cpu/kernels.hpp"
#include "math/functions.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/chain.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenfold::cpu::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<f32>;
using Words = hn::RebindToUnsigned<Floats>;
using Halves = hn::Rebind<u16, Floats>;
using Vector = hn::Vec<Floats>;
constexpr int kLanes = hn::MaxLanes(Floats{});

/// How a link finds its value in a row.
enum class Form { singles, bf16s, f16s, one_single, one_half };
constexpr int code_of(Link::Kind kind, Form form) {
  return 5 * static_cast<int>(kind) + static_cast<int>(form);
}

/// A link with its addresses, so that one jump leads to its instructions.
struct BoundLink {
  int code;
  DType dtype;
  Strided value{};
  Strided condition{};

  BoundLink(const Link& link, const Strided* values) : dtype(link.dtype) {
    if (link.value >= 0) value = values[link.value];
    if (link.condition >= 0) condition = values[link.condition];
    const bool single = dtype == DType::float32;
    const Form several = single                     ? Form::singles
                         : dtype == DType::bfloat16 ? Form::bf16s
                                                    : Form::f16s;
    code = code_of(link.kind, value.along != 0 ? several
                              : single         ? Form::one_single
                                               : Form::one_half);
  }
};

/// `kCount` vectors of one row. A lone one may be short.
template <int kCount>
class Strip {
 public:
  TENFOLD_INLINE Strip(i64 position, i64 lanes) : position_(position), lanes_(lanes) {
    each([&](int i) TENFOLD_LAMBDA { x_[i] = hn::Zero(Floats{}); });
  }

  TENFOLD_INLINE void run(const BoundLink& link) {
    using enum Link::Kind;
#define TENFOLD_CASE(kind, form, result)                                                        \
  case code_of(kind, Form::form):                                                               \
    return combine<Form::form>(link,                                                            \
                               [&]([[maybe_unused]] Vector x, Vector y, [[maybe_unused]] int i) \
                                   TENFOLD_LAMBDA { return result; })
#define TENFOLD_CASES(kind, result)       \
  TENFOLD_CASE(kind, singles, result);    \
  TENFOLD_CASE(kind, bf16s, result);      \
  TENFOLD_CASE(kind, f16s, result);       \
  TENFOLD_CASE(kind, one_single, result); \
  TENFOLD_CASE(kind, one_half, result)
    switch (link.code) {
      TENFOLD_CASES(load, y);
      TENFOLD_CASES(add, hn::Add(x, y));
      TENFOLD_CASES(subtract, hn::Sub(x, y));
      TENFOLD_CASES(subtract_from, hn::Sub(y, x));
      TENFOLD_CASES(multiply, hn::Mul(x, y));
      TENFOLD_CASES(divide, hn::Div(x, y));
      TENFOLD_CASES(divide_into, hn::Div(y, x));
      TENFOLD_CASES(keep_if, hn::IfThenElse(is_false(link.condition, i), y, x));
      TENFOLD_CASES(keep_unless, hn::IfThenElse(is_false(link.condition, i), x, y));
      case code_of(exp, Form::one_single):
        return exponentiate();
      case code_of(absolute, Form::one_single):
        return each([&](int i) TENFOLD_LAMBDA { x_[i] = hn::Abs(x_[i]); });
      case code_of(canonical, Form::one_single):
        return each([&](int i) TENFOLD_LAMBDA {
          x_[i] = hn::IfThenElse(hn::IsNaN(x_[i]), hn::Set(Floats{}, quiet_nan<f32>()), x_[i]);
        });
      case code_of(store, Form::singles):
        return write<Form::singles>(link.value);
      case code_of(store, Form::bf16s):
        return write<Form::bf16s>(link.value);
      case code_of(store, Form::f16s):
        return write<Form::f16s>(link.value);
      default:
        __builtin_unreachable();
    }
#undef TENFOLD_CASES
#undef TENFOLD_CASE
  }

 private:
  template <class Step>
  TENFOLD_INLINE static void each(Step step) {
    [&]<int... kIndex>(std::integer_sequence<int, kIndex...>)
        TENFOLD_LAMBDA { (step(kIndex), ...); }(std::make_integer_sequence<int, kCount>{});
  }

  template <class T>
  [[nodiscard]] TENFOLD_INLINE T* address(const Strided& place) const {
    return reinterpret_cast<T*>(const_cast<char*>(place.first)) + position_;
  }
  template <class Tag>
  TENFOLD_INLINE auto get(Tag tag, const hn::TFromD<Tag>* from, int i) const {
    return kCount == 1 ? hn::LoadN(tag, from, lanes_) : hn::LoadU(tag, from + i * kLanes);
  }
  template <class Tag>
  TENFOLD_INLINE void put(hn::Vec<Tag> vector, Tag tag, hn::TFromD<Tag>* to, int i) const {
    kCount == 1 ? hn::StoreN(vector, tag, to, lanes_) : hn::StoreU(vector, tag, to + i * kLanes);
  }

  /// Scalar code on each lane.
  template <class To, class From, class Function>
  TENFOLD_INLINE static hn::Vec<To> by_lane(hn::Vec<From> vector, Function function) {
    alignas(64) hn::TFromD<From> from[kLanes];
    alignas(64) hn::TFromD<To> to[kLanes];
    hn::Store(vector, From{}, from);
#pragma GCC unroll 1
    for (int lane = 0; lane < kLanes; ++lane) to[lane] = function(from[lane]);
    return hn::Load(To{}, to);
  }

  TENFOLD_INLINE static Vector widen_f16(hn::Vec<Halves> words) {
    if constexpr (!kPromotesHalves)
      return by_lane<Floats, Halves>(words, [](u16 word) { return f16{word}.widen(); });
    return hn::PromoteTo(Floats{}, hn::BitCast(hn::Rebind<hwy::float16_t, Floats>{}, words));
  }
  TENFOLD_INLINE static hn::Vec<Halves> narrow_to_f16(Vector x) {
    if constexpr (!kPromotesHalves)
      return by_lane<Halves, Floats>(x, [](f32 y) { return f16::narrow(y).word; });
    x = hn::IfThenElse(hn::IsNaN(x), hn::Set(Floats{}, quiet_nan<f32>()), x);
    return hn::BitCast(Halves{}, hn::DemoteTo(hn::Rebind<hwy::float16_t, Floats>{}, x));
  }
  /// In the upper half of each word.
  TENFOLD_INLINE static hn::Vec<Words> narrow_to_bf16(Vector x) {
    const auto words = hn::BitCast(Words{}, x);
    const auto odd = hn::And(hn::ShiftRight<16>(words), hn::Set(Words{}, 1));
    const auto rounded = hn::Add(hn::Add(words, odd), hn::Set(Words{}, 0x7fff));
    return hn::IfThenElse(hn::RebindMask(Words{}, hn::IsNaN(x)), hn::Set(Words{}, bf16::kNan << 16),
                          rounded);
  }

  [[nodiscard]] TENFOLD_INLINE auto is_false(const Strided& flags, int i) const {
    const auto words =
        flags.along == 0
            ? hn::Set(Words{}, static_cast<u8>(*flags.first))
            : hn::PromoteTo(Words{}, get(hn::Rebind<u8, Floats>{}, address<u8>(flags), i));
    return hn::RebindMask(Floats{}, hn::Eq(words, hn::Zero(Words{})));
  }

  template <Form kForm, class Function>
  TENFOLD_INLINE void combine(const BoundLink& link, Function function) {
    const auto with = [&](auto other) TENFOLD_LAMBDA {
      each([&](int i) TENFOLD_LAMBDA { x_[i] = function(x_[i], other(i), i); });
    };
    if constexpr (kForm >= Form::one_single) {
      const char* const first = link.value.first;
      const Vector y = hn::Set(
          Floats{}, kForm == Form::one_single       ? *reinterpret_cast<const f32*>(first)
                    : link.dtype == DType::bfloat16 ? reinterpret_cast<const bf16*>(first)->widen()
                                                    : reinterpret_cast<const f16*>(first)->widen());
      with([&](int /*i*/) TENFOLD_LAMBDA { return y; });
    } else if constexpr (kForm == Form::singles) {
      const f32* const singles = address<f32>(link.value);
      with([&](int i) TENFOLD_LAMBDA { return get(Floats{}, singles, i); });
    } else {
      const u16* const halves = address<u16>(link.value);
      with([&](int i) TENFOLD_LAMBDA {
        const auto words = get(Halves{}, halves, i);
        if constexpr (kForm == Form::f16s) return widen_f16(words);
        return hn::BitCast(Floats{}, hn::ShiftLeft<16>(hn::PromoteTo(Words{}, words)));
      });
    }
  }

  TENFOLD_INLINE void exponentiate() {
    alignas(64) f32 lanes[kCount * kLanes];
    each([&](int i) TENFOLD_LAMBDA { hn::Store(x_[i], Floats{}, lanes + i * kLanes); });
    for (f32& lane : lanes) lane = fn::exp(lane);
    each([&](int i) TENFOLD_LAMBDA { x_[i] = hn::Load(Floats{}, lanes + i * kLanes); });
  }

  template <Form kForm>
  TENFOLD_INLINE void write(const Strided& place) const {
    auto* const to = address<If<kForm == Form::singles, f32, u16>>(place);
    if constexpr (kForm == Form::singles) {
      each([&](int i) TENFOLD_LAMBDA { put(x_[i], Floats{}, to, i); });
    } else if constexpr (kForm == Form::f16s) {
      each([&](int i) TENFOLD_LAMBDA { put(narrow_to_f16(x_[i]), Halves{}, to, i); });
    } else if constexpr (kCount == 1) {
      put(hn::TruncateTo(Halves{}, hn::ShiftRight<16>(narrow_to_bf16(x_[0]))), Halves{}, to, 0);
    } else {
      const hn::Repartition<u16, Floats> pair;
      each([&](int i) TENFOLD_LAMBDA {
        if (i % 2 != 0) return;
        const auto low = hn::BitCast(pair, narrow_to_bf16(x_[i]));
        const auto high = hn::BitCast(pair, narrow_to_bf16(x_[i | 1]));
        put(hn::ConcatOdd(pair, high, low), pair, to, i);
      });
    }
  }

  i64 position_;
  i64 lanes_;
  Vector x_[kCount];
};

/// Takes strips of `kCount` vectors from `position` on, and returns where they end.
template <int kCount>
[[gnu::noinline]] i64 run_strips(std::span<const BoundLink> chain, i64 position, i64 width) {
  for (; width - position >= (kCount == 1 ? 1 : kCount * kLanes); position += kCount * kLanes) {
    Strip<kCount> strip(position, width - position);
    for (const BoundLink& link : chain) strip.run(link);
  }
  return position;
}

void run_chain(std::span<const Link> links, const Strided* values, i64 height, i64 width) {
  thread_local std::vector<BoundLink> spare;
  std::vector<BoundLink> chain = std::move(spare);
  chain.clear();
  for (const Link& link : links) chain.emplace_back(link, values);
  for (i64 row = 0; row < height; ++row) {
    i64 position = run_strips<8>(chain, 0, width);
    if (width - position >= 4 * kLanes) position = run_strips<4>(chain, position, width);
    if (position < width) run_strips<1>(chain, position, width);
    for (BoundLink& link : chain) {
      link.value.first += link.value.down;
      link.condition.first += link.condition.down;
    }
  }
  spare = std::move(chain);
}

}  // namespace

ChainLoop find_chain_loop() { return run_chain; }

}  // namespace tenfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenfold::cpu {

ChainLoop chain_loop() { return TENFOLD_DISPATCH(find_chain_loop)(); }

}  // namespace tenfold::cpu
#endif
