// Chooses a kernel family for a layout, and shapes its grid. Needs no device.
#pragma once

#include "cuda/kernels/call.hpp"
#include "cuda/tuning.hpp"
#include "plan/tree.hpp"

namespace tenfold::cuda {

struct Schedule {
  struct Stage {
    int offset = 0;
    int pitch = 0;
  };

  Tree tree;
  const ReducerInfo* reducer = nullptr;
  bool repairs = false;
  Family family = Family::general;
  std::string_view entry;  ///< The function in kernels/ that runs it.

  // What the kernel is compiled for. No extent is among these.
  int vector = 1;
  int batch = 1;
  int blocks_per_sm = 1;  ///< That its registers must allow.
  bool prefetches = false;
  bool wide_indices = false;
  std::vector<kernels::Access> access;  ///< Of each operand, where its pointer is aligned.

  kernels::Geometry geometry{};  ///< Less its tables and divisors.
  std::vector<int> alignments;   ///< What `Access::aligned` needs of each pointer.
  std::vector<Stage> stages;
  i64 blocks = 1;
  int shared_bytes = 0;
  std::size_t workspace_bytes = 0;
};

/// With `repairs`, the schedule of the program's repair pass.
Schedule make_schedule(const Request& request, const Program& program, const Layout& layout,
                       const Card& card, bool repairs);

}  // namespace tenfold::cuda
