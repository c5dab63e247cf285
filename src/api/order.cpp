// The front ends of selection and scans.
#include "tenfold/order.hpp"

#include "plan/order.hpp"

namespace tenfold::lower {
namespace {

Problem in_order(Op op, const ConstView& x, const Dims& axes, std::vector<View> outputs,
                 const Options& options, Ordering ordering) {
  return {.op = op,
          .inputs = {x},
          .axes = axes,
          .outputs = std::move(outputs),
          .options = options,
          .ordering = std::move(ordering)};
}

Ordering scan(const Scan& how) {
  return {
      .kind = Ordering::Kind::scan, .include_initial = how.include_initial, .reverse = how.reverse};
}

}  // namespace

Problem top_k(const ConstView& x, std::int64_t k, int axis, const TopK& how, const View& values,
              const View& indices, const Options& options) {
  return in_order(
      Op::max_with_index, x, {axis}, {values, indices}, options,
      {.kind = Ordering::Kind::top_k, .k = k, .largest = how.largest, .sorted = how.sorted});
}

Problem median(const ConstView& x, const Dims& axes, const View& y, const Options& options) {
  return in_order(Op::max, x, axes, {y}, options, {.kind = Ordering::Kind::quantile, .q = {0.5}});
}

Problem quantile(const ConstView& x, std::vector<double> q, const Dims& axes, Interpolation method,
                 const View& y, const Options& options) {
  return in_order(
      Op::max, x, axes, {y}, options,
      {.kind = Ordering::Kind::quantile, .q = std::move(q), .method = method, .stacked = true});
}

Problem cumulative_sum(const ConstView& x, int axis, const Scan& how, const View& y,
                       const Options& options) {
  return in_order(Op::sum, x, {axis}, {y}, options, scan(how));
}

Problem cumulative_prod(const ConstView& x, int axis, const Scan& how, const View& y,
                        const Options& options) {
  return in_order(Op::prod, x, {axis}, {y}, options, scan(how));
}

}  // namespace tenfold::lower
