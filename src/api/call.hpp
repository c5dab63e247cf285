// One run of a prepared problem: its addresses and scalars are checked, and bound to the program.
#pragma once

#include "api/engine.hpp"

namespace tenfold {

/// What one run takes from its caller.
struct Call {
  const Problem& problem;
  const FlatExpr* map;  ///< May be null where there is none.
  const Operands& operands;
  Launch launch;
  const Carry* carry = nullptr;
};

/// Checks a run's addresses and scalars, and fills `bindings`.
void bind(const Prepared& prepared, const Call& call, Bindings& bindings);

/// The part of that which follows from the call's options and its carry.
void bind_scalars(const Prepared& prepared, const Call& call, Bindings& bindings);

void execute(const Prepared& prepared, const Call& call, Addresses addresses);
/// Runs a problem on its own views.
void execute(const Prepared& prepared, const Problem& problem, const Carry* carry = nullptr,
             Addresses addresses = Addresses::checked);

}  // namespace tenfold
