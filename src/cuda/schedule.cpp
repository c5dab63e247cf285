#include "cuda/schedule.hpp"

#include "cuda/families/draft.hpp"

namespace tenfold::cuda {
namespace {

Family choose_family(Draft& d) {
  const Tree& tree = d.tree;
  if (d.reducer->running || d.vector * d.state > tree_rules::kStateBytes || d.layout.count == 0 ||
      d.layout.outputs >= (i64{1} << 35)) {
    return Family::general;
  }
  const Family forced = d.forced.family;
  if (forced == Family::tiles  ? can_tile(d)
      : forced == Family::rows ? tree.group() == 1
                               : forced != Family::automatic) {
    return forced;
  }
  if (!d.fused) follow_targets(d);
  if (d.transposed_lines != 0) return Family::columns;
  if (can_tile(d) && prefers_tiles(d)) return Family::tiles;
  if (!tree.line().empty()) return Family::columns;
  const bool is_row = std::abs(tree.run().strides[0]) <= kVectorBytes || tree.leaves() >= 4;
  return is_row ? Family::rows : Family::general;
}

bool needs_wide_indices(const Draft& d) {
  const kernels::Geometry& g = d.geometry;
  const bool serial = d.family == Family::general && g.positions_per_output > 1;
  const i64 per_thread = std::max(static_cast<i64>(g.slice), serial ? d.tree.leaves() : 0);
  const i64 most = d.family == Family::rows ? i64{d.batch} * kWarp << kernels::kNarrowSweepLevels
                                            : 1 << kernels::kNarrowLevels;
  return d.forced.wide_indices ||
         std::max({d.layout.outputs, d.tree.leaves(), d.tree.width()}) >= (i64{1} << 30) ||
         (d.reducer->ordered && per_thread > most);
}

void plan_lead(Draft& d) {
  const int resident = d.card.sm_count * d.blocks_per_sm;
  d.geometry.first_wave =
      d.card.architecture >= 90 && d.large && d.blocks > resident ? resident : 0;
  d.geometry.lead = knob(Knob::lead_bytes, tuning::kLeadBytes) / d.blocks_per_sm;
}

}  // namespace

kernels::Divisor divisor(u64 value) {
  if (value <= 1 || value > INT32_MAX) return {0, value <= 1 ? 0U : 31U};
  const auto shift = static_cast<unsigned>(std::bit_width(value - 1));
  return {static_cast<unsigned>((((u64{1} << shift) - value) << 32) / value + 1), shift};
}

void schedule_reduction(Draft& d) {
  d.family = choose_family(d);
  if (d.family == Family::rows) schedule_rows(d);
  if (d.family == Family::columns) schedule_columns(d);
  if (d.family == Family::tiles) schedule_tiles(d);
  if (d.family == Family::general) d.reducer->running ? schedule_digits(d) : schedule_general(d);
}

Schedule complete(Draft& d) {
  plan_lead(d);
  d.wide_indices = needs_wide_indices(d);
  d.gated = d.is_gated();
  d.ignores_zeros = d.only_adds() && d.access[0] <= Access::shifted;
  d.shared_bytes += d.functor_shared;
  return std::move(static_cast<Schedule&>(d));
}

Schedule make_schedule(const Request& request, const Phase& phase, const Layout& layout,
                       const Card& card, bool aligned) {
  Draft d(request, phase, layout, card, aligned);
  const Axes& axes = layout.kept_axes;
  const bool is_free = !d.forced.unfused && d.forced.family == Family::automatic;
  if (phase.applies && is_free && !axes.empty() && axes.back().extent >= kVectorBytes &&
      can_store_vectors(phase, axes.back())) {
    schedule_apply(d, {{axes.begin(), axes.end() - 1}, axes.back()});
  } else {
    schedule_reduction(d);
  }
  return complete(d);
}

}  // namespace tenfold::cuda
