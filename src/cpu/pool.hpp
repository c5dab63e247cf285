// The CPU's threads. They spin briefly after a job, then sleep, and start afresh after `fork`.
#pragma once

#include <cstdint>
#include <functional>

namespace tenfold::cpu {

/// Runs `work` on up to `threads` threads at once, the caller's among them, and rethrows the first
/// exception. Each call must take tasks from a shared counter until none is left: while the pool
/// serves another caller, this one works alone.
void run_together(int threads, const std::function<void()>& work);

/// Sets round-to-nearest and keeps subnormals for a scope, whatever the thread had chosen.
class StandardFloats {
 public:
  StandardFloats();
  StandardFloats(const StandardFloats&) = delete;
  ~StandardFloats();

 private:
  std::uint64_t saved_;
};

}  // namespace tenfold::cpu
