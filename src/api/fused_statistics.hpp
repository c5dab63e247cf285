// The fused functions whose forward pass can leave statistics of each row, which spare the backward
// pass a reduction. `statistics` is empty, or has `statistics_of` views with 1s for the reduced
// axes.
//
// A norm's are the divisor's reciprocal and, for layer norm, the mean. In float64 beside narrower
// data, they give the gradients the bits that they have without statistics. So do a loss's.
#pragma once

#include "api/fused_maps.hpp"

namespace tenfold {

inline std::size_t statistics_of(Variant::Function function) {
  using enum Variant::Function;
  return function == cross_entropy ? 3 : function == layer_norm ? 2 : 1;
}

Problem norm_problem(Variant::Function function, const ConstView& x, const OptionalView& weight,
                     const OptionalView& bias, const Dims& axes, double eps, const View& y,
                     const Options& options, std::span<const View> statistics = {});
/// `statistics` stand in the place of `eps`.
Problem norm_gradients(Variant::Function function, const ConstView& x, const ConstView& grad,
                       const OptionalView& weight, const Dims& axes, double eps,
                       const NormGradients& gradients, const Options& options,
                       std::span<const ConstView> statistics = {});

Problem loss_problem(const ConstView& logits, const ConstView& labels, int axis, const Loss& how,
                     const View& loss, const Options& options,
                     std::span<const View> statistics = {});
Problem loss_gradient(const ConstView& logits, const ConstView& labels, const ConstView& grad,
                      int axis, const Loss& how, const View& grad_logits, const Options& options,
                      std::span<const ConstView> statistics = {});

}  // namespace tenfold
