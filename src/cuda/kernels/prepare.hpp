// What comes before a reduction of groups: ordering keys, and finding each tile's segments.
#pragma once

#include "cuda/kernels/group_calls.hpp"
#include "cuda/kernels/warp.hpp"

namespace tenfold::kernels {

class Sorter {
  static constexpr int kEach = Sorting::kKeysPerThread;
  static constexpr u32 kWarps = kThreads / kWarp;
  static constexpr u32 kDropped = ~0U;

 public:
  TENFOLD_INLINE explicit Sorter(const Sorting& sorting) : s_(sorting) {}

  TENFOLD_INLINE void count_digits() const {
    i32* const counts = reinterpret_cast<i32*>(digit_counts(0));
    counts[thread_index()] = 0;
    u32 keys[kEach];
    load(keys);
    barrier();
    TENFOLD_UNROLL
    for (int i = 0; i < kEach; ++i) {
      if (keys[i] != kDropped) add_shared(counts + digit_of(keys[i]), 1);
      if (s_.copy != nullptr && place(i) < s_.length) s_.copy[place(i)] = static_cast<i32>(keys[i]);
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

  /// A tile is put in order in shared memory first, so that each digit's keys leave together.
  TENFOLD_INLINE void move_keys() const {
    const u32 own = thread_index();
    u32 keys[kEach];
    u32 ranks[kEach];
    load(keys);
    for (u32 warp = 0; warp < kWarps; ++warp) digit_counts(warp)[own] = marks(warp)[own] = 0;
    barrier();
    TENFOLD_UNROLL
    for (int i = 0; i < kEach; ++i) ranks[i] = rank_in_warp(keys[i]);
    barrier();

    u32 count = 0;
    for (u32 warp = 0; warp < kWarps; ++warp) count += digit_counts(warp)[own];
    auto [start, in_tile] = scan_block(count);
    const auto [lower_digits, kept] = scan_block(totals()[own]);
    if (s_.order == nullptr && block_index() == 0 && own == 0) totals()[kThreads] = kept;
    u32* const distances = digit_counts(kWarps);
    distances[own] = lower_digits + s_.counts[own * s_.tiles + block_index()] - start;
    for (u32 warp = 0; warp < kWarps; ++warp) {
      const u32 earlier = start;
      start += digit_counts(warp)[own];
      digit_counts(warp)[own] = earlier;
    }
    barrier();

    TENFOLD_UNROLL
    for (int i = 0; i < kEach; ++i) {
      if (keys[i] == kDropped) continue;
      const u32 to = digit_counts(own / kWarp)[digit_of(keys[i])] + ranks[i];
      words()[to] = keys[i];
      words()[Sorting::kTile + to] = place(i);
    }
    barrier();
    TENFOLD_UNROLL
    for (u32 i = 0; i < kEach; ++i) {
      const u32 from = i * kThreads + own;
      const u32 origin = from < in_tile ? words()[Sorting::kTile + from] : 0;
      ranks[i] = s_.order != nullptr && from < in_tile ? s_.order[origin] : origin;
    }
    TENFOLD_UNROLL
    for (u32 i = 0; i < kEach; ++i) {
      const u32 from = i * kThreads + own;
      if (from >= in_tile) break;
      const u32 to = distances[digit_of(words()[from])] + from;
      s_.sorted_keys[to] = static_cast<i32>(words()[from]);
      s_.sorted_order[to] = static_cast<i32>(ranks[i]);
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
  TENFOLD_INLINE static u32* words() { return shared<u32>(shared_address()); }
  TENFOLD_INLINE static u32* digit_counts(u32 warp) {
    return words() + 2 * Sorting::kTile + warp * kThreads;
  }
  /// They are done with before the tile takes their place.
  TENFOLD_INLINE static u32* marks(u32 warp) { return words() + warp * kThreads; }
  [[nodiscard]] TENFOLD_INLINE u32* totals() const { return s_.counts + kThreads * s_.tiles; }
  [[nodiscard]] TENFOLD_INLINE u32 digit_of(u32 key) const { return (key >> s_.shift) % kThreads; }
  /// Each warp has a stretch of the tile, which keeps equal keys in their order.
  TENFOLD_INLINE static u32 place(int i) {
    return block_index() * Sorting::kTile + (thread_index() / kWarp * kEach + i) * kWarp +
           lane_index();
  }

  TENFOLD_INLINE void load(u32 (&keys)[kEach]) const {
    const u32 length = s_.order == nullptr ? s_.length : totals()[kThreads];
    s_.keys.with_type([&](auto get) TENFOLD_LAMBDA {
      TENFOLD_UNROLL
      for (int i = 0; i < kEach; ++i) {
        const i64 key = place(i) < length ? get(place(i)) : -1;
        keys[i] = static_cast<u64>(key) < s_.size ? static_cast<u32>(key) : kDropped;
      }
    });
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
