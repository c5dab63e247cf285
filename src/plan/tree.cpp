#include "plan/tree.hpp"

#include <bit>

#include "base/error.hpp"

namespace tenfold {
namespace {

bool is_reduced(const Axis& axis) { return axis.reduced; }

/// Enough lanes to fill a line, and more where they bring every step to a vector boundary.
i64 count_lanes(const Axis& axis, i64 outer_steps, i64 width, const TreeRules& rules) {
  i64 lanes = 1;
  const auto bytes = [&] { return lanes * width * rules.element_size; };
  // A line just over half the most would leave the other half's threads idle.
  const auto idles = [&](i64 positions) {
    return 2 * positions > rules.max_fold && 8 * positions < 5 * rules.max_fold;
  };
  while ((bytes() < rules.line_bytes || bytes() % rules.line_alignment != 0) &&
         2 * lanes * width <= rules.max_fold && !idles(2 * lanes * width) && lanes < axis.extent &&
         axis.extent * outer_steps >= 2 * lanes * rules.min_steps) {
    lanes *= 2;
  }
  return lanes;
}

/// Whether the innermost of several reduced axes is better taken as a run than as a line.
bool needs_no_line(const Layout& layout, const TreeRules& rules) {
  const Axis& run = layout.axes.back();
  const i64 bytes = run.extent * rules.element_size;
  if (bytes >= rules.long_run) return true;
  // A line loads an operand that varies only along it once, where a run would for every leaf.
  for (std::size_t i = 0; i < run.strides.size(); ++i) {
    const auto stays = [&](const Axis& axis) { return axis.reduced && axis.strides[i] == 0; };
    if (run.strides[i] != 0 && std::ranges::any_of(layout.axes, stays)) return false;
  }
  // A line that is a whole output needs no regrouping among threads, and so gives way later.
  const int lead = layout.axes.end()[-2].reduced ? 2 : 1;
  return bytes >= rules.leading_run && run.extent * run.extent / lead >= layout.count;
}

}  // namespace

/// Deals a reduced axis out to `lanes`, which join the line; the rounds of dealing stay behind.
void Tree::fold(Axis& axis, i64 lanes) {
  if (lanes == 1) return;
  Axis inner = axis;
  inner.extent = std::min(lanes, axis.extent);
  ragged_ = axis.extent % inner.extent * width();
  line_.insert(line_.begin(), inner);
  axis.extent = (axis.extent + lanes - 1) / lanes;
  axis.index_stride *= lanes;
  for (i64& stride : axis.strides) stride *= lanes;
}

/// Whether the line is short, and only operands that are constant along it keep `next` out of it.
bool Tree::can_repeat(const Axis& next, const TreeRules& rules) const {
  if (!rules.repeats || repeat() != 1 || width() * rules.element_size >= rules.line_bytes)
    return false;
  const Axis& front = line_.front();
  for (std::size_t i = 0; i < next.strides.size(); ++i) {
    const bool constant = i != 0 && front.strides[i] == 0;
    if (!constant && next.strides[i] != front.strides[i] * front.extent) return false;
  }
  return true;
}

/// Whether the line is short, and only operands that no `outer` axis moves keep the last out of it.
bool Tree::can_cycle(std::span<const Axis> outer, const TreeRules& rules) const {
  const Axis& front = line_.front();
  if (!rules.repeats || cycle() != 0 || !front.reduced ||
      width() * rules.element_size >= rules.line_bytes)
    return false;
  for (std::size_t i = 0; i < front.strides.size(); ++i) {
    const bool constant = i != 0 && std::ranges::all_of(outer, [&](const Axis& axis) {
                            return axis.strides[i] == 0;
                          });
    if (!constant && outer.back().strides[i] != front.strides[i] * front.extent) return false;
  }
  return true;
}

/// Moves axes from the inner end of `axes` into the line.
void Tree::grow_line(Axes& axes, const TreeRules& rules) {
  for (;; axes.pop_back()) {
    const auto outermost = std::ranges::find_if(axes, is_reduced);
    Axis& next = axes.back();
    const bool continued = line_.empty() || continues(next, line_.front());
    if (!continued && !can_repeat(next, rules) && !can_cycle({outermost, axes.end()}, rules))
      return;
    if (next.reduced) {
      const i64 width = this->width();
      const bool is_last = &next == &*outermost;
      i64 outer_steps = 1;
      for (const Axis& axis : std::span(axes).first(axes.size() - 1)) {
        outer_steps *= axis.reduced ? axis.extent : 1;
      }
      if (width * rules.element_size >= rules.line_bytes) return;
      const i64 most =
          continued && repeat() == 1 && cycle() == 0 ? rules.max_group : rules.max_fold;
      if (is_last || width * next.extent > most) {
        if (!is_last || next.extent * rules.element_size > rules.short_run) {
          fold(next, count_lanes(next, outer_steps, width, rules));
        }
        return;
      }
    }
    line_.insert(line_.begin(), next);
  }
}

i64 Tree::group() const { return volume({std::ranges::find_if(line_, is_reduced), line_.end()}); }

i64 Tree::position_stride(int operand) const {
  i64 stride = 0;
  for (const Axis& axis : line_)
    stride = axis.strides[operand] != 0 ? axis.strides[operand] : stride;
  return stride;
}

i64 Tree::repeat(int operand) const {
  if (position_stride(operand) == 0) return 1;
  i64 positions = 1;
  for (const Axis& axis : line_)
    positions = axis.strides[operand] == 0 ? positions * axis.extent : 1;
  return positions;
}

i64 Tree::repeat() const {
  i64 most = 1;
  for (int i = 0; !line_.empty() && i < std::ssize(line_[0].strides); ++i)
    most = std::max(most, repeat(i));
  return most;
}

i64 Tree::cycle(int operand) const {
  const auto moves =
      std::ranges::find_if(line_, [&](const Axis& axis) { return axis.strides[operand] != 0; });
  return moves == line_.begin() || moves == line_.end() ? 0 : volume({moves, line_.end()});
}

i64 Tree::cycle() const {
  i64 most = 0;
  for (int i = 0; !line_.empty() && i < std::ssize(line_[0].strides); ++i)
    most = std::max(most, cycle(i));
  return most;
}

Axes Tree::within_line(bool reduced) const {
  Axes axes;
  i64 stride = width();
  for (const Axis& axis : line_) {
    stride /= axis.extent;
    if (axis.reduced == reduced)
      axes.push_back({axis.extent, {stride}, axis.index_stride, reduced});
  }
  return axes;
}

bool Tree::merges_as(const Tree& other) const {
  const auto alike = [](const Axes& a, const Axes& b) {
    return std::ranges::equal(a, b, {}, &Axis::extent, &Axis::extent);
  };
  return !ordered_ || (leaf_ == other.leaf_ && alike(steps_, other.steps_) &&
                       alike(within_line(true), other.within_line(true)));
}

Tree Tree::without_line() const {
  Axes kept = lines_;
  kept.insert(kept.end(), line_.begin(), line_.end());
  return with_kept(kept, {});
}

Tree Tree::with_kept(Axes lines, Axes line) const {
  if (group() != 1) fail(Code::internal, "a schedule would change a line that is reduced");
  Tree tree = *this;
  tree.lines_ = std::move(lines);
  tree.line_ = std::move(line);
  return tree;
}

Tree Tree::with_leaf(i64 leaf) const {
  if (ordered_ && leaf != leaf_ && std::min<i64>(leaf, leaf_) < run().extent)
    fail(Code::internal, "a schedule would cut leaves of ", leaf, " in place of ", leaf_);
  Tree tree = *this;
  tree.leaf_ = static_cast<int>(leaf);
  return tree;
}

Tree Tree::trimmed() const {
  const u64 holding = std::bit_ceil(static_cast<u64>(std::max<i64>(run().extent, 2)));
  return with_leaf(std::min<i64>(leaf_, static_cast<i64>(holding)));
}

Tree::Tree(const Layout& layout, const TreeRules& rules)
    : leaf_(rules.column_leaf), ordered_(rules.ordered) {
  Axes axes = layout.axes;
  const auto reduced = std::ranges::count_if(axes, is_reduced);
  if (reduced == 0) {
    if (!axes.empty()) {
      line_.push_back(axes.back());
      axes.pop_back();
    }
    axes.push_back({layout.count, std::vector<i64>(layout.operand_offsets.size()), 0, true});
  } else if (axes.back().reduced && (reduced == 1 || needs_no_line(layout, rules))) {
    // A row's tree ignores its length, so that padding it with zeros changes no bit.
    leaf_ = rules.row_leaf;
    if (rules.folds_rows) fold(axes.back(), rules.line_bytes / rules.element_size);
  } else {
    grow_line(axes, rules);
  }
  for (const Axis& axis : axes) (axis.reduced ? steps_ : lines_).push_back(axis);
  if (!line_.empty() && leaf_ <= rules.stretched_leaf && run().extent > leaf_ &&
      2 * run().extent <= 3 * leaf_)
    leaf_ *= 2;
}

}  // namespace tenfold
