// What only the CPU's internals show: the limits on its threads, and what exact mode need not
// repair.
#include <gtest/gtest.h>

#include <climits>
#include <cmath>
#include <fstream>

#include "cpu/allowance.hpp"
#include "math/certified_sum.hpp"

namespace {

namespace fs = std::filesystem;
namespace math = tenfold::math;

int quota_with(std::initializer_list<std::array<const char*, 2>> files) {
  const fs::path root = fs::path(testing::TempDir()) / ("groups-" + std::to_string(getpid()));
  for (const auto [name, text] : files) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  const int quota = tenfold::cpu::cpu_quota(root / "membership", root);
  fs::remove_all(root);
  return quota;
}

TEST(CpuQuota, IsTheTightestOfAGroupAndItsAncestors) {
  EXPECT_EQ(quota_with({}), INT_MAX);
  EXPECT_EQ(quota_with({{"membership", "0::/\n"}, {"cpu.max", "max 100000\n"}}), INT_MAX);
  EXPECT_EQ(quota_with({{"membership", "0::/hidden\n"}, {"cpu.max", "20000 100000\n"}}), 1);
  EXPECT_EQ(quota_with({{"membership", "0::/a/b\n"},
                        {"a/b/cpu.max", "800000 100000\n"},
                        {"a/cpu.max", "250000 100000\n"},
                        {"other/cpu.max", "100000 100000\n"}}),
            3);
}

TEST(CpuQuota, IsFoundInTheFirstVersionsHierarchy) {
  EXPECT_EQ(quota_with({{"membership", "5:cpuset:/b\n4:cpu,cpuacct:/a\n"},
                        {"cpu,cpuacct/cpu.cfs_quota_us", "-1\n"},
                        {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
                        {"cpu,cpuacct/a/cpu.cfs_quota_us", "200000\n"},
                        {"cpu,cpuacct/a/cpu.cfs_period_us", "50000\n"}}),
            4);
}

/// The fast pass's verdict on two leaves.
template <class T>
double fast_sum(std::initializer_list<T> first, std::initializer_list<T> second) {
  using R = math::CertifiedSum<T>;
  const math::Arguments arguments{0, {}, 0, {24, -149}, false, false, false};
  const auto state = [&](std::initializer_list<T> terms) {
    auto leaf = R::start(arguments);
    for (const T term : terms) R::add(leaf, term, 0);
    return R::close(leaf, 0, 0);
  };
  return R::finish(R::merge(state(first), state(second)), arguments);
}

TEST(CertifiedSum, DecidesAtOnceBesideNanOrInfinityButNotAfterOverflow) {
  for (const double sum : {fast_sum<float>({1, NAN}, {2}), fast_sum<double>({1}, {NAN, 2}),
                           fast_sum<double>({INFINITY, 1}, {-INFINITY})}) {
    EXPECT_TRUE(std::isnan(sum) && !math::is_undecided(sum));
  }
  EXPECT_EQ(fast_sum<double>({1e308, 1e308}, {-INFINITY}), -INFINITY);
  EXPECT_TRUE(math::is_undecided(fast_sum<double>({1e308, 1e308}, {-1e308, -1e308})));
  EXPECT_TRUE(math::is_undecided(fast_sum<double>({1e308}, {1e308})));
}

}  // namespace
