// A Problem together with what only the library itself may ask of the engine.
#pragma once

#include "expr/dtype.hpp"
#include "plan/shapes.hpp"

namespace tenfold {

inline constexpr int kMaxOperands = 16;  ///< Inputs, their separate planes, weights and the mask.
inline constexpr int kMaxResults = 16;   ///< Expressions in a map, or values of a functor.
inline constexpr int kMaxTargets = 2 * kMaxResults + 1;
inline constexpr int kMaxScalars = 64;
inline constexpr std::size_t kMaxFunctorBytes = 256;
inline constexpr std::size_t kMaxFunctorShared = 16 << 10;

enum class Family { automatic, rows, columns, tiles, general };
constexpr std::string_view name(Family family) {
  return std::array{"", "rows", "columns", "tiles", "general"}[static_cast<int>(family)];
}

/// Choices that tests and tuning runs make in the planner's place.
struct Overrides {
  Family family = Family::automatic;  ///< Ignored where that family cannot serve.
  int splits = 0;                     ///< About how many blocks or tasks share one output.
  bool skip_fast_pass = false;        ///< Exact mode goes straight to the superaccumulator.
  bool wide_indices = false;
  bool streams = false;  ///< Takes the CUDA kernels that are meant for inputs beyond the L2 cache.
  int instruction_set = 0;      ///< Keeps apart the plans made after each `choose_instruction_set`.
  std::array<int, 16> knobs{};  ///< Replace entries of the CUDA tuning table where not 0.
  bool unfused = false;         ///< Each phase runs over all of the data before the next.
};
/// Those of the calling thread.
Overrides& overrides();

/// What becomes of each output's final state.
enum class Sink {
  store,  ///< Finished, and written to outputs or for later phases.
  add,    ///< Finished and added atomically.
  keep,   ///< Written to `Carry::states`.
  merge,  ///< Merged into `Carry::states`.
};

/// How an Accumulator passes states in and out. They are row-major over the kept axes.
struct Carry {
  Sink sink = Sink::store;
  void* states = nullptr;
  const void* prior = nullptr;  ///< States to start from, in place of the identity.
  bool resumes = false;
  i64 first_index = 0;  ///< Added to every index.
  Dims extents{};  ///< The whole's reduced extents, where indices range over more than a chunk.
  std::span<const DType> dtypes{};  ///< Of the results, where states are kept in their place.
};

/// A problem after the checks that need no pointers.
struct Request {
  const Problem& problem;
  const Carry* carry;
  Device device{};
  Dims shape{};     ///< Of the inputs, broadcast together.
  u64 reduced = 0;  ///< A bit for each axis.
  i64 outputs = 1;  ///< Elements in each output.
  i64 count = 1;    ///< Elements reduced into each of those.

  Request(const Problem& problem, const Carry* carry);
  [[nodiscard]] bool reduces(int axis) const { return has_axis(reduced, axis); }
  /// Whether an input has one element for each row, or fewer.
  [[nodiscard]] bool is_per_row(const ConstView& view) const;
  /// Of each output, with a 1 for each reduced axis, or the number of its groups.
  [[nodiscard]] Dims output_shape() const;
  [[nodiscard]] Sink sink() const {
    return carry != nullptr ? carry->sink : problem.atomic ? Sink::add : Sink::store;
  }
};

/// Checks those that are numbers.
void check_options(const Options& options);
/// Throws unless `view` broadcasts to `shape`.
void check_broadcasts(const ConstView& view, const Dims& shape, std::string_view what);

}  // namespace tenfold
