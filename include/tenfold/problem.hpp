// The one description of a reduction, to which every front end lowers.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "tenfold/expr.hpp"
#include "tenfold/types.hpp"

namespace tenfold {

/// Operations. Saved accumulators hold these values, so new ones go at the end.
enum class Op {
  sum,
  prod,
  min,
  max,
  mean,
  argmin,
  argmax,
  any,
  all,
  count_nonzero,
  var,
  std,
  vector_norm,
  logsumexp,
  vecdot,  ///< Two inputs; conjugates the first.
  // Two outputs each, in the order of the name.
  minmax,
  var_mean,
  min_with_index,
  max_with_index,
};

TENFOLD_API std::string_view name(Op op);

enum class Mode {
  deterministic,  ///< The same bits on one build and device model; batch-invariant.
  exact,          ///< The true result rounded once: the same bits everywhere.
};

/// How a quantile that falls between two elements is found, as NumPy's methods of these names.
enum class Interpolation { linear, lower, higher, nearest, midpoint };

struct Options {
  Mode mode = Mode::deterministic;
  std::optional<ConstView> where{};  ///< Booleans that broadcast; false elements are left out.
  std::optional<Scalar> initial{};   ///< One more element, for sum, prod, vecdot, min and max.
  bool skip_nan = false;
  double correction = 0;  ///< var and std divide by the count less this.
  double ord = 2;         ///< The order of vector_norm.

  // out = alpha * reduce(op_a(x)) + beta * op_c(addend)
  Scalar alpha = 1;
  Scalar beta = 0;  ///< When 0, the addend is not read.
  Fn op_a = Fn::identity;
  Fn op_c = Fn::identity;
  std::optional<ConstView> addend{};  ///< Shaped as the output, which is the default.

  std::optional<DType> compute{};          ///< Accumulate in this type or a wider one.
  std::vector<Scalar> parameters{};        ///< The values of `Expr::parameter`.
  std::size_t alignment = 0;               ///< Refuse pointers that are not multiples of this.
  int blocks = 0;                          ///< A hint: how many CUDA blocks to use. Changes no bit.
  std::size_t workspace_limit = SIZE_MAX;  ///< Changes no bit.

  void* stream = nullptr;            ///< A `cudaStream_t` of the device's primary context.
  std::span<std::byte> workspace{};  ///< Device memory with any contents; by default the pool's.
  /// On a CUDA device, wait and throw if an offset or key is bad, as the CPU always does.
  bool check_indices = false;
  /// For mean, var, std and var_mean: real numbers that broadcast, and say how often each element
  /// counts. A weight of 0 leaves its element out, and a negative one gives NaN.
  std::optional<ConstView> weights{};
};

/// The caller's own code in place of inputs: a function from (output index, reduced index) to
/// `width` values, called exactly once for each pair. Both indices are row-major.
struct Functor {
  Dims shape{};  ///< The index space, of which `Problem::axes` are reduced.
  DType dtype = DType::float32;
  int width = 1;
  /// For CPU outputs. Called from several threads at once; writes `width` values of `dtype`.
  std::function<void(std::int64_t output, std::int64_t index, void* values)> cpu{};
  /// For CUDA outputs: source that defines `struct Functor`. See docs/fields-and-maps.md.
  std::string cuda{};
  std::vector<std::byte> arguments{};  ///< The bytes of that struct, 256 at most.
  std::size_t shared_bytes = 0;        ///< Shared memory for its own use, 16 KiB at most.
  /// In place of `cpu`, which has only its own state: it is also given the run's `arguments`.
  std::function<void(const void* arguments, std::int64_t output, std::int64_t index, void* values)>
      cpu_with_arguments{};
};

struct Problem {
  Op op = Op::sum;
  std::vector<ConstView> inputs{};  ///< They broadcast together.
  Dims axes{};                      ///< Negative values count from the end; empty reduces nothing.
  /// Each has the kept axes, with or without 1s for the reduced ones. Its type is the result type.
  std::vector<View> outputs{};
  std::vector<Expr> map{};  ///< Reduced in place of the inputs, each to outputs of its own.
  std::optional<Functor> functor{};
  bool atomic = false;  ///< Add a sum to the output atomically, as `sum_into` does.
  Options options{};
  /// @cond INTERNAL
  /// Pairs of views: one that a function of `lower` was given, and what it made of that.
  std::vector<std::array<ConstView, 2>> rearranged{};
  /// The map holds its own reductions, and each of its expressions is an output's value.
  bool fused = false;
  /// An input that each run first checks: its elements are below `classes`, or are `ignored`.
  struct Labels {
    int input;
    std::int64_t classes;
    std::int64_t ignored;
  };
  std::optional<Labels> labels{};
  /// Cuts the one reduced axis into `size` groups, whose results take its place in the outputs.
  struct Grouping {
    /// `arrays` has an input for each group. A `table` is some of those, as if they were one.
    enum class Kind { segments, keys, groups, arrays, table };
    Kind kind;
    ConstView indices;  ///< Offsets, keys, or the words of `Groups`.
    std::int64_t size;
    bool combines = false;  ///< The arrays have one result between them.
  };
  std::optional<Grouping> grouping{};
  /// Gives each index of the kept axes several results. See order.hpp.
  struct Ordering {
    enum class Kind { scan, top_k, quantile };
    Kind kind;
    bool include_initial = false;
    bool reverse = false;
    std::int64_t k = 0;
    bool largest = false;
    bool sorted = false;
    std::vector<double> q{};
    Interpolation method = Interpolation::linear;
    bool stacked = false;  ///< The output's first axis is that of `q`.
  };
  std::optional<Ordering> ordering{};
  /// @endcond
};

/// The types that the outputs have by default. Ignores `problem.outputs`.
TENFOLD_API std::vector<DType> result_types(const Problem& problem);

}  // namespace tenfold
