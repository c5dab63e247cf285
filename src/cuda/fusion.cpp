#include "cuda/fusion.hpp"

#include "cuda/families/windows.hpp"

namespace tenfold::cuda {
namespace {

/// What a block keeps in shared memory, beside the values that are fed. Each is tried in turn.
enum class Keeps { inputs_and_totals, inputs, nothing };

class Fuser {
 public:
  Fuser(const Request& request, const Program& program, std::span<const Phase> phases,
        std::span<const Layout> layouts, std::vector<int> order)
      : request_(request),
        program_(program),
        phases_(phases),
        layouts_(layouts),
        order_(std::move(order)),
        reducing_(std::ranges::find_if(phases, &Phase::applies) - phases.begin()),
        line_(lines_of(phases[reducing_]).line) {}

  [[nodiscard]] Fusion attempt(const Card& card, bool aligned, Keeps keeps) const {
    std::vector<Draft> drafts;
    drafts.reserve(phases_.size());
    for (std::size_t i = 0; i < phases_.size(); ++i)
      drafts.emplace_back(request_, phases_[i], layouts_[i], card, aligned).fused = true;
    Draft& last = drafts.back();
    Holdings holdings;
    const std::span reductions(drafts.data(), reducing_);
    const std::optional<Cut> cut =
        line_.reduced ? take_rows(reductions, holdings) : take_columns(reductions, holdings);
    if (!cut) return {};

    const bool totals = keeps == Keeps::inputs_and_totals && last.large && can_add_last_phase();
    const bool is_whole = phases_.size() == program_.phases.size() || totals;
    if (keeps == Keeps::nothing)
      holdings = {.fed_rows = holdings.fed_rows, .records = holdings.records};
    if (!is_whole || !(holdings.records || has_rows_in_order()) ||
        holdings.fed_rows > tuning::kMostHeldRows)
      holdings.fed_rows = 0;
    for (Draft& d : std::span(drafts).subspan(reducing_)) {
      const Lines lines = lines_of(d.phase);
      if (lines.line.extent != line_.extent || !can_store_vectors(d.phase, lines.line)) return {};
      d.large = d.large && &d == &last;  // Only the last to read may evict.
      if (line_.reduced) {
        d.has_runs = line_.extent != request_.count;
        d.has_pieces = drafts[0].has_pieces;
        d.has_sheets = false;
        d.geometry.by_lines_per_row = divisor(request_.count / line_.extent);
      }
      schedule_apply(d, lines, cut, totals && &d == &last ? &program_.phases.back() : nullptr);
    }

    const i64 shared_bytes = place_windows(drafts, holdings);
    const i64 fitting = card.shared_per_sm / (shared_bytes + tuning::kReservedShared);
    if (fitting < tuning::kLeastHeldTilesPerSm) return {};
    drafts[0].shared_bytes = static_cast<int>(shared_bytes);
    const i64 resident = line_.reduced ? std::min<i64>(fitting, resident_tiles(drafts, holdings))
                                       : drafts[0].blocks_per_sm;
    for (Draft& d : drafts) d.reside(static_cast<int>(resident));

    Fusion fusion{.fed_bytes = holdings.fed_rows == 0 ? program_.fed_bytes : 0};
    if (totals) {
      fusion.sum_of_sets = keep_totals(last);
      fusion.fed_bytes = fusion.sum_of_sets->fed_bytes;
    }
    for (Draft& d : drafts) fusion.schedules.push_back(complete(d));
    if (!totals && !is_worth_leading(last, holdings)) fusion.schedules.back().geometry.lead = 0;
    return fusion;
  }

 private:
  /// Whether a block should prefetch the tile that follows it. Where little is computed for each
  /// byte, enough is in flight already, and more would crowd the L2 cache: by up to 10 points.
  static bool is_worth_leading(const Draft& apply, const Holdings& holdings) {
    const bool is_laborious = apply.size < 4 || apply.geometry.width < tuning::kLedRow;
    return is_laborious && holdings.elements * apply.size <= tuning::kMostLedBytes;
  }

  /// The kept axes, then the reduced ones; but the line is the innermost, whichever it is.
  [[nodiscard]] Lines lines_of(const Phase& phase) const {
    const std::vector<Dims> strides = strides_of(request_, phase);
    Axes axes;
    for (const int index : order_) {
      Axis axis{request_.shape[index], {}, 0, request_.reduces(index)};
      for (const Dims& each : strides) axis.strides.push_back(each[index]);
      append(axes, axis);
    }
    Lines lines{{axes.begin(), axes.end() - 1}, axes.back()};
    std::stable_partition(lines.outer.begin(), lines.outer.end(),
                          [](const Axis& axis) { return !axis.reduced; });
    return lines;
  }

  /// Whether a tile's rows are neighbours among the values that are fed, which are row-major.
  [[nodiscard]] bool has_rows_in_order() const {
    std::vector<int> kept = order_;
    std::erase_if(kept, [&](int axis) { return request_.reduces(axis); });
    return std::ranges::is_sorted(kept);
  }

  [[nodiscard]] bool can_add_last_phase() const {
    return line_.reduced && line_.extent == request_.count && has_rows_in_order() &&
           can_keep_totals(request_, program_);
  }
  /// Shrinks the grid to one wave, whose clusters take several tiles and keep a set each.
  [[nodiscard]] SumOfSets keep_totals(Draft& apply) const {
    const kernels::Geometry& g = apply.geometry;
    // A cluster's blocks must be neighbours, which leaves some SMs out.
    const i64 sms = apply.card.sm_count * (g.pieces_per_line == 1 ? 8 : 7) / 8;
    const i64 sets = std::min({std::max<i64>(sms * apply.blocks_per_sm / g.pieces_per_line, 1),
                               i64{g.tiles_per_sheet}, ceil_div(request_.outputs, kRowsPerSet)});
    apply.blocks = sets * g.pieces_per_line;
    return {program_.phases.back(), layouts_.back(), sets, 0};
  }

  /// An input that the reduce phases read each element of once.
  struct Stream {
    Operand operand;
    i64 dense_rows;  ///< How many follow one another without a gap: 0 if a row has gaps.
  };
  [[nodiscard]] std::vector<Stream> streams() const {
    std::vector<Stream> found;
    for (const Phase& phase : phases_.first(reducing_)) {
      const std::vector<Dims> strides = strides_of(request_, phase);
      for (std::size_t i = 0; i < phase.operands.size(); ++i) {
        const Operand& operand = phase.operands[i];
        const auto stays = [&](int axis) { return strides[i][axis] == 0; };
        if (operand.source < Operand::Source::fed && std::ranges::none_of(order_, stays) &&
            std::ranges::count(found, operand, &Stream::operand) == 0) {
          found.push_back({operand, dense_rows(info(operand.dtype), strides[i])});
        }
      }
    }
    return found;
  }
  /// The inputs that are dense along the row, and the same in every row. A small call holds them,
  /// since it would otherwise wait for device memory twice.
  [[nodiscard]] std::vector<Operand> weights() const {
    std::vector<Operand> found;
    for (const Phase& phase : phases_) {
      const std::vector<Dims> strides = strides_of(request_, phase);
      for (std::size_t i = 0; i < phase.operands.size(); ++i) {
        const Operand& operand = phase.operands[i];
        const auto stays = [&](int axis) {
          return request_.reduces(axis) || strides[i][axis] == 0;
        };
        if (operand.source == Operand::Source::input && std::ranges::all_of(order_, stays) &&
            dense_rows(info(operand.dtype), strides[i]) != 0)
          found.push_back(operand);
      }
    }
    return found;
  }
  [[nodiscard]] i64 dense_rows(const DTypeInfo& type, const Dims& strides) const {
    if (type.size != type.alignment) return 0;  // An element could straddle a window's end.
    i64 elements = 1;
    for (auto axis = order_.rbegin(); axis != order_.rend(); ++axis) {
      const bool in_row = elements < request_.count;
      if (strides[*axis] != elements * type.size || request_.reduces(*axis) != in_row) break;
      elements *= request_.shape[*axis];
    }
    return elements / request_.count;
  }

  /// Both schedule the reduce phases, and return how their tiles cut an apply phase's lines.
  [[nodiscard]] std::optional<Cut> take_rows(std::span<Draft> reductions,
                                             Holdings& holdings) const {
    if (std::ranges::any_of(reductions, [](const Draft& d) { return !d.tree.line().empty(); }))
      return std::nullopt;
    const std::vector<Stream> inputs = streams();
    i64 bytes = 0;
    for (const Stream& input : inputs) bytes += info(input.operand.dtype).size;
    const i64 steps = request_.count / line_.extent;
    const auto has_one_run = [](const Draft& d) { return d.tree.outer_steps().empty(); };
    const std::optional<Cut> cut =
        cut_rows(reductions, std::max<i64>(bytes, reductions[0].size),
                 steps == 1 && std::ranges::all_of(reductions, has_one_run));
    if (!cut) return std::nullopt;
    for (Draft& d : reductions) schedule_held_rows(d, *cut);
    const i64 rows = holdings.fed_rows = reductions[0].geometry.lines_per_tile;
    holdings.elements = rows * cut->piece;
    holdings.records = true;
    holdings.positions = cut->piece;
    if (!reductions[0].large && steps == 1) holdings.weights = weights();
    for (const Stream& input : inputs) {
      if (input.dense_rows >= (rows == 1 ? 1 : request_.outputs))
        holdings.inputs.push_back(input.operand);
    }
    return Cut{cut->piece, rows * steps, request_.outputs * steps};
  }
  /// The one reduce phase keeps its family, and the others read its tile again from the caches.
  [[nodiscard]] std::optional<Cut> take_columns(std::span<Draft> reductions,
                                                Holdings& holdings) const {
    Draft& d = reductions[0];
    if (reductions.size() > 1 || request_.count * d.size > tuning::kMostFusedBytes)
      return std::nullopt;
    d.large = false;
    schedule_reduction(d);
    const kernels::Geometry& g = d.geometry;
    if (d.family == Family::general || g.splits > 1 || d.tree.group() > 1 ||
        d.tree.width() != line_.extent)
      return std::nullopt;
    holdings.fed_rows = i64{g.lines_per_tile} * g.piece;
    return Cut{g.piece, g.lines_per_tile * request_.count,
               static_cast<i64>(g.lines_per_sheet) * request_.count};
  }

  /// The blocks that the registers should allow on an SM.
  static int resident_tiles(std::span<const Draft> drafts, const Holdings& holdings) {
    const auto is_heavy = [](const Draft& d) {
      return !d.apply && (d.state > tuning::kLightState || d.size > 4);
    };
    if (std::ranges::any_of(drafts, is_heavy)) return tuning::kBlocksPerSm;
    if (drafts.back().totals() != nullptr || has_long_pieces(drafts.back()))
      return tuning::kLightBlocksPerSm;
    const auto is_slim = [](const Draft& d) { return d.apply || d.state <= tuning::kSlimState; };
    const bool waits_long =
        drafts[0].has_pieces || holdings.inputs.size() > drafts.back().phase.targets.size();
    return waits_long && std::ranges::all_of(drafts, is_slim) ? tuning::kSlimHeldTilesPerSm
                                                              : tuning::kStagingBlocksPerSm;
  }

  const Request& request_;
  const Program& program_;
  std::span<const Phase> phases_;
  std::span<const Layout> layouts_;
  std::vector<int> order_;
  std::size_t reducing_;  ///< The phases that come before the first apply phase.
  Axis line_;
};

/// A second launch would take as long as a small sum, and add 8% to one of 24 MiB.
Fusion fuse_repair(const Request& request, const Program& program, std::span<const Layout> layouts,
                   const Card& card, bool aligned) {
  Draft fast(request, program.phases[0], layouts[0], card, aligned);
  Draft repair(request, program.phases[1], layouts[1], card, aligned);
  if (fast.large) return {};
  for (Draft* const d : {&fast, &repair}) {
    d->repairs_own = true;
    d->functor_shared = kVectorBytes;
    schedule_reduction(*d);
  }
  // A block repairs a range of outputs, which should hold none of another block's.
  const kernels::Geometry& g = fast.geometry;
  const bool interleaves = fast.transposed_lines != 0 || static_cast<i64>(g.tiles) > fast.blocks;
  if (interleaves ||
      request.count * request.outputs * g.splits > fast.blocks * tuning::kMostOwnRepairElements)
    return {};
  fast.shared_bytes = std::max(fast.shared_bytes, repair.shared_bytes);
  fast.reside(std::min({fast.blocks_per_sm, repair.blocks_per_sm, tuning::kBlocksPerSm}));
  repair.blocks = fast.blocks;
  return {{complete(fast), complete(repair)}};
}

}  // namespace

Fusion fuse_phases(const Request& request, const Program& program, std::span<const Layout> layouts,
                   const Card& card, bool aligned) {
  const Overrides& forced = overrides();
  if (forced.unfused) return {};
  if (!request.problem.fused && program.phases.back().repairs)
    return fuse_repair(request, program, layouts, card, aligned);
  std::span<const Phase> phases = phases_within_rows(request, program);
  while (!phases.empty() && !phases.back().applies) phases = phases.first(phases.size() - 1);
  if (phases.empty() || phases[0].applies || forced.family != Family::automatic ||
      forced.splits != 0 || request.count < 2 || request.outputs == 0 ||
      std::ranges::any_of(phases, &Phase::repairs)) {
    return {};
  }
  std::optional<std::vector<int>> order = common_order(request, phases);
  if (!order) return {};
  const Fuser fuser(request, program, phases, layouts, std::move(*order));
  for (const Keeps keeps : {Keeps::inputs_and_totals, Keeps::inputs, Keeps::nothing}) {
    Fusion fusion = fuser.attempt(card, aligned, keeps);
    if (!fusion.schedules.empty()) return fusion;
  }
  return {};
}

}  // namespace tenfold::cuda
