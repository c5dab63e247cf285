#include "cuda/totals.hpp"

#include "plan/executor.hpp"

namespace tenfold::cuda {

bool can_keep_totals(const Request& request, const Phase& apply, const Phase& totals) {
  for (int axis = 0; axis < request.shape.size(); ++axis) {
    if (request.shape[axis] > 1 && has_axis(totals.reduced, axis) == request.reduces(axis))
      return false;
  }
  const auto is_at_hand = [&](const Operand& operand) {
    return std::ranges::count(apply.operands, operand) != 0;
  };
  return (totals.reducer->name == "Sum<f32>" || totals.reducer->name == "Sum<f64>") &&
         std::ranges::all_of(totals.operands, is_at_hand);
}

i64 totals_bytes(const Schedule& apply) {
  const Phase* const totals = apply.apply ? apply.apply->totals : nullptr;
  return totals == nullptr ? 0
                           : i64{totals->state_size()} * apply.geometry.down * apply.geometry.piece;
}

SumOfTotals gather_totals(Schedule& apply, const Layout& layout, const Card& card) {
  const kernels::Geometry& g = apply.geometry;
  // A cluster's blocks must be neighbours, which leaves some SMs out.
  const i64 sms = g.pieces_per_line == 1 ? card.sm_count : card.sm_count * 7 / 8;
  const i64 clusters =
      std::min({std::max<i64>(sms * apply.blocks_per_sm / g.pieces_per_line, 1),
                i64{g.tiles_per_sheet}, ceil_div(layout.count, tuning::kRowsPerTotal)});
  apply.blocks = clusters * g.pieces_per_line;

  Phase phase = *apply.apply->totals;
  const DType term = phase.reducer->results[0];
  const int size = info(term).size;
  const i64 channel_bytes = layout.outputs * size;
  const i64 cluster_bytes = phase.width() * channel_bytes;
  Layout sum{.target_axes = layout.target_axes,
             .target_offsets = layout.target_offsets,
             .outputs = layout.outputs,
             .count = clusters,
             .element_size = size};
  phase.operands.clear();
  phase.map.clear();
  for (int i = 0; i < phase.width(); ++i) {
    phase.operands.push_back({Operand::Source::fed, term, i});
    phase.map.push_back({Instruction::Kind::operand, term, i});
    phase.channels[i].value = i;
    sum.operand_offsets.push_back(i * channel_bytes);
  }
  if (clusters > 1)
    sum.axes.push_back({clusters, std::vector(phase.width(), cluster_bytes), 0, true});
  sum.axes.push_back({layout.outputs, std::vector<i64>(phase.width(), size)});
  return {std::move(phase), std::move(sum), clusters * cluster_bytes};
}

}  // namespace tenfold::cuda
