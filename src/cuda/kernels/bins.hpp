// Sums by key as integers, which may be added atomically and still give the same bits. See
// math/bins.hpp.
#pragma once

#include "cuda/kernels/segments.hpp"
#include "cuda/kernels/warp.hpp"

namespace tenfold::kernels {

/// A block's own copies of some cells. The first cell to ask for a place keeps it, so those of a
/// frequent key are mostly here, and the others are added to where they are.
class NearCells {
  static constexpr u32 kFree = ~0U;

 public:
  TENFOLD_INLINE explicit NearCells(const Binning& g) : g_(g), first_(kept(shared_address())) {
    for (u32 i = thread_index(); i < kNearCells; i += kThreads) {
      tag(i) = kFree;
      half(i, 0) = half(i, 1) = 0;
    }
    barrier();
  }

  TENFOLD_INLINE void add(u32 cell, u64 amount) {
    const u32 place = cell % kNearCells;
    if (!claim_shared(&tag(place), kFree, cell)) return add_far(cell, amount);
    // Shared memory adds 32 bits at a time.
    const auto low = static_cast<u32>(amount);
    const u32 carry = fetch_add_shared(&half(place, 0), low) + low < low ? 1 : 0;
    const u32 high = static_cast<u32>(amount >> 32) + carry;
    if (high != 0) fetch_add_shared(&half(place, 1), high);
  }

  TENFOLD_INLINE void flush() {
    barrier();
    for (u32 i = thread_index(); i < kNearCells; i += kThreads) {
      if (tag(i) != kFree) add_far(tag(i), u64{half(i, 1)} << 32 | half(i, 0));
    }
    TENFOLD_UNROLL
    for (int end = 0; end < 2; ++end) {
      for (u32 distance = 1; distance < kWarp; distance *= 2)
        reach_[end] = larger(reach_[end], exchange(reach_[end], distance));
      if (lane_index() == 0 && reach_[end] > load_fresh(g_.used + end))
        raise_word(g_.used + end, reach_[end]);
    }
  }

 private:
  [[nodiscard]] TENFOLD_INLINE u32& tag(u32 place) const {
    return *shared<u32>(first_ + 4 * place);
  }
  [[nodiscard]] TENFOLD_INLINE u32& half(u32 place, u32 which) const {
    return tag((1 + which) * kNearCells + place);
  }
  TENFOLD_INLINE void add_far(u32 cell, u64 amount) {
    add_global(g_.cells + cell, amount);
    reach_ = {larger(reach_[0], cell + 1), larger(reach_[1], ~cell)};
  }

  const Binning& g_;
  u32 first_;
  Array<u32, 2> reach_{};  ///< See `Binning::used`.
};

template <class P>
TENFOLD_INLINE void fill_bins(const typename P::Call& call) {
  using Elements = typename RunLeaf<P>::Elements;
  using Value = typename P::Reducer::Value;
  const Binning& g = groups_of<P, Binning>(call);
  const u32 bins = g.size * g.outputs;
  NearCells cells(g);
  await_turn();
  TENFOLD_NO_UNROLL
  for (u32 first = block_index() * kBinBatch * kThreads + thread_index(); first < g.length;
       first += block_count() * kBinBatch * kThreads) {
    const auto place = [&](int i)
                           TENFOLD_LAMBDA { return lesser(first + i * kThreads, g.length - 1); };
    i64 keys[kBinBatch];
    g.keys.with_type([&](auto get) TENFOLD_LAMBDA {
      TENFOLD_UNROLL
      for (int i = 0; i < kBinBatch; ++i) keys[i] = get(place(i));
    });
    TENFOLD_NO_UNROLL
    for (u32 output = 0; output < g.outputs; ++output) {
      decltype(Elements::map_at(call, {})) terms[kBinBatch];
      TENFOLD_UNROLL
      for (int i = 0; i < kBinBatch; ++i) {
        Cursor<P> cursor = Cursor<P>::line(call, output);
        cursor.move_along_run(call, place(i));
        terms[i] = Elements::map_at(call, cursor);
      }
      const auto counts = [&](int i) TENFOLD_LAMBDA {
        return (first + i * kThreads < g.length) & (static_cast<u64>(keys[i]) < g.size) &
               terms[i].keep[0];
      };
      const auto bin = [&](int i) TENFOLD_LAMBDA {
        return static_cast<u32>(keys[i]) * g.outputs + output;
      };
      TENFOLD_UNROLL
      for (int i = 0; i < kBinBatch; ++i) {
        // One branch for both. Under the key's alone, a term's load would wait for that key.
        const Value term = terms[i].values[0];
        if (!(counts(i) & (term != 0))) continue;
        if constexpr (Real<Value>) {
          const Bins::Deposit deposit = g.bins.deposit(term);
          cells.add(deposit.row * bins + bin(i), deposit.amount);
        } else {
          cells.add(bin(i), static_cast<u64>(term));
        }
      }
      if (!Real<Value> || !call.arguments.averages) continue;
      TENFOLD_UNROLL
      for (int i = 0; i < kBinBatch; ++i) {
        if (counts(i)) cells.add(g.bins.count_row() * bins + bin(i), 1);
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
    const u32 end = lesser((g.used[0] + bins - 1) / bins, g.bins.windows());
    const u32 first = lesser(~g.used[1] / bins, end);
    deliver<P>(call, bin, {{g.bins.result(cell, first, end, call.arguments.averages)}});
  } else {
    deliver<P>(call, bin, {{g.cells[bin]}});
  }
}

}  // namespace tenfold::kernels
