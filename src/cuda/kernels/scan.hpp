// Sklansky's scan in one pass. Each step takes the totals of the complete subtrees before it, the
// nearest first: those of its thread, then of its warp, its block and the blocks before. So no bit
// depends on the tile's shape.
#pragma once

#include "cuda/kernels/staged_lines.hpp"
#include "cuda/kernels/warp.hpp"

namespace tenfold::kernels {

template <class P>
class Scanner {
  using R = typename P::Reducer;
  using State = typename R::State;
  static constexpr u32 kLanes = lesser(P::kCrew, kWarp);
  static constexpr u32 kWarps = P::kCrew / kLanes;
  static constexpr int kWords = sizeof(State) / 4;

 public:
  TENFOLD_INLINE explicit Scanner(const Lines<P>& lines) : lines_(lines), tile_(lines) {}

  TENFOLD_INLINE void run(u32 block) {
    tile_.fill([](auto value, bool keep) TENFOLD_LAMBDA { return state_of<R>(value, keep); });
    if (const u32 later = block + lines_.g.ahead;
        P::kSplits && later > block && later < block_count())
      StagedLines<P, State>(Lines<P>(lines_.call, later)).prefetch();
    barrier();
    const State own = scan_own();
    const State total = P::kSplits || kWarps > 1 ? share_totals(own) : own;
    // Later chunks wait for the total, so it leaves before the steps are extended.
    if (P::kSplits && Lines<P>::member() == 0) publish(board() + lines_.chunk * pitch(), total);
    butterfly<kLanes>(own, [&](u32 half, State /*own*/, State other) TENFOLD_LAMBDA {
      if ((lane_index() & half) != 0) extend(other);
    });
    if constexpr (kWarps > 1) {
      before<kWarps>(Lines<P>::member() / kWarp, total_of_warp(),
                     [&](const State& earlier) TENFOLD_LAMBDA { extend(earlier); });
    }
    if constexpr (P::kSplits) scan_chunks(total);
    TENFOLD_UNROLL
    for (int i = 0; i < P::kEach; ++i)
      tile_.own()[i] = R::kOrdered ? states_[i] : R::merge(carry_, states_[i]);
    barrier();

    const auto finish = [&](const State& state) TENFOLD_LAMBDA { return R::finish(state, {}); };
    tile_.empty(finish);
    if constexpr (!P::kStoresVectors) {
      const u32 line = thread_index();
      if (lines_.g.first_result != 0 && lines_.chunk == 0 && line < Lines<P>::kPerTile &&
          lines_.has(line)) {
        const Array<decltype(finish(total)), 1> initial{{finish(R::identity())}};
        P::store(lines_.call, locate_targets<P>(lines_.call, lines_.first + line), initial, 0);
      }
    }
  }

 private:
  /// Returns the total.
  TENFOLD_INLINE State scan_own() {
    TENFOLD_UNROLL
    for (int i = 0; i < P::kEach; ++i) states_[i] = tile_.own()[i];
    TENFOLD_UNROLL
    for (int half = 1; half < (R::kOrdered ? P::kEach : 2); half *= 2) {
      TENFOLD_UNROLL
      for (int i = 1; i < P::kEach; ++i) {
        if (!R::kOrdered || (i & half) != 0)
          states_[i] = R::merge(states_[i / half * half - 1], states_[i]);
      }
    }
    return states_[P::kEach - 1];
  }

  /// Takes the total of the next subtree before this thread's steps.
  TENFOLD_INLINE void extend(const State& earlier) {
    if constexpr (R::kOrdered) {
      TENFOLD_UNROLL
      for (State& state : states_) state = R::merge(earlier, state);
    } else {
      carry_ = R::merge(earlier, carry_);
    }
  }

  /// Gives each of `kCount` lanes their total. On the way, `see(half, own, other)` is shown the
  /// totals of the lane's subtree of `half` lanes, and of that subtree's sibling.
  template <u32 kCount, class See>
  TENFOLD_INLINE static State butterfly(State total, See see) {
    TENFOLD_UNROLL
    for (u32 half = 1; half < kCount; half *= 2) {
      const State other = exchange_state(total, half);
      see(half, total, other);
      const bool later = (lane_index() & half) != 0;
      total = R::merge(select(later, other, total), select(later, total, other));
    }
    return total;
  }
  /// The same, but `take` is shown the subtrees before one `place`, which the lanes agree on.
  template <u32 kCount, class Take>
  TENFOLD_INLINE static State before(u32 place, State total, Take take) {
    return butterfly<kCount>(total, [&](u32 half, State own, State /*other*/) TENFOLD_LAMBDA {
      if ((place & half) != 0) take(shuffle(own, lane_index() / kCount * kCount + (place ^ half)));
    });
  }

  /// What follows the tile in shared memory: a total for each warp, then the subtrees before the
  /// chunk, level by level for each line.
  [[nodiscard]] TENFOLD_INLINE State* totals() const { return tile_.end(); }
  [[nodiscard]] TENFOLD_INLINE State& subtree(u32 number) const {
    return totals()[kThreads / kWarp + number * Lines<P>::kPerTile + Lines<P>::own()];
  }

  /// Returns the crew's total.
  TENFOLD_INLINE State share_totals(const State& own) const {
    const auto ignore = [](u32 /*half*/, State /*own*/, State /*other*/) TENFOLD_LAMBDA {};
    const State total = butterfly<kLanes>(own, ignore);
    if constexpr (kWarps == 1) return total;
    if (lane_index() == 0) totals()[thread_index() / kWarp] = total;
    barrier();
    return butterfly<kWarps>(total_of_warp(), ignore);
  }
  /// Each lane takes one of its crew's.
  [[nodiscard]] TENFOLD_INLINE State total_of_warp() const {
    return totals()[Lines<P>::own() * kWarps + lane_index() % kWarps];
  }

  /// The board has the totals of chunks, of groups of `kLanes` chunks, and so on. The block that
  /// ends a group publishes its total.
  [[nodiscard]] TENFOLD_INLINE u64* board() const {
    return lines_.g.board + 1 + u64{lines_.first + Lines<P>::own()} * kWords;
  }
  [[nodiscard]] TENFOLD_INLINE u64 pitch() const {
    return u64{lines_.g.tiles} * Lines<P>::kPerTile * kWords;
  }

  TENFOLD_INLINE void scan_chunks(State total) {
    const u32 member = Lines<P>::member();
    u64* level = board();
    u32 found = 0;
    u32 last = lines_.g.chunks - 1;
    bool ends = true;
    for (u32 index = lines_.chunk; member < kLanes && index != 0; index /= kLanes) {
      const u32 place = index % kLanes;
      if (member < place) total = await(level + (index - place + member) * pitch());
      total = before<kLanes>(place, total, [&](const State& earlier) TENFOLD_LAMBDA {
        if (member == 0) subtree(found) = earlier;
        ++found;
      });
      ends &= place == kLanes - 1;
      level += (last + 1) * pitch();
      last /= kLanes;
      if (ends && last != 0 && member == 0) publish(level + index / kLanes * pitch(), total);
    }
    barrier();
    TENFOLD_NO_UNROLL
    for (u32 i = 0; i < count_bits(lines_.chunk); ++i) extend(State{subtree(i)});
  }

  /// Each word travels with a flag, so no order between them is needed.
  TENFOLD_INLINE static void publish(u64* to, const State& state) {
    const auto words = bit_cast<Words<State>>(state);
    TENFOLD_UNROLL
    for (int i = 0; i < kWords; ++i) post(to + i, u64{1} << 32 | words[i]);
  }
  TENFOLD_INLINE static State await(const u64* from) {
    Words<State> words;
    TENFOLD_UNROLL
    for (int i = 0; i < kWords; ++i) words[i] = static_cast<u32>(await_post(from + i));
    return bit_cast<State>(words);
  }

  const Lines<P>& lines_;
  StagedLines<P, State> tile_;
  State states_[P::kEach];
  State carry_ = R::identity();  ///< Where order is free, all that comes before `states_`.
};

template <class P>
TENFOLD_INLINE void scan_lines(const typename P::Call& call) {
  await_turn();
  u32 block = block_index();
  if constexpr (P::kSplits) {
    // Blocks take their chunks in the order in which they start, so none waits for one that has
    // not.
    u32* const ticket = shared<u32>(shared_address());
    if (thread_index() == 0)
      *ticket = increment(reinterpret_cast<u32*>(Lines<P>::given(call).board), ~0U);
    barrier();
    block = *ticket;
  }
  const Lines<P> lines(call, block);
  Scanner<P>(lines).run(block);
}

}  // namespace tenfold::kernels
