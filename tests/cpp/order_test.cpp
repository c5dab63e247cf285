// Selection and scans from C++ and from C. Python's tests have their arithmetic and their layouts.
#include <numeric>

#include "support.hpp"

namespace support {
namespace {

using Floats = std::vector<float>;
using Indices = std::vector<std::int64_t>;

class OrderFunctions : public OnDevice {
 protected:
  static constexpr int kLength = 70'001;

  /// Each whole number below `kLength`, once.
  static Floats shuffled() {
    Floats values(kLength);
    for (int i = 0; i < kLength; ++i) values[i] = static_cast<float>(i * 7919L % kLength);
    return values;
  }
  /// Twice, in a workspace that starts anywhere and holds anything.
  static void run_in_workspace(const Problem& problem, std::span<void* const> outputs) {
    const Plan plan(problem);
    const Buffer<std::byte> room(device(), std::vector(plan.workspace_size() + 1, std::byte{0xa5}));
    for (int turn = 0; turn < 2; ++turn) {
      plan.run({{&problem.inputs[0].data, 1}, outputs},
               {.workspace = {room.data() + 1, plan.workspace_size()}});
    }
  }
};
TENFOLD_ON_EACH_DEVICE(OrderFunctions);

TEST_P(OrderFunctions, TopKKeepsToItsWorkspace) {
  const Floats given = shuffled();
  const Buffer<float> x(device(), given);
  for (const int k : {3, 5000}) {
    Buffer<float> values(device(), Floats(k));
    Buffer<std::int64_t> indices(device(), Indices(k));
    run_in_workspace(
        lower::top_k(x.view(DType::float32, {kLength}), k, 0, {.largest = false},
                     values.view(DType::float32, {k}), indices.view(DType::int64, {k})),
        std::array<void*, 2>{values.data(), indices.data()});
    Floats want(k);
    std::iota(want.begin(), want.end(), 0.0F);
    EXPECT_EQ(values.read(), want);
    EXPECT_EQ(given[indices.read().back()], k - 1);
  }
}

TEST_P(OrderFunctions, QuantilesAndScansKeepToTheirWorkspaces) {
  const Buffer<float> x(device(), shuffled());
  Buffer<double> quartiles(device(), {0, 0});
  run_in_workspace(lower::quantile(x.view(DType::float32, {kLength}), {0.75, 0.25}, {0},
                                   Interpolation::linear, quartiles.view(DType::float64, {2})),
                   std::array<void*, 1>{quartiles.data()});
  EXPECT_EQ(quartiles.read(), (std::vector{52500.0, 17500.0}));

  Buffer<double> sums(device(), std::vector<double>(kLength));
  run_in_workspace(lower::cumulative_sum(x.view(DType::float32, {kLength}), 0, {.reverse = true},
                                         sums.view(DType::float64, {kLength})),
                   std::array<void*, 1>{sums.data()});
  EXPECT_EQ(sums.read()[0], 35'000.0 * kLength);
}

TEST(OrderOnCpu, OptionsThatDoNotApplyAreRefused) {
  Floats x{3, 1, 2};
  Floats y{7, 7, 7};
  const ConstView in{.data = x.data(), .shape = {3}};
  const View out{.data = y.data(), .shape = {3}};
  EXPECT_REFUSED(invalid_argument, "initial is given for cumulative_sum",
                 cumulative_sum(in, 0, {}, out, {.initial = 1}));
  EXPECT_REFUSED(unsupported, "mode is exact, which cumulative_sum of floats",
                 cumulative_sum(in, 0, {}, out, {.mode = Mode::exact}));
  EXPECT_REFUSED(invalid_argument, "alpha or beta is given for median",
                 median(in, {0}, {.data = y.data()}, {.alpha = 2}));
  EXPECT_REFUSED(invalid_argument, "where or skip_nan is given for top_k",
                 top_k(in, 3, 0, {}, out, out, {.skip_nan = true}));
  EXPECT_REFUSED(invalid_argument, "out has shape [3]; expected [2]",
                 quantile(in, {0, 1}, {0}, Interpolation::lower, out));
  EXPECT_EQ(y, (Floats{7, 7, 7}));
}

TEST(OrderOnCpu, EachFunctionOfC) {
  const std::array<std::int64_t, 4> counts{0, 2, 4, 5};
  Floats values{4, 1, 8, 2};
  Floats results(5);
  Indices places(2);
  const tenfold_view x = vector_of(values, TENFOLD_FLOAT32, counts[2]);
  const tenfold_view indices = vector_of(places, TENFOLD_INT64, counts[1]);
  tenfold_view out = vector_of(results, TENFOLD_FLOAT32, counts[1]);
  const auto gives = [&](tenfold_status status, const Floats& want) {
    EXPECT_EQ(status, TENFOLD_OK) << tenfold_last_error();
    EXPECT_EQ(Floats(results.begin(), results.begin() + std::ssize(want)), want);
  };
  gives(tenfold_top_k(&x, 2, 0, 1, 0, &out, &indices, nullptr, nullptr), {4, 8});
  EXPECT_EQ(places, (Indices{0, 2}));
  const std::array q{0.5, 0.1};
  const auto quantiles = [&](tenfold_interpolation method) {
    return tenfold_quantile(&x, q.data(), 2, counts.data(), 1, method, &out, nullptr, nullptr);
  };
  gives(quantiles(TENFOLD_HIGHER), {4, 2});
  gives(quantiles(TENFOLD_MIDPOINT), {3, 1.5});
  EXPECT_EQ(quantiles(TENFOLD_MIDPOINT + 1), TENFOLD_ERROR_INVALID_ARGUMENT);
  out.shape = &counts[2];
  gives(tenfold_cumulative_sum(&x, -1, 0, 1, &out, nullptr, nullptr), {15, 11, 10, 2});
  out.shape = &counts[3];
  gives(tenfold_cumulative_prod(&x, 0, 1, 0, &out, nullptr, nullptr), {1, 4, 4, 32, 64});
  out.rank = 0;
  gives(tenfold_median(&x, counts.data(), 1, &out, nullptr, nullptr), {3});
}

}  // namespace
}  // namespace support
