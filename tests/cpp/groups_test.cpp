// Groups from C++ and from C. Python's tests have their arithmetic and their layouts.
#include "support.hpp"

namespace support {
namespace {

using Floats = std::vector<float>;

class GroupFunctions : public OnDevice {};
TENFOLD_ON_EACH_DEVICE(GroupFunctions);

TEST_P(GroupFunctions, APlanTakesNewOffsetsAndKeepsToItsWorkspace) {
  constexpr int kLength = 3000;
  const Buffer<float> x(device(), Floats(kLength, 1));
  const Buffer<int> good(device(), {1, 3, kLength});
  const Buffer<int> bad(device(), {1, 0, kLength});
  Buffer<float> sums(device(), {7, 7});
  const Plan plan(lower::reduce_segments(Op::sum, x.view(DType::float32, {kLength}),
                                         {.dtype = DType::int32, .shape = {3}, .device = device()},
                                         0, {sums.view(DType::float32, {2})},
                                         {.check_indices = true}));
  const Buffer<std::byte> workspace(device(),
                                    std::vector(plan.workspace_size() + 1, std::byte{0xa5}));
  const Launch launch{.workspace = {workspace.data() + 1, plan.workspace_size()}};
  const std::array<const void*, 1> inputs{x.data()};
  const std::array<void*, 1> outputs{sums.data()};
  EXPECT_REFUSED(invalid_argument, "indices is null", plan.run({inputs, outputs}, launch));
  EXPECT_REFUSED(invalid_argument, "offsets[1] is 0; expected 1 to 3000",
                 plan.run({.inputs = inputs, .outputs = outputs, .indices = bad.data()}, launch));
  EXPECT_EQ(sums.read(), (Floats{7, 7}));
  plan.run({.inputs = inputs, .outputs = outputs, .indices = good.data()}, launch);
  EXPECT_EQ(sums.read(), (Floats{2, kLength - 3}));
}

TEST(GroupsOnCpu, WordsThatWereChangedStillKeepToTheInput) {
  Floats x{1, 2, 3, 4};
  Floats y(2);
  const std::array keys{1, 0, 1, 1};
  std::vector<int> words(group_words(4, 2));
  const Groups groups = group_keys({.data = keys.data(), .shape = {4}}, 2,
                                   {.data = words.data(), .shape = {std::ssize(words)}});
  const auto reduce = [&] {
    reduce_by_key(Op::max, {.data = x.data(), .shape = {4}}, groups, 0,
                  {{.data = y.data(), .shape = {2}}});
  };
  std::fill(words.begin() + 3, words.end(), 1 << 30);
  reduce();
  EXPECT_EQ(y, (Floats{4, 4}));
  words[2] = 5;
  EXPECT_REFUSED(invalid_argument, "is 5; expected 1 to 4", reduce());
}

TEST(GroupsOnCpu, EachFunctionOfC) {
  const std::array<std::int64_t, 3> counts{2, 3, 4};
  Floats values{1, 2, 4, 8};
  Floats results(2);
  std::vector indices{0, 1, 4};
  std::vector labels{1, 0, -1, 1};
  const tenfold_view x = vector_of(values, TENFOLD_FLOAT32, counts[2]);
  const tenfold_view offsets = vector_of(indices, TENFOLD_INT32, counts[1]);
  const tenfold_view keys = vector_of(labels, TENFOLD_INT32, counts[2]);
  tenfold_view out = vector_of(results, TENFOLD_FLOAT32, counts[0]);
  const auto gives = [&](tenfold_status status, const Floats& want) {
    EXPECT_EQ(status, TENFOLD_OK) << tenfold_last_error();
    EXPECT_EQ(results, want);
  };
  gives(tenfold_reduce_segments(TENFOLD_SUM, &x, &offsets, 0, &out, nullptr, nullptr, nullptr),
        {1, 14});
  gives(tenfold_reduce_by_key(TENFOLD_SUM, &x, &keys, -1, &out, nullptr, nullptr, nullptr), {2, 9});

  std::int64_t count = 0;
  ASSERT_EQ(tenfold_group_words(4, 2, &count), TENFOLD_OK);
  std::vector<int> room(count);
  const tenfold_view words = vector_of(room, TENFOLD_INT32, count);
  EXPECT_EQ(tenfold_group_keys(&keys, 3, &words, nullptr), TENFOLD_ERROR_INVALID_ARGUMENT);
  ASSERT_EQ(tenfold_group_keys(&keys, 2, &words, nullptr), TENFOLD_OK);
  gives(tenfold_reduce_by_groups(TENFOLD_MAX, &x, &words, 2, 0, &out, nullptr, nullptr, nullptr),
        {2, 8});

  const tenfold_view part = vector_of(values, TENFOLD_FLOAT32, counts[1]);
  const std::array arrays{&x, &part};
  gives(tenfold_reduce_many(TENFOLD_SUM, arrays.data(), 2, &out, nullptr, nullptr, nullptr),
        {15, 7});
  out.rank = 0;
  gives(tenfold_reduce_many(TENFOLD_SUM, arrays.data(), 2, &out, nullptr, nullptr, nullptr),
        {22, 7});
}

}  // namespace
}  // namespace support
