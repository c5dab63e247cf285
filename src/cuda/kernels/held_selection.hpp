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
  using Staged = StagedLines<P, Key>;
  static constexpr int kEach = P::kEach;

 public:
  TENFOLD_INLINE explicit HeldSelector(const Lines<P>& lines) : lines_(lines) {
    Staged(lines).fill([](Value x, bool keep)
                           TENFOLD_LAMBDA { return keep ? Order::of(x) : Key{0}; });
    barrier();
    const auto steps = static_cast<int>(lines.g.steps);
    const int count = lines.has(Lines<P>::own()) ? steps - static_cast<int>(first_step()) : 0;
    TENFOLD_UNROLL
    for (int i = 0; i < kEach; ++i) keys_[i] = i < count ? Staged::own()[i] : 0;
  }

  TENFOLD_INLINE void find_quantiles() {
    auto present = static_cast<u32>(lines_.g.steps);
    u32 numbers = present;
    if constexpr (Real<Value>) {
      if constexpr (P::kMasked) present = crew_.count_from(keys_, Key{1});
      numbers = crew_.count_from(keys_, QuantileKeys<Value>::least_number());
    }
    TENFOLD_NO_UNROLL
    for (u32 quantile = 0; quantile < lines_.g.results; ++quantile) {
      const Place place = lines_.place(quantile, present);
      const auto rank = static_cast<u32>(place.rank);
      const Cut<Key> cut = crew_.cut(keys_, rank, rank);
      // The last key within the cut, and the first outside it: those below the cut wrap around.
      Span<Key> span{~Key{0}, 0, 0};
      TENFOLD_UNROLL
      for (int i = 0; i < kEach; ++i)
        span = Span<Key>::merge(span, {keys_[i] - cut.least, keys_[i] - cut.least, 0});
      Pair<Key> around{
          cut.least + crew_.reduce(span.low, [](Key a, Key b) { return lesser(a, b); }),
          cut.least + crew_.reduce(span.high, [](Key a, Key b) { return larger(a, b); })};
      if (cut.count > rank) around.second = around.first;
      if (Lines<P>::member() == 0 && lines_.has(Lines<P>::own())) {
        Order::store_quantile(lines_, Lines<P>::own(), quantile, around, place.weight,
                              present != 0 && numbers == present);
      }
    }
  }

  TENFOLD_INLINE void find_top() {
    const auto k = static_cast<u32>(lines_.g.results);
    const Key least = crew_.cut(keys_, k, k).least;
    u32 above = 0;  // A bit for each key.
    u32 tied = 0;
    TENFOLD_UNROLL
    for (int i = 0; i < kEach; ++i) {
      if (keys_[i] > least) above |= 1U << i;
      if (keys_[i] == least) tied |= 1U << i;
    }
    const auto [before, all] = crew_.scan(count_bits(above) | count_bits(tied) << 16);
    const u32 ties = k - (all & 0xffff);
    u32 place = (before & 0xffff) + lesser(before >> 16, ties);
    u32 chosen = above;
    TENFOLD_NO_UNROLL
    for (u32 tie = before >> 16; tie < ties && tied != 0; ++tie, tied &= tied - 1)
      chosen |= tied & -tied;

    auto* const entries =
        crew_memory<typename Order::Entry>(Staged::kBytes) +
        Lines<P>::own() * padded((k + kSortedEach - 1) / kSortedEach * kSortedEach);
    TENFOLD_NO_UNROLL
    for (; chosen != 0; chosen &= chosen - 1) {
      const u32 i = log2_of(chosen & -chosen);
      entries[padded(place++)] = {Staged::own()[i], first_step() + i};
    }
    barrier();
    P::kSorted ? Order::sort_and_store(lines_, entries, k) : Order::store(lines_, entries);
  }

 private:
  TENFOLD_INLINE static u32 first_step() { return Lines<P>::member() * kEach; }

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
