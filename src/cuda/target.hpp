// The card that a plan is for, which need not be at hand, and its kernels' artifacts.
#pragma once

#include "cuda/tuning.hpp"
#include "tenfold/plan.hpp"

namespace tenfold::cuda {

/// That of the device; or, with an `architecture` such as "sm_90", a typical large one. A card's
/// size shapes grids, and never a kernel's source.
Card card_of(int device, std::string_view architecture);
std::string compile_for(const Card& card, const std::string& source, Artifact artifact);
/// Adds to a cache folder the kernels that it lacks.
void precompile_for(const Card& card, std::span<const std::string> sources,
                    const std::filesystem::path& folder);

}  // namespace tenfold::cuda
