// The kernels and grids of selection and scans.
#pragma once

#include "cuda/kernels/order_calls.hpp"
#include "cuda/schedule.hpp"
#include "plan/order.hpp"

namespace tenfold::cuda {

struct Draft;

/// What a problem's kernels share, whatever the alignment of its pointers.
class OrderPlan {
 public:
  enum class Way {
    scan,
    held,      ///< A crew's registers hold a line's keys.
    streamed,  ///< Top-k of a long line, for a small k.
    radix,     ///< Any other selection.
  };

  Way way;
  kernels::Ordered call{};  ///< Less its addresses and passes.
  std::size_t board_bytes = 0;
  std::size_t entry_bytes = 0;  ///< A sort needs as many again.

  OrderPlan(const Request& request, const Program& program, const OrderLayout& layout,
            const Card& card);

  [[nodiscard]] Schedule schedule(bool aligned) const;
  /// Whether `schedule_sort` finishes what that kernel leaves.
  [[nodiscard]] bool sorts() const { return way == Way::radix && !has_quantiles(); }
  [[nodiscard]] Schedule schedule_sort() const;

 private:
  [[nodiscard]] bool has_quantiles() const { return ordering_.kind == Ordering::Kind::quantile; }
  [[nodiscard]] i64 entry_size() const;
  [[nodiscard]] bool stores_vectors() const;

  /// Each sets the shape of a block, its chunks and its shared memory.
  void plan_scan();
  bool plan_held();
  void plan_streamed();
  void plan_radix();

  /// Of a tile in shared memory. Its vectors are aligned wherever its pointers are.
  void choose_vector(int widest);
  void place_tile(i64 item_size);
  /// Of a long line with its vector and batch, which is cut into at most so many chunks.
  void cut_rounds(i64 most_chunks);
  void count_tiles();

  [[nodiscard]] Draft start(bool aligned) const;
  [[nodiscard]] Schedule finish(Draft& d) const;

  const Request& request_;
  const Ordering& ordering_;
  const Phase& phase_;
  const OrderLayout& layout_;
  const Card& card_;
  int splits_;
  bool wide_;
  Schedule::Order shape_{};
  int vector_ = 1;  ///< Elements in a load, along a line or across the lines.
  int batch_ = 1;   ///< Leaves in a round.
  int blocks_per_sm_ = tuning::kStagingBlocksPerSm;
  i64 shared_bytes_ = 0;  ///< Past the crews' words.
};

}  // namespace tenfold::cuda
