// What both back ends know of a problem whose reduced axis is cut into groups.
#pragma once

#include "math/indices.hpp"
#include "plan/tree.hpp"

namespace tenfold {

using Grouping = Problem::Grouping;

/// Keys are put in order by 32-bit words.
inline constexpr i64 kMaxKeys = INT32_MAX - 1;

/// Where the parts of `Groups::words` start. The first `size + 1` are the offsets into `order`.
struct GroupWords {
  i64 order;  ///< Places along the axis, by rising key and then by rising place.
  i64 keys;   ///< With -1 for any that is left out.
  i64 count;

  GroupWords(i64 length, i64 size) : order(size + 1), keys(order + length), count(keys + length) {}
};

inline bool has_keys(const Grouping& grouping) {
  return grouping.kind == Grouping::Kind::keys || grouping.kind == Grouping::Kind::groups;
}
/// Checks the type and shape of offsets, keys or words, for an axis of `length`.
void check_grouping(const Grouping& grouping, i64 length);
/// For a view of rank 1, or its like at another address.
math::Indices indices_of(const ConstView& view, const void* data);
inline math::Indices indices_of(const math::i32* words) {
  return {reinterpret_cast<const char*>(words), sizeof *words, sizeof *words, true};
}
inline math::Indices starts_of(const math::TableEntry* table) {
  return {reinterpret_cast<const char*>(table) + sizeof(i64), sizeof *table, sizeof(i64), true};
}
/// Throws if they fall, or leave an axis of `length`. They are on the host.
void check_offsets(math::Indices offsets, i64 size, i64 length);
[[noreturn]] void refuse_key(i64 key, i64 size);

/// Whether sums by key go to bins (math/bins.hpp), with no need to order the keys. That follows
/// from a row's width and the number of groups alone, and so do the bits.
bool suits_bins(const Request& request);

/// One group's layout. Its kept axes are numbered as `lines`, and then `line`.
struct GroupLayout : Layout {
  Axes lines{};  ///< These three have the operands' strides.
  Axis run{};
  Axis line{};  ///< The kept axes inside the run, as far as they are one. Its extent may be 1.
  Axes line_targets{};  ///< These three have the targets'.
  Axes position_targets{};
  Axis group{};
  /// `run` is walked from its end, as a slice with a negative stride would be.
  bool reversed = false;

  GroupLayout(const Request& request, const Program& program, const Phase& phase);
};

/// The trees that `make_tree` would give each segment, were that slice reduced alone.
math::SegmentTrees trees_of_slices(const Request& request, const Program& program,
                                   const Phase& phase,
                                   const std::function<Tree(const Layout&)>& make_tree);

}  // namespace tenfold
