// What only the CPU's internals show: the limits on its threads, what it prefetches, and what
// exact mode need not repair.
#include <gtest/gtest.h>

#include <climits>
#include <cmath>
#include <fstream>
#include <set>

#include "cpu/allowance.hpp"
#include "cpu/prefetch.hpp"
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

using tenfold::cpu::kCacheLine;
using tenfold::cpu::Lookout;

TEST(Lookout, FollowsRowsThatAreNotWoven) {
  for (const math::i64 stride : {128, 4004, -64}) {
    Lookout lookout(stride, false);
    lookout.move_to(1'000'003);
    for (int row = 0; row < 600; ++row) ASSERT_EQ(lookout.next_row(), 1'000'003 + row * stride);
  }
}

TEST(Lookout, WeavesTheNextWindowFromStrandsInTurn) {
  constexpr math::u64 kWindow = Lookout::kWindow;
  for (const math::u64 row_bytes : {16, 32, 64, 128}) {
    for (const math::u64 rows_in_group : {1, 2, 7, 128}) {
      Lookout lookout(static_cast<math::i64>(row_bytes), true);
      std::set<math::u64> lines;
      for (math::u64 row = 0; row < kWindow / row_bytes; ++row) {
        if (row % rows_in_group == 0) lookout.move_to(5 * kWindow + row * row_bytes);
        const math::u64 offset = lookout.next_row() - 6 * kWindow;
        ASSERT_EQ(offset / (kWindow / Lookout::kStrands), row % Lookout::kStrands);
        for (math::u64 byte = 0; byte < row_bytes && offset + byte < kWindow; byte += kCacheLine)
          lines.insert((offset + byte) / kCacheLine);
      }
      // Later strands start part of a row in, which with the widest rows skips one line.
      EXPECT_EQ(lines.size(), kWindow / kCacheLine - (row_bytes == 128 ? 1 : 0))
          << row_bytes << " x " << rows_in_group;
    }
  }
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
