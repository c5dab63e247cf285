#include "machine.hpp"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <cstdio>
#include <mutex>
#include <numeric>
#include <random>
#include <span>
#include <utility>
#include <vector>

namespace emulator {
namespace {

constexpr unsigned kThreads = 256;
constexpr unsigned kWarp = 32;
constexpr unsigned kMaxCluster = 8;
constexpr std::size_t kStackBytes = 1 << 20;

enum class Wait { nothing, warp, block, cluster, exited };
using Jump = std::array<void*, 5>;

struct Fiber {
  Jump jump{};
  Wait wait = Wait::exited;
  unsigned offered = 0;
  unsigned published = 0;
};

struct Machine {
  std::array<std::array<Fiber, kThreads>, kMaxCluster> cluster;
  unsigned created = 0;     ///< Blocks of it that have their stacks.
  std::span<Fiber> fibers;  ///< Of the running block.
  Jump scheduler{};
  void (*kernel)(const void*) = nullptr;
  const void* parameter = nullptr;
  unsigned thread = 0;
  unsigned block = 0;
  unsigned blocks = 0;
  unsigned rank = 0;
  std::vector<std::vector<char>> shared;  ///< Of each block of the cluster, until it exits.
  bool votes = false;
  bool verdict = false;
} machine;

// The builtin jumps are far cheaper than swapcontext, and AddressSanitizer leaves them alone.
[[gnu::noinline]] void jump_to(Jump& to) { __builtin_longjmp(to.data(), 1); }
[[gnu::noinline]] void transfer(Jump& from, Jump& to) {
  if (__builtin_setjmp(from.data()) == 0) jump_to(to);
}

void suspend(Wait wait) {
  Fiber& fiber = machine.fibers[machine.thread];
  fiber.wait = wait;
  transfer(fiber.jump, machine.scheduler);
}

void fiber_main() {
  for (;;) {
    suspend(Wait::exited);
    machine.kernel(machine.parameter);
  }
}

[[gnu::noinline]] void start_fiber(ucontext_t& context) {
  if (__builtin_setjmp(machine.scheduler.data()) == 0) setcontext(&context);
}

void create_fibers() {
  static std::array<char*, kMaxCluster> all;
  char* const stacks = all[machine.created] = new char[kThreads * kStackBytes];
  machine.fibers = machine.cluster[machine.created++];
  for (machine.thread = 0; machine.thread < kThreads; ++machine.thread) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks + machine.thread * kStackBytes, 0, kStackBytes};
    makecontext(&context, fiber_main, 0);
    start_fiber(context);
  }
}

/// Runs one warp until it exits or reaches the block's barrier.
void run_warp(unsigned first) {
  for (;;) {
    unsigned exchanging = 0;
    for (unsigned thread = first; thread < first + kWarp; ++thread) {
      machine.thread = thread;
      if (machine.fibers[thread].wait == Wait::nothing)
        transfer(machine.scheduler, machine.fibers[thread].jump);
      exchanging += machine.fibers[thread].wait == Wait::warp ? 1 : 0;
    }
    if (exchanging == 0) return;
    if (exchanging != kWarp) {
      std::fputs("emulator: only part of a warp reached a shuffle\n", stderr);
      std::abort();
    }
    for (unsigned thread = first; thread < first + kWarp; ++thread) {
      machine.fibers[thread].published = machine.fibers[thread].offered;
      machine.fibers[thread].wait = Wait::nothing;
    }
  }
}

/// Returns whether it stopped at the cluster's barrier.
bool run_block(std::mt19937& random) {
  std::array<unsigned, kThreads / kWarp> warps{};
  std::iota(warps.begin(), warps.end(), 0);
  for (;;) {
    for (Fiber& fiber : machine.fibers) fiber.wait = Wait::nothing;
    machine.verdict = std::exchange(machine.votes, false);
    std::ranges::shuffle(warps, random);
    for (const unsigned warp : warps) run_warp(warp * kWarp);
    const Wait wait = machine.fibers[0].wait;
    const bool together = std::ranges::count(machine.fibers, wait, &Fiber::wait) == kThreads;
    if (together && wait != Wait::block) return wait == Wait::cluster;
    if (!together) {
      std::fputs("emulator: only part of a block reached a barrier\n", stderr);
      std::abort();
    }
  }
}

void run_cluster(unsigned first, unsigned blocks, unsigned shared_bytes, std::mt19937& random) {
  machine.shared.assign(blocks, std::vector<char>(shared_bytes, '\xfe'));
  std::vector<unsigned> ranks(blocks);
  std::iota(ranks.begin(), ranks.end(), 0);
  for (unsigned waiting = blocks; waiting != 0;) {
    waiting = 0;
    std::ranges::shuffle(ranks, random);
    for (const unsigned rank : ranks) {
      machine.fibers = machine.cluster[rank];
      machine.rank = rank;
      machine.block = first + rank;
      const bool waits = run_block(random);
      waiting += waits ? 1 : 0;
      if (!waits) machine.shared[rank] = std::vector<char>();
    }
    if (waiting % blocks != 0) {
      std::fputs("emulator: only part of a cluster reached a barrier\n", stderr);
      std::abort();
    }
  }
}

}  // namespace

unsigned thread_index() { return machine.thread; }
unsigned block_index() { return machine.block; }
unsigned block_count() { return machine.blocks; }
char* shared_memory() { return machine.shared[machine.rank].data(); }
char* shared_memory_of(unsigned rank) {
  if (machine.shared.at(rank).empty()) {
    std::fputs("emulator: a block exited while another still wrote to its shared memory\n", stderr);
    std::abort();
  }
  return machine.shared[rank].data();
}

bool barrier_any(bool vote) {
  machine.votes = machine.votes || vote;
  suspend(Wait::block);
  return machine.verdict;
}

void cluster_barrier() { suspend(Wait::cluster); }

unsigned word_of_lane(unsigned word, unsigned lane) {
  machine.fibers[machine.thread].offered = word;
  suspend(Wait::warp);
  return machine.fibers[machine.thread / kWarp * kWarp + lane % kWarp].published;
}

unsigned vote(bool yes) {
  word_of_lane(yes ? 1 : 0, 0);
  unsigned votes = 0;
  for (unsigned lane = 0; lane < kWarp; ++lane)
    votes |= machine.fibers[machine.thread / kWarp * kWarp + lane].published << lane;
  return votes;
}

unsigned sum_of_warp(unsigned word) {
  word_of_lane(word, 0);
  unsigned sum = 0;
  for (const Fiber& lane : machine.fibers.subspan(machine.thread / kWarp * kWarp, kWarp))
    sum += lane.published;
  return sum;
}

void launch(void (*kernel)(const void*), const void* parameter, unsigned blocks, unsigned cluster,
            unsigned shared_bytes) {
  static std::mutex mutex;
  static std::mt19937 random(1);
  const std::scoped_lock lock(mutex);
  std::fenv_t callers;  // Its rounding and flush-to-zero modes would not reach a GPU.
  std::fegetenv(&callers);
  std::fesetenv(FE_DFL_ENV);
  while (machine.created < cluster) create_fibers();
  machine.kernel = kernel;
  machine.parameter = parameter;
  machine.blocks = blocks;
  std::vector<unsigned> order(blocks / cluster);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  for (const unsigned each : order) run_cluster(each * cluster, cluster, shared_bytes, random);
  std::fesetenv(&callers);
}

}  // namespace emulator
