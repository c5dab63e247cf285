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

/// The driver's CUlaunchAttribute, with a value that is one integer.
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
  X(cuCtxSynchronize, , void)                                                        \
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
  X(cuStreamGetId, , CUstream, StreamId*)                                            \
  X(cuStreamGetCaptureInfo, _v2, CUstream, int*, StreamId*, CUgraph*, void*, void*)  \
  X(cuThreadExchangeStreamCaptureMode, , int*)                                       \
  X(cuUserObjectCreate, , CUuserObject*, void*, void (*)(void*), unsigned, unsigned) \
  X(cuGraphRetainUserObject, , CUgraph, CUuserObject, unsigned, unsigned)            \
  X(cuEventCreate, , CUevent*, unsigned)                                             \
  X(cuEventRecord, , CUevent, CUstream)                                              \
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
  int mode_ = 2;  // CU_STREAM_CAPTURE_MODE_RELAXED
};

}  // namespace tenfold::cuda
