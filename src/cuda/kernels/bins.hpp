// Sums by key as integers, which may be added atomically and still give the same bits. See
// math/bins.hpp.
#pragma once

#include "cuda/kernels/segments.hpp"

namespace tenfold::kernels {

/// A block's own copies of some cells. The first cell to ask for a place keeps it, so those of a
/// frequent key are mostly here, and the others are added to where they are.
class NearCells {
  static constexpr u32 kFree = ~0U;

 public:
  TENFOLD_INLINE explicit NearCells(u64* cells) : cells_(cells) {
    for (u32 i = thread_index(); i < kNearCells; i += kThreads) {
      tag(i) = kFree;
      half(i, 0) = half(i, 1) = 0;
    }
    barrier();
  }

  TENFOLD_INLINE void add(u32 cell, u64 amount) const {
    const u32 place = cell % kNearCells;
    if (!claim_shared(&tag(place), kFree, cell)) return add_global(cells_ + cell, amount);
    // Shared memory adds 32 bits at a time.
    const auto low = static_cast<u32>(amount);
    const u32 carry = fetch_add_shared(&half(place, 0), low) + low < low ? 1 : 0;
    const u32 high = static_cast<u32>(amount >> 32) + carry;
    if (high != 0) fetch_add_shared(&half(place, 1), high);
  }

  TENFOLD_INLINE void flush() const {
    barrier();
    for (u32 i = thread_index(); i < kNearCells; i += kThreads) {
      if (tag(i) != kFree) add_global(cells_ + tag(i), u64{half(i, 1)} << 32 | half(i, 0));
    }
  }

 private:
  TENFOLD_INLINE static u32& tag(u32 place) { return shared<u32>(shared_address())[place]; }
  TENFOLD_INLINE static u32& half(u32 place, u32 which) {
    return tag((1 + which) * kNearCells + place);
  }

  u64* cells_;
};

template <class P>
TENFOLD_INLINE void fill_bins(const typename P::Call& call) {
  using Elements = typename RunLeaf<P>::Elements;
  const Binning& g = groups_of<P, Binning>(call);
  const u32 bins = g.size * g.outputs;
  const NearCells cells(g.cells);
  await_turn();
  TENFOLD_NO_UNROLL
  for (u64 first = u64{block_index()} * kBinBatch * kThreads + thread_index(); first < g.length;
       first += u64{block_count()} * kBinBatch * kThreads) {
    const auto place = [&](int i) TENFOLD_LAMBDA {
      return lesser<u32>(first + i * kThreads, g.length - 1);
    };
    i64 keys[kBinBatch];
    g.keys.with_type([&](auto get) TENFOLD_LAMBDA {
      TENFOLD_UNROLL
      for (int i = 0; i < kBinBatch; ++i) keys[i] = get(place(i));
    });
    // Each thread prefetches a batch's worth of the block's next turn.
    const u64 later = first + u64{block_count()} * kBinBatch * kThreads + thread_index() * (kBinBatch - 1);
    if (later < g.length)
      prefetch(reinterpret_cast<i64>(g.keys.address) + static_cast<i64>(later) * g.keys.stride);
    TENFOLD_NO_UNROLL
    for (u32 output = 0; output < g.outputs; ++output) {
      Cursor<P> ahead = Cursor<P>::line(call, output);
      ahead.move_along_run(call, static_cast<i64>(later));
      if (later < g.length) prefetch(ahead.at[0]);
      decltype(Elements::map_at(call, {})) terms[kBinBatch];
      TENFOLD_UNROLL
      for (int i = 0; i < kBinBatch; ++i) {
        Cursor<P> cursor = Cursor<P>::line(call, output);
        cursor.move_along_run(call, place(i));
        terms[i] = Elements::map_at(call, cursor);
      }
      TENFOLD_UNROLL
      for (int i = 0; i < kBinBatch; ++i) {
        if (first + i * kThreads >= g.length || static_cast<u64>(keys[i]) >= g.size ||
            !terms[i].keep[0])
          continue;
        const u32 bin = static_cast<u32>(keys[i]) * g.outputs + output;
        if constexpr (Real<typename P::Reducer::Value>) {
          const Bins::Deposit deposit = g.bins.deposit(terms[i].values[0]);
          if (deposit.amount != 0) cells.add(deposit.row * bins + bin, deposit.amount);
          if (call.arguments.averages) cells.add(g.bins.count_row() * bins + bin, 1);
        } else if (terms[i].values[0] != 0) {
          cells.add(bin, static_cast<u64>(terms[i].values[0]));
        }
      }
    }
  }
  cells.flush();
}

/// A thread for each output.
template <class P>
TENFOLD_INLINE void read_bins(const typename P::Call& call) {
  const Binning& g = groups_of<P, Binning>(call);
  const u32 bins = g.size * g.outputs;
  const u32 bin = block_index() * kThreads + thread_index();
  await_turn();
  if (bin >= bins) return;
  if constexpr (Real<typename P::Reducer::Value>) {
    const auto cell = [&](u32 row)
                          TENFOLD_LAMBDA { return static_cast<i64>(g.cells[row * bins + bin]); };
    deliver<P>(call, bin, {{g.bins.result(cell, 0, g.bins.windows(), call.arguments.averages)}});
  } else {
    deliver<P>(call, bin, {{g.cells[bin]}});
  }
}

}  // namespace tenfold::kernels
