// The five forms, in C++ and through the C ABI, against loops over doubles.
#include <cmath>
#include <random>

#include "expr/dtype.hpp"
#include "support.hpp"
#include "tenfold/tenfold.h"

namespace support {
namespace {

class Forms : public OnDevice {};
TENFOLD_ON_EACH_DEVICE(Forms);

double combine(Op op, double a, double b) {
  return op == Op::sum    ? a + b
         : op == Op::prod ? a * b
         : op == Op::min  ? std::min(a, b)
                          : std::max(a, b);
}

tenfold_view in_c(const View& view) {
  return {sizeof(tenfold_view),
          view.data,
          static_cast<tenfold_dtype>(view.dtype),
          view.shape.size(),
          view.shape.begin(),
          view.strides.empty() ? nullptr : view.strides.begin(),
          static_cast<int>(view.device.kind),
          0,
          view.bounds.begin,
          view.bounds.bytes,
          0};
}

/// Reduces [3, 7, 2] over its middle axis in every form. The values make every result exact.
template <class T>
void check_forms(Device device, Op op, bool through_c) {
  constexpr DType kType = kDTypeOf<T>;
  std::mt19937 random(1);
  std::vector<T> values;
  std::vector<double> want(6);
  double total = 1;
  for (int i = 0; i < 42; ++i) {
    const double value =
        std::ldexp(random() % 2 == 0 ? 1.0 : -1.0, static_cast<int>(random() % 3) - 1);
    double& result = want[i / 14 * 2 + i % 2];
    result = i % 14 < 2 ? value : combine(op, result, value);
    total += value;
    values.push_back(math::convert<T>(value));
  }
  const Buffer<T> input(device, values);
  const View x = input.view(kType, {3, 7, 2});
  const tenfold_view cx = in_c(x);
  const auto code = static_cast<tenfold_op>(op);
  const auto check = [&](const Dims& shape, std::vector<double> expected, auto in_cpp,
                         auto in_abi) {
    Buffer<T> output(device, std::vector<T>(expected.size(), math::convert<T>(1.0)));
    const View y = output.view(kType, shape);
    const tenfold_view cy = in_c(y);
    if (through_c) {
      ASSERT_EQ(in_abi(&cy), TENFOLD_OK) << tenfold_last_error();
    } else {
      in_cpp(y);
    }
    for (std::size_t i = 0; i < expected.size(); ++i)
      EXPECT_EQ(math::convert<double>(output.read()[i]), expected[i]);
  };
  const std::int64_t axis = -2;
  const std::array from{10, 20, 30};
  const std::array to{30, 10};
  check(
      {3, 2}, want, [&](const View& y) { reduce(op, x, {1}, y); },
      [&](auto* y) { return tenfold_reduce(code, &cx, &axis, 1, y, nullptr, nullptr); });
  check(
      {3, 1, 2}, want, [&](const View& y) { reduce_to(op, x, y); },
      [&](auto* y) { return tenfold_reduce_to(code, &cx, y, nullptr, nullptr); });
  check(
      {6}, want, [&](const View& y) { reduce_axis(op, x, {3, 7, 2}, y); },
      [&](auto* y) {
        return tenfold_reduce_axis(code, &cx, nullptr, 3, 7, 2, y, nullptr, nullptr, nullptr);
      });
  check(
      {2, 3}, {want[0], want[2], want[4], want[1], want[3], want[5]},
      [&](const View& y) { reduce_modes(op, x, "abc", y, "ca"); },
      [&](auto* y) {
        return tenfold_reduce_modes(code, &cx, from.data(), y, to.data(), nullptr, nullptr);
      });
  check(
      {1}, {total}, [&](const View& y) { sum_into(x, y, {.blocks = 2}); },
      [&](auto* y) { return tenfold_sum_into(&cx, y, nullptr, nullptr); });
}

TEST_P(Forms, EachFormOperationAndFloatType) {
  for (const bool through_c : {false, true}) {
    for (const Op op : {Op::sum, Op::prod, Op::min, Op::max}) {
      check_forms<math::f16>(device(), op, through_c);
      check_forms<math::bf16>(device(), op, through_c);
      check_forms<float>(device(), op, through_c);
      check_forms<double>(device(), op, through_c);
    }
  }
}

TEST_P(Forms, ColumnMajorModesWithAnAddendAndAComputeType) {
  const Buffer<float> a(device(), {1e8F, -2, 1, 4, -1e8F, 6});
  const Buffer<float> c(device(), {-10, -20});
  Buffer<float> d(device(), {NAN, NAN});
  reduce_modes(Op::sum, a.view(DType::float32, {2, 3}), {0, 1}, d.view(DType::float32, {2}), {0},
               {.alpha = 2,
                .beta = 0.5,
                .op_c = Fn::absolute,
                .addend = c.view(DType::float32, {2}),
                .compute = DType::float64},
               Order::column_major);
  EXPECT_EQ(d.read(), (std::vector<float>{7, 26}));
}

TEST_P(Forms, BoundsGoByTheSpanThatAViewReaches) {
  const Buffer<float> x(device(), {1, 2, 3});
  Buffer<float> y(device(), {7, 7, 7});
  const View out = y.view(DType::float32, {3});
  EXPECT_REFUSED(buffer_too_small, "needs 20 bytes from offset 0 of its buffer, which has 12",
                 reduce_to(Op::sum, x.view(DType::float32, {3}, {2}), out));
  EXPECT_REFUSED(buffer_too_small, "offset -8",
                 reduce_to(Op::sum, x.view(DType::float32, {3}, {-1}), out));
  EXPECT_REFUSED(buffer_too_small, "has 3 elements; expected at least 6",
                 reduce_axis(Op::sum, x.view(DType::float32, {3}), {3, 2, 1}, out));
  EXPECT_REFUSED(limit_exceeded, "overflows",
                 reduce_to(Op::sum, x.view(DType::float32, {3}, {INT64_MAX}), out));
  View none = x.view(DType::koalabear4, {0});
  none.coefficient_stride = INT64_MAX;
  EXPECT_REFUSED(limit_exceeded, "coefficient stride of 9223372036854775807",
                 reduce_to(Op::sum, none, none));
  EXPECT_REFUSED(invalid_argument, "mode 'a' has extent 3",
                 reduce_modes(Op::sum, x.view(DType::float32, {1, 3}), "ab", out, "a"));
  EXPECT_REFUSED(not_atomic, "int8", sum_into(x.view(DType::int8, {3}), y.view(DType::int8, {})));
  View shifted = x.view(DType::float32, {2});
  shifted.data = x.data() + 1;
  EXPECT_REFUSED(invalid_argument, "aligned to 16",
                 reduce(Op::sum, shifted, {0}, y.view(DType::float32, {}), {.alignment = 16}));
  EXPECT_EQ(y.read(), (std::vector<float>{7, 7, 7}));
  reduce_to(Op::sum, x.view(DType::float32, {1000, 3}, {0, 1}), out);
  EXPECT_EQ(y.read(), (std::vector<float>{1000, 2000, 3000}));
}

TEST_P(Forms, APlanTakesTheViewsThatItWasLoweredFrom) {
  const Buffer<float> input(device(), {1, 2, 3, 4, 5, 6});
  Buffer<float> output(device(), {0, 0, 0});
  const ConstView x = input.view(DType::float32, {2, 3});
  const View y = output.view(DType::float32, {3});
  for (const Problem& problem :
       {lower::reduce_to(Op::sum, x, y), lower::reduce_axis(Op::sum, {&x, 1}, {1, 2, 3}, {&y, 1}),
        lower::reduce_modes(Op::sum, x, "ab", y, "b")}) {
    reduce(Op::min, x, {0}, y);
    const Plan plan(problem);
    plan.check(x, y);
    plan.run(x, y);
    EXPECT_EQ(output.read(), (std::vector<float>{5, 7, 9}));
    EXPECT_REFUSED(invalid_argument, "expected the plan's",
                   plan.check(input.view(DType::float32, {3, 2}), y));
  }
}

TEST(Views, TakeTheirTypeFromATypedPointer) {
  const std::array<double, 2> x{0.5, 2};
  double total = 0;
  reduce(Op::sum, {.data = x.data(), .shape = {2}}, {0}, {.data = &total});
  EXPECT_EQ(total, 2.5);

  const auto type_of = []<class T>(T value) { return View{.data = &value}.dtype; };
  EXPECT_EQ(type_of(true), DType::boolean);
  EXPECT_EQ(type_of(std::uint16_t{}), DType::uint16);
  EXPECT_EQ(type_of(0LL), DType::int64);
  EXPECT_EQ(type_of(std::complex<float>{}), DType::complex64);
  EXPECT_EQ(type_of(fields::QM31{}), DType::qm31);
  EXPECT_EQ(type_of(std::byte{}), DType::float32);
  EXPECT_EQ(type_of(std::uint8_t{}), DType::float32);
  EXPECT_EQ(View{.data = static_cast<void*>(&total)}.dtype, DType::float32);
  EXPECT_EQ((View{.data = &total, .dtype = DType::int64}.dtype), DType::int64);
  EXPECT_EQ(ConstView(View{.data = &total}).dtype, DType::float64);
}

TEST(CAbi, ErrorsAreStatusesWithMessages) {
  const Buffer<float> x(Device::cpu(), {1, 2, 3});
  const View view = x.view(DType::float32, {3});
  tenfold_view cx = in_c(view);
  EXPECT_EQ(tenfold_reduce_to(TENFOLD_SUM, &cx, nullptr, nullptr, nullptr),
            TENFOLD_ERROR_INVALID_ARGUMENT);
  EXPECT_STREQ(tenfold_last_error(), "y is NULL; expected a pointer");
  EXPECT_EQ(tenfold_reduce_to(TENFOLD_SUM, &cx, &cx, nullptr, nullptr), TENFOLD_ERROR_OVERLAP);
  EXPECT_EQ(tenfold_reduce_to(99, &cx, &cx, nullptr, nullptr), TENFOLD_ERROR_INVALID_ARGUMENT);
  cx.dtype = -1;
  EXPECT_EQ(tenfold_reduce_to(TENFOLD_SUM, &cx, &cx, nullptr, nullptr), TENFOLD_ERROR_INVALID_TYPE);
}

TEST(CAbi, StructsMayBeOlderOrNewer) {
  const Buffer<float> x(Device::cpu(), {1, NAN, 3});
  Buffer<float> y(Device::cpu(), {0});
  const std::array views{x.view(DType::float32, {3}), y.view(DType::float32, {})};
  const std::array c{in_c(views[0]), in_c(views[1])};
  struct {
    tenfold_options options;
    std::int64_t added;
  } newer{};
  newer.options.skip_nan = 1;
  const auto sum = [&](std::size_t size) {
    newer.options.size = size;
    return tenfold_reduce_to(TENFOLD_SUM, c.data(), &c[1], &newer.options, nullptr);
  };
  EXPECT_EQ(sum(offsetof(tenfold_options, skip_nan)), TENFOLD_OK);
  EXPECT_TRUE(std::isnan(y.read()[0]));
  EXPECT_EQ(sum(sizeof newer), TENFOLD_OK);
  EXPECT_EQ(y.read()[0], 4);
  newer.added = 1;
  EXPECT_EQ(sum(sizeof newer), TENFOLD_ERROR_UNSUPPORTED);
  EXPECT_EQ(sum(0), TENFOLD_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(sum(offsetof(tenfold_options, where) + 4), TENFOLD_ERROR_INVALID_ARGUMENT);
}

TEST_P(Forms, CExpressionsPlansAndAccumulators) {
  const Buffer<float> x(device(), {1, 2, 3});
  Buffer<float> y(device(), {0});
  const std::array views{x.view(DType::float32, {3}), y.view(DType::float32, {})};
  const std::array c{in_c(views[0]), in_c(views[1])};
  const std::array pointers{c.data(), &c[1]};
  std::array<tenfold_expr*, 3> nodes{};
  ASSERT_EQ(tenfold_expr_input(0, nodes.data()) | tenfold_expr_parameter(0, &nodes[1]), TENFOLD_OK);
  ASSERT_EQ(tenfold_expr_apply(TENFOLD_FN_MULTIPLY, nodes.data(), 2, &nodes[2]), TENFOLD_OK);
  const std::int64_t axis = 0;
  tenfold_scalar factor{};
  tenfold_options options{};
  options.size = sizeof options;
  options.parameters = &factor;
  options.parameter_count = 1;
  const tenfold_problem problem{sizeof problem, TENFOLD_MAX, 1,         &axis, pointers.data(), 1,
                                &pointers[1],   1,           &nodes[2], 1,     nullptr};
  tenfold_plan* plan = nullptr;
  ASSERT_EQ(tenfold_reduce_problem(&problem, &options, &plan), TENFOLD_OK);
  for (tenfold_expr* node : nodes) tenfold_expr_destroy(node);
  factor.real = -5;
  tenfold_scalar alpha{};
  alpha.real = 3;
  tenfold_operands operands{};
  operands.size = sizeof operands;
  operands.inputs = &c[0].data;
  operands.outputs = &c[1].data;
  operands.parameters = &factor;
  operands.input_count = operands.output_count = operands.parameter_count = 1;
  operands.alpha = &alpha;
  EXPECT_EQ(tenfold_plan_run(plan, &operands), TENFOLD_OK);
  EXPECT_EQ(y.read()[0], -15);
  operands.alpha = nullptr;
  EXPECT_EQ(tenfold_plan_run(plan, &operands), TENFOLD_OK);
  EXPECT_EQ(y.read()[0], -5);
  tenfold_plan_destroy(plan);

  std::array<tenfold_accumulator*, 2> totals{};
  ASSERT_EQ(tenfold_accumulator_create(TENFOLD_SUM, nullptr, -1, nullptr, nullptr, 0, nullptr,
                                       totals.data()),
            TENFOLD_OK);
  EXPECT_EQ(tenfold_accumulator_update(totals[0], c.data(), nullptr, nullptr, 0, nullptr),
            TENFOLD_OK);
  const auto reload = [](void* place, const void* bytes, std::size_t count) {
    EXPECT_EQ(tenfold_accumulator_load(bytes, count, static_cast<tenfold_accumulator**>(place)),
              TENFOLD_OK);
  };
  EXPECT_EQ(tenfold_accumulator_save(totals[0], reload, static_cast<void*>(&totals[1])),
            TENFOLD_OK);
  EXPECT_EQ(tenfold_accumulator_merge(totals[0], totals[1], nullptr), TENFOLD_OK);
  EXPECT_EQ(tenfold_accumulator_result(totals[0], &c[1], nullptr, nullptr), TENFOLD_OK);
  EXPECT_EQ(y.read()[0], 12);
  for (tenfold_accumulator* total : totals) tenfold_accumulator_destroy(total);
}

}  // namespace
}  // namespace support
