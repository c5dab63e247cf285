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
  /// Segments this short have code of their own, since skewed keys leave many.
  static constexpr int kFewRows = 2;

 public:
  TENFOLD_INLINE static void reduce(const Call& call) {
    const Segments& g = groups_of<P>(call);
    const Index thread = Index{block_index()} * kThreads + thread_index();
    const Index tile = thread / static_cast<Index>(g.columns);
    const Index column = thread - tile * static_cast<Index>(g.columns);
    const auto width = static_cast<Index>(call.geometry.width);
    const Index line = column * P::kVector / width;
    Cursor<P> top = Cursor<P>::line(call, line);
    top.move_along_line(call, column * P::kVector - line * width);
    await_turn();
    if (tile >= g.tiles) return;
    const auto end = static_cast<Index>(g.first_segments[tile + 1]);
    Index own = larger<Index>(g.first_segments[tile], 1) - 1;
    // Each offset is loaded a segment before it is needed.
    Pair<i64> offsets{Segment<P>::offset(g, own), Segment<P>::offset(g, lesser(own + 1, end))};
    TENFOLD_NO_UNROLL
    for (; own < end; ++own) {
      const Segment<P> segment(g, own, offsets.first, offsets.second);
      offsets = {offsets.second, Segment<P>::offset(g, lesser(own + 2, end))};
      if (!segment.reaches(g, tile)) continue;
      const Index unit = tile - segment.first_tile;
      const Index units = segment.units(g);
      const Index first = segment.begin + (unit << g.shift);
      const Index count = lesser(segment.length - (unit << g.shift), Index{1} << g.shift);
      const SegmentTree tree =
          P::kOneTree ? SegmentTree{0, 1, P::kUsualLeaf} : g.trees.of(segment.length);
      const u32 lanes = P::kFolds ? tree.lanes : 1;
      const Partials<P, A> partials(call, column, segment.first_tile);

      State state = over_lanes(lanes, [&](u32 lane) TENFOLD_LAMBDA {
        const Index steps = (count + (lanes - 1 - lane)) >> log2_of(lanes);
        const State share = fold_steps(call, top, first + lane, steps, lanes, tree.leaf);
        if (units > 1) partials.store(unit, lane, share);
        return share;
      });
      if (units > 1) {
        if (!partials.merge(unit, units, lanes)) continue;
        state = over_lanes(lanes, [&](u32 lane) TENFOLD_LAMBDA { return partials.load(0, lane); });
      }
      deliver_vector(call, own * static_cast<Index>(g.outputs) + column * P::kVector, state,
                     segment.length);
    }
  }

 private:
  template <class Item>
  TENFOLD_INLINE static State over_lanes(u32 lanes, Item item) {
    return pairwise<A, P::kFolds ? 8 : 0>(lanes, item);
  }

  /// The rows at `first`, and at every `apart` places from there.
  TENFOLD_INLINE static State fold_steps(const Call& call, const Cursor<P>& top, Index first,
                                         Index steps, u32 apart, u32 leaf) {
    if (steps == 0) return A::identity();
    if (P::kLeaf > kFewRows && steps <= lesser<u32>(leaf, kFewRows))
      return fold_leaf<lesser(kFewRows, P::kLeaf)>(call, top, first, apart,
                                                   static_cast<int>(steps));
    if (P::kLeaf > P::kUsualLeaf && steps <= leaf)
      return fold_leaf<P::kLeaf>(call, top, first, apart, static_cast<int>(steps));
    return pairwise<A>((steps + leaf - 1) >> log2_of(leaf), [&](Index i) TENFOLD_LAMBDA {
      const auto count = static_cast<int>(lesser<Index>(steps - i * leaf, leaf));
      return fold_leaf<P::kUsualLeaf>(call, top, first + i * leaf * apart, apart, count);
    });
  }

  /// Of 1 to `kRows`. The last is loaded again in the place of any that is missing: a load that may
  /// be skipped would keep its registers from all the other code in the loop.
  template <int kRows>
  TENFOLD_INLINE static State fold_leaf(const Call& call, const Cursor<P>& top, Index place,
                                        u32 apart, int count) {
    count = lesser(count, kRows);
    Row rows[kRows];
    Cursor<P> at[kRows];
    TENFOLD_UNROLL
    for (int i = 0; i < kRows; ++i)
      at[i] = element_at(call, top, place + static_cast<u32>(lesser(i, count - 1)) * apart);
    TENFOLD_UNROLL
    for (int i = 0; i < kRows; ++i)
      rows[i].fetch(call, at[i], P::kVector, true, Row::reaches_out(call, at[i]));
    TENFOLD_UNROLL
    for (int i = 0; i < kRows; ++i) rows[i].settle(call, at[i], Row::reaches_out(call, at[i]));
    State states;
    TENFOLD_UNROLL
    for (int position = 0; position < P::kVector; ++position) {
      states[position] =
          fold_slots<P, kRows>(call, count, at[0].index(),
                               [&](int i) TENFOLD_LAMBDA { return rows[i].map(call, position); });
    }
    return states;
  }

  TENFOLD_INLINE static void deliver_vector(const Call& call, Index output, const State& states,
                                            u64 count) {
    if constexpr (P::kStoresVectors) {
      const auto at = locate_targets<P>(call, output);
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
