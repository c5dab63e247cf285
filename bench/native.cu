// The GPU's ceiling, and CUB as a peer.
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cstdint>
#include <cub/cub.cuh>

namespace {

/// Each block reads one stretch of the input and writes its share of the output.
template <int kLoads>
__global__ void stream_kernel(const uint4* in, int64_t reads, uint4* out, int64_t writes,
                              int64_t each) {
  const int64_t first = int64_t{blockIdx.x} * kLoads * 256 + threadIdx.x;
  uint4 loaded[kLoads];
  for (int i = 0; i < kLoads; ++i)
    loaded[i] = first + i * 256 < reads ? __ldg(in + first + i * 256) : uint4{};
  unsigned mixed = 0;
  for (const uint4& v : loaded) mixed ^= v.x ^ v.y ^ v.z ^ v.w;
  const int64_t end = min(writes, (blockIdx.x + int64_t{1}) * each);
  for (int64_t i = blockIdx.x * each + threadIdx.x; i < end; i += 256) out[i] = {mixed, 0, 0, 0};
  if (mixed == 0x9e3779b9) out->y = mixed;  // Keeps every load alive.
}

template <int kLoads>
void launch(const uint4* in, int64_t reads, uint4* out, int64_t writes, cudaStream_t queue) {
  const int64_t blocks = (reads + kLoads * 256 - 1) / (kLoads * 256);
  const int64_t share = ((writes + blocks - 1) / blocks + 7) / 8 * 8;
  stream_kernel<kLoads><<<blocks, 256, 0, queue>>>(in, reads, out, writes, share);
}

struct Times {
  int64_t length;
  __host__ __device__ int64_t operator()(int64_t row) const { return row * length; }
};

template <class In, class Out, class Op>
int reduce(const void* in, void* out, int64_t rows, int64_t length, Op op, Out initial,
           void* scratch, size_t bytes, cudaStream_t queue) {
  const auto* const x = static_cast<const In*>(in);
  auto* const y = static_cast<Out*>(out);
  if (rows == 1) return cub::DeviceReduce::Reduce(scratch, bytes, x, y, length, op, initial, queue);
  const auto starts =
      thrust::make_transform_iterator(thrust::counting_iterator<int64_t>(0), Times{length});
  return cub::DeviceSegmentedReduce::Reduce(scratch, bytes, x, y, rows, starts, starts + 1, op,
                                            initial, queue);
}

struct Add {
  template <class T, class U>
  __device__ T operator()(T a, U b) const {
    return a + static_cast<T>(b);
  }
};

}  // namespace

extern "C" int variants() { return 4; }

extern "C" void stream(const uint4* in, int64_t read, uint4* out, int64_t written, int variant,
                       cudaStream_t queue) {
  constexpr decltype(&launch<1>) kLaunchers[]{launch<1>, launch<2>, launch<4>, launch<8>};
  kLaunchers[variant](in, read / 16, out, written / 16, queue);
}

/// `kind` is a place in peers.py's list of what CUB is asked for.
extern "C" int cub_reduce(int kind, const void* in, void* out, int64_t rows, int64_t length,
                          void* scratch, size_t bytes, cudaStream_t queue) {
  const cuda::std::plus<> plus;
  switch (kind) {
    case 0:
      return reduce<float>(in, out, rows, length, plus, 0.0F, scratch, bytes, queue);
    case 1:
      return reduce<double>(in, out, rows, length, plus, 0.0, scratch, bytes, queue);
    case 2:
      return reduce<int32_t>(in, out, rows, length, plus, int64_t{0}, scratch, bytes, queue);
    case 3:
      return reduce<uint8_t>(in, out, rows, length, plus, int64_t{0}, scratch, bytes, queue);
    case 4:
      return reduce<__nv_bfloat16>(in, out, rows, length, Add{}, 0.0F, scratch, bytes, queue);
    case 5:
      return reduce<float>(in, out, rows, length, cuda::maximum<>{}, -INFINITY, scratch, bytes,
                           queue);
    case 6:
      return reduce<__half>(in, out, rows, length, cuda::maximum<>{}, __half{-INFINITY}, scratch,
                            bytes, queue);
    case 7:
      return reduce<double>(in, out, rows, length, cuda::std::multiplies<>{}, 1.0, scratch, bytes,
                            queue);
    default:
      return cub::DeviceReduce::ArgMax(scratch, bytes, static_cast<const float*>(in),
                                       static_cast<float*>(out), static_cast<int64_t*>(out) + 1,
                                       length, queue);
  }
}

extern "C" int cub_segment_sum(const float* in, float* out, const int64_t* offsets, int64_t count,
                               void* scratch, size_t bytes, cudaStream_t queue) {
  return cub::DeviceSegmentedReduce::Sum(scratch, bytes, in, out, count, offsets, offsets + 1,
                                         queue);
}

extern "C" int cub_scan(const float* in, float* out, int64_t length, int64_t /*k*/, void* scratch,
                        size_t bytes, cudaStream_t queue) {
  return cub::DeviceScan::InclusiveSum(scratch, bytes, in, out, static_cast<int>(length), queue);
}

/// The indices follow the values in `out`.
extern "C" int cub_top_k(const float* in, float* out, int64_t length, int64_t k, void* scratch,
                         size_t bytes, cudaStream_t queue) {
  namespace execution = cuda::execution;
  const auto unordered = execution::require(execution::determinism::not_guaranteed,
                                            execution::output_ordering::unsorted);
  return cub::DeviceTopK::MaxPairs(scratch, bytes, in, out, thrust::counting_iterator<int>(0),
                                   reinterpret_cast<int*>(out + k), static_cast<int>(length),
                                   static_cast<int>(k),
                                   cuda::std::execution::env{cuda::stream_ref{queue}, unordered});
}

/// CUB's `gpu_to_gpu` sum. Its public entry allocates on every call, which would slow it unfairly.
extern "C" int cub_reproducible_sum(int size, const void* in, void* out, int length, void* scratch,
                                    size_t bytes, cudaStream_t queue) {
  const auto sum = [&]<class T>(T zero) {
    return cub::detail::rfa::dispatch_t<const T*, T*, int, T>::Dispatch(
        scratch, bytes, static_cast<const T*>(in), static_cast<T*>(out), length, zero, queue);
  };
  return size == 4 ? sum(0.0F) : sum(0.0);
}
