#include "cpu/leaf_folder.hpp"

#include <bit>

namespace tenfold::cpu {
namespace {

/// Far enough ahead to cover the latency of memory. Lines are fetched to the L2 cache.
constexpr i64 kPrefetchBytes = 8192;
/// Along rows of two pages or more, which are streams of their own.
constexpr i64 kRowPrefetchBytes = 512;
/// While a run this short is folded, the whole of the next is fetched.
constexpr i64 kShortRunBytes = 64 << 10;

constexpr i64 kMostListed = 2048;
constexpr i64 kMostAtOnce = 16;
/// So many lines are worth a call of the vector loop that lists them.
constexpr i64 kVectorList = 16;

constexpr LeafFolder::Span kOne{1, nullptr, 1};

}  // namespace

LeafFolder::LeafFolder(const Schedule& schedule, const Frame& frame, const States& states,
                       Carver& carver)
    : s_(schedule),
      frame_(frame),
      states_(states),
      map_(schedule.map, frame.run, carver),
      list_(carver.take<i64>(schedule.streams ? kMostListed + kMostAtOnce : 0)),
      functor_values_(carver.take(frame.run.functor != nullptr
                                      ? schedule.block * frame.run.functor->width *
                                            info(frame.run.functor->dtype).size
                                      : 0)),
      functor_arguments_(carver.take<std::byte>(std::ssize(frame.run.given.functor_arguments))) {
  if (functor_arguments_ != nullptr)
    std::ranges::copy(frame.run.given.functor_arguments, functor_arguments_);
}

bool LeafFolder::continues(Span outer, Span inner) const {
  for (int i = 0; outer.count > 1 && i < std::ssize(s_.phase.operands); ++i) {
    if (outer.stride(i) != inner.count * inner.stride(i)) return false;
  }
  return true;
}

bool LeafFolder::may_join(const Block& block) const {
  return block.pitch == block.lanes.count && !s_.lanes_differ_in_index() &&
         (!s_.reducer.indexed || block.outer.index_stride() == 0);
}

void LeafFolder::fold(Block& block) {
  if (may_join(block) && block.missing == 0 && block.lanes.axis != nullptr &&
      continues(block.outer, block.lanes))
    block.lanes.count *= std::exchange(block.outer.count, 1);
  if (s_.direct) return fold_in_place(block);

  const i64 most = s_.block >> std::bit_width(static_cast<u64>(block.slots.count - 1));
  if (block.missing != 0 && (block.lanes.count > most || !continues(block.slots, block.lanes)))
    return fold_ragged(block);
  if (block.lanes.count <= most &&
      block.outer.count * block.lanes.count * block.slots.count <= s_.block)
    return fold_mapped(block);
  const i64 lanes = std::min(block.lanes.count, most);
  const i64 outer = s_.block / (lanes * block.slots.count);
  for (i64 i = 0, rows = lanes < block.lanes.count ? 1 : outer; i < block.outer.count; i += rows) {
    for (i64 lane = 0; lane < block.lanes.count; lane += lanes) {
      Block part = part_of(block, i, lane);
      part.outer.count = std::min(rows, block.outer.count - i);
      part.lanes.count = std::min(lanes, block.lanes.count - lane);
      fold_mapped(part);
    }
  }
}

LeafFolder::Block LeafFolder::part_of(const Block& block, i64 outer, i64 lane) const {
  Block part{.cursor = block.cursor,
             .outer = block.outer,
             .lanes = block.lanes,
             .slots = block.slots,
             .state = block.state + outer * block.pitch + lane,
             .pitch = block.pitch,
             .index_per_lane = block.index_per_lane + (s_.lanes_differ_in_index() ? lane : 0),
             .missing = block.missing,
             .next_run = block.next_run,
             .readable_end = block.readable_end,
             .after = block.after,
             .ends_run = block.ends_run};
  part.cursor.move(block.lanes.axis, lane);
  part.cursor.index = block.cursor.index;
  part.cursor.move(block.outer.axis, outer * block.outer.scale);
  return part;
}

/// As two blocks for each row of leaves, where its elements are not one stretch to the map.
void LeafFolder::fold_ragged(const Block& block) {
  const i64 longer = block.lanes.count - block.missing;
  for (i64 i = 0; i < block.outer.count; ++i) {
    for (const bool shorter : {false, true}) {
      Block part = part_of(block, i, shorter ? longer : 0);
      part.outer.count = 1;
      part.lanes.count = shorter ? block.missing : longer;
      part.slots.count -= shorter ? 1 : 0;
      part.missing = 0;
      if (part.slots.count == 0 && !s_.reducer.running) states_.clear(part.state, part.lanes.count);
      if (part.slots.count != 0 && part.lanes.count != 0) fold(part);
    }
  }
}

Leaves LeafFolder::leaves_of(const Block& block, int channel) const {
  return {.intake = s_.feeds[channel].intake,
          .outer = block.outer.count,
          .width = block.lanes.count,
          .count = static_cast<int>(block.slots.count),
          .last_width = block.lanes.count - block.missing,
          .states = states_.channel(channel),
          .first_state = block.state,
          .states_pitch = block.pitch,
          .index = block.cursor.index,
          .index_per_outer = block.outer.index_stride(),
          .index_per_slot = block.slots.index_stride(),
          .index_per_lane = block.index_per_lane};
}

void LeafFolder::fold_in_place(const Block& block) const {
  Leaves leaves = leaves_of(block, 0);
  leaves.values = block.cursor.at[0];
  leaves.outer_stride = block.outer.stride(0);
  leaves.slot_stride = block.slots.stride(0);
  leaves.readable_end = block.readable_end;
  leaves.ahead = s_.streams ? prefetch_distance(block) : 0;
  leaves.woven = s_.woven;
  for (i64 done = 0; done < block.outer.count; done += s_.burst) {
    leaves.outer = std::min(s_.burst, block.outer.count - done);
    s_.loops.fold(leaves, frame_.arguments);
    leaves.values += s_.burst * leaves.outer_stride;
    leaves.index += s_.burst * leaves.index_per_outer;
    leaves.first_state += s_.burst * block.pitch;
  }
}

i64 LeafFolder::next_leaf(const Block& block, int operand) const {
  if (std::abs(block.slots.stride(0)) <= kWideBytes) return 0;
  const i64 after = block.after.count * block.after.stride(operand);
  // A short last leaf would fetch only part of the next run's first.
  if (after != 0 && run_bytes(block) <= kShortRunBytes) return after;
  if (after == 0 || !block.ends_run) return block.slots.count * block.slots.stride(operand);
  return after - (s_.tree.leaves_per_run() - 1) * s_.tree.leaf() * block.slots.stride(operand);
}

i64 LeafFolder::run_bytes(const Block& block) const {
  return s_.tree.run().extent * block.lanes.count * block.lanes.stride(0);
}

bool LeafFolder::has_short_runs(const Block& block) const {
  return block.next_run != 0 && run_bytes(block) <= kShortRunBytes;
}

i64 LeafFolder::prefetch_distance(const Block& block) const {
  if (s_.woven) return block.slots.count * block.slots.stride(0);
  const i64 bytes = block.lanes.count * block.lanes.stride(0);
  const i64 next = s_.tree.run().extent > 1 ? next_leaf(block, 0) : 0;
  if (next != 0 && bytes >= 16 * kRowPrefetchBytes) return kRowPrefetchBytes;
  if (has_short_runs(block)) return block.next_run;
  return next != 0 ? next : std::max(kPrefetchBytes, block.slots.count * block.slots.stride(0));
}

/// Chooses the rows that the map sees, so that most operands can stay where they are.
void LeafFolder::fold_mapped(Block& block) {
  const auto [outer, lanes, slots] =
      std::array{block.outer.count, block.lanes.count, block.slots.count};
  const bool by_leaf = continues(block.slots, block.lanes) || lanes == 1;
  const bool joins = !by_leaf && outer > 1 && may_join(block) &&
                     block.outer.stride(0) == lanes * block.lanes.stride(0);
  if (by_leaf) {
    const Span leaf = lanes == 1 ? block.slots : block.lanes;
    map(block, {block.outer, kOne, outer, {slots * lanes - block.missing, leaf.axis, leaf.scale}});
  } else if (joins) {
    map(block, {block.slots, block.outer, slots * outer, block.lanes});
    block.lanes.count *= std::exchange(block.outer.count, 1);
  } else {
    map(block, {block.outer, block.slots, outer * slots, block.lanes});
  }
  // Bytes from one leaf to the next, and from one slot.
  const auto strides = [&](Strided rows) {
    return by_leaf ? std::pair{rows.down, block.lanes.count * rows.along}
                   : std::pair{block.slots.count * rows.down,
                               joins ? block.lanes.count * rows.along : rows.down};
  };
  const bool reads_past = block.missing != 0 || block.lanes.count % s_.loops.lanes != 0;
  for (int i = 0; i < s_.phase.width(); ++i) {
    const Channel& channel = s_.feeds[i].channel;
    Leaves leaves = leaves_of(block, i);
    leaves.backlog = &backlog_;
    const Strided values = joins ? map_.padded_rows(channel.value) : map_.rows(channel.value);
    leaves.values = values.first;
    std::tie(leaves.outer_stride, leaves.slot_stride) = strides(values);
    leaves.readable_end =
        map_.owns(values.first) ? map_.end()
        : values.first == block.cursor.at[0] && is_first_operand(s_.phase, channel.value)
            ? block.readable_end
            : nullptr;
    if (channel.keep >= 0) {
      Strided keep = map_.as_placed(channel.keep);
      if (joins || keep.along != 0)
        keep = joins || reads_past ? map_.padded_rows(channel.keep) : map_.rows(channel.keep);
      leaves.keep_lane_stride = keep.along;
      leaves.keep = reinterpret_cast<const math::u8*>(keep.first);
      std::tie(leaves.keep_outer_stride, leaves.keep_slot_stride) = strides(keep);
    }
    s_.loops.fold(leaves, frame_.arguments);
  }
}

void LeafFolder::fold_across(const Block& block) {
  const i64 positions = block.outer.count;
  const i64 height = block.slots.count * positions - block.missing;
  map(block, {block.slots, block.outer, height, block.lanes});
  for (int i = 0; i < s_.phase.width(); ++i) {
    const Channel& channel = s_.feeds[i].channel;
    const Strided values = map_.padded_rows(channel.value);
    const Strided keep = channel.keep >= 0 ? map_.padded_rows(channel.keep) : Strided{};
    Leaves leaves = leaves_of(block, i);
    leaves.backlog = &backlog_;
    leaves.last_width = leaves.width;
    leaves.outer_stride = values.down;
    leaves.slot_stride = positions * values.down;
    leaves.readable_end = map_.end();
    leaves.keep_outer_stride = keep.down;
    leaves.keep_slot_stride = positions * keep.down;
    leaves.index_per_lane = kNoIndices.data();
    const i64 longer = positions - block.missing;
    for (i64 first = 0; first < positions; first += leaves.outer) {
      leaves.outer = s_.reducer.indexed ? 1 : first < longer ? longer : block.missing;
      leaves.count = static_cast<int>(block.slots.count) - (first < longer ? 0 : 1);
      leaves.values = values.first + first * values.down;
      leaves.keep = reinterpret_cast<const math::u8*>(keep.first + first * keep.down);
      leaves.first_state = block.state + first * block.pitch;
      leaves.index = block.cursor.index + block.index_per_lane[first];
      s_.loops.fold(leaves, frame_.arguments);
    }
  }
}

void LeafFolder::map(const Block& block, const Sheet& sheet) {
  const i64 width = sheet.columns.count;
  listed_ = 0;
  map_.run(sheet.height, width, [&](const Instruction& step, char* room) {
    if (step.kind == Instruction::Kind::operand) return load(block, sheet, step.a, room);
    const i64 count = sheet.height * width;
    step.kind == Instruction::Kind::store ? store(step, count) : call_functor(step, count, room);
    return Strided{room, width * step.size(), step.size()};
  });
  if (listed_ != 0)
    backlog_ = {list_, list_ + listed_,
                std::min(ceil_div(listed_ * s_.loops.lanes, sheet.height * width), kMostAtOnce)};
}

/// Leaves an operand where it is if its rows are a stride apart, and otherwise copies it.
Strided LeafFolder::load(const Block& block, const Sheet& sheet, int operand, char* room) {
  const char* const first = block.cursor.at[operand];
  const Operand& source = s_.phase.operands[operand];
  const int size = info(source.dtype).size;
  const i64 width = sheet.columns.count;
  const i64 major = sheet.major.stride(operand);
  const i64 minor = sheet.minor.stride(operand);
  const i64 along = width == 1 ? size : sheet.columns.stride(operand);
  const i64 minors = sheet.minor.count;
  const Strided dense{room, width * size, size};
  if (source.is_index()) {
    for (i64 row = 0; row < sheet.height; ++row) {
      s_.map.count(reinterpret_cast<i64*>(room) + row * width,
                   reinterpret_cast<i64>(first) + row / minors * major + row % minors * minor,
                   along, width);
    }
    return dense;
  }
  const i64 next = has_short_runs(block) ? s_.tree.outer_steps().back().strides[operand]
                                         : next_leaf(block, operand);
  if (minors == 1 || sheet.major.count == 1 || major == minors * minor) {
    const Strided rows{first, minors == 1 ? major : minor, along};
    look_ahead(rows, sheet.height, width, size, next);
    return rows;
  }
  if (minor == width * along && sheet.height == sheet.major.count * minors) {
    const Strided rows{first, major, along};
    look_ahead(rows, sheet.major.count, minors * width, size, next);
    s_.map.copy_block({room, minors * dense.down, size}, rows, sheet.major.count, minors * width,
                      size);
    return dense;
  }
  // A copy for each step of one of the two spans. A transposition needs the other contiguous.
  const bool by_minor = major == size && along != size;
  for (i64 i = 0; i < (by_minor ? minors : sheet.major.count); ++i) {
    const Strided from{first + i * (by_minor ? minor : major), by_minor ? major : minor, along};
    const i64 row = by_minor ? i : i * minors;
    const i64 height =
        by_minor ? ceil_div(sheet.height - i, minors) : std::min(minors, sheet.height - row);
    look_ahead(from, height, width, size, next);
    s_.map.copy_block({room + row * dense.down, dense.down * (by_minor ? minors : 1), size}, from,
                      height, width, size);
  }
  return dense;
}

/// Lists what a later block will want. If slots lie far apart, that is `next` bytes on.
void LeafFolder::look_ahead(Strided rows, i64 height, i64 width, int size, i64 next) {
  if (rows.along != size && rows.down == size) {
    std::swap(rows.down, rows.along);
    std::swap(height, width);
  }
  if (!s_.streams || rows.along != size) return;
  i64 bytes = width * size;
  if (rows.down >= 0 && rows.down <= bytes + kCacheLine)
    bytes += (std::exchange(height, 1) - 1) * rows.down;
  const i64 ahead =
      next != 0 ? next : std::max(kPrefetchBytes, height > 1 ? height * rows.down : bytes);
  const i64 lines = ceil_div(bytes, kCacheLine);
  for (i64 row = 0; row < height && listed_ + lines <= kMostListed; ++row, listed_ += lines) {
    const i64 first = reinterpret_cast<i64>(rows.first) + row * rows.down + ahead;
    if (lines >= kVectorList) {
      s_.map.count(list_ + listed_, first, kCacheLine, lines);
    } else {
      for (i64 i = 0; i < lines; ++i) list_[listed_ + i] = first + i * kCacheLine;
    }
  }
}

/// Each stretch of addresses that are a step apart is one copy.
void LeafFolder::store(const Instruction& step, i64 count) {
  const auto* const addresses = reinterpret_cast<const i64*>(map_.value(step.a));
  const char* const values = map_.value(step.b);
  for (i64 first = 0, end = 1; first < count; first = end++) {
    const i64 stride = end < count ? addresses[end] - addresses[first] : 0;
    while (end < count && addresses[end] - addresses[end - 1] == stride) ++end;
    s_.map.copy(std::bit_cast<char*>(addresses[first]), stride, values + first * step.size(),
                step.size(), end - first, step.size());
  }
}

void LeafFolder::call_functor(const Instruction& step, i64 count, char* room) {
  const Functor& functor = *frame_.run.functor;
  const i64 pitch = i64{functor.width} * step.size();
  const auto* const outputs = reinterpret_cast<const i64*>(map_.value(step.a));
  const auto* const indices = reinterpret_cast<const i64*>(map_.value(step.b));
  for (i64 i = 0; step.c == 0 && i < count; ++i) {
    char* const values = functor_values_ + i * pitch;
    functor.cpu_with_arguments
        ? functor.cpu_with_arguments(functor_arguments_, outputs[i], indices[i], values)
        : functor.cpu(outputs[i], indices[i], values);
  }
  s_.map.copy(room, step.size(), functor_values_ + i64{step.c} * step.size(), pitch, count,
              step.size());
}

}  // namespace tenfold::cpu
