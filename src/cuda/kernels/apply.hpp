// An apply phase whose outputs are contiguous along the line. Each thread stores whole vectors of a
// tile: along a line and then the next, or with `kDownward` down a column and then the next.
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

/// A vector of one of a tile's lines, on its way from memory.
template <class P, class = typename P::Operands, class = typename P::Outputs>
class LineVector;

template <class P, class... O, class First, class... Later>
class LineVector<P, List<O...>, List<First, Later...>> {
  using Call = typename P::Call;
  using Elements = Packs<P, P::kVector, Slots::kPositionStride>;
  using Element = decltype(Elements::map_at(Call{}, {}));

 public:
  /// Vectors start where the first target is aligned, if lines may start anywhere else.
  TENFOLD_INLINE void locate(const Call& call, const Tile<P>& tile, u32 line, u32 vector) {
    start_line(call, tile, line);
    const u32 position = head() + vector * P::kVector;
    exists_ = line < tile.lines && position + P::kVector <= tile.width(call.geometry);
    move(call, position);
    clipped_ = exists_ & Elements::reaches_out(call, cursor_);
  }
  /// Takes the operands that are `kFixed`, which a thread loads once for a line or column, or else
  /// the others.
  template <bool kFixed>
  TENFOLD_INLINE void fetch(const Call& call) {
    ((is_fixed<O>() == kFixed
          ? packs_.Pack<P, O, P::kVector>::fetch(call, cursor_.at[O::kIndex], stride<O>(call),
                                                 P::kVector, exists_ || kFixed, clipped_)
          : void()),
     ...);
  }
  template <bool kFixed>
  TENFOLD_INLINE void settle(const Call& call) {
    ((is_fixed<O>() == kFixed
          ? packs_.Pack<P, O, P::kVector>::settle(call, cursor_.at[O::kIndex], clipped_)
          : void()),
     ...);
  }
  TENFOLD_INLINE void apply(const Call& call, Totals<P>& totals) {
    if (!exists_) return;
    settle<false>(call);
    Element elements[P::kVector];
    TENFOLD_UNROLL
    for (int i = 0; i < P::kVector; ++i) {
      elements[i] = packs_.map(call, i);
      if constexpr (HasTotals<P>)
        totals.add(i, P::terms(call, packs_.Pack<P, O, P::kVector>::get(i)...));
    }
    store(elements);
  }

  /// Takes one of the elements of a line that lie before its first vector or after its last.
  TENFOLD_INLINE void apply_to_edge(const Call& call, const Tile<P>& tile, u32 line, u32 which) {
    start_line(call, tile, line);
    const u32 width = tile.width(call.geometry);
    const u32 before = lesser(head(), width);
    const u32 position = which + (which < before ? 0 : (width - before) / P::kVector * P::kVector);
    if (position >= width) return;
    move(call, position);
    store<1>({Elements::map_at(call, cursor_)});
  }

 private:
  template <class Own>
  TENFOLD_INLINE static constexpr bool is_fixed() {
    return ((P::kFixed >> Own::kIndex) & 1) != 0;
  }
  /// As far as the compiler can know it.
  template <class Own>
  TENFOLD_INLINE static i64 stride(const Call& call) {
    if constexpr (Own::kAccess <= Access::shifted) return sizeof(typename Own::Type);
    return Own::kAccess == Access::broadcast
               ? 0
               : Cursor<P>::field(call, Own::kIndex, Slots::kPositionStride);
  }
  TENFOLD_INLINE void start_line(const Call& call, const Tile<P>& tile, u32 line) {
    cursor_ = Cursor<P>::line(call, tile.line + line);
    targets_ = locate_targets<P>(call, tile.line + line);
    move(call, static_cast<i64>(tile.position(call.geometry)));
  }
  TENFOLD_INLINE void move(const Call& call, i64 positions) {
    ((cursor_.at[O::kIndex] += positions * stride<O>(call)), ...);
    targets_[0] += positions * First::kSize;
    ((targets_[Later::kIndex] += positions * Later::kSize), ...);
  }
  [[nodiscard]] TENFOLD_INLINE u32 head() const {
    return P::kPeels ? static_cast<u32>(-targets_[0]) / u32{First::kSize} % P::kVector : 0;
  }
  template <int kCount>
  TENFOLD_INLINE void store(const Element (&elements)[kCount]) const {
    First::store(targets_[0], elements);
    (Later::store(targets_[Later::kIndex], elements), ...);
  }

  Elements packs_;
  Cursor<P> cursor_;
  Array<i64, P::kWidth> targets_;
  bool exists_;
  bool clipped_;
};

/// One thread's share of a line, or of a column.
template <class P>
TENFOLD_INLINE void apply_sweep(const typename P::Call& call, const Tile<P>& tile, u32 outer,
                                Pair<u32> range, u32 step, Totals<P>& totals) {
  const auto locate = [&](LineVector<P>& vector, u32 inner) TENFOLD_LAMBDA {
    vector.locate(call, tile, P::kDownward ? inner : outer, P::kDownward ? outer : inner);
  };
  LineVector<P> fixed;
  locate(fixed, 0);
  fixed.template fetch<true>(call);
  fixed.template settle<true>(call);
  TENFOLD_NO_UNROLL
  for (u32 inner = range.first; inner < range.second; inner += P::kBatch * step) {
    LineVector<P> vectors[P::kBatch];
    TENFOLD_UNROLL
    for (int i = 0; i < P::kBatch; ++i) {
      vectors[i] = fixed;
      locate(vectors[i], inner + i * step);
      vectors[i].template fetch<false>(call);
    }
    TENFOLD_UNROLL
    for (LineVector<P>& vector : vectors) vector.apply(call, totals);
  }
}

template <class P>
TENFOLD_INLINE void apply_tile(const typename P::Call& call, u32 block) {
  const Geometry& g = call.geometry;
  const Team team = Team::of(g);
  const Tile<P> tile(g, block);
  const u32 lines = team.y < g.down ? tile.lines : 0;
  const u32 vectors = team.y < g.down ? tile.width(g) / P::kVector : 0;
  Totals<P> totals;
  if constexpr (P::kDownward) {
    TENFOLD_NO_UNROLL
    for (u32 vector = team.x; vector < vectors; vector += g.across) {
      totals = {};
      apply_sweep(call, tile, vector, {team.y, lines}, g.down, totals);
      if constexpr (HasTotals<P>) totals.keep(call, team.y, vector * P::kVector);
    }
  } else {
    TENFOLD_NO_UNROLL
    for (u32 line = team.y; line < lines; line += g.down)
      apply_sweep(call, tile, line, {team.x, vectors}, g.across, totals);
  }
  if constexpr (P::kEdge != 0) {
    TENFOLD_NO_UNROLL
    for (u32 i = thread_index(); i < tile.lines * P::kEdge; i += kThreads)
      LineVector<P>().apply_to_edge(call, tile, i / P::kEdge, i % P::kEdge);
  }
}

template <class P>
TENFOLD_INLINE void apply_lines(const typename P::Call& call) {
  await_turn();
  apply_tile<P>(call, block_index());
}

}  // namespace tenfold::kernels
