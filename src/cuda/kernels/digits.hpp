// Exact sums, whose states are too large for registers: exact mode's repair pass, and accumulators.
//
// A block keeps its sums in shared memory as 16-bit digits in 32-bit words, which threads add to
// atomically. Each sum is a column of words, and a warp's lanes have different columns, so no two
// meet in a bank whatever the exponents are. Merging is adding columns, which all threads share.
#pragma once

#include "cuda/kernels/block.hpp"
#include "cuda/kernels/loads.hpp"
#include "math/superaccumulator.hpp"

namespace tenfold::kernels {

/// One thread's way into a column that stands for a state of the real exact sum R.
template <class R>
struct Digits {
  static constexpr int kRows = digit_rows(R::kLimbs);
  static constexpr int kFlagsRow = kRows - 1;
  static constexpr int kCountRow = kFlagsRow - 4;

  i32* column;
  u32 pitch;
  u32 flags = 0;
  i32 count = 0;

  template <int kBits>
  TENFOLD_INLINE void deposit(Term term) {
    const int shift = term.position & 15;
    const u64 upper = term.digits >> (16 - shift);
    i32* const first = column + (term.position >> 4) * pitch;
    const i32 sign = term.negative ? -1 : 1;
    TENFOLD_UNROLL
    for (int i = 0; i < (kBits + 30) / 16; ++i) {
      const u64 piece = i == 0 ? term.digits << shift : upper >> (16 * (i - 1));
      add_shared(first + i * pitch, sign * static_cast<i32>(piece & 0xffff));
    }
  }
  TENFOLD_INLINE void count_term() { ++count; }
  TENFOLD_INLINE void flush() {
    add_shared(&at(kCountRow), count);
    or_shared(&at(kFlagsRow), static_cast<i32>(flags));
    count = 0;
  }

  /// Leaves each digit of the sum and of its count in [0, 2^16), except their top ones.
  TENFOLD_INLINE void carry() const {
    i32 carried = 0;
    TENFOLD_NO_UNROLL
    for (int row = 0; row < kFlagsRow; ++row) {
      const i32 word = at(row) + carried;
      const bool top = row + 1 == kCountRow || row + 1 == kFlagsRow;
      at(row) = top ? word : word & 0xffff;
      carried = top ? 0 : word >> 16;
    }
  }
  TENFOLD_INLINE void negate() const {
    TENFOLD_NO_UNROLL
    for (int row = 0; row < kCountRow; ++row) at(row) = -at(row);
  }
  /// Adds a stored state. The column is carried before and after, as it must be to be read.
  TENFOLD_INLINE void merge(const typename R::State& other) const {
    TENFOLD_NO_UNROLL
    for (int i = 0; i < R::kLimbs; ++i) spread(2 * i, other.limbs[i]);
    spread(kCountRow, other.count);
    at(kFlagsRow) |= static_cast<i32>(other.flags);
    carry();
  }
  [[nodiscard]] TENFOLD_INLINE i64 limb(int i) const {
    return join(2 * i, i + 1 < R::kLimbs ? 2 : 4);
  }
  TENFOLD_INLINE void store(typename R::State& state) const {
    TENFOLD_NO_UNROLL
    for (int i = 0; i < R::kLimbs; ++i) state.limbs[i] = limb(i);
    state.count = terms();
    state.flags = at(kFlagsRow);
    state.reserved = 0;
  }
  [[nodiscard]] TENFOLD_INLINE i64 terms() const { return join(kCountRow, 4); }
  TENFOLD_INLINE void gather_flags() { flags = at(kFlagsRow); }
  TENFOLD_INLINE static i32 combine(u32 row, i32 a, i32 b) {
    return row % kRows == kFlagsRow ? a | b : a + b;
  }

 private:
  [[nodiscard]] TENFOLD_INLINE i32& at(int row) const { return column[row * pitch]; }
  [[nodiscard]] TENFOLD_INLINE i64 join(int first, int rows) const {
    u64 whole = 0;
    for (int row = first + rows - 1; row >= first; --row) whole = (whole << 16) + at(row);
    return static_cast<i64>(whole);
  }
  TENFOLD_INLINE void spread(int first, i64 whole) const {
    for (int i = 0; i < 4; ++i, whole >>= 16)
      at(first + i) += static_cast<i32>(i < 3 ? whole & 0xffff : whole);
  }
};

/// One thread's share of the terms of an output: the leaves from `first` on, a stride apart.
template <class P>
class DenseTerms {
  using Call = typename P::Call;
  using Index = typename P::Index;

 public:
  TENFOLD_INLINE DenseTerms(const Call& call, u64 output, bool active, u64 first)
      : row_(Cursor<P>::line(call, static_cast<Index>(output))),
        next_(first),
        end_(call.geometry.leaves),
        active_(active) {}

  [[nodiscard]] TENFOLD_INLINE bool has_output() const { return active_; }
  [[nodiscard]] TENFOLD_INLINE bool remain() const { return active_ && next_ < end_; }
  /// Calls `add(mapped, slot)` for each element of the next leaf.
  template <class Add>
  TENFOLD_INLINE void take(const Call& call, u64 stride, Add add) {
    RunLeaf<P> leaf;
    leaf.locate(call, row_, static_cast<Index>(next_), true);
    leaf.fetch(call);
    leaf.packs.settle(call, leaf.cursor, leaf.clipped);
    TENFOLD_UNROLL
    for (int slot = 0; slot < P::kLeaf; ++slot) {
      if (slot >= leaf.count) break;
      add(leaf.packs.map(call, slot), slot);
    }
    next_ += stride;
  }

 private:
  Cursor<P> row_;
  u64 next_;
  u64 end_;
  bool active_;
};

/// The sums of one block: `Geometry::copies` columns, which its `across` outputs share out.
template <class P>
struct DigitTable {
  using Call = typename P::Call;
  using Index = typename P::Index;
  using RealSum = typename P::Reducer::RealSum;
  using Sum = Digits<RealSum>;
  static constexpr int kParts =
      sizeof(typename P::Reducer::State) / sizeof(typename RealSum::State);
  static constexpr int kSums = P::kWidth * kParts;
  static constexpr u32 kRows = kSums * Sum::kRows;
  /// An element adds at most six digits to a word, so this many cannot overflow one.
  static constexpr u32 kElementsPerCarry = 4096;

  i32* words;
  u32 copies;
  u32 across;

  [[nodiscard]] TENFOLD_INLINE Sum sum(int i, u32 copy) const {
    return {words + i * Sum::kRows * copies + copy, copies};
  }

  /// Adds each thread's terms.
  template <class Terms>
  TENFOLD_INLINE void fold(const Call& call, Terms& terms, u64 stride) const {
    for (u32 i = thread_index(); i < kRows * copies; i += kThreads) words[i] = 0;
    const u32 copy = thread_index() & (copies - 1);
    Sum sums[kSums];
    TENFOLD_UNROLL
    for (int i = 0; i < kSums; ++i) sums[i] = sum(i, copy);

    const u32 epoch = kElementsPerCarry / P::kLeaf * copies / kThreads;
    TENFOLD_NO_UNROLL
    while (barrier_any(terms.remain())) {
      TENFOLD_NO_UNROLL
      for (u32 i = 0; i < epoch && terms.remain(); ++i)
        terms.take(call, stride,
                   [&](const auto& x, int slot) TENFOLD_LAMBDA { add(x, slot, sums); });
      TENFOLD_UNROLL
      for (Sum& each : sums) each.flush();
      carry(copies);
    }
  }

  /// Adds up each output's columns, in its first.
  TENFOLD_INLINE void merge_copies() const {
    for_each_word([&](u32 row, u32 /*place*/, i32* word) TENFOLD_LAMBDA {
      // Rows start at different columns, and so in different banks.
      i32 total = 0;
      for (u32 copy = 0; copy < copies; copy += across)
        total = Sum::combine(row, total, word[(copy + row * across) & (copies - 1)]);
      *word = total;
    });
  }

  /// Returns true in the one block that ends up with the total.
  TENFOLD_INLINE bool merge_splits(const Call& call, u32 tile, u32 split) const {
    const u32 splits = call.geometry.splits;
    const u32 pitch = kRows * across;
    u32* const partials = call.partials + tile * splits * pitch;
    for_each_word([&](u32 /*row*/, u32 place, const i32* word)
                      TENFOLD_LAMBDA { partials[split * pitch + place] = *word; });
    if (!arrives_last(call.tickets + tile, splits)) return false;
    for_each_word([&](u32 row, u32 place, i32* word) TENFOLD_LAMBDA {
      constexpr u32 kInFlight = 16;
      i32 total = 0;
      TENFOLD_NO_UNROLL
      for (u32 first = 0; first < splits; first += kInFlight) {
        TENFOLD_UNROLL
        for (u32 i = 0; i < kInFlight; ++i) {
          const u32 other = lesser(first + i, splits - 1);
          const auto part = static_cast<i32>(load_fresh(partials + other * pitch + place));
          total = Sum::combine(row, total, other == first + i ? part : 0);
        }
      }
      *word = total;
    });
    return true;
  }

  TENFOLD_INLINE void deliver_to(const Call& call, Index output, bool active) const {
    carry(across);
    barrier();
    if (active && thread_index() < across) deliver_column(call, output);
    barrier();
  }

 private:
  /// As `deliver`, but in place. A state in a thread's own memory would have the driver reserve
  /// that much for every thread that the card can run.
  TENFOLD_INLINE void deliver_column(const Call& call, Index output) const {
    using State = typename RealSum::State;
    const auto at = locate_targets<P>(call, output);
    TENFOLD_NO_UNROLL
    for (int i = 0; i < kSums; ++i) {
      const Sum own = sum(i, thread_index());
      if constexpr (P::kPrior >= 0) own.merge(global<State>(at[P::kPrior])[i]);
      if constexpr (P::kStates >= 0) {
        State& kept = global<State>(at[P::kStates])[i];
        if (P::kMerges) own.merge(kept);
        own.store(kept);
      }
    }
    if constexpr (P::kStates < 0) {
      Array<decltype(finish(call, 0)), P::kWidth> results;
      TENFOLD_NO_UNROLL
      for (int i = 0; i < P::kWidth; ++i) results[i] = finish(call, i);
      P::store(call, at, results, 0);
    }
  }
  [[nodiscard]] TENFOLD_INLINE auto finish(const Call& call, int channel) const {
    Sum sums[kParts];
    TENFOLD_UNROLL
    for (int i = 0; i < kParts; ++i) {
      sums[i] = sum(channel * kParts + i, thread_index());
      sums[i].gather_flags();
    }
    auto&& state = as_state(sums);
    return P::Reducer::finish_in_place(state, call.arguments);
  }
  /// One channel's sums, with the members of the reducer's State.
  TENFOLD_INLINE static If<kParts == 1, Sum&, Triple<Sum&>> as_state(Sum* sums) {
    if constexpr (kParts == 1) {
      return sums[0];
    } else {
      return {sums[0], sums[1], sums[kParts - 1]};
    }
  }
  template <class Mapped>
  TENFOLD_INLINE static void add(const Mapped& x, int slot, Sum (&sums)[kSums]) {
    TENFOLD_UNROLL
    for (int i = 0; i < P::kWidth; ++i) {
      if (!x.keep[i]) continue;
      auto&& state = as_state(sums + i * kParts);
      P::Reducer::add(state, x.values[i], slot);
    }
  }
  TENFOLD_INLINE void carry(u32 columns) const {
    barrier();
    for (u32 i = thread_index(); i < kSums * columns; i += kThreads)
      sum(static_cast<int>(i / columns), i & (columns - 1)).carry();
  }
  /// Shares out the words of each output's first column, the same way every time.
  template <class Visit>
  TENFOLD_INLINE void for_each_word(Visit visit) const {
    TENFOLD_NO_UNROLL
    for (u32 place = thread_index(); place < kRows * across; place += kThreads) {
      const u32 row = place >> log2_of(across);
      visit(row, place, words + row * copies + (place & (across - 1)));
    }
  }
};

template <class P, class Terms = DenseTerms<P>>
TENFOLD_INLINE void reduce_exactly(const typename P::Call& call) {
  using Index = typename P::Index;
  const Geometry& g = call.geometry;
  await_turn();
  const u32 undecided = P::kRepairs ? load_fresh(&call.undecided->count) : 0;
  if (P::kRepairs && undecided == 0) return;
  const bool listed = P::kRepairs && undecided <= kMaxUndecided;
  const u64 outputs = listed ? undecided : g.outputs;
  DigitTable<P> table{workspace<P, i32>(), g.copies, g.across};
  // With few outputs to repair, each gets more threads.
  while (table.across > 1 && outputs <= lesser<u64>(g.tiles, block_count()) * (table.across / 2))
    table.across /= 2;
  const u64 tiles = (outputs + table.across - 1) / table.across;

  TENFOLD_NO_UNROLL
  for (u64 block = block_index(); block < tiles * g.splits; block += block_count()) {
    const u64 tile = block % tiles;
    const auto split = static_cast<u32>(block / tiles);
    const u64 place = tile * table.across + (thread_index() & (table.across - 1));
    const bool active = place < outputs;
    const auto output =
        static_cast<Index>(active && listed ? call.undecided->outputs[place] : place);
    // Neighbours take adjacent leaves.
    const u32 down = kThreads / table.across;
    Terms terms(call, output, active, u64{split} * down + thread_index() / table.across);
    table.fold(call, terms, u64{g.splits} * down);
    table.merge_copies();
    if (g.splits == 1 || table.merge_splits(call, static_cast<u32>(tile), split))
      table.deliver_to(call, output, terms.has_output());
  }

  if constexpr (P::kRepairs) {
    if (arrives_last(&call.undecided->finished_blocks, block_count()) && thread_index() == 0)
      call.undecided->count = 0;
  }
}

}  // namespace tenfold::kernels
