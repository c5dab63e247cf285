// Quantiles. A thread holds the keys of a line, or else all the threads narrow its buckets.
#include <mutex>

#include "cpu/buckets.hpp"
#include "cpu/order.hpp"
#include "cpu/selection.hpp"
#include "math/order.hpp"

namespace tenfold::cpu {
namespace {

/// The keys of a line that are held, or gathered; and the same where threads would otherwise idle.
constexpr i64 kMostHeld = 4 << 20;
constexpr i64 kMostHeldAlone = 128 << 10;
/// Lines that are too few to be shared among the threads of most machines.
constexpr i64 kFewLines = 16;
/// One thread searches what is gathered, so that is at most this share of a line.
constexpr int kRoomShare = 8;
/// With more, the passes would cost more than to hold any line.
constexpr std::size_t kMostBucketQuantiles = 128;

template <class T>
class QuantileExecutor final : public LineExecutor {
  using Key = math::Bits<T>;

 public:
  QuantileExecutor(const Request& request, const Program& program)
      : LineExecutor(request, program), loops_(key_loops<Key>(value_type(), false)) {
    const i64 most = splits_ > 1                   ? layout_.count / splits_
                     : layout_.outputs < kFewLines ? kMostHeldAlone
                                                   : kMostHeld;
    holds_ = layout_.count <= most || ordering_.q.size() > kMostBucketQuantiles;
    across_ &= holds_;
    if (holds_) piece_ = lines_for_keys(layout_, across_, std::max(layout_.count, layout_.results));
  }

  void run(const Bindings& bindings) const override {
    if (ordering_.q.empty()) return;
    const Frame frame = frame_of(bindings);
    if (!holds_) {
      for (i64 line = 0; line < tiles(); ++line) narrow_line(frame, line);
      return;
    }
    share_out(threads(), tiles(), [&](auto take_all) {
      KeyTile<Key> tile(*this, frame, loops_, piece_, layout_.count);
      const auto spare = room_for_keys<Key>(layout_.count);
      Answers answers(*this);
      take_all([&](i64 index) {
        tile.locate(index);
        tile.read(0, layout_.count);
        for (i64 line = 0; line < tile.lines(); ++line) {
          if (answers.ask(census_of(tile.keys(line), layout_.count)))
            find_ranks(loops_, tile.keys(line), spare.get(), layout_.count, answers.ranks,
                       answers.found.data());
          answers.keep(line, tile.lines());
        }
        answers.store(tile);
      });
    });
  }

 private:
  /// The keys that are not left out, and those of them that are not NaN.
  struct Census {
    i64 present = 0;
    i64 numbers = 0;
  };
  [[nodiscard]] Census census_of(const Key* keys, i64 count) const {
    if constexpr (!math::Real<T>) return {count, count};
    const i64 numbers = loops_.count_from(keys, count, math::QuantileKeys<T>::least_number());
    return {numbers == count ? count : loops_.count_from(keys, count, 1), numbers};
  }

  /// The ranks that a line's quantiles need, and a tile's results.
  class Answers {
   public:
    std::vector<i64> ranks;
    std::vector<Key> found;

    explicit Answers(const QuantileExecutor& plan)
        : plan_(plan),
          whole_(!is_inexact(plan.phase_.targets[0].dtype)),
          reals_(whole_ ? 0 : plan.piece_ * plan.layout_.results),
          integers_(whole_ ? plan.piece_ * plan.layout_.results : 0) {}

    /// Returns whether the line has quantiles other than NaN.
    bool ask(Census census) {
      defined_ = census.present != 0 && census.numbers == census.present;
      if (std::exchange(count_, census.present) == census.present) return defined_;
      places_.clear();
      ranks.clear();
      for (const double q : plan_.ordering_.q) {
        const auto method = static_cast<math::Method>(plan_.ordering_.method);
        const math::Place place = places_.emplace_back(math::Place::of(q, count_, method));
        ranks.push_back(static_cast<i64>(place.rank) - 1);
        if (place.weight != 0) ranks.push_back(static_cast<i64>(place.rank));
      }
      std::ranges::sort(ranks);
      ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
      found.resize(ranks.size() + 1);
      return defined_;
    }

    void keep(i64 line, i64 lines) {
      for (i64 i = 0; i < std::ssize(places_); ++i) {
        const auto [rank, weight] = places_[i];
        const auto at = std::ranges::lower_bound(ranks, static_cast<i64>(rank) - 1) - ranks.begin();
        const math::Pair<Key> keys{found[at], found[at + 1]};
        const i64 to = plan_.across_ ? i * lines + line : line * std::ssize(places_) + i;
        if (whole_) integers_[to] = math::quantile_of<T, T>(keys, weight, defined_);
        if (!whole_) reals_[to] = math::quantile_of<double, T>(keys, weight, defined_);
      }
    }

    /// Where a tile's results fill several blocks, each is a stretch of them.
    void store(LineTile& tile) const {
      const i64 most = kLineBlock / tile.lines();
      for (i64 first = 0; first < plan_.layout_.results; first += most) {
        const i64 at = first * tile.lines();
        const char* const results = whole_ ? reinterpret_cast<const char*>(&integers_[at])
                                           : reinterpret_cast<const char*>(&reals_[at]);
        tile.store(first, std::min(most, plan_.layout_.results - first), {&results, 1});
      }
    }

   private:
    const QuantileExecutor& plan_;
    bool whole_;
    std::vector<double> reals_;
    std::vector<T> integers_;
    std::vector<math::Place> places_;
    i64 count_ = -1;
    bool defined_ = false;
  };

  void narrow_line(const Frame& frame, i64 line) const {
    const i64 count = layout_.count;
    Buckets<Key> buckets(loops_, count, std::min(kMostHeld, count / std::max(splits_, kRoomShare)));
    Answers answers(*this);
    Census census;
    std::mutex mutex;
    for (bool counts = true; !buckets.is_done(); counts = false) {
      share_out(threads(), ceil_div(count, kLineBlock), [&](auto take_all) {
        KeyTile<Key> tile(*this, frame, loops_, 1, kLineBlock);
        tile.locate(line);
        typename Buckets<Key>::Tally tally(buckets);
        Census own;
        take_all([&](i64 block) {
          const i64 steps = std::min(kLineBlock, count - block * kLineBlock);
          tile.read(block * kLineBlock, steps);
          tally.add(tile.keys(0), steps);
          const Census more = counts ? census_of(tile.keys(0), steps) : Census{};
          own = {own.present + more.present, own.numbers + more.numbers};
        });
        const std::scoped_lock lock(mutex);
        buckets.merge(tally);
        census = {census.present + own.present, census.numbers + own.numbers};
      });
      if (!answers.ask(census)) break;
      buckets.narrow(answers.ranks, answers.found.data());
    }
    LineTile tile(*this, frame);
    tile.locate(line);
    answers.keep(0, 1);
    answers.store(tile);
  }

  KeyLoops<Key> loops_;
  bool holds_;
};

}  // namespace

std::unique_ptr<const Executor> make_quantiles(const Request& request, const Program& program) {
  return make_selector<QuantileExecutor>(request, program);
}

}  // namespace tenfold::cpu
