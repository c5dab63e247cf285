// An apply phase whose outputs are contiguous along the line. Each thread stores whole vectors of a
// tile: along a line and then the next, or with `kDownward` down a column and then the next.
// With `kWrapping`, the tile's outputs have no gaps, and vectors run on from one line into the
// next.
#pragma once

#include "cuda/kernels/totals.hpp"

namespace tenfold::kernels {

/// A target, which rounds the values of its channel from `Carried` to `T`.
template <int kPlace, class Carried, class T, bool kAligned>
struct Output {
  static constexpr int kIndex = kPlace;
  static constexpr i64 kSize = sizeof(T);

  template <class Element, int kCount>
  TENFOLD_INLINE static void store(i64 address, const Element (&elements)[kCount]) {
    const auto value = [&](int i)
                           TENFOLD_LAMBDA { return bit_cast<Carried>(elements[i].values[kIndex]); };
    Aligned<T, kCount> vector;
    if constexpr (kCount > 1 && kSame<Carried, f32> && requires { T::narrow(0.0F, 0.0F); }) {
      Aligned<u32, kCount / 2> pairs;
      TENFOLD_UNROLL
      for (int i = 0; i < kCount; i += 2) pairs.items[i / 2] = T::narrow(value(i), value(i + 1));
      vector = bit_cast<decltype(vector)>(pairs);
    } else {
      TENFOLD_UNROLL
      for (int i = 0; i < kCount; ++i) vector.items[i] = canonical(convert<T>(value(i)));
    }
    if constexpr (kAligned && kCount > 1) {
      *global<decltype(vector)>(address) = vector;
    } else {
      TENFOLD_UNROLL
      for (int i = 0; i < kCount; ++i) global<T>(address)[i] = vector.items[i];
    }
  }
};

/// An element of one of a tile's lines, in every operand and target.
template <class P, class = typename P::Operands, class = typename P::Outputs>
struct Spot;

template <class P, class... O, class First, class... Later>
struct Spot<P, List<O...>, List<First, Later...>> {
  using Call = typename P::Call;

  Cursor<P> cursor;
  Array<i64, P::kWidth> targets;
  u32 left = 0;      ///< Where vectors wrap: the elements from here to the end of the line,
  Cursor<P> next{};  ///< and the place as far before the start of the next.

  TENFOLD_INLINE static Spot line(const Call& call, const Tile<P>& tile, u32 line) {
    const Spot start{Cursor<P>::line(call, tile.line + line),
                     locate_targets<P>(call, tile.line + line)};
    return start.moved(call, tile.position(call.geometry));
  }
  /// Counts the elements of all the lines in turn.
  TENFOLD_INLINE static Spot within(const Call& call, const Tile<P>& tile, u32 element) {
    const u32 y = divide(element, call.geometry.by_piece);
    const u32 x = element - y * call.geometry.piece;
    Spot spot = line(call, tile, y).moved(call, x);
    spot.left = call.geometry.piece - x;
    spot.next = line(call, tile, y + 1).moved(call, -i64{spot.left}).cursor;
    return spot;
  }
  [[nodiscard]] TENFOLD_INLINE Spot moved(const Call& call, i64 positions) const {
    Spot spot = *this;
    ((spot.cursor.at[O::kIndex] += positions * stride<O>(call)), ...);
    spot.targets[0] += positions * First::kSize;
    ((spot.targets[Later::kIndex] += positions * Later::kSize), ...);
    return spot;
  }
  /// The elements before the first vector, which starts where the first target is aligned.
  [[nodiscard]] TENFOLD_INLINE u32 head() const {
    return P::kPeels ? static_cast<u32>(-targets[0]) / u32{First::kSize} % P::kVector : 0;
  }
  template <class Element, int kCount>
  TENFOLD_INLINE void store(const Element (&elements)[kCount]) const {
    First::store(targets[0], elements);
    (Later::store(targets[Later::kIndex], elements), ...);
  }

  /// As far as the compiler can know it.
  template <class Own>
  TENFOLD_INLINE static i64 stride(const Call& call) {
    if constexpr (Own::kAccess <= Access::shifted) return sizeof(typename Own::Type);
    return Own::kAccess == Access::broadcast
               ? 0
               : Cursor<P>::field(call, Own::kIndex, Slots::kPositionStride);
  }
};

/// A vector of each operand, on its way from memory. `fetch` and `settle` take the operands that
/// are `kFixed`, which a thread loads once for a line or a column, or else the others.
template <class P, class = typename P::Operands>
struct LineVector;

template <class P, class... O>
struct LineVector<P, List<O...>> {
  using Call = typename P::Call;
  using Elements = Packs<P, P::kVector, Slots::kPositionStride>;
  template <class Own>
  using Part = Pack<P, Own, P::kVector>;

  Elements packs;
  Spot<P> spot;

  template <bool kFixed>
  TENFOLD_INLINE void fetch(const Call& call, bool exists) {
    ((is_fixed(O::kIndex) == kFixed ? fetch_part<O>(call, exists) : void()), ...);
  }
  template <bool kFixed>
  TENFOLD_INLINE void settle(const Call& call) {
    ((is_fixed(O::kIndex) == kFixed
          ? packs.Pack<P, O, P::kVector>::settle(call, address<O>(),
                                                 Part<O>::reaches_out(call, address<O>()))
          : void()),
     ...);
  }
  TENFOLD_INLINE void apply(const Call& call, Totals<P>& totals) {
    settle<false>(call);
    decltype(packs.map(call, 0)) elements[P::kVector];
    TENFOLD_UNROLL
    for (int i = 0; i < P::kVector; ++i) {
      elements[i] = packs.map(call, i);
      if constexpr (HasTotals<P>)
        totals.add(i, P::terms(call, packs.Pack<P, O, P::kVector>::get(i)...));
    }
    spot.store(elements);
  }

 private:
  TENFOLD_INLINE static constexpr bool is_fixed(int operand) {
    return ((P::kFixed >> operand) & 1) != 0;
  }
  template <class Own>
  TENFOLD_INLINE void fetch_part(const Call& call, bool exists) {
    Part<Own>& part = packs;
    const i64 stride = Spot<P>::template stride<Own>(call);
    if constexpr (((P::kWrapping >> Own::kIndex) & 1) != 0) {
      part.fetch_wrapped(call, address<Own>(), spot.next.at[Own::kIndex], stride, spot.left,
                         exists);
    } else {
      part.fetch(call, address<Own>(), stride, P::kVector, exists,
                 Part<Own>::reaches_out(call, address<Own>()));
    }
  }
  template <class Own>
  [[nodiscard]] TENFOLD_INLINE i64 address() const {
    return spot.cursor.at[Own::kIndex];
  }
};

/// Takes the vectors `first`, `first + step`, ... of a line or column, which starts at `start`.
/// `locate` points a spot at one, and returns whether it exists.
template <class P, class Locate>
TENFOLD_INLINE void apply_sweep(const typename P::Call& call, const Spot<P>& start, u32 first,
                                u32 end, u32 step, Totals<P>& totals, Locate locate) {
  LineVector<P> fixed;
  fixed.spot = start;
  fixed.template fetch<true>(call, true);
  fixed.template settle<true>(call);
  TENFOLD_NO_UNROLL
  for (; first < end; first += P::kBatch * step) {
    LineVector<P> vectors[P::kBatch];
    bool exists[P::kBatch];
    TENFOLD_UNROLL
    for (int i = 0; i < P::kBatch; ++i) {
      vectors[i] = fixed;
      exists[i] = locate(vectors[i].spot, first + i * step) & (i == 0 || first + i * step < end);
      vectors[i].template fetch<false>(call, exists[i]);
    }
    TENFOLD_UNROLL
    for (int i = 0; i < P::kBatch; ++i) {
      if (exists[i]) vectors[i].apply(call, totals);
    }
  }
}

/// Takes one by one the elements that lie before a line's first vector or after its last.
template <class P>
TENFOLD_INLINE void apply_edges(const typename P::Call& call, const Tile<P>& tile, u32 lines,
                                u32 width) {
  TENFOLD_NO_UNROLL
  for (u32 i = thread_index(); i < lines * P::kEdge; i += kThreads) {
    const Spot<P> line = Spot<P>::line(call, tile, i / P::kEdge);
    const u32 head = lesser(line.head(), width);
    const u32 which = i % P::kEdge;
    const u32 position = which + (which < head ? 0 : (width - head) / P::kVector * P::kVector);
    if (position >= width) continue;
    const Spot<P> spot =
        P::kWrapping != 0 ? Spot<P>::within(call, tile, position) : line.moved(call, position);
    const decltype(LineVector<P>::Elements::map_at(call, {})) element[]{
        LineVector<P>::Elements::map_at(call, spot.cursor)};
    spot.store(element);
  }
}

/// Takes a tile as one line.
template <class P>
TENFOLD_INLINE void apply_wrapped(const typename P::Call& call, const Tile<P>& tile) {
  const Spot<P> start = Spot<P>::line(call, tile, 0);
  const u32 elements = tile.lines * call.geometry.piece;
  const u32 head = kept(start.head());
  Totals<P> none;
  apply_sweep(call, start, thread_index(), (elements - head) / P::kVector, kThreads, none,
              [&](Spot<P>& spot, u32 vector) TENFOLD_LAMBDA {
                spot = Spot<P>::within(call, tile, head + vector * P::kVector);
                return true;
              });
  apply_edges(call, tile, 1, elements);
}

template <class P>
TENFOLD_INLINE void apply_tile(const typename P::Call& call, u32 block) {
  const Geometry& g = call.geometry;
  const Team team = Team::of(g);
  const Tile<P> tile(g, block);
  if constexpr (P::kWrapping != 0) return apply_wrapped(call, tile);
  const u32 width = kept(tile.width(g));
  const u32 lines = kept(team.y < g.down ? tile.lines : 0);
  if constexpr (P::kDownward) {
    const u32 vectors = team.y < lines ? width / P::kVector : 0;
    TENFOLD_NO_UNROLL
    for (u32 x = team.x * P::kVector; x < vectors * P::kVector; x += g.across * P::kVector) {
      Totals<P> totals;
      apply_sweep(call, Spot<P>::line(call, tile, 0).moved(call, x), team.y, lines, g.down, totals,
                  [&](Spot<P>& spot, u32 y) TENFOLD_LAMBDA {
                    const Spot<P> line = Spot<P>::line(call, tile, y);
                    spot = line.moved(call, line.head() + x);
                    return !P::kPeels || line.head() + x + P::kVector <= width;
                  });
      if constexpr (HasTotals<P>) totals.keep(call, team.y, x);
    }
  } else {
    TENFOLD_NO_UNROLL
    for (u32 y = team.y; y < lines; y += g.down) {
      const Spot<P> line = Spot<P>::line(call, tile, y);
      const Spot<P> start = line.moved(call, line.head());
      const u32 vectors = (width - lesser(line.head(), width)) / P::kVector;
      Totals<P> none;
      apply_sweep(call, start, team.x, vectors, g.across, none,
                  [&](Spot<P>& spot, u32 vector) TENFOLD_LAMBDA {
                    spot = start.moved(call, vector * P::kVector);
                    return true;
                  });
    }
  }
  if constexpr (P::kEdge != 0) apply_edges(call, tile, tile.lines, width);
}

template <class P>
TENFOLD_INLINE void apply_lines(const typename P::Call& call) {
  await_turn();
  apply_tile<P>(call, block_index());
}

}  // namespace tenfold::kernels
