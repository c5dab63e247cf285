// Segments with no line. A warp takes a tile, 32 segments at a time. Their leaves are dealt out to
// its lanes in order, so that its loads are coalesced whatever the segments' lengths.
#pragma once

#include "cuda/kernels/segments.hpp"
#include "cuda/kernels/warp.hpp"

namespace tenfold::kernels {

template <class P>
class SegmentRows {
  using A = Channels<P>;
  using Call = typename P::Call;
  using State = StateOf<P>;
  using Elements = typename RunLeaf<P>::Elements;
  /// Each lane prefetches its leaf of a later round.
  static constexpr i64 kLead = 2 * kWarp * P::kLeaf;

  /// One lane's unit.
  struct Unit {
    u64 first;      ///< Its place; in an array, its index.
    i64 address;    ///< Of the array.
    u32 remaining;  ///< Elements from there to the segment's end, or any number that is larger than
                    ///< a unit.
  };

 public:
  TENFOLD_INLINE static void reduce(const Call& call) {
    const Segments& g = groups_of<P>(call);
    const u64 warp = u64{block_index()} * (kThreads / kWarp) + thread_index() / kWarp;
    const u64 column = g.columns == 1 ? 0 : warp / g.tiles;
    const u64 tile = warp - column * g.tiles;
    await_turn();
    if (warp >= g.tiles * g.columns) return;
    const Cursor<P> row = Cursor<P>::line(call, static_cast<typename P::Index>(column));
    const u64 end = g.first_segments[tile + 1];
    State combined = A::identity();
    TENFOLD_NO_UNROLL
    for (u64 first = larger<u64>(g.first_segments[tile], 1) - 1; first < end; first += kWarp) {
      const u64 own = first + lane_index();
      const Segment<P> segment(g, lesser(own, end - 1));
      const bool exists = own < end && segment.reaches(g, tile);
      const u64 unit = tile - segment.first_tile;
      const u64 skipped = unit << g.shift;
      const auto remaining = static_cast<u32>(lesser<u64>(segment.length - skipped, 1U << 31));
      const State state =
          fold_units(call, row, {segment.begin + skipped, segment.address, remaining}, exists);
      if constexpr (P::kCombines) {
        combined = A::merge(combined, state);
      } else if (exists) {
        conclude(call, {call, column, segment.first_tile}, unit, segment.units(g), state,
                 own * g.outputs + column, segment.length);
      }
    }
    if constexpr (P::kCombines) {
      merge_lanes<A>(combined, 1, kWarp);
      if (lane_index() == 0) conclude(call, {call, 0, 0}, tile, g.tiles, combined, 0, g.length);
    }
  }

 private:
  TENFOLD_INLINE static void conclude(const Call& call, const Partials<P, A>& partials, u64 unit,
                                      u64 units, State state, u64 output, u64 count) {
    if (units > 1) {
      partials.store(unit, 0, state);
      if (!partials.merge(unit, units, 1)) return;
      state = partials.load(0, 0);
    }
    deliver_group<P>(call, output, state, count);
  }

  /// An empty unit takes a lane too.
  TENFOLD_INLINE static u32 leaves_of(const Segments& g, u32 remaining) {
    return larger((lesser(remaining, 1U << g.shift) + P::kLeaf - 1) / P::kLeaf, 1U);
  }

  /// Gives each lane the state of its unit. A round takes whole *sweeps*: a unit's next 32 leaves,
  /// or its last few.
  TENFOLD_INLINE static State fold_units(const Call& call, const Cursor<P>& row, const Unit& own,
                                         bool exists) {
    const Segments& g = groups_of<P>(call);
    const u32 lane = lane_index();
    const u32 own_leaves = exists ? leaves_of(g, own.remaining) : 0;
    const u32 own_end = scan_warp(own_leaves);
    const u32 total = shuffle(own_end, kWarp - 1);
    State result = A::identity();
    State sweeps = A::identity();  // Of a long unit: one in each lane.
    TENFOLD_NO_UNROLL
    for (u32 done = 0; done < total;) {
      const u32 leaf = done + lane;
      const u32 owner = owner_of(leaf, own_end);
      const Unit unit{shuffle(own.first, owner), P::kHasTable ? shuffle(own.address, owner) : 0,
                      shuffle(own.remaining, owner)};
      const u32 end = shuffle(own_end, owner);
      const u32 leaves = leaves_of(g, unit.remaining);
      const u32 within = leaf - (end - leaves);
      const u32 sweep_end = lesser(end, leaf - within % kWarp + kWarp);
      const bool fits = leaf < total && sweep_end <= done + kWarp;

      State state = fold_leaf(call, row, unit, within * P::kLeaf, fits);
      TENFOLD_UNROLL
      for (u32 distance = 1; distance < kWarp; distance *= 2) {
        const bool takes = fits && within % (2 * distance) == 0 && leaf + distance < sweep_end;
        const State next = shuffle(state, lane + distance);
        if (takes) state = A::merge(state, next);
      }
      if (const u32 first_leaves = shuffle(leaves, 0); first_leaves > kWarp) {
        const u32 sweep = shuffle(within, 0) / kWarp;
        sweeps = select(lane == sweep, shuffle(state, 0), sweeps);
        if ((sweep + 1) * kWarp >= first_leaves) {
          merge_lanes<A>(sweeps, 1, sweep + 1);
          state = select(lane == 0, sweeps, state);
          sweeps = A::identity();
        }
      }
      const State offered = shuffle(state, larger(own_end - own_leaves, done) - done);
      const u32 taken = count_bits(vote(fits));
      result = select(exists && own_end > done && own_end <= done + taken, offered, result);
      done += taken;
    }
    return result;
  }

  /// The first lane whose leaves end past `leaf`.
  TENFOLD_INLINE static u32 owner_of(u32 leaf, u32 own_end) {
    u32 owner = 0;
    TENFOLD_UNROLL
    for (u32 step = kWarp / 2; step != 0; step /= 2)
      owner += shuffle(own_end, owner + step - 1) <= leaf ? step : 0;
    return owner;
  }

  /// The whole warp calls it.
  TENFOLD_INLINE static State fold_leaf(const Call& call, Cursor<P> row, const Unit& unit,
                                        u32 skipped, bool exists) {
    const u64 place = unit.first + skipped;
    if constexpr (P::kHasTable) row.at[0] = unit.address;
    RunLeaf<P> leaf;
    leaf.count = exists ? static_cast<int>(lesser<u32>(unit.remaining - skipped, P::kLeaf)) : 0;
    const bool any_short = any_lane(leaf.is_short());
    if constexpr (!P::kGathers) {
      leaf.cursor = element_at(call, row, place);
      leaf.clipped = false;
      Cursor<P> later = leaf.cursor;
      later.move_along_run(call, kLead);
      if (exists) Elements::prefetch(later);
      if (!reaches_out(call, leaf.cursor, unit, skipped)) {
        leaf.fetch(call);
        return leaf.fold(call, any_short);
      }
    }
    if (leaf.count == 0) return A::identity();
    return fold_slots<P>(call, leaf.count, row.index() + static_cast<i64>(place),
                         [&](int slot) TENFOLD_LAMBDA {
                           return Elements::map_at(
                               call, element_at(call, row, place + lesser(slot, leaf.count - 1)));
                         });
  }

  /// Whether a leaf's vectors would leave the view, or the array.
  TENFOLD_INLINE static bool reaches_out(const Call& call, const Cursor<P>& cursor,
                                         const Unit& unit, u32 skipped) {
    if constexpr (!P::kHasTable) return Elements::reaches_out(call, cursor);
    constexpr u32 kMargin = (kCopyBytes + P::kElementSize - 1) / P::kElementSize;
    const bool starts_within = cursor.at[0] / kCopyBytes * kCopyBytes >= unit.address;
    return !starts_within || unit.remaining - skipped < P::kLeaf + kMargin;
  }
};

template <class P>
TENFOLD_INLINE void reduce_segment_rows(const typename P::Call& call) {
  SegmentRows<P>::reduce(call);
}

}  // namespace tenfold::kernels
