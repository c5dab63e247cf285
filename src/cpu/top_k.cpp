// Top-k in one read. A running threshold rejects most keys, and the rest wait in index order.
#include "cpu/order.hpp"
#include "cpu/selection.hpp"
#include "math/order.hpp"

namespace tenfold::cpu {
namespace {

/// Candidates beyond twice k that wait, before they are cut back to k.
constexpr i64 kWaiting = 64;

/// The candidates of one line, in the order of their indices.
template <class Key>
class Best {
 public:
  Best(const KeyLoops<Key>& loops, i64 k) : loops_(&loops), k_(k) {}

  [[nodiscard]] const Key* keys() const { return keys_.data(); }
  [[nodiscard]] const i64* indices() const { return indices_.data(); }
  void clear() { count_ = least_ = 0; }

  /// `spare` is for its own use.
  void take(const Key* keys, i64 count, i64 first_index, std::vector<Key>& spare) {
    if (count_ == 0 && count >= 2 * k_) least_ = kth(keys, count, spare);
    make_room(count);
    count_ += loops_->collect(keys, count, first_index, least_, &keys_[count_], &indices_[count_]);
    if (count_ >= 2 * k_ + kWaiting) cut(spare);
  }
  /// Those of later indices.
  void take(const Best& later) {
    make_room(later.count_);
    std::copy_n(later.keys(), later.count_, &keys_[count_]);
    std::copy_n(later.indices(), later.count_, &indices_[count_]);
    count_ += later.count_;
  }

  /// Keeps k. Any later key that ties with the last of them would lose.
  void cut(std::vector<Key>& spare) {
    if (count_ <= k_) return;
    const Key last = kth(keys(), count_, spare);
    const bool is_top = last == ~Key{0};
    least_ = is_top ? last : last + 1;
    i64 ties = k_ - (is_top ? 0 : loops_->count_from(keys(), count_, least_));
    i64 kept = 0;
    for (i64 i = 0; i < count_; ++i) {
      const Key key = keys_[kept] = keys_[i];
      indices_[kept] = indices_[i];
      ties -= key == last ? 1 : 0;
      kept += (key > last) | ((key == last) & (ties >= 0)) ? 1 : 0;
    }
    count_ = kept;
  }

  void sort(std::vector<std::pair<Key, i64>>& pairs) {
    pairs.clear();
    for (i64 i = 0; i < count_; ++i) pairs.emplace_back(~keys_[i], indices_[i]);
    std::ranges::sort(pairs);
    for (i64 i = 0; i < count_; ++i) {
      keys_[i] = ~pairs[i].first;
      indices_[i] = pairs[i].second;
    }
  }

 private:
  void make_room(i64 more) {
    if (std::ssize(keys_) >= count_ + more + kSpareKeys) return;
    keys_.resize(count_ + more + kSpareKeys);
    indices_.resize(keys_.size());
  }
  Key kth(const Key* keys, i64 count, std::vector<Key>& spare) const {
    spare.resize(std::max<i64>(std::ssize(spare), 2 * count + kSpareKeys));
    std::copy_n(keys, count, spare.data());
    Key found;
    find_ranks(*loops_, spare.data(), &spare[count], count, std::array{k_ - 1}, &found);
    return found;
  }

  const KeyLoops<Key>* loops_;
  i64 k_;
  std::vector<Key> keys_;
  std::vector<i64> indices_;
  i64 count_ = 0;
  Key least_ = 0;
};

template <class T>
class TopExecutor final : public LineExecutor {
  using Key = math::Bits<T>;
  /// Steps of a tile of columns that are read at once.
  static constexpr i64 kColumnSpan = 1024;

 public:
  TopExecutor(const Request& request, const Program& program)
      : LineExecutor(request, program),
        loops_(key_loops<Key>(value_type(), ordering_.largest)),
        span_(std::min(layout_.count, across_ ? kColumnSpan : kLineBlock)) {
    piece_ = lines_for_keys(layout_, across_, span_);
  }

  void run(const Bindings& bindings) const override {
    if (ordering_.k == 0) return;
    const Frame frame = frame_of(bindings);
    const i64 workers = threads();
    const i64 steps = chunk(workers, 2 * ordering_.k);
    const i64 chunks = ceil_div(layout_.count, steps);
    std::vector<std::vector<Best<Key>>> parts(chunks > 1 ? tiles() * chunks : 0);
    share_out(workers, tiles() * chunks, [&](auto take_all) {
      Worker worker(*this, frame);
      take_all([&](i64 task) {
        const i64 first = task % chunks * steps;
        worker.search(task / chunks, first, std::min(first + steps, layout_.count));
        chunks > 1 ? void(parts[task] = std::move(worker.best)) : worker.store();
      });
    });
    if (chunks == 1) return;
    share_out(workers, tiles(), [&](auto take_all) {
      Worker worker(*this, frame);
      take_all([&](i64 tile) {
        worker.search(tile, 0, 0);
        for (const auto& part : std::span(parts).subspan(tile * chunks, chunks)) {
          for (i64 line = 0; line < worker.tile.lines(); ++line) worker.best[line].take(part[line]);
        }
        worker.store();
      });
    });
  }

 private:
  struct Worker {
    const TopExecutor& plan;
    KeyTile<Key> tile;
    std::vector<Best<Key>> best{};
    std::vector<Key> spare{};
    std::vector<std::pair<Key, i64>> pairs{};
    std::vector<T> values{};
    std::vector<i64> indices{};

    Worker(const TopExecutor& plan, const Frame& frame)
        : plan(plan), tile(plan, frame, plan.loops_, plan.piece_, plan.span_) {}

    void search(i64 index, i64 first, i64 end) {
      tile.locate(index);
      best.resize(plan.piece_, {plan.loops_, plan.ordering_.k});
      for (Best<Key>& each : best) each.clear();
      for (; first < end; first += plan.span_) {
        const i64 steps = std::min(plan.span_, end - first);
        tile.read(first, steps);
        for (i64 line = 0; line < tile.lines(); ++line)
          best[line].take(tile.keys(line), steps, first, spare);
      }
      for (Best<Key>& each : best) each.cut(spare);
    }

    void store() {
      const i64 lines = tile.lines();
      for (Best<Key>& each : std::span(best).first(lines)) {
        each.cut(spare);
        if (plan.ordering_.sorted) each.sort(pairs);
      }
      for (i64 first = 0; first < plan.ordering_.k; first += kLineBlock / lines) {
        const i64 count = std::min(kLineBlock / lines, plan.ordering_.k - first);
        values.resize(lines * count);
        indices.resize(lines * count);
        for (i64 line = 0; line < lines; ++line) {
          for (i64 i = 0; i < count; ++i) {
            const i64 to = plan.across_ ? i * lines + line : line * count + i;
            indices[to] = best[line].indices()[first + i];
            values[to] = value_of(best[line].keys()[first + i], line, indices[to]);
          }
        }
        tile.store(first, count,
                   std::array{reinterpret_cast<const char*>(values.data()),
                              reinterpret_cast<const char*>(indices.data())});
      }
    }

    /// A zero is read again for its sign.
    T value_of(Key key, i64 line, i64 index) {
      const T value = plan.ordering_.largest ? math::Keys<T, true>::value(key)
                                             : math::Keys<T, false>::value(key);
      if (!math::Real<T> || value != 0) return value;
      return *reinterpret_cast<const T*>(tile.load_one(line, index));
    }
  };

  KeyLoops<Key> loops_;
  i64 span_;
};

}  // namespace

std::unique_ptr<const Executor> make_top_k(const Request& request, const Program& program) {
  return make_selector<TopExecutor>(request, program);
}

}  // namespace tenfold::cpu
