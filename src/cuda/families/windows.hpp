// Lays out the shared memory of a fused kernel. See `kernels::Window`.
#pragma once

#include "cuda/families/draft.hpp"

namespace tenfold::cuda {

/// What a block holds.
struct Holdings {
  std::vector<Operand> inputs{};
  i64 elements = 0;                ///< Of each of those.
  std::vector<Operand> weights{};  ///< Which are the same for every row.
  i64 positions = 0;               ///< Of each of those.
  i64 fed_rows = 0;                ///< 0 where fed values go through device memory.
  bool records = false;            ///< Each row's fed values lie together.
};

/// Gives the phases their windows, and returns the bytes that a block needs in all.
i64 place_windows(std::span<Draft> drafts, const Holdings& holdings);

}  // namespace tenfold::cuda
