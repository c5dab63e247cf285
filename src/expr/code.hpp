// Typed straight-line code: what expressions become, and what both back ends execute.
#pragma once

#include "expr/nodes.hpp"

namespace tenfold {

/// One value of the code. `a`, `b` and `c` are earlier values, except where noted.
struct Instruction {
  enum class Kind {
    operand,  ///< The element of operand `a`; of a target, the one `b` bytes further, if given.
    scalar,   ///< Run-time scalar `a`.
    result,   ///< Result `a` of the reducers; with `kGroupCount`, the elements of the group.
    functor,  ///< Value `c` of the caller's functor at the indices in `a` and `b`.
    store,    ///< Writes `b` to the address `a`. Nothing reads its own value.
    convert,
    apply,
    concat,  ///< The bytes of `a`, then those of `b`.
  };
  static constexpr int kGroupCount = -1;

  Kind kind;
  DType dtype;
  int a = -1;
  int b = -1;
  int c = -1;
  Fn fn = Fn::identity;
  int copies = 1;  ///< A `concat` may be several `dtype`s long.
  /// A back end may take a cheaper way, whose last bits differ: `coarse_exponential` for an f32
  /// `exp`, `coarse_root`, `coarse_modulus` and `divide_by_count` for f64, and one rounding for a
  /// sum or a difference together with the later of its terms that is a product.
  bool relaxed = false;

  [[nodiscard]] int size() const { return copies * info(dtype).size; }
  /// The earlier values that it reads, and -1 for none.
  [[nodiscard]] std::array<int, 3> reads() const {
    return {kind > Kind::result ? a : -1, b, kind == Kind::apply ? c : -1};
  }
  bool operator==(const Instruction&) const = default;
};
using Instructions = std::vector<Instruction>;

/// Where a run-time scalar comes from, and the type that it is converted to.
struct ScalarSlot {
  enum class Source { parameter, constant, alpha, beta, initial, count, fixed };
  Source source;
  int index = 0;  ///< Of a parameter, or of a constant's node.
  DType dtype = DType::float32;
  Scalar fixed = 0;
};

/// A value with the type that NumPy would give it. It is held in that type or a wider one.
struct Value {
  int id = -1;
  DType dtype = DType::boolean;
  /// A plain number is weak: it takes the type of what it meets, and may have no `id` until then.
  bool weak = false;
  ScalarSlot slot{};
};

/// Appends instructions, applying NumPy's typing rules and sharing repeated work.
class Builder {
 public:
  Builder(Instructions& code, std::vector<ScalarSlot>& scalars) : code_(code), scalars_(scalars) {}

  Value emit(const Instruction& instruction);
  /// `example` gives the scalar's kind alone.
  static Value scalar(ScalarSlot::Source source, int index, const Scalar& example);
  static Value fixed(const Scalar& value);
  Value apply(Fn fn, std::span<const Value> arguments, bool relaxed = false);
  Value apply(Fn fn, std::initializer_list<Value> arguments) {
    return apply(fn, std::span(arguments));
  }
  /// Rounds or wraps to `dtype`, and is held in exactly that type.
  Value cast(const Value& value, DType dtype);
  /// Joins the bytes of two values into `copies` of `dtype`.
  Value concat(const Value& a, const Value& b, DType dtype, int copies);

 private:
  static DType common_type(std::span<const Value> values);
  int convert(int id, DType dtype);

  Instructions& code_;
  std::vector<ScalarSlot>& scalars_;
};

/// Whether code converts between two types in one step. Other pairs take two.
constexpr bool converts_directly(const DTypeInfo& from, DType source, const DTypeInfo& to,
                                 DType target) {
  const auto is_hub = [](DType dtype) {
    return dtype == DType::int64 || dtype == DType::uint64 || dtype == DType::float32 ||
           dtype == DType::float64;
  };
  if (from.kind == Kind::field) return from.prime == to.prime && from.degree < to.degree;
  if (to.kind == Kind::field) return source == DType::int64 || source == DType::uint64;
  if (from.kind == Kind::complex) return to.kind == Kind::complex || to.kind == Kind::boolean;
  const bool doubles =
      (from.kind == to.kind || to.kind == Kind::signed_int) && 2 * from.size == to.size;
  return is_hub(source) || is_hub(target) || target == DType::boolean ||
         (source == DType::boolean && target == DType::uint8) ||
         (from.kind <= Kind::signed_int && (target == DType::int32 || doubles));
}

}  // namespace tenfold
