// What both back ends know of selection and scans, which give each line several results.
#pragma once

#include "plan/layout.hpp"

namespace tenfold {

using Ordering = Problem::Ordering;

/// That of the function that its ordering stands for, or else of its operation.
std::string_view name(const Problem& problem);
/// Checks all but the outputs, and returns their shape.
Dims ordered_shape(const Problem& problem, bool keepdims);
/// Whether quantiles are elements of an integer type, which no float need hold.
bool gives_integers(const Problem& problem);
Program compile_quantiles(const Request& request);

/// A *line* is one index of the kept axes. Its elements are its *steps*.
struct OrderLayout : Layout {
  Axes lines{};  ///< With the operands' strides and then the targets'. Never empty.
  Axes steps{};  ///< In the order in which a scan takes them. Never empty.
  std::vector<i64> result_strides{};  ///< In each target, from a line's result to its next.
  i64 results = 0;                    ///< Of each line.
  bool across = false;                ///< Neighbours in memory belong to different lines.

  OrderLayout(const Request& request, const Program& program);
};

}  // namespace tenfold
