#include "cpu/kernels/targets.hpp"

#include <hwy/targets.h>

#include <atomic>
#include <string>
#include <string_view>
#include <vector>

#include "cpu/kernels.hpp"

namespace tenfold::cpu {
namespace {

/// Those that are compiled and that this machine runs. A lower bit is a better target.
std::int64_t usable_targets() {
  std::int64_t wider = 0;
#if HWY_ARCH_X86
  // F16C, which Clang cannot ask for, is on every processor that has FMA.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2")) {
    wider = HWY_AVX2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw")) {
      wider |= HWY_AVX3;
    }
  }
#endif
  return (wider & HWY_TARGETS) | HWY_STATIC_TARGET;
}

std::int64_t best_of(std::int64_t targets) { return targets & -targets; }

std::atomic<std::int64_t> forced_target{0};

std::int64_t allowed_targets() {
  const std::int64_t forced = forced_target.load();
  return forced != 0 ? forced : usable_targets();
}

}  // namespace

std::int64_t chosen_target() { return best_of(allowed_targets()); }

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (std::int64_t left = allowed_targets(); left != 0; left &= left - 1)
    names.emplace_back(hwy::TargetName(best_of(left)));
  return names;
}

void choose_instruction_set(std::string_view name) {
  std::int64_t left = usable_targets();
  while (left != 0 && name != hwy::TargetName(best_of(left))) left &= left - 1;
  forced_target = best_of(left);
}

}  // namespace tenfold::cpu
