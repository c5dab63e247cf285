#include "cpu/folder.hpp"

#include <bit>

namespace tenfold::cpu {
namespace {

/// Far enough ahead to cover the latency of memory. Lines are fetched to the L2 cache.
constexpr i64 kPrefetchBytes = 8192;
/// Along rows of two pages or more, which are streams of their own.
constexpr i64 kRowPrefetchBytes = 512;
/// While a run this short is folded, the whole of the next is fetched.
constexpr i64 kShortRunBytes = 64 << 10;
constexpr std::array<i64, 2048 + kMaxLanesAtOnce> kNoIndices{};

i64 stack_capacity(const Schedule& s) {
  const i64 levels =
      s.reducer.running ? 0 : s.batch + std::bit_width(static_cast<u64>(s.tree.leaves() / s.batch));
  return s.tile_states() + levels * s.together * s.piece;
}

}  // namespace

Folder::Folder(const Schedule& schedule, const Frame& frame, Carver& carver)
    : s_(schedule),
      frame_(frame),
      states_(schedule, stack_capacity(schedule), carver),
      map_(schedule.map, frame.run, carver),
      functor_values_(carver.take(frame.run.functor != nullptr
                                      ? schedule.block * frame.run.functor->width *
                                            info(frame.run.functor->dtype).size
                                      : 0)),
      functor_arguments_(carver.take<std::byte>(std::ssize(frame.run.given.functor_arguments))),
      digits_(carver.take<i64>(std::ssize(schedule.tree.steps()))) {
  if (functor_arguments_ != nullptr)
    std::ranges::copy(frame.run.given.functor_arguments, functor_arguments_);
}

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

i64 Folder::move_to_run(Cursor& cursor, i64 run) {
  const std::span<const Axis> axes = s_.tree.outer_steps();
  // Runs mostly come in order, and counting is far quicker than dividing.
  const bool counts = run == run_ || run == run_ + 1;
  bool carries = run != std::exchange(run_, run);
  bool next_carries = true;
  i64 next = 0;
  for (i64 i = std::ssize(axes) - 1; i >= 0; --i) {
    i64& digit = digits_[i];
    if (!counts) {
      digit = run % axes[i].extent;
      run /= axes[i].extent;
    } else if (carries) {
      carries = ++digit == axes[i].extent;
      if (carries) digit = 0;
    }
    move(cursor, &axes[i], digit);
    if (!next_carries) continue;
    next_carries = digit + 1 == axes[i].extent;
    next += (next_carries ? -digit : 1) * axes[i].strides[0];
  }
  return next;
}

void Folder::fold(const Tile& tile, i64 first_leaf, i64 leaves) {
  if (leaves == 0 || s_.reducer.running) states_.clear(0, tile.lines * tile.width);
  for (i64 line = 0; leaves != 0 && line < tile.lines; line += s_.together) {
    Cursor start{frame_.operands, frame_.first_index};
    move(start, s_.tree.lines(), tile.line + line);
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
  const i64 full = (tree.run().extent - (tree.ragged() != 0 ? 1 : 0)) / tree.leaf();
  for (i64 done = 0; done < leaves;) {
    const i64 leaf = (first_leaf + done) % per_run;
    const i64 count =
        lines == 1 && !s_.across && leaf < full ? std::min(full - leaf, leaves - done) : 1;
    Block block{
        start,
        {count, &tree.run(), tree.leaf()},
        {},
        static_cast<int>(std::min<i64>(tree.leaf(), tree.run().extent - leaf * tree.leaf())),
        state + done * row,
        row,
        nullptr,
        0,
        0};
    block.next_run = move_to_run(block.cursor, (first_leaf + done) / per_run);
    move(block.cursor, &tree.run(), leaf * tree.leaf());
    const bool ragged = tree.ragged() != 0 && leaf + 1 == per_run;
    const i64 longer =
        ragged ? std::clamp<i64>(tree.ragged() - tile.position, 0, tile.width) : tile.width;
    if (s_.direct != nullptr && !s_.across) {
      block.missing = tile.width - longer;
      fold_positions(block, tile, lines, 0, tile.width);
    } else {
      fold_positions(block, tile, lines, 0, longer);
      --block.slots;
      fold_positions(block, tile, lines, longer, tile.width);
    }
    done += count;
  }
}

/// Turns positions [first, end) of some lines into blocks whose lanes suit SIMD.
void Folder::fold_positions(Block block, const Tile& tile, i64 lines, i64 first, i64 end) {
  if (first == end) return;
  const Axis* const position = s_.tree.line().empty() ? nullptr : &s_.tree.line().back();
  const Span line{lines, s_.tree.lines().empty() ? nullptr : &s_.tree.lines().back(), 1};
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
  bool joins = !s_.reducer.indexed && block.missing == 0 && block.pitch == block.lanes.count &&
               block.lanes.axis != nullptr;
  for (int i = 0; joins && i < std::ssize(s_.phase.operands); ++i) {
    joins = block.outer.stride(i) == block.lanes.count * block.lanes.stride(i);
  }
  if (joins) block.lanes.count *= std::exchange(block.outer.count, 1);

  if (s_.direct != nullptr) return fold_in_place(block);
  const i64 most = s_.block / static_cast<i64>(std::bit_ceil(static_cast<unsigned>(block.slots)));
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

Leaves Folder::leaves_of(const Block& block, int channel) const {
  return {.outer = block.outer.count,
          .width = block.lanes.count,
          .count = block.slots,
          .last_width = block.lanes.count - block.missing,
          .states = states_.channel(channel),
          .first_state = block.state,
          .states_pitch = block.pitch,
          .index = block.cursor.index,
          .index_per_outer = block.outer.index_stride(),
          .index_per_slot = s_.tree.run().index_stride,
          .index_per_lane = block.index_per_lane};
}

void Folder::fold_in_place(const Block& block) const {
  Leaves leaves = leaves_of(block, 0);
  leaves.values = block.cursor.at[0];
  leaves.outer_stride = block.outer.stride(0);
  leaves.slot_stride = s_.tree.run().strides[0];
  leaves.readable_end = s_.dense_bytes != 0 ? frame_.operands[0] + s_.dense_bytes : nullptr;
  leaves.ahead = prefetch_distance(block);
  for (i64 done = 0; done < block.outer.count; done += s_.burst) {
    leaves.outer = std::min(s_.burst, block.outer.count - done);
    s_.direct(leaves, frame_.arguments);
    leaves.values += s_.burst * leaves.outer_stride;
    leaves.index += s_.burst * leaves.index_per_outer;
    leaves.first_state += s_.burst * block.pitch;
  }
}

i64 Folder::prefetch_distance(const Block& block) const {
  const Axis& run = s_.tree.run();
  const i64 bytes = block.lanes.count * block.lanes.stride(0);
  const bool wide = block.slots > 1 && std::abs(run.strides[0]) > kWideBytes;
  if (wide && bytes >= 16 * kRowPrefetchBytes) return kRowPrefetchBytes;
  if (block.next_run != 0 && run.extent * bytes <= kShortRunBytes) return block.next_run;
  if (!wide) return std::max(kPrefetchBytes, block.slots * run.strides[0]);
  // The next leaf, else the next line, else the next piece.
  if (run.extent > block.slots) return block.slots * run.strides[0];
  return s_.tree.lines().empty() ? bytes : s_.tree.lines().back().strides[0];
}

/// Maps a block into [outer][slot][lane] arrays, and folds each channel from there.
void Folder::fold_mapped(const Block& block) {
  const i64 lanes = block.lanes.count;
  const i64 count = block.outer.count * block.slots * lanes;
  // The interpreter's rows are whole leaves if every operand's slots follow on, or else slots.
  bool by_leaf = true;
  for (int i = 0; block.slots > 1 && i < std::ssize(s_.phase.operands); ++i)
    by_leaf &= s_.tree.run().strides[i] == lanes * block.lanes.stride(i);
  const i64 width = by_leaf ? block.slots * lanes : lanes;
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
    leaves.outer_stride = block.slots * row;
    leaves.slot_stride = row;
    leaves.readable_end = leaves.values + count * s_.reducer.value_size;
    if (channel.keep >= 0)
      leaves.keep = reinterpret_cast<const math::u8*>(map_.value(channel.keep));
    s_.loops.fold(leaves, frame_.arguments);
  }
}

Strided Folder::load(const Block& block, int operand, i64 width, char* room) const {
  const Operand& source = s_.phase.operands[operand];
  const int size = info(source.dtype).size;
  std::array counts{block.outer.count, i64{block.slots}, block.lanes.count};
  std::array strides{block.outer.stride(operand), s_.tree.run().strides[operand],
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
                    : s_.tree.run().extent > block.slots
                        ? block.slots * s_.tree.run().strides[operand]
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

void Folder::call_functor(const Instruction& step, i64 count, char* room) {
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
