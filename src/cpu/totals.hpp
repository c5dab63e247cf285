// Sums across rows that the apply phase of each block makes on its way. See plan/totals.hpp.
#pragma once

#include "cpu/blocks.hpp"
#include "plan/totals.hpp"

namespace tenfold::cpu {

/// The consecutive blocks that add to one set, or 0 if the totals are better made in a pass of
/// their own. It does not depend on the threads, and so neither do the bits.
i64 blocks_per_set(const Request& request, const Program& program, const Blocks& blocks);
/// `apply`, with a further channel and target for each of the channels of `totals`.
Phase with_totals(Phase apply, const Phase& totals);

}  // namespace tenfold::cpu
