// The last steps of a map that a fold takes itself, which saves a pass over each block.
#pragma once

#include "cpu/kernels.hpp"
#include "plan/program.hpp"

namespace tenfold::cpu {

/// What the map must still give a fold, and how the fold takes that.
struct Feed {
  Channel channel;
  Intake intake;
};

std::vector<Feed> feeds_of(const Phase& phase, const ReducerLoops& loops);
bool is_first_operand(const Phase& phase, int value);
/// Whether feeds leave the map nothing to do but to load the first operand.
bool is_bare(const Phase& phase, std::span<const Feed> feeds);

}  // namespace tenfold::cpu
