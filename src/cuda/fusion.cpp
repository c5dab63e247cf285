// Schedules several phases for one kernel. Each reduce phase keeps its family and its tree, and a
// block then applies the results to the rows that it has just read, which are still in the caches.
#include "cuda/families/draft.hpp"

namespace tenfold::cuda {
namespace {

/// The request's axes that are longer than 1, if every phase walks them in one order and upward.
/// The phases then number their rows alike.
std::optional<std::vector<int>> common_order(const Request& request,
                                             std::span<const Phase> phases) {
  std::optional<std::vector<int>> common;
  for (const Phase& phase : phases) {
    std::vector<int> order = memory_order(request, phase);
    std::erase_if(order, [&](int axis) { return request.shape[axis] == 1; });
    for (const Dims& strides : strides_of(request, phase)) {
      if (std::ranges::any_of(strides, [](i64 stride) { return stride < 0; })) return std::nullopt;
    }
    if (common.value_or(order) != order) return std::nullopt;
    common = order;
  }
  return common;
}

/// The kept axes, then the reduced ones; but the line is the innermost, whichever it is.
Lines lines_by_row(const Request& request, const Phase& phase, std::span<const int> order) {
  const std::vector<Dims> strides = strides_of(request, phase);
  Axes axes;
  for (const int index : order) {
    Axis axis{request.shape[index], {}, 0, request.reduces(index)};
    for (const Dims& each : strides) axis.strides.push_back(each[index]);
    append(axes, axis);
  }
  Lines lines{{axes.begin(), axes.end() - 1}, axes.back()};
  std::stable_partition(lines.outer.begin(), lines.outer.end(),
                        [](const Axis& axis) { return !axis.reduced; });
  return lines;
}

/// Of the rows family: the rows in a block.
i64 rows_per_block(const Schedule& s) {
  return s.may_split ? s.geometry.across
                     : i64{kThreads} * s.batch / static_cast<i64>(s.geometry.slice);
}

/// Gives every schedule the same rows in a block, and returns how those cut the elements, if it
/// can.
std::optional<Cut> align(std::span<Schedule> reductions, const Request& request, const Axis& line) {
  const Schedule& first = reductions[0];
  const kernels::Geometry& g = first.geometry;
  if (line.reduced != first.tree.line().empty()) return std::nullopt;
  const i64 steps = line.reduced ? request.count / line.extent : request.count;
  if (first.family != Family::rows) {
    const bool whole = reductions.size() == 1 && first.family != Family::general && g.splits == 1 &&
                       first.tree.group() == 1 &&
                       (line.reduced || first.tree.width() == line.extent);
    if (!whole) return std::nullopt;
    return Cut{line.reduced ? line.extent : g.piece, g.lines_per_tile * steps,
               static_cast<i64>(g.lines_per_sheet) * steps};
  }
  i64 rows = 1;
  for (const Schedule& s : reductions) {
    if (s.family != Family::rows || s.geometry.splits != g.splits) return std::nullopt;
    rows = std::max(rows, rows_per_block(s));
  }
  if (!line.reduced || (g.splits > 1 && steps > 1)) return std::nullopt;
  for (Schedule& s : reductions) s.turns = static_cast<int>(rows / rows_per_block(s));
  const i64 piece = round_up(ceil_div(line.extent, g.splits), kPieceUnit);
  if (ceil_div(line.extent, piece) != g.splits) return std::nullopt;
  return Cut{piece, rows * steps, request.outputs * steps};
}

/// The elements of a long row that one block should take, or 0 if no block or cluster could hold a
/// row, or so few would work that separate kernels do better.
i64 fused_elements(const Request& request, const Card& card, bool one_run) {
  const i64 size = info(request.problem.inputs[0].dtype).size;
  const i64 cluster = card.architecture >= 90 && one_run ? kernels::kMaxCluster : 1;
  const i64 usual = knob(Knob::fused_bytes, tuning::kFusedBytes) / size;
  const i64 elements = std::max(usual, ceil_pow2(ceil_div(request.count, cluster)));
  const bool spreads =
      elements == usual || request.outputs * ceil_div(request.count, elements) >= card.sm_count;
  return elements * size <= tuning::kMostFusedBytes && spreads ? elements : 0;
}

}  // namespace

std::vector<Schedule> make_fused_schedules(const Request& request, const Program& program,
                                           std::span<const Layout> layouts, const Card& card,
                                           bool aligned) {
  const Overrides& forced = overrides();
  std::span<const Phase> phases = phases_within_rows(request, program);
  while (!phases.empty() && !phases.back().applies) phases = phases.first(phases.size() - 1);
  const auto reducing =
      static_cast<std::size_t>(std::ranges::find_if(phases, &Phase::applies) - phases.begin());
  if (reducing == 0 || forced.unfused || forced.family != Family::automatic || forced.splits != 0 ||
      request.count < 2 || request.outputs == 0 || std::ranges::any_of(phases, &Phase::repairs)) {
    return {};
  }
  const std::optional<std::vector<int>> order = common_order(request, phases);
  if (!order) return {};
  const Axis line = lines_by_row(request, phases[reducing], *order).line;
  const i64 elements = fused_elements(request, card, line.reduced && line.extent == request.count);
  if (elements == 0) return {};

  std::vector<Schedule> schedules;
  std::optional<Cut> cut;
  for (std::size_t i = 0; i < phases.size(); ++i) {
    Draft d(request, phases[i], layouts[i], card, aligned);
    d.fused_elements = elements;
    d.large = d.large && i + 1 == phases.size();  // Only the last to read may evict.
    if (i < reducing) {
      schedule_reduction(d, reducing > 1);
    } else {
      if (i == reducing) cut = align(schedules, request, line);
      const Lines lines = lines_by_row(request, phases[i], *order);
      if (!cut || lines.line.extent != line.extent || !can_store_vectors(phases[i], lines.line))
        return {};
      schedule_apply(d, lines, cut);
    }
    schedules.push_back(complete(d));
  }
  return schedules;
}

}  // namespace tenfold::cuda
