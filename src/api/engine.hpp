// Joins the planner to the back ends: one cached, immutable result for each distinct problem.
#pragma once

#include "plan/executor.hpp"
#include "plan/view.hpp"

namespace tenfold {

/// All that follows from a problem's structure. It holds no address and no scalar's value.
struct Prepared {
  Device device;
  Program program;
  Layout layout;
  std::vector<Footprint> inputs;
  std::vector<Footprint> outputs;
  Footprint where;
  Footprint addend;
  std::unique_ptr<const Executor> executor;  ///< Refers to `program` and `layout`.
};

/// `dtypes` are the result types of a problem that has no outputs because it keeps its states.
std::shared_ptr<const Prepared> prepare(const Problem& problem, std::string_view architecture = {},
                                        const Carry* carry = nullptr,
                                        std::span<const DType> dtypes = {});

/// What one run takes from its caller.
struct Call {
  const Problem& problem;
  const FlatExpr& map;
  const Operands& operands;
  Launch launch;
  const Carry* carry = nullptr;
};

/// Checks a run's addresses and scalars, and fills `bindings`.
void bind(const Prepared& prepared, const Call& call, Bindings& bindings);

/// The addresses in a problem's own views, checked against their bounds.
class OwnOperands {
 public:
  OwnOperands(const Prepared& prepared, const Problem& problem);
  [[nodiscard]] const Operands& get() const { return operands_; }

 private:
  std::array<const void*, kMaxOperands> inputs_;
  std::array<void*, kMaxTargets> outputs_;
  Operands operands_;
};

void execute(const Prepared& prepared, const Problem& problem, const Carry* carry = nullptr,
             Addresses addresses = Addresses::checked);

}  // namespace tenfold
