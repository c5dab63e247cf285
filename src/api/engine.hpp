// Joins the planner to the back ends: one cached, immutable result for each distinct problem.
#pragma once

#include "plan/executor.hpp"
#include "plan/view.hpp"

namespace tenfold {

/// All that follows from a problem's structure. It holds no address and no scalar's value.
struct Prepared {
  Device device;
  Program program;
  std::vector<Layout> layouts;  ///< One for each phase.
  std::vector<Footprint> inputs;
  std::vector<Footprint> outputs;
  Footprint weights;
  Footprint where;
  Footprint addend;
  Footprint indices;
  std::unique_ptr<const Executor> executor;  ///< Refers to `program` and `layouts`.

  [[nodiscard]] bool writes() const {
    return std::ranges::any_of(layouts, [](const Layout& each) { return each.outputs != 0; });
  }
};

/// What every call needs of its map. Each thread keeps its last few, whose nodes never change.
struct KnownMap {
  std::vector<Expr> roots;  ///< They keep the nodes, by whose addresses it is found.
  FlatExpr flat;
  std::string key{};
};
std::shared_ptr<const KnownMap> known_map(const std::vector<Expr>& map);

/// All of a problem that its plan depends on.
std::string key_of(const Problem& problem);

std::shared_ptr<const Prepared> prepare(const Problem& problem, std::string_view architecture = {},
                                        const Carry* carry = nullptr);

}  // namespace tenfold
