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

}  // namespace

LeafFolder::LeafFolder(const Schedule& schedule, const Frame& frame, const States& states,
                       Carver& carver)
    : s_(schedule),
      frame_(frame),
      states_(states),
      map_(schedule.map, frame.run, carver),
      functor_values_(carver.take(frame.run.functor != nullptr
                                      ? schedule.block * frame.run.functor->width *
                                            info(frame.run.functor->dtype).size
                                      : 0)),
      functor_arguments_(carver.take<std::byte>(std::ssize(frame.run.given.functor_arguments))) {
  if (functor_arguments_ != nullptr)
    std::ranges::copy(frame.run.given.functor_arguments, functor_arguments_);
}

void LeafFolder::fold(Block block) {
  if (block.slots.count == 0) {
    for (i64 i = 0; !s_.reducer.running && i < block.outer.count; ++i)
      states_.clear(block.state + i * block.pitch, block.lanes.count);
    return;
  }
  bool joins = !s_.reducer.indexed && block.missing == 0 && block.pitch == block.lanes.count &&
               block.lanes.axis != nullptr;
  for (int i = 0; joins && i < std::ssize(s_.phase.operands); ++i) {
    joins = block.outer.stride(i) == block.lanes.count * block.lanes.stride(i);
  }
  if (joins) block.lanes.count *= std::exchange(block.outer.count, 1);

  if (s_.direct != nullptr) return fold_in_place(block);
  const i64 most =
      s_.block / static_cast<i64>(std::bit_ceil(static_cast<unsigned>(block.slots.count)));
  const i64 lanes = std::min(block.lanes.count, most);
  const i64 outer = most / lanes;
  for (i64 i = 0; i < block.outer.count; i += outer) {
    for (i64 lane = 0; lane < block.lanes.count; lane += lanes) {
      Block part = block;
      part.outer.count = std::min(outer, block.outer.count - i);
      part.lanes.count = std::min(lanes, block.lanes.count - lane);
      part.cursor.move(block.lanes.axis, lane);
      part.cursor.index = block.cursor.index;
      part.cursor.move(block.outer.axis, i * block.outer.scale);
      part.state += i * block.pitch + lane;
      if (s_.reducer.indexed) part.index_per_lane += lane;
      fold_mapped(part);
    }
  }
}

Leaves LeafFolder::leaves_of(const Block& block, int channel) const {
  return {.outer = block.outer.count,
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
  leaves.ahead = prefetch_distance(block);
  for (i64 done = 0; done < block.outer.count; done += s_.burst) {
    leaves.outer = std::min(s_.burst, block.outer.count - done);
    s_.direct(leaves, frame_.arguments);
    leaves.values += s_.burst * leaves.outer_stride;
    leaves.index += s_.burst * leaves.index_per_outer;
    leaves.first_state += s_.burst * block.pitch;
  }
}

i64 LeafFolder::prefetch_distance(const Block& block) const {
  const Axis& run = s_.tree.run();
  const i64 bytes = block.lanes.count * block.lanes.stride(0);
  const bool wide = block.slots.count > 1 && std::abs(block.slots.stride(0)) > kWideBytes;
  if (wide && bytes >= 16 * kRowPrefetchBytes) return kRowPrefetchBytes;
  if (block.next_run != 0 && run.extent * bytes <= kShortRunBytes) return block.next_run;
  if (!wide) return std::max(kPrefetchBytes, block.slots.count * block.slots.stride(0));
  // The next leaf, else the next line, else the next piece.
  if (run.extent > block.slots.count) return block.slots.count * block.slots.stride(0);
  return s_.tree.lines().empty() ? bytes : s_.tree.lines().back().strides[0];
}

/// Maps a block into [outer][slot][lane] arrays, and folds each channel from there.
void LeafFolder::fold_mapped(const Block& block) {
  const i64 lanes = block.lanes.count;
  const i64 count = block.outer.count * block.slots.count * lanes;
  // The interpreter's rows are whole leaves if every operand's slots follow on, or else slots.
  bool by_leaf = true;
  for (int i = 0; block.slots.count > 1 && i < std::ssize(s_.phase.operands); ++i)
    by_leaf &= block.slots.stride(i) == lanes * block.lanes.stride(i);
  const i64 width = by_leaf ? block.slots.count * lanes : lanes;
  map_.run(count / width, width, [&](const Instruction& step, char* room) {
    if (step.kind == Instruction::Kind::operand) return load(block, step.a, width, room);
    call_functor(step, count, room);
    return Strided{room, width * step.size(), step.size()};
  });
  for (int i = 0; i < s_.phase.width(); ++i) {
    const Channel& channel = s_.phase.channels[i];
    const i64 row = lanes * s_.reducer.value_size;
    Leaves leaves = leaves_of(block, i);
    leaves.values = map_.value(channel.value);
    leaves.outer_stride = block.slots.count * row;
    leaves.slot_stride = row;
    leaves.readable_end = leaves.values + count * s_.reducer.value_size;
    if (channel.keep >= 0)
      leaves.keep = reinterpret_cast<const math::u8*>(map_.value(channel.keep));
    s_.loops.fold(leaves, frame_.arguments);
  }
}

Strided LeafFolder::load(const Block& block, int operand, i64 width, char* room) const {
  const Operand& source = s_.phase.operands[operand];
  const int size = info(source.dtype).size;
  std::array counts{block.outer.count, block.slots.count, block.lanes.count};
  std::array strides{block.outer.stride(operand), block.slots.stride(operand),
                     block.lanes.stride(operand)};
  const bool by_slot = width == counts[2] && counts[1] > 1;
  const bool has_rows = !by_slot || counts[0] == 1 || strides[0] == counts[1] * strides[1];
  const bool in_place = !source.is_index() && has_rows && width >= kLongRow &&
                        (strides[2] == size || strides[2] == 0);
  const Strided rows{block.cursor.at[operand], strides[by_slot ? 1 : 0], strides[2]};
  for (int inner = 2, outer = 1; outer >= 0; --outer) {
    if (counts[inner] == 1) strides[inner] = strides[outer];
    if (counts[outer] == 1 || strides[outer] == counts[inner] * strides[inner]) {
      counts[inner] *= std::exchange(counts[outer], 1);
    } else {
      inner = outer;
    }
  }
  const char* const first = block.cursor.at[operand];
  const bool contiguous = !source.is_index() && strides[2] == size;
  const auto prefetch = [&](const char* from, i64 ahead) {
    for (i64 byte = 0; contiguous && byte < counts[2] * size; byte += 64)
      __builtin_prefetch(from + ahead + byte, 0, 2);
  };
  if (contiguous && counts[0] * counts[1] == 1) {
    prefetch(first, std::max(kPrefetchBytes, counts[2] * size));
    return {first, width * size, size};
  }
  if (in_place && (rows.along == 0 || rows.down == 0)) return rows;
  // Where slots lie far apart, it is the next leaf that is wanted, or else the next piece.
  const i64 ahead = std::abs(strides[1]) <= kWideBytes ? kPrefetchBytes
                    : s_.tree.run().extent > block.slots.count
                        ? block.slots.count * block.slots.stride(operand)
                        : counts[2] * size;
  char* to = room;
  for (i64 i = 0; i < counts[0]; ++i) {
    for (i64 j = 0; j < counts[1]; ++j, to += counts[2] * size) {
      const char* const from = first + i * strides[0] + j * strides[1];
      if (source.is_index()) {
        s_.map.count(reinterpret_cast<i64*>(to), reinterpret_cast<i64>(from), strides[2],
                     counts[2]);
      } else {
        prefetch(from, ahead);
        if (!in_place) s_.map.copy(to, size, from, strides[2], counts[2], size);
      }
    }
  }
  return in_place ? rows : Strided{room, width * size, size};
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
