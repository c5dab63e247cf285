// Segments of rows. A thread takes a vector of positions through all the units of a tile, and has
// nothing to share with any other until a segment turns out to be long.
#pragma once

#include "cuda/kernels/regroup.hpp"
#include "cuda/kernels/segments.hpp"

namespace tenfold::kernels {

template <class P>
class SegmentColumns {
  using A = Columns<P>;
  using Call = typename P::Call;
  using Index = typename P::Index;
  using State = typename A::State;
  using Row = Packs<P, P::kVector, Slots::kPositionStride>;

 public:
  TENFOLD_INLINE static void reduce(const Call& call) {
    const Segments& g = groups_of<P>(call);
    const u64 thread = u64{block_index()} * kThreads + thread_index();
    const u64 tile = thread / g.columns;
    const u64 column = thread - tile * g.columns;
    const u64 line = column * P::kVector / call.geometry.width;
    Cursor<P> top = Cursor<P>::line(call, static_cast<Index>(line));
    top.move_along_line(call, static_cast<Index>(column * P::kVector - line * call.geometry.width));
    await_turn();
    if (tile >= g.tiles) return;
    const u64 end = g.first_segments[tile + 1];
    Lead lead(call, tile, column, end);
    TENFOLD_NO_UNROLL
    for (u64 own = larger<u64>(g.first_segments[tile], 1) - 1; own < end; ++own) {
      const Segment<P> segment(g, own);
      if (!segment.reaches(g, tile)) continue;
      const u64 unit = tile - segment.first_tile;
      const u64 units = segment.units(g);
      const u64 first = segment.begin + (unit << g.shift);
      const auto count =
          static_cast<Index>(lesser(segment.length - (unit << g.shift), u64{1} << g.shift));
      const SegmentTree tree = g.trees.of(segment.length);
      const u32 lanes = P::kFolds ? tree.lanes : 1;
      const Partials<P, A> partials(call, column, segment.first_tile);

      State state = over_lanes(lanes, [&](u32 lane) TENFOLD_LAMBDA {
        const Index steps = (count + (lanes - 1 - lane)) >> log2_of(lanes);
        const State share = fold_steps(call, top, first + lane, steps, lanes, tree.leaf, lead);
        if (units > 1) partials.store(unit, lane, share);
        return share;
      });
      if (units > 1) {
        if (!partials.merge(unit, units, lanes)) continue;
        state = over_lanes(lanes, [&](u32 lane) TENFOLD_LAMBDA { return partials.load(0, lane); });
      }
      deliver_vector(call, own * g.outputs + column * P::kVector, state, segment.length);
    }
  }

 private:
  /// Prefetches a tile's next rows, which a thread has no registers for, or has not yet found the
  /// segments of. The threads that one prefetch serves take the rows in turn.
  class Lead {
    static constexpr bool kLeads = Row::kStreams && !P::kFolds && !P::kReversed;

   public:
    TENFOLD_INLINE Lead(const Call& call, u64 tile, u64 column, u64 end)
        : turn_(static_cast<u32>(column) % Row::kPrefetched) {
      if (!kLeads || end == 0) return;
      const Segments& g = groups_of<P>(call);
      const Segment<P> last(g, end - 1);
      end_ = last.begin + lesser(last.length, (tile + 1 - last.first_tile) << g.shift);
    }
    TENFOLD_INLINE void keep_ahead_of(const Call& call, const Cursor<P>& top, u64 place) {
      if constexpr (kLeads) {
        const u64 end = lesser(place + call.geometry.lead / (kThreads * Row::kBytes), end_);
        TENFOLD_NO_UNROLL
        for (next_ = larger(next_, place + turn_); next_ < end; next_ += Row::kPrefetched)
          Row::prefetch(element_at(call, top, next_));
      }
    }

   private:
    u32 turn_;
    u64 next_ = 0;
    u64 end_ = 0;
  };

  template <class Item>
  TENFOLD_INLINE static State over_lanes(u32 lanes, Item item) {
    return pairwise<A, P::kFolds ? 8 : 0>(lanes, item);
  }

  /// The rows at `first`, and at every `apart` places from there.
  TENFOLD_INLINE static State fold_steps(const Call& call, const Cursor<P>& top, u64 first,
                                         Index steps, u32 apart, u32 leaf, Lead& lead) {
    return pairwise<A>((steps + leaf - 1) >> log2_of(leaf), [&](Index i) TENFOLD_LAMBDA {
      const auto count = static_cast<int>(lesser<Index>(steps - i * leaf, leaf));
      const u64 place = first + u64{i} * leaf * apart;
      lead.keep_ahead_of(call, top, place + count);
      return count == P::kUsualLeaf ? fold_leaf(call, top, place, apart, P::kUsualLeaf)
                                    : fold_leaf(call, top, place, apart, count);
    });
  }

  TENFOLD_INLINE static State fold_leaf(const Call& call, const Cursor<P>& top, u64 place,
                                        u32 apart, int count) {
    Row rows[P::kLeaf];
    Cursor<P> at[P::kLeaf];
    TENFOLD_UNROLL
    for (int i = 0; i < P::kLeaf; ++i) {
      // Only the order must not be read past its end.
      at[i] = element_at(call, top,
                         place + static_cast<u32>(P::kGathers ? lesser(i, count - 1) : i) * apart);
    }
    const auto clipped = [&](int i)
                             TENFOLD_LAMBDA { return (i < count) & Row::reaches_out(call, at[i]); };
    TENFOLD_UNROLL
    for (int i = 0; i < P::kLeaf; ++i)
      rows[i].fetch(call, at[i], P::kVector, i < count, clipped(i));
    TENFOLD_UNROLL
    for (int i = 0; i < P::kLeaf; ++i) rows[i].settle(call, at[i], clipped(i));
    State states;
    TENFOLD_UNROLL
    for (int position = 0; position < P::kVector; ++position) {
      states[position] = fold_slots<P>(call, count, at[0].index(), [&](int i) TENFOLD_LAMBDA {
        return rows[i].map(call, position);
      });
    }
    return states;
  }

  TENFOLD_INLINE static void deliver_vector(const Call& call, u64 output, const State& states,
                                            u64 count) {
    if constexpr (P::kStoresVectors) {
      const auto at = locate_targets<P>(call, static_cast<Index>(output));
      const auto result = [&](int i) TENFOLD_LAMBDA {
        const Array<decltype(P::Reducer::finish(states[i][0], call.arguments)), 1> results{
            {P::Reducer::finish(states[i][0], call.arguments)}};
        return canonical(P::finish(call, at, results, static_cast<i64>(count)));
      };
      Aligned<decltype(result(0)), P::kVector> vector;
      TENFOLD_UNROLL
      for (int i = 0; i < P::kVector; ++i) vector.items[i] = result(i);
      *global<decltype(vector)>(at[0]) = vector;
    } else {
      TENFOLD_UNROLL
      for (int i = 0; i < P::kVector; ++i) deliver_group<P>(call, output + i, states[i], count);
    }
  }
};

template <class P>
TENFOLD_INLINE void reduce_segment_columns(const typename P::Call& call) {
  SegmentColumns<P>::reduce(call);
}

}  // namespace tenfold::kernels
