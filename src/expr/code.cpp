#include "expr/code.hpp"

#include <optional>

#include "base/error.hpp"

namespace tenfold {
namespace {

/// The type that `fn` works in when its arguments have the common type `dtype`.
DType admit(Fn fn, DType dtype) {
  const FunctionInfo& function = info(fn);
  if (function.takes(kind(dtype))) return dtype;
  if (dtype == DType::boolean && function.takes(Kind::signed_int)) return DType::int64;
  if (is_integral(dtype) && function.takes(Kind::real)) {
    return fn == Fn::divide ? DType::float64 : promote(dtype, DType::float32);
  }
  fail(Code::invalid_type, function.name, " is not defined for ", dtype);
}

bool leaves_unchanged(Fn fn, DType dtype) {
  if (fn == Fn::conjugate || fn == Fn::real) return kind(dtype) != Kind::complex;
  if (fn == Fn::ceil || fn == Fn::floor || fn == Fn::trunc) return is_integral(dtype);
  return fn == Fn::identity;
}

}  // namespace

Value Builder::emit(const Instruction& instruction) {
  const auto id = static_cast<int>(std::ranges::find(code_, instruction) - code_.begin());
  if (id == std::ssize(code_)) code_.push_back(instruction);
  return {id, instruction.dtype};
}

Value Builder::scalar(ScalarSlot::Source source, int index, const Scalar& example) {
  const std::array types{DType::boolean, DType::int64,      DType::uint64,
                         DType::float64, DType::complex128, example.field()};
  return {-1, types[static_cast<int>(example.kind())], true, {source, index}};
}

Value Builder::fixed(const Scalar& value) {
  Value result = scalar(ScalarSlot::Source::fixed, 0, value);
  result.slot.fixed = value;
  return result;
}

DType Builder::common_type(std::span<const Value> values) {
  std::optional<DType> strong;
  std::optional<DType> weak;
  for (const Value& value : values) {
    std::optional<DType>& side = value.weak && kind(value.dtype) != Kind::field ? weak : strong;
    side = promote(side.value_or(value.dtype), value.dtype);
  }
  if (!strong || !weak) return strong.value_or(weak.value_or(DType::boolean));
  if (is_integral(*weak) && *strong != DType::boolean) return *strong;
  if (is_inexact(*strong)) {
    return kind(*weak) == Kind::complex ? promote(*strong, DType::complex64) : *strong;
  }
  return promote(*strong, *weak);
}

Value Builder::apply(Fn fn, std::span<const Value> arguments, bool relaxed) {
  if (leaves_unchanged(fn, arguments[0].dtype)) return arguments[0];
  if (fn == Fn::imag && kind(arguments[0].dtype) != Kind::complex) {
    return cast(fixed(0), arguments[0].dtype);
  }
  const bool selects = fn == Fn::where;
  const DType dtype = admit(fn, common_type(arguments.subspan(selects ? 1 : 0)));
  const DType working = widened(dtype);

  std::array ids{-1, -1, -1};
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    // An extension times its prime field is cheaper than a product of two extensions.
    const bool scales = fn == Fn::multiply && arguments[i].dtype == info(working).prime;
    const DType target = selects && i == 0 ? DType::boolean : scales ? arguments[i].dtype : working;
    ids[i] = cast(arguments[i], target).id;
  }
  if (fn == Fn::multiply && code_[ids[0]].dtype != working) std::swap(ids[0], ids[1]);

  const auto result_type = [&](DType argument) {
    if (info(fn).result == FunctionInfo::Result::truth) return DType::boolean;
    return info(fn).result == FunctionInfo::Result::part ? real_part(argument) : argument;
  };
  const Value result = emit(
      {Instruction::Kind::apply, result_type(working), ids[0], ids[1], ids[2], fn, 1, relaxed});
  // Narrow integers wrap after each step, as NumPy's do. Narrow floats stay in f32.
  return is_integral(result_type(dtype)) ? cast(result, result_type(dtype))
                                         : Value{result.id, result_type(dtype)};
}

Value Builder::cast(const Value& value, DType dtype) {
  if (value.id >= 0) return {convert(value.id, dtype), dtype};
  ScalarSlot slot = value.slot;
  slot.dtype = dtype;
  const auto same = std::ranges::find_if(scalars_, [&](const ScalarSlot& each) {
    return each.source == slot.source && each.index == slot.index && each.dtype == dtype &&
           slot.source != ScalarSlot::Source::fixed;
  });
  const auto place = static_cast<int>(same - scalars_.begin());
  if (same == scalars_.end()) scalars_.push_back(slot);
  return emit({Instruction::Kind::scalar, dtype, place});
}

Value Builder::concat(const Value& a, const Value& b, DType dtype, int copies) {
  return emit({Instruction::Kind::concat, dtype, a.id, b.id, -1, Fn::identity, copies});
}

int Builder::convert(int id, DType dtype) {
  const DType source = code_[id].dtype;
  if (source == dtype) return id;
  if (converts_directly(info(source), source, info(dtype), dtype)) {
    return emit({Instruction::Kind::convert, dtype, id}).id;
  }
  const DType hub = source == DType::boolean ? DType::int64 : widened(source);
  if (hub == source) fail(Code::invalid_type, "cannot convert ", source, " to ", dtype);
  return convert(convert(id, hub), dtype);
}

}  // namespace tenfold
