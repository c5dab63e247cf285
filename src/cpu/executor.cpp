#include "cpu/executor.hpp"

#include "base/error.hpp"
#include "cpu/pass.hpp"
#include "cpu/tasks.hpp"
#include "cpu/totals.hpp"

namespace tenfold::cpu {
namespace {

/// A block that is larger is worth a thread only where there are plenty for each.
constexpr double kSmallBlockBytes = 2 * kBytesPerThread;
constexpr i64 kBlocksPerThread = 4;

/// A program's first phases, each scheduled for the same part of the problem.
class Passes {
 public:
  Passes(const Request& request, std::span<const Phase> phases, std::vector<Layout> layouts)
      : phases_(phases), layouts_(std::move(layouts)) {
    for (std::size_t i = 0; i < layouts_.size(); ++i) {
      passes_.push_back(phases_[i].applies ? make_apply_pass(phases_[i], layouts_[i])
                                           : make_reduce_pass(request, phases_[i], layouts_[i]));
    }
  }

  [[nodiscard]] std::size_t size() const { return passes_.size(); }
  [[nodiscard]] const Pass& operator[](std::size_t phase) const { return *passes_[phase]; }

  /// Runs those from `first` on. `place(frame, phase)` may move each to another part.
  template <class Place>
  void run(std::size_t first, const Bindings& bindings, void* fed, Turn turn, Place place) const {
    for (std::size_t i = first; i < size(); ++i) {
      if (layouts_[i].outputs == 0) continue;
      Frame frame(bindings, phases_[i], layouts_[i], fed);
      place(frame, i);
      turn.next = i + 1 < size() ? passes_[i + 1].get() : nullptr;
      passes_[i]->run(frame, turn);
    }
  }

  [[nodiscard]] bool merge_as(const Passes& other) const {
    for (std::size_t i = 0; i < size(); ++i) {
      const Schedule* const own = passes_[i]->reduction();
      if (own != nullptr && !own->tree.merges_as(other[i].reduction()->tree)) return false;
    }
    return true;
  }

 private:
  std::span<const Phase> phases_;
  std::vector<Layout> layouts_;
  std::vector<std::unique_ptr<const Pass>> passes_;
};

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const Request& request, const Program& program, std::span<const Layout> layouts)
      : whole_(request, program.phases, {layouts.begin(), layouts.end()}),
        fed_bytes_(program.fed_bytes) {
    if (!request.problem.fused || overrides().unfused || request.count * request.outputs == 0)
      return;
    const std::span<const Phase> within_rows = phases_within_rows(request, program);
    if (within_rows.size() < 2) return;
    phases_.assign(within_rows.begin(), within_rows.end());
    const int element_size = info(request.problem.inputs[0].dtype).size;
    const i64 per_set = blocks_per_set(request, program, {request, phases_, element_size});
    if (per_set != 0) phases_.back() = with_totals(phases_.back(), program.phases.back());
    const Blocks blocks(request, phases_, element_size);
    if (blocks.count() == 1) return;
    for (const bool last : {false, true}) {
      std::vector<Layout> parts;
      parts.reserve(phases_.size());
      for (const Phase& phase : phases_)
        parts.push_back(make_layout(request, program, phase, blocks.extents(last)));
      if (!in_blocks_.emplace_back(request, phases_, std::move(parts)).merge_as(whole_)) return;
    }
    blocks_ = blocks;
    if (per_set == 0) return;
    blocks_per_task_ = per_set;
    sets_.emplace(program.phases.back(), layouts.back(), ceil_div(blocks.count(), per_set),
                  fed_bytes_);
    sum_of_sets_ = make_reduce_pass(request, sets_->phase, sets_->layout);
  }

  void run(const Bindings& bindings) const override {
    const i64 bytes = sets_ ? sets_->fed_bytes : fed_bytes_;
    const auto fed = bytes == 0 ? nullptr : std::make_unique_for_overwrite<char[]>(bytes);
    const bool in_blocks = sets_ || (blocks_ && suits_threads(*blocks_));
    if (in_blocks) run_blocks(*blocks_, bindings, fed.get());
    Turn turn{.alone = false};
    if (sets_) return sum_of_sets_->run({bindings, sets_->phase, sets_->layout, fed.get()}, turn);
    whole_.run(in_blocks ? phases_.size() : 0, bindings, fed.get(), turn,
               [](Frame& /*frame*/, std::size_t /*phase*/) {});
  }

  [[nodiscard]] Family family() const override { return whole_[0].family(); }
  [[nodiscard]] bool fuses() const override { return blocks_.has_value(); }
  [[nodiscard]] std::string describe(std::size_t phase) const override {
    const bool cut = blocks_ && phase < phases_.size();
    const Pass& pass = cut ? in_blocks_[0][phase] : sets_ ? *sum_of_sets_ : whole_[phase];
    return join(name(pass.family()), "; ", pass.describe(),
                cut ? join(", in each of ", blocks_->count(), " blocks") : "",
                sets_ && phase + 1 == phases_.size() ? ", keeps totals" : "");
  }

 private:
  static i64 threads_of(const Blocks& blocks) {
    return threads_for(blocks.bytes() * static_cast<double>(blocks.count()));
  }
  /// Otherwise the threads do better to share each row.
  static bool suits_threads(const Blocks& blocks) {
    const i64 threads = threads_of(blocks);
    return threads == 1 || blocks.bytes() <= kSmallBlockBytes ||
           blocks.count() >= kBlocksPerThread * threads;
  }

  void run_blocks(const Blocks& blocks, const Bindings& bindings, char* fed) const {
    const auto run_task = [&](i64 task) {
      const i64 set = sets_ ? task * sets_->set_bytes : 0;
      if (sets_) std::fill_n(fed + fed_bytes_ + set, sets_->set_bytes, 0);
      const i64 end = std::min((task + 1) * blocks_per_task_, blocks.count());
      for (i64 block = task * blocks_per_task_; block < end; ++block) {
        in_blocks_[blocks.is_last(block) ? 1 : 0].run(
            0, bindings, fed, {.alone = true}, [&](Frame& frame, std::size_t phase) {
              blocks.move(frame, phase, block);
              for (std::size_t i = 0; i < phases_[phase].targets.size(); ++i)
                frame.targets[i] += phases_[phase].targets[i].role == Target::Role::total ? set : 0;
            });
      }
    };
    share_out(threads_of(blocks), ceil_div(blocks.count(), blocks_per_task_),
              [&](auto take_all) { take_all(run_task); });
  }

  Passes whole_;
  i64 fed_bytes_;
  std::vector<Phase> phases_;  ///< That run block by block.
  std::optional<Blocks> blocks_;
  std::vector<Passes> in_blocks_;  ///< For most blocks, and for the last along the cut axis.
  i64 blocks_per_task_ = 1;
  std::optional<SumOfSets> sets_;  ///< One for each task, if blocks keep totals.
  std::unique_ptr<const Pass> sum_of_sets_;
};

}  // namespace

std::unique_ptr<const Executor> make_executor(const Request& request, const Program& program,
                                              std::span<const Layout> layouts) {
  return std::make_unique<CpuExecutor>(request, program, layouts);
}

}  // namespace tenfold::cpu
