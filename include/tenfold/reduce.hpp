// Five ways to ask for a reduction. Each lowers to a `Problem` and runs its cached plan.
#pragma once

#include "tenfold/problem.hpp"

namespace tenfold {

/// The labels of a view's axes: letters, as in "abc", or integers.
struct Modes {
  Modes(std::initializer_list<std::int64_t> integers) : labels(integers) {}
  Modes(const Dims& integers) : labels(integers) {}
  Modes(const char* letters) : Modes(std::string_view(letters)) {}
  Modes(std::string_view letters) {
    for (const char letter : letters) labels.push_back(letter);
  }

  Dims labels;
};

/// What omitted strides mean. cuTENSOR's are column-major.
enum class Order { row_major, column_major };

/// A view of a contiguous buffer as [outer, length, inner].
struct AxisShape {
  std::int64_t outer = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;
};

/// The problems that the functions below run, for making a `Plan` of them.
namespace lower {
TENFOLD_API Problem reduce(Op op, const ConstView& x, const Dims& axes, const View& y,
                           const Options& options = {});
TENFOLD_API Problem reduce_modes(Op op, const ConstView& a, const Modes& a_modes, const View& d,
                                 const Modes& d_modes, const Options& options = {},
                                 Order order = Order::row_major);
TENFOLD_API Problem reduce_axis(Op op, std::span<const ConstView> inputs, AxisShape shape,
                                std::span<const View> outputs, const Options& options = {});
TENFOLD_API Problem reduce_to(Op op, const ConstView& x, const View& y,
                              const Options& options = {});
TENFOLD_API Problem sum_into(const ConstView& x, const View& out, const Options& options = {});
}  // namespace lower

/// Runs any problem. On a CUDA device it enqueues the work and returns.
TENFOLD_API void reduce(const Problem& problem);

/// Reduces `axes` of `x`. `y` has the other axes, with or without 1s in place of these.
inline void reduce(Op op, const ConstView& x, const Dims& axes, const View& y,
                   const Options& options = {}) {
  reduce(lower::reduce(op, x, axes, y, options));
}

/// d = alpha * reduce(op_a(a)) + beta * op_c(addend). Labels that `d` lacks are reduced; the rest
/// may come in any order. `options.addend` has the labels of `d`, and is `d` by default.
inline void reduce_modes(Op op, const ConstView& a, const Modes& a_modes, const View& d,
                         const Modes& d_modes, const Options& options = {},
                         Order order = Order::row_major) {
  reduce(lower::reduce_modes(op, a, a_modes, d, d_modes, options, order));
}

/// Reads the start of each contiguous input as [outer, length, inner], and writes
/// [outer, inner] to the start of each contiguous output.
inline void reduce_axis(Op op, std::span<const ConstView> inputs, AxisShape shape,
                        std::span<const View> outputs, const Options& options = {}) {
  reduce(lower::reduce_axis(op, inputs, shape, outputs, options));
}
inline void reduce_axis(Op op, const ConstView& x, AxisShape shape, const View& y,
                        const Options& options = {}) {
  reduce_axis(op, {&x, 1}, shape, {&y, 1}, options);
}

/// Undoes a broadcast: each axis of `y` is 1 or that of `x`, and leading axes may be missing.
inline void reduce_to(Op op, const ConstView& x, const View& y, const Options& options = {}) {
  reduce(lower::reduce_to(op, x, y, options));
}

/// out += sum(x), atomically for each word of the one element of `out`.
inline void sum_into(const ConstView& x, const View& out, const Options& options = {}) {
  reduce(lower::sum_into(x, out, options));
}

/// The number of threads that CPU reductions use, the caller included. It changes no bit.
TENFOLD_API void set_num_threads(int count);
TENFOLD_API int get_num_threads();

TENFOLD_API std::string_view version();

}  // namespace tenfold
