// The semantics of each operation: its result types, its reducer and what that is fed.
#pragma once

#include "plan/program.hpp"

namespace tenfold {

int results_per_channel(Op op);
bool is_defined(Op op, DType dtype);
/// The default type of result `which` of `op` on elements of `dtype`. Throws if it has none.
DType result_type(Op op, DType dtype, int which);
/// Throws unless a result whose default type is `natural` may be stored as `dtype`.
void check_result_type(Op op, DType natural, DType dtype);
/// Throws if an option does not apply to the operation, or its guarantee cannot be kept.
void check_options_apply(const Problem& problem, DType element);

struct Recipe {
  std::string reducer;  ///< A template's name.
  DType value;          ///< The type of its elements.
  DType accumulator;
  bool magnitudes = false;  ///< Elements are |x|.
  bool truths = false;      ///< Elements are x != 0.
  bool pairs = false;       ///< Elements are the two factors of a product.
  bool exact = false;

  [[nodiscard]] const ReducerInfo& find(std::string_view name) const;
};

/// `element` is the type of the mapped elements, `result` that of the first output.
Recipe choose_recipe(const Request& request, DType element, DType result);

inline bool is_one(const Scalar& x) { return x.kind() != Scalar::Kind::words && x.number() == 1.0; }
inline bool is_zero(const Scalar& x) {
  return x.kind() != Scalar::Kind::words && x.number() == 0.0;
}

template <class... Ops>
bool is_any_of(Op op, Ops... choices) {
  return ((op == choices) || ...);
}

}  // namespace tenfold
