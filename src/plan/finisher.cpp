#include "plan/finisher.hpp"

#include "base/error.hpp"

namespace tenfold {
namespace {

using Source = ScalarSlot::Source;
using Step = Instruction::Kind;

class Finisher {
 public:
  Finisher(const Needs& needs, const Recipe& recipe, Program& program, Phase& phase)
      : needs_(needs),
        options_(needs.options),
        operation_(needs.operation),
        recipe_(recipe),
        phase_(phase),
        build_(phase.finish, program.scalars) {}

  void add_outputs() {
    const int per_channel = operation_.result_count();
    const std::vector<View>& outputs = needs_.request.problem.outputs;
    for (int i = 0; i < std::ssize(outputs); ++i)
      add_target(phase_, Target::Role::output, outputs[i], i);
    for (int i = 0; i < std::ssize(outputs); ++i) {
      const Value value = blend(adjust(i / per_channel, i % per_channel), outputs[i]);
      const DType dtype = outputs[i].dtype;
      if (phase_.sink == Sink::add && info(dtype).size < (is_integral(dtype) ? 4 : 2)) {
        fail(Code::not_atomic, "out has type ", dtype, ", which cannot be added to atomically; ",
             "expected a float of 16 bits or more, an integer of 32 or more, or a field");
      }
      phase_.targets[i].value =
          build_.cast(value, phase_.sink == Sink::add ? widened(dtype) : dtype).id;
    }
  }

  Value adjust(int channel, int which) {
    if (recipe_.divides) return mean(channel);
    Value value = result(channel, which);
    switch (const Result what = operation_.results[which]) {
      case Result::truth:
        value = build_.cast(value, DType::boolean);
        return recipe_.term == Recipe::Term::falsehood ? build_.apply(Fn::invert, {value}) : value;
      case Result::measure:  // The largest of no magnitudes is 0.
        return recipe_.reducer == "Max" ? build_.apply(Fn::relu, {value}) : value;
      case Result::smallest:
      case Result::largest:
        return bounded(value, what == Result::largest);
      case Result::sum:
      case Result::product:
        if (is_integral(value.dtype)) value = build_.cast(value, total_type(needs_.element));
        if (!options_.initial || phase_.arguments.has_initial) return value;
        return build_.apply(
            what == Result::product ? Fn::multiply : Fn::add,
            {value, build_.cast(Builder::scalar(Source::initial, 0, 0), value.dtype)});
      default:
        return value;
    }
  }

 private:
  Value result(int channel, int which) {
    const ReducerInfo& reducer = *phase_.reducer;
    return build_.emit(
        {Step::result, reducer.results[which], channel * reducer.result_count + which});
  }

  /// Groups differ in their counts, so a reducer that is told its count is told 1.
  Value divisor(int channel, Fn part) {
    const bool grouped = needs_.request.problem.grouping.has_value();
    const auto count = [&] {
      return grouped ? build_.emit({Step::result, DType::int64, Instruction::kGroupCount})
                     : Builder::scalar(Source::count, 0, 0);
    };
    if (phase_.reducer->result_count == 1) return count();
    const Value own = build_.apply(part, {result(channel, 1)});
    return grouped && recipe_.reducer == "Mean" ? build_.apply(Fn::multiply, {own, count()}) : own;
  }

  /// Divides each part, in f32 where f64 would give the same bits: that holds the divisor, and
  /// cannot round a quotient onto a tie of a narrower result.
  Value mean(int channel) {
    const Request& request = needs_.request;
    const Value sum = result(channel, 0);
    const int size = info(needs_.result).size;
    const bool single = sum.dtype == DType::float32 && request.carry == nullptr && size <= 4 &&
                        request.count <= 1 << (size == 4 ? 24 : 11);
    const DType real = single ? DType::float32 : DType::float64;
    const auto divided = [&](Fn part) {
      const Value dividend = build_.cast(build_.apply(part, {sum}), real);
      return build_.apply(Fn::divide, {dividend, build_.cast(divisor(channel, part), real)});
    };
    if (kind(sum.dtype) != Kind::complex) return divided(Fn::real);
    const Value re = divided(Fn::real);
    return build_.concat(re, divided(Fn::imag), DType::complex128, 1);
  }

  /// Includes `initial`, or else the identity of a type narrower than the reducer's.
  Value bounded(const Value& value, bool largest) {
    const DType element = needs_.element;
    const bool narrow = is_integral(element) && element != recipe_.value;
    if (!options_.initial && !narrow) return value;
    const int bits = element == DType::boolean ? 1 : 8 * info(element).size;
    const auto identity = [&] {
      const i64 low = kind(element) == Kind::signed_int ? -(i64{1} << (bits - 1)) : 0;
      return Builder::fixed(largest ? low : low + (i64{1} << bits) - 1);
    };
    const Value bound = options_.initial ? Builder::scalar(Source::initial, 0, 0) : identity();
    return build_.apply(largest ? Fn::maximum : Fn::minimum,
                        {value, build_.cast(bound, narrow ? element : value.dtype)});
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
    const Value old = build_.emit(
        {Step::operand, addend.dtype, add_target(phase_, Target::Role::addend, addend, 0)});
    return build_.apply(
        Fn::add, {value, scaled(Source::beta, options_.beta, build_.apply(options_.op_c, {old}))});
  }

  const Needs& needs_;
  const Options& options_;
  const Operation& operation_;
  const Recipe& recipe_;
  Phase& phase_;
  Builder build_;
};

}  // namespace

void add_targets(const Needs& needs, const Recipe& recipe, Program& program, Phase& phase) {
  if (phase.sink == Sink::keep || phase.sink == Sink::merge) {
    phase.targets.push_back({Target::Role::states});
  } else {
    Finisher(needs, recipe, program, phase).add_outputs();
  }
  const Carry* const carry = needs.request.carry;
  if (carry != nullptr && carry->resumes) phase.targets.push_back({Target::Role::prior});
}

int add_target(Phase& phase, Target::Role role, const ConstView& view, int place) {
  if (phase.targets.size() == kMaxTargets) {
    fail(Code::limit_exceeded, "one reduction reads and writes over ", kMaxTargets,
         " values of each row; expected at most that many");
  }
  const DTypeInfo& type = info(view.dtype);
  phase.targets.push_back(
      {role, view.dtype, place, -1, (type.degree > 1 ? view.coefficient_stride : 1) * type.unit()});
  return static_cast<int>(phase.targets.size()) - 1;
}

Value add_result(const Needs& needs, const Recipe& recipe, int channel, int which, Program& program,
                 Phase& phase) {
  return Finisher(needs, recipe, program, phase).adjust(channel, which);
}

}  // namespace tenfold
