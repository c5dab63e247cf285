// Top-k of a long line in one read. What passes a running bar waits in shared memory; when that is
// full it is cut back, which raises the bar. The last block of a line merges the others' entries.
#pragma once

#include "cuda/kernels/crew.hpp"
#include "cuda/kernels/ranking.hpp"

namespace tenfold::kernels {

template <class P>
class StreamedSelector {
  using Order = Ranking<P>;
  using Value = typename Order::Value;
  using Key = typename Order::Key;
  using Index = typename P::Index;
  using Entry = typename Order::Entry;
  /// Entries that can wait. Half of them are room enough for k.
  static constexpr u32 kRoom = P::kEach * kThreads;
  static constexpr int kRead = Round<P>::kCount;

 public:
  TENFOLD_INLINE explicit StreamedSelector(const Lines<P>& lines)
      : lines_(lines), k_(static_cast<u32>(lines.g.results)), bar_{0, steps() - 1} {}

  TENFOLD_INLINE void run() {
    Round<P>::for_each_round(lines_, [&](Index first) TENFOLD_LAMBDA { read(first); });
    cut_back(k_, k_);
    if constexpr (P::kSplits) {
      if (!hand_over()) return;
      merge_chunks();
      cut_back(k_, k_);
    }
    barrier();
    Order::sort(waiting(), k_);
    Order::store(lines_, waiting());
  }

 private:
  TENFOLD_INLINE static Entry* waiting() { return crew_memory<Entry>(); }
  [[nodiscard]] TENFOLD_INLINE Index steps() const { return static_cast<Index>(lines_.g.steps); }
  /// A cut need not be exact until the last.
  [[nodiscard]] TENFOLD_INLINE u32 enough() const { return lesser(k_ + k_ / 2, kRoom / 2); }
  [[nodiscard]] TENFOLD_INLINE bool admits(Entry entry) const {
    return entry.key != bar_.key ? entry.key > bar_.key : entry.index <= bar_.index;
  }

  /// A round that finds no room is read again, from the cache, so as not to hold its registers
  /// while the waiting entries are cut back.
  TENFOLD_INLINE void read(Index first) {
    if (!crowded_ && append_passing(first)) return;
    cut_back(enough(), kRoom / 2);
    Key keys[kRead];
    Round<P>(lines_, first + thread_index(), kThreads).template make_keys<Order>(keys);
    crowded_ =
        squeeze_in<kRead>([&](int i) TENFOLD_LAMBDA { return Entry{keys[i], step(first, i)}; });
  }
  /// Of this thread's value number `i` in a round.
  TENFOLD_INLINE static Index step(Index first, int i) {
    return (first + kept(thread_index()) + i / P::kLeaf * kThreads) * P::kLeaf + i % P::kLeaf;
  }

  /// Most values are turned away as they are. One that ties with the bar comes too late to win.
  TENFOLD_INLINE bool append_passing(Index first) {
    const Round<P> round(lines_, first + thread_index(), kThreads);
    const Value bound = Order::value(bar_.key);
    u32 passed = bar_.key == 0 || bound != bound ? ~0U : 0;
    TENFOLD_UNROLL
    for (int i = 0; i < kRead; ++i) {
      const Value x = round.values[i];
      if (P::kLargest ? !(x <= bound) : x < bound) passed |= 1U << i;
    }
    return append<kRead>(passed & round.kept, [&](int i) TENFOLD_LAMBDA {
      return Entry{Order::of(round.values[i]), step(first, i)};
    });
  }

  /// Adds each thread's entries that have a bit in `chosen`, if there is room for them all.
  template <int kCount, class EntryOf>
  TENFOLD_INLINE bool append(u32 chosen, EntryOf entry) {
    const auto [before, all] = crew_.scan(count_bits(chosen));
    if (count_ + all > kRoom) return false;
    u32 place = count_ + before;
    count_ += all;
    TENFOLD_UNROLL
    for (int first = 0; first < kCount; first += 4) {
      if ((chosen >> first & 15) == 0) continue;
      TENFOLD_UNROLL
      for (int i = first; i < lesser(first + 4, kCount); ++i) {
        if ((chosen >> i & 1) != 0) waiting()[padded(place++)] = entry(i);
      }
    }
    return true;
  }
  template <int kCount, class EntryOf>
  TENFOLD_INLINE bool append_admitted(EntryOf entry) {
    u32 chosen = 0;
    TENFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) chosen |= admits(entry(i)) ? 1U << i : 0;
    return append<kCount>(chosen, entry);
  }

  /// Adds what is admitted, where half of the room is free. Returns whether the bar had to rise.
  template <int kCount, class EntryOf>
  TENFOLD_INLINE bool squeeze_in(EntryOf entry) {
    bool rose = false;
    for (; !append_admitted<kCount>(entry); rose = true)
      raise_bar<kCount>(entry, enough(), kRoom / 2);
    return rose;
  }

  /// Leaves at most `enough` entries waiting, or where they tie at most `most`.
  TENFOLD_INLINE void cut_back(u32 enough, u32 most) {
    if (count_ <= enough) return;
    barrier();
    Entry entries[P::kEach];
    TENFOLD_UNROLL
    for (u32 i = 0; i < P::kEach; ++i) {
      const u32 place = i * kThreads + thread_index();
      entries[i] = place < count_ ? waiting()[padded(place)] : Order::none();
    }
    const auto entry = [&](int i) TENFOLD_LAMBDA { return entries[i]; };
    raise_bar<P::kEach>(entry, enough, most);
    count_ = 0;
    append_admitted<P::kEach>(entry);
  }

  /// Of these entries, the bar then admits all that may be among the best k, and as few others as
  /// `cut_back` says.
  template <int kCount, class EntryOf>
  TENFOLD_INLINE void raise_bar(EntryOf entry, u32 enough, u32 most) {
    const auto key = [&](int i) TENFOLD_LAMBDA { return entry(i).key; };
    const Cut<Key> cut = crew_.template cut<kCount>(key, k_, enough);
    Entry bar{cut.least, steps() - 1};
    if (cut.count > most) {  // The ties are cut in the same way, by their distance from the end.
      const u32 above =
          cut.least == ~Key{0} ? 0 : crew_.template count_from<kCount>(cut.least + 1, key);
      const auto lead = [&](int i) TENFOLD_LAMBDA {
        return key(i) == cut.least ? steps() - lesser(entry(i).index, steps()) : Index{0};
      };
      bar.index = steps() - crew_.template cut<kCount>(lead, k_ - above, most - above).least;
    }
    if (admits(bar)) bar_ = bar;
  }

  [[nodiscard]] TENFOLD_INLINE Entry* entries_of_chunks() const {
    return static_cast<Entry*>(lines_.g.entries) + u64{lines_.first} * lines_.g.chunks * k_;
  }
  /// Returns whether this block is its line's last.
  TENFOLD_INLINE bool hand_over() const {
    barrier();
    for (u32 place = thread_index(); place < k_; place += kThreads) {
      entries_of_chunks()[lines_.chunk * k_ + place] =
          place < count_ ? waiting()[padded(place)] : Order::none();
    }
    return arrives_last(lines_.call.tickets + lines_.first, lines_.g.chunks);
  }
  TENFOLD_INLINE static Entry load_entry(const Entry* entry) {
    Array<u64, sizeof(Entry) / 8> words;
    TENFOLD_UNROLL
    for (u32 i = 0; i < sizeof(Entry) / 8; ++i)
      words[i] = load_fresh(reinterpret_cast<const u64*>(entry) + i);
    return bit_cast<Entry>(words);
  }
  TENFOLD_INLINE void merge_chunks() {
    constexpr int kCount = 128 / sizeof(Entry);
    const u32 all = lines_.g.chunks * k_;
    count_ = 0;
    TENFOLD_NO_UNROLL
    for (u32 first = 0; first < all; first += kCount * kThreads) {
      if (count_ > kRoom / 2) cut_back(enough(), kRoom / 2);
      Entry entries[kCount];
      TENFOLD_UNROLL
      for (u32 i = 0; i < kCount; ++i) {
        const u32 place = first + i * kThreads + thread_index();
        entries[i] = place < all ? load_entry(entries_of_chunks() + place) : Order::none();
      }
      squeeze_in<kCount>([&](int i) TENFOLD_LAMBDA { return entries[i]; });
    }
  }

  const Lines<P>& lines_;
  Crew<kThreads> crew_;
  u32 k_;
  u32 count_ = 0;
  bool crowded_ = true;  ///< The next round is unlikely to find room as it is.
  Entry bar_;            ///< The last entry that is admitted. The line has at least k that are.
};

template <class P>
TENFOLD_INLINE void select_streamed(const typename P::Call& call) {
  const Lines<P> lines(call, block_index());
  await_turn();
  StreamedSelector<P>(lines).run();
}

}  // namespace tenfold::kernels
