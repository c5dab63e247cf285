// Top-k of a long line in one read. The best k elements lie in the k leaves whose own best are
// best, so the line is read only for those, at a speed that no order of the data changes. Then the
// chosen leaves are read again. Where blocks share a line, the last of each few merges their
// leaves.
#pragma once

#include "cuda/kernels/shortlist.hpp"

namespace tenfold::kernels {

template <class P>
class StreamedSelector {
  using Order = Ranking<P>;
  using Value = typename Order::Value;
  using Key = typename Order::Key;
  using Index = typename P::Index;
  /// That of a leaf has the key of its best element, and the index of its first.
  using Entry = typename Order::Entry;
  /// Single entries or elements that a thread loads at once.
  static constexpr int kSingles = P::kEach / 2;

 public:
  TENFOLD_INLINE explicit StreamedSelector(const Lines<P>& lines)
      : lines_(lines), list_{{0, steps() - 1}, steps(), static_cast<u32>(lines.g.results)} {}

  TENFOLD_INLINE void run() {
    list_.restart();
    read_leaves();
    list_.cut_back(list_.most());
    if (P::kSplits && !merge_chunks()) return;
    if constexpr (P::kLeaf > 1) read_chosen_leaves();
    list_.cut_back(P::kSorted && Order::are_few(list_.most()) ? list_.most() : list_.k);
    Order::sort_and_store(lines_, list_.waiting(), list_.count);
  }

 private:
  [[nodiscard]] TENFOLD_INLINE Index steps() const { return static_cast<Index>(lines_.g.steps); }

  TENFOLD_INLINE void read_leaves() {
    const auto& call = lines_.call;
    const auto chunk = static_cast<Index>(lines_.g.chunk);
    const Index begin = lines_.chunk * chunk;
    const Index count = lesser(static_cast<Index>(call.geometry.leaves) - begin, chunk);
    list_.template fill<P::kBatch>(count, [&](Index item) TENFOLD_LAMBDA {
      RunLeaf<P> leaves[P::kBatch];
      TENFOLD_UNROLL
      for (int i = 0; i < P::kBatch; ++i) {
        const Index own = item + i * kThreads;
        leaves[i].locate(call, lines_.start(0), begin + own, own < count);
        leaves[i].fetch(call);
      }
      TENFOLD_UNROLL
      for (int i = 0; i < P::kBatch; ++i) {
        RunLeaf<P>& leaf = leaves[i];
        const bool any_short = any_lane(leaf.is_short());
        if (leaf.count == 0) continue;
        leaf.packs.settle(call, leaf.cursor, leaf.clipped);
        const Value best = any_short ? best_of(leaf, leaf.count) : best_of(leaf, P::kLeaf);
        list_.offer({Order::of(best), (begin + item + i * kThreads) * P::kLeaf});
      }
    });
  }
  [[nodiscard]] TENFOLD_INLINE Value best_of(const RunLeaf<P>& leaf, int count) const {
    Value best = leaf.packs.map(lines_.call, 0).values[0];
    TENFOLD_UNROLL
    for (int i = 1; i < P::kLeaf; ++i) {
      const Value x = i < count ? leaf.packs.map(lines_.call, i).values[0] : best;
      best = P::kLargest ? extreme<true>(best, x) : (x < best) | (best != best) ? x : best;
    }
    return best;
  }

  /// The bar stays: each leaf that it admits has an element that it admits.
  TENFOLD_INLINE void read_chosen_leaves() {
    auto* const chosen = reinterpret_cast<Index*>(list_.end());
    const u32 leaves = list_.count;
    for (u32 i = thread_index(); i < leaves; i += kThreads)
      chosen[i] = list_.waiting()[padded(i)].index;
    list_.bar.index = lesser<Index>(list_.bar.index | (P::kLeaf - 1), steps() - 1);
    list_.restart();
    offer_loaded(leaves * P::kLeaf, [&](u32 item) TENFOLD_LAMBDA {
      const Index step = chosen[item / P::kLeaf] + item % P::kLeaf;
      Cursor<P> cursor = lines_.start(0);
      cursor.move_along_run(lines_.call, lesser(step, steps() - 1));
      const Key key = Order::of(RunLeaf<P>::Elements::map_at(lines_.call, cursor).values[0]);
      return step < steps() ? Entry{key, step} : Order::none();
    });
  }
  template <class Load>
  TENFOLD_INLINE void offer_loaded(u32 items, Load load) {
    list_.template fill<kSingles>(items, [&](u32 item) TENFOLD_LAMBDA {
      Entry entries[kSingles];
      TENFOLD_UNROLL
      for (u32 i = 0; i < kSingles; ++i) entries[i] = load(lesser(item + i * kThreads, items - 1));
      TENFOLD_UNROLL
      for (u32 i = 0; i < kSingles; ++i) {
        if (item + i * kThreads < items) list_.offer(entries[i]);
      }
    });
  }

  /// The last of each group of blocks to arrive merges their entries, level by level. Returns true
  /// in the one block that ends up with those of the whole line.
  TENFOLD_INLINE bool merge_chunks() {
    const u32 chunks = lines_.g.chunks;
    const u32 most = list_.most();
    const u32 fan = 1U << log2_of(list_.kRoom / most);
    Entry* const all = static_cast<Entry*>(lines_.g.entries) + u64{lines_.first} * chunks * most;
    u32 own = lines_.chunk;
    TENFOLD_NO_UNROLL
    for (u32 apart = 1; apart < chunks; apart *= fan) {
      const u32 first = own & ~(apart * fan - 1);
      const u32 members = lesser(fan, (chunks - first + apart - 1) / apart);
      if (members == 1) continue;
      for (u32 i = thread_index(); i < most; i += kThreads)
        all[own * most + i] = i < list_.count ? list_.waiting()[padded(i)] : Order::none();
      // No other group has the same second member.
      if (!arrives_last(lines_.call.tickets + (lines_.first * chunks + first + apart), members))
        return false;
      own = first;
      list_.restart();
      offer_loaded(members * most, [&](u32 item) TENFOLD_LAMBDA {
        return load_entry(all + ((first + item / most * apart) * most + item % most));
      });
      list_.cut_back(most);
    }
    return true;
  }
  TENFOLD_INLINE static Entry load_entry(const Entry* entry) {
    Array<u64, sizeof(Entry) / 8> words;
    TENFOLD_UNROLL
    for (u32 i = 0; i < sizeof(Entry) / 8; ++i)
      words[i] = load_fresh(reinterpret_cast<const u64*>(entry) + i);
    return bit_cast<Entry>(words);
  }

  const Lines<P>& lines_;
  Shortlist<P> list_;
};

template <class P>
TENFOLD_INLINE void select_streamed(const typename P::Call& call) {
  const Lines<P> lines(call, block_index());
  await_turn();
  StreamedSelector<P>(lines).run();
}

}  // namespace tenfold::kernels
