// Sums across rows, such as a norm's weight gradients, that a fused run makes on its way. Groups of
// rows each leave a *set* of totals, [channel][position in the row], and a last phase adds up
// those.
#pragma once

#include "plan/layout.hpp"

namespace tenfold {

/// Rows for each set, at the least. More sets would cost more to add up than they save.
inline constexpr i64 kRowsPerSet = 4;

/// Whether the program ends with an apply phase and then a plain sum across all the rows, which
/// walks them in the same order and reads no other operand.
bool can_keep_totals(const Request& request, const Program& program);

/// Stands for the program's last phase.
struct SumOfSets {
  Phase phase;
  Layout layout;
  i64 set_bytes;
  i64 fed_bytes;  ///< Where the sets end.

  /// `totals` and `whole` are that phase and its layout. The sets are fed from `offset` on.
  SumOfSets(const Phase& totals, const Layout& whole, i64 sets, i64 offset);
};

}  // namespace tenfold
