#include "plan/groups.hpp"

#include <bit>

#include "base/error.hpp"
#include "plan/view.hpp"

namespace tenfold {
namespace {

using math::SegmentTree;

/// Rows up to this wide always take bins, and those up to `kWidestBinned` if the bins are few.
constexpr i64 kNarrowRow = 2;
constexpr i64 kWidestBinned = 16;
constexpr i64 kFewBins = 1024;
/// Past this, clearing the bins would take longer than ordering the keys.
constexpr i64 kMostBins = 1 << 22;
/// No tree changes with the length of an axis beyond this.
constexpr i64 kLongestProbe = 1 << 20;
/// Up to here a tree may come back to an earlier shape.
constexpr i64 kShortProbes = 16;

int grouped_axis(const Request& request) { return std::countr_zero(request.reduced); }

Dims ones_like(Dims shape) {
  for (int axis = 0; axis < shape.size(); ++axis) shape[axis] = 1;
  return shape;
}

/// Whether the segments of `shorter` get the same bits from `longer`.
bool is_part_of(const SegmentTree& shorter, const SegmentTree& longer) {
  if (shorter.longest <= shorter.lanes) return longer.lanes >= shorter.lanes;
  return shorter.lanes == longer.lanes &&
         (shorter.leaf == longer.leaf ||
          shorter.longest <= unsigned{shorter.lanes} * std::min(shorter.leaf, longer.leaf));
}

}  // namespace

void check_grouping(const Grouping& grouping, i64 length) {
  if (grouping.kind == Grouping::Kind::table) return;
  const ConstView& indices = grouping.indices;
  const bool are_words = grouping.kind == Grouping::Kind::groups;
  const std::string_view what = are_words            ? "groups.words"
                                : has_keys(grouping) ? "keys"
                                                     : "offsets";
  check_view(indices, what);
  if (are_words ? indices.dtype != DType::int32
                : !is_integral(indices.dtype) || indices.dtype == DType::boolean) {
    fail(Code::invalid_type, what, " has type ", indices.dtype, "; expected ",
         are_words ? "int32" : "an integer type");
  }
  if (indices.shape.size() != 1 || (!has_keys(grouping) && indices.shape[0] == 0)) {
    fail(Code::invalid_argument, what, " has shape ", indices.shape, "; expected one axis",
         has_keys(grouping) ? "" : ", with an entry more than there are segments");
  }
  if (!has_keys(grouping)) return;
  if (grouping.size < 0 || grouping.size > kMaxKeys || length > kMaxKeys) {
    fail(grouping.size < 0 ? Code::invalid_argument : Code::limit_exceeded, "size is ",
         grouping.size, " for ", length, " keys; expected both from 0 to ", kMaxKeys);
  }
  const GroupWords words(length, grouping.size);
  if (are_words &&
      (indices.shape[0] != words.count || (words.count > 1 && strides_of(indices)[0] != 1))) {
    fail(Code::invalid_argument, what, " has shape ", indices.shape, " and strides ",
         strides_of(indices), "; expected the ", words.count, " contiguous words of ", length,
         " keys in ", grouping.size, " groups");
  }
  if (!are_words && indices.shape[0] != length) {
    fail(Code::invalid_argument, "keys has shape ", indices.shape, "; expected [", length,
         "], a key for each place along the axis");
  }
}

math::Indices indices_of(const ConstView& view, const void* data) {
  const DTypeInfo& type = info(view.dtype);
  return {static_cast<const char*>(data), view.shape[0] > 1 ? strides_of(view)[0] * type.size : 0,
          type.size, type.kind == Kind::signed_int};
}

void check_offsets(math::Indices offsets, i64 size, i64 length) {
  offsets.with_type([&](auto get) {
    for (i64 i = 0, previous = 0; i <= size; previous = get(i++)) {
      if (get(i) >= previous && get(i) <= length) continue;
      fail(Code::invalid_argument, "offsets[", i, "] is ", get(i),
           get(i) == INT64_MAX ? " or more" : "", "; expected ", previous, " to ", length,
           ", since offsets never fall or leave the axis");
    }
  });
}

void refuse_key(i64 key, i64 size) {
  fail(Code::invalid_argument, "keys has ", key, key == INT64_MAX ? " or more" : "",
       "; expected keys below size, which is ", size);
}

bool suits_bins(const Request& request) {
  const std::optional<Grouping>& grouping = request.problem.grouping;
  if (!grouping || !has_keys(*grouping) || request.carry != nullptr ||
      request.outputs > kWidestBinned)
    return false;
  return request.outputs * grouping->size <= (request.outputs <= kNarrowRow ? kMostBins : kFewBins);
}

GroupLayout::GroupLayout(const Request& request, const Program& program, const Phase& phase)
    : Layout(make_layout(request, program, phase, ones_like(request.shape))) {
  const Grouping& grouping = request.problem.grouping.value();
  const std::vector<Dims> strides = strides_of(request, phase);
  const auto operands = std::span(strides).first(phase.operands.size());
  const auto targets = std::span(strides).last(phase.targets.size());
  outputs = request.outputs;
  count = request.count;

  std::vector<std::array<Axis, 2>> kept;  // With the operands' strides, and with the targets'.
  std::size_t outside = 0;
  for (const int axis : memory_order(request, phase)) {
    const i64 extent = request.shape[axis];
    const bool falls = operands[0][axis] < 0;
    if (request.reduces(axis)) {
      reversed = falls && !has_keys(grouping) && !phase.reducer->indexed;
      run = gather(operands, axis, extent, reversed, operand_offsets);
      run.index_stride = 1;
      run.reduced = true;
      group = gather(targets, axis, grouping.combines ? 1 : grouping.size, false, {});
      outside = kept.size();
    } else if (extent != 1) {
      kept.push_back({gather(operands, axis, extent, falls, operand_offsets),
                      gather(targets, axis, extent, falls, target_offsets)});
    }
  }
  std::size_t first = kept.size();  // Of the line's axes.
  while (first > outside && (first == kept.size() || continues(kept[first - 1][0], kept[first][0])))
    --first;
  Axes inner;
  for (std::size_t i = 0; i < kept.size(); ++i) {
    append(i < first ? lines : inner, kept[i][0]);
    append(i < first ? line_targets : position_targets, kept[i][1]);
  }
  line = inner.empty() ? Axis{1, run.strides} : inner[0];
  axes = lines;
  axes.push_back(run);
  axes.insert(axes.end(), inner.begin(), inner.end());
}

math::SegmentTrees trees_of_slices(const Request& request, const Program& program,
                                   const Phase& phase,
                                   const std::function<Tree(const Layout&)>& make_tree) {
  const auto probe = [&](i64 length) {
    Dims extents = request.shape;
    extents[grouped_axis(request)] = length;
    const Tree tree = make_tree(make_layout(request, program, phase, extents));
    const auto lanes = std::bit_ceil(static_cast<u64>(volume(tree.within_line(true))));
    return SegmentTree{static_cast<unsigned>(length), static_cast<math::u16>(lanes),
                       static_cast<math::u16>(tree.leaf())};
  };
  std::vector<SegmentTree> trees{probe(kLongestProbe)};
  // Down from the longest, each turn finds the length at which the tree changes.
  for (i64 known = kLongestProbe; phase.reducer->ordered && known > 2;) {
    const SegmentTree shape = probe(known);
    const auto is_same = [&](u64 length) {
      const SegmentTree other = probe(static_cast<i64>(length));
      return other.lanes == shape.lanes && other.leaf == shape.leaf;
    };
    if (known > kShortProbes) {
      known = kShortProbes + static_cast<i64>(math::first_that(known - kShortProbes, [&](u64 i) {
                return is_same(kShortProbes + i);
              }));
    }
    const SegmentTree shorter = probe(--known);
    if (!is_part_of(shorter, trees.back())) trees.push_back(shorter);
  }
  math::SegmentTrees all{{}, static_cast<int>(trees.size())};
  if (all.count > math::SegmentTrees::kMost)
    fail(Code::internal, "segments have ", all.count, " trees");
  std::ranges::reverse_copy(trees, all.items);
  return all;
}

}  // namespace tenfold
