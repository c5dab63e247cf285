// The end of selection: putting the chosen entries of top-k in order, and storing results.
#pragma once

#include "cuda/kernels/lines.hpp"

namespace tenfold::kernels {

template <class P>
struct Ranking : Keys<typename P::Reducer::Value, P::kLargest> {
  using Value = typename P::Reducer::Value;
  using Key = Bits<Value>;
  using Index = typename P::Index;
  using Entry = kernels::Entry<Key, Index>;
  using Eight = Array<Entry, kSortedEach>;

  /// It comes after every other.
  TENFOLD_INLINE static Entry none() { return {0, ~Index{0}}; }
  TENFOLD_INLINE static bool precedes(Entry a, Entry b) {
    if constexpr (P::kSorted && sizeof(Entry) == 8)
      return (u64{a.key} << 32 | b.index) > (u64{b.key} << 32 | a.index);
    return P::kSorted && a.key != b.key ? a.key > b.key : a.index < b.index;
  }

  /// Where `count` entries are sorted in runs of `run`, these are the ones from `first` on once
  /// each pair of runs has merged.
  template <class Place, class At>
  TENFOLD_INLINE static Eight merged(At at, Place count, Place run, Place first) {
    const Place start = first & ~(2 * run - 1);
    const Place middle = lesser(start + run, count);
    const Place end = lesser(middle + run, count);
    // Of the entries before `first`, those below `left` come from the left run.
    Place left = first - lesser(first - start, end - middle);
    for (Place most = lesser(first, middle); left < most;) {
      const Place guess = left + (most - left) / 2;
      precedes(at(guess), at(middle + (first - guess) - 1)) ? left = guess + 1 : most = guess;
    }
    Place right = middle + (first - left);
    Entry a = left < middle ? at(left) : none();
    Entry b = right < end ? at(right) : none();
    Eight entries;
    TENFOLD_UNROLL
    for (Entry& entry : entries.items) {
      const bool takes_right = precedes(b, a);
      entry = takes_right ? b : a;
      const Place next = takes_right ? ++right : ++left;
      const Entry loaded = next < (takes_right ? end : middle) ? at(next) : none();
      a = takes_right ? a : loaded;
      b = takes_right ? loaded : b;
    }
    return entries;
  }

  /// A merge sort of each crew's `padded` entries in shared memory, which have room up to the next
  /// multiple of `kSortedEach`. It needs a barrier before it, and ends with one.
  TENFOLD_INLINE static void sort(Entry* entries, u32 count) {
    const u32 first = Lines<P>::member() * kSortedEach;
    const auto at = [&](u32 place) TENFOLD_LAMBDA { return entries[padded(place)]; };
    Eight own;
    if (first < count) {
      TENFOLD_UNROLL
      for (u32 i = 0; i < kSortedEach; ++i) own[i] = first + i < count ? at(first + i) : none();
      sort_own(own);
    }
    TENFOLD_NO_UNROLL
    for (u32 run = kSortedEach;; run *= 2) {
      TENFOLD_UNROLL
      for (u32 i = 0; first < count && i < kSortedEach; ++i) entries[padded(first) + i] = own[i];
      barrier();
      if (run >= count) return;
      if (first < count) own = merged(at, count, run, first);
      barrier();
    }
  }

  /// A zero is read again for its sign.
  TENFOLD_INLINE static void store(const Lines<P>& lines, u32 line, Index place, Entry entry) {
    Value value = Ranking::value(entry.key);
    if (Real<Value> && value == 0) {
      Cursor<P> cursor = lines.start(line);
      cursor.move_along_run(lines.call, entry.index);
      value =
          Packs<P, P::kVector * P::kLeaf, Slots::kRunStride>::map_at(lines.call, cursor).values[0];
    }
    lines.store(line, place, Pair<Value, i64>{value, static_cast<i64>(entry.index)});
  }
  /// All of the results of each crew's line.
  TENFOLD_INLINE static void store(const Lines<P>& lines, const Entry* entries) {
    const u32 count = lines.has(Lines<P>::own()) ? lines.g.results : 0;
    TENFOLD_NO_UNROLL
    for (u32 place = Lines<P>::member(); place < count; place += P::kCrew)
      store(lines, Lines<P>::own(), place, entries[padded(place)]);
  }

  /// Whether so few entries are put in order sooner if each counts those before it.
  TENFOLD_INLINE static bool are_few(u32 count) {
    return count <= lesser<u32>(2 * P::kCrew, kMostCounted);
  }
  /// Where they are few, there may be more entries than results. It needs a barrier before it.
  TENFOLD_INLINE static void sort_and_store(const Lines<P>& lines, Entry* entries, u32 count) {
    if (!are_few(count)) {
      sort(entries, count);
      return store(lines, entries);
    }
    const u32 results = lines.has(Lines<P>::own()) ? lines.g.results : 0;
    TENFOLD_NO_UNROLL
    for (u32 own = Lines<P>::member(); own < count; own += P::kCrew) {
      const Entry entry = entries[padded(own)];
      u32 place = 0;
      TENFOLD_UNROLL_BY_4
      for (u32 i = 0; i < count; ++i) place += precedes(entries[padded(i)], entry) ? 1 : 0;
      if (place < results) store(lines, Lines<P>::own(), place, entry);
    }
  }

  /// The keys are those at the quantile's place and after it.
  TENFOLD_INLINE static void store_quantile(const Lines<P>& lines, u32 line, u32 quantile,
                                            Pair<Key> keys, f64 weight, bool defined) {
    lines.store(line, quantile,
                quantile_of<If<P::kWhole, Value, f64>, Value>(keys, weight, defined));
  }

 private:
  static constexpr u32 kMostCounted = 192;

  TENFOLD_INLINE static void sort_own(Eight& own) {
    TENFOLD_UNROLL
    for (int round = 0; round < kSortedEach; ++round) {
      TENFOLD_UNROLL
      for (int i = round % 2; i + 1 < kSortedEach; i += 2) {
        const Entry a = own[i];
        const Entry b = own[i + 1];
        const bool swaps = precedes(b, a);
        own[i] = swaps ? b : a;
        own[i + 1] = swaps ? a : b;
      }
    }
  }
};

}  // namespace tenfold::kernels
