#include "cpu/pool.hpp"

#include <hwy/cache_control.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <chrono>
#include <cstring>
#include <deque>
#include <memory>
#include <thread>
#include <utility>

#include "base/error.hpp"
#include "cpu/allowance.hpp"
#include "tenfold/reduce.hpp"

namespace tenfold {
namespace cpu {
namespace {

constexpr int kMaxThreads = 1024;
/// Long enough that the first helpers are still awake when the caller has woken the last, and calls
/// again; short enough to leave the cores to other libraries.
constexpr std::chrono::microseconds kSpin{200};

using Work = std::function<void(int)>;

std::exception_ptr attempt(const Work& work, int thread) {
  try {
    work(thread);
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

/// One thread of the pool. It and the caller meet at one word, so no thread waits for a lock.
class alignas(64) Helper {
 public:
  explicit Helper(int number) {
    const cpu_set_t allowed = allowed_cpus();
    std::thread thread([this, number] { serve(number); });
    pthread_setaffinity_np(thread.native_handle(), sizeof allowed, &allowed);
    thread.detach();
  }

  void offer(const Work& work) {
    work_ = &work;
    set(State::offered);
  }
  /// Takes the offer back, or else waits for the work.
  std::exception_ptr finish() {
    State state = State::offered;
    if (!state_.compare_exchange_strong(state, State::idle)) wait_while(State::working);
    return std::exchange(error_, nullptr);
  }

 private:
  enum class State { idle, offered, working };

  void set(State state) {
    state_ = state;
    if (sleepers_ != 0) state_.notify_all();
  }
  void wait_while(State state) {
    const auto deadline = std::chrono::steady_clock::now() + kSpin;
    while (state_ == state && std::chrono::steady_clock::now() < deadline) hwy::Pause();
    if (state_ != state) return;
    ++sleepers_;
    state_.wait(state);
    --sleepers_;
  }
  [[noreturn]] void serve(int number) {
    for (;;) {
      wait_while(State::idle);
      State state = State::offered;
      if (!state_.compare_exchange_strong(state, State::working)) continue;
      error_ = attempt(*work_, number);
      set(State::idle);
    }
  }

  std::atomic<State> state_ = State::idle;
  /// The standard library counts them too, but for many words together: each `notify_all` would
  /// be a system call while any helper slept.
  std::atomic<int> sleepers_ = 0;
  const Work* work_ = nullptr;
  std::exception_ptr error_;
};

class Pool {
 public:
  static Pool& instance() {
    // Never destroyed. A forked child abandons its parent's pool, whose threads it does not have.
    static Pool* pool = [] {
      pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
      return new Pool;
    }();
    return *pool;
  }

  void run(int threads, const Work& work) {
    if (busy_.exchange(true)) return work(0);
    const auto release = [](std::atomic<bool>* busy) { *busy = false; };
    const std::unique_ptr<std::atomic<bool>, decltype(release)> held(&busy_);
    while (std::ssize(helpers_) < threads - 1) helpers_.emplace_back(helpers_.size() + 1);
    for (int i = 0; i < threads - 1; ++i) helpers_[i].offer(work);
    std::exception_ptr error = attempt(work, 0);
    for (int i = 0; i < threads - 1; ++i) {
      if (const std::exception_ptr other = helpers_[i].finish()) error = other;
    }
    if (error) std::rethrow_exception(error);
  }

 private:
  std::atomic<bool> busy_ = false;  // Not a mutex, since a functor may call the library in turn.
  std::deque<Helper> helpers_;
};

int checked_count(int count, std::string_view what, std::string_view text) {
  if (count < 1 || count > kMaxThreads) {
    fail(Code::invalid_argument, what, " is ", text, "; expected 1 to ", kMaxThreads);
  }
  return count;
}

/// The number that `text` holds, or else 0.
int count_in(std::string_view text) {
  int count = 0;
  return std::from_chars(text.begin(), text.end(), count).ptr == text.end() ? count : 0;
}

/// A list has a number for each level of nesting. To complain of a bad one is OpenMP's business.
int read_openmp_threads() noexcept {
  const char* const text = std::getenv("OMP_NUM_THREADS");
  return text != nullptr ? count_in({text, std::strcspn(text, ", ")}) : 0;
}
/// Read as the library loads, as OpenMP does: a Dask client later sets it to 1, for its workers.
const int openmp_threads = read_openmp_threads();

int default_threads() {
  if (const char* const text = std::getenv("TENFOLD_NUM_THREADS"))
    return checked_count(count_in(text), "TENFOLD_NUM_THREADS", text);
  if (openmp_threads > 0) return std::min(openmp_threads, kMaxThreads);
  static const int quota = cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
  const cpu_set_t allowed = allowed_cpus();
  return std::clamp(CPU_COUNT(&allowed), 1, quota);
}

std::atomic<int> chosen_threads = 0;

}  // namespace

void run_together(int threads, const Work& work) {
  threads == 1 ? work(0) : Pool::instance().run(threads, work);
}

}  // namespace cpu

void set_num_threads(int count) {
  cpu::chosen_threads = cpu::checked_count(count, "the number of threads", std::to_string(count));
}

int get_num_threads() {
  const int chosen = cpu::chosen_threads;
  return chosen != 0 ? chosen : cpu::default_threads();
}

}  // namespace tenfold
