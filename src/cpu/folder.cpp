#include "cpu/folder.hpp"

#include <bit>
#include <cstring>

namespace tenfold::cpu {
namespace {

constexpr i64 kBlockLanes = kBlock / kLeaf;
/// Far enough ahead to cover the latency of memory, and near enough to stay in the L1 cache.
constexpr i64 kPrefetchBytes = 4096;
constexpr std::array<i64, 2048> kNoIndices{};

i64 stack_capacity(const Schedule& s) {
  const i64 levels =
      s.reducer.running ? 0 : s.batch + std::bit_width(static_cast<u64>(s.tree.leaves() / s.batch));
  return s.tile_states() + levels * s.together * s.piece;
}

}  // namespace

void States::clear(i64 first, i64 count) const {
  for (int channel = 0; channel < schedule.program.width(); ++channel)
    schedule.loops.clear(at(channel, first), count);
}

void States::copy_from(const States& source, i64 from, i64 to, i64 count) const {
  for (int channel = 0; channel < schedule.program.width(); ++channel) {
    std::memcpy(at(channel, to), source.at(channel, from), count * schedule.reducer.state_size);
  }
}

void States::merge_rows(i64 first, i64 rows, i64 width) const {
  for (; rows > 1; rows = (rows + 1) / 2) {
    for (int channel = 0; channel < schedule.program.width(); ++channel) {
      schedule.loops.halve(at(channel, first), rows / 2, width);
    }
    if (rows % 2 != 0)
      copy_from(*this, first + (rows - 1) * width, first + rows / 2 * width, width);
  }
}

Folder::Folder(const Schedule& schedule, const Bindings& bindings, Carver& carver)
    : s_(schedule),
      bindings_(bindings),
      states_(schedule, stack_capacity(schedule), carver),
      map_(schedule.map, bindings, carver),
      keep_(carver.take<math::u32>(kBlock)),
      functor_values_(
          carver.take(bindings.functor != nullptr
                          ? kBlock * bindings.functor->width * info(bindings.functor->dtype).size
                          : 0)) {}

void Folder::move(Cursor& cursor, const Axis* axis, i64 steps) const {
  if (steps == 0) return;
  for (std::size_t i = 0; i < axis->strides.size(); ++i) cursor.at[i] += steps * axis->strides[i];
  cursor.index += steps * axis->index_stride;
}

void Folder::move(Cursor& cursor, std::span<const Axis> axes, i64 index) const {
  for (; axes.size() > 1; axes = axes.first(axes.size() - 1)) {
    move(cursor, &axes.back(), index % axes.back().extent);
    index /= axes.back().extent;
  }
  move(cursor, axes.data(), index);
}

void Folder::fold(const Tile& tile, i64 first_leaf, i64 leaves) {
  if (leaves == 0 || s_.reducer.running) states_.clear(0, tile.lines * tile.width);
  for (i64 line = 0; leaves != 0 && line < tile.lines; line += s_.together) {
    Cursor start{bindings_.operands, bindings_.first_index};
    move(start, s_.tree.lines, tile.line + line);
    fold_lines(start, tile, std::min(s_.together, tile.lines - line), line * tile.width, first_leaf,
               leaves);
  }
}

/// Merges batches as a binary counter does, on a stack whose bottom is the result's place.
void Folder::fold_lines(const Cursor& start, const Tile& tile, i64 lines, i64 state, i64 first_leaf,
                        i64 leaves) {
  if (s_.reducer.running) return fold_batch(start, tile, lines, state, first_leaf, leaves);
  const i64 row = lines * tile.width;
  i64 depth = 0;
  const auto merge_top = [&] { states_.merge_rows(state + (--depth - 1) * row, 2, row); };
  for (i64 done = 0; done < leaves; done += s_.batch) {
    const i64 count = std::min(s_.batch, leaves - done);
    fold_batch(start, tile, lines, state + depth * row, first_leaf + done, count);
    states_.merge_rows(state + depth++ * row, count, row);
    for (int carries = std::countr_one(static_cast<u64>(done / s_.batch)); carries > 0; --carries)
      merge_top();
  }
  while (depth > 1) merge_top();
}

/// Makes a row of states for each leaf.
void Folder::fold_batch(const Cursor& start, const Tile& tile, i64 lines, i64 state, i64 first_leaf,
                        i64 leaves) {
  const Tree& tree = s_.tree;
  const i64 per_run = tree.leaves_per_run();
  const i64 row = s_.reducer.running ? 0 : lines * tile.width;
  const i64 full = (tree.run().extent - (tree.ragged != 0 ? 1 : 0)) / tree.leaf;
  for (i64 done = 0; done < leaves;) {
    const i64 leaf = (first_leaf + done) % per_run;
    const i64 count =
        lines == 1 && !s_.across && leaf < full ? std::min(full - leaf, leaves - done) : 1;
    Block block{start,
                {count, &tree.run(), tree.leaf},
                {},
                static_cast<int>(std::min<i64>(tree.leaf, tree.run().extent - leaf * tree.leaf)),
                state + done * row,
                row,
                nullptr};
    move(block.cursor, tree.outer_steps(), (first_leaf + done) / per_run);
    move(block.cursor, &tree.run(), leaf * tree.leaf);
    const bool ragged = tree.ragged != 0 && leaf + 1 == per_run;
    const i64 longer =
        ragged ? std::clamp<i64>(tree.ragged - tile.position, 0, tile.width) : tile.width;
    fold_positions(block, tile, lines, 0, longer);
    --block.slots;
    fold_positions(block, tile, lines, longer, tile.width);
    done += count;
  }
}

/// Turns positions [first, end) of some lines into blocks whose lanes suit SIMD.
void Folder::fold_positions(Block block, const Tile& tile, i64 lines, i64 first, i64 end) {
  if (first == end) return;
  const Axis* const position = s_.tree.line.empty() ? nullptr : &s_.tree.line.back();
  const Span line{lines, s_.tree.lines.empty() ? nullptr : &s_.tree.lines.back(), 1};
  const i64 index = block.cursor.index;
  move(block.cursor, position, tile.position + first);
  block.cursor.index = index;
  if (!s_.across) {
    if (lines > 1) {
      block.outer = line;
      block.pitch = tile.width;
    }
    block.lanes = {end - first, position, 1};
    block.state += first;
    block.index_per_lane =
        s_.reducer.indexed ? s_.position_indices.data() + first : kNoIndices.data();
    return fold_block(block);
  }
  block.lanes = line;
  block.state += first * lines;
  block.index_per_lane = kNoIndices.data();
  block.pitch = lines;
  const i64 at_once = s_.reducer.indexed ? 1 : end - first;
  block.outer = {at_once, position, 1};
  for (; first < end; first += at_once, block.state += lines) {
    if (s_.reducer.indexed) block.cursor.index = index + s_.position_indices[first];
    fold_block(block);
    if (first + at_once < end) move(block.cursor, position, 1);
  }
}

void Folder::fold_block(Block block) {
  if (block.slots == 0) {
    for (i64 i = 0; !s_.reducer.running && i < block.outer.count; ++i)
      states_.clear(block.state + i * block.pitch, block.lanes.count);
    return;
  }
  bool joins =
      !s_.reducer.indexed && block.pitch == block.lanes.count && block.lanes.axis != nullptr;
  for (int i = 0; joins && i < std::ssize(s_.program.operands); ++i) {
    joins = block.outer.stride(i) == block.lanes.count * block.lanes.stride(i);
  }
  if (joins) block.lanes.count *= std::exchange(block.outer.count, 1);

  if (s_.direct) {
    const i64 slot_stride = s_.tree.run().strides[0];
    const i64 bytes = block.lanes.count * s_.reducer.value_size;
    // Wide rows are streams of their own; narrow ones are one stream, or lie a leaf ahead.
    const i64 ahead = bytes >= 1024         ? 512
                      : slot_stride <= 1024 ? kPrefetchBytes
                                            : kLeaf * slot_stride;
    return s_.loops.fold(
        {block.cursor.at[0], block.outer.count, block.outer.stride(0), block.lanes.count,
         block.slots, slot_stride, nullptr, states_.at(0, block.state), block.pitch,
         block.cursor.index, block.outer.index_stride(), s_.tree.run().index_stride,
         block.index_per_lane, ahead},
        bindings_.arguments);
  }
  const i64 most = block.slots == 1 ? kBlock : kBlockLanes * (kLeaf / block.slots);
  const i64 lanes = std::min(block.lanes.count, most);
  const i64 outer = most / lanes;
  for (i64 i = 0; i < block.outer.count; i += outer) {
    for (i64 lane = 0; lane < block.lanes.count; lane += lanes) {
      Block part = block;
      part.outer.count = std::min(outer, block.outer.count - i);
      part.lanes.count = std::min(lanes, block.lanes.count - lane);
      move(part.cursor, block.lanes.axis, lane);
      part.cursor.index = block.cursor.index;
      move(part.cursor, block.outer.axis, i * block.outer.scale);
      part.state += i * block.pitch + lane;
      if (s_.reducer.indexed) part.index_per_lane += lane;
      fold_mapped(part);
    }
  }
}

/// Maps a block into [outer][slot][lane] arrays, and folds each channel from there.
void Folder::fold_mapped(const Block& block) {
  const i64 lanes = block.lanes.count;
  const i64 count = block.outer.count * block.slots * lanes;
  map_.run(count, [&](const Instruction& step, char* room) -> const char* {
    if (step.kind == Instruction::Kind::operand) return load(block, step.a, room);
    call_functor(step, count, room);
    return room;
  });
  for (int i = 0; i < s_.program.width(); ++i) {
    const Channel& channel = s_.program.channels[i];
    if (channel.keep >= 0) {
      const char* flags = map_.value(channel.keep);
      std::fill_n(keep_, block.outer.count * lanes, 0);
      for (i64 outer = 0; outer < block.outer.count; ++outer) {
        math::u32* const keep = keep_ + outer * lanes;
        for (int slot = 0; slot < block.slots; ++slot, flags += lanes) {
          for (i64 lane = 0; lane < lanes; ++lane)
            keep[lane] |= (flags[lane] != 0 ? 1U : 0U) << slot;
        }
      }
    }
    const i64 row = lanes * s_.reducer.value_size;
    s_.loops.fold({map_.value(channel.value), block.outer.count, block.slots * row, lanes,
                   block.slots, row, channel.keep >= 0 ? keep_ : nullptr,
                   states_.at(i, block.state), block.pitch, block.cursor.index,
                   block.outer.index_stride(), s_.tree.run().index_stride, block.index_per_lane, 0},
                  bindings_.arguments);
  }
}

const char* Folder::load(const Block& block, int operand, char* room) const {
  const Operand& source = s_.program.operands[operand];
  const int size = info(source.dtype).size;
  std::array counts{block.outer.count, i64{block.slots}, block.lanes.count};
  std::array strides{block.outer.stride(operand), s_.tree.run().strides[operand],
                     block.lanes.stride(operand)};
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
      __builtin_prefetch(from + ahead + byte);
  };
  if (contiguous && counts[0] * counts[1] == 1) {
    prefetch(first, std::max(kPrefetchBytes, counts[2] * size));
    return first;
  }
  char* to = room;
  for (i64 i = 0; i < counts[0]; ++i) {
    for (i64 j = 0; j < counts[1]; ++j, to += counts[2] * size) {
      const char* const from = first + i * strides[0] + j * strides[1];
      if (source.is_index()) {
        for (i64 k = 0; k < counts[2]; ++k)
          reinterpret_cast<i64*>(to)[k] = reinterpret_cast<i64>(from) + k * strides[2];
      } else {
        prefetch(from, std::abs(strides[1]) <= 1024 ? kPrefetchBytes : counts[2] * size);
        s_.map.copy(to, size, from, strides[2], counts[2], size);
      }
    }
  }
  return room;
}

void Folder::call_functor(const Instruction& step, i64 count, char* room) {
  const Functor& functor = *bindings_.functor;
  const i64 pitch = i64{functor.width} * step.size();
  const auto* const outputs = reinterpret_cast<const i64*>(map_.value(step.a));
  const auto* const indices = reinterpret_cast<const i64*>(map_.value(step.b));
  for (i64 i = 0; step.c == 0 && i < count; ++i)
    functor.cpu(outputs[i], indices[i], functor_values_ + i * pitch);
  s_.map.copy(room, step.size(), functor_values_ + i64{step.c} * step.size(), pitch, count,
              step.size());
}

}  // namespace tenfold::cpu
