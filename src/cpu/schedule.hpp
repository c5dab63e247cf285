// Cuts a tree into tiles whose states stay in cache. Only their size depends on the thread count.
#pragma once

#include "cpu/intake.hpp"
#include "cpu/interpreter.hpp"
#include "plan/tree.hpp"

namespace tenfold::cpu {

/// Rows further apart than this are separate streams of loads.
inline constexpr i64 kWideBytes = 1024;

/// The most positions of a tile.
inline constexpr i64 kMostPositions = 4096;
inline constexpr std::array<i64, kMostPositions + kMaxLanesAtOnce> kNoIndices{};

/// Some consecutive lines, or one piece of a line. Its outputs are consecutive too.
struct Tile {
  i64 line;
  i64 lines;
  i64 position;
  i64 width;
  i64 output;
  i64 outputs;
};

Tree make_tree(const Phase& phase, const Layout& layout);

struct Schedule {
  const Phase& phase;
  const Layout& layout;
  const ReducerInfo& reducer;
  ReducerLoops loops;
  Tree tree;
  bool streams;  ///< The whole input is too large for the nearer caches, and so is prefetched.
  /// Outputs that follow one another lie further apart than those of the next axis out. Tiles then
  /// go down a run of lines before they move along them, so that they meet in the same cache lines.
  bool turns;
  /// SIMD lanes run across lines, because lines are too short. A tile's states are then
  /// [position][line], and otherwise [line][position].
  bool across;
  bool across_leaves;       ///< Or across the leaves of a line that is long and as narrow.
  i64 block;                ///< Elements that are mapped at once.
  std::vector<Feed> feeds;  ///< One for each channel.
  Script map;
  std::vector<int> stored;  ///< What each target receives from `finish`.
  Script finish;            ///< The phase's, then a canonical form of each output.

  bool direct = false;  ///< The fold reads the input in place, as there is no map to run.
  bool woven = false;   ///< Each thread reads long streams of it, from beyond the caches.
  /// Bytes from the first element to the end of the input, if all of them may be read; else 0.
  i64 readable_bytes = 0;
  i64 piece = 1;
  i64 pieces = 1;
  i64 line_run = 1;  ///< Lines that are one stride apart. No tile spans two such runs.
  i64 lines_per_tile = 1;
  i64 together = 1;  ///< Lines that are folded at once.
  i64 batch = 1;     ///< Leaves that are folded before any are merged.
  i64 tiles = 1;
  /// Adjacent positions of one output, a power of two. Each level of their tree is one pass.
  i64 neighbours = 1;
  i64 burst = 1;  ///< Rows of leaves that one call folds in place.

  std::vector<i64> kept_positions;     ///< Of the outputs of one group.
  std::vector<i64> reduced_positions;  ///< Of one output, from its first.
  /// What each position of a piece adds to an index. Empty where none adds anything.
  std::vector<i64> position_indices;

  Schedule(const Request& request, const Phase& phase, const Layout& layout, Tree given);
  [[nodiscard]] Tile tile(i64 index) const;
  [[nodiscard]] i64 tile_of(i64 output) const;
  [[nodiscard]] bool lanes_differ_in_index() const { return !position_indices.empty(); }
  [[nodiscard]] const i64* index_per_lane() const {
    return lanes_differ_in_index() ? position_indices.data() : kNoIndices.data();
  }
  [[nodiscard]] i64 tile_states() const { return lines_per_tile * piece; }
};

}  // namespace tenfold::cpu
