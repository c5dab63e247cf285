#include "cpu/segment_pass.hpp"

#include <mutex>

#include "cpu/tasks.hpp"
#include "cpu/writer.hpp"

namespace tenfold::cpu {
namespace {

/// What the tasks of one run share.
struct Shared {
  const SegmentSchedule& s;
  const Segments& segments;
  const std::set<i64>* only;
  /// Of each column and tile: the unit of a segment that began earlier, then the first unit of a
  /// long one that begins there. Arrays that combine have the tile's total in the first.
  States partials;
  std::mutex mutex{};
  std::vector<i64> long_segments{};
  std::set<i64> undecided{};

  [[nodiscard]] i64 place_of(i64 segment) const {
    return segments.offsets[segment] + segment * kSegmentWeight;
  }
  [[nodiscard]] i64 first_in(i64 tile) const {
    return static_cast<i64>(math::first_that(
        s.size, [&](u64 segment) { return place_of(static_cast<i64>(segment)) >= tile * s.unit; }));
  }
  [[nodiscard]] i64 partial(i64 column, i64 tile, bool begins) const {
    return ((column * s.tiles + tile) * 2 + (begins ? 1 : 0)) * s.row;
  }
};

class SegmentWorker {
 public:
  SegmentWorker(Shared* shared, const Frame& frame, Carver& carver)
      : shared_(*shared),
        s_(shared_.s),
        frame_(frame),
        folder_(s_, frame, shared_.segments, carver),
        states_(folder_.states()),
        writer_(s_.code, frame, carver),
        counts_(carver.take<i64>(s_.code.tile_states() + s_.piece)) {}

  void reduce_tile(i64 column, i64 tile) {
    start(column);
    const i64 first = shared_.first_in(tile);
    const i64 end = shared_.first_in(tile + 1);
    if (s_.combines) states_.clear(0, held_ = 1);
    const math::Indices offsets = shared_.segments.offsets;
    i64 begin = offsets[first];
    if (first > 0)
      take(first - 1, {offsets[first - 1], begin}, tile,
           tile - shared_.place_of(first - 1) / s_.unit);
    for (i64 segment = first; segment < end; ++segment) {
      const i64 next = offsets[segment + 1];
      take(segment, {std::exchange(begin, next), next}, tile, 0);
    }
    flush();
    if (s_.combines) shared_.partials.copy_from(states_, {0}, {shared_.partial(0, tile, false)}, 1);
  }

  /// Merges the units of a long segment; or, of arrays that combine, the totals of all the tiles.
  void merge_units(i64 column, i64 segment) {
    start(column);
    const math::Indices& offsets = shared_.segments.offsets;
    const i64 length = s_.combines ? s_.layout.count : offsets[segment + 1] - offsets[segment];
    const i64 first_tile = s_.combines ? 0 : shared_.place_of(segment) / s_.unit;
    const i64 units = s_.combines ? s_.tiles : ceil_div(length, s_.unit);
    const i64 lanes = s_.combines ? 1 : s_.trees.of(length).lanes;
    const i64 row = lanes * width_;
    const auto fetch = [&](i64 state, i64 unit) {
      states_.copy_from(shared_.partials,
                        {shared_.partial(column, first_tile + unit, unit == 0 && !s_.combines)},
                        {state}, row);
    };
    states_.merge_batches(0, row, units, 1, [&](i64 state, i64 unit, i64 count) {
      fetch(state, unit);
      for (i64 i = 1; i < count; ++i) {  // Those of a running reducer come all at once.
        fetch(state + row, unit + i);
        states_.merge_rows(state, 2, row);
      }
    });
    states_.merge_rows(0, lanes, width_);
    std::fill_n(counts_, width_, length);
    deliver(segment, 1);
  }

 private:
  void start(i64 column) {
    column_ = column;
    width_ = folder_.start(column);
    pitch_ = s_.defers_lanes ? s_.row : width_;
    held_ = 0;
  }

  /// One unit of a segment, if it has so many.
  [[gnu::always_inline]] void take(i64 segment, std::array<i64, 2> bounds, i64 tile, i64 unit) {
    const Segments& segments = shared_.segments;
    const i64 length = bounds[1] - bounds[0];
    const bool skipped =
        (segments.table != nullptr &&
         segments.table[segment].address == math::TableEntry::kSkipped) ||
        (shared_.only != nullptr && !s_.combines && !shared_.only->contains(segment));
    const bool is_long = length > s_.unit && !s_.combines;
    if (skipped || is_long || (held_ + 1) * pitch_ > s_.code.tile_states()) flush();
    if (skipped || (unit != 0 && unit * s_.unit >= length)) return;

    const math::SegmentTree tree = s_.trees.of(length);
    const i64 state = held_ * pitch_;
    folder_.fold(segment, bounds, unit * s_.unit, std::min(s_.unit, length - unit * s_.unit), tree,
                 state);
    if (is_long) {
      shared_.partials.copy_from(states_, {0}, {shared_.partial(column_, tile, unit == 0)},
                                 tree.lanes * width_);
      const std::scoped_lock lock(shared_.mutex);
      if (unit == 0 && column_ == 0) shared_.long_segments.push_back(segment);
      return;
    }
    if (!s_.defers_lanes) states_.merge_rows(state, tree.lanes, width_);
    if (s_.counts_groups) std::fill_n(counts_ + held_ * width_, width_, length);
    if (held_++ == 0) first_held_ = segment;
    if (s_.pieces > 1) flush();  // The next segment's outputs do not follow these.
  }

  void flush() {
    if (s_.combines) return states_.merge_rows(0, std::exchange(held_, 1), 1);
    if (held_ == 0) return;
    if (s_.defers_lanes) states_.merge_neighbours(held_ * s_.row, s_.row);
    deliver(first_held_, std::exchange(held_, 0));
  }

  void deliver(i64 segment, i64 count) {
    const i64 width = s_.layout.line.extent;
    const i64 groups = s_.layout.group.extent;
    const i64 first =
        (column_ / s_.pieces * groups + segment) * width + column_ % s_.pieces * s_.piece;
    if (s_.gathers && s_.code.reducer.indexed) restore_indices(count * width_);
    const auto note = [&](i64 output) {
      const std::scoped_lock lock(shared_.mutex);
      shared_.undecided.insert(output / width % groups);
    };
    writer_.deliver({0, 0, 0, 0, first, count * width_}, states_, std::cref(note), counts_);
  }

  /// From places in the order to places along the axis. An index ends every state that has one.
  void restore_indices(i64 count) const {
    const Member last = s_.code.loops.members.back();
    for (i64 i = 0; i < count; ++i) {
      i64& index = *reinterpret_cast<i64*>(states_.at(0, last, i) + last.size - sizeof(i64));
      if (index >= 0)
        index = shared_.segments.order[index - frame_.first_index] + frame_.first_index;
    }
  }

  Shared& shared_;
  const SegmentSchedule& s_;
  const Frame& frame_;
  SegmentFolder folder_;
  States states_;
  Writer writer_;
  i64* counts_;
  i64 column_ = 0;
  i64 width_ = 0;
  i64 pitch_ = 0;  ///< From the states of one segment that is held to those of the next.
  i64 held_ = 0;   ///< Consecutive segments that wait to be finished together.
  i64 first_held_ = 0;
};

}  // namespace

std::set<i64> run_segments(const SegmentSchedule& s, const Frame& frame, const Segments& segments,
                           const std::set<i64>* only) {
  const i64 columns = s.columns();
  const i64 partials = s.combines || s.layout.count > s.unit ? 2 * columns * s.tiles * s.row : 0;
  Carver measure;
  States(s.code, partials, measure);
  const auto memory = std::make_unique_for_overwrite<char[]>(measure.used());
  Carver carver(memory.get());
  Shared shared{s, segments, only, States(s.code, partials, carver)};

  const i64 threads = threads_for(static_cast<double>(s.layout.count + s.size * kSegmentWeight) *
                                  static_cast<double>(s.layout.outputs) * s.layout.element_size);
  for_each_task<SegmentWorker>(
      &shared, frame, threads, columns * s.tiles,
      [&](SegmentWorker& worker, i64 task) { worker.reduce_tile(task % columns, task / columns); });
  if (s.combines) shared.long_segments.assign(1, 0);
  if (!shared.long_segments.empty()) {
    for_each_task<SegmentWorker>(
        &shared, frame, threads, columns * std::ssize(shared.long_segments),
        [&](SegmentWorker& worker, i64 task) {
          worker.merge_units(task % columns, shared.long_segments[task / columns]);
        });
  }
  return std::move(shared.undecided);
}

}  // namespace tenfold::cpu
