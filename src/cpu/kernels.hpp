// The CPU's inner loops, compiled for each instruction set and chosen at run time. They know
// types and nothing of shapes; the rest of the back end knows shapes and handles only bytes.
#pragma once

#include "cpu/prefetch.hpp"
#include "expr/code.hpp"
#include "math/reducer.hpp"
#include "plan/reducers.hpp"

namespace tenfold::cpu {

/// The most lanes that a loop takes at once. It reads so far past the end of `index_per_lane` and
/// of a row of `keep`, and overwrites so many states after those that it is asked for.
inline constexpr int kMaxLanesAtOnce = 64;
/// The most bytes of values in those lanes.
inline constexpr int kMaxBytesAtOnce = 128;

/// Room for `capacity` states. The array of each Member starts at `capacity` times its offset.
struct StateArray {
  char* memory;
  i64 capacity;
};

/// How a fold takes its values.
struct Intake {
  DType stored;  ///< The reducer's own type, or a narrower float if the fold `widens`.
  int size;      ///< Of a stored value.
  bool skips_nan = false;
};

/// `outer` by `width` leaves of `count` values. Values are contiguous along `width`.
struct Leaves {
  Intake intake;
  const char* values = nullptr;
  i64 outer;
  i64 outer_stride = 0;  ///< In bytes, like `slot_stride`.
  i64 width;
  int count;
  i64 slot_stride = 0;
  i64 last_width;  ///< Lanes that have a value in the last slot.
  /// Up to here, the bytes after any value may be read. Or null.
  const char* readable_end = nullptr;
  /// If not null, 0 where a value is left out. Its strides are the next three.
  const math::u8* keep = nullptr;
  i64 keep_outer_stride = 0;
  i64 keep_slot_stride = 0;
  i64 keep_lane_stride = 1;  ///< Or 0.
  StateArray states;
  i64 first_state;
  i64 states_pitch;  ///< States from one `outer` to the next.
  i64 index;         ///< Of the first value. The next three give those of the others.
  i64 index_per_outer;
  i64 index_per_slot;
  const i64* index_per_lane;
  i64 ahead = 0;       ///< Bytes from a value to one that is worth prefetching with it.
  bool woven = false;  ///< Whether they are part of a long stream. See `Lookout`.
  Backlog* backlog = nullptr;
};

/// Writes each leaf's state, or adds the leaf to it if the reducer is a running one.
using FoldLoop = void (*)(const Leaves& leaves, const math::Arguments& arguments);

struct ReducerLoops {
  FoldLoop fold;
  /// In [2 * pairs][width] states from `first` on, merges rows 2i and 2i + 1 into row i.
  void (*halve)(StateArray states, i64 first, i64 pairs, i64 width);
  void (*clear)(StateArray states, i64 first, i64 count);
  void (*shift)(StateArray states, i64 count, i64 distance);
  /// Returns whether any result is undecided.
  bool (*finish)(StateArray states, i64 first, i64 count, const math::Arguments& arguments,
                 char* results, char* second_results);
  std::vector<Member> members;  ///< Each is stored in an array of its own.
  int lanes;                    ///< That `fold` takes at once.
  bool widens;                  ///< Whether it takes narrow floats.
  bool skips_nan;               ///< Whether it can, where it has no `keep`.
};

/// Applies a function or a conversion to arrays of `count` elements.
using ElementLoop = void (*)(char* out, const char* a, const char* b, const char* c, i64 count);
/// Copies `count` elements of `size` bytes between two strided arrays.
using CopyLoop = void (*)(char* to, i64 to_stride, const char* from, i64 from_stride, i64 count,
                          int size);

/// Writes first, first + step, and so on.
using CountLoop = void (*)(i64* to, i64 first, i64 step, i64 count);

/// Where a value's elements lie, in a block of rows.
struct Strided {
  const char* first;
  i64 down;
  i64 along;
};

/// Copies `height` by `width` elements of `size` bytes.
using BlockCopyLoop = void (*)(const Strided& to, const Strided& from, i64 height, i64 width,
                               int size);

/// One step of a chain, which takes some vectors of f32 through many steps in registers. Each step
/// replaces them by a function of themselves and of `value`, whose `along` is its size or 0.
struct Link {
  enum class Kind {
    load,
    add,
    subtract,
    subtract_from,
    multiply,
    divide,
    divide_into,
    keep_if,      ///< Where the boolean `condition` is false, `value` is taken.
    keep_unless,  ///< The opposite.
    exp,          ///< This and the next two have no `value`.
    absolute,
    canonical,
    store,  ///< Leaves the vectors as they are.
  };
  Kind kind;
  int value = -1;
  DType dtype = DType::float32;  ///< Or a float of 16 bits, in which `value` is stored.
  int condition = -1;
};
using ChainLoop = void (*)(std::span<const Link> chain, const Strided* values, i64 height,
                           i64 width);

ReducerLoops loops_of(const ReducerInfo& reducer);
ElementLoop element_loop(const Instructions& code, const Instruction& step);
CopyLoop copy_loop();
BlockCopyLoop block_copy_loop();
CountLoop count_loop();
ChainLoop chain_loop();

/// The instruction sets that this machine runs, best first.
std::vector<std::string> instruction_sets();
/// For tests: makes new plans use the named one of those, or the best if the name is empty.
void choose_instruction_set(std::string_view name);

}  // namespace tenfold::cpu
