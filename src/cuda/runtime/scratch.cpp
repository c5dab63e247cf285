#include "cuda/runtime/scratch.hpp"

#include <bit>

#include "base/error.hpp"
#include "cuda/tuning.hpp"

namespace tenfold::cuda {

/// Memory that kernels use one after another. Each leaves the counters zero, as it found them.
struct Arena {
  struct Counters {
    kernels::Undecided undecided;
    unsigned tickets[tuning::kMaxTickets];
  };

  std::recursive_mutex mutex;  ///< A plan may hold it while it runs other plans.
  Counters* counters = nullptr;
  /// The newest buffer. Enqueued or captured kernels may use older ones, so those stay too: each
  /// is at most half the next.
  void* partials = nullptr;
  std::size_t capacity = 0;
  CUevent last_use = nullptr;  ///< By a stream that borrowed it. A graph lets go only when idle.
  StreamId borrower = 0;
};

namespace {

/// The end of a stream cannot be seen, so only this many keep an arena. Later ones borrow one for
/// each run, which costs them an event.
constexpr std::size_t kOwningStreams = 256;
constexpr std::size_t kFirstCapacity = 64 << 10;

void* allocate(std::size_t bytes) {
  const RelaxedCapture relaxed;
  void* memory = nullptr;
  check(driver().cuMemAlloc(&memory, bytes), "scratch memory");
  return memory;
}

}  // namespace

Arena* ScratchPool::take(std::optional<StreamId> id) {
  const RelaxedCapture relaxed;
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(idle_, [&](const Arena* arena) {
    return arena->borrower == id || driver().cuEventQuery(arena->last_use) == 0;
  });
  if (found != idle_.end()) {
    Arena* const arena = *found;
    idle_.erase(found);
    return arena;
  }
  if (setup_stream_ == nullptr)
    check(driver().cuStreamCreate(&setup_stream_, kNonBlockingStream), "creating a stream");
  lock.unlock();
  auto arena = std::make_unique<Arena>();
  arena->counters = static_cast<Arena::Counters*>(allocate(sizeof(Arena::Counters)));
  check(driver().cuEventCreate(&arena->last_use, kUntimedEvent), "creating an event");
  // On a stream of our own, because the caller's may be capturing.
  check(driver().cuMemsetD8Async(arena->counters, 0, sizeof(Arena::Counters), setup_stream_),
        "clearing tickets");
  check(driver().cuStreamSynchronize(setup_stream_), "clearing tickets");
  return arena.release();
}

void ScratchPool::put_back(Arena* arena) {
  const std::scoped_lock lock(mutex_);
  idle_.push_back(arena);
}

std::shared_ptr<Arena> ScratchPool::for_stream(CUstream stream) {
  StreamId id = 0;
  check(driver().cuStreamGetId(stream, &id), "querying the stream");
  std::unique_lock lock(mutex_);
  if (const auto own = streams_.find(id); own != streams_.end()) return own->second;
  lock.unlock();
  std::shared_ptr<Arena> arena(take(id), [this, stream, id](Arena* done) {
    driver().cuEventRecord(done->last_use, stream);
    done->borrower = id;
    put_back(done);
  });
  const std::scoped_lock relock(mutex_);
  if (streams_.size() < kOwningStreams) streams_.try_emplace(id, arena);
  return arena;
}

std::shared_ptr<Arena> ScratchPool::for_graph(CUgraph graph) {
  // The graph and its executables own the arena. The destructor may not call CUDA, and does not.
  std::shared_ptr<Arena> arena(take(std::nullopt), [this](Arena* done) { put_back(done); });
  CUuserObject owner = nullptr;
  const auto destroy = [](void* held) { delete static_cast<std::shared_ptr<Arena>*>(held); };
  check(driver().cuUserObjectCreate(&owner, new std::shared_ptr(arena), destroy, 1,
                                    kNoDestructorSync),
        "capturing");
  check(driver().cuGraphRetainUserObject(graph, owner, 1, kMoveReference), "capturing");
  return arena;
}

Scratch ScratchPool::acquire(const Launch& launch, std::size_t bytes) {
  std::array<StreamId, 2> ids{};  // Of the stream, and of its capture, which is never reused.
  int status = 0;
  CUgraph graph = nullptr;
  check(driver().cuStreamGetCaptureInfo(launch.stream, &status, &ids[1], &graph, nullptr, nullptr),
        "querying the stream");

  if (status == kCaptureInvalidated) {
    fail(Code::device_failed, "an earlier call invalidated the stream's capture; end it and retry");
  }

  Scratch scratch;
  const std::string_view key(reinterpret_cast<const char*>(ids.data()), sizeof ids);
  if (status == kCaptureActive) {
    ids[0] = reinterpret_cast<std::uintptr_t>(
        launch.stream);  // A capturing stream refuses to give its id.
    scratch.arena =
        captures_
            .get(key, [&] { return std::make_shared<std::weak_ptr<Arena>>(for_graph(graph)); })
            ->lock();
  } else {
    scratch.arena = for_stream(launch.stream);
  }

  Arena& arena = *scratch.arena;
  scratch.lock = std::unique_lock(arena.mutex);
  void* partials = launch.workspace.data();
  if (partials == nullptr) {
    if (bytes > arena.capacity) {
      const std::size_t capacity = std::max(std::bit_ceil(bytes), kFirstCapacity);
      arena.partials = allocate(capacity);
      arena.capacity = capacity;
    }
    partials = arena.partials;
  }
  scratch.partials = static_cast<unsigned*>(std::align(16, 0, partials, bytes));
  scratch.tickets = arena.counters->tickets;
  scratch.undecided = &arena.counters->undecided;
  return scratch;
}

}  // namespace tenfold::cuda
