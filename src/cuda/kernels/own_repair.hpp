// A small exact sum in one launch: after the fast pass, each block repairs what it left undecided.
#pragma once

#include "cuda/kernels/digits.hpp"

namespace tenfold::kernels {

/// It comes before the fast pass.
TENFOLD_INLINE void clear_own_undecided() {
  if (thread_index() == 0) own_undecided() = {};
  barrier();
}

/// Redoes the range from the first of its undecided outputs to the last.
template <class P>
TENFOLD_INLINE void repair_own(const typename P::Call& call) {
  barrier();
  const u32 end = own_undecided().end;
  u32 first = ~own_undecided().not_first;
  if (end == 0) return;
  DigitTable<P> table{workspace<P, i32>(), call.geometry.copies, call.geometry.across};
  while (end - first <= table.across / 2) table.across /= 2;
  TENFOLD_NO_UNROLL
  for (; first < end; first += table.across) {
    const u32 output = first + (thread_index() & (table.across - 1));
    DenseTerms<P> terms(call, output, output < end, thread_index() / table.across);
    table.fold(call, terms, kThreads / table.across);
    table.merge_copies();
    table.deliver_to(call, output, output < end);
  }
}

}  // namespace tenfold::kernels
