// From linear indices to addresses.
#pragma once

#include "cuda/kernels/intrinsics.hpp"

namespace tenfold::kernels {

TENFOLD_INLINE u32 divide(u32 n, Divisor by) {
  return (static_cast<u32>((u64{n} * by.multiplier) >> 32) + n) >> by.shift;
}
TENFOLD_INLINE u32 divide(u32 n, Divisor by, u64 /*divisor*/) { return divide(n, by); }
TENFOLD_INLINE u64 divide(u64 n, Divisor /*by*/, u64 divisor) { return n / divisor; }

/// Adds to `offsets` those of element `index` of a table's axes.
template <Table kTable, int kColumns, class Call, class Index>
TENFOLD_INLINE void advance(Array<i64, kColumns>& offsets, const Call& call, Index index) {
  constexpr int kRow = 2 + kColumns;
  TENFOLD_UNROLL
  for (int row = kTable.first + (kTable.rank - 1) * kRow; row > kTable.first; row -= kRow) {
    const Index outer = divide(index, bit_cast<Divisor>(call.words[row + 1]), call.words[row]);
    const Index inner = index - outer * static_cast<Index>(call.words[row]);
    TENFOLD_UNROLL
    for (int i = 0; i < kColumns; ++i)
      offsets[i] += static_cast<i64>(inner) * call.words[row + 2 + i];
    index = outer;
  }
  TENFOLD_UNROLL
  for (int i = 0; i < kColumns; ++i)
    offsets[i] += static_cast<i64>(index) * call.words[kTable.first + 2 + i];
}

/// Whether the program P finds an operand in a window. Targets are numbered after the operands.
template <class P>
TENFOLD_INLINE constexpr bool is_held(int which) {
  return ((P::kHeld >> which) & 1) != 0;
}
template <class P>
TENFOLD_INLINE Window window_of(const typename P::Call& call, int which) {
  constexpr Slots kSlots = P::kSlots;
  const auto window = bit_cast<Window>(call.words[kSlots.window(which)]);
  return {shared_address() + window.first, window.mask};
}
/// Whether it finds it in its row's record. The row's number then stands for its address.
template <class P>
TENFOLD_INLINE constexpr bool is_recorded(int which) {
  return ((P::kRecorded >> which) & 1) != 0;
}
template <class T, class P>
TENFOLD_INLINE T* held(const typename P::Call& call, int which, i64 address) {
  if constexpr (P::kRecorded != 0) {
    if (is_recorded<P>(which)) {
      const Window ring = window_of<P>(call, P::kFirstRecorded);
      const u32 record =
          ring.first / 16 * 16 + (static_cast<u32>(address) & ring.mask) * P::kRecord;
      return shared<T>(record + P::place_in_record(which));
    }
  }
  const Window window = window_of<P>(call, which);
  return shared<T>(window.first + (static_cast<u32>(address) & window.mask));
}

/// An element of each operand of the program P, and its row-major reduced index.
template <class P>
struct Cursor {
  static constexpr int kOperands = P::kSlots.operands;
  using Index = typename P::Index;
  using Call = typename P::Call;

  Array<i64, kOperands + 1> at;

  TENFOLD_INLINE static i64 field(const Call& call, int operand, Slots::Field which) {
    constexpr Slots kSlots = P::kSlots;
    return is_recorded<P>(operand) ? 0 : call.words[kSlots.operand(operand, which)];
  }
  TENFOLD_INLINE static i64 index_step(const Call& call) {
    return call.words[Slots{}.index_step()];
  }

  /// The first element of a line.
  TENFOLD_INLINE static Cursor line(const Call& call, Index line) {
    Cursor cursor;
    TENFOLD_UNROLL
    for (int i = 0; i < kOperands; ++i) cursor.at[i] = field(call, i, Slots::kAddress);
    cursor.at[kOperands] = call.first_index;
    advance<P::kTables.lines>(cursor.at, call, line);
    const u32 row = P::kRuns ? divide(static_cast<u32>(line), call.geometry.by_lines_per_row)
                             : static_cast<u32>(line);
    TENFOLD_UNROLL
    for (int i = 0; i < kOperands; ++i) cursor.at[i] = is_recorded<P>(i) ? row : cursor.at[i];
    return cursor;
  }

  [[nodiscard]] TENFOLD_INLINE i64 index() const { return at[kOperands]; }

  /// How far an operand moves with so many positions, in its own elements.
  template <class Count>
  TENFOLD_INLINE static Count elements_along(const Geometry& g, int operand, Count positions) {
    if (((P::kCycling >> operand) & 1) != 0)
      positions -= divide(positions, g.by_cycle, g.cycle) * g.cycle;
    const bool repeats = ((P::kRepeating >> operand) & 1) != 0;
    return repeats ? divide(positions, g.by_repeat, g.repeat) : positions;
  }
  /// Moves from a multiple of `Geometry::repeat` and of `Geometry::cycle`, or within one of each.
  TENFOLD_INLINE void move_along_line(const Call& call, Index positions) {
    TENFOLD_UNROLL
    for (int i = 0; i < kOperands; ++i)
      at[i] += static_cast<i64>(elements_along(call.geometry, i, positions)) *
               field(call, i, Slots::kPositionStride);
  }
  TENFOLD_INLINE void move_along_run(const Call& call, i64 steps) {
    TENFOLD_UNROLL
    for (int i = 0; i < kOperands; ++i) at[i] += steps * field(call, i, Slots::kRunStride);
    at[kOperands] += steps * index_step(call);
  }

  struct Leaf {
    int count;    ///< 0 past the last leaf.
    Index later;  ///< Leaves that follow it in its run.
  };
  /// Moves from a position's first element to that of one of its leaves.
  TENFOLD_INLINE Leaf move_to_leaf(const Call& call, Index leaf) {
    const Geometry& g = call.geometry;
    const bool exists = leaf < static_cast<Index>(g.leaves);
    if (P::kRuns && g.runs) {
      const Index run = divide(leaf, g.by_leaves_per_run, g.leaves_per_run);
      leaf -= run * static_cast<Index>(g.leaves_per_run);
      advance<P::kTables.steps>(at, call, run);
    }
    move_along_run(call, static_cast<i64>(leaf) * P::kLeaf);
    const Index later = static_cast<Index>(g.leaves_per_run) - 1 - leaf;
    return {exists ? (later == 0 ? g.tail : P::kLeaf) : 0, later};
  }
};

/// Where one of `Geometry::tiles` starts.
template <class P>
struct Tile {
  using Index = typename P::Index;
  u32 index;
  u32 split;
  u32 piece;
  Index line;
  u32 lines;

  /// Neighbouring blocks take neighbouring tiles, so that together they read whole rows.
  TENFOLD_INLINE explicit Tile(const Geometry& g, u32 block = block_index()) {
    split = P::kSplits ? divide(block, g.by_tiles) : 0;
    index = block - split * static_cast<u32>(g.tiles);
    const u32 outer = P::kPieces ? divide(index, g.by_pieces_per_line) : index;
    piece = P::kPieces ? index - outer * g.pieces_per_line : 0;
    const u32 sheet = P::kSheets ? divide(outer, g.by_tiles_per_sheet) : 0;
    const Index within = Index{outer - sheet * g.tiles_per_sheet} * g.lines_per_tile;
    const auto per_sheet = static_cast<Index>(g.lines_per_sheet);
    line = sheet * per_sheet + within;
    lines = static_cast<u32>(lesser<Index>(g.lines_per_tile, per_sheet - within));
  }
  [[nodiscard]] TENFOLD_INLINE Index position(const Geometry& g) const {
    return Index{piece} * g.piece;
  }
  [[nodiscard]] TENFOLD_INLINE u32 width(const Geometry& g) const {
    if constexpr (!P::kPieces) return g.piece;
    return static_cast<u32>(lesser<Index>(g.piece, static_cast<Index>(g.width) - position(g)));
  }
  [[nodiscard]] TENFOLD_INLINE Index first_output(const Geometry& g) const {
    return line * static_cast<Index>(g.outputs_per_line) + Index{piece} * g.outputs_per_piece;
  }
};

}  // namespace tenfold::kernels
