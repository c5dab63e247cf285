// What comes before a reduction of groups: ordering keys, and finding each tile's segments.
#pragma once

#include "cuda/kernels/group_calls.hpp"
#include "cuda/kernels/warp.hpp"

namespace tenfold::kernels {

class Sorter {
  static constexpr int kEach = Sorting::kKeysPerThread;
  static constexpr u32 kWarps = kThreads / kWarp;
  static constexpr u32 kDropped = ~0U;
  static_assert(kWarps * kThreads == Sorting::kTile / 2, "the marks must fill the order's room");

 public:
  TENFOLD_INLINE explicit Sorter(const Sorting& sorting) : s_(sorting) {}

  TENFOLD_INLINE void count_digits() const {
    i32* const counts = reinterpret_cast<i32*>(digit_counts(0));
    counts[thread_index()] = 0;
    load_keys();
    barrier();
    TENFOLD_UNROLL_BY_4
    for (u32 i = 0; i < kEach; ++i) {
      const u32 key = keys()[own(i)];
      if (key != kDropped) add_shared(counts + digit_of(key), 1);
      if (s_.copy != nullptr && place(i) < s_.length) s_.copy[place(i)] = static_cast<i32>(key);
    }
    barrier();
    s_.counts[thread_index() * s_.tiles + block_index()] = counts[thread_index()];
  }

  /// A block for each digit.
  TENFOLD_INLINE void scan_counts() const {
    u32* const counts = s_.counts + block_index() * s_.tiles;
    u32 sum = 0;
    for (u32 first = 0; first < s_.tiles; first += kThreads) {
      const u32 tile = first + thread_index();
      const auto [before, all] = scan_block(tile < s_.tiles ? counts[tile] : 0);
      if (tile < s_.tiles) counts[tile] = sum + before;
      sum += all;
    }
    if (thread_index() == 0) totals()[block_index()] = sum;
  }

  /// A tile is put in order in shared memory first, so that each digit's keys leave together. The
  /// loops stay rolled: a large reduction leaves none of this code in the L2 cache.
  TENFOLD_INLINE void move_keys() const {
    const u32 digit = thread_index();
    for (u32 warp = 0; warp < kWarps; ++warp) digit_counts(warp)[digit] = marks(warp)[digit] = 0;
    const u32 total = totals()[digit];
    const u32 in_earlier_tiles = s_.counts[digit * s_.tiles + block_index()];
    load_keys();
    barrier();
    u32* const ranks = places();
    TENFOLD_NO_UNROLL
    for (u32 i = 0; i < kEach; ++i) ranks[own(i)] = rank_in_warp(keys()[own(i)]);
    barrier();

    u32 count = 0;
    for (u32 warp = 0; warp < kWarps; ++warp) count += digit_counts(warp)[digit];
    auto [start, in_tile] = scan_block(count);
    const auto [lower_digits, kept] = scan_block(total);
    if (s_.order == nullptr && block_index() == 0 && digit == 0) totals()[kThreads] = kept;
    u32* const distances = digit_counts(kWarps);
    distances[digit] = lower_digits + in_earlier_tiles - start;
    for (u32 warp = 0; warp < kWarps; ++warp) {
      const u32 earlier = start;
      start += digit_counts(warp)[digit];
      digit_counts(warp)[digit] = earlier;
    }
    barrier();

    TENFOLD_UNROLL_BY_4
    for (u32 i = 0; i < kEach; ++i) {
      if (const u32 key = keys()[own(i)]; key != kDropped)
        order()[digit_counts(thread_index() / kWarp)[digit_of(key)] + ranks[own(i)]] = own(i);
    }
    load_places();
    barrier();
    TENFOLD_UNROLL_BY_4
    for (u32 rank = thread_index(); rank < in_tile; rank += kThreads) {
      const u32 from = order()[rank];
      const u32 to = distances[digit_of(keys()[from])] + rank;
      s_.sorted_keys[to] = static_cast<i32>(keys()[from]);
      s_.sorted_order[to] = static_cast<i32>(places()[from]);
    }
  }

  /// A thread for each key, and one past the last.
  TENFOLD_INLINE void find_offsets(i32* offsets) const {
    const u32 key = block_index() * kThreads + thread_index();
    if (key > s_.size) return;
    const auto reaches = [&](u64 i)
                             TENFOLD_LAMBDA { return static_cast<u32>(s_.sorted_keys[i]) >= key; };
    offsets[key] = static_cast<i32>(first_that(totals()[kThreads], reaches));
  }

 private:
  TENFOLD_INLINE static u32* keys() { return shared<u32>(shared_address()); }
  TENFOLD_INLINE static u32* places() { return keys() + Sorting::kTile; }
  /// They are done with before the tile's order takes their room.
  TENFOLD_INLINE static u32* marks(u32 warp) { return places() + Sorting::kTile + warp * kThreads; }
  TENFOLD_INLINE static u16* order() { return reinterpret_cast<u16*>(marks(0)); }
  TENFOLD_INLINE static u32* digit_counts(u32 warp) { return marks(kWarps + warp); }
  [[nodiscard]] TENFOLD_INLINE u32* totals() const { return s_.counts + kThreads * s_.tiles; }
  [[nodiscard]] TENFOLD_INLINE u32 digit_of(u32 key) const { return (key >> s_.shift) % kThreads; }
  /// Each warp has a stretch of the tile, which keeps equal keys in their order.
  TENFOLD_INLINE static u32 own(u32 i) {
    return (thread_index() / kWarp * kEach + i) * kWarp + lane_index();
  }
  TENFOLD_INLINE static u32 place(u32 i) { return block_index() * Sorting::kTile + own(i); }

  /// Both bring this thread's own to shared memory, with all its loads in flight at once.
  TENFOLD_INLINE void load_keys() const {
    const u32 length = s_.order == nullptr ? s_.length : totals()[kThreads];
    s_.keys.with_type([&](auto get) TENFOLD_LAMBDA {
      i64 loaded[kEach];
      TENFOLD_UNROLL
      for (u32 i = 0; i < kEach; ++i) loaded[i] = place(i) < length ? get(place(i)) : -1;
      TENFOLD_UNROLL
      for (u32 i = 0; i < kEach; ++i)
        keys()[own(i)] =
            static_cast<u64>(loaded[i]) < s_.size ? static_cast<u32>(loaded[i]) : kDropped;
    });
  }
  TENFOLD_INLINE void load_places() const {
    u32 loaded[kEach];
    TENFOLD_UNROLL
    for (u32 i = 0; i < kEach; ++i)
      loaded[i] = s_.order != nullptr && place(i) < s_.length ? s_.order[place(i)] : place(i);
    TENFOLD_UNROLL
    for (u32 i = 0; i < kEach; ++i) places()[own(i)] = loaded[i];
  }

  /// The warp's earlier keys with the same digit. Each lane marks its digit, to find its like.
  [[nodiscard]] TENFOLD_INLINE u32 rank_in_warp(u32 key) const {
    u32& count = digit_counts(thread_index() / kWarp)[digit_of(key)];
    u32& marked = marks(thread_index() / kWarp)[digit_of(key)];
    const u32 own = key != kDropped ? 1U << lane_index() : 0;
    or_shared(reinterpret_cast<i32*>(&marked), static_cast<i32>(own));
    warp_barrier();
    const u32 alike = marked;
    const u32 rank = count + count_bits(alike & (own - 1));
    warp_barrier();
    if (own != 0 && alike >> lane_index() == 1) {
      count = rank + 1;
      marked = 0;
    }
    warp_barrier();
    return rank;
  }

  /// The sum over the earlier threads, and over all.
  TENFOLD_INLINE static Pair<u32> scan_block(u32 value) {
    u32* const sums = digit_counts(kWarps + 1);
    const u32 through = scan_warp(value);
    if (lane_index() == kWarp - 1) sums[thread_index() / kWarp] = through;
    barrier();
    Pair<u32> result{through - value, 0};
    for (u32 warp = 0; warp < kWarps; ++warp) {
      result.first += warp < thread_index() / kWarp ? sums[warp] : 0;
      result.second += sums[warp];
    }
    barrier();
    return result;
  }

  const Sorting& s_;
};

/// Also clears the tickets, since a workspace may hold anything.
TENFOLD_INLINE void find_tiles(const Segments& g) {
  const u64 first = u64{block_index()} * kThreads + thread_index();
  const u64 threads = u64{block_count()} * kThreads;
  for (u64 i = first; g.tickets != nullptr && i < g.tiles * g.columns; i += threads)
    g.tickets[i] = 0;
  for (u64 tile = first; tile <= g.tiles; tile += threads) {
    g.first_segments[tile] = g.offsets.with_type([&](auto get) TENFOLD_LAMBDA {
      return first_that(g.count, [&](u64 segment) TENFOLD_LAMBDA {
        return (lesser<u64>(larger<i64>(get(segment), 0), g.length) + segment * g.weight) >>
               g.shift >= tile;
      });
    });
  }
}

TENFOLD_INLINE void prepare_groups(const Preparation& call) {
  const Sorter sorter(call.sorting);
  await_turn();
  switch (call.step) {
    case Preparation::Step::count_digits:
      return sorter.count_digits();
    case Preparation::Step::scan_counts:
      return sorter.scan_counts();
    case Preparation::Step::move_keys:
      return sorter.move_keys();
    case Preparation::Step::find_offsets:
      return sorter.find_offsets(call.offsets);
    case Preparation::Step::find_tiles:
      return find_tiles(call.segments);
  }
}

template <int kEntries>
TENFOLD_INLINE void upload_table(const Upload<kEntries>& call) {
  const u32 i = block_index() * kThreads + thread_index();
  const TableEntry entry = call.entries[lesser<u32>(i, kEntries - 1)];
  await_turn();
  if (i < call.count) call.to[i] = entry;
}

}  // namespace tenfold::kernels
