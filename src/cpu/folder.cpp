#include "cpu/folder.hpp"

#include <bit>

namespace tenfold::cpu {
namespace {

using Block = LeafFolder::Block;
using Span = LeafFolder::Span;

i64 stack_capacity(const Schedule& s) {
  const i64 levels = s.reducer.running
                         ? 0
                         : s.batch * (s.across_leaves ? 2 : 1) +
                               std::bit_width(static_cast<u64>(s.tree.leaves() / s.batch));
  return s.tile_states() + levels * s.together * s.piece + s.loops.lanes - 1;
}

}  // namespace

Folder::Folder(const Schedule& schedule, const Frame& frame, Carver& carver)
    : s_(schedule),
      frame_(frame),
      states_(schedule, stack_capacity(schedule), carver),
      leaves_(schedule, frame, states_, carver),
      digits_(carver.take<i64>(std::ssize(schedule.tree.steps()))),
      per_run_(schedule.tree.leaves_per_run()),
      full_((schedule.tree.run().extent - (schedule.tree.ragged() != 0 ? 1 : 0)) /
            schedule.tree.leaf()) {}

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
    cursor.move(&axes[i], digit);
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
    start.move(s_.tree.lines(), tile.line + line);
    const i64 lines = std::min(s_.together, tile.lines - line);
    states_.merge_batches(line * tile.width, lines * tile.width, leaves, s_.batch,
                          [&](i64 state, i64 done, i64 count) {
                            fold_batch(start, tile, lines, state, first_leaf + done, count);
                          });
  }
}

Span Folder::after(const Tile& tile, i64 lines) const {
  const Tree& tree = s_.tree;
  if (!tree.outer_steps().empty()) return {1, &tree.outer_steps().back(), 1};
  if (s_.pieces > 1 && !s_.turns) return {tile.width, &tree.line().back(), 1};
  return {lines, tree.lines().empty() ? nullptr : &tree.lines().back(), 1};
}

/// Makes a row of states for each leaf.
void Folder::fold_batch(const Cursor& start, const Tile& tile, i64 lines, i64 state, i64 first_leaf,
                        i64 leaves) {
  const Tree& tree = s_.tree;
  const i64 row = s_.reducer.running ? 0 : lines * tile.width;
  for (i64 done = 0; done < leaves;) {
    const i64 run = first_leaf + done < per_run_ ? 0 : (first_leaf + done) / per_run_;
    const i64 leaf = first_leaf + done - run * per_run_;
    const i64 count =
        lines == 1 && !s_.across && leaf < full_ ? std::min(full_ - leaf, leaves - done) : 1;
    const bool is_last = leaf + 1 == per_run_;
    const i64 longer = is_last && tree.ragged() != 0
                           ? std::clamp<i64>(tree.ragged() - tile.position, 0, tile.width)
                           : tile.width;
    Block block{
        .cursor = start,
        .outer = {count, &tree.run(), tree.leaf()},
        .lanes = {tile.width, tree.line().empty() ? nullptr : &tree.line().back(), 1},
        .slots = {std::min<i64>(tree.leaf(), tree.run().extent - leaf * tree.leaf()), &tree.run(),
                  1},
        .state = state + done * row,
        .pitch = row,
        .index_per_lane = s_.index_per_lane(),
        .missing = tile.width - longer,
        .next_run = 0,
        .readable_end = s_.readable_bytes != 0 ? frame_.operands[0] + s_.readable_bytes : nullptr,
        .after = after(tile, lines),
        .ends_run = is_last};
    block.next_run = move_to_run(block.cursor, run);
    block.cursor.move(&tree.run(), leaf * tree.leaf());
    fold_positions(block, tile, lines);
    done += count;
  }
}

/// Gives a block the lanes that suit SIMD: the positions of some lines, or those lines.
void Folder::fold_positions(Block& block, const Tile& tile, i64 lines) {
  const Span position = block.lanes;
  const Span line{lines, s_.tree.lines().empty() ? nullptr : &s_.tree.lines().back(), 1};
  const i64 index = block.cursor.index;
  block.cursor.move(position.axis, tile.position);
  block.cursor.index = index;
  if (s_.across) {
    block.outer = position;
    block.lanes = line;
    block.pitch = lines;
    return leaves_.fold_across(block);
  }
  if (s_.across_leaves && block.outer.count > 1) {
    const i64 leaves = block.outer.count;
    const i64 state = std::exchange(block.state, block.state + leaves * tile.width);
    block.lanes = std::exchange(block.outer, position);
    block.pitch = leaves;
    leaves_.fold_across(block);
    return states_.copy_from(states_, {block.state, leaves, 1}, {state, 1, tile.width}, tile.width,
                             leaves);
  }
  if (lines > 1) {
    block.outer = line;
    block.pitch = tile.width;
  }
  leaves_.fold(block);
}

}  // namespace tenfold::cpu
