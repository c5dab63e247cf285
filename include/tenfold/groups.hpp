// Reductions of groups: segments of an axis, the slices that share a key, and whole arrays.
#pragma once

#include "tenfold/reduce.hpp"

namespace tenfold {

/// Keys that have been grouped once, for any number of reductions. It owns no memory.
struct Groups {
  ConstView words;  ///< As `group_keys` left them.
  std::int64_t size;
};

/// The int32 words that the groups of `length` keys take.
TENFOLD_API std::int64_t group_words(std::int64_t length, std::int64_t size);
/// Groups keys below `size` in `words`, which is contiguous and on their device. Of the options, it
/// reads `check_indices` and `stream`.
TENFOLD_API Groups group_keys(const ConstView& keys, std::int64_t size, const View& words,
                              const Options& options = {});

/// The problems that the functions below run. A plan takes new offsets, keys or words as
/// `Operands::indices`.
namespace lower {
TENFOLD_API Problem reduce_segments(Op op, const ConstView& x, const ConstView& offsets, int axis,
                                    const std::vector<View>& outputs, const Options& options = {});
TENFOLD_API Problem reduce_by_key(Op op, const ConstView& x, const ConstView& keys, int axis,
                                  const std::vector<View>& outputs, const Options& options = {});
TENFOLD_API Problem reduce_by_key(Op op, const ConstView& x, const Groups& groups, int axis,
                                  const std::vector<View>& outputs, const Options& options = {});
TENFOLD_API Problem reduce_many(Op op, std::vector<ConstView> arrays,
                                const std::vector<View>& outputs, const Options& options = {});
}  // namespace lower

/// Entry i along the outputs' `axis` reduces the slice from `offsets[i]` up to `offsets[i + 1]`.
inline void reduce_segments(Op op, const ConstView& x, const ConstView& offsets, int axis,
                            const std::vector<View>& outputs, const Options& options = {}) {
  reduce(lower::reduce_segments(op, x, offsets, axis, outputs, options));
}

/// Entry k along the outputs' `axis` reduces the slices whose key is k. Negative keys are left out.
inline void reduce_by_key(Op op, const ConstView& x, const ConstView& keys, int axis,
                          const std::vector<View>& outputs, const Options& options = {}) {
  reduce(lower::reduce_by_key(op, x, keys, axis, outputs, options));
}
inline void reduce_by_key(Op op, const ConstView& x, const Groups& groups, int axis,
                          const std::vector<View>& outputs, const Options& options = {}) {
  reduce(lower::reduce_by_key(op, x, groups, axis, outputs, options));
}

/// Entry i of the outputs reduces all of `arrays[i]`. Outputs of rank 0 take all the arrays
/// together.
inline void reduce_many(Op op, std::vector<ConstView> arrays, const std::vector<View>& outputs,
                        const Options& options = {}) {
  reduce(lower::reduce_many(op, std::move(arrays), outputs, options));
}

}  // namespace tenfold
