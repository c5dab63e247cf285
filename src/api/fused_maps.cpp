#include "api/fused_maps.hpp"

#include <cfloat>
#include <cmath>
#include <map>

#include "plan/operations.hpp"

namespace tenfold {
namespace {

using Function = Variant::Function;

/// See `Instruction::relaxed`.
Expr relaxed(const Expr& step, bool allowed = true) {
  Node node = step.node();
  node.relaxed = allowed;
  return Node::make(node);
}
Expr exp(const Variant& v, const Expr& x) { return relaxed({Fn::exp, {x}}, v.coarse); }
Expr log1p(const Expr& x) { return {Fn::log1p, {x}}; }
Expr in_f64(const Expr& x) { return x.cast(DType::float64); }
Expr total(const Expr& x) { return Node::make({Node::Kind::total, 0, 0, {x}}); }

/// `operands` may end with a mask.
Expr result_of(Statistic statistic, const std::vector<Expr>& operands, int which = 0) {
  Node node{Node::Kind::reduce, code_of(statistic), 0, operands, {.masked = operands.size() > 1}};
  node.result = which;
  return Node::make(node);
}
std::array<Expr, 2> both(Statistic statistic, const std::vector<Expr>& operands) {
  return {result_of(statistic, operands), result_of(statistic, operands, 1)};
}

/// sum(exp(x)) is exp(top) * (1 + rest). `rest` is NaN unless `top` is finite.
struct Exponentials {
  Expr top;
  Expr rest;
};

Exponentials exponentials(const Variant& v, const Expr& x, const std::optional<Expr>& mask = {}) {
  const auto [top, rest] =
      both(v.coarse_terms ? Statistic::coarse_softmax_terms : Statistic::softmax_terms,
           mask ? std::vector{x, *mask} : std::vector{x});
  return {top, rest + top * 0};
}

std::vector<Expr> softmax_map(const Variant& v) {
  const bool log = v.function == Function::log_softmax;
  std::optional<Expr> mask;
  if (v.masked) mask = Node::make({Node::Kind::mask});
  const auto masked = [&](const Expr& value, double other) {
    return mask ? where(*mask, value, other) : value;
  };
  const Expr first = Expr::input(0).cast(v.compute);
  if (!v.backward) {
    const auto [top, rest] = exponentials(v, first, mask);
    return {log ? masked(first - top - log1p(rest), -HUGE_VAL)
                : masked(exp(v, first - top) * (1 / (1 + rest)), 0)};
  }
  const Expr& y = first;
  const Expr grad = Expr::input(1).cast(v.compute);
  const Expr sum = reduced(Op::sum, {log ? grad : grad * y}, {.where = mask});
  return {masked(log ? grad - exp(v, y) * sum : y * (grad - sum), 0)};
}

/// A norm's x before its weight, and the statistics of its row.
struct Normalized {
  Expr x;
  Expr reciprocal;  ///< Of what it was divided by.
  Expr mean;
};

// Both precisions scale a row by a power of two, to well inside the range of its type. Without
// that, x less the mean could overflow, and so could the divisor's reciprocal.

/// In f32, from a row's statistics in f64.
Normalized standardize(const Variant& v, const Expr& reciprocal, const Expr& mean) {
  const bool centres = v.function == Function::layer_norm;
  const Expr is_tiny = centres ? (reciprocal > 0x1p64) & (Expr(Fn::absolute, {mean}) < 0x1p-64)
                               : reciprocal > 0x1p64;
  const auto scaled = [&](const Expr& value, double down, DType dtype) {
    const Expr scale = where(reciprocal < 0x1p-64, down, where(is_tiny, 1 / down, 1.0));
    return v.bounded ? value : value * scale.cast(dtype);
  };
  const Expr x = scaled(Expr::input(0).cast(v.compute), 0x1p-64, v.compute);
  const Expr factor = scaled(reciprocal, 0x1p64, DType::float64);
  if (!centres) return {x * factor.cast(v.compute), reciprocal, mean};

  // The mean is taken off in two parts, so that its rounding is no error however large it is.
  const Expr whole = scaled(mean, 0x1p-64, DType::float64);
  const Expr high = whole.cast(v.compute);
  const Expr low = ((whole - high) * factor).cast(v.compute);
  return {relaxed(relaxed(x - high) * factor.cast(v.compute) - low), reciprocal, mean};
}

Normalized normalize(const Variant& v) {
  const bool centres = v.function == Function::layer_norm;
  const Expr x = Expr::input(0).cast(v.compute);
  const Expr eps = Expr::parameter(kEps);
  const auto [deviation, average] =
      both(v.coarse_terms ? Statistic::coarse_std_mean : Statistic::std_mean, {x});
  const Expr mean = in_f64(average);
  // In f64, no square of an f32 overflows. Those of an f64 are avoided.
  if (v.compute == DType::float32) {
    const Expr norm =
        v.coarse_terms ? result_of(Statistic::coarse_norm, {x}) : reduced(Op::vector_norm, {x});
    const Expr square(Fn::square, {in_f64(centres ? deviation : norm)});
    const Expr variance = centres ? square : relaxed(square / Expr::parameter(kRowLength));
    return standardize(v, relaxed(1 / relaxed({Fn::sqrt, {variance + eps}})), mean);
  }

  // The spread of finite numbers is finite, though its rounding may not be.
  const Expr rounded = centres ? deviation : Expr(Fn::hypot, {deviation, mean});
  const Expr spread = where(deviation == deviation, Expr(Fn::minimum, {rounded, DBL_MAX}), rounded);
  const Expr divisor(Fn::hypot, {spread, {Fn::sqrt, {eps}}});
  const Expr size = centres ? divisor + Expr(Fn::absolute, {mean}) : divisor;
  const Expr scale =
      in_f64(where(divisor > 0x1p512, 0x1p-512, where(size < 0x1p-512, 0x1p512, 1.0)));
  const auto scaled = [&](const Expr& value) { return v.bounded ? value : value * scale; };
  const Expr factor = 1 / scaled(divisor);
  if (!centres) return {scaled(x) * factor, scaled(factor), mean};
  const Expr centred = scaled(x) - scaled(mean);
  return {(centred - reduced(Op::mean, {centred})) * factor, scaled(factor), mean};
}

/// From the statistics that the forward pass left, which are the last inputs.
Normalized restore(const Variant& v) {
  const Expr reciprocal = Expr::input(v.weighted ? 3 : 2);
  const Expr mean = Expr::input(v.weighted ? 4 : 3);
  if (v.wide_statistics) return standardize(v, reciprocal, mean);
  const Expr x = Expr::input(0).cast(v.compute);
  const Expr centred = v.function == Function::layer_norm ? x - mean.cast(v.compute) : x;
  return {centred * reciprocal.cast(v.compute), reciprocal, mean};
}

std::vector<Expr> norm_map(const Variant& v) {
  const auto input = [&](int index) { return Expr::input(index).cast(v.compute); };
  const auto [x, reciprocal, average] = v.backward && v.has_statistics ? restore(v) : normalize(v);
  if (!v.backward) {
    const Expr weighted = v.weighted ? x * input(1) : x;
    std::vector map{v.biased ? relaxed(weighted + input(v.weighted ? 2 : 1)) : weighted};
    if (v.has_statistics) map.push_back(reciprocal);
    if (v.has_statistics && v.function == Function::layer_norm) map.push_back(average);
    return map;
  }
  const auto mean = [](const Expr& terms) {
    return reduced(Op::sum, {terms}) / Expr::parameter(kRowLength);
  };
  const Expr grad = input(1);
  const Expr inner = v.weighted ? grad * input(2) : grad;
  const Expr centred = v.function == Function::layer_norm ? relaxed(inner - mean(inner)) : inner;
  std::vector<Expr> map;
  if (v.for_x) map.push_back(relaxed(centred - x * mean(inner * x)) * reciprocal.cast(v.compute));
  if (v.for_weight) map.push_back(total(grad * x));
  if (v.for_bias) map.push_back(total(grad));
  return map;
}

std::vector<Expr> cross_entropy_map(const Variant& v) {
  const Expr x = Expr::input(0).cast(v.compute);
  const Expr label = Expr::input(1).cast(DType::int64);
  const Expr length = Expr::parameter(kRowLength);
  const Expr smoothing = Expr::parameter(kSmoothing).cast(v.compute);
  const Expr ignored = label == Expr::parameter(kIgnoreIndex);
  const Expr valid = (label >= 0) & (label < length);

  const auto [top, rest] = exponentials(v, x);
  const Expr log_sum = log1p(rest);
  const Expr chosen =
      v.empty ? top : Node::make({Node::Kind::pick, 0, 0, {where(valid, label, 0)}});
  const Expr own = top - chosen.cast(v.compute) + log_sum;
  // The top, its probability, and the label's less 1, which would cancel for a confident
  // prediction.
  std::vector statistics{top, 1 / (1 + rest), Expr(Fn::expm1, {-own})};
  if (!v.backward) {
    const Expr loss =
        v.smoothed ? (1 - smoothing) * own + smoothing * (reduced(Op::mean, {top - x}) + log_sum)
                   : own;
    std::vector map{where(ignored, 0, where(valid, loss, NAN))};
    if (v.has_statistics) map.insert(map.end(), statistics.begin(), statistics.end());
    return map;
  }
  if (v.has_statistics) statistics = {Expr::input(3), Expr::input(4), Expr::input(5)};
  const Expr grad = where(valid, Expr::input(2).cast(v.compute), NAN);
  const Expr at_label = grad * (statistics[2] + (smoothing - smoothing / length));
  const Expr share = exp(v, x - statistics[0]) * (grad * statistics[1]);
  const Expr elsewhere = v.smoothed ? share - grad * (smoothing / length) : share;
  const DType index = v.vast ? DType::int64 : DType::uint32;
  const Expr is_label = Node::make({Node::Kind::position}).cast(index) == label.cast(index);
  return {where(ignored, 0, where(is_label, at_label, elsewhere))};
}

}  // namespace

const std::vector<Expr>& map_of(const Variant& variant) {
  thread_local std::map<Variant, std::vector<Expr>> maps;
  std::vector<Expr>& map = maps[variant];
  if (!map.empty()) return map;
  return map = variant.function <= Function::log_softmax  ? softmax_map(variant)
               : variant.function <= Function::layer_norm ? norm_map(variant)
                                                          : cross_entropy_map(variant);
}

}  // namespace tenfold
