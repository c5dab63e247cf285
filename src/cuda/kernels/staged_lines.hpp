// A tile of lines in shared memory. Threads fill and empty it in the order of device memory, and in
// between each member of a crew has `kEach` consecutive steps of its line.
#pragma once

#include "cuda/kernels/lines.hpp"

namespace tenfold::kernels {

template <class P, class Item>
class StagedLines {
  using Index = typename P::Index;
  static constexpr u32 kSteps = P::kCrew * P::kEach;
  /// Elements in a vector, which runs across the lines or along one.
  static constexpr int kLoaded = P::kVector * P::kLeaf;
  using Elements = Packs<P, kLoaded, P::kAcross ? Slots::kPositionStride : Slots::kRunStride>;

 public:
  TENFOLD_INLINE explicit StagedLines(const Lines<P>& lines)
      : lines_(lines), first_step_(Index{lines.chunk} * kSteps) {}

  /// This thread's steps. Those that the tile lacks are arbitrary.
  [[nodiscard]] TENFOLD_INLINE Item* own() const {
    return at({Lines<P>::own(), Lines<P>::member() * P::kEach});
  }
  [[nodiscard]] TENFOLD_INLINE void* end() const {
    return at({Lines<P>::kPerTile - 1, kSteps - 1}) + 1;
  }

  /// `make(value, keep)` gives each element's item. The end of a short leaf is not kept.
  template <class Make>
  TENFOLD_INLINE void fill(Make make) const {
    const auto& call = lines_.call;
    const Sweep sweep = lines_.g.loads;
    const u32 vectors = count<kLoaded>(sweep, static_cast<Index>(call.geometry.leaves) * P::kLeaf);
    TENFOLD_NO_UNROLL
    for (u32 first = thread_index(); first < vectors; first += P::kBatch * kThreads) {
      struct {
        Elements packs;
        Cursor<P> cursor;
        Item* to;
        int count;
        bool clipped;
      } batch[P::kBatch];
      TENFOLD_UNROLL
      for (u32 i = 0; i < P::kBatch; ++i) {
        auto& [packs, cursor, to, count, clipped] = batch[i];
        const Spot spot = locate<kLoaded>(sweep, first + i * kThreads);
        cursor = lines_.start(spot.line);
        const int steps = cursor.move_to_leaf(call, (first_step_ + spot.step) / P::kLeaf).count;
        const bool exists = (first + i * kThreads < vectors) & lines_.has(spot.line);
        count = exists ? steps * P::kVector : 0;
        to = at(spot);
        clipped = (count > 0) & Elements::reaches_out(call, cursor);
        packs.fetch(call, cursor, count, count > 0, clipped);
      }
      TENFOLD_UNROLL
      for (auto& [packs, cursor, to, count, clipped] : batch) {
        if (count == 0) continue;
        packs.settle(call, cursor, clipped);
        TENFOLD_UNROLL
        for (int i = 0; i < kLoaded; ++i) {
          const auto mapped = packs.map(call, i);
          to[i * neighbour()] = make(mapped.values[0], mapped.keep[0] & (P::kAcross || i < count));
        }
      }
    }
  }

  /// Stores `finish(item)` as the result of each step.
  template <class Finish>
  TENFOLD_INLINE void empty(Finish finish) const {
    constexpr int kStored = P::kStoresVectors ? kLoaded : 1;
    const Sweep sweep = P::kStoresVectors ? lines_.g.loads : lines_.g.elements;
    const auto steps = static_cast<Index>(lines_.g.steps);
    const u32 vectors = count<kStored>(sweep, steps);
    TENFOLD_UNROLL_BY_4
    for (u32 vector = thread_index(); vector < vectors; vector += kThreads) {
      const Spot spot = locate<kStored>(sweep, vector);
      const Index step = first_step_ + spot.step;
      if (!lines_.has(spot.line) | (step >= steps)) continue;
      const Item* const from = at(spot);
      if constexpr (P::kStoresVectors) {
        const auto targets = lines_.targets(spot.line, step);
        const auto value = [&](int i) TENFOLD_LAMBDA {
          const decltype(finish(*from)) results[]{finish(from[i * neighbour()])};
          return canonical(P::finish(lines_.call, targets, results, 0));
        };
        Aligned<decltype(value(0)), kStored> values;
        TENFOLD_UNROLL
        for (int i = 0; i < kStored; ++i) values.items[i] = value(i);
        *global<decltype(values)>(targets[0]) = values;
      } else {
        lines_.store(spot.line, step, finish(*from));
      }
    }
  }

 private:
  /// Within the tile.
  struct Spot {
    u32 line;
    u32 step;
  };

  /// The vectors of a sweep over the tile, where a line has so many steps in all.
  template <int kCount>
  [[nodiscard]] TENFOLD_INLINE u32 count(Sweep sweep, Index steps) const {
    if constexpr (!P::kAcross) return sweep.inner * Lines<P>::kPerTile;
    return Lines<P>::kPerTile / kCount * lesser<Index>(kSteps, steps - first_step_);
  }
  template <int kCount>
  TENFOLD_INLINE static Spot locate(Sweep sweep, u32 vector) {
    if constexpr (P::kAcross) {
      constexpr u32 kInner = Lines<P>::kPerTile / kCount;
      return {vector % kInner * kCount, vector / kInner};
    } else {
      const u32 line = Lines<P>::kPerTile == 1 ? 0 : divide(vector, sweep.by_inner);
      return {line, (vector - line * sweep.inner) * kCount};
    }
  }
  [[nodiscard]] TENFOLD_INLINE Item* at(Spot spot) const {
    return crew_memory<Item>() +
           (spot.line * lines_.g.line_pitch + spot.step / P::kEach * lines_.g.member_pitch +
            spot.step % P::kEach);
  }
  /// From an item to that of the next element in its vector.
  [[nodiscard]] TENFOLD_INLINE u32 neighbour() const {
    return P::kAcross ? lines_.g.line_pitch : 1;
  }

  const Lines<P>& lines_;
  Index first_step_;
};

}  // namespace tenfold::kernels
