// The main calls of the C++ API. The comment after a `show` is what it prints.
#include <cstdio>
#include <tenfold/tenfold.hpp>

using namespace tenfold;

namespace {

float results[6];
View out(const Dims& shape) { return {.data = results, .shape = shape}; }

template <class T>
void show(const T* values, int count) {
  for (int i = 0; i < count; ++i) {
    std::printf("%.3g%c", static_cast<double>(values[i]), i + 1 < count ? ' ' : '\n');
  }
}

void reductions(const ConstView& x) {
  reduce(Op::sum, x, {1}, out({2}));
  show(results, 2);  // 8 16
  reduce_modes(Op::max, x, "ab", out({3}), "b", {.alpha = 2});
  show(results, 3);  // 8 10 18
  reduce_axis(Op::min, x, {.outer = 3, .length = 2}, out({3}));
  show(results, 3);  // 1 2 3
  reduce_to(Op::mean, x, out({1, 3}));
  show(results, 3);  // 2.5 4 5.5

  float total = 100;
  sum_into(x, {.data = &total});
  show(&total, 1);  // 124

  const Expr value = Expr::input(0);
  Problem large{.inputs = {x}, .axes = {1}, .map = {where(value > 3, value, 0)}};
  large.outputs = {{.data = results, .dtype = result_types(large)[0], .shape = {2}}};
  reduce(large);
  show(results, 2);  // 5 13
}

void layers(const ConstView& x) {
  const float weights[] = {1, 2, 3};
  const std::int64_t classes[] = {1, 0};
  const ConstView weight{.data = weights, .shape = {3}};
  const ConstView labels{.data = classes, .shape = {2}};
  const View y = out({2, 3});

  const float upstream[2][3] = {{1, 0, 0}, {0, 1, 0}};
  float gradients[6];
  float weight_gradients[3];
  const ConstView grad{.data = upstream, .shape = {2, 3}};
  const View grad_x{.data = gradients, .shape = {2, 3}};
  const View grad_weight{.data = weight_gradients, .shape = {3}};

  softmax(x, {1}, y);
  show(results, 3);  // 0.0171 0.936 0.0466
  softmax_backward(y, grad, {1}, grad_x);
  show(gradients, 3);  // 0.0169 -0.0161 -0.000799

  log_softmax(x, {1}, y);
  show(results, 3);  // -4.07 -0.0659 -3.07
  log_softmax_backward(y, grad, {1}, grad_x);
  show(gradients, 3);  // 0.983 -0.936 -0.0466

  rms_norm(x, weight, {1}, 1e-5, y);
  show(results, 3);  // 0.316 3.16 1.9
  rms_norm_backward(x, grad, weight, {1}, 1e-5, {.x = grad_x});
  show(gradients, 3);  // 0.306 -0.0527 -0.0211

  layer_norm(x, weight, std::nullopt, {1}, 1e-5, y);
  show(results, 3);  // -0.981 2.75 -1.18
  layer_norm_backward(x, grad, weight, {1}, 1e-5, {.x = grad_x, .weight = grad_weight});
  show(weight_gradients, 2);  // -0.981 -0.889

  const float ones[] = {1, 1};
  cross_entropy(x, labels, 1, {}, out({2}));
  show(results, 2);  // 0.0659 5.01
  cross_entropy_backward(x, labels, {.data = ones, .shape = {2}}, 1, {}, grad_x);
  show(gradients, 3);  // 0.0171 -0.0638 0.0466

  const Expr value = Expr::input(0);
  fuse({value - reduced(Op::max, {value})}, {x}, {1}, {y});
  show(results, 6);  // -4 0 -3 -5 -6 0
}

void groups(const ConstView& x) {
  const std::int32_t offsets[] = {0, 1, 3};
  reduce_segments(Op::sum, x, {.data = offsets, .shape = {3}}, 1, {out({2, 2})});
  show(results, 4);  // 1 7 4 12

  const std::int32_t columns[] = {1, 0, 1};
  const ConstView keys{.data = columns, .shape = {3}};
  reduce_by_key(Op::sum, x, keys, 1, {out({2, 2})});
  show(results, 4);  // 5 3 3 13

  std::vector<std::int32_t> words(group_words(3, 2));
  const Groups grouped = group_keys(keys, 2, {.data = words.data(), .shape = {std::ssize(words)}});
  reduce_by_key(Op::max, x, grouped, 1, {out({2, 2})});
  show(results, 4);  // 5 2 3 9

  reduce_many(Op::sum, {x, {.data = x.data, .shape = {3}}}, {out({2})});
  show(results, 2);  // 24 8
}

void order(const ConstView& x) {
  std::int64_t indices[4];
  top_k(x, 2, 1, {}, out({2, 2}), {.data = indices, .shape = {2, 2}});
  show(indices, 4);  // 1 2 2 0
  median(x, {1}, out({2}));
  show(results, 2);  // 2 4
  quantile(x, {0.25}, {1}, Interpolation::linear, out({1, 2}));
  show(results, 2);  // 1.5 3.5
  cumulative_sum(x, 1, {}, out({2, 3}));
  show(results, 6);  // 1 6 8 4 7 16
  cumulative_prod(x, 1, {.reverse = true}, out({2, 3}));
  show(results, 6);  // 10 10 2 108 27 9
}

void plans(const ConstView& x) {
  const Plan plan(lower::reduce(Op::max, x, {0}, out({3})));
  plan.run(x, out({3}));
  completion(x.device, nullptr).get();
  show(results, 3);  // 4 5 9

  set_num_threads(2);
  const int threads = get_num_threads();
  show(&threads, 1);  // 2
}

void accumulators(const ConstView& x) {
  Accumulator here(Op::sum, Dims{1}, {.mode = Mode::exact});
  Accumulator there(Op::sum, Dims{1}, {.mode = Mode::exact});
  here.update(x);
  there.update(x);
  here.merge(Accumulator::load(there.save()));
  here.result(out(here.result_shape()));
  show(results, 2);  // 16 32
}

}  // namespace

int main() try {
  const float values[2][3] = {{1, 5, 2}, {4, 3, 9}};
  const ConstView x{.data = values, .shape = {2, 3}};
  reductions(x);
  layers(x);
  groups(x);
  order(x);
  plans(x);
  accumulators(x);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
