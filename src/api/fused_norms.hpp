// The norms as PyTorch's own operators have them, where the forward pass leaves statistics of each
// row for the backward pass. Those are the divisor's reciprocal and, for layer norm, the mean.
#pragma once

#include "api/fused_maps.hpp"

namespace tenfold {

/// `statistics` is empty, or has 1s for the reduced axes.
Problem norm_problem(Variant::Function function, const ConstView& x, const OptionalView& weight,
                     const OptionalView& bias, const Dims& axes, double eps, const View& y,
                     const Options& options, std::span<const View> statistics = {});
/// `statistics` stand in the place of `eps`.
Problem norm_gradients(Variant::Function function, const ConstView& x, const ConstView& grad,
                       const OptionalView& weight, const Dims& axes, double eps,
                       const NormGradients& gradients, const Options& options,
                       std::span<const ConstView> statistics = {});

}  // namespace tenfold
