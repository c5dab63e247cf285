#include "cpu/pool.hpp"

#include <hwy/cache_control.h>
#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <charconv>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "plan/error.hpp"
#include "tenfold/reduce.hpp"

namespace tenfold {
namespace cpu {
namespace {

constexpr int kMaxThreads = 1024;
/// Long enough to bridge back-to-back calls; short enough to leave the cores to other libraries.
constexpr std::chrono::microseconds kSpin{50};

template <class Done>
void spin_until(Done done) {
  const auto deadline = std::chrono::steady_clock::now() + kSpin;
  while (!done() && std::chrono::steady_clock::now() < deadline) hwy::Pause();
}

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

  void run(int helpers, const std::function<void()>& work) {
    std::unique_lock lock(mutex_);
    if (work_ != nullptr) {
      lock.unlock();
      work();
      return;
    }
    for (; started_ < helpers; ++started_) std::thread([this] { serve(); }).detach();
    work_ = &work;
    seats_ = helpers;
    wake_.notify_all();
    attempt(lock);
    seats_ = 0;
    lock.unlock();
    spin_until([&] { return working_ == 0; });
    lock.lock();
    finished_.wait(lock, [&] { return working_ == 0; });
    work_ = nullptr;
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  void attempt(std::unique_lock<std::mutex>& lock) {
    const std::function<void()>& work = *work_;
    std::exception_ptr error;
    lock.unlock();
    try {
      work();
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (!error_) error_ = error;
  }

  [[noreturn]] void serve() {
    for (;;) {
      spin_until([&] { return seats_ > 0; });
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [&] { return seats_ > 0; });
      --seats_;
      ++working_;
      attempt(lock);
      seats_ = 0;  // The tasks have run out.
      if (--working_ == 0) finished_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable finished_;
  const std::function<void()>* work_ = nullptr;
  std::exception_ptr error_;
  int started_ = 0;
  std::atomic<int> seats_ = 0;  // Written under the mutex; atomic for spinning on.
  std::atomic<int> working_ = 0;
};

int checked_count(int count, std::string_view what, std::string_view text) {
  if (count < 1 || count > kMaxThreads) {
    fail(Code::invalid_argument, what, " is ", text, "; expected 1 to ", kMaxThreads);
  }
  return count;
}

int default_threads() {
  if (const char* const setting = std::getenv("TENFOLD_NUM_THREADS")) {
    const std::string_view text = setting;
    int count = 0;
    if (std::from_chars(text.begin(), text.end(), count).ptr != text.end()) count = 0;
    return checked_count(count, "TENFOLD_NUM_THREADS", text);
  }
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

std::atomic<int> chosen_threads = 0;

#if defined(__x86_64__)
constexpr std::uint64_t kUnusualFloats =
    0xe040;  // MXCSR: flush to zero, rounding, denormals are zero.
std::uint64_t float_control() { return __builtin_ia32_stmxcsr(); }
void set_float_control(std::uint64_t value) { __builtin_ia32_ldmxcsr(value); }
#elif defined(__aarch64__)
constexpr std::uint64_t kUnusualFloats = 0x1c80000;  // FPCR: flush to zero, rounding.
std::uint64_t float_control() {
  std::uint64_t value = 0;
  asm volatile("mrs %0, fpcr" : "=r"(value));
  return value;
}
void set_float_control(std::uint64_t value) { asm volatile("msr fpcr, %0" ::"r"(value)); }
#else
#error "tenfold supports x86-64 and AArch64"
#endif

}  // namespace

void run_together(int threads, const std::function<void()>& work) {
  Pool::instance().run(threads - 1, work);
}

StandardFloats::StandardFloats() : saved_(float_control()) {
  if ((saved_ & kUnusualFloats) != 0) set_float_control(saved_ & ~kUnusualFloats);
}
StandardFloats::~StandardFloats() {
  if ((saved_ & kUnusualFloats) != 0) set_float_control(saved_);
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
