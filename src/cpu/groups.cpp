#include "cpu/groups.hpp"

#include <deque>

#include "base/error.hpp"
#include "cpu/bin_pass.hpp"
#include "cpu/grouper.hpp"
#include "cpu/segment_pass.hpp"

namespace tenfold::cpu {
namespace {

class GroupExecutor final : public Executor {
 public:
  GroupExecutor(const Request& request, const Program& program)
      : grouping_(request.problem.grouping.value()), length_(request.count) {
    for (const Phase& phase : program.phases) schedules_.emplace_back(request, program, phase);
  }

  void run(const Bindings& bindings) const override {
    const SegmentSchedule& first = schedules_[0];
    if (first.code.phase.binned)
      return run_bins(first, frame_of(first, bindings), keys_of(bindings));
    std::unique_ptr<math::i32[]> own_words;
    const Segments segments = segments_of(bindings, own_words);
    std::set<i64> undecided = run_segments(first, frame_of(first, bindings), segments, nullptr);
    if (!undecided.empty())
      run_segments(schedules_[1], frame_of(schedules_[1], bindings), segments, &undecided);
  }

  [[nodiscard]] Family family() const override {
    return schedules_[0].layout.line.extent == 1 ? Family::rows : Family::columns;
  }
  [[nodiscard]] std::string describe(std::size_t phase) const override {
    const SegmentSchedule& s = schedules_[phase];
    return join(name(family()), "; ", instruction_sets()[0], ", ", grouping_.size, " groups",
                s.code.phase.binned
                    ? " in bins"
                    : join(s.gathers ? " by sorted keys" : "", ", in units of ", s.unit));
  }

 private:
  static Frame frame_of(const SegmentSchedule& s, const Bindings& bindings) {
    return {bindings, s.code.phase, s.layout, nullptr};
  }
  [[nodiscard]] math::Indices keys_of(const Bindings& bindings) const {
    if (grouping_.kind == Grouping::Kind::keys)
      return indices_of(grouping_.indices, bindings.given.indices);
    return indices_of(static_cast<const math::i32*>(bindings.given.indices) +
                      GroupWords(length_, grouping_.size).keys);
  }

  /// Checks the offsets, or orders the keys in `own_words`.
  Segments segments_of(const Bindings& bindings, std::unique_ptr<math::i32[]>& own_words) const {
    if (grouping_.kind == Grouping::Kind::table)
      return {starts_of(bindings.table.data()), nullptr, bindings.table.data()};
    if (grouping_.kind == Grouping::Kind::segments) {
      const math::Indices offsets = indices_of(grouping_.indices, bindings.given.indices);
      check_offsets(offsets, grouping_.size, length_);
      return {offsets};
    }
    const GroupWords places(length_, grouping_.size);
    const auto* words = static_cast<const math::i32*>(bindings.given.indices);
    if (grouping_.kind == Grouping::Kind::keys) {
      own_words = std::make_unique_for_overwrite<math::i32[]>(places.keys);
      group_keys(keys_of(bindings), length_, grouping_.size, own_words.get(), false);
      words = own_words.get();
    }
    check_offsets(indices_of(words), grouping_.size, length_);
    return {indices_of(words), words + places.order};
  }

  Grouping grouping_;
  i64 length_;
  std::deque<SegmentSchedule> schedules_;
};

}  // namespace

std::unique_ptr<const Executor> make_group_executor(const Request& request,
                                                    const Program& program) {
  return std::make_unique<GroupExecutor>(request, program);
}

}  // namespace tenfold::cpu
