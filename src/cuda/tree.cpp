#include "cuda/tree.hpp"

#include "cuda/kernels/call.hpp"

namespace tenfold::cuda {

using namespace tree_rules;

namespace {

/// The bytes of a state, as far as they weigh on a tree. A mean's second sum costs so little that
/// it takes a sum's tree, with its wide loads.
int weight(const ReducerInfo& reducer) {
  return reducer.ordered && reducer.adds ? reducer.value_size : reducer.state_size;
}

/// Whether a full leaf of columns would spill. Other lines mostly go through shared memory.
bool is_crowded(const ReducerInfo& reducer, const Layout& layout) {
  return reducer.holds_weights && layout.element_size == 2 && !layout.axes.empty() &&
         !layout.axes.back().reduced &&
         layout.axes.back().extent * layout.element_size % kLineBytes == 0;
}

}  // namespace

bool has_large_states(const ReducerInfo& reducer, const Layout& layout) {
  return weight(reducer) >= 4 * layout.element_size;
}

bool has_costly_merges(const ReducerInfo& reducer) {
  return reducer.ordered && (reducer.scans || (!reducer.adds && reducer.state_size > 8));
}

int widest_vector(const ReducerInfo& reducer, const Layout& layout, int channels) {
  const int size = layout.element_size;
  const int state = channels * reducer.state_size;
  // Ordered states go through a stack at every leaf, so many leaves call for narrow, deep ones.
  const bool stacked = reducer.ordered && layout.count > kColumnLeaf;
  const int widest =
      stacked ? std::max(4 / size, kStackedBytes / (channels * weight(reducer))) : kVectorBytes;
  return static_cast<int>(floor_pow2(std::min({kVectorBytes / size, kStateBytes / state, widest})));
}

int column_rows(int vector_bytes) {
  const auto narrowness = static_cast<int>(floor_pow2(kVectorBytes / vector_bytes));
  return std::min(math::kMaxLeaf, kColumnLeaf * narrowness);
}

Tree make_tree(const ReducerInfo& reducer, const Layout& layout) {
  const int size = layout.element_size;
  const int vector = widest_vector(reducer, layout, 1);
  const bool flat = reducer.running;
  // Leaves of two sectors halve the merges and shuffles.
  const bool costly = has_large_states(reducer, layout) || has_costly_merges(reducer);
  const int row_leaf = (costly ? 2 : 1) * kRowLeafBytes / size;
  return {layout,
          {.element_size = size,
           .ordered = reducer.ordered,
           .row_leaf = std::min(row_leaf, flat ? kColumnLeaf : math::kMaxLeaf),
           .column_leaf = flat ? kColumnLeaf
                               : column_rows(vector * size) / (is_crowded(reducer, layout) ? 2 : 1),
           // A run a little longer than a leaf would leave too few loads in flight with its second.
           .stretched_leaf = flat ? 0 : kColumnLeaf,
           .line_bytes = kLineBytes,
           .line_alignment = vector * size,
           .long_run = flat ? 0 : kLongRun,
           .leading_run = kLeadingRun,
           .short_run = std::min(kShortRun * size, kShortRunBytes),
           .min_steps = std::max(4, kFoldedBytes / size) + 1,
           .max_fold = flat ? 1 : kernels::kThreads,
           .max_group = flat ? 1 : kernels::kThreads * vector,
           .folds_rows = false,
           .repeats = !flat}};
}

}  // namespace tenfold::cuda
