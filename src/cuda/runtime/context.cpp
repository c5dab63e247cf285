#include "cuda/runtime/context.hpp"

#include <thread>

#include "base/error.hpp"
#include "cuda/runtime/disk_cache.hpp"
#include "cuda/runtime/nvrtc.hpp"

namespace tenfold::cuda {

int Context::device_count() {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "counting devices");
  return count;
}

Context& Context::of(int device) {
  static auto& contexts =
      *new std::vector<std::atomic<Context*>>(static_cast<std::size_t>(device_count()));
  static std::mutex mutex;
  if (device < 0 || device >= std::ssize(contexts)) {
    fail(Code::invalid_argument, "the device is cuda:", device, "; expected an index below ",
         contexts.size());
  }
  Context* known = contexts[device].load(std::memory_order_acquire);
  if (known != nullptr && known->is_alive()) return *known;
  const std::scoped_lock lock(mutex);
  if (contexts[device] == known) contexts[device] = new Context(device, known);
  return *contexts[device];
}

Context::Context(int device, const Context* previous) : device_(device), previous_(previous) {
  const auto attribute = [&](int which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, device), "querying the device");
    return value;
  };
  card_ = {10 * attribute(kMajor) + attribute(kMinor), attribute(kSmCount),
           attribute(kSharedPerSm)};
  if (card_.architecture < kOldestArchitecture) {
    fail(Code::unavailable, "cuda:", device, " is sm_", card_.architecture,
         "; expected sm_75 or later");
  }
  check(driver().cuDriverGetVersion(&card_.driver), "querying the driver");
  // Drivers before CUDA 12.3 cannot capture such a launch in a graph.
  starts_early_ = card_.architecture >= 90 && card_.driver >= 12030;
  check(driver().cuDevicePrimaryCtxRetain(&handle_, device), "starting the device");
  check(driver().cuCtxGetId(handle_, &id_), "starting the device");
}

bool Context::is_alive() const {
  unsigned long long id = 0;
  return driver().cuCtxGetId(handle_, &id) == 0 && id == id_;
}

Context::Current::Current(const Context& context) {
  CUcontext current = nullptr;
  check(driver().cuCtxGetCurrent(&current), "querying the context");
  if (current == context.handle_) return;
  if (current != nullptr) driver().cuCtxGetDevice(&displaced_device_);
  check(driver().cuCtxPushCurrent(context.handle_), "selecting the device");
  pop_ = driver().cuCtxPopCurrent;
}

Context::Current::Current(const Context& context, CUstream stream) : Current(context) {
  bool foreign = false;
  if (reinterpret_cast<std::uintptr_t>(stream) > kLastDefaultStream) {
    CUcontext owner = nullptr;
    check(driver().cuStreamGetCtx(stream, &owner), "querying the stream");
    foreign = owner != context.handle_;
  } else {
    foreign = displaced_device_ == context.device_;
  }
  if (foreign) {
    fail(Code::invalid_argument, "stream ", stream, " belongs to another context; expected one of ",
         "the primary context of cuda:", context.device_, ", which the CUDA runtime uses");
  }
}

Context::Current::~Current() {
  CUcontext popped = nullptr;
  if (pop_ != nullptr) pop_(&popped);
}

std::string Context::name() const {
  std::array<char, 256> text{};
  check(driver().cuDeviceGetName(text.data(), text.size() - 1, device_), "querying the device");
  return text.data();
}

const Context::Kernel& Context::kernel(const std::string& source) {
  std::unique_lock lock(mutex_);
  Kernel& kernel = kernels_[source];
  lock.unlock();
  const std::scoped_lock once(kernel.mutex);
  if (kernel.function == nullptr) {
    kernel.function = load(source);
    kernel.context = this;
  }
  return kernel;
}

CUfunction Context::load(const std::string& source) {
  const RelaxedCapture relaxed;
  const Compiler compiler(card_);
  const int version = compiler_version_ != 0 ? compiler_version_.load() : compiler.version();
  const DiskCache cache = DiskCache::usual(card_, version);
  CUmodule module = nullptr;
  const std::optional<std::string> cached = cache.load(source);
  if (!cached || driver().cuModuleLoadData(&module, cached->data()) != 0) {
    const std::string cubin = compiler.compile(source, Artifact::cubin);
    if (compiler.version() == version) std::ignore = cache.store(source, cubin);
    check(driver().cuModuleLoadData(&module, cubin.data()), "loading a kernel");
  }
  compiler_version_ = cache.version();
  CUfunction function = nullptr;
  check(driver().cuModuleGetFunction(&function, module, "tenfold_kernel"), "loading a kernel");
  const int most_shared = std::max(64 << 10, card_.shared_per_sm / tuning::kLeastHeldTilesPerSm);
  check(driver().cuFuncSetAttribute(function, kMaxDynamicShared, most_shared), "loading a kernel");
  if (card_.architecture == 90)
    check(driver().cuFuncSetAttribute(function, kLargeClusters, 1), "loading a kernel");
  return function;
}

void Context::launch(CUfunction kernel, const Grid& grid, CUstream stream, void* parameter) const {
  const std::array attributes{
      LaunchAttribute{kMayStartEarly, {1}},
      LaunchAttribute{kClusterDimension, {static_cast<int>(grid.cluster), 1, 1}}};
  const unsigned first = starts_early_ ? 0 : 1;
  const unsigned end = grid.cluster > 1 ? 2 : 1;
  const LaunchConfig config{{grid.blocks, 1, 1}, {kernels::kThreads, 1, 1},
                            grid.shared_bytes,   stream,
                            &attributes[first],  end - first};
  check(driver().cuLaunchKernelEx(&config, kernel, &parameter, nullptr), "launching a kernel");
}

void Context::check_reachable(const void* pointer, std::string_view what) const {
  unsigned type = 0;
  unsigned managed = 0;
  int device = 0;
  constexpr std::array kQuestions{kMemoryType, kIsManaged, kDeviceOrdinal};
  std::array<void*, 3> answers{&type, &managed, &device};
  check(driver().cuPointerGetAttributes(answers.size(), kQuestions.data(), answers.data(), pointer),
        "querying a pointer");
  if (type == 0 || (type == kDeviceMemory && managed == 0 && device != device_)) {
    fail(Code::invalid_argument, what, " at ", pointer, " is ",
         type == 0 ? "host memory" : join("on cuda:", device),
         "; expected memory of cuda:", device_, ". Copy it there, or correct the view's device");
  }
}

bool Context::is_capturing(CUstream stream) {
  int status = 0;
  check(driver().cuStreamGetCaptureInfo(stream, &status, nullptr, nullptr, nullptr, nullptr),
        "querying the stream");
  return status != 0;
}

void Context::notify(CUstream stream, std::function<void(std::exception_ptr)> done) const {
  const Current current(*this, stream);
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, kBlockingEvent | kUntimedEvent), "creating an event");
  const CUresult recorded = driver().cuEventRecord(event, stream);
  std::thread([this, event, recorded, done = std::move(done)] {
    std::exception_ptr error;
    try {
      const Current waiting(*this);
      const RelaxedCapture relaxed;  // Or the wait would end another thread's capture.
      const CUresult result = recorded != 0 ? recorded : driver().cuEventSynchronize(event);
      driver().cuEventDestroy(event);
      check(result, "the stream's work");
    } catch (...) {
      error = std::current_exception();
    }
    done(error);
  }).detach();
}

}  // namespace tenfold::cuda
