// Several phases on the same rows, which a block reads from device memory once.
#pragma once

#include "cuda/kernels/apply.hpp"
#include "cuda/kernels/held_rows.hpp"
#include "cuda/kernels/windows.hpp"

namespace tenfold::kernels {

template <class P>
TENFOLD_INLINE void run_phase(const typename P::Call& call, u32 block) {
  if constexpr (requires { typename P::Outputs; }) {
    apply_tile<P>(call, block);
  } else {
    HeldRows<P>::reduce(call, block);
  }
}

/// Runs the phases P, and then Last. A block takes one tile; or every so many, if it keeps totals.
template <class Last, class... P>
TENFOLD_INLINE void fuse_rows(const typename Last::Call& last, const typename P::Call&... calls) {
  constexpr bool kBulk = (Windows<P>::kBulk || ...);
  (Windows<P>::prefetch(calls), ...);
  if constexpr (kBulk) prepare_bulk_copies();
  if constexpr (HasTotals<Last>) Totals<Last>::clear(last);
  await_turn();
  TENFOLD_NO_UNROLL
  for (u32 round = 0, block = block_index(); block < last.geometry.tiles; block += block_count()) {
    (Windows<P>::start_copies(calls, block), ...);
    finish_copies();
    barrier();
    if constexpr (kBulk) finish_bulk_copies(round++);
    (run_phase<P>(calls, block), ...);
    apply_tile<Last>(last, block);
    if constexpr (!HasTotals<Last>) return;
    barrier();
  }
  if constexpr (HasTotals<Last>) Totals<Last>::publish(last);
}

}  // namespace tenfold::kernels
