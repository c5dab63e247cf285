// The order of merges on a GPU. Changing anything here changes the bits of results.
#pragma once

#include <bit>

#include "plan/tree.hpp"

namespace tenfold::cuda {

inline constexpr int kVectorBytes = 16;

inline i64 floor_pow2(i64 n) {
  return static_cast<i64>(std::bit_floor(static_cast<u64>(std::max<i64>(n, 1))));
}

namespace tree_rules {
/// A lane's leaf of a row is one memory sector, so a warp's first load asks for whole lines.
inline constexpr int kRowLeafBytes = 32;
/// Eight rows of 16-byte vectors are the 128 bytes that a thread keeps in flight.
inline constexpr int kColumnLeaf = 8;
/// A line of one cache line or more keeps every load fully coalesced.
inline constexpr int kLineBytes = 128;
/// Shorter inner runs waste too many of the row family's lanes on their ragged ends.
inline constexpr int kLongRun = 256;
/// From this many bytes on, that costs less than regrouping positions that have few steps each.
inline constexpr int kLeadingRun = 8;
/// Up to this many elements and bytes, a tile holds enough outputs for a thread to take each.
inline constexpr int kShortRun = 512;
inline constexpr int kShortRunBytes = 1024;
/// Folding leaves each position at least this much, so that a tile of 256 is worth a block.
inline constexpr int kFoldedBytes = 64;
/// Bytes of states that a thread of the column family holds; more would spill.
inline constexpr int kStateBytes = 128;
/// The same where states pass through a stack, whose lower levels must stay in registers.
inline constexpr int kStackedBytes = 32;
}  // namespace tree_rules

/// Whether states are so large beside the elements that merging them is much of the work.
bool has_large_states(const ReducerInfo& reducer, const Layout& layout);
/// Whether a merge must bring two states to a common scale or pivot.
bool has_costly_merges(const ReducerInfo& reducer);
/// The positions of a line for which a thread can hold `channels` states each.
int widest_vector(const ReducerInfo& reducer, const Layout& layout, int channels);
/// Rows of `vector_bytes` that a thread loads at once: more where they are narrow.
int column_rows(int vector_bytes);
/// It sees no map, no mask, no number of results and no card, so none of those can change a bit.
Tree make_tree(const ReducerInfo& reducer, const Layout& layout);

}  // namespace tenfold::cuda
