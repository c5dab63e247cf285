// What a problem computes, apart from its shape: load and map, reduce, then finish and store.
#pragma once

#include "expr/code.hpp"
#include "math/reducer.hpp"
#include "plan/reducers.hpp"
#include "plan/request.hpp"

namespace tenfold {

/// Something indexed by every axis.
struct Operand {
  enum class Source { input, where, output_index, reduced_index };
  Source source;
  DType dtype;
  int input = 0;
  int plane = 0;  ///< An extension field in separate planes is an operand for each.

  /// An index operand has no memory: its "address" is its value.
  [[nodiscard]] bool is_index() const { return source >= Source::output_index; }
};

/// Something indexed by the kept axes alone.
struct Target {
  enum class Role { output, addend, states, prior };
  Role role;
  DType dtype = DType::uint8;
  int output = 0;
  int value = -1;       ///< What an output receives, in `Program::finish`.
  i64 word_stride = 0;  ///< Bytes between an extension field's coefficients.
};

/// One stream of elements with states of its own.
struct Channel {
  int value;
  int keep;  ///< A boolean that is false for elements left out, or -1.
};

struct Program {
  std::vector<Operand> operands;
  Instructions map;
  std::vector<Channel> channels;
  const ReducerInfo* reducer = nullptr;
  const ReducerInfo* repair = nullptr;  ///< Redoes what a tentative reducer leaves undecided.
  Instructions finish;                  ///< Its operands are the targets.
  std::vector<Target> targets;          ///< Outputs first.
  std::vector<ScalarSlot> scalars;
  Sink sink = Sink::store;
  math::Arguments arguments{};          ///< Those that a plan fixes.
  std::optional<DType> initial_inside;  ///< Set where the reducer itself takes `initial`.
  DType accumulator = DType::float32;
  bool exact = false;

  [[nodiscard]] int width() const { return static_cast<int>(channels.size()); }
  [[nodiscard]] int state_size() const { return width() * reducer->state_size; }
  /// The place of a target with this role, or -1.
  [[nodiscard]] int find(Target::Role role) const {
    const auto found = std::ranges::find(targets, role, &Target::role);
    return found == targets.end() ? -1 : static_cast<int>(found - targets.begin());
  }
  /// Bytes in the widest element that is loaded or reduced.
  [[nodiscard]] int element_size() const;
};

/// `dtypes` are the result types, which the problem's outputs have where it has any.
Program compile_program(const Request& request, std::span<const DType> dtypes);

}  // namespace tenfold
