// The planner without a device, and what a Plan promises with one.
#include <atomic>
#include <cmath>
#include <thread>

#include "api/engine.hpp"
#include "base/lru_cache.hpp"
#include "support.hpp"

namespace {
std::atomic<long> allocations = 0;
}
void* operator new(std::size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace support {
namespace {

Problem gpu_sum(const Dims& shape, const Dims& axes, const Dims& strides = {}) {
  return lower::reduce(Op::sum, {.shape = shape, .strides = strides, .device = Device::cuda()},
                       axes,
                       {.shape = result_shape(shape, axis_mask(axes, shape.size()), false),
                        .device = Device::cuda()});
}

TEST(Planner, SortsMergesAndFlipsAxes) {
  const auto layout = [](const Problem& problem) {
    return describe(prepare(problem, "sm_90")->layouts[0].axes);
  };
  EXPECT_EQ(layout(gpu_sum({8, 1, 16, 4, 5}, {0, 3, 4})),
            "reduce 8 @1280B x keep 16 @80B x reduce 20 @4B");
  EXPECT_EQ(layout(gpu_sum({5, 7}, {0, 1}, {1, -5})), "reduce 35 @4B");
  EXPECT_EQ(layout(gpu_sum({5, 7}, {1}, {1, 0})), "reduce 7 @0B x keep 5 @4B");
  EXPECT_EQ(layout(gpu_sum({5, 7}, {0, 1}, {8, 1})), "reduce 5 @32B x reduce 7 @4B");
}

TEST(Planner, ChoosesTheFamilyThatSuitsTheLayout) {
  const auto family = [](const Problem& problem) {
    return std::string(Plan(problem, "sm_90").kernel());
  };
  EXPECT_EQ(family(gpu_sum({1LL << 33}, {0})), "rows");
  EXPECT_EQ(family(gpu_sum({4096, 4096}, {0})), "columns");
  EXPECT_EQ(family(gpu_sum({4096, 4096}, {1}, {1, 4096})), "columns");
  EXPECT_EQ(family(gpu_sum({100000, 3}, {1})), "tiles");
  EXPECT_EQ(family(gpu_sum({100000, 3}, {1}, {100, 7})), "general");
  // Tiny slabs share a tile only if they are one stride apart.
  EXPECT_EQ(family(gpu_sum({9000, 5, 8, 4}, {2})), "tiles");
  EXPECT_EQ(family(gpu_sum({9000, 5, 8, 4}, {2}, {320, 32, 4, 1})), "columns");
  EXPECT_REFUSED(invalid_argument, "sm_60", Plan(gpu_sum({4}, {0}), "sm_60"));
}

TEST(Planner, CachesByTheWholeKey) {
  Problem aligned = gpu_sum({6, 6}, {0});
  const auto first = prepare(aligned, "sm_90");
  EXPECT_EQ(prepare(aligned, "sm_90"), first);
  EXPECT_NE(prepare(aligned, "sm_80"), first);
  EXPECT_NE(prepare(gpu_sum({6, 6}, {0}, {1, 6}), "sm_90"), first);
  aligned.options.alignment = 16;
  EXPECT_NE(prepare(aligned, "sm_90"), first);

  LruCache<int> cache(2);
  int made = 0;
  for (const char* key : {"a", "b", "a", "c", "a", "b"})
    cache.get(key, [&] { return std::make_shared<int>(++made); });
  EXPECT_EQ(made, 4);
}

TEST(Planner, ReportsGuarantees) {
  Problem problem = gpu_sum({1 << 20}, {0});
  problem.inputs[0].dtype = DType::bfloat16;
  const Guarantee promise = Plan(problem, "sm_90").guarantee();
  EXPECT_EQ(promise.accumulator, DType::float32);
  EXPECT_TRUE(promise.deterministic && promise.batch_invariant && !promise.exact);
  problem.atomic = true;
  EXPECT_FALSE(Plan(problem, "sm_90").guarantee().deterministic);
  problem.atomic = false;
  problem.options.mode = Mode::exact;
  EXPECT_TRUE(Plan(problem, "sm_90").guarantee().exact);
}

class Plans : public OnDevice {
 protected:
  static std::vector<float> noise() {
    std::vector<float> values(600001);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i));
    return values;
  }
};
TENFOLD_ON_EACH_DEVICE(Plans);

TEST_P(Plans, AnyWorkspaceGivesTheSameBits) {
  const Buffer<float> input(device(), noise());
  Buffer<float> output(device(), {0, 0, 0});
  const View x = input.view(DType::float32, {200000, 3});
  const View y = output.view(DType::float32, {3});
  const Plan plan(lower::reduce(Op::sum, x, {0}, y));
  plan.run(x, y);
  const std::vector<float> pooled = output.read();

  const Buffer<std::byte> junk(device(),
                               std::vector<std::byte>(plan.workspace_size() + 1, std::byte{0xff}));
  plan.run(x, y, {.workspace = {junk.data() + 1, plan.workspace_size()}});
  EXPECT_EQ(output.read(), pooled);
  for (const std::size_t limit : {0, 1000}) {
    const Plan limited(lower::reduce(Op::sum, x, {0}, y, {.workspace_limit = limit}));
    EXPECT_LE(limited.workspace_size(), limit);
    limited.run(x, y);
    EXPECT_EQ(output.read(), pooled);
  }
  if (device().kind == Device::Kind::cuda) {
    EXPECT_REFUSED(buffer_too_small, "workspace has 4 bytes",
                   plan.check(x, y, {.workspace = {junk.data(), 4}}));
  }
}

TEST_P(Plans, TakeNewWeightsAtEachRun) {
  const Buffer<double> x(device(), {1, 5});
  const Buffer<double> weights(device(), {3, 1, 1, 3});
  Buffer<double> y(device(), {0});
  const Plan plan(lower::reduce(Op::mean, x.view(DType::float64, {2}), {0},
                                y.view(DType::float64, {}),
                                {.weights = weights.view(DType::float64, {2})}));
  plan.run(x.view(DType::float64, {2}), y.view(DType::float64, {}));
  EXPECT_EQ(y.read()[0], 2);
  const void* const input = x.data();
  void* const output = y.data();
  plan.run({.inputs = {&input, 1}, .outputs = {&output, 1}, .weights = weights.data() + 2});
  EXPECT_EQ(y.read()[0], 4);
  EXPECT_REFUSED(invalid_argument, "weights",
                 plan.run({.inputs = {&input, 1}, .outputs = {&output, 1}}));
}

TEST_P(Plans, TakeAlphaBetaAndInitialAtEachRun) {
  const Buffer<double> x(device(), {1, 5});
  Buffer<double> y(device(), {NAN});
  const void* const input = x.data();
  void* const output = y.data();
  const auto plan_of = [&](Op op, const Options& options) {
    return Plan(
        lower::reduce(op, x.view(DType::float64, {2}), {0}, y.view(DType::float64, {}), options));
  };
  const auto run = [&](const Plan& plan, const Scalar* alpha, const Scalar* beta,
                       const Scalar* initial) {
    plan.run({.inputs = {&input, 1},
              .outputs = {&output, 1},
              .alpha = alpha,
              .beta = beta,
              .initial = initial});
    return y.read()[0];
  };
  const Scalar zero = 0;
  const Scalar two = 2;
  const Scalar ten = 10.0;
  const Plan scaled = plan_of(Op::sum, {.initial = 1, .alpha = 3, .beta = 4});
  EXPECT_EQ(run(scaled, nullptr, &zero, nullptr), 21);  // The NaN is not read.
  EXPECT_EQ(run(scaled, &two, &ten, &two), 226);
  const Plan plain = plan_of(Op::sum, {});
  EXPECT_EQ(run(plain, &ten, &two, &two), 532);
  EXPECT_EQ(run(plain, nullptr, nullptr, nullptr), 6);
  EXPECT_EQ(run(plan_of(Op::prod, {.initial = 3}), nullptr, nullptr, &ten), 50);
  EXPECT_REFUSED(invalid_argument, "initial is given",
                 run(plan_of(Op::mean, {}), nullptr, nullptr, &ten));
}

TEST(PlansInC, TakeWeights) {
  std::array x{1.0, 5.0};
  std::array weights{3.0, 1.0, 1.0, 3.0};
  std::array y{0.0};
  const std::int64_t two = 2;
  const std::int64_t one = 1;
  const std::int64_t axis = 0;
  const std::array views{vector_of(x, TENFOLD_FLOAT64, two),
                         vector_of(weights, TENFOLD_FLOAT64, two),
                         vector_of(y, TENFOLD_FLOAT64, one)};
  tenfold_options options{};
  options.size = sizeof options;
  options.weights = &views[1];
  tenfold_plan* plan = nullptr;
  ASSERT_EQ(tenfold_reduce(TENFOLD_MEAN, views.data(), &axis, 1, &views[2], &options, &plan),
            TENFOLD_OK);
  tenfold_operands operands{};
  operands.size = sizeof operands;
  operands.inputs = &views[0].data;
  operands.outputs = &views[2].data;
  operands.input_count = operands.output_count = 1;
  operands.weights = &weights[2];
  EXPECT_EQ(tenfold_plan_run(plan, &operands), TENFOLD_OK);
  EXPECT_EQ(y[0], 4);
  tenfold_plan_destroy(plan);
}

TEST_P(Plans, ChecksWithoutRunningAndServesAnyAlignment) {
  const Buffer<float> input(device(), {100, 1, 2, 3, 4, 5, 6, 7, 8});
  Buffer<float> output(device(), {-1});
  View x = input.view(DType::float32, {8});
  const View y = output.view(DType::float32, {});
  const Plan plan(lower::reduce(Op::sum, x, {0}, y));
  plan.check(x, y);
  EXPECT_REFUSED(invalid_argument, "expected the plan's float32[8]",
                 plan.run(input.view(DType::float32, {7}), y));
  EXPECT_EQ(output.read()[0], -1);
  x.data = input.data() + 1;
  plan.run(x, y);
  completion(device(), nullptr).get();
  EXPECT_EQ(output.read()[0], 36);
}

TEST_P(Plans, SixteenThreadsOnTheirOwnStreamsSharePlansAndCaches) {
  const Buffer<float> input(device(), std::vector<float>(300000, 1));
  Buffer<float> output(device(), std::vector<float>(32));
  const Plan plan(lower::reduce(Op::sum, input.view(DType::float32, {300000}), {0},
                                output.view(DType::float32, {})));
  const bool cuda = device().kind == Device::Kind::cuda;
  std::vector<float> expected(32, 300000);
  std::vector<std::jthread> threads;
  threads.reserve(16);
  for (int i = 0; i < 16; ++i) {
    const int length = 300000 - 8 * (i % 5);
    expected[16 + i] = static_cast<float>(length);
    threads.emplace_back([&, i, length] {
      void* stream = nullptr;
      ASSERT_TRUE(!cuda || (has_cuda() && driver("cuStreamCreate", &stream, 1) == 0));
      const void* const x = input.data();
      void* const y = output.data() + i;
      plan.run({.inputs = {&x, 1}, .outputs = {&y, 1}}, {.stream = stream});
      reduce(Op::sum, input.view(DType::float32, {length}), {0},
             {.data = output.data() + 16 + i, .device = device()}, {.stream = stream});
      completion(device(), stream).get();
    });
  }
  threads.clear();
  EXPECT_EQ(output.read(), expected);
}

bool is_emulated() {
  std::array<char, 256> name{};
  driver("cuDeviceGetName", name.data(), 255, 0);
  return std::string_view(name.data()) == "emulator";
}

TEST(PlansOnCuda, CompletionCarriesTheDevicesError) {
  if (!has_cuda() || !is_emulated()) GTEST_SKIP() << "needs the emulator's fault injection";
  setenv("EMULATOR_FAULT", "cuEventSynchronize", 1);
  // It must outlive the reading of its error: ThreadSanitizer sees who holds a future's state, but
  // not who holds an exception, which the waiting thread may be the last to free.
  const std::shared_future<void> failed = completion(Device::cuda(), nullptr);
  EXPECT_REFUSED(out_of_memory, "the stream's work", failed.get());
  unsetenv("EMULATOR_FAULT");
  EXPECT_NO_THROW(completion(Device::cuda(), nullptr).get());
}

TEST(PlansOnCuda, RefuseHostPointersAndAllocateNothingWhenWarm) {
  if (!has_cuda()) GTEST_SKIP() << "needs a GPU or the emulator";
  const Buffer<float> input(Device::cuda(), std::vector<float>(1 << 18, 1));
  Buffer<float> output(Device::cuda(), {0});
  const ConstView x = input.view(DType::float32, {1 << 18});
  const View y = output.view(DType::float32, {});
  const Plan plan(lower::reduce(Op::sum, x, {0}, y));
  float host = 0;
  EXPECT_REFUSED(invalid_argument, "is host memory",
                 plan.run(x, {.data = &host, .device = Device::cuda()}));
  plan.run(x, y);
  const long before = allocations;
  plan.run(x, y);
  const long during = allocations - before;
  EXPECT_EQ(output.read()[0], 1 << 18);
  if (is_emulated()) GTEST_SKIP() << "the emulator itself allocates";
  EXPECT_EQ(during, 0);
}

}  // namespace
}  // namespace support
