// The named fused functions as expressions, such as a caller of `fuse` might write.
#pragma once

#include "tenfold/fused.hpp"

namespace tenfold {

/// All that shapes a function's map. Its inputs and outputs are in the order of its arguments.
struct Variant {
  enum class Function { softmax, log_softmax, rms_norm, layer_norm, cross_entropy };
  Function function;
  bool backward = false;
  DType compute = DType::float32;
  bool coarse = false;        ///< An exponential need only suit a result of 16 bits or fewer.
  bool coarse_terms = false;  ///< The same for the terms that are summed.
  bool bounded = false;       ///< The elements are far inside the range of `compute`.
  bool masked = false;
  bool weighted = false;
  bool biased = false;
  bool smoothed = false;
  bool empty = false;  ///< Rows have no elements.
  bool vast = false;   ///< A position in a row may need over 32 bits.
  bool for_x = true;   ///< Which gradients of a norm are wanted.
  bool for_weight = false;
  bool for_bias = false;
  bool has_statistics = false;   ///< See fused_statistics.hpp.
  bool wide_statistics = false;  ///< They are wider than `compute`.

  auto operator<=>(const Variant&) const = default;
};

/// The places of a map's parameters.
enum Parameter { kRowLength, kEps, kSmoothing = kEps, kIgnoreIndex };

/// Made once in each thread, because making one takes longer than a small call.
const std::vector<Expr>& map_of(const Variant& variant);

}  // namespace tenfold
