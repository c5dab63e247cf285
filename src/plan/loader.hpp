// The start of a phase: a problem's views become operands, and then elements.
#pragma once

#include "plan/program.hpp"

namespace tenfold {

/// Each operand is added to the phase once.
class Loader {
 public:
  Loader(const Problem& problem, Program& program, Phase& phase)
      : problem_(problem), phase_(phase), build_(phase.map, program.scalars) {}

  /// What a plain reduction's operation sees: its map's values, or else its inputs or its
  /// functor's.
  std::vector<Value> elements();
  Value input(int index);
  Value mask() { return operand({Operand::Source::where, DType::boolean}); }
  Value weight() {
    return operand({Operand::Source::weights, problem_.options.weights.value().dtype});
  }
  Value operand(const Operand& operand);

 private:
  std::vector<Value> call(const Functor& functor);
  std::vector<Value> expressions();

  const Problem& problem_;
  Phase& phase_;
  Builder build_;
};

}  // namespace tenfold
