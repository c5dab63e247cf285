// The map of a fused problem, sorted out: which reductions share a pass over the data, and which
// values are worked out once for each row.
#pragma once

#include "plan/operations.hpp"

namespace tenfold {

/// Reductions of one kind that need none of one another's results.
struct Stage {
  int first;                  ///< One of their entries, which stands for all but in its operands.
  std::vector<int> operands;  ///< Of each channel in turn.
};

struct Graph {
  struct Facts {
    DType dtype;
    bool per_row = true;  ///< It is constant along the reduced axes.
    /// The stage at whose end it is worked out, if it is a value of each row; else -1.
    int stage = -1;
    int channel = -1;  ///< Of a reduction.
    bool follows_reduction = false;
  };

  FlatExpr map;
  std::vector<Facts> facts;   ///< Of each entry.
  std::vector<Stage> stages;  ///< In the order in which they run.

  explicit Graph(const Request& request);
  [[nodiscard]] const Node& node(int id) const { return *map.entries[id].node; }
  /// The entry that masks a reduction, or -1.
  [[nodiscard]] int mask_of(int id) const {
    return node(id).settings.masked ? map.entries[id].arguments().back() : -1;
  }
  /// The type of the elements that a reduction takes in.
  [[nodiscard]] DType element_of(int id) const;

 private:
  void gather_stages();
  /// Each reduction runs in its round, from 1 on. Returns the number of stages.
  std::size_t gather_stages(std::span<const int> rounds);
  void join_stage(int id, std::size_t first_open);
};

/// The default type of each output of a fused problem. Only its inputs' types are looked at.
std::vector<DType> fused_types(const Problem& problem);

}  // namespace tenfold
