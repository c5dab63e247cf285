// The table of operations. All that the library knows of one is its row.
#pragma once

#include "plan/recipe.hpp"

namespace tenfold {

/// What a result is, which gives its default type and the way that `initial` joins it.
enum class Result {
  none,
  sum,       ///< Integers widen to 64 bits, and float8 to float32.
  product,   ///< The same.
  average,   ///< Integers become float64.
  measure,   ///< The same, and complex numbers become real.
  smallest,  ///< Of the elements' type.
  largest,
  index,
  count,
  truth,
};

/// What only some operations take, as bits.
enum Takes : unsigned {
  kInitial = 1,
  kCorrection = 2,
  kOrd = 4,
  kExactMode = 8,
  kAtomic = 16,
  kTwoInputs = 32,  ///< Its elements are conj(first) * second.
  kWeights = 64,
};

struct Operation {
  std::string_view name;
  std::string_view reducer;  ///< A template in src/math, which `recipe` may replace.
  Recipe (*recipe)(const Needs& needs);
  std::string_view domain;  ///< The kinds of element, lettered as in expr/functions.hpp.
  std::array<Result, 2> results;
  unsigned options = 0;

  [[nodiscard]] bool takes(Takes option) const { return (options & option) != 0; }
  [[nodiscard]] bool takes(Kind kind) const { return is_in_domain(kind, domain); }
  [[nodiscard]] int inputs() const { return takes(kTwoInputs) ? 2 : 1; }
  [[nodiscard]] int result_count() const { return results[1] == Result::none ? 1 : 2; }
  [[nodiscard]] bool gives(Result result) const {
    return results[0] == result || results[1] == result;
  }
  /// Whether NumPy would want `initial` for no elements.
  [[nodiscard]] bool lacks_identity() const {
    return takes(kInitial) && (gives(Result::smallest) || gives(Result::largest));
  }
};

/// In the order of Op.
std::span<const Operation> operations();
const Operation& info(Op op);

/// What the named fused functions reduce with, beside the operations.
enum class Statistic {
  softmax_terms,
  coarse_softmax_terms,
  std_mean,
  coarse_std_mean,
  coarse_norm
};
/// The `Node::code` of one, which no Op has.
inline int code_of(Statistic statistic) { return -1 - static_cast<int>(statistic); }
const Operation& operation_of(const Node& reduction);

/// The default type of result `which` of `op` on elements of `dtype`. Throws if it has none.
DType result_type(const Operation& op, DType dtype, int which);
/// The types of results that are `natural` by default, when a caller asks for `wanted`.
std::vector<DType> with_type(const Operation& op, std::vector<DType> natural, DType wanted);
/// Throws unless the result of `what`, whose default type is `natural`, may be stored as `dtype`.
void check_result_type(std::string_view what, DType natural, DType dtype);
/// Throws if an option does not apply to the operation, or its guarantee cannot be kept.
void check_options_apply(const Needs& needs);

}  // namespace tenfold
