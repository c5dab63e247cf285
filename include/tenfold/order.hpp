// Selection and scans: top-k, medians and quantiles, and cumulative sums and products.
#pragma once

#include "tenfold/reduce.hpp"

namespace tenfold {

struct TopK {
  bool largest = true;
  bool sorted = true;  ///< Otherwise the results come in the order of their indices.
};

struct Scan {
  bool include_initial = false;  ///< The identity comes first, so the output's axis is 1 longer.
  bool reverse = false;          ///< The scan starts at the end of the axis.
};

/// The problems that the functions below run.
namespace lower {
TENFOLD_API Problem top_k(const ConstView& x, std::int64_t k, int axis, const TopK& how,
                          const View& values, const View& indices, const Options& options = {});
TENFOLD_API Problem median(const ConstView& x, const Dims& axes, const View& y,
                           const Options& options = {});
TENFOLD_API Problem quantile(const ConstView& x, std::vector<double> q, const Dims& axes,
                             Interpolation method, const View& y, const Options& options = {});
TENFOLD_API Problem cumulative_sum(const ConstView& x, int axis, const Scan& how, const View& y,
                                   const Options& options = {});
TENFOLD_API Problem cumulative_prod(const ConstView& x, int axis, const Scan& how, const View& y,
                                    const Options& options = {});
}  // namespace lower

/// The first `k` of a stable sort along `axis`. NaN ranks above +inf, and the zeros tie.
inline void top_k(const ConstView& x, std::int64_t k, int axis, const TopK& how, const View& values,
                  const View& indices, const Options& options = {}) {
  reduce(lower::top_k(x, k, axis, how, values, indices, options));
}

/// `y` is shaped as a sum's result. It is NaN where an element is, or where there is none.
inline void median(const ConstView& x, const Dims& axes, const View& y,
                   const Options& options = {}) {
  reduce(lower::median(x, axes, y, options));
}
/// `y` has a further, first axis, with an entry for each of `q`.
inline void quantile(const ConstView& x, std::vector<double> q, const Dims& axes,
                     Interpolation method, const View& y, const Options& options = {}) {
  reduce(lower::quantile(x, std::move(q), axes, method, y, options));
}

/// A longer axis changes no earlier bit. `y` may be `x` itself.
inline void cumulative_sum(const ConstView& x, int axis, const Scan& how, const View& y,
                           const Options& options = {}) {
  reduce(lower::cumulative_sum(x, axis, how, y, options));
}
inline void cumulative_prod(const ConstView& x, int axis, const Scan& how, const View& y,
                            const Options& options = {}) {
  reduce(lower::cumulative_prod(x, axis, how, y, options));
}

}  // namespace tenfold
