// Planning once and running often.
#pragma once

#include <exception>
#include <filesystem>
#include <future>

#include "tenfold/problem.hpp"

namespace tenfold {

struct Guarantee {
  DType accumulator;     ///< The type that partial results have; in exact mode, the terms' type.
  bool deterministic;    ///< The same bits on every run.
  bool batch_invariant;  ///< The same bits whatever the outer kept extents.
  bool exact;            ///< The same bits on every device, in any layout and order.
};

/// New addresses for a plan's views, in the order of its problem, and new numbers.
struct Operands {
  std::span<const void* const> inputs{};
  std::span<void* const> outputs{};
  const void* where = nullptr;
  const void* addend = nullptr;
  std::span<const Scalar> parameters{};            ///< Empty keeps the problem's.
  std::span<const std::byte> functor_arguments{};  ///< Empty keeps the problem's.
  const void* indices = nullptr;  ///< The offsets, keys or words of a reduction of groups.
  const void* weights = nullptr;
  /// Null keeps the problem's. An `alpha` of 1, a `beta` of 0 or 1, and having an `initial` or not
  /// each have code of their own, which the first run that needs it plans.
  const Scalar* alpha = nullptr;
  const Scalar* beta = nullptr;
  const Scalar* initial = nullptr;
};

struct Launch {
  void* stream = nullptr;
  std::span<std::byte> workspace{};
};

enum class Artifact { source, ptx, cubin };

/// A checked and scheduled problem. Immutable, cheap to copy, and safe to share between threads.
class TENFOLD_API Plan {
 public:
  /// The problem's data pointers may be null. With an `architecture` such as "sm_90", a problem
  /// on a CUDA device is planned with no driver or GPU at hand.
  explicit Plan(const Problem& problem, std::string_view architecture = {});

  /// On a CUDA device these enqueue the work and return. Once warm they do not allocate.
  void run(const ConstView& x, const View& y, const Launch& launch = {}) const;
  void run(const Operands& operands, const Launch& launch = {}) const;
  /// Throw what `run` would throw about its arguments, and do nothing else.
  void check(const ConstView& x, const View& y, const Launch& launch = {}) const;
  void check(const Operands& operands, const Launch& launch = {}) const;

  [[nodiscard]] std::size_t workspace_size() const;
  [[nodiscard]] Guarantee guarantee() const;
  /// The kernel family: "rows", "columns", "tiles" or "general".
  [[nodiscard]] std::string_view kernel() const;
  /// The layout, reducer and schedule, for people to read.
  [[nodiscard]] std::string describe() const;

  /// The first CUDA kernel that would serve the problem's own pointers.
  [[nodiscard]] std::string compile(Artifact artifact) const;
  /// Puts every kernel that the plan may need into a cache folder. With `TENFOLD_CACHE_DIR` set
  /// to that folder, a machine runs the plan without NVRTC.
  void precompile(const std::filesystem::path& folder) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

/// Calls `done` from a thread of the library once the work now in `stream` has finished, with
/// the device's error or with null. The stream does not wait for it. On the CPU, calls it at once.
TENFOLD_API void on_completion(Device device, void* stream,
                               std::function<void(std::exception_ptr)> done);
/// The same as a future, whose `get` throws the device's error.
TENFOLD_API std::future<void> completion(Device device, void* stream);

}  // namespace tenfold
