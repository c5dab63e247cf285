// Everything about an Accumulator but its states.
#pragma once

#include "plan/program.hpp"
#include "tenfold/accumulator.hpp"

namespace tenfold {

struct Progress {
  Op op;
  std::optional<Dims> axes;
  AccumulatorOptions options;

  std::vector<DType> inputs{};  ///< Empty until the first chunk.
  std::optional<DType> weights{};
  Dims shape{};         ///< Of the first chunk.
  i64 length = 0;       ///< How far the chunks reach along the first reduced axis.
  bool placed = false;  ///< Whether a chunk was given an offset.
  bool has_elements = false;

  [[nodiscard]] bool started() const { return !inputs.empty(); }
  [[nodiscard]] u64 reduced() const;
  /// A reduction of no elements on `device`, with one output for each state.
  [[nodiscard]] Problem empty_problem(Device device) const;
  [[nodiscard]] std::vector<DType> result_types() const;
  /// This and the next throw if the operation, types and options do not go together.
  [[nodiscard]] const ReducerInfo& reducer() const;
  /// Of one state for each output.
  [[nodiscard]] std::size_t state_bytes() const;
};

}  // namespace tenfold
