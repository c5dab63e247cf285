// A reduce phase: its tiles are folded and written, each by one thread or by several.
#include <bit>
#include <mutex>
#include <set>

#include "base/error.hpp"
#include "cpu/folder.hpp"
#include "cpu/pass.hpp"
#include "cpu/tasks.hpp"
#include "cpu/writer.hpp"

namespace tenfold::cpu {
namespace {

/// A share of a tile must outweigh merging its states, which one thread does at the end.
constexpr i64 kBytesPerTask = 1 << 20;
constexpr i64 kMaxPartialBytes = 8 << 20;

struct Worker {
  Folder folder;
  Writer writer;

  Worker(const Schedule& schedule, const Frame& frame, Carver& carver)
      : folder(schedule, frame, carver), writer(schedule, frame, carver) {}
};

class ReducePass final : public Pass {
 public:
  ReducePass(const Request& request, const Phase& phase, const Layout& layout)
      : schedule_(request, phase, layout, make_tree(phase, layout).trimmed()),
        forced_splits_(overrides().splits),
        partial_bytes_(static_cast<i64>(
            std::min<std::size_t>(kMaxPartialBytes, request.problem.options.workspace_limit))) {}

  void run(const Frame& frame, Turn& turn) const override {
    const bool repairs = schedule_.phase.repairs;
    const std::vector<i64> listed = std::exchange(turn.undecided, {});
    if (repairs && listed.empty()) return;
    std::mutex mutex;
    std::set<i64> undecided;
    run_tiles(
        frame, turn.alone, repairs ? std::ssize(listed) : schedule_.tiles,
        [&](i64 i) { return repairs ? listed[i] : i; },
        [&](i64 output) {
          const std::scoped_lock lock(mutex);
          undecided.insert(turn.next->reduction()->tile_of(output));
        });
    turn.undecided.assign(undecided.begin(), undecided.end());
  }

  [[nodiscard]] const Schedule* reduction() const override { return &schedule_; }

  [[nodiscard]] Family family() const override {
    const Schedule& s = schedule_;
    const bool rows = s.tree.line().empty() || s.tree.group() == std::ssize(s.reduced_positions);
    return s.across                                   ? Family::tiles
           : rows && s.tree.group() == s.tree.width() ? Family::rows
                                                      : Family::columns;
  }

  [[nodiscard]] std::string describe() const override {
    const Schedule& s = schedule_;
    return join(instruction_sets()[0], ", ", s.tiles, " tiles of ", s.lines_per_tile, " lines x ",
                s.piece, " positions, ", s.direct ? "read in place" : "mapped in blocks");
  }

 private:
  template <class TileAt, class Undecided>
  void run_tiles(const Frame& frame, bool alone, i64 tiles, TileAt tile_at,
                 const Undecided& on_undecided) const {
    const Schedule& s = schedule_;
    const std::function<void(i64)> undecided = std::cref(on_undecided);
    const i64 leaves = s.tree.leaves();
    const double bytes = static_cast<double>(tiles * s.tile_states()) *
                         static_cast<double>(volume(s.tree.steps())) * s.layout.element_size;
    const i64 threads = alone ? 1 : threads_for(bytes);

    // With few tiles, threads share each: every aligned power-of-two range of leaves is a subtree.
    const i64 room = partial_bytes_ / (tiles * s.tile_states() * s.phase.state_size());
    const auto tasks = static_cast<i64>(std::min<double>(
        kTasksPerThread, bytes / static_cast<double>(threads * kBytesPerTask) + 1));
    const i64 wanted = forced_splits_ != 0 ? forced_splits_
                       : threads == 1      ? 1
                                           : threads * tasks / tiles;
    // Rounded up, a slice could be all but the whole.
    const u64 even = wanted > 1 ? std::bit_floor<u64>(leaves / wanted) : std::bit_ceil<u64>(leaves);
    const auto slice = static_cast<i64>(
        std::max(even, std::bit_ceil<u64>(ceil_div(leaves, std::max<i64>(room, 1)))));
    const i64 splits = ceil_div(leaves, slice);
    if (splits <= 1) {
      return for_each_task<Worker>(s, frame, threads, tiles, [&](Worker& worker, i64 i) {
        const Tile tile = s.tile(tile_at(i));
        worker.folder.fold(tile, 0, leaves);
        worker.writer.write(tile, worker.folder.states(), undecided);
      });
    }

    const i64 per_tile = splits * s.tile_states();
    Carver measure;
    States(s, tiles * per_tile, measure);
    const auto memory = std::make_unique_for_overwrite<char[]>(measure.used());
    Carver carver(memory.get());
    const States partials(s, tiles * per_tile, carver);
    std::vector<std::atomic<i64>> finished(tiles);
    for_each_task<Worker>(s, frame, threads, tiles * splits, [&](Worker& worker, i64 task) {
      const i64 i = task % tiles;
      const i64 split = task / tiles;
      const Tile tile = s.tile(tile_at(i));
      const i64 count = tile.lines * tile.width;
      const States& states = worker.folder.states();
      worker.folder.fold(tile, split * slice, std::min(slice, leaves - split * slice));
      partials.copy_from(states, {0}, {i * per_tile + split * count}, count);
      if (++finished[i] < splits) return;
      partials.merge_rows(i * per_tile, splits, count);
      states.copy_from(partials, {i * per_tile}, {0}, count);
      worker.writer.write(tile, states, undecided);
    });
  }

  Schedule schedule_;
  int forced_splits_;
  i64 partial_bytes_;
};

}  // namespace

std::unique_ptr<const Pass> make_reduce_pass(const Request& request, const Phase& phase,
                                             const Layout& layout) {
  return std::make_unique<ReducePass>(request, phase, layout);
}

}  // namespace tenfold::cpu
