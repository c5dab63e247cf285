// A reduction carried across chunks, devices and processes.
#pragma once

#include "tenfold/problem.hpp"

namespace tenfold {

struct AccumulatorOptions {
  Mode mode = Mode::deterministic;
  std::optional<DType> dtype{};  ///< The result type; by default that of `result_types`.
  std::optional<Scalar> initial{};
  bool skip_nan = false;
  double correction = 0;
  double ord = 2;
  /// The whole data's extents along the reduced axes, in rising order of axis. Indices need them
  /// when chunks are cut along more than the first reduced axis.
  Dims extents{};
};

struct ChunkOptions {
  /// The chunk's origin along the reduced axes, in rising order of axis. By default it follows
  /// the previous chunk along the first of them.
  std::optional<Dims> offset{};
  std::optional<ConstView> where{};
  void* stream = nullptr;
  /// Either every chunk has them, of one type, or none does.
  std::optional<ConstView> weights{};
};

/// Holds one state per output, on the device of its first chunk. Its calls are ordered with one
/// another whatever their streams, and cannot be captured in a CUDA graph. One thread may use it at
/// a time.
class TENFOLD_API Accumulator {
 public:
  /// `axes` of `std::nullopt` means all.
  Accumulator(Op op, const std::optional<Dims>& axes, const AccumulatorOptions& options = {});
  Accumulator(Accumulator&& other) noexcept;
  Accumulator& operator=(Accumulator&& other) noexcept;
  ~Accumulator();

  /// Every chunk has the types, rank and kept extents of the first. It may be on any device.
  void update(std::span<const ConstView> inputs, const ChunkOptions& options = {});
  void update(const ConstView& x, const ChunkOptions& options = {}) { update({&x, 1}, options); }
  /// Unless `other` placed a chunk by offset, its data follows this one's. `initial` counts once:
  /// either may have it, and where both do it must be the same.
  void merge(const Accumulator& other, void* stream = nullptr);

  /// Writes the result so far to outputs of `result_types()` on any one device.
  void result(std::span<const View> outputs, void* stream = nullptr) const;
  void result(const View& y, void* stream = nullptr) const { result({&y, 1}, stream); }
  /// Known from the first chunk on.
  [[nodiscard]] Dims result_shape(bool keepdims = false) const;
  [[nodiscard]] std::vector<DType> result_types() const;

  /// The format is in docs/exact-and-accumulators.md. A loaded accumulator is on the CPU.
  [[nodiscard]] std::vector<std::byte> save() const;
  static Accumulator load(std::span<const std::byte> bytes);

  /// @cond INTERNAL
  struct Impl;
  [[nodiscard]] Impl& impl() const { return *impl_; }
  /// @endcond

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace tenfold
