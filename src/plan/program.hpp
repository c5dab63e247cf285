// What a problem computes, apart from its shape: a list of phases, each of which loads and maps,
// reduces, and hands the states to a sink.
#pragma once

#include "expr/code.hpp"
#include "math/reducer.hpp"
#include "plan/reducers.hpp"
#include "plan/request.hpp"

namespace tenfold {

/// Something indexed by every axis.
struct Operand {
  enum class Source { input, weights, where, fed, output_index, reduced_index, output_address };
  Source source;
  DType dtype;
  int input = 0;  ///< A place in `Problem::inputs`, `Program::fed` or `Problem::outputs`.
  int plane = 0;  ///< An extension field in separate planes is an operand for each.

  /// An index operand has no memory: its "address" is its value.
  [[nodiscard]] bool is_index() const { return source >= Source::output_index; }
  bool operator==(const Operand&) const = default;
};

/// Something indexed by the kept axes alone.
struct Target {
  /// A `total` is indexed by the reduced axes instead, and is added to; see plan/totals.hpp.
  enum class Role { output, fed, total, input, addend, states, prior };
  Role role;
  DType dtype = DType::uint8;
  int place = 0;        ///< In `Problem::outputs`, `Program::fed` or `Problem::inputs`.
  int value = -1;       ///< What it receives from `Phase::finish`, if anything.
  i64 word_stride = 0;  ///< Bytes between an extension field's coefficients.
};

/// One stream of elements with states of its own.
struct Channel {
  int value;
  int keep;  ///< A boolean that is false for elements left out, or -1.
};

/// A reduce phase; or an apply phase, which reduces no axis and so has one element for each output.
struct Phase {
  u64 reduced = 0;  ///< A bit for each axis.
  std::vector<Operand> operands{};
  Instructions map{};
  std::vector<Channel> channels{};
  const ReducerInfo* reducer = nullptr;
  math::Arguments arguments{};  ///< Less what each run gives.
  /// What a run gives as the reducer's parameter.
  enum class Parameter { none, correction, ord } parameter = Parameter::none;
  bool applies = false;
  /// It redoes those outputs that the tentative reducer of the phase before left undecided.
  bool repairs = false;
  /// Its groups are summed in bins, which also divide a mean by its count. See plan/groups.hpp.
  bool binned = false;
  Sink sink = Sink::store;
  Instructions finish{};          ///< Its operands are the targets.
  std::vector<Target> targets{};  ///< Those that receive a value first.

  [[nodiscard]] int width() const { return static_cast<int>(channels.size()); }
  [[nodiscard]] int state_size() const { return width() * reducer->state_size; }
  /// Whether its map writes full-shaped outputs, and so must see no element that is not there.
  [[nodiscard]] bool stores() const {
    return std::ranges::count(map, Instruction::Kind::store, &Instruction::kind) != 0;
  }
  /// The place of a target with this role, or -1.
  [[nodiscard]] int find(Target::Role role) const {
    const auto found = std::ranges::find(targets, role, &Target::role);
    return found == targets.end() ? -1 : static_cast<int>(found - targets.begin());
  }
};

/// A value of each row that one phase leaves for later ones, row-major over the kept axes.
struct Fed {
  DType dtype;    ///< As expressions see it.
  DType held_in;  ///< Narrow floats stay in f32.
  i64 offset;     ///< In bytes, within the memory that a run keeps for all of them.
};

struct Program {
  std::vector<Phase> phases;
  std::vector<ScalarSlot> scalars;
  std::vector<Fed> fed;
  i64 fed_bytes = 0;
  std::optional<DType> initial_inside;  ///< Set where a reducer itself takes `initial`.
  DType accumulator = DType::float32;
  bool exact = true;
};

/// The program's first phases, up to one that reduces across rows. A schedule may fuse these.
std::span<const Phase> phases_within_rows(const Request& request, const Program& program);

/// That of the arrays of `reduce_many`, of which only real floats may differ.
DType common_type(const Problem& problem);

Program compile_program(const Request& request);

}  // namespace tenfold
