// Selection and scans in tenfold.h. Each converts its arguments and calls the C++ API.
#include "c/descriptors.hpp"

using namespace tenfold;
using namespace tenfold::c;

tenfold_status tenfold_top_k(const tenfold_view* x, int64_t k, int32_t axis, int32_t largest,
                             int32_t sorted, const tenfold_view* values,
                             const tenfold_view* indices, const tenfold_options* options,
                             tenfold_plan** plan) {
  return submit(options, plan, [&](const Options& settings) {
    return lower::top_k(view_of(x, "x"), k, axis, {largest != 0, sorted != 0},
                        view_of(values, "values"), view_of(indices, "indices"), settings);
  });
}

tenfold_status tenfold_median(const tenfold_view* x, const int64_t* axes, int32_t axis_count,
                              const tenfold_view* y, const tenfold_options* options,
                              tenfold_plan** plan) {
  return submit(options, plan, [&](const Options& settings) {
    return lower::median(view_of(x, "x"), dims_of(axes, axis_count, "axes"), view_of(y, "y"),
                         settings);
  });
}

tenfold_status tenfold_quantile(const tenfold_view* x, const double* q, size_t q_count,
                                const int64_t* axes, int32_t axis_count,
                                tenfold_interpolation method, const tenfold_view* y,
                                const tenfold_options* options, tenfold_plan** plan) {
  return submit(options, plan, [&](const Options& settings) {
    const std::span shares = array_of(q, q_count, "q", kMostArrays);
    return lower::quantile(view_of(x, "x"), {shares.begin(), shares.end()},
                           dims_of(axes, axis_count, "axes"), static_cast<Interpolation>(method),
                           view_of(y, "y"), settings);
  });
}

tenfold_status tenfold_cumulative_sum(const tenfold_view* x, int32_t axis, int32_t include_initial,
                                      int32_t reverse, const tenfold_view* y,
                                      const tenfold_options* options, tenfold_plan** plan) {
  return submit(options, plan, [&](const Options& settings) {
    return lower::cumulative_sum(view_of(x, "x"), axis, {include_initial != 0, reverse != 0},
                                 view_of(y, "y"), settings);
  });
}

tenfold_status tenfold_cumulative_prod(const tenfold_view* x, int32_t axis, int32_t include_initial,
                                       int32_t reverse, const tenfold_view* y,
                                       const tenfold_options* options, tenfold_plan** plan) {
  return submit(options, plan, [&](const Options& settings) {
    return lower::cumulative_prod(view_of(x, "x"), axis, {include_initial != 0, reverse != 0},
                                  view_of(y, "y"), settings);
  });
}
