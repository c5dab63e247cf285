#include "plan/totals.hpp"

namespace tenfold {

bool can_keep_totals(const Request& request, const Program& program) {
  const std::vector<Phase>& phases = program.phases;
  if (phases.size() < 2 || !phases.rbegin()[1].applies) return false;
  const Phase& totals = phases.back();
  for (int axis = 0; axis < request.shape.size(); ++axis) {
    if (request.shape[axis] > 1 && has_axis(totals.reduced, axis) == request.reduces(axis))
      return false;
  }
  const auto is_at_hand = [&](const Operand& operand) {
    return std::ranges::count(phases.rbegin()[1].operands, operand) != 0;
  };
  return (totals.reducer->name == "Sum<f32>" || totals.reducer->name == "Sum<f64>") &&
         std::ranges::all_of(totals.operands, is_at_hand) && common_order(request, phases);
}

SumOfSets::SumOfSets(const Phase& totals, const Layout& whole, i64 sets, i64 offset)
    : phase(totals),
      layout{.target_axes = whole.target_axes,
             .target_offsets = whole.target_offsets,
             .outputs = whole.outputs,
             .count = sets,
             .element_size = totals.reducer->value_size},
      set_bytes(totals.width() * whole.outputs * layout.element_size),
      fed_bytes(offset + sets * set_bytes) {
  const DType term = totals.reducer->results[0];
  phase.operands.clear();
  phase.map.clear();
  for (int i = 0; i < phase.width(); ++i) {
    phase.operands.push_back({Operand::Source::fed, term, i});
    phase.map.push_back({Instruction::Kind::operand, term, i});
    phase.channels[i].value = i;
    layout.operand_offsets.push_back(offset + i * whole.outputs * layout.element_size);
  }
  if (sets > 1) layout.axes.push_back({sets, std::vector(phase.width(), set_bytes), 0, true});
  layout.axes.push_back({whole.outputs, std::vector<i64>(phase.width(), layout.element_size)});
}

}  // namespace tenfold
