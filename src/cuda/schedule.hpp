// Chooses a kernel family for a layout, and shapes its grid. Needs no device.
#pragma once

#include "cuda/kernels/call.hpp"
#include "cuda/tuning.hpp"
#include "plan/tree.hpp"

namespace tenfold::cuda {

/// Which of a plan's kernels is meant. All follow one tree, but each may have its own family.
struct Variant {
  bool repairs = false;  ///< Exact mode's second pass.
  bool aligned = false;  ///< For pointers that meet `Schedule::alignments`, or else for any.
};

struct Schedule {
  /// One operand of the tile family, in bytes. See `Slots`.
  struct Stage {
    i64 line_stride = 0;
    i64 run_stride = 0;
    i64 row_stride = 0;
    i64 pitch = 0;  ///< 0 where the operand is read in place.
    i64 bytes = 0;  ///< In a row.
    i64 offset = 0;
  };
  /// A function in kernels/.
  struct Kernel {
    std::string_view header;
    std::string_view function;
  };

  Tree tree;
  const ReducerInfo* reducer = nullptr;
  Variant variant;
  Family family = Family::general;
  Kernel kernel;

  // What the kernel is compiled for. No extent is among these, but a short run's in a large input.
  int vector = 1;
  int batch = 1;
  int partials = 2;        ///< That one thread merges when blocks combine.
  int blocks_per_sm = 1;   ///< That its registers must allow.
  int functor_shared = 0;  ///< The bytes at the start of shared memory that are the functor's.
  bool ignores_zeros = false;
  bool wide_indices = false;
  std::vector<kernels::Access> access;  ///< Of each operand.
  std::vector<kernels::Caching> caching;

  kernels::Geometry geometry{};  ///< Less its tables and divisors.
  std::vector<int> alignments;   ///< What `Access::aligned` needs of each pointer.
  std::vector<Stage> stages;
  i64 blocks = 1;
  int shared_bytes = 0;
  std::size_t workspace_bytes = 0;
};

Schedule make_schedule(const Request& request, const Program& program, const Layout& layout,
                       const Card& card, Variant variant);

}  // namespace tenfold::cuda
