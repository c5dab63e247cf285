// A tile of lines in shared memory. Threads fill and empty it in the order of device memory, and in
// between each member of a crew has `kEach` consecutive steps of its line.
#pragma once

#include "cuda/kernels/lines.hpp"

namespace tenfold::kernels {

template <class P, class Item>
class StagedLines {
  using Index = typename P::Index;
  static constexpr LineTile kTile{P::kCrew, P::kEach, P::kAcross};
  static constexpr u32 kLines = Lines<P>::kPerTile;
  static constexpr u32 kSteps = P::kCrew * P::kEach;
  /// Elements in a vector, which runs across the lines or along one. None is ever cut short.
  static constexpr int kLoaded = P::kVector * P::kLeaf;
  static constexpr u32 kNeighbour = P::kAcross ? kTile.line_pitch() : 1;
  using Elements = Packs<P, kLoaded, P::kAcross ? Slots::kPositionStride : Slots::kRunStride>;

 public:
  static constexpr u32 kBytes = (kTile.items() * sizeof(Item) + 15) / 16 * 16;

  TENFOLD_INLINE explicit StagedLines(const Lines<P>& lines)
      : lines_(lines),
        first_step_(Index{lines.chunk} * kSteps),
        steps_(lesser<Index>(static_cast<Index>(lines.g.steps) - first_step_, kSteps)) {}

  /// This thread's steps. Those that the tile lacks are arbitrary.
  TENFOLD_INLINE static Item* own() { return at({Lines<P>::own(), Lines<P>::member() * P::kEach}); }
  TENFOLD_INLINE static Item* end() { return at({kLines - 1, kSteps - 1}) + 1; }

  /// `make(value, keep)` gives each element's item.
  template <class Make>
  TENFOLD_INLINE void fill(Make make) const {
    using Vectors = Sweep<kLoaded>;
    constexpr int kBatch = lesser(P::kBatch, Vectors::kTurns);
    TENFOLD_UNROLL
    for (int first = 0; first < Vectors::kTurns; first += kBatch) {
      Elements packs[kBatch];
      TENFOLD_UNROLL
      for (int i = 0; i < lesser(kBatch, Vectors::kTurns - first); ++i) {
        const Spot spot = Vectors::spot(first + i);
        const auto cursor =
            lines_.leaf(lines_.start(spot.line), (first_step_ + spot.step) / P::kLeaf);
        packs[i].fetch(lines_.call, cursor, kLoaded, Vectors::is_inside(spot) & exists(spot),
                       false);
      }
      TENFOLD_UNROLL
      for (int i = 0; i < lesser(kBatch, Vectors::kTurns - first); ++i) {
        const Spot spot = Vectors::spot(first + i);
        TENFOLD_UNROLL
        for (int j = 0; j < kLoaded && Vectors::is_inside(spot); ++j) {
          const auto mapped = packs[i].map(lines_.call, j);
          at(spot)[j * kNeighbour] = make(mapped.values[0], mapped.keep[0]);
        }
      }
    }
  }

  /// Brings the tile's elements to the L2 cache, if they are streamed.
  TENFOLD_INLINE void prefetch() const {
    constexpr u32 kApart =
        lesser<u32>(kLoaded * Elements::kPrefetched, P::kAcross ? kLines : kSteps);
    TENFOLD_UNROLL
    for (int turn = 0; turn < Sweep<kApart>::kTurns; ++turn) {
      const Spot spot = Sweep<kApart>::spot(turn);
      if (exists(spot))
        Elements::prefetch(
            lines_.leaf(lines_.start(spot.line), (first_step_ + spot.step) / P::kLeaf));
    }
  }

  /// Stores `finish(item)` as the result of each step.
  template <class Finish>
  TENFOLD_INLINE void empty(Finish finish) const {
    constexpr int kStored = P::kStoresVectors ? kLoaded : 1;
    TENFOLD_UNROLL
    for (int turn = 0; turn < Sweep<kStored>::kTurns; ++turn) {
      const Spot spot = Sweep<kStored>::spot(turn);
      const auto targets = lines_.targets(spot.line, first_step_ + spot.step);
      const auto results = [&](int i) TENFOLD_LAMBDA {
        return Array<decltype(finish(Item{})), 1>{{finish(at(spot)[i * kNeighbour])}};
      };
      if constexpr (P::kStoresVectors) {
        if (!Sweep<kStored>::is_inside(spot)) continue;
        Aligned<decltype(P::finish(lines_.call, targets, results(0), 0)), kStored> values;
        TENFOLD_UNROLL
        for (int i = 0; i < kStored; ++i)
          values.items[i] = canonical(P::finish(lines_.call, targets, results(i), 0));
        if (exists(spot)) *global<decltype(values)>(targets[0]) = values;
      } else if (Sweep<kStored>::is_inside(spot) & exists(spot)) {
        P::store(lines_.call, targets, results(0), 0);
      }
    }
  }

 private:
  /// Within the tile.
  struct Spot {
    u32 line;
    u32 step;
  };

  /// How the block goes through the tile's vectors of `kCount`. A thread's spots are constants
  /// apart, so that most of its addresses follow from a few.
  template <u32 kCount>
  struct Sweep {
    static constexpr u32 kInner = (P::kAcross ? kLines : kSteps) / kCount;
    static constexpr u32 kOuter = P::kAcross ? kSteps : kLines;
    /// Lines that one thread takes whole may have any length, and as many threads load each.
    static constexpr u32 kLanes = !P::kAcross && P::kCrew == 1 ? kInner : kTile.lanes(kInner);
    static constexpr u32 kAtOnce = kThreads / kLanes;
    static constexpr u32 kInnerTurns = (kInner + kLanes - 1) / kLanes;
    static constexpr u32 kOuterTurns = (kOuter + kAtOnce - 1) / kAtOnce;
    static constexpr int kTurns = kInnerTurns * kOuterTurns;

    TENFOLD_INLINE static Spot spot(u32 turn) {
      const u32 inner = (thread_index() % kLanes + turn % kInnerTurns * kLanes) * kCount;
      const u32 outer = thread_index() % kThreads / kLanes + turn / kInnerTurns * kAtOnce;
      return P::kAcross ? Spot{inner, outer} : Spot{outer, inner};
    }
    TENFOLD_INLINE static bool is_inside(Spot spot) {
      if constexpr (kThreads % kLanes != 0)
        return (thread_index() < kAtOnce * kLanes) & (spot.line < kLines);
      return kTurns * kCount == P::kEach || spot.step < kSteps;
    }
  };

  [[nodiscard]] TENFOLD_INLINE bool exists(Spot spot) const {
    return lines_.has(spot.line) & (spot.step < steps_);
  }
  TENFOLD_INLINE static Item* at(Spot spot) {
    constexpr u32 kLinePitch = kTile.line_pitch();
    constexpr u32 kMemberPitch = kTile.member_pitch();
    return crew_memory<Item>() +
           (spot.line * kLinePitch + spot.step / P::kEach * kMemberPitch + spot.step % P::kEach);
  }

  const Lines<P>& lines_;
  Index first_step_;
  u32 steps_;  ///< In the tile.
};

}  // namespace tenfold::kernels
