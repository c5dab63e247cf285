// The one parameter of every kernel. The host fills it, so it compiles there too.
#pragma once

#include "math/reducer.hpp"

namespace tenfold::kernels {

using namespace math;

inline constexpr int kThreads = 256;
inline constexpr int kWarp = 32;
/// Blocks in a cluster, on every card that has them, and on a large one that is asked.
inline constexpr int kPortableCluster = 8;
inline constexpr int kMaxCluster = 16;
/// What one prefetch brings.
inline constexpr int kPrefetchBytes = 64;
/// The unit of a copy to shared memory.
inline constexpr int kCopyBytes = 16;
/// Outputs that a fast pass can name for repair. Past that, all of them are redone.
inline constexpr u32 kMaxUndecided = 8191;

/// Levels of tree that one thread can hold, with 32-bit and with 64-bit indices. The driver
/// reserves that stack for every thread that the card can run, so the usual one is kept short.
inline constexpr int kNarrowLevels = 12;
inline constexpr int kWideLevels = 48;
/// The former for a warp that sweeps a row.
inline constexpr int kNarrowSweepLevels = 5;
/// Slices into which a staged tile may be cut.
inline constexpr int kMaxStagedSlices = 128;
/// Positions of a tile that one thread may fold and merge into an output.
inline constexpr int kMaxOwnPositions = 32;

/// Elements that move in as few instructions as can be.
template <class T, int kCount>
struct alignas(lesser<int>(kCount * sizeof(T), 16)) Aligned {
  T items[kCount];
};

/// Divides numbers below 2^31 by a multiplication and a shift.
struct Divisor {
  u32 multiplier;
  u32 shift;
};

/// Axes in `Call::words`, outermost first. Each is its extent, its Divisor, then its strides.
struct Table {
  int first;
  int rank;
};

/// A kernel is compiled for their places and ranks.
struct Tables {
  Table lines;  ///< Strides of each operand, then of the index; so too `steps`.
  Table steps;
  Table targets;
  Table inner_kept;  ///< Strides in positions, then of the index; so too `inner_reduced`.
  Table inner_reduced;
};

struct Geometry {
  u64 outputs;
  u64 leaves;  ///< At each position.
  u64 run;     ///< Elements in the axis that leaves are cut from.
  u64 leaves_per_run;
  Divisor by_leaves_per_run;
  bool runs;  ///< Whether there are several.
  int tail;   ///< Elements in a run's last leaf.

  // A block is `down` slices of `across` threads. `splits` blocks share each tile of outputs,
  // and each slice of each takes `slice` leaves: a power of two, where order matters.
  u32 across;
  u32 down;
  Divisor by_across;
  u32 splits;
  Divisor by_splits;
  u64 slice;
  u32 partials_per_tile;
  u32 tickets_per_tile;
  u64 tiles;
  Divisor by_tiles;
  u32 first_wave;  ///< Blocks that each prefetch `lead` bytes before their turn.
  u32 lead;

  // A tile is several whole lines of one sheet, or one piece of a line.
  u64 lines_per_sheet;
  u32 tiles_per_sheet;
  Divisor by_tiles_per_sheet;
  u64 width;
  u64 ragged;
  u32 repeat;
  Divisor by_repeat;
  u32 cycle;
  Divisor by_cycle;
  u64 outputs_per_line;
  u32 pieces_per_line;
  Divisor by_pieces_per_line;
  u32 lines_per_tile;
  Divisor by_lines_per_tile;
  u32 piece;  ///< Positions.
  Divisor by_piece;
  Divisor by_lines_per_row;  ///< In an apply phase of held rows.
  u32 threads_per_piece;
  Divisor by_threads_per_piece;
  u32 outputs_per_piece;
  Divisor by_outputs_per_piece;
  u32 positions_per_output;
  u32 regrouping_lanes;  ///< That share an output, each merging `regrouped` of its positions.
  u32 regrouped;

  u32 slab;    ///< Elements in a [run, line] slab, if a tile is staged as whole slabs; else 0.
  u32 copies;  ///< Of the exact sums that a block keeps in shared memory.
};

/// The outputs that exact mode's fast pass could not decide.
struct Undecided {
  u32 count;
  u32 finished_blocks;
  u64 outputs[kMaxUndecided];
};

template <int kWords>
struct Call {
  Geometry geometry;
  Arguments arguments;
  i64 first_index;
  u32* partials;
  u32* tickets;  ///< All 0 between kernels.
  Undecided* undecided;
  i64 words[kWords];
};

/// A ring in shared memory, in which a block of a fused kernel holds a stretch of device memory.
/// The byte of an address is at `first + (address & mask)`, so a tile needs no addresses of its
/// own. In a ring of *records*, each of which has the values that are fed to one row, the mask
/// applies to the row's number.
struct Window {
  u32 first;
  u32 mask;
};

/// The places in `Call::words` that come before the tables.
struct Slots {
  enum Field {
    kAddress,
    kLow,  ///< The operand's bytes are those in [low, high). No load may leave them.
    kHigh,
    kRunStride,
    kPositionStride,
    kFields,
    // The tile family's further fields. It copies a box of rows to shared memory.
    kRowStride = kFields,
    kSharedOffset,
    kSharedPitch,
    kByPitch,  ///< 2^32 over the pitch, rounded up; or a gathered row's length as a Divisor.
    kStagedLineStride,  ///< Where the operand is then read: in shared memory, or in place.
    kStagedRunStride,
    kTileFields,
  };
  int operands;
  int fields;
  int targets;
  int scalars;
  int functor_words;  ///< Or those of the argument of a kernel of groups or of order.
  int windows;        ///< None, or one for each operand and target, then for totals or mail.

  [[nodiscard]] constexpr int index_step() const { return 0; }
  [[nodiscard]] constexpr int operand(int i, Field field) const { return 1 + i * fields + field; }
  [[nodiscard]] constexpr int target(int i) const { return 1 + operands * fields + i; }
  [[nodiscard]] constexpr int scalar(int i) const { return target(targets) + 2 * i; }
  [[nodiscard]] constexpr int functor() const { return scalar(scalars); }
  [[nodiscard]] constexpr int window(int i) const { return functor() + functor_words + i; }
  [[nodiscard]] constexpr int tables() const { return window(windows); }
};

/// How a kernel reads consecutive elements of an operand.
enum class Access {
  aligned,    ///< Vector loads.
  shifted,    ///< Vector loads of the bytes around them, moved into place.
  broadcast,  ///< One load.
  strided,    ///< A load each.
  index,      ///< No load: the address is the value.
  bulk,       ///< From a copy of the tile in shared memory, made by the copy engine of sm_90.
  staged,     ///< The same, made by the threads, 16 bytes at a time.
  padded,     ///< The same by 4 bytes, which can spread its rows over all the banks.
  packed,     ///< As `staged`, for one element in each step or line, with no gaps between lines.
  gathered,   ///< From a copy made by elements, of which there is one for each step of a line.
  per_line,   ///< The same, with one for each line.
};

/// What loads ask of the L2 cache.
enum class Caching {
  usual,
  streamed,       ///< Their lines are the first to leave.
  streamed_wide,  ///< The same, and a miss fetches 256 bytes.
};

/// Words in one load of a shifted pack. A single vector takes narrower loads, which waste fewer
/// registers.
constexpr int shifted_chunk(int words) { return lesser(words, words == 4 ? 2 : 4); }
/// How much of a state passes through shared memory at a time.
constexpr int exchanged_bytes(int state_size) { return lesser(state_size, 128); }
/// Rows of a real exact sum in shared memory: 16-bit digits, then its count's, then its flags.
constexpr int digit_rows(int limbs) { return 2 * limbs + 2 + 4 + 1; }
/// Blocks that may share an exact sum, whose digits must add up within 31 bits.
inline constexpr int kMaxExactSplits = 1024;
/// The groups of `batch` leaves in a held row.
constexpr u32 groups_in(const Geometry& g, int batch) { return (g.across + batch - 1) / batch; }
/// The distance in states between the members of such a group, which avoids bank conflicts.
constexpr u32 leaf_pitch(const Geometry& g, int batch) {
  return g.lines_per_tile * groups_in(g, batch) | 1;
}
/// Where the blocks of a cluster send their totals of a row: a counter, then a warp's worth.
constexpr u32 mailbox_bytes(u32 state_size) { return 16 + kWarp * state_size; }
/// The distance in states between the column family's vector lanes, which avoids bank conflicts.
constexpr u32 lane_pitch(u32 across, int vector) {
  return (across + kWarp - 1) / kWarp * kWarp + kWarp / vector;
}
/// The same for a transposed tile's lines, which leave a gap after each `period` of states.
constexpr u32 padding_period(u32 state_size, u32 vector) {
  return larger(vector, state_size <= 4 ? 32U : state_size <= 8 ? 16U : 8U);
}
constexpr u32 padded_pitch(u32 positions, u32 period) {
  return (positions + (positions - 1) / period) | 1;
}

}  // namespace tenfold::kernels
