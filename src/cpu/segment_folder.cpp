#include "cpu/segment_folder.hpp"

#include <cstring>

namespace tenfold::cpu {
namespace {

/// How far ahead a leaf that is read in place prefetches.
constexpr i64 kBytesAhead = 4096;
/// So many rows are copied side by side, a chunk of each in turn. Memory gives such streams up to
/// 1.5 times the bandwidth of one.
constexpr i64 kRowsAtOnce = 8;
constexpr i64 kChunk = 256;
constexpr i64 kChunksAhead = 4;

/// Copies `bytes` from each `row(i)` below `count`. It prefetches later rows too.
template <class Row>
void copy_rows(char* to, i64 pitch, Row row, i64 count, i64 bytes) {
  const i64 chunks = ceil_div(bytes, kChunk);
  for (i64 first = 0; first < count; first += kRowsAtOnce) {
    i64 rows_ahead = kChunksAhead / chunks * kRowsAtOnce;
    for (i64 done = 0, later = kChunksAhead % chunks * kChunk; done < bytes; done += kChunk) {
      const i64 size = std::min(kChunk, bytes - done);
      const i64 later_end = std::min(later + kChunk, bytes);
      for (i64 i = first; i < std::min(first + kRowsAtOnce, count); ++i) {
        const char* const next = row(i + rows_ahead);
        for (i64 byte = later; byte < later_end; byte += 64) __builtin_prefetch(next + byte);
        // A memcpy of a bounded size would become a slow string instruction.
        size == 4 ? std::memcpy(to + i * pitch + done, row(i) + done, 4)
                  : std::memmove(to + i * pitch + done, row(i) + done, size);
      }
      later = later_end == bytes ? 0 : later_end;
      if (later == 0) rows_ahead += kRowsAtOnce;
    }
  }
}

i64 stack_capacity(const SegmentSchedule& s) {
  const i64 levels =
      s.code.reducer.running ? 0 : s.batch + std::bit_width(static_cast<u64>(s.layout.count));
  return s.code.tile_states() + (levels + 2) * s.row + s.code.loops.lanes - 1;
}

}  // namespace

SegmentFolder::SegmentFolder(const SegmentSchedule& schedule, const Frame& frame,
                             const Segments& segments, Carver& carver)
    : s_(schedule),
      frame_(frame),
      segments_(segments),
      states_(schedule.code, stack_capacity(schedule), carver),
      leaves_(schedule.code, frame, states_, carver) {
  const i64 rows = s_.batch * s_.trees.last().lanes * s_.trees.last().leaf;
  for (std::size_t i = 0; s_.gathers && i < s_.run.strides.size(); ++i)
    buffer_.at[i] = carver.take(rows * s_.run.strides[i]);
  if (buffer_.at[0] != nullptr) buffer_end_ = buffer_.at[0] + rows * s_.run.strides[0];
}

i64 SegmentFolder::start(i64 column) {
  const i64 position = column % s_.pieces * s_.piece;
  top_ = {frame_.operands, frame_.first_index};
  top_.move(s_.layout.lines, column / s_.pieces);
  top_.move(&s_.layout.line, position);
  width_ = std::min(s_.piece, s_.layout.line.extent - position);
  in_place_ = s_.code.direct && s_.code.readable_bytes != 0 && !s_.code.reducer.running &&
              s_.layout.line.extent == 1 && !s_.gathers && !s_.layout.reversed &&
              segments_.table == nullptr;
  if (in_place_) {
    short_leaf_ = {.intake = s_.code.feeds[0].intake,
                   .outer = 1,
                   .width = 0,
                   .count = 0,
                   .last_width = 0,
                   .readable_end = frame_.operands[0] + s_.code.readable_bytes,
                   .states = states_.channel(0),
                   .first_state = 0,
                   .states_pitch = 0,
                   .index = 0,
                   .index_per_outer = 0,
                   .index_per_slot = 0,
                   .index_per_lane = s_.code.index_per_lane(),
                   .ahead = kBytesAhead};
  }
  return width_;
}

Cursor SegmentFolder::gather(i64 first, i64 count) {
  const i64 length = s_.layout.count;
  const i64 ordered = segments_.offsets[s_.size];
  for (std::size_t operand = 0; operand < s_.run.strides.size(); ++operand) {
    const auto size = static_cast<int>(s_.line.strides[operand]);
    const i64 down = s_.layout.run.strides[operand];
    const i64 along = s_.layout.line.strides[operand];
    const i64 pitch = s_.run.strides[operand];
    // The words are the caller's, so a place may be anything.
    const auto row = [=, top = top_.at[operand], order = segments_.order](i64 i) {
      const u64 place = order[std::min(first + i, ordered - 1)];
      return top + down * static_cast<i64>(std::min<u64>(place, length - 1));
    };
    char* const to = const_cast<char*>(buffer_.at[operand]);
    if (width_ == 1 || along == size) {
      copy_rows(to, pitch, row, count, width_ * size);
      continue;
    }
    for (i64 i = 0; i < count; ++i)
      s_.code.map.copy(to + i * pitch, size, row(i), along, width_, size);
  }
  buffer_.index = top_.index + first;
  return buffer_;
}

void SegmentFolder::fold_any(i64 segment, std::array<i64, 2> bounds, i64 skipped, i64 count,
                             math::SegmentTree tree, i64 state) {
  const bool running = s_.code.reducer.running;
  const i64 row = tree.lanes * width_;
  if (count == 0 || running) states_.clear(state, row);
  if (count == 0) return;
  LeafFolder::Block block{.cursor = top_,
                          .outer = {},
                          .lanes = {},
                          .slots = {},
                          .state = 0,
                          .pitch = running ? 0 : row,
                          .index_per_lane = s_.code.index_per_lane(),
                          .missing = 0,
                          .next_run = 0,
                          .readable_end = s_.gathers ? buffer_end_ : nullptr,
                          .after = {},
                          .ends_run = false};
  i64 first = skipped + (s_.layout.reversed ? s_.layout.count - bounds[1] : bounds[0]);
  if (segments_.table != nullptr) {
    first = skipped;
    top_.at[0] = reinterpret_cast<const char*>(segments_.table[segment].address);
    block.readable_end = top_.at[0] + (bounds[1] - bounds[0]) * s_.run.strides[0];
  } else if (!s_.gathers && s_.code.readable_bytes != 0) {
    block.readable_end = frame_.operands[0] + s_.code.readable_bytes;
  }

  const i64 leaf = i64{tree.lanes} * tree.leaf;
  const auto fold_part = [&](i64 place, i64 done, i64 elements) {
    block.cursor = s_.gathers ? gather(first + done, elements) : top_;
    if (!s_.gathers) block.cursor.move(&s_.run, first + done);
    block.state = place;
    fold_leaves(block, elements, tree);
  };
  if (count <= leaf) return fold_part(state, 0, count);
  states_.merge_batches(
      state, row, ceil_div(count, leaf), s_.batch, [&](i64 place, i64 done, i64 leaves) {
        // A running reducer asks for all at once, which the buffer would not hold.
        for (const i64 end = done + leaves; done < end; done += s_.batch)
          fold_part(place, done * leaf, std::min(s_.batch * leaf, count - done * leaf));
      });
}

/// Makes a row of states for each leaf of `count` elements.
void SegmentFolder::fold_leaves(LeafFolder::Block& block, i64 count, math::SegmentTree tree) {
  const i64 row = tree.lanes * width_;
  const i64 leaf = i64{tree.lanes} * tree.leaf;
  const auto fold = [&](i64 leaves, i64 slots, i64 missing) {
    block.outer = {leaves, &s_.run, leaf};
    block.lanes = {row, &s_.line, 1};
    block.slots = {slots, &s_.run, tree.lanes};
    block.missing = missing;
    leaves_.fold(block);
  };
  if (count >= leaf) {
    const i64 full = count / leaf;
    fold(full, tree.leaf, 0);
    count -= full * leaf;
    if (count == 0) return;
    block.cursor.move(&s_.run, full * leaf);
    block.state += full * block.pitch;
  }
  const int shift = std::countr_zero(tree.lanes);
  const i64 longer = (((count - 1) & (tree.lanes - 1)) + 1) * width_;  // States with the last slot.
  fold(1, ((count - 1) >> shift) + 1, row - longer);
}

}  // namespace tenfold::cpu
