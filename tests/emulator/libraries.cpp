// Stands in for both libcuda and libnvrtc, so that the whole CUDA back end runs on a CPU.
// "Device" memory is the heap, a "cubin" is a shared library built with AddressSanitizer, and all
// work is done by the time its call returns. Setting EMULATOR_FAULT to a function's name makes
// that function report that it is out of memory. EMULATOR_FULL_DISK lets no file grow between a
// kernel's compilation and its loading. EMULATOR_DRIVER is the driver's version.
#include <dlfcn.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <sstream>
#include <utility>
#include <vector>

#include "../../src/cuda/runtime/driver.hpp"
#include "machine.hpp"

namespace {

namespace fs = std::filesystem;
using tenfold::cuda::kOutOfMemory;

constexpr int kInvalidValue = 1;
constexpr int kNotReady = 600;
constexpr int kDestroyed = 709;
constexpr int kBreaksCapture = 900;

struct Program {
  std::string source;
  std::string log;
  std::string cubin;  // Its size as 16 digits, then the library.
};

std::mutex mutex;
std::map<const char*, std::size_t, std::greater<>> allocations;
thread_local std::array<void*, 8> contexts{};  // A stack, whose bottom is null.
thread_local std::size_t depth = 0;
std::atomic<unsigned long long> generation =
    1;  // Of the primary context, whose handle is `&mutex`.
std::map<void*, void*> stream_owners;
std::set<void*> functions;  // Those loaded since the last reset.
std::atomic<void*> capturing = nullptr;
std::atomic<bool> capture_is_broken = false;
std::vector<std::pair<void*, void (*)(void*)>> user_objects;

bool is_captured(void* stream) { return stream != nullptr && stream == capturing; }
/// For calls that would end a capture.
int waits() {
  if (capturing != nullptr) capture_is_broken = true;
  return capturing != nullptr ? kBreaksCapture : 0;
}

bool faulty(std::string_view function) {
  const char* const fault = std::getenv("EMULATOR_FAULT");
  return fault != nullptr && function == fault;
}

void limit_files(rlim_t bytes) {
  const rlimit limit{bytes, RLIM_INFINITY};
  if (std::getenv("EMULATOR_FULL_DISK") != nullptr) setrlimit(RLIMIT_FSIZE, &limit);
}

std::string read(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

struct Folder {
  fs::path path;
  Folder() {
    std::string pattern = fs::temp_directory_path() / "emulator-XXXXXX";
    path = mkdtemp(pattern.data());
  }
  Folder(const Folder&) = delete;
  ~Folder() { fs::remove_all(path); }
};

template <class T, class Value>
int give(T* place, Value value) {
  *place = static_cast<T>(value);
  return 0;
}

int copy_text(const std::string& text, char* out, std::size_t terminator) {
  std::copy_n(text.c_str(), text.size() + terminator, out);
  return 0;
}

}  // namespace

extern "C" {

int nvrtcVersion(int* major, int* minor) { return give(major, 13) + give(minor, 0); }
int nvrtcGetNumSupportedArchs(int* count) { return give(count, 1); }
int nvrtcGetSupportedArchs(int* architectures) { return give(architectures, 90); }
int nvrtcCreateProgram(Program** program, const char* source) {
  return give(program, new Program{source, {}, {}});
}
int nvrtcDestroyProgram(Program** program) {
  delete *program;
  return 0;
}
int nvrtcCompileProgram(Program* program) {
  if (faulty(__func__)) return kOutOfMemory;
  const Folder folder;
  std::ofstream(folder.path / "kernel.cpp") << program->source;
  const std::string command = "cd " + folder.path.string() +
                              " && env -u LD_PRELOAD " EMULATOR_COMPILE
                              " -shared kernel.cpp -o kernel.so 2> log";
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
  program->log = read(folder.path / "log");
  const std::string library = read(folder.path / "kernel.so");
  const std::string size = std::to_string(library.size());
  program->cubin = std::string(16 - size.size(), '0') + size + library;
  return status;
}
int nvrtcGetProgramLogSize(Program* program, std::size_t* size) {
  return give(size, program->log.size() + 1);
}
int nvrtcGetProgramLog(Program* program, char* out) { return copy_text(program->log, out, 1); }
int nvrtcGetCUBINSize(Program* program, std::size_t* size) {
  return give(size, program->cubin.size());
}
int nvrtcGetCUBIN(Program* program, char* out) {
  limit_files(100);
  return copy_text(program->cubin, out, 0);
}

int cuModuleLoadData(void** module, const char* cubin) {
  limit_files(RLIM_INFINITY);
  const Folder folder;
  std::ofstream(folder.path / "kernel.so", std::ios::binary)
      .write(cubin + 16, std::stol(std::string(cubin, 16)));
  *module = dlopen((folder.path / "kernel.so").c_str(), RTLD_NOW);
  if (*module == nullptr) std::fprintf(stderr, "emulator: %s\n", dlerror());
  return *module == nullptr ? kInvalidValue : 0;
}
int cuModuleGetFunction(void** function, void* module, const char* name) {
  const std::scoped_lock lock(mutex);
  return give(function, *functions.insert(dlsym(module, name)).first);
}
int cuLaunchKernelEx(const tenfold::cuda::LaunchConfig* config, void* function, void** parameters) {
  unsigned cluster = 1;
  for (const auto& attribute : std::span(config->attributes, config->attribute_count)) {
    if (attribute.id == tenfold::cuda::kClusterDimension) cluster = attribute.value[0];
  }
  if (cluster > 8 || config->grid[0] % cluster != 0 || config->grid[0] == 0 ||
      config->shared_bytes > (114 << 10) || contexts[depth] != &mutex)
    return kInvalidValue;
  if (const std::scoped_lock lock(mutex); !functions.contains(function)) return kDestroyed;
  emulator::launch(reinterpret_cast<void (*)(const void*)>(function), parameters[0],
                   config->grid[0], cluster, config->shared_bytes);
  return 0;
}

int cuMemAlloc_v2(void** memory, std::size_t bytes) {
  if (faulty(__func__) || posix_memalign(memory, 256, bytes) != 0) return kOutOfMemory;
  std::memset(*memory, 0xfe, bytes);
  const std::scoped_lock lock(mutex);
  allocations[static_cast<char*>(*memory)] = bytes;
  return 0;
}
int cuMemFree_v2(char* memory) {
  const std::scoped_lock lock(mutex);
  allocations.erase(memory);
  std::free(memory);
  return 0;
}
int cuPointerGetAttributes(unsigned /*count*/, const int* /*which*/, unsigned** answers,
                           const char* pointer) {
  const std::scoped_lock lock(mutex);
  const auto found = allocations.lower_bound(pointer);  // The last that starts at or before it.
  const bool known = found != allocations.end() && pointer < found->first + found->second;
  return give(answers[0], known ? 2 : 0);
}
int cuMemsetD8Async(void* memory, unsigned char byte, std::size_t bytes) {
  std::memset(memory, byte, bytes);
  return 0;
}
int cuMemcpyAsync(void* to, const void* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
  return 0;
}

int cuInit() { return faulty(__func__) ? kOutOfMemory : 0; }
int cuDriverGetVersion(int* version) {
  const char* const given = std::getenv("EMULATOR_DRIVER");
  return give(version, given != nullptr ? std::stoi(given) : 13000);
}
int cuGetErrorString(int /*code*/, const char** text) { return give(text, "emulated error"); }
int cuDeviceGetCount(int* count) { return give(count, 1); }
int cuDeviceGetName(char* name) { return copy_text("emulator", name, 1); }
int cuDeviceGetAttribute(int* value, int which) {
  const std::map<int, int> card{
      {16, 2}, {75, 9}, {76, 0}, {81, 228 << 10}};  // An sm_90 with two SMs.
  return give(value, card.at(which));
}
int cuDevicePrimaryCtxRetain(void** context) { return give(context, &mutex); }
int cuDevicePrimaryCtxReset_v2() {
  const std::scoped_lock lock(mutex);
  for (const auto& [memory, bytes] : std::exchange(allocations, {}))
    std::free(const_cast<char*>(memory));
  functions.clear();
  ++generation;
  return 0;
}
int cuCtxPushCurrent_v2(void* context) { return give(&contexts.at(++depth), context); }
int cuCtxCreate_v2(void** context) {
  return give(context, &generation) + cuCtxPushCurrent_v2(*context);
}
int cuCtxPopCurrent_v2(void** context) { return give(context, contexts.at(depth--)); }
int cuCtxSetCurrent(void* context) {
  return give(&contexts[depth = std::max(depth, 1UL)], context);
}
int cuCtxGetCurrent(void** context) { return give(context, contexts[depth]); }
int cuCtxGetDevice(int* device) { return give(device, 0); }
int cuCtxGetId(void* /*context*/, unsigned long long* id) { return give(id, generation.load()); }
int cuCtxSynchronize() { return waits(); }

int cuStreamCreate(void** stream) {
  const std::scoped_lock lock(mutex);
  *stream = reinterpret_cast<void*>(16 + stream_owners.size());
  stream_owners[*stream] = contexts[depth] != nullptr ? contexts[depth] : &mutex;
  return 0;
}
int cuStreamGetCtx(void* stream, void** context) {
  const std::scoped_lock lock(mutex);
  return stream_owners.contains(stream) ? give(context, stream_owners[stream]) : kInvalidValue;
}
int cuStreamGetId(void* stream, std::size_t* id) {
  return give(id, reinterpret_cast<std::size_t>(stream));
}
int cuStreamSynchronize(void* stream) { return is_captured(stream) ? waits() : 0; }
int cuStreamWaitEvent(void* stream) { return is_captured(stream) ? waits() : 0; }

// A capture runs its work at once and makes no graph. All that it tells is whether it survived.
int cuStreamBeginCapture_v2(void* stream) {
  capturing = stream;
  return 0;
}
int cuStreamGetCaptureInfo_v2(void* stream, int* status, unsigned long long* id) {
  static unsigned long long captures = 0;
  if (id != nullptr && is_captured(stream)) *id = ++captures;
  return give(status, is_captured(stream) ? 1 : 0);
}
int cuStreamEndCapture() {
  capturing = nullptr;
  for (const auto& [object, destroy] : std::exchange(user_objects, {})) destroy(object);
  return capture_is_broken.exchange(false) ? kBreaksCapture : 0;
}
int cuUserObjectCreate(void** /*handle*/, void* object, void (*destroy)(void*)) {
  user_objects.emplace_back(object, destroy);
  return 0;
}
int cuGraphRetainUserObject() { return 0; }
int cuThreadExchangeStreamCaptureMode() { return 0; }

int cuFuncSetAttribute() { return 0; }
int cuEventCreate() { return 0; }
int cuEventRecord() { return 0; }
int cuEventQuery() { return faulty(__func__) ? kNotReady : 0; }
int cuEventSynchronize() { return faulty(__func__) ? kOutOfMemory : 0; }
int cuEventDestroy_v2() { return 0; }

}  // extern "C"
