// Sums across rows that a fused kernel makes on its way. See kernels/totals.hpp.
#pragma once

#include "cuda/schedule.hpp"

namespace tenfold::cuda {

/// A phase that adds up the totals of the kernel's clusters, which it is fed, and stores the sums.
struct SumOfTotals {
  Phase phase;
  Layout layout;
  i64 fed_bytes;
};

/// Whether `totals` is a plain sum across all the rows, of terms that `apply` has the operands for.
bool can_keep_totals(const Request& request, const Phase& apply, const Phase& totals);
/// The shared memory in which a block keeps them.
i64 totals_bytes(const Schedule& apply);
/// Shrinks the grid to one wave, whose blocks then take several tiles each.
SumOfTotals gather_totals(Schedule& apply, const Layout& layout, const Card& card);

}  // namespace tenfold::cuda
