// What an Accumulator holds, and its saved form.
#pragma once

#include "api/levels.hpp"

namespace tenfold {

struct Accumulator::Impl {
  Progress progress;
  Levels levels{};  ///< Set once `progress` has started.

  /// Merges in the levels of an accumulator that got as far as `other`.
  void merge(const Progress& other, std::span<const Levels::Level> others, void* stream);
  /// Takes in a chunk's groups. It has started, on an empty chunk whose kept axes are the results'.
  void update_groups(const ConstView& x, int axis, const Problem::Grouping& grouping,
                     i64 first_index, const ChunkOptions& options);
};

std::vector<std::byte> save(const Progress& progress, std::span<const Levels::Level> levels);
/// Returns the levels that were saved with it, on the CPU. Reads every version of the format.
std::vector<Levels::Level> load(std::span<const std::byte> bytes, Progress& progress);
/// States as version 1 of the format had them, in today's form.
std::vector<std::byte> upgrade_version_1(const ReducerInfo& reducer,
                                         std::span<const std::byte> states);

}  // namespace tenfold
