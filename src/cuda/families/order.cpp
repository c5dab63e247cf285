#include "cuda/families/order.hpp"

#include <cmath>

#include "cuda/families/draft.hpp"

namespace tenfold::cuda {
namespace {

using kernels::kSortedEach;

constexpr i64 kSortedByBlock = i64{kThreads} * kSortedEach;
/// A chunk's counts have 31 bits.
constexpr i64 kLongestChunk = 1 << 30;

/// The bits at the low end of an f32 that no value of a narrow float has.
int zero_bits(DType dtype) {
  return visit(dtype, []<class T>(T /*tag*/) {
    if constexpr (math::Small<T>) return T::kShift;
    return 0;
  });
}

}  // namespace

OrderPlan::OrderPlan(const Request& request, const Program& program, const OrderLayout& layout,
                     const Card& card)
    : request_(request),
      ordering_(request.problem.ordering.value()),
      phase_(program.phases[0]),
      layout_(layout),
      card_(card),
      splits_(overrides().splits),
      wide_(overrides().wide_indices || std::max(layout.outputs, layout.count) >= 1 << 29) {
  call.lines = layout.outputs;
  call.steps = layout.count;
  call.results =
      has_quantiles() ? std::min<i64>(layout.results, kernels::kMostQuantiles) : layout.results;
  std::ranges::copy(layout.result_strides, call.result_strides);
  call.first_result = ordering_.include_initial ? 1 : 0;
  call.chunks = 1;
  call.method = static_cast<math::Method>(ordering_.method);
  shape_ = {.quantiles = has_quantiles(),
            .largest = ordering_.largest,
            .sorted = ordering_.sorted,
            .whole = has_quantiles() && !is_inexact(phase_.targets[0].dtype)};
  if (ordering_.kind == Ordering::Kind::scan) {
    plan_scan();
  } else if (!plan_held()) {
    const bool waits = 2 * ordering_.k * entry_size() <= tuning::kMostWaitingBytes;
    waits && !has_quantiles() ? plan_streamed() : plan_radix();
  }
}

i64 OrderPlan::entry_size() const { return wide_ || phase_.reducer->value_size == 8 ? 16 : 8; }

void OrderPlan::count_tiles() {
  call.tiles = ceil_div(layout_.outputs, kThreads / shape_.crew);
  call.by_tiles = divisor(call.tiles);
}

void OrderPlan::choose_vector(int widest) {
  Axes others = layout_.lines;
  others.insert(shape_.across ? others.begin() : others.end(), layout_.steps.begin(),
                layout_.steps.end());
  const Axis inner = others.back();
  others.pop_back();
  i64 starts = inner.extent * layout_.element_size;
  for (const Axis& axis : others) starts |= axis.strides[0];
  vector_ = static_cast<int>(floor_pow2(std::min(kVectorBytes / layout_.element_size, widest)));
  while (vector_ > 1 && (inner.strides[0] != layout_.element_size ||
                         starts % (i64{vector_} * layout_.element_size) != 0))
    vector_ /= 2;
}

void OrderPlan::place_tile(i64 item_size) {
  if (shape_.across) vector_ = std::min(vector_, kThreads / shape_.crew);
  const kernels::LineTile tile{static_cast<u32>(shape_.crew), static_cast<u32>(shape_.each),
                               shape_.across};
  shared_bytes_ = tile.items() * item_size;
  count_tiles();
}

void OrderPlan::plan_scan() {
  way = Way::scan;
  shape_.across = layout_.across;
  const int state = phase_.reducer->state_size;
  const int result = info(phase_.targets[0].dtype).size;
  const bool is_small = splits_ > 1 || layout_.outputs * layout_.count < tuning::kFewOrderElements;
  const i64 own_bytes =
      is_small ? tuning::kSmallOwnBytes : knob(Knob::own_bytes, tuning::kOwnBytes);
  shape_.each = static_cast<int>(std::min(floor_pow2(own_bytes / state), ceil_pow2(layout_.count)));
  choose_vector(std::min(2 * kVectorBytes / result, shape_.across ? kWarp : shape_.each));
  // Only steps that threads share need come in powers of two.
  if (!shape_.across && !is_small && layout_.count > 4 &&
      round_up(layout_.count, 4) * state <= tuning::kWholeLineBytes)
    shape_.each = static_cast<int>(round_up(layout_.count, 4));
  const i64 lines = !shape_.across
                        ? 1
                        : std::min({ceil_pow2(layout_.lines.back().extent), i64{2} * kWarp,
                                    floor_pow2(knob(Knob::piece_bytes, tuning::kScanPieceBytes) /
                                               layout_.element_size)});
  shape_.crew =
      static_cast<int>(std::min(ceil_pow2(ceil_div(layout_.count, shape_.each)), kThreads / lines));
  place_tile(state);
  call.chunks = std::max<i64>(ceil_div(layout_.count, i64{shape_.crew} * shape_.each), 1);
  const int per_tile = kThreads / shape_.crew;
  shared_bytes_ += (kThreads / kWarp + i64{per_tile} * std::bit_width(call.chunks - 1)) * state;
  if (state > tuning::kSmallState / 2) blocks_per_sm_ = tuning::kLightBlocksPerSm;
  if (call.chunks == 1) return;
  call.ahead = card_.sm_count * knob(Knob::lead_bytes, tuning::kScanLeadBytes) /
               (i64{kThreads} * shape_.each * layout_.element_size);
  i64 totals = 1;
  for (i64 last = call.chunks - 1; last != 0; last /= std::min(shape_.crew, kWarp))
    totals += last + 1;
  board_bytes = sizeof(u64) + totals * call.tiles * per_tile * state * 2;
}

bool OrderPlan::plan_held() {
  way = Way::held;
  shape_.across = layout_.across;
  choose_vector(kSortedEach);
  const int key_size = phase_.reducer->value_size;
  const int unit = std::max(shape_.across ? 1 : vector_, 4);
  const i64 steps = std::max<i64>(layout_.count, 1);
  i64 crew =
      ceil_pow2(std::max(ceil_div(steps, knob(Knob::own_bytes, tuning::kOwnBytes) / key_size),
                         ceil_div(ordering_.k, kSortedEach)));
  const auto each = [&] { return round_up(ceil_div(steps, crew), unit); };
  const auto listed_bytes = [&] {
    return kThreads / crew * kernels::padded(round_up(ordering_.k, kSortedEach)) * entry_size();
  };
  // The tile and the entries together may be more than an old card has.
  while (crew <= kThreads && kThreads * (each() + 2) * key_size + listed_bytes() >
                                 card_.shared_per_sm - tuning::kReservedShared)
    crew *= 2;
  if (crew > kThreads || (splits_ > 1 && layout_.count != 0)) return false;
  // A few lines get more threads, each with fewer keys.
  while (splits_ == 0 && crew < kThreads && steps / crew * key_size > tuning::kSmallOwnBytes &&
         layout_.outputs * crew < i64{tuning::kFewTiles} * kThreads)
    crew *= 2;
  shape_.crew = static_cast<int>(crew);
  shape_.each = static_cast<int>(each());
  place_tile(key_size);
  shared_bytes_ = round_up(shared_bytes_, kVectorBytes) + listed_bytes();
  return true;
}

void OrderPlan::cut_rounds(i64 most_chunks) {
  shape_.across = false;
  shape_.crew = kThreads;
  if (splits_ > 1) batch_ = 1;
  count_tiles();
  const i64 round = i64{batch_} * kThreads;
  const i64 wanted =
      splits_ != 0
          ? splits_
          : std::min(i64{card_.sm_count} * blocks_per_sm_ / std::max<i64>(layout_.outputs, 1),
                     most_chunks);
  const i64 chunks = layout_.outputs * wanted > tuning::kMaxTickets ? 1 : std::max<i64>(wanted, 1);
  const i64 run = std::max<i64>(layout_.steps.back().extent, 1);
  const i64 all = std::max<i64>(layout_.count / run * ceil_div(run, vector_), 1);
  call.chunk = round_up(ceil_div(all, chunks), round);
  if (way == Way::radix) call.chunk = std::min<i64>(call.chunk, kLongestChunk / vector_);
  call.chunks = ceil_div(all, static_cast<i64>(call.chunk));
}

void OrderPlan::plan_streamed() {
  way = Way::streamed;
  blocks_per_sm_ = static_cast<int>(knob(Knob::blocks_per_sm, tuning::kLightBlocksPerSm));
  const i64 k = std::max<i64>(ordering_.k, 1);
  // The leaves are about as many as the elements of those that are chosen.
  const i64 longest = knob(Knob::piece_bytes, tuning::kMostTopLeafBytes) / layout_.element_size;
  vector_ = static_cast<int>(floor_pow2(
      std::min<i64>({longest, math::kMaxLeaf, static_cast<i64>(std::sqrt(layout_.count / k))})));
  const i64 most_room = tuning::kMostWaitingBytes / entry_size();
  const i64 leaves = ceil_div(layout_.count, vector_);
  const i64 least = std::max<i64>(tuning::kLeastLeavesPerResult * k, tuning::kLeastTopLeaves);
  batch_ = static_cast<int>(
      std::min({floor_pow2(tuning::kBytesInFlight / (vector_ * layout_.element_size)),
                most_room / kThreads / 2, floor_pow2(least / kThreads)}));
  cut_rounds(leaves / least);
  // There is room for a whole chunk, if that is short.
  const i64 wanted = std::max({tuning::kWaitingPerResult * k, i64{2} * batch_ * kThreads,
                               splits_ > 1 ? 0 : static_cast<i64>(call.chunk)});
  const i64 room = std::min(ceil_pow2(wanted), most_room);
  const i64 survivors = kernels::survivors(k, room);
  shape_.each = static_cast<int>(room / kThreads);
  shared_bytes_ = kVectorBytes + kernels::padded(room) * entry_size() + survivors * (wide_ ? 8 : 4);
  if (call.chunks > 1) entry_bytes = call.lines * call.chunks * survivors * entry_size();
}

void OrderPlan::plan_radix() {
  way = Way::radix;
  blocks_per_sm_ = tuning::kLightBlocksPerSm;
  vector_ = static_cast<int>(std::min({i64{kVectorBytes} / layout_.element_size, i64{kSortedEach},
                                       floor_pow2(layout_.steps.back().extent)}));
  batch_ =
      std::min(tuning::kOwnBytes / phase_.reducer->value_size / vector_, tuning::kMostRoundLeaves);
  cut_rounds(layout_.count / tuning::kLeastRadixChunk);
  const i64 ranks = std::max(call.ranks(has_quantiles()), 1U);
  const i64 most_bins = std::min<i64>(tuning::kMostBins, tuning::kMostBinsInAll / ceil_pow2(ranks));
  call.zero_bits = zero_bits(phase_.operands[0].dtype);
  const int bits = 8 * phase_.reducer->value_size - static_cast<int>(call.zero_bits);
  call.digits = ceil_div(bits, std::countr_zero(static_cast<u64>(most_bins)));
  call.digit_bits = std::max<i64>(ceil_div(bits, call.digits), std::countr_zero(u64{kThreads}));
  shared_bytes_ = (2 + 4 * kernels::kMostQuantiles) * sizeof(u64) + (ranks << call.digit_bits) * 4;
  if (call.chunks > 1) board_bytes = call.lines * call.board_words(has_quantiles()) * sizeof(u64);
  entry_bytes = layout_.outputs * ordering_.k * entry_size();
}

/// A vector of a scan's results is stored at once if it is as contiguous and aligned as its input.
bool OrderPlan::stores_vectors() const {
  const DTypeInfo& type = info(phase_.targets[0].dtype);
  const std::size_t column = phase_.operands.size();
  const Axis& inner = layout_.lines.back();
  i64 starts = shape_.across ? layout_.result_strides[0] : inner.strides[column];
  for (const Axis& axis : std::span(layout_.lines).first(layout_.lines.size() - 1))
    starts |= axis.strides[column];
  const bool contiguous =
      shape_.across ? inner.strides[column] == type.size
                    : layout_.result_strides[0] == type.size && layout_.count % vector_ == 0;
  return way == Way::scan && vector_ > 1 && contiguous && !ordering_.include_initial &&
         starts % std::min(vector_ * type.size, kVectorBytes) == 0 &&
         phase_.targets[0].word_stride == type.unit();
}

Draft OrderPlan::start(bool aligned) const {
  Draft d(request_, phase_, layout_, card_, aligned);
  const auto operands = std::ssize(phase_.operands);
  Axes lines = columns_of(layout_.lines, 0, operands);
  Axes line;
  const bool stages = way == Way::scan || way == Way::held;
  const int vector = stages && !aligned ? 1 : vector_;
  if (shape_.across && vector > 1) {
    line.push_back({vector, lines.back().strides});
    lines.back().extent /= vector;
    for (i64& stride : lines.back().strides) stride *= vector;
  }
  d.tree = Tree(lines, layout_.steps, line, shape_.across ? 1 : vector);
  d.target_axes = columns_of(layout_.lines, operands, std::ssize(phase_.targets));
  d.family = shape_.across ? Family::columns : Family::rows;
  d.order = shape_;
  d.has_runs = layout_.steps.size() > 1;
  d.vector = shape_.across ? vector : 1;
  i64 held = 0;
  for (const Operand& operand : phase_.operands)
    held += round_up(i64{vector} * info(operand.dtype).size, 4);
  const int in_flight = shape_.crew == 1 ? tuning::kMostBytesInFlight : tuning::kBytesInFlight;
  d.batch = stages ? static_cast<int>(std::max<i64>(in_flight / held, 1)) : batch_;
  d.may_split = call.chunks > 1;
  d.argument_bytes = sizeof call + (has_quantiles() ? kernels::kMostQuantiles * sizeof(double) : 0);
  d.describe_tree();
  d.geometry.piece = d.vector;
  d.choose_access(vector, !shape_.across);
  if (stages) std::ranges::replace(d.access, Access::shifted, Access::strided);
  d.blocks = i64{call.tiles} * call.chunks;
  d.shared_bytes = static_cast<int>(kernels::kCrewBytes + shared_bytes_);
  d.reside(blocks_per_sm_);
  return d;
}

Schedule OrderPlan::finish(Draft& d) const {
  Schedule schedule = complete(d);
  schedule.wide_indices = wide_;
  return schedule;
}

Schedule OrderPlan::schedule(bool aligned) const {
  Draft d = start(aligned);
  d.kernel = std::array<Schedule::Kernel, 4>{
      {{"scan", "scan_lines"},
       {"held_selection", "select_held"},
       {"streamed_selection", "select_streamed"},
       {"radix_selection", "select_by_radix"}}}[static_cast<int>(way)];
  d.stores_vectors = aligned && stores_vectors();
  if (d.stores_vectors)
    d.alignments[phase_.operands.size()] =
        std::min(vector_ * info(phase_.targets[0].dtype).size, kVectorBytes);
  if (way != Way::radix) d.stream(Caching::streamed);
  return finish(d);
}

Schedule OrderPlan::schedule_sort() const {
  Draft d = start(false);
  d.kernel = {"sort_entries", "sort_entries"};
  d.may_split = true;
  d.blocks = call.tiles * ceil_div(ordering_.k, kSortedByBlock);
  d.shared_bytes =
      static_cast<int>(kernels::kCrewBytes + kernels::padded(kSortedByBlock) * entry_size());
  return finish(d);
}

}  // namespace tenfold::cuda
