// Per-channel statistics of an NCHW batch: once directly, and once through a plan.
#include <cstdio>
#include <tenfold/tenfold.hpp>

int main() try {
  using namespace tenfold;
  std::vector<float> pixels(8 * 3 * 32 * 32);
  for (std::size_t i = 0; i < pixels.size(); ++i)
    pixels[i] = static_cast<float>(i / 1024 % 3 + i % 2);
  std::array<float, 3> mean{};
  std::array<float, 3> variance{};
  const ConstView x{.data = pixels.data(), .dtype = DType::float32, .shape = {8, 3, 32, 32}};
  const View y{.data = variance.data(), .dtype = DType::float32, .shape = {3}};

  reduce(Op::mean, x, {0, 2, 3}, {.data = mean.data(), .dtype = DType::float32, .shape = {3}});
  const Plan plan(lower::reduce(Op::var, x, {0, 2, 3}, y));
  plan.run(x, y);

  std::printf("%s\nchannel 2: mean %g, variance %g\n", plan.describe().c_str(), mean[2],
              variance[2]);
  return mean[2] == 2.5F && variance[2] == 0.25F ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
