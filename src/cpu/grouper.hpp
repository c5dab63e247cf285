// Puts keys in order, by counting.
#pragma once

#include "plan/groups.hpp"

namespace tenfold::cpu {

/// Fills in `GroupWords`, its keys only if `copies_keys`. Throws for a bad key, before it writes.
void group_keys(math::Indices keys, i64 length, i64 size, math::i32* words, bool copies_keys);

}  // namespace tenfold::cpu
