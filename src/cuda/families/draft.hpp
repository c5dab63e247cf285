// A schedule under way, and the steps that the kernel families' rules have in common.
#pragma once

#include "cuda/schedule.hpp"
#include "plan/executor.hpp"

namespace tenfold::cuda {

using kernels::Access;
using kernels::Caching;
using kernels::kThreads;
using kernels::kWarp;
using math::u32;

inline constexpr int kSectorBytes = 32;

inline i64 ceil_pow2(i64 n) {
  return static_cast<i64>(std::bit_ceil(static_cast<u64>(std::max<i64>(n, 1))));
}
inline i64 round_up(i64 n, i64 step) { return ceil_div(n, step) * step; }

/// Whether a step of a map only reads or converts.
inline bool is_cast(const Instruction& step) {
  return step.kind == Instruction::Kind::operand || step.kind == Instruction::Kind::convert;
}

/// `standard`, unless a tuning run replaces it.
i64 knob(Knob which, i64 standard);

struct Draft : Schedule {
  const Phase& phase;
  const Layout& layout;
  const Card& card;
  const Overrides& forced;
  std::size_t workspace_limit;
  int block_hint;
  int size;            ///< Bytes in the widest element.
  int loaded;          ///< Bytes in one element of every operand.
  int state;           ///< Bytes in the states of one output.
  bool large;          ///< The input cannot stay in the L2 cache.
  bool sizeable;       ///< It is worth a kernel that is compiled for the length of a short run.
  bool brief;          ///< It takes so few microseconds that the length of a thread's work shows.
  bool fused = false;  ///< Its kernel runs other phases too.
  /// If not 0, the lines whose outputs a tile should write side by side.
  int transposed_lines = 0;

  Draft(const Request& request, const Phase& phase, const Layout& layout, const Card& card,
        bool aligned);

  /// Bytes of registers that one element takes, between its load and its reducer.
  [[nodiscard]] int held() const;
  /// The registers that `count` consecutive elements of every operand take while in flight.
  [[nodiscard]] int pack_registers(int count, bool along_run) const;
  /// How an operand would be read in packs of `count` elements along the run or the line.
  [[nodiscard]] Access pack_access(int operand, int count, bool along_run) const;
  /// Whether the reducer does much work for each byte, on rows long enough for that to tell.
  [[nodiscard]] bool is_laborious() const;
  /// Whether an operand is broadcast along some axis, so that its elements are read again.
  [[nodiscard]] bool is_reused(int operand) const;
  /// Whether it adds up one operand as it is, so that zero bytes would change nothing.
  [[nodiscard]] bool only_adds() const;
  /// The same for float32, which gains too little from the rarer shapes to be worth their kernels.
  [[nodiscard]] bool adds_words() const;
  /// Whether it adds in f32 from aligned vectors: the kernels that need the fewest registers.
  [[nodiscard]] bool is_plain_sum() const;
  [[nodiscard]] bool is_gated() const;
  /// Whether the schedule may choose its own splits.
  [[nodiscard]] bool is_free() const;
  /// Whether it is, and the input takes so few microseconds that each wave and each merge shows.
  [[nodiscard]] bool is_middling() const;
  /// The blocks in one wave.
  [[nodiscard]] i64 resident_blocks() const;
  /// Whether its states, channels or operands need all of a thread's 255 registers.
  [[nodiscard]] bool is_heavy() const;
  /// The steps of its map, casts aside.
  [[nodiscard]] i64 map_steps() const;
  /// Whether it needs few registers beyond those of its loads and states.
  [[nodiscard]] bool is_simple() const;

  /// Sets the blocks that the registers must allow on an SM. Splits depend on it.
  void reside(int blocks);

  /// Fills in the geometry of the tree as it now is, for one slice in one block.
  void describe_tree();
  /// Chooses how each operand is read, in packs of `count` elements along the run or the line.
  void choose_access(int count, bool along_run);
  /// The same for the next operand, whose packs start at multiples of the lowest bit of `starts`.
  void add_access(int count, i64 stride, i64 starts);
  /// If the input is large, loads the operands that are read once in this way.
  void stream(Caching how);
  /// Cuts each line into pieces of `piece` positions, and puts up to `lines` whole ones in a tile.
  /// Tiles start afresh with each `sheet` of lines.
  void cut_lines(i64 piece, i64 lines, i64 sheet);
  /// Leaves that one block should take of each tile, given the bytes in one leaf of a tile.
  [[nodiscard]] i64 leaves_per_block(i64 tiles, i64 leaf_bytes, i64 block_bytes) const;
  /// Cuts `items` into slices of at least `slice`, longer if the workspace or the tickets need it.
  /// Where order is free they are then evened out, in multiples of `unit`. Blocks merge their
  /// states as teams of `across` by `down`.
  void split(i64 items, i64 slice, i64 unit, i64 across, i64 down);
  /// The slice that makes about so many `waves` of blocks, or with 0 no split.
  [[nodiscard]] i64 slice_for(int waves, i64 unit) const;
  /// The microseconds that set one middling grid apart from another, after `split`. A slice is
  /// loaded in steps of `unit` leaves, and blocks merge in teams that are `down` deep.
  [[nodiscard]] double grid_cost(i64 unit, i64 down) const;
  /// Shares out the merging of a tile's positions, and makes room for their states.
  void plan_regrouping();

 private:
  [[nodiscard]] Access access_of(int operand, int count, i64 stride, i64 starts) const;
  /// An operand's stride along the run or the line, and the `starts` of its packs.
  [[nodiscard]] std::pair<i64, i64> walk_of(int operand, bool along_run) const;
  /// Makes a leaf fit the registers, in whichever way leaves the bits alone.
  void fit_registers();
  /// `resident_blocks`, given that a kernel which may take all the registers seldom takes over
  /// half.
  [[nodiscard]] i64 likely_wave() const;
  /// About as many splits as now, and at most `most`, whose last wave of blocks is the fullest.
  [[nodiscard]] i64 fill_waves(i64 most) const;
};

/// Picks a phase's family and schedules it.
void schedule_reduction(Draft& d);
/// Sets what follows from the rest of a schedule.
Schedule complete(Draft& d);

/// An apply phase's axes, with its operands' strides and then its targets'.
struct Lines {
  Axes outer;
  Axis line;
};
/// How they are cut into tiles; see `Draft::cut_lines`.
struct Cut {
  i64 piece;
  i64 lines;
  i64 sheet;
};
/// Whether every target is contiguous along `line`.
bool can_store_vectors(const Phase& phase, const Axis& line);
/// Whether a fused kernel's blocks are so few on an SM that each thread has registers to spare.
bool has_long_pieces(const Draft& d);
/// Without a `cut`, it picks its own.
void schedule_apply(Draft& d, const Lines& lines, std::optional<Cut> cut = {},
                    const Phase* totals = nullptr);
/// The rows that a block of a fused kernel should take, if its reduce phases can share them so.
/// `bytes` are in one element of all that it would hold.
std::optional<Cut> cut_rows(std::span<const Draft> reductions, i64 bytes, bool one_run);
void schedule_held_rows(Draft& d, const Cut& cut);

/// Some of each axis's strides.
Axes columns_of(std::span<const Axis> axes, std::ptrdiff_t first, std::ptrdiff_t count);
/// Reorders the kept axes where neighbouring outputs would be stored far apart.
void follow_targets(Draft& d);
/// The grid of columns for which that has set `transposed_lines`.
void schedule_transposed(Draft& d);
void schedule_rows(Draft& d);
void schedule_columns(Draft& d);
/// The positions that a thread of the column family would take.
int column_vector(const Draft& d);
/// Whether the tile family can serve, and whether it is the best choice.
bool can_tile(const Draft& d);
bool prefers_tiles(const Draft& d);
void schedule_tiles(Draft& d);
void schedule_general(Draft& d);
/// For exact sums, whose states are too large for any other.
void schedule_digits(Draft& d);

}  // namespace tenfold::cuda
