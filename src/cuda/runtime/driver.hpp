// The part of the CUDA driver API that tenfold calls, loaded on first use.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace tenfold::cuda {

using CUresult = int;
using CUcontext = struct CUctx_st*;
using CUmodule = struct CUmod_st*;
using CUfunction = struct CUfunc_st*;
using CUevent = struct CUevent_st*;
using CUgraph = struct CUgraph_st*;
using CUuserObject = struct CUuserObject_st*;
using CUstream = void*;
using StreamId = unsigned long long;

// X(our name, its value, the driver's name). A test compares them with cuda.h.
#define TENFOLD_DRIVER_CONSTANTS(X)                                             \
  X(kOutOfMemory, 2, CUDA_ERROR_OUT_OF_MEMORY)                                  \
  X(kSmCount, 16, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)                     \
  X(kMajor, 75, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)                   \
  X(kMinor, 76, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)                   \
  X(kSharedPerSm, 81, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) \
  X(kMaxDynamicShared, 8, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)      \
  X(kLargeClusters, 14, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)    \
  X(kMemoryType, 2, CU_POINTER_ATTRIBUTE_MEMORY_TYPE)                           \
  X(kIsManaged, 8, CU_POINTER_ATTRIBUTE_IS_MANAGED)                             \
  X(kDeviceOrdinal, 9, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)                     \
  X(kDeviceMemory, 2, CU_MEMORYTYPE_DEVICE)                                     \
  X(kBlockingEvent, 1, CU_EVENT_BLOCKING_SYNC)                                  \
  X(kUntimedEvent, 2, CU_EVENT_DISABLE_TIMING)                                  \
  X(kNonBlockingStream, 1, CU_STREAM_NON_BLOCKING)                              \
  X(kMayStartEarly, 6, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)   \
  X(kClusterDimension, 4, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)                \
  X(kCaptureActive, 1, CU_STREAM_CAPTURE_STATUS_ACTIVE)                         \
  X(kCaptureInvalidated, 2, CU_STREAM_CAPTURE_STATUS_INVALIDATED)               \
  X(kRelaxedCapture, 2, CU_STREAM_CAPTURE_MODE_RELAXED)                         \
  X(kNoDestructorSync, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)                    \
  X(kMoveReference, 1, CU_GRAPH_USER_OBJECT_MOVE)                               \
  X(kLastDefaultStream, 2, CU_STREAM_PER_THREAD)

#define TENFOLD_X(name, value, theirs) inline constexpr int name = value;
TENFOLD_DRIVER_CONSTANTS(TENFOLD_X)
#undef TENFOLD_X

/// The driver's CUlaunchAttribute, with a value made of integers.
struct LaunchAttribute {
  int id;
  alignas(8) std::array<int, 16> value;
};
/// The driver's CUlaunchConfig.
struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  CUstream stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

// X(name, version suffix of its symbol, parameters...). Device pointers are `void*` here.
#define TENFOLD_DRIVER_API(X)                                                        \
  X(cuInit, , unsigned)                                                              \
  X(cuDriverGetVersion, , int*)                                                      \
  X(cuGetErrorString, , CUresult, const char**)                                      \
  X(cuDeviceGetCount, , int*)                                                        \
  X(cuDeviceGetName, , char*, int, int)                                              \
  X(cuDeviceGetAttribute, , int*, int, int)                                          \
  X(cuDevicePrimaryCtxRetain, , CUcontext*, int)                                     \
  X(cuCtxGetCurrent, , CUcontext*)                                                   \
  X(cuCtxPushCurrent, _v2, CUcontext)                                                \
  X(cuCtxPopCurrent, _v2, CUcontext*)                                                \
  X(cuCtxGetId, , CUcontext, unsigned long long*)                                    \
  X(cuCtxGetDevice, , int*)                                                          \
  X(cuModuleLoadData, , CUmodule*, const void*)                                      \
  X(cuModuleGetFunction, , CUfunction*, CUmodule, const char*)                       \
  X(cuFuncSetAttribute, , CUfunction, int, int)                                      \
  X(cuLaunchKernelEx, , const LaunchConfig*, CUfunction, void**, void**)             \
  X(cuPointerGetAttributes, , unsigned, const int*, void**, const void*)             \
  X(cuMemAlloc, _v2, void**, std::size_t)                                            \
  X(cuMemFree, _v2, void*)                                                           \
  X(cuMemsetD8Async, , void*, unsigned char, std::size_t, CUstream)                  \
  X(cuMemcpyAsync, , void*, const void*, std::size_t, CUstream)                      \
  X(cuStreamCreate, , CUstream*, unsigned)                                           \
  X(cuStreamSynchronize, , CUstream)                                                 \
  X(cuStreamWaitEvent, , CUstream, CUevent, unsigned)                                \
  X(cuStreamGetCtx, , CUstream, CUcontext*)                                          \
  X(cuStreamGetId, , CUstream, StreamId*)                                            \
  X(cuStreamGetCaptureInfo, _v2, CUstream, int*, StreamId*, CUgraph*, void*, void*)  \
  X(cuThreadExchangeStreamCaptureMode, , int*)                                       \
  X(cuUserObjectCreate, , CUuserObject*, void*, void (*)(void*), unsigned, unsigned) \
  X(cuGraphRetainUserObject, , CUgraph, CUuserObject, unsigned, unsigned)            \
  X(cuEventCreate, , CUevent*, unsigned)                                             \
  X(cuEventRecord, , CUevent, CUstream)                                              \
  X(cuEventQuery, , CUevent)                                                         \
  X(cuEventSynchronize, , CUevent)                                                   \
  X(cuEventDestroy, _v2, CUevent)

struct Driver {
#define TENFOLD_X(name, suffix, ...) CUresult (*name)(__VA_ARGS__);
  TENFOLD_DRIVER_API(TENFOLD_X)
#undef TENFOLD_X
};

/// Throws `Code::unavailable` without a working driver, or in the child of a process that used it.
const Driver& driver();
/// Whether this process is such a child, where no CUDA resource may be touched.
bool forked();

[[noreturn]] void fail_driver(CUresult result, std::string_view doing);
inline void check(CUresult result, std::string_view doing) {
  if (result != 0) fail_driver(result, doing);
}

/// Permits allocating and loading code while a stream is being captured into a graph.
class RelaxedCapture {
 public:
  RelaxedCapture() : exchange_(driver().cuThreadExchangeStreamCaptureMode) { exchange_(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { exchange_(&mode_); }

 private:
  CUresult (*exchange_)(int*);
  int mode_ = kRelaxedCapture;
};

}  // namespace tenfold::cuda
