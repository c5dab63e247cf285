// What an Accumulator holds.
#pragma once

#include "api/state_buffer.hpp"
#include "plan/request.hpp"
#include "tenfold/accumulator.hpp"

namespace tenfold {

/// Everything about an accumulator but its states.
struct Progress {
  Op op;
  std::optional<Dims> axes;
  AccumulatorOptions options;

  std::vector<DType> inputs{};  ///< Empty until the first chunk.
  Dims shape{};                 ///< Of the first chunk.
  i64 length = 0;               ///< How far the chunks reach along the first reduced axis.
  bool placed = false;          ///< Whether a chunk was given an offset.
  bool has_elements = false;

  [[nodiscard]] bool started() const { return !inputs.empty(); }
  [[nodiscard]] u64 reduced() const;
  /// A reduction of no elements on `device`, with one output for each state.
  [[nodiscard]] Problem empty_problem(Device device) const;
  [[nodiscard]] std::vector<DType> result_types() const;
  /// Throws if the operation, types and options do not go together.
  [[nodiscard]] std::size_t state_bytes() const;
};

struct Accumulator::Impl {
  Progress progress;
  StateBuffer states{};

  /// Merges in the states at `address` on `device`, of an accumulator that got as far as `other`.
  void merge(const Progress& other, Device device, const void* address, void* stream);
};

/// The saved form of `progress`, with `states` or with none.
std::vector<std::byte> save_progress(const Progress& progress, std::span<const std::byte> states);
/// Returns the states that follow, which are empty if they were left out.
std::span<const std::byte> load_progress(std::span<const std::byte> bytes, Progress& progress);

}  // namespace tenfold
