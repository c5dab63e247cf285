#include "cuda/families/draft.hpp"

namespace tenfold::cuda {

i64 knob(Knob which, i64 standard) {
  const int value = overrides().knobs[static_cast<int>(which)];
  return value != 0 ? value : standard;
}

Draft::Draft(const Request& request, const Phase& phase, const Layout& layout, const Card& card,
             bool aligned)
    : Schedule{make_tree(*phase.reducer, layout), layout.target_axes, phase.reducer, aligned},
      phase(phase),
      layout(layout),
      card(card),
      forced(overrides()),
      workspace_limit(std::min(request.problem.options.workspace_limit, tuning::kMaxWorkspace)),
      block_hint(request.problem.options.blocks),
      size(layout.element_size) {
  if (const auto& functor = request.problem.functor)
    functor_shared = static_cast<int>(round_up(i64(functor->shared_bytes), kVectorBytes));
  state = phase.width() * reducer->state_size;
  loaded = 0;
  for (int i = 0; i < std::ssize(phase.operands); ++i) {
    const bool is_gate = tree.line().empty() && tree.run().strides[i] == 0;
    loaded += phase.operands[i].is_index() || is_gate ? 0 : info(phase.operands[i].dtype).size;
  }
  loaded = std::max(loaded, size);
  large = forced.streams || layout.count * layout.outputs >= tuning::kStreamBytes / loaded;
  sizeable = large || layout.count * layout.outputs >= tuning::kSizeableBytes / loaded;
  brief = !forced.streams && layout.count * layout.outputs <= tuning::kMostMiddlingBytes / loaded;
  caching.assign(phase.operands.size(), Caching::usual);
  alignments.assign(phase.operands.size() + phase.targets.size(), 1);
  fit_registers();
}

void Draft::fit_registers() {
  vector = static_cast<int>(std::min<i64>(widest_vector(*reducer, layout, phase.width()),
                                          floor_pow2(2 * kVectorBytes / held())));
  const bool rows = tree.line().empty();
  if (!reducer->ordered) {
    i64 most =
        floor_pow2((rows ? tuning::kBytesInFlight : tuning::kMostLeafBytes / vector) / held());
    if (rows && (brief || !is_laborious()) && !reducer->running)
      most = std::min<i64>(most, tree_rules::kRowLeafBytes / size);
    tree = tree.with_leaf(std::clamp<i64>(most, 2, tree.leaf()));
  }
  tree = tree.trimmed();
  while (vector > 1 && tree.leaf() * vector * held() > tuning::kMostLeafBytes) vector /= 2;
  while ((tree.repeat() > 1 && tree.repeat() % vector != 0) || tree.cycle() % vector != 0)
    vector /= 2;
  while (tree.group() > i64{kThreads} * vector) vector *= 2;
}

int Draft::held() const {
  return phase.width() == 1 ? loaded : std::max(loaded, phase.width() * reducer->value_size / 2);
}

bool Draft::is_laborious() const {
  return has_large_states(*reducer, layout) && layout.count >= tuning::kLongRow / size;
}

bool Draft::is_reused(int operand) const {
  return std::ranges::any_of(layout.axes,
                             [&](const Axis& axis) { return axis.strides[operand] == 0; });
}

bool Draft::only_adds() const {
  return reducer->adds && phase.operands.size() == 1 && std::ranges::all_of(phase.map, is_cast);
}

bool Draft::adds_words() const { return only_adds() && size == 4 && state == 4; }

bool Draft::is_gated() const {
  const int keep = phase.channels[0].keep;
  return keep >= 0 && phase.map[keep].kind == Instruction::Kind::operand &&
         tree.run().strides[phase.map[keep].a] == 0 &&
         std::ranges::all_of(phase.channels,
                             [&](const Channel& each) { return each.keep == keep; });
}

bool Draft::is_plain_sum() const {
  return only_adds() && reducer->results[0] == DType::float32 && state == 4 && size > 1 &&
         access[0] == Access::aligned;
}

void Draft::reside(int blocks) {
  blocks_per_sm = static_cast<int>(knob(Knob::blocks_per_sm, blocks));
}

bool Draft::is_free() const { return forced.splits == 0 && block_hint == 0 && !fused; }

bool Draft::is_middling() const {
  return is_free() && brief &&
         layout.count * layout.outputs >= tuning::kLeastMiddlingBytes / loaded;
}

i64 Draft::resident_blocks() const {
  const int fitting =
      card.shared_per_sm / (functor_shared + shared_bytes + tuning::kReservedShared);
  return i64{card.sm_count} * std::clamp(fitting, 1, blocks_per_sm);
}

bool Draft::is_heavy() const {
  const auto is_fed = [](const Operand& each) { return each.source == Operand::Source::fed; };
  const std::size_t operands =
      phase.operands.size() - std::ranges::count_if(phase.operands, is_fed);
  return phase.width() > tuning::kLightWidth || operands > tuning::kLightOperands ||
         reducer->state_size > tuning::kLightState;
}

i64 Draft::map_steps() const {
  return std::ssize(phase.map) - std::ranges::count_if(phase.map, is_cast);
}

bool Draft::is_simple() const {
  const auto is_opaque = [](const Instruction& step) {
    return step.kind == Instruction::Kind::functor || kind(step.dtype) == Kind::field;
  };
  return card.architecture < 100 && !is_heavy() && phase.width() == 1 && !reducer->holds_weights &&
         map_steps() <= tuning::kLightMap && std::ranges::none_of(phase.map, is_opaque);
}

void Draft::describe_tree() {
  kernels::Geometry& g = geometry;
  g.outputs = layout.outputs;
  g.leaves = tree.leaves();
  g.run = tree.run().extent;
  g.leaves_per_run = tree.leaves_per_run();
  g.runs = !tree.outer_steps().empty();
  g.tail = static_cast<int>(tree.run().extent - (tree.leaves_per_run() - 1) * tree.leaf());
  g.width = tree.width();
  g.ragged = tree.ragged();
  g.repeat = tree.repeat();
  g.cycle = tree.cycle();
  g.outputs_per_line = volume(tree.within_line(false));
  g.positions_per_output = volume(tree.within_line(true));
  g.across = g.down = g.splits = 1;
}

std::pair<i64, i64> Draft::walk_of(int operand, bool along_run) const {
  i64 starts = (along_run ? tree.run().extent : tree.width() | tree.ragged() | geometry.piece) *
               info(phase.operands[operand].dtype).size;
  for (const Axis& axis : tree.lines()) starts |= axis.strides[operand];
  for (const Axis& axis : along_run ? tree.outer_steps() : std::span<const Axis>(tree.steps()))
    starts |= axis.strides[operand];
  const i64 along_line = tree.repeat(operand) > 1 ? 0 : tree.position_stride(operand);
  return {along_run ? tree.run().strides[operand] : along_line, starts};
}

Access Draft::access_of(int operand, int count, i64 stride, i64 starts) const {
  const DTypeInfo& type = info(phase.operands[operand].dtype);
  const int chunk = std::min(count * type.size, kVectorBytes);
  const bool vectors = stride == type.size && chunk >= 4;
  const Access misaligned = count * type.size <= type.alignment ? Access::strided : Access::shifted;
  return phase.operands[operand].is_index() ? Access::index
         : stride == 0                      ? Access::broadcast
         : !vectors                         ? Access::strided
         : aligned && starts % chunk == 0   ? Access::aligned
                                            : misaligned;
}

Access Draft::pack_access(int operand, int count, bool along_run) const {
  const auto [stride, starts] = walk_of(operand, along_run);
  return access_of(operand, count, stride, starts);
}

int Draft::pack_registers(int count, bool along_run) const {
  int total = 0;
  for (int i = 0; i < std::ssize(phase.operands); ++i) {
    const Access how = pack_access(i, count, along_run);
    const int bytes = info(phase.operands[i].dtype).size;
    const int words = count * bytes / 4;
    if (how == Access::aligned) total += words;
    // Each row of a leaf of columns keeps its own misalignment.
    if (how == Access::shifted)
      total += words + kernels::shifted_chunk(words) + (along_run ? 0 : 1);
    if (how == Access::broadcast) total += (bytes + 3) / 4;
    if (how == Access::strided) total += (bytes + 3) / 4 * count;
  }
  return total;
}

void Draft::choose_access(int count, bool along_run) {
  access.clear();
  for (int i = 0; i < std::ssize(phase.operands); ++i) {
    alignments[i] = 1;
    const auto [stride, starts] = walk_of(i, along_run);
    add_access(count, stride, starts);
  }
}

void Draft::add_access(int count, i64 stride, i64 starts) {
  const auto i = static_cast<int>(access.size());
  access.push_back(access_of(i, count, stride, starts));
  if (access.back() == Access::aligned)
    alignments[i] = std::min(count * info(phase.operands[i].dtype).size, kVectorBytes);
}

void Draft::stream(Caching how) {
  for (int i = 0; large && i < std::ssize(access); ++i) {
    if (access[i] <= Access::shifted && !is_reused(i)) caching[i] = how;
  }
}

void Draft::cut_lines(i64 piece, i64 lines, i64 sheet) {
  kernels::Geometry& g = geometry;
  const auto width = static_cast<i64>(g.width);
  g.piece = std::min(piece, width);
  g.pieces_per_line = ceil_div(width, g.piece);
  g.threads_per_piece = ceil_div(g.piece, vector);
  g.outputs_per_piece = g.piece / g.positions_per_output;
  g.lines_per_tile = g.pieces_per_line > 1 && transposed_lines == 0 && !apply
                         ? 1
                         : std::clamp<i64>(lines, 1, sheet);
  g.lines_per_sheet = sheet;
  g.tiles_per_sheet = ceil_div(sheet, g.lines_per_tile);
  g.tiles = volume(tree.lines()) / sheet * g.tiles_per_sheet * g.pieces_per_line;
}

i64 Draft::leaves_per_block(i64 tiles, i64 leaf_bytes, i64 block_bytes) const {
  const i64 leaves = tree.leaves();
  if (forced.splits != 0) return ceil_pow2(ceil_div(leaves, forced.splits));
  if (block_hint != 0) return ceil_pow2(ceil_div(leaves, ceil_div(block_hint, tiles)));
  // With tiles enough to even out the last wave, a split would only add work.
  if (tiles >= i64{card.sm_count} * tuning::kEnoughBlocksPerSm) return ceil_pow2(leaves);
  // A small problem takes one wave: more blocks would only have more to merge at the end.
  const i64 wanted = card.sm_count * knob(Knob::min_blocks, resident_blocks() / card.sm_count);
  return floor_pow2(std::min(knob(Knob::block_bytes, block_bytes) / leaf_bytes,
                             2 * ceil_div(leaves, ceil_div(wanted, tiles))));
}

void Draft::split(i64 items, i64 slice, i64 unit, i64 across, i64 down) {
  kernels::Geometry& g = geometry;
  const auto tiles = static_cast<i64>(g.tiles);
  const int bytes = vector * state;
  may_split = true;
  // Each level of merging costs about 2 us at the very end, so a thread takes all that fit.
  const int most =
      family == Family::tiles && bytes < kVectorBytes ? tuning::kTilePartials : tuning::kPartials;
  const int room =
      blocks_per_sm > tuning::kLightBlocksPerSm ? tuning::kPartialBytes / 2 : tuning::kPartialBytes;
  partials = static_cast<int>(std::clamp<i64>(floor_pow2(room / bytes), 2, most));
  const i64 fan = partials * down;
  // Takes so many splits, and returns whether the tickets and the workspace suffice for them.
  const auto take = [&](i64 splits) {
    i64 results = 0;
    i64 tickets = 0;
    for (i64 count = splits; count > 1; count = ceil_div(count, fan)) {
      results += count;
      tickets += ceil_div(count, fan);
    }
    if (tickets > tuning::kMaxTickets / std::max<i64>(tiles, 1)) return false;
    g.splits = splits;
    g.partials_per_tile = results;
    g.tickets_per_tile = tickets;
    blocks = tiles * splits;
    // The caller's workspace may start anywhere, so there is room to align it.
    workspace_bytes = splits == 1 ? 0 : tiles * results * across * bytes + kVectorBytes;
    return workspace_bytes <= workspace_limit;
  };
  // The other families give a middling input whole waves themselves.
  const bool adjusts = is_free() && (family == Family::general || !is_middling());
  // Halves cost more to merge than they even out of several waves.
  if (adjusts && tiles >= 4 * resident_blocks() && ceil_div(items, slice * g.down) == 2) slice *= 2;
  while (!take(std::max<i64>(1, ceil_div(items, slice * g.down)))) slice *= 2;
  g.slice = slice;
  if (!reducer->ordered) {
    i64 splits = adjusts ? fill_waves(std::max<i64>(1, items / (unit * g.down))) : g.splits;
    while (!take(splits)) --splits;
    g.slice = std::max(unit, round_up(ceil_div(items, i64{g.splits} * g.down), unit));
    take(std::max<i64>(1, ceil_div(items, static_cast<i64>(g.slice) * g.down)));
  }
  if (g.splits > 1 || g.down > 1)
    shared_bytes = std::max(shared_bytes, kernels::exchanged_bytes(bytes) * kThreads);
}

i64 Draft::likely_wave() const {
  return std::max(resident_blocks(), i64{card.sm_count} * tuning::kBlocksPerSm);
}

i64 Draft::slice_for(int waves, i64 unit) const {
  const i64 splits = std::max<i64>(1, waves * likely_wave() / static_cast<i64>(geometry.tiles));
  const i64 slice = ceil_div(tree.leaves(), splits * geometry.down);
  return reducer->ordered ? std::max(unit, ceil_pow2(slice)) : round_up(slice, unit);
}

double Draft::grid_cost(i64 unit, i64 down) const {
  using namespace tuning;
  const i64 steps = ceil_div(std::min(static_cast<i64>(geometry.slice), tree.leaves()), unit);
  const i64 waves = ceil_div(blocks, likely_wave());
  const i64 step_bytes = i64{kThreads} * batch * tree.leaf() * vector * loaded;
  double cost = kSmByteCost * double(ceil_div(blocks, card.sm_count) * steps * step_bytes) +
                double(waves) * (kWaveCost + kStepCost * double(steps));
  for (i64 count = geometry.splits; count > 1; count = ceil_div(count, partials * down)) {
    const i64 each = std::clamp<i64>(ceil_pow2(ceil_div(count, down)), 2, partials);
    cost += kLevelCost + kPartialByteCost * double(each * vector * state);
  }
  return cost;
}

i64 Draft::fill_waves(i64 most) const {
  const auto tiles = static_cast<i64>(geometry.tiles);
  const i64 wave = resident_blocks();
  const i64 planned = geometry.splits;
  if (planned == 1 || blocks > tuning::kFewWaves * wave) return planned;
  const auto fill = [&](i64 splits) {
    return 64 * tiles * splits / round_up(tiles * splits, wave);
  };
  i64 best = planned;
  for (i64 splits = std::min(most, std::max(planned, wave / tiles)); 2 * splits > planned; --splits)
    best = fill(splits) > fill(best) ? splits : best;
  return fill(best) > fill(planned) + 4 ? best : planned;
}

void Draft::plan_regrouping() {
  kernels::Geometry& g = geometry;
  regroups |= g.positions_per_output > 1;
  if (!regroups && vector == 1) return;
  const i64 positions = ceil_pow2(g.positions_per_output);
  const i64 spare = floor_pow2(kThreads / (i64{g.lines_per_tile} * g.outputs_per_piece));
  g.regrouping_lanes = std::min({positions, spare, i64{kWarp}});
  g.regrouped = positions / g.regrouping_lanes;
  const auto pitch = static_cast<int>(kernels::lane_pitch(g.across, vector));
  shared_bytes = std::max(shared_bytes, pitch * vector * state);
}

}  // namespace tenfold::cuda
