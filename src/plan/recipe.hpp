// How an operation is computed on a type: which reducer serves, and what it is fed.
#pragma once

#include "expr/nodes.hpp"
#include "plan/reducers.hpp"
#include "plan/request.hpp"

namespace tenfold {

struct Operation;

/// What a recipe is chosen for: the problem's own reduction, or one in its map.
struct Needs {
  const Request& request;
  const Operation& operation;
  const Options& options;
  bool masked;
  DType element;  ///< After the map.
  DType result;   ///< Of the first output.
};

struct Recipe {
  /// What the reducer is shown for an element x.
  enum class Term { element, magnitude, coarse_magnitude, truth, falsehood };

  std::string_view reducer;  ///< A template's name.
  DType value;               ///< The type of its elements.
  DType accumulator = value;
  Term term = Term::element;
  bool pairs = false;    ///< Elements are the two factors of a product.
  bool divides = false;  ///< The result is a sum, still to be divided by its count.
  bool roots = false;
  /// In exact mode, the reducer that is always right. It repairs what `reducer` leaves undecided.
  std::string_view exact{};

  [[nodiscard]] const ReducerInfo& find(std::string_view name) const;
};

namespace recipes {
/// The row's reducer on f32, or on f64 where the elements or the result need it.
Recipe floats(const Needs& needs);
Recipe sums(const Needs& needs);
Recipe dots(const Needs& needs);
Recipe products(const Needs& needs);
Recipe means(const Needs& needs);
Recipe comparisons(const Needs& needs);
Recipe truths(const Needs& needs);
Recipe falsehoods(const Needs& needs);
Recipe variances(const Needs& needs);
Recipe deviations(const Needs& needs);
Recipe norms(const Needs& needs);
Recipe logarithms(const Needs& needs);
}  // namespace recipes

/// The type that integers or booleans add up in.
inline DType total_type(DType dtype) {
  return kind(dtype) == Kind::unsigned_int ? DType::uint64 : DType::int64;
}
inline bool is_one(const Scalar& x) { return x.kind() != Scalar::Kind::words && x.number() == 1.0; }
inline bool is_zero(const Scalar& x) {
  return x.kind() != Scalar::Kind::words && x.number() == 0.0;
}

}  // namespace tenfold
