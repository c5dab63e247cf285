// One pass of a merge sort of the entries of a large top-k, which are in device memory.
#pragma once

#include "cuda/kernels/ranking.hpp"

namespace tenfold::kernels {

/// A block makes one chunk of the entries that the pass leaves. The last pass stores results.
template <class P>
TENFOLD_INLINE void sort_entries(const typename P::Call& call) {
  using Order = Ranking<P>;
  using Entry = typename Order::Entry;
  constexpr u32 kChunk = kThreads * kSortedEach;
  const Lines<P> lines(call, block_index());
  const Ordered& g = lines.g;
  const u64 first = u64{lines.chunk} * kChunk;
  const auto count = static_cast<u32>(lesser<u64>(kChunk, g.results - first));
  const Entry* const from = static_cast<const Entry*>(g.entries) + lines.first * g.results;
  Entry* const own = crew_memory<Entry>();
  await_turn();

  if (g.sorted_run == 0) {
    for (u32 i = thread_index(); i < count; i += kThreads) own[padded(i)] = from[first + i];
    barrier();
    if constexpr (P::kSorted) Order::sort(own, count);
  } else {
    if (const u32 start = thread_index() * kSortedEach; start < count) {
      const auto merged = Order::merged([&](u64 i) TENFOLD_LAMBDA { return from[i]; }, g.results,
                                        g.sorted_run, first + start);
      TENFOLD_UNROLL
      for (u32 i = 0; i < kSortedEach; ++i) own[padded(start) + i] = merged[i];
    }
    barrier();
  }
  TENFOLD_NO_UNROLL
  for (u32 i = thread_index(); i < count; i += kThreads) {
    if (g.merged_entries == nullptr) {
      Order::store(lines, 0, first + i, own[padded(i)]);
    } else {
      static_cast<Entry*>(g.merged_entries)[lines.first * g.results + first + i] = own[padded(i)];
    }
  }
}

}  // namespace tenfold::kernels
