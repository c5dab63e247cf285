// What a back end gives the planner: something that runs the phases of one scheduled problem.
#pragma once

#include "math/indices.hpp"
#include "plan/layout.hpp"
#include "tenfold/plan.hpp"

namespace tenfold {

/// Whether to ask the driver where memory is. An array library that allocated it already knows.
enum class Addresses { checked, trusted };

/// The addresses and values of one run. Only the entries that the program uses are set.
struct Bindings {
  Addresses addresses = Addresses::checked;
  Operands given;  ///< With the addend's address, and the functor's arguments, filled in.
  const Problem* problem;
  std::span<const math::TableEntry> table;  ///< With an entry past the last array.
  const Carry* carry;
  std::array<Element, kMaxScalars> scalars;
  double ord;
  double correction;
  math::c128 initial;  ///< For a reducer that takes it.
  const Functor* functor;
  Launch launch;
};

/// What one phase sees of a run.
struct Frame {
  const Bindings& run;
  void* fed;
  std::array<const char*, kMaxOperands> operands;  ///< At the first element visited.
  std::array<char*, kMaxTargets> targets;
  math::Arguments arguments;
  i64 first_index;

  /// `fed` has room for `Program::fed_bytes`, and is aligned to 16; or is null, if nothing is
  /// there.
  Frame(const Bindings& run, const Phase& phase, const Layout& layout, void* fed);
};

class Executor {
 public:
  virtual ~Executor() = default;

  /// Throws if the device could not reach the memory. `run` calls it before anything else.
  virtual void check(const Bindings& /*bindings*/) const {}
  virtual void run(const Bindings& bindings) const = 0;
  /// Of the first phase.
  [[nodiscard]] virtual Family family() const = 0;
  [[nodiscard]] virtual std::string describe(std::size_t phase) const = 0;
  /// Whether data stays on the chip from one phase to the next.
  [[nodiscard]] virtual bool fuses() const { return false; }
  [[nodiscard]] virtual std::size_t workspace_size() const { return 0; }
  /// These two throw on the CPU. See `Plan`.
  [[nodiscard]] virtual std::string compile(Artifact artifact, const Bindings& bindings) const;
  virtual void precompile(const std::filesystem::path& folder) const;
};

constexpr i64 ceil_div(i64 a, i64 b) { return (a + b - 1) / b; }

}  // namespace tenfold
