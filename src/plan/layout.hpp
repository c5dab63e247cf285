// A phase's axes, sorted into memory order and merged. Needs no device.
#pragma once

#include "plan/program.hpp"

namespace tenfold {

struct Axis {
  i64 extent = 1;
  std::vector<i64> strides;  ///< In bytes, for each operand or for each target.
  i64 index_stride = 0;      ///< Of the row-major reduced index, where the reducer wants it.
  bool reduced = false;
};
using Axes = std::vector<Axis>;

i64 volume(std::span<const Axis> axes);
/// Whether a step of `outer` is a whole run of `inner`, for every operand.
bool continues(const Axis& outer, const Axis& inner);
/// Adds an inner axis, and merges it with the last if it can.
void append(Axes& axes, Axis axis);
/// One axis of some views. To `flip` it is to walk it from its end, to which their offsets move.
Axis gather(std::span<const Dims> strides, int axis, i64 extent, bool flip, std::span<i64> offsets);

struct Layout {
  Axes axes{};         ///< Outermost first, with none of extent 1.
  Axes target_axes{};  ///< The kept axes in the same order, merged as the targets allow.
  Axes kept_axes{};    ///< The same, with the operands' strides and then the targets'.
  std::vector<i64> operand_offsets{};  ///< From each view's pointer to the first element visited.
  std::vector<i64> target_offsets{};
  i64 outputs = 1;
  i64 count = 1;
  int element_size;  ///< Bytes in the widest element in memory, or else in a functor's value.
};

/// For each of a phase's operands and then its targets, the bytes along each of the request's axes.
std::vector<Dims> strides_of(const Request& request, const Phase& phase);
/// The request's axes, outermost first, as they lie in the phase's least broadcast input.
std::vector<int> memory_order(const Request& request, const Phase& phase);
/// The request's axes that are longer than 1, if every phase walks them in one order and upward.
/// The phases then number their rows alike.
std::optional<std::vector<int>> common_order(const Request& request, std::span<const Phase> phases);
/// `extents` are the request's shape, or those of a block at its start.
Layout make_layout(const Request& request, const Program& program, const Phase& phase,
                   const Dims& extents);
std::string describe(std::span<const Axis> axes);

}  // namespace tenfold
