// Segments with no line. A warp takes a tile, 32 segments at a time, and a lane loads a *pack* of
// `kBatch` leaves. The packs of short units are dealt out to the lanes in order, so that loads are
// coalesced whatever the lengths. A long unit has the whole warp.
#pragma once

#include "cuda/kernels/segments.hpp"
#include "cuda/kernels/warp.hpp"

namespace tenfold::kernels {

template <class P>
class SegmentRows {
  using A = Channels<P>;
  using Call = typename P::Call;
  using Index = typename P::Index;
  using State = StateOf<P>;
  static constexpr u32 kPack = P::kBatch * P::kLeaf;
  using Elements = Packs<P, kPack, Slots::kRunStride>;
  /// Among short units, each lane prefetches the pack that lies this many further on. A long unit
  /// would lose 4 to 9 points by it.
  static constexpr u32 kLead = 2 * kWarp;

  /// One lane's unit.
  struct Unit {
    Index first;    ///< Its place; in an array, its index.
    i64 address;    ///< Of the array.
    u32 remaining;  ///< Elements from there to the segment's end, or any number that is larger than
                    ///< a unit.
  };

 public:
  TENFOLD_INLINE static void reduce(const Call& call) {
    const Segments& g = groups_of<P>(call);
    const Index warp = Index{block_index()} * (kThreads / kWarp) + thread_index() / kWarp;
    const auto tiles = static_cast<Index>(g.tiles);
    const Index column = g.columns == 1 ? 0 : warp / tiles;
    const Index tile = warp - column * tiles;
    await_turn();
    if (warp >= g.tiles * g.columns) return;
    const Cursor<P> row = Cursor<P>::line(call, column);
    const auto end = static_cast<Index>(g.first_segments[tile + 1]);
    // About where its elements end. Those of the next tile may have left the cache already.
    const Index far = larger((tile + 1) << g.shift, end * g.weight) - end * g.weight;
    State combined = A::identity();
    TENFOLD_NO_UNROLL
    for (Index first = larger<Index>(g.first_segments[tile], 1) - 1; first < end; first += kWarp) {
      const Index own = first + lane_index();
      const Segment<P> segment(g, lesser(own, end - 1));
      if (own + kWarp < end)
        prefetch(reinterpret_cast<i64>(g.offsets.address) + (own + i64{kWarp}) * g.offsets.stride);
      const bool exists = own < end && segment.reaches(g, tile);
      const Index unit = tile - segment.first_tile;
      const Index skipped = unit << g.shift;
      const auto remaining = static_cast<u32>(lesser<Index>(segment.length - skipped, 1U << 31));
      const Unit whole{segment.begin + skipped, segment.address, remaining};
      const u32 packs = exists ? packs_of(g, remaining) : 0;
      const bool is_long = packs > kWarp / 2;
      const u32 long_units = vote(is_long);
      State state = fold_short_units(call, row, whole, is_long ? 0 : packs, far);
      TENFOLD_NO_UNROLL
      for (u32 rest = long_units; rest != 0; rest &= rest - 1) {
        const u32 owner = log2_of(rest & -rest);
        const State total = fold_long_unit(call, row, unit_of(whole, owner));
        state = select(lane_index() == owner, shuffle(total, 0), state);
      }
      if constexpr (P::kCombines) {
        combined = A::merge(combined, state);
      } else if (exists) {
        conclude(call, {call, column, segment.first_tile}, unit, segment.units(g), state,
                 own * static_cast<Index>(g.outputs) + column, segment.length);
      }
    }
    if constexpr (P::kCombines) {
      merge_lanes<A>(combined, 1, kWarp);
      if (lane_index() == 0) conclude(call, {call, 0, 0}, tile, tiles, combined, 0, g.length);
    }
  }

 private:
  TENFOLD_INLINE static void conclude(const Call& call, const Partials<P, A>& partials, Index unit,
                                      Index units, State state, Index output, u64 count) {
    if (units > 1) {
      partials.store(unit, 0, state);
      if (!partials.merge(unit, units, 1)) return;
      state = partials.load(0, 0);
    }
    deliver_group<P>(call, output, state, count);
  }

  /// An empty unit takes a lane too.
  TENFOLD_INLINE static u32 packs_of(const Segments& g, u32 remaining) {
    return larger((lesser(remaining, 1U << g.shift) + kPack - 1) / kPack, 1U);
  }
  TENFOLD_INLINE static Unit unit_of(const Unit& own, u32 lane) {
    return {shuffle(own.first, lane), P::kHasTable ? shuffle(own.address, lane) : 0,
            shuffle(own.remaining, lane)};
  }

  /// Gives each lane the state of its unit. A round takes as many whole ones as fit.
  TENFOLD_INLINE static State fold_short_units(const Call& call, const Cursor<P>& row,
                                               const Unit& own, u32 own_packs, Index far) {
    const u32 lane = lane_index();
    const u32 own_end = scan_warp(own_packs);
    const u32 total = shuffle(own_end, kWarp - 1);
    State result = A::identity();
    TENFOLD_NO_UNROLL
    for (u32 done = 0; done < total;) {
      const u32 pack = done + lane;
      const u32 owner = owner_of(pack, own_end);
      const Unit unit = unit_of(own, owner);
      const u32 end = shuffle(own_end, owner);
      const u32 within = pack - end + shuffle(own_packs, owner);
      const bool fits = pack < total && end <= done + kWarp;
      const bool leads =
          !P::kHasTable && !P::kReversed && unit.first + (within + kLead) * kPack < far;

      State state = fold_pack(call, row, unit, within, fits, leads);
      TENFOLD_UNROLL
      for (u32 distance = 1; distance <= kWarp / 4; distance *= 2) {
        // Only the lanes that lead a subtree are read again, so the others may hold anything.
        const State next = shuffle(state, lane + distance);
        if (pack + distance < end) state = A::merge(state, next);
      }
      const State offered = shuffle(state, own_end - own_packs - done);
      result = select(own_packs != 0 && own_end > done, offered, result);
      done += count_bits(vote(fits));
    }
    return result;
  }

  /// Its state is in the first lane. Each lane keeps the total of one sweep.
  TENFOLD_INLINE static State fold_long_unit(const Call& call, const Cursor<P>& row,
                                             const Unit& unit) {
    const u32 packs = packs_of(groups_of<P>(call), unit.remaining);
    const u32 sweeps = (packs + kWarp - 1) / kWarp;
    State own = A::identity();
    TENFOLD_NO_UNROLL
    for (u32 sweep = 0; sweep < sweeps; ++sweep) {
      const u32 pack = sweep * kWarp + lane_index();
      State state = fold_pack(call, row, unit, pack, pack < packs, false);
      merge_lanes<A>(state, 1, kWarp);
      own = select(lane_index() == sweep, shuffle(state, 0), own);
    }
    merge_lanes<A>(own, 1, sweeps);
    return own;
  }

  /// The first lane whose packs end past `pack`.
  TENFOLD_INLINE static u32 owner_of(u32 pack, u32 own_end) {
    u32 owner = 0;
    TENFOLD_UNROLL
    for (u32 step = kWarp / 2; step != 0; step /= 2)
      owner += shuffle(own_end, owner + step - 1) <= pack ? step : 0;
    return owner;
  }

  /// The whole warp calls it.
  TENFOLD_INLINE static State fold_pack(const Call& call, Cursor<P> row, const Unit& unit, u32 pack,
                                        bool exists, bool leads) {
    const u32 skipped = pack * kPack;
    const Index place = unit.first + skipped;
    if constexpr (P::kHasTable) row.at[0] = unit.address;
    const int count = exists ? static_cast<int>(lesser(unit.remaining - skipped, kPack)) : 0;
    const bool any_short = any_lane((count > 0) & (count < static_cast<int>(kPack)));
    const auto fold = [&](int present, auto element) TENFOLD_LAMBDA {
      return subtree<A, P::kBatch>([&](int leaf) TENFOLD_LAMBDA {
        const int before = leaf * P::kLeaf;
        if (present <= before) return A::identity();
        return fold_slots<P>(call, lesser(present - before, P::kLeaf),
                             row.index() + static_cast<i64>(place) + before,
                             [&](int slot) TENFOLD_LAMBDA { return element(before + slot); });
      });
    };
    if (count == 0) return A::identity();
    if constexpr (!P::kGathers) {
      const Cursor<P> cursor = element_at(call, row, place);
      Cursor<P> later = cursor;
      later.move_along_run(call, kLead * kPack);
      if (!reaches_out(call, cursor, unit, skipped)) {
        Elements packs;
        packs.fetch(call, cursor, count, true, false);
        if (leads) Elements::prefetch(later);
        packs.settle(call, cursor, false);
        const auto element = [&](int slot) TENFOLD_LAMBDA { return packs.map(call, slot); };
        if (P::kIgnoresZeros && any_short) packs.zero_from(count);
        return !P::kIgnoresZeros && any_short ? fold(count, element) : fold(kPack, element);
      }
    }
    return fold(count, [&](int slot) TENFOLD_LAMBDA {
      return Elements::map_at(call, element_at(call, row, place + lesser(slot, count - 1)));
    });
  }

  /// Whether a pack's vectors would leave the view, or the array.
  TENFOLD_INLINE static bool reaches_out(const Call& call, const Cursor<P>& cursor,
                                         const Unit& unit, u32 skipped) {
    if constexpr (!P::kHasTable) return Elements::reaches_out(call, cursor);
    constexpr u32 kMargin = (kCopyBytes + P::kElementSize - 1) / P::kElementSize;
    const bool starts_within = cursor.at[0] / kCopyBytes * kCopyBytes >= unit.address;
    return !starts_within || unit.remaining - skipped < kPack + kMargin;
  }
};

template <class P>
TENFOLD_INLINE void reduce_segment_rows(const typename P::Call& call) {
  SegmentRows<P>::reduce(call);
}

}  // namespace tenfold::kernels
