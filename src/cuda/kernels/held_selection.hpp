// Selection from lines whose keys fit in a crew's registers.
#pragma once

#include "cuda/kernels/crew.hpp"
#include "cuda/kernels/ranking.hpp"
#include "cuda/kernels/staged_lines.hpp"

namespace tenfold::kernels {

template <class P>
class HeldSelector {
  using Order = Ranking<P>;
  using Value = typename Order::Value;
  using Key = typename Order::Key;
  static constexpr int kEach = P::kEach;

 public:
  TENFOLD_INLINE explicit HeldSelector(const Lines<P>& lines) : lines_(lines) {
    const StagedLines<P, Key> tile(lines);
    tile.fill([](Value x, bool keep) TENFOLD_LAMBDA { return keep ? Order::of(x) : Key{0}; });
    barrier();
    const auto steps = static_cast<int>(lines.g.steps);
    const int count = lines.has(Lines<P>::own()) ? steps - static_cast<int>(first_step()) : 0;
    TENFOLD_UNROLL
    for (int i = 0; i < kEach; ++i) keys_[i] = i < count ? tile.own()[i] : 0;
  }

  TENFOLD_INLINE void find_quantiles() {
    auto present = static_cast<u32>(lines_.g.steps);
    u32 numbers = present;
    if constexpr (Real<Value>) {
      if constexpr (P::kMasked) present = crew_.template count_from<kEach>(Key{1}, keys());
      numbers = crew_.template count_from<kEach>(QuantileKeys<Value>::least_number(), keys());
    }
    TENFOLD_NO_UNROLL
    for (u32 quantile = 0; quantile < lines_.g.results; ++quantile) {
      const Place place = lines_.place(quantile, present);
      const auto rank = static_cast<u32>(place.rank);
      const Cut<Key> cut = crew_.template cut<kEach>(keys(), rank, rank);
      Pair<Key> around{~Key{0}, 0};  // The last key within the cut, and the first outside it.
      TENFOLD_UNROLL
      for (const Key key : keys_) {
        around = {key >= cut.least ? lesser(around.first, key) : around.first,
                  key < cut.least ? larger(around.second, key) : around.second};
      }
      around.first = crew_.reduce(around.first, [](Key a, Key b) { return lesser(a, b); });
      around.second = crew_.reduce(around.second, [](Key a, Key b) { return larger(a, b); });
      if (cut.count > rank) around.second = around.first;
      if (Lines<P>::member() == 0 && lines_.has(Lines<P>::own())) {
        Order::store_quantile(lines_, Lines<P>::own(), quantile, around, place.weight,
                              present != 0 && numbers == present);
      }
    }
  }

  TENFOLD_INLINE void find_top() {
    const auto k = static_cast<u32>(lines_.g.results);
    const Key least = crew_.template cut<kEach>(keys(), k, k).least;
    u32 counts =
        0;  // Of the keys above the least, and in the upper half of those that tie with it.
    TENFOLD_UNROLL
    for (const Key key : keys_) counts += key > least ? 1 : key == least ? 1 << 16 : 0;
    const auto [before, all] = crew_.scan(counts);
    const u32 ties = k - (all & 0xffff);
    u32 place = (before & 0xffff) + lesser(before >> 16, ties);
    u32 ties_left = ties - lesser(before >> 16, ties);

    barrier();  // The entries take the tile's place.
    auto* const entries =
        crew_memory<typename Order::Entry>() +
        Lines<P>::own() * padded((k + kSortedEach - 1) / kSortedEach * kSortedEach);
    TENFOLD_UNROLL
    for (int i = 0; i < kEach; ++i) {
      const bool ties_in = (keys_[i] == least) & (ties_left != 0);
      ties_left -= ties_in ? 1 : 0;
      if ((keys_[i] > least) | ties_in) entries[padded(place++)] = {keys_[i], first_step() + i};
    }
    barrier();
    if constexpr (P::kSorted) Order::sort(entries, k);
    Order::store(lines_, entries);
  }

 private:
  TENFOLD_INLINE static u32 first_step() { return Lines<P>::member() * kEach; }
  [[nodiscard]] TENFOLD_INLINE auto keys() const {
    return [this](int i) TENFOLD_LAMBDA { return keys_[i]; };
  }

  const Lines<P>& lines_;
  Crew<P::kCrew> crew_;
  Key keys_[kEach];
};

template <class P>
TENFOLD_INLINE void select_held(const typename P::Call& call) {
  const Lines<P> lines(call, block_index());
  await_turn();
  HeldSelector<P> selector(lines);
  if constexpr (P::kQuantiles) {
    selector.find_quantiles();
  } else {
    selector.find_top();
  }
}

}  // namespace tenfold::kernels
