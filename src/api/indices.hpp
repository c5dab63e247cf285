// The check of offsets and keys that a GPU makes on request. The CPU makes its own as it reads
// them.
#pragma once

#include "plan/groups.hpp"

namespace tenfold {

/// Waits for the stream, and throws if an offset or key at `data` is bad for an axis of `length`.
void check_on_gpu(const Grouping& grouping, const void* data, i64 length, void* stream);

}  // namespace tenfold
