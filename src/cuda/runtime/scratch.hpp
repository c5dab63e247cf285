// Scratch memory for split reductions. Each stream has its own, and so has each captured graph.
// Nothing here waits for the caller's work.
#pragma once

#include <mutex>

#include "base/lru_cache.hpp"
#include "cuda/kernels/call.hpp"
#include "cuda/runtime/driver.hpp"
#include "tenfold/plan.hpp"

namespace tenfold::cuda {

struct Arena;

/// Held while a run's kernels are enqueued, so that no other thread's can come between them.
struct Scratch {
  std::shared_ptr<Arena> arena;
  std::unique_lock<std::recursive_mutex> lock;
  unsigned* partials = nullptr;
  unsigned* tickets = nullptr;
  kernels::Undecided* undecided = nullptr;
};

/// Its device's context must be current in every call.
class ScratchPool {
 public:
  /// Zeroed tickets, and `bytes` of the launch's workspace or else of the pool's.
  Scratch acquire(const Launch& launch, std::size_t bytes);

 private:
  /// An arena that no work uses, but perhaps that of the stream with this id.
  Arena* take(std::optional<StreamId> id);
  void put_back(Arena* arena);
  std::shared_ptr<Arena> for_stream(CUstream stream);
  std::shared_ptr<Arena> for_graph(CUgraph graph);

  std::mutex mutex_;
  std::vector<Arena*> idle_;  ///< Their last graph is gone, or their last run is enqueued.
  CUstream setup_stream_ = nullptr;
  std::unordered_map<StreamId, std::shared_ptr<Arena>> streams_;
  LruCache<std::weak_ptr<Arena>> captures_{256};
};

}  // namespace tenfold::cuda
