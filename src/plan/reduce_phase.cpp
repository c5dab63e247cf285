#include "plan/reduce_phase.hpp"

#include "base/error.hpp"
#include "plan/loader.hpp"

namespace tenfold {
namespace {

/// Exact mode promises the same bits everywhere, which math libraries do not.
void check_correctly_rounded(const Instructions& code) {
  for (const Instruction& step : code) {
    const Fn fn = step.fn;
    const bool library = (fn >= Fn::exp && fn <= Fn::erf) ||
                         (fn >= Fn::sigmoid && fn <= Fn::softplus) ||
                         (fn >= Fn::power && fn <= Fn::hypot && is_inexact(step.dtype)) ||
                         (fn == Fn::absolute && kind(code[step.a].dtype) == Kind::complex);
    if (library) {
      fail(Code::unsupported, "mode is exact, but the map uses ", info(fn).name,
           ", which is not correctly rounded; expected arithmetic, sqrt, comparisons and casts");
    }
  }
}

Value dot_term(Builder& build, const Recipe& recipe, const Value& x, const Value& y) {
  if (kind(recipe.value) == Kind::field) return build.apply(Fn::multiply, {x, y});
  const Value a = build.apply(Fn::conjugate, {build.cast(x, recipe.value)});
  const Value b = build.cast(y, recipe.value);
  if (recipe.pairs) return build.concat(a, b, recipe.value, 2);
  // The type holds any product, where `apply` would work in 64 bits.
  if (is_integral(recipe.value))
    return build.emit({Instruction::Kind::apply, recipe.value, a.id, b.id, -1, Fn::multiply});
  return build.cast(build.apply(Fn::multiply, {a, b}), recipe.value);
}

Value term(Builder& build, const Recipe& recipe, Value x) {
  using enum Recipe::Term;
  if (recipe.term == truth || recipe.term == falsehood) x = build.cast(x, DType::boolean);
  if (recipe.term == falsehood) x = build.apply(Fn::invert, {x});
  if (recipe.term == magnitude || recipe.term == coarse_magnitude) {
    const bool complex = kind(x.dtype) == Kind::complex;
    const Value wide = build.cast(x, complex ? DType::complex128 : recipe.value);
    x = build.apply(Fn::absolute, {&wide, 1}, recipe.term == coarse_magnitude);
  }
  return build.cast(x, recipe.value);
}

/// A `Weighted` element, or a `WeightedComplex` one.
Value weighted_term(Builder& build, const Recipe& recipe, const Value& x, const Value& weight) {
  const DType real = recipe.value == DType::float32 ? DType::float32 : DType::float64;
  const auto pair = [&](Fn part) {
    const Value element = build.apply(part, {build.cast(x, recipe.value)});
    return build.concat(element, build.cast(weight, real), real, 2);
  };
  const Value first = pair(Fn::real);
  return kind(recipe.value) == Kind::complex ? build.concat(first, pair(Fn::imag), real, 4) : first;
}

void add_channels(const Needs& needs, const Recipe& recipe, std::span<const Value> elements,
                  const std::optional<Value>& where, Program& program, Phase& phase) {
  Builder build(phase.map, program.scalars);
  const std::size_t group = needs.operation.inputs();
  std::optional<Value> weight;
  if (needs.options.weights) weight = Loader(needs.request.problem, program, phase).weight();
  for (std::size_t first = 0; first < elements.size(); first += group) {
    std::optional<Value> keep = where;
    for (const Value& x : elements.subspan(first, group)) {
      if (!needs.options.skip_nan || !is_inexact(x.dtype)) continue;
      const Value number = build.apply(Fn::equal, {x, x});
      keep = keep ? build.apply(Fn::bitwise_and, {*keep, number}) : number;
    }
    const Value value = group == 2 ? dot_term(build, recipe, elements[0], elements[1])
                        : weight   ? weighted_term(build, recipe, elements[first], *weight)
                                   : term(build, recipe, elements[first]);
    phase.channels.push_back({value.id, keep ? keep->id : -1});
  }
}

math::Format format_of(DType dtype) {
  return visit(real_part(dtype), []<class T>(T /*tag*/) -> math::Format {
    if constexpr (math::Small<T>) {
      return {24 - T::kShift, T::kShift - 22 - T::kOwnBias};
    } else {
      return math::kSame<T, float> ? math::Format{24, -149} : math::Format{53, -1074};
    }
  });
}

}  // namespace

Recipe add_reducer(const Needs& needs, std::span<const Value> elements,
                   const std::optional<Value>& where, Program& program, Phase& phase) {
  const Request& request = needs.request;
  const Problem& problem = request.problem;
  const Operation& operation = needs.operation;
  const Options& options = needs.options;
  check_options_apply(needs);
  if (options.mode == Mode::exact) check_correctly_rounded(phase.map);

  const Recipe recipe = operation.recipe(needs);
  phase.reducer = &recipe.find(recipe.reducer);
  if (phase.reducer->indexed && request.count == 0 && request.carry == nullptr &&
      !problem.grouping && !problem.ordering) {
    fail(Code::invalid_argument, operation.name, " reduces axes ", problem.axes, " of shape ",
         request.shape, ", which hold no element; expected at least one");
  }
  const bool rounds_last =
      !recipe.exact.empty() || (operation.gives(Result::product) && is_inexact(recipe.value));
  phase.arguments = {.parameter = operation.takes(kOrd) ? options.ord : options.correction,
                     .initial = {},
                     .count = problem.grouping ? 1 : request.count,  // See `Finisher::divisor`.
                     .format = format_of(needs.result),
                     .has_initial = options.initial && rounds_last,
                     .averages = operation.gives(Result::average),
                     .roots = recipe.roots};
  if (phase.arguments.has_initial) program.initial_inside = recipe.accumulator;
  program.accumulator = recipe.accumulator;
  const bool unmapped = problem.map.empty() && options.op_a == Fn::identity;
  program.exact &= options.mode == Mode::exact || (!phase.reducer->ordered && unmapped);
  add_channels(needs, recipe, elements, where, program, phase);
  return recipe;
}

void add_phase(const Recipe& recipe, Phase phase, Program& program) {
  program.phases.push_back(phase);
  if (!phase.reducer->tentative) return;
  phase.reducer = &recipe.find(recipe.exact);
  phase.repairs = true;
  program.phases.push_back(std::move(phase));
}

}  // namespace tenfold
