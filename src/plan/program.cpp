#include "plan/program.hpp"

#include "plan/error.hpp"
#include "plan/recipe.hpp"

namespace tenfold {
namespace {

using Source = ScalarSlot::Source;
using Step = Instruction::Kind;

/// Lowers a problem's operands and expressions to the elements that its operation sees.
class Loader {
 public:
  Loader(const Problem& problem, Program& program)
      : problem_(problem), program_(program), build_(program.map, program.scalars) {}

  std::vector<Value> elements() {
    std::vector<Value> values = problem_.functor ? call(*problem_.functor) : expressions();
    const bool dot = problem_.op == Op::vecdot;
    const std::size_t most = dot ? 2 : problem_.map.empty() && !problem_.functor ? 1 : kMaxResults;
    if (values.size() > most || (dot && values.size() != 2)) {
      fail(most == kMaxResults ? Code::limit_exceeded : Code::invalid_argument, problem_.op,
           " is given ", values.size(), " operands; expected ", most > 2 ? "at most " : "", most);
    }
    for (Value& value : values) {
      if (value.weak) value = build_.cast(value, value.dtype);
      value = build_.apply(problem_.options.op_a, {value});
    }
    return values;
  }

  Value operand(const Operand& operand) {
    if (program_.operands.size() == kMaxOperands) {
      fail(Code::limit_exceeded, "there are over ", kMaxOperands,
           " inputs, planes and masks; expected at most that many");
    }
    program_.operands.push_back(operand);
    return build_.emit(
        {Step::operand, operand.dtype, static_cast<int>(program_.operands.size()) - 1});
  }

 private:
  Value input(int index) {
    const ConstView& view = problem_.inputs[index];
    const DTypeInfo& type = info(view.dtype);
    if (type.degree == 1 || view.coefficient_stride == 1) {
      return operand({Operand::Source::input, view.dtype, index});
    }
    Value whole = operand({Operand::Source::input, type.prime, index, 0});
    for (int plane = 1; plane < type.degree; ++plane) {
      const Value next = operand({Operand::Source::input, type.prime, index, plane});
      whole = plane + 1 == type.degree ? build_.concat(whole, next, view.dtype, 1)
                                       : build_.concat(whole, next, type.prime, plane + 1);
    }
    return whole;
  }

  std::vector<Value> call(const Functor& functor) {
    const Value output = operand({Operand::Source::output_index, DType::int64});
    const Value index = operand({Operand::Source::reduced_index, DType::int64});
    std::vector<Value> values;
    values.reserve(kMaxResults);
    for (int i = 0; i < functor.width; ++i) {
      values.push_back(build_.emit({Step::functor, functor.dtype, output.id, index.id, i}));
    }
    return values;
  }

  std::vector<Value> expressions() {
    std::vector<Value> inputs;
    inputs.reserve(problem_.inputs.size());
    for (int i = 0; i < std::ssize(problem_.inputs); ++i) inputs.push_back(input(i));
    if (problem_.map.empty()) return inputs;

    const FlatExpr flat(problem_.map);
    std::vector<Value> values;
    values.reserve(flat.entries.size());
    for (const auto& [node, ids] : flat.entries) {
      std::vector<Value> arguments;
      arguments.reserve(ids.size());
      for (std::size_t i = 0; i < node->arguments.size(); ++i) arguments.push_back(values[ids[i]]);
      values.push_back(lower(*node, static_cast<int>(values.size()), inputs, arguments));
    }
    std::vector<Value> roots;
    roots.reserve(flat.roots.size());
    for (const int root : flat.roots) roots.push_back(values[root]);
    return roots;
  }

  Value lower(const Expr::Node& node, int place, std::span<const Value> inputs,
              std::span<const Value> arguments) {
    const auto checked = [&](std::size_t size, std::string_view what) {
      if (static_cast<std::size_t>(node.code) >= size) {
        fail(Code::invalid_argument, "map uses ", what, ' ', node.code, "; expected one below ",
             size);
      }
      return node.code;
    };
    const std::vector<Scalar>& parameters = problem_.options.parameters;
    switch (node.kind) {
      case Expr::Node::Kind::input:
        return inputs[checked(inputs.size(), "input")];
      case Expr::Node::Kind::parameter:
        return Builder::scalar(Source::parameter, node.code,
                               parameters[checked(parameters.size(), "parameter")]);
      case Expr::Node::Kind::constant:
        return Builder::scalar(Source::constant, place, node.constant);
      case Expr::Node::Kind::cast:
        return build_.cast(arguments[0], static_cast<DType>(node.code));
      default:
        return build_.apply(static_cast<Fn>(node.code), arguments);
    }
  }

  const Problem& problem_;
  Program& program_;
  Builder build_;
};

DType common_type(std::span<const Value> values) {
  DType dtype = values[0].dtype;
  for (const Value& value : values) dtype = promote(dtype, value.dtype);
  return dtype;
}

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
  return recipe.pairs ? build.concat(a, b, recipe.value, 2) : build.apply(Fn::multiply, {a, b});
}

Value term(Builder& build, const Recipe& recipe, Op op, Value x) {
  if (recipe.truths) x = build.cast(x, DType::boolean);
  if (op == Op::all) x = build.apply(Fn::invert, {x});  // Counts the false ones.
  if (recipe.magnitudes) {
    const bool complex = kind(x.dtype) == Kind::complex;
    x = build.apply(Fn::absolute, {build.cast(x, complex ? DType::complex128 : recipe.value)});
  }
  return build.cast(x, recipe.value);
}

void add_channels(const Problem& problem, const Recipe& recipe, std::span<const Value> elements,
                  std::optional<Value> where, Program& program) {
  Builder build(program.map, program.scalars);
  const std::size_t group = problem.op == Op::vecdot ? 2 : 1;
  for (std::size_t first = 0; first < elements.size(); first += group) {
    std::optional<Value> keep = where;
    for (const Value& x : elements.subspan(first, group)) {
      if (!problem.options.skip_nan || !is_inexact(x.dtype)) continue;
      const Value number = build.apply(Fn::equal, {x, x});
      keep = keep ? build.apply(Fn::bitwise_and, {*keep, number}) : number;
    }
    const Value value = group == 2 ? dot_term(build, recipe, elements[0], elements[1])
                                   : term(build, recipe, problem.op, elements[first]);
    program.channels.push_back({value.id, keep ? keep->id : -1});
  }
}

/// Turns the reducers' results into the values that the outputs receive.
class Finisher {
 public:
  Finisher(const Request& request, const Recipe& recipe, DType element, Program& program)
      : request_(request),
        options_(request.problem.options),
        op_(request.problem.op),
        recipe_(recipe),
        element_(element),
        program_(program),
        build_(program.finish, program.scalars) {}

  void add_outputs() {
    const int per_channel = results_per_channel(op_);
    const std::vector<View>& outputs = request_.problem.outputs;
    for (int i = 0; i < std::ssize(outputs); ++i) add_target(Target::Role::output, outputs[i], i);
    for (int i = 0; i < std::ssize(outputs); ++i) {
      const Value value = blend(adjust(i / per_channel, i % per_channel), outputs[i]);
      const DType dtype = outputs[i].dtype;
      if (program_.sink == Sink::add && info(dtype).size < (is_integral(dtype) ? 4 : 2)) {
        fail(Code::not_atomic, "out has type ", dtype, ", which cannot be added to atomically; ",
             "expected a float of 16 bits or more, an integer of 32 or more, or a field");
      }
      program_.targets[i].value =
          build_.cast(value, program_.sink == Sink::add ? widened(dtype) : dtype).id;
    }
  }

 private:
  int add_target(Target::Role role, const ConstView& view, int output) {
    const DTypeInfo& type = info(view.dtype);
    program_.targets.push_back({role, view.dtype, output, -1,
                                (type.degree > 1 ? view.coefficient_stride : 1) * type.unit()});
    return static_cast<int>(program_.targets.size()) - 1;
  }

  Value result(int channel, int which) {
    const ReducerInfo& reducer = *program_.reducer;
    return build_.emit(
        {Step::result, reducer.results[which], channel * reducer.result_count + which});
  }

  /// Divides each part, in f32 where that holds the count exactly: f64 gives the same bits.
  Value mean(int channel) {
    const Value sum = result(channel, 0);
    const bool counted = program_.reducer->result_count == 2;
    const bool single = sum.dtype == DType::float32 && !counted && request_.count <= (1 << 24) &&
                        info(request_.problem.outputs[channel].dtype).size == 4;
    const DType real = single ? DType::float32 : DType::float64;
    const Value count =
        build_.cast(counted ? result(channel, 1) : Builder::scalar(Source::count, 0, 0), real);
    const auto divided = [&](Fn part) {
      return build_.apply(Fn::divide, {build_.cast(build_.apply(part, {sum}), real), count});
    };
    if (kind(sum.dtype) != Kind::complex) return divided(Fn::real);
    const Value re = divided(Fn::real);
    return build_.concat(re, divided(Fn::imag), DType::complex128, 1);
  }

  /// Includes `initial`, or else the identity of a type narrower than the reducer's.
  Value bounded(const Value& value, bool largest) {
    const bool narrow = is_integral(element_) && element_ != recipe_.value;
    if (!options_.initial && !narrow) return value;
    const int bits = element_ == DType::boolean ? 1 : 8 * info(element_).size;
    const auto identity = [&] {
      const i64 low = kind(element_) == Kind::signed_int ? -(i64{1} << (bits - 1)) : 0;
      return Builder::fixed(largest ? low : low + (i64{1} << bits) - 1);
    };
    const Value bound = options_.initial ? Builder::scalar(Source::initial, 0, 0) : identity();
    return build_.apply(largest ? Fn::maximum : Fn::minimum,
                        {value, build_.cast(bound, narrow ? element_ : value.dtype)});
  }

  Value adjust(int channel, int which) {
    if (op_ == Op::mean && !recipe_.exact) return mean(channel);
    Value value = result(channel, which);
    if (is_any_of(op_, Op::any, Op::all)) {
      value = build_.cast(value, DType::boolean);
      return op_ == Op::all ? build_.apply(Fn::invert, {value}) : value;
    }
    if (op_ == Op::vector_norm && recipe_.reducer == "Max") {
      return build_.apply(Fn::relu, {value});  // The norm of nothing is 0.
    }
    if (is_any_of(op_, Op::min, Op::max, Op::minmax) ||
        (which == 0 && is_any_of(op_, Op::min_with_index, Op::max_with_index))) {
      return bounded(value, which == 1 || is_any_of(op_, Op::max, Op::max_with_index));
    }
    if (is_integral(value.dtype) && is_any_of(op_, Op::sum, Op::prod, Op::vecdot)) {
      value = build_.cast(value, result_type(op_, element_, 0));
    }
    if (!options_.initial || program_.initial_inside) return value;
    return build_.apply(op_ == Op::prod ? Fn::multiply : Fn::add,
                        {value, build_.cast(Builder::scalar(Source::initial, 0, 0), value.dtype)});
  }

  /// alpha * value + beta * op_c(addend), never narrower than f32.
  Value blend(Value value, const View& output) {
    if (is_one(options_.alpha) && is_zero(options_.beta)) return value;
    const DType dtype = is_integral(output.dtype) ? widened(output.dtype)
                                                  : widened(promote(value.dtype, output.dtype));
    const auto scaled = [&](Source source, const Scalar& factor, const Value& x) {
      const Value wide = build_.cast(x, dtype);
      if (is_one(factor)) return wide;
      return build_.apply(Fn::multiply,
                          {wide, build_.cast(Builder::scalar(source, 0, factor), dtype)});
    };
    value = scaled(Source::alpha, options_.alpha, value);
    if (is_zero(options_.beta)) return value;
    const ConstView addend = options_.addend.value_or(output);
    const Value old =
        build_.emit({Step::operand, addend.dtype, add_target(Target::Role::addend, addend, 0)});
    return build_.apply(
        Fn::add, {value, scaled(Source::beta, options_.beta, build_.apply(options_.op_c, {old}))});
  }

  const Request& request_;
  const Options& options_;
  Op op_;
  const Recipe& recipe_;
  DType element_;
  Program& program_;
  Builder build_;
};

math::Format format_of(DType dtype) {
  return visit(real_part(dtype), []<class T>(T /*tag*/) -> math::Format {
    if constexpr (math::Small<T>) {
      return {24 - T::kShift, T::kShift - 22 - T::kOwnBias};
    } else {
      return math::kSame<T, float> ? math::Format{24, -149} : math::Format{53, -1074};
    }
  });
}

std::vector<DType> natural_types(Op op, std::span<const Value> elements) {
  const DType element = common_type(elements);
  std::vector<DType> dtypes;
  for (std::size_t i = 0; i < (op == Op::vecdot ? 1 : elements.size()); ++i) {
    for (int which = 0; which < results_per_channel(op); ++which) {
      dtypes.push_back(result_type(op, element, which));
    }
  }
  return dtypes;
}

}  // namespace

std::vector<DType> result_types(const Problem& problem) {
  if (problem.inputs.size() == 1 && problem.map.empty() && problem.op != Op::vecdot &&
      problem.options.op_a == Fn::identity) {
    return natural_types(problem.op, std::array{Value{0, problem.inputs[0].dtype}});
  }
  broadcast_shape(problem);
  Program program;
  return natural_types(problem.op, Loader(problem, program).elements());
}

int Program::element_size() const {
  int size = 0;
  for (const Operand& operand : operands) {
    if (!operand.is_index()) size = std::max(size, info(operand.dtype).size);
  }
  return size != 0 ? size : std::min(reducer->value_size, 16);
}

Program compile_program(const Request& request, std::span<const DType> dtypes) {
  const Problem& problem = request.problem;
  const Options& options = problem.options;
  const Op op = problem.op;
  Program program;
  program.sink = request.sink();

  Loader loader(problem, program);
  const std::vector<Value> elements = loader.elements();
  const DType element = common_type(elements);
  const std::vector<DType> natural = natural_types(op, elements);
  if (dtypes.size() != natural.size()) {
    fail(Code::invalid_argument, op, " is given ", dtypes.size(), " outputs; expected ",
         natural.size());
  }
  const int per_channel = results_per_channel(op);
  for (std::size_t i = 0; i < dtypes.size(); ++i) {
    check_result_type(op, natural[i], dtypes[i]);
    if (dtypes[i] != dtypes[i % per_channel]) {
      fail(Code::invalid_type, "output ", i, " has type ", dtypes[i], "; expected ",
           dtypes[i % per_channel], ", like the first");
    }
  }
  check_options_apply(problem, element);
  if (options.compute) check_result_type(op, natural[0], *options.compute);
  if (options.mode == Mode::exact) check_correctly_rounded(program.map);

  const Recipe recipe = choose_recipe(request, element, dtypes[0]);
  program.reducer = &recipe.find(recipe.reducer);
  if (program.reducer->tentative) program.repair = &recipe.find("ExactSum");
  if (program.reducer->indexed && request.count == 0 && request.carry == nullptr) {
    fail(Code::invalid_argument, op, " reduces axes ", problem.axes, " of shape ", request.shape,
         ", which hold no element; expected at least one");
  }
  program.accumulator = recipe.accumulator;
  program.exact =
      recipe.exact ||
      (!program.reducer->ordered && problem.map.empty() && options.op_a == Fn::identity) ||
      options.mode == Mode::exact;
  program.arguments = {.parameter = 0,
                       .initial = {},
                       .count = request.count,
                       .format = format_of(dtypes[0]),
                       .has_initial = false,
                       .averages = op == Op::mean,
                       .roots = op == Op::std};
  if (options.initial && (recipe.exact || (op == Op::prod && is_inexact(recipe.value)))) {
    program.initial_inside = recipe.value;
    program.arguments.has_initial = true;
  }

  std::optional<Value> where;
  if (options.where) where = loader.operand({Operand::Source::where, DType::boolean});
  add_channels(problem, recipe, elements, where, program);
  if (program.sink == Sink::keep || program.sink == Sink::merge) {
    program.targets.push_back({Target::Role::states});
  } else {
    Finisher(request, recipe, element, program).add_outputs();
  }
  if (request.carry != nullptr && request.carry->resumes)
    program.targets.push_back({Target::Role::prior});
  if (program.scalars.size() > kMaxScalars) {
    fail(Code::limit_exceeded, "map uses ", program.scalars.size(), " scalars; expected at most ",
         kMaxScalars);
  }
  return program;
}

}  // namespace tenfold
