// The entries that may be among a line's best k. What passes a running bar waits in shared memory;
// when that is half full it is cut back, which raises the bar. The order in which entries wait is
// left to chance, and decides nothing.
#pragma once

#include "cuda/kernels/crew.hpp"
#include "cuda/kernels/ranking.hpp"

namespace tenfold::kernels {

/// Every thread of the block has one, and makes the same calls but for `offer`.
template <class P>
struct Shortlist {
  using Order = Ranking<P>;
  using Key = typename Order::Key;
  using Index = typename P::Index;
  using Entry = typename Order::Entry;
  /// Entries that can wait. Half of them are room enough for k.
  static constexpr u32 kRoom = P::kEach * kThreads;

  Entry bar;  ///< The last entry that is admitted. The line has at least k that are.
  Index steps;
  u32 k;
  u32 count = 0;

  TENFOLD_INLINE static Entry* waiting() { return crew_memory<Entry>(16); }
  TENFOLD_INLINE static Entry* end() { return waiting() + padded(kRoom); }
  [[nodiscard]] TENFOLD_INLINE u32 most() const { return survivors(k, kRoom); }

  /// Drops the waiting entries, and keeps the bar.
  TENFOLD_INLINE void restart() {
    if (thread_index() == 0) *counter() = 0;
    count = 0;
    barrier();
  }

  /// Has `take(item)` offer `kCount` items, which are `kThreads` apart, until all have had a turn.
  /// Warps meet only when the room might have run out.
  template <int kCount, class Take>
  TENFOLD_INLINE void fill(Index items, Take take) {
    TENFOLD_NO_UNROLL
    for (Index first = 0; first < items;) {
      if (count > kRoom / 2) cut_back(most());
      const Index end = lesser<Index>(first + kRoom - count - kCount * kThreads + 1, items);
      TENFOLD_NO_UNROLL
      for (; first < end; first += kCount * kThreads) take(first + thread_index());
      recount();
    }
  }
  TENFOLD_INLINE void offer(Entry entry) const {
    if (admits(entry)) waiting()[padded(fetch_add_shared(counter(), 1))] = entry;
  }

  /// Leaves at most `most` entries waiting.
  TENFOLD_INLINE void cut_back(u32 most) {
    if (count > most) *this = after_cut(*this, most);
  }

 private:
  TENFOLD_INLINE static u32* counter() { return crew_memory<u32>(); }
  [[nodiscard]] TENFOLD_INLINE bool admits(Entry entry) const {
    return (entry.key > bar.key) | ((entry.key == bar.key) & (entry.index <= bar.index));
  }
  TENFOLD_INLINE void recount() {
    barrier();
    count = *counter();
    barrier();
  }
  /// One of this thread's share of the room.
  [[nodiscard]] TENFOLD_INLINE Entry own(u32 i) const {
    const Entry* const entry = waiting() + padded(thread_index()) + i * padded(kThreads);
    return i * kThreads + thread_index() < count ? *entry : Order::none();
  }

  TENFOLD_OUT_OF_LINE static Shortlist after_cut(Shortlist list, u32 most) {
    if (const Entry bar = list.bar_for(most); list.admits(bar)) list.bar = bar;
    Entry entries[P::kEach];
    TENFOLD_UNROLL
    for (u32 i = 0; i < P::kEach; ++i) entries[i] = list.own(i);
    list.restart();
    TENFOLD_UNROLL
    for (const Entry entry : entries) list.offer(entry);
    list.recount();
    return list;
  }

  [[nodiscard]] TENFOLD_INLINE Entry bar_for(u32 most) const {
    Crew<kThreads> crew;
    Key keys[P::kEach];
    TENFOLD_UNROLL
    for (u32 i = 0; i < P::kEach; ++i) keys[i] = own(i).key;
    const Cut<Key> cut = crew.cut(keys, k, most, bar.key);
    if (cut.count <= most) return {cut.least, steps - 1};
    // The ties are cut in the same way, by their distance from the end.
    const u32 above = cut.least == ~Key{0} ? 0 : crew.count_from(keys, cut.least + 1);
    Index leads[P::kEach];
    TENFOLD_UNROLL
    for (u32 i = 0; i < P::kEach; ++i)
      leads[i] = keys[i] == cut.least ? steps - lesser(own(i).index, steps) : 0;
    return {cut.least, steps - crew.cut(leads, k - above, most - above).least};
  }
};

}  // namespace tenfold::kernels
