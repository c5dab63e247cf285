// Chooses a kernel family for a layout, and shapes its grid. Needs no device.
#pragma once

#include "cuda/kernels/call.hpp"
#include "cuda/tree.hpp"
#include "cuda/tuning.hpp"

namespace tenfold::cuda {

struct Schedule {
  /// One operand of the tile family, in bytes. See `Slots`.
  struct Stage {
    i64 line_stride = 0;
    i64 run_stride = 0;
    i64 row_stride = 0;
    i64 pitch = 0;  ///< 0 where the operand is read in place.
    i64 bytes = 0;  ///< In a row.
    i64 offset = 0;
    bool once = false;  ///< All its rows are the same.
  };
  /// A function in kernels/.
  struct Kernel {
    std::string_view header;
    std::string_view function;
  };
  /// Of an apply phase with a kernel of its own. See kernels/apply.hpp.
  struct Apply {
    bool peels = false;  ///< Its lines may start anywhere in a vector of the first target.
    bool downward = false;
    int edge = 0;      ///< The most elements of a line that lie outside its vectors.
    u64 fixed = 0;     ///< A bit for each operand that is loaded once for a line or column.
    u64 wrapping = 0;  ///< If vectors run across lines, a bit for each operand that jumps there.
    u64 vector_targets = 0;
    const Phase* totals = nullptr;  ///< A later phase, whose terms this one adds up.
  };
  /// Of a kernel of groups. See kernels/segments.hpp.
  struct Groups {
    bool gathers;
    bool has_table;
    bool combines;
    bool reversed;
    bool folds;     ///< Some of its trees have several lanes.
    bool one_tree;  ///< All its segments have the same, with one lane.
    int usual_leaf;
    DType offsets;
  };
  /// Of a kernel of selection or of a scan. See kernels/lines.hpp.
  struct Order {
    bool quantiles;
    bool largest;
    bool sorted;
    bool whole;           ///< Its quantiles are integers.
    bool across = false;  ///< Its vectors run across the lines.
    int crew = 1;
    int each = 1;  ///< Steps that a member of a crew holds, or entries.
  };

  Tree tree;
  Axes target_axes;  ///< In the order in which the tree numbers its outputs.
  const ReducerInfo* reducer = nullptr;
  bool aligned = false;  ///< For pointers that meet `alignments`, or else for any.
  Family family = Family::general;
  Kernel kernel{};

  // What the kernel is compiled for. No extent is among these, but a short run's in a large input.
  int vector = 1;
  int batch = 1;
  int partials = 2;       ///< That one thread merges when blocks combine.
  int blocks_per_sm = 1;  ///< That its registers must allow.
  /// The bytes at the start of shared memory that are the functor's, or else `own_undecided`.
  int functor_shared = 0;
  bool one_leaf = false;        ///< Each run is one full leaf.
  bool loads_ahead = false;     ///< A thread loads its next batch of columns while it folds one.
  bool finishes_first = false;  ///< A transposed tile holds results, and not states.
  bool may_split = false;
  // Each of these three may be true in vain, so that more shapes share a kernel.
  bool has_runs = true;    ///< A row has several runs.
  bool has_pieces = true;  ///< Lines are cut into pieces.
  bool has_sheets = true;
  bool regroups = false;  ///< An output may have several positions.
  bool gated = false;     ///< A mask alone leaves elements out, and is constant along the run.
  bool ignores_zeros = false;
  bool wide_indices = false;
  bool stores_vectors = false;  ///< For groups and scans, whose kernel then stores the results.
  bool holds_rows = false;      ///< It is a reduce phase of kernels/fused.hpp.
  bool repairs_own = false;     ///< It is a phase of kernels/own_repair.hpp.
  u64 fills = 0;                ///< A bit for each operand whose window it fills.
  std::optional<Apply> apply{};
  std::optional<Groups> groups{};
  std::optional<Order> order{};
  std::size_t argument_bytes = 0;         ///< Of what only the kernels of those two are given.
  std::vector<kernels::Access> access{};  ///< Of each operand.
  std::vector<kernels::Caching> caching{};

  kernels::Geometry geometry{};  ///< Less its tables and divisors.
  std::vector<int>
      alignments{};  ///< What it needs of each operand's pointer, then of each target's.
  std::vector<kernels::Window> windows{};  ///< See `Slots`. One that is not used has no mask.
  std::vector<int> places{};               ///< Of the same in a row's record, or -1.
  int record_bytes = 0;
  std::vector<Stage> stages{};
  i64 blocks = 1;
  int shared_bytes = 0;
  std::size_t workspace_bytes = 0;

  [[nodiscard]] const Phase* totals() const { return apply ? apply->totals : nullptr; }
};

kernels::Divisor divisor(u64 value);

Schedule make_schedule(const Request& request, const Phase& phase, const Layout& layout,
                       const Card& card, bool aligned);

}  // namespace tenfold::cuda
