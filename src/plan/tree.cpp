#include "plan/tree.hpp"

#include <bit>

namespace tenfold {
namespace {

constexpr int kVectorBytes = 16;

bool is_reduced(const Axis& axis) { return axis.reduced; }

/// Deals a reduced axis out to `lanes`, which join the line; the rounds of dealing stay behind.
void fold(Tree& tree, Axis& axis, i64 lanes) {
  if (lanes == 1) return;
  Axis inner = axis;
  inner.extent = std::min(lanes, axis.extent);
  tree.ragged = axis.extent % inner.extent * tree.width();
  tree.line.insert(tree.line.begin(), inner);
  axis.extent = (axis.extent + lanes - 1) / lanes;
  axis.index_stride *= lanes;
  for (i64& stride : axis.strides) stride *= lanes;
}

/// Enough lanes to fill a line, and more where they bring every step to a vector boundary.
i64 count_lanes(const Axis& axis, i64 outer_steps, i64 width, const TreeRules& rules) {
  i64 lanes = 1;
  const auto bytes = [&] { return lanes * width * rules.element_size; };
  // A line just over half the most would leave the other half's threads idle.
  const auto idles = [&](i64 positions) {
    return 2 * positions > rules.max_fold && 8 * positions < 5 * rules.max_fold;
  };
  while ((bytes() < rules.line_bytes || bytes() % kVectorBytes != 0) &&
         2 * lanes * width <= rules.max_fold && !idles(2 * lanes * width) && lanes < axis.extent &&
         axis.extent * outer_steps >= 2 * lanes * rules.min_steps) {
    lanes *= 2;
  }
  return lanes;
}

/// Moves axes from the inner end of `axes` into the line.
void grow_line(Tree& tree, Axes& axes, const TreeRules& rules) {
  for (;; axes.pop_back()) {
    const auto outermost = std::ranges::find_if(axes, is_reduced);
    Axis& next = axes.back();
    if (!tree.line.empty() && !continues(next, tree.line.front())) return;
    if (next.reduced) {
      const i64 width = tree.width();
      const bool is_last = &next == &*outermost;
      i64 outer_steps = 1;
      for (const Axis& axis : std::span(axes).first(axes.size() - 1)) {
        outer_steps *= axis.reduced ? axis.extent : 1;
      }
      if (width * rules.element_size >= rules.line_bytes) return;
      if (is_last || width * next.extent > rules.max_group) {
        if (!is_last || next.extent * rules.element_size > rules.short_run) {
          fold(tree, next, count_lanes(next, outer_steps, width, rules));
        }
        return;
      }
    }
    tree.line.insert(tree.line.begin(), next);
  }
}

}  // namespace

i64 Tree::group() const { return volume({std::ranges::find_if(line, is_reduced), line.end()}); }

Axes Tree::within_line(bool reduced) const {
  Axes axes;
  i64 stride = width();
  for (const Axis& axis : line) {
    stride /= axis.extent;
    if (axis.reduced == reduced)
      axes.push_back({axis.extent, {stride}, axis.index_stride, reduced});
  }
  return axes;
}

void Tree::drop_line() {
  lines.insert(lines.end(), line.begin(), line.end());
  line.clear();
}

Tree make_tree(const Layout& layout, const TreeRules& rules) {
  Tree tree;
  tree.leaf = rules.column_leaf;
  Axes axes = layout.axes;
  const auto reduced = std::ranges::count_if(axes, is_reduced);
  if (reduced == 0) {
    if (!axes.empty()) {
      tree.line.push_back(axes.back());
      axes.pop_back();
    }
    axes.push_back({layout.count, std::vector<i64>(layout.operand_offsets.size()), 0, true});
  } else if (axes.back().reduced &&
             (reduced == 1 || axes.back().extent * rules.element_size >= rules.long_run)) {
    // A row's tree ignores its length, so that padding it with zeros changes no bit.
    tree.leaf = rules.row_leaf;
    if (rules.folds_rows) fold(tree, axes.back(), rules.line_bytes / rules.element_size);
  } else {
    grow_line(tree, axes, rules);
  }
  for (const Axis& axis : axes) (axis.reduced ? tree.steps : tree.lines).push_back(axis);
  // A leaf that holds a whole run merges it the same way however much longer the leaf is.
  const auto run = static_cast<u64>(std::max<i64>(tree.run().extent, 2));
  tree.leaf = static_cast<int>(std::min<u64>(tree.leaf, std::bit_ceil(run)));
  return tree;
}

}  // namespace tenfold
