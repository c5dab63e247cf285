#include "plan/recipe.hpp"

#include <cmath>

#include "base/error.hpp"
#include "plan/groups.hpp"
#include "plan/operations.hpp"

namespace tenfold {

const ReducerInfo& Recipe::find(std::string_view name) const {
  const std::string_view type = info(value).spelling;
  return find_reducer(pairs ? join(name, "<Pair<", type, ">>") : join(name, '<', type, '>'));
}

namespace recipes {
namespace {

bool is_exact(const Needs& needs) { return needs.options.mode == Mode::exact; }
bool is_complex(const Needs& needs) { return kind(needs.element) == Kind::complex; }
bool is_double(DType dtype) { return real_part(dtype) == DType::float64; }
/// An Accumulator's count has no bound, and its reducer's state is part of the saved format.
bool is_saved(const Needs& needs) { return needs.request.carry != nullptr; }
bool is_on_gpu(const Needs& needs) { return needs.request.device.kind == Device::Kind::cuda; }
/// A CPU's lanes are as narrow as their elements. A GPU's registers, and the keys of an order, are
/// not.
bool has_narrow_lanes(const Needs& needs) {
  return !is_on_gpu(needs) && !is_saved(needs) && !needs.request.problem.ordering;
}
/// Whether the reducer is ours to choose. Groups keep to plain sums, which may go to bins.
bool may_take_as_stored(const Needs& needs) {
  return !is_saved(needs) && !needs.request.problem.ordering && !needs.request.problem.grouping;
}
/// Whether a reducer should take elements as they are, where a step of the map would cost a pass.
bool avoids_maps(const Needs& needs) { return !is_on_gpu(needs) && may_take_as_stored(needs); }
bool skips_counting(const Needs& needs) {
  return needs.operation.gives(Result::truth) && avoids_maps(needs);
}
/// Whether f32 arithmetic within a leaf is far finer than the result.
bool may_be_coarse(const Needs& needs, DType value) {
  return value == DType::float32 && info(needs.result).size <= 2 && !is_saved(needs);
}
DType as_number(DType element) { return element == DType::boolean ? DType::uint8 : element; }
bool wraps(const Needs& needs) { return is_integral(needs.element) && is_integral(needs.result); }

DType float_type(bool complex, bool wide) {
  if (complex) return wide ? DType::complex128 : DType::complex64;
  return wide ? DType::float64 : DType::float32;
}

Recipe integer_sum(const Needs& needs, DType element) {
  return {"Sum", may_take_as_stored(needs) ? element : as_number(element), total_type(element)};
}

/// The narrowest type that holds a product of two integers, up to 64 bits.
DType product_type(DType element) {
  const bool is_unsigned = kind(element) == Kind::unsigned_int;
  switch (info(element).size) {
    case 1:
      return is_unsigned ? DType::uint16 : DType::int16;
    case 2:
      return is_unsigned ? DType::uint32 : DType::int32;
    default:
      return total_type(element);
  }
}

bool is_beyond_f64(DType dtype) { return is_integral(dtype) && info(dtype).size == 8; }

/// The type for a rare reducer, which has only one complex form.
DType real_or_wide(DType value) { return value == DType::complex64 ? DType::complex128 : value; }

Recipe rounded_once(const Needs& needs, std::string_view fast, std::string_view exact,
                    DType value) {
  if (is_beyond_f64(needs.element)) {
    fail(Code::unsupported, "mode is exact, which ", needs.operation.name, " of ", needs.element,
         " into a float cannot keep; expected a narrower integer or a float");
  }
  // An Accumulator keeps states, and a functor may not be called twice: neither can be repaired.
  const bool direct =
      is_saved(needs) || needs.request.problem.functor || overrides().skip_fast_pass;
  return {.reducer = direct ? exact : fast, .value = value, .exact = exact};
}

Recipe exact_sum(const Needs& needs, bool counted) {
  return rounded_once(needs, counted ? "CountedCertifiedSum" : "CertifiedSum", "ExactSum",
                      floats(needs).value);
}

Recipe weighted_mean(const Needs& needs, DType weight) {
  const DType value = real_or_wide(promote(floats(needs).value, weight));
  if (!is_exact(needs)) {
    const bool coarse = is_on_gpu(needs) && may_be_coarse(needs, value);
    return {coarse ? "CoarseWeightedMean" : "WeightedMean", value,
            float_type(is_complex(needs), true)};
  }
  if (is_beyond_f64(weight)) {
    fail(Code::unsupported, "mode is exact, which weights of ", weight,
         " cannot keep; expected a narrower integer or a float");
  }
  return rounded_once(needs, "CertifiedWeightedMean", "ExactWeightedMean", value);
}

Recipe exact_norm(const Needs& needs) {
  const double ord = needs.options.ord;
  if (ord == 2) return rounded_once(needs, "CertifiedNorm", "ExactNorm", floats(needs).value);
  if (is_complex(needs) || (ord != 1 && !std::isinf(ord))) {
    fail(Code::unsupported, "mode is exact, which vector_norm of ", needs.element, " with ord ",
         ord, " cannot keep; expected ord 0 or 2", is_complex(needs) ? "" : ", 1 or an infinity");
  }
  Recipe recipe = exact_sum(needs, false);
  if (ord != 1) recipe = {ord > 0 ? "Max" : "Min", recipe.value};
  recipe.term = Recipe::Term::magnitude;
  return recipe;
}

/// Whether 2^60 elements could add up to more than the accumulator holds.
bool may_overflow(const Needs& needs, DType accumulator) {
  const Problem& problem = needs.request.problem;
  if (is_integral(needs.element)) return false;
  if (is_double(accumulator)) return is_double(needs.element);
  // A map keeps narrow floats in f32, where they may leave their own range.
  return !problem.map.empty() || problem.options.op_a != Fn::identity ||
         needs.element == DType::bfloat16 || info(needs.element).size >= 4;
}

}  // namespace

Recipe floats(const Needs& needs) {
  const std::optional<DType> compute = needs.options.compute;
  const bool wide = is_integral(needs.element) || is_double(needs.element) ||
                    is_double(needs.result) || (compute && is_double(*compute));
  return {needs.operation.reducer, float_type(is_complex(needs), wide)};
}

Recipe sums(const Needs& needs) {
  if (kind(needs.element) == Kind::field) return {needs.operation.reducer, needs.element};
  if (wraps(needs)) return integer_sum(needs, needs.element);
  return is_exact(needs) ? exact_sum(needs, false) : floats(needs);
}

Recipe dots(const Needs& needs) {
  if (wraps(needs)) return integer_sum(needs, product_type(needs.element));
  Recipe recipe = sums(needs);
  if (is_exact(needs) && is_inexact(recipe.value)) {
    // A product of two f32 is exact in f64. Wider ones stay as pairs of factors.
    recipe.pairs = is_complex(needs) || is_double(needs.element) || is_integral(needs.element);
    recipe.value = recipe.accumulator = float_type(is_complex(needs), true);
  }
  return recipe;
}

Recipe products(const Needs& needs) {
  if (kind(needs.element) == Kind::field) return {needs.operation.reducer, needs.element};
  if (wraps(needs)) return {needs.operation.reducer, DType::uint64};
  if (is_exact(needs)) {
    fail(Code::unsupported, "mode is exact, which ", needs.operation.name, " of ", needs.element,
         " into ", needs.result, " cannot keep; expected deterministic");
  }
  return {needs.operation.reducer, floats(needs).value, float_type(is_complex(needs), true)};
}

Recipe means(const Needs& needs) {
  if (const auto& weights = needs.options.weights) return weighted_mean(needs, weights->dtype);
  const bool counted = needs.masked || needs.options.skip_nan || is_saved(needs);
  if (is_exact(needs)) return exact_sum(needs, counted || needs.request.problem.grouping);
  Recipe recipe = floats(needs);
  if (recipe.value == DType::float32 && suits_bins(needs.request)) return {"Sum", recipe.value};
  // A sum of so few cannot wrap, and is faster than f64.
  const bool whole =
      is_integral(needs.element) && !is_saved(needs) && needs.request.count <= INT32_MAX;
  if (counted && whole && promote(needs.element, DType::int32) == DType::int32) {
    recipe = {"CountedSum", promote(needs.element, DType::int16), DType::int64};
  } else if (counted) {
    recipe.reducer = "CountedMean";
  } else if (whole && info(needs.element).size <= 4) {
    recipe = integer_sum(needs, needs.element);
  } else if (!may_overflow(needs, recipe.value)) {
    recipe.reducer = "Sum";
  }
  recipe.divides = true;
  return recipe;
}

Recipe comparisons(const Needs& needs) {
  const DType element = needs.element;
  const bool packs_slots =
      needs.operation.gives(Result::index) && !is_saved(needs) && !needs.request.problem.ordering;
  if (is_integral(element) && info(element).size < 4 && (has_narrow_lanes(needs) || packs_slots))
    return {needs.operation.reducer, as_number(element)};
  const bool narrow = is_integral(element) && (info(element).size < 4 || element == DType::int32);
  return {needs.operation.reducer, narrow ? DType::int32 : widened(element)};
}

Recipe truths(const Needs& needs) {
  if (skips_counting(needs)) return {"Any", DType::boolean, DType::int64};
  Recipe recipe = integer_sum(needs, DType::boolean);
  recipe.term = Recipe::Term::truth;
  return recipe;
}

Recipe falsehoods(const Needs& needs) {
  if (skips_counting(needs)) return {"All", DType::boolean, DType::int64};
  return {"Sum", DType::uint8, DType::int64, Recipe::Term::falsehood};
}

Recipe variances(const Needs& needs) {
  const DType wide = float_type(is_complex(needs), true);
  const bool beyond_f64 = is_beyond_f64(needs.element);
  if (needs.options.weights && is_exact(needs)) {
    fail(Code::unsupported, "mode is exact, which ", needs.operation.name,
         " with weights cannot keep; expected deterministic");
  }
  if (needs.options.weights) return {"WeightedMoments", beyond_f64 ? needs.element : wide, wide};
  if (is_exact(needs))
    return rounded_once(needs, "CertifiedMoments", "ExactMoments",
                        real_or_wide(floats(needs).value));
  if (is_integral(needs.element) && info(needs.element).size <= 2 && !is_saved(needs) &&
      needs.request.count <= INT32_MAX) {
    const bool bytes = as_number(needs.element) == DType::uint8 && has_narrow_lanes(needs);
    return {"WholeMoments", bytes ? DType::uint8 : DType::int32, DType::int64};
  }
  const DType value = beyond_f64 ? needs.element : floats(needs).value;
  // A GPU's moments gain nothing by it: their large states hold them back, and not f64.
  const bool coarse = !is_on_gpu(needs) && may_be_coarse(needs, value);
  return {coarse ? "CoarseMoments" : needs.operation.reducer, value, wide};
}

Recipe deviations(const Needs& needs) {
  Recipe recipe = variances(needs);
  recipe.roots = true;
  return recipe;
}

Recipe norms(const Needs& needs) {
  const double ord = needs.options.ord;
  if (ord == 0) return truths(needs);
  if (is_exact(needs)) return exact_norm(needs);
  const Recipe plain = floats(needs);
  if (ord == 2 && plain.value == DType::complex64 && !is_saved(needs))
    return {"Norm2", plain.value, DType::float64};
  if ((ord == 1 || ord == INFINITY) && !is_complex(needs) && avoids_maps(needs))
    return {ord == 1 ? "Norm1" : "MaxNorm", plain.value};
  if (ord == 2 && may_be_coarse(needs, plain.value))
    return {"CoarseNorm2", plain.value, DType::float64};
  // The modulus of a complex64 may overflow f32 where a norm of negative order does not.
  const DType real = is_complex(needs) ? DType::float64 : plain.value;
  Recipe recipe = ord == 2          ? Recipe{plain.reducer, real, DType::float64}
                  : ord == 1        ? Recipe{"Sum", real}
                  : std::isinf(ord) ? Recipe{ord > 0 ? "Max" : "Min", real}
                                    : Recipe{"NormP", DType::float64};
  const bool multiplies = (ord == 3 || ord == 4) && !is_saved(needs);
  if (multiplies) recipe = {ord == 3 ? "Norm3" : "Norm4", real, DType::float64};
  const bool takes_signs = ord == 2 || multiplies;
  if (!takes_signs || is_complex(needs)) recipe.term = Recipe::Term::magnitude;
  if (plain.value == DType::complex64) recipe.term = Recipe::Term::coarse_magnitude;
  return recipe;
}

Recipe logarithms(const Needs& needs) {
  Recipe recipe = floats(needs);
  if (recipe.value == DType::float32 && info(needs.result).size <= 2)
    recipe.reducer = "CoarseLogSumExp";
  return recipe;
}

}  // namespace recipes
}  // namespace tenfold
