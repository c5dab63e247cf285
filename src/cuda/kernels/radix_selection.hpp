// Selection by passes over a long line, each of which counts one digit of the keys that may still
// have a wanted rank. One block makes every pass in one launch; several make one in each.
#pragma once

#include "cuda/kernels/crew.hpp"
#include "cuda/kernels/ranking.hpp"

namespace tenfold::kernels {

/// A thread's share of one round over a long line: `kBatch` leaves, which are `stride` apart.
template <class P>
struct Round {
  using Value = typename P::Reducer::Value;
  static constexpr int kCount = P::kBatch * P::kLeaf;
  static constexpr u32 kLeaves = P::kBatch * kThreads;

  Value values[kCount];
  u32 kept = 0;  ///< A bit for each value that exists and is not left out.

  TENFOLD_INLINE Round(const Lines<P>& lines, typename P::Index first, u32 stride) {
    const auto& call = lines.call;
    const auto cursor = [&](int leaf) TENFOLD_LAMBDA {
      return lines.leaf(lines.start(0), first + leaf * stride);
    };
    const auto steps = [&](int leaf)
                           TENFOLD_LAMBDA { return lines.steps_of(first + leaf * stride); };
    bool is_ragged = false;
    TENFOLD_UNROLL
    for (int leaf = 0; leaf < P::kBatch; ++leaf)
      is_ragged |= (steps(leaf) < P::kLeaf) | Leaf::reaches_out(call, cursor(leaf));

    if (any_lane(is_ragged)) {  // Only at the ends of a run, so its steps are loaded one by one.
      TENFOLD_UNROLL
      for (int i = 0; i < kCount; ++i) {
        Cursor<P> step = cursor(i / P::kLeaf);
        step.move_along_run(call, i % P::kLeaf);
        const bool exists = i % P::kLeaf < steps(i / P::kLeaf);
        set(i, exists ? Leaf::map_at(call, step) : Mapped<Value, 1>{});
      }
      return;
    }
    Leaf leaves[P::kBatch];
    TENFOLD_UNROLL
    for (int leaf = 0; leaf < P::kBatch; ++leaf)
      leaves[leaf].fetch(call, cursor(leaf), P::kLeaf, true, false);
    TENFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (i % P::kLeaf == 0) leaves[i / P::kLeaf].settle(call, cursor(i / P::kLeaf), false);
      set(i, leaves[i / P::kLeaf].map(call, i % P::kLeaf));
    }
  }
  template <class Keys>
  TENFOLD_INLINE void make_keys(typename Keys::Key (&keys)[kCount]) const {
    TENFOLD_UNROLL
    for (int i = 0; i < kCount; ++i)
      keys[i] = Keys::of(values[i]) & (0 - typename Keys::Key{kept >> i & 1});
  }

  /// Calls `use(first)` with the first leaf of each round of the block's chunk.
  template <class Use>
  TENFOLD_INLINE static void for_each_round(const Lines<P>& lines, Use use) {
    using Index = typename P::Index;
    const auto leaves = static_cast<Index>(lines.call.geometry.leaves);
    const Index begin = lines.chunk * static_cast<Index>(lines.g.chunk);
    const Index end = lesser<Index>(begin + static_cast<Index>(lines.g.chunk), leaves);
    TENFOLD_NO_UNROLL
    for (Index first = begin; first < end; first += kLeaves) use(first);
  }

 private:
  using Leaf = Packs<P, P::kLeaf, Slots::kRunStride>;

  TENFOLD_INLINE void set(int i, Mapped<Value, 1> mapped) {
    values[i] = mapped.values[0];
    kept |= u32{mapped.keep[0]} << i;
  }
};

template <class P>
class RadixSelector {
  using Order = Ranking<P>;
  using Value = typename Order::Value;
  using Key = typename Order::Key;
  using Index = typename P::Index;
  static constexpr int kCount = Round<P>::kCount;
  static constexpr u32 kKeyBits = 8 * sizeof(Key);

  /// The key with this rank among those that share the digits found so far.
  struct Wanted {
    u64 digits;
    u64 rank;
  };
  /// A line's progress. The board of a line with several blocks starts with the same.
  struct Progress {
    u64 present;
    u64 numbers;
    Wanted wanted[2 * kMostQuantiles];
  };

 public:
  TENFOLD_INLINE explicit RadixSelector(const Lines<P>& lines)
      : lines_(lines),
        g_(lines.g),
        ranks_(g_.ranks(P::kQuantiles)),
        board_(g_.board + lines.first * g_.board_words(P::kQuantiles)) {}

  TENFOLD_INLINE void run() {
    const u32 own = thread_index();
    if (own < progress_words()) words()[own] = P::kSplits && g_.first_pass != 0 ? board_[own] : 0;
    TENFOLD_NO_UNROLL
    for (u32 pass = g_.first_pass; pass < lesser(g_.end_pass, g_.digits); ++pass) {
      count_digits(pass);
      if (P::kSplits && !add_to_board(pass)) return;
      choose_digits(pass);
      if (P::kSplits && own < progress_words()) board_[own] = words()[own];
    }
    barrier();
    if constexpr (P::kQuantiles) {
      if (g_.end_pass == g_.digits && own < g_.results) store_quantile(own);
    } else {
      if (P::kSplits && g_.first_pass == g_.digits) count_chosen();
      if (g_.end_pass == g_.digits + 2) gather_chosen();
    }
  }

 private:
  TENFOLD_INLINE static Progress& progress() { return *crew_memory<Progress>(); }
  TENFOLD_INLINE static u64* words() { return crew_memory<u64>(); }
  TENFOLD_INLINE static i32* counts() { return crew_memory<i32>(sizeof(Progress)); }
  [[nodiscard]] TENFOLD_INLINE u32 progress_words() const { return 2 + 2 * ranks_; }
  [[nodiscard]] TENFOLD_INLINE u64* board_counts() const { return board_ + progress_words(); }
  [[nodiscard]] TENFOLD_INLINE u32 bins() const { return 1U << g_.digit_bits; }
  /// The bits of a key that lie below the digits of so many passes.
  [[nodiscard]] TENFOLD_INLINE u32 bits_below(u32 passes) const {
    return larger<int>(kKeyBits - passes * g_.digit_bits, g_.zero_bits);
  }
  /// The first of the wanted keys with the same digits so far. They share their counts.
  TENFOLD_INLINE static u32 first_alike(u32 which) {
    u32 first = 0;
    while (progress().wanted[first].digits != progress().wanted[which].digits) ++first;
    return first;
  }

  template <class Use>
  TENFOLD_INLINE void for_each_round(bool consecutive, Use use) const {
    Round<P>::for_each_round(lines_, [&](Index first) TENFOLD_LAMBDA {
      first += thread_index() * (consecutive ? P::kBatch : 1);
      Key keys[kCount];
      Round<P>(lines_, first, consecutive ? 1 : kThreads).template make_keys<Order>(keys);
      use(keys, first * P::kLeaf);
    });
  }

  TENFOLD_INLINE void count_digits(u32 pass) {
    for (u32 i = thread_index(); i < ranks_ * bins(); i += kThreads) counts()[i] = 0;
    barrier();
    const u32 shift = bits_below(pass + 1);
    const u32 end = 1U << (bits_below(pass) - shift);
    const u32 distinct = vote(lane_index() < ranks_ && first_alike(lane_index()) == lane_index());
    Pair<u32> census{0, 0};
    for_each_round(false, [&](const Key(&keys)[kCount], Index /*step*/) TENFOLD_LAMBDA {
      TENFOLD_NO_UNROLL
      for (u32 rest = distinct; rest != 0; rest ^= 1U << log2_of(rest)) {
        const auto digits = static_cast<Key>(progress().wanted[log2_of(rest)].digits);
        i32* const own = counts() + log2_of(rest) * bins();
        TENFOLD_UNROLL
        for (const Key key : keys) {
          if (const Key digit = (key - digits) >> shift; digit < end) add_shared(own + digit, 1);
        }
      }
      if (!P::kQuantiles || !Real<Value> || pass != 0) return;
      TENFOLD_UNROLL
      for (const Key key : keys) {
        census.first += P::kMasked && key != 0 ? 1 : 0;
        census.second += key >= QuantileKeys<Value>::least_number() ? 1 : 0;
      }
    });
    census = {crew_.sum(census.first), crew_.sum(census.second)};
    if (pass == 0 && thread_index() == 0) {
      progress().present = census.first;
      progress().numbers = census.second;
    }
    barrier();
  }

  /// Returns whether this block is its line's last.
  TENFOLD_INLINE bool add_to_board(u32 pass) const {
    for (u32 i = thread_index(); i < ranks_ * bins(); i += kThreads) {
      if (counts()[i] != 0) add_global(board_counts() + i, counts()[i]);
    }
    const bool has_census = pass == 0 && thread_index() < 2;
    if (has_census) add_global(board_ + thread_index(), words()[thread_index()]);
    if (!arrives_last(lines_.call.tickets + lines_.first, g_.chunks)) return false;
    if (has_census) words()[thread_index()] = load_fresh(board_ + thread_index());
    barrier();
    return true;
  }

  [[nodiscard]] TENFOLD_INLINE u64 present() const {
    return P::kMasked ? progress().present : g_.steps;
  }
  [[nodiscard]] TENFOLD_INLINE u64 first_rank(u32 which) const {
    if constexpr (!P::kQuantiles) return g_.results;
    const Place place = lines_.place(which / 2, present());
    return place.rank + (which % 2 == 1 && place.weight != 0 ? 1 : 0);
  }

  /// Each thread has a few bins, from the top down. Later keys are settled first, so that none
  /// changes while another still shares its counts.
  TENFOLD_INLINE void choose_digits(u32 pass) {
    const u32 each = bins() / kThreads;
    const u32 top = bins() - 1 - thread_index() * each;
    TENFOLD_NO_UNROLL
    for (u32 which = ranks_; which-- > 0;) {
      const u32 first = first_alike(which) * bins();
      const auto count = [&](u32 digit) TENFOLD_LAMBDA -> u64 {
        return P::kSplits ? load_fresh(board_counts() + first + digit) : counts()[first + digit];
      };
      Wanted wanted = progress().wanted[which];
      if (pass == 0) wanted.rank = first_rank(which);
      u64 own = 0;
      TENFOLD_UNROLL_BY_4
      for (u32 i = 0; i < each; ++i) own += count(top - i);
      const u64 before = crew_.scan(own).first;
      if (wanted.rank <= before || wanted.rank > before + own) continue;
      u32 digit = top;
      for (wanted.rank -= before; wanted.rank > count(digit); --digit) wanted.rank -= count(digit);
      progress().wanted[which] = {wanted.digits | u64{digit} << bits_below(pass + 1), wanted.rank};
    }
    barrier();
    for (u32 i = thread_index(); P::kSplits && i < ranks_ * bins(); i += kThreads)
      board_counts()[i] = 0;
  }

  TENFOLD_INLINE void store_quantile(u32 quantile) const {
    const Wanted* const wanted = progress().wanted + 2 * quantile;
    const bool defined = !Real<Value> || (present() != 0 && progress().numbers == present());
    Order::store_quantile(lines_, 0, quantile,
                          {static_cast<Key>(wanted[0].digits), static_cast<Key>(wanted[1].digits)},
                          lines_.place(quantile, present()).weight, defined);
  }

  /// The keys above the least that top-k takes, and in the upper half those that tie with it.
  TENFOLD_INLINE static u64 tally(const Key (&keys)[kCount]) {
    const auto least = static_cast<Key>(progress().wanted[0].digits);
    Pair<u32> counts{0, 0};
    TENFOLD_UNROLL
    for (const Key key : keys)
      counts = {counts.first + (key > least ? 1 : 0), counts.second + (key == least ? 1 : 0)};
    return u64{counts.second} << 32 | counts.first;
  }

  TENFOLD_INLINE void count_chosen() {
    u64 own = 0;
    for_each_round(false, [&](const Key(&keys)[kCount], Index /*step*/)
                              TENFOLD_LAMBDA { own += tally(keys); });
    const u64 all = crew_.scan(own).second;
    if (thread_index() < 2)
      board_counts()[2 * lines_.chunk + thread_index()] =
          static_cast<u32>(all >> 32 * thread_index());
  }

  /// They become entries, in the order of their indices.
  TENFOLD_INLINE void gather_chosen() {
    Pair<u64> earlier{0, 0};
    for (u32 chunk = thread_index(); chunk < lines_.chunk; chunk += kThreads) {
      earlier.first += board_counts()[2 * chunk];
      earlier.second += board_counts()[2 * chunk + 1];
    }
    earlier = {crew_.scan(earlier.first).second, crew_.scan(earlier.second).second};
    const auto least = static_cast<Key>(progress().wanted[0].digits);
    const u64 ties = progress().wanted[0].rank;
    auto* const entries = static_cast<typename Order::Entry*>(g_.entries);
    for_each_round(true, [&](const Key(&keys)[kCount], Index step) TENFOLD_LAMBDA {
      const auto [before, all] = crew_.scan(tally(keys));
      const u64 ties_before = lesser(earlier.second + (before >> 32), ties);
      u64 place = earlier.first + static_cast<u32>(before) + ties_before;
      auto ties_left = static_cast<u32>(lesser<u64>(ties - ties_before, kCount));
      earlier = {earlier.first + static_cast<u32>(all), earlier.second + (all >> 32)};
      TENFOLD_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const bool ties_in = (keys[i] == least) & (ties_left != 0);
        ties_left -= ties_in ? 1 : 0;
        if ((keys[i] > least) | ties_in)
          entries[lines_.first * g_.results + place++] = {keys[i], step + i};
      }
    });
  }

  const Lines<P>& lines_;
  const Ordered& g_;
  Crew<kThreads> crew_;
  u32 ranks_;
  u64* board_;
};

template <class P>
TENFOLD_INLINE void select_by_radix(const typename P::Call& call) {
  const Lines<P> lines(call, block_index());
  await_turn();
  RadixSelector<P>(lines).run();
}

}  // namespace tenfold::kernels
