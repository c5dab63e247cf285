// Sums across rows that an apply phase makes on its way, such as a norm's weight gradients. Each
// slice of a block has its own in shared memory, and another launch adds up those of the blocks.
#pragma once

#include "cuda/kernels/block.hpp"
#include "cuda/kernels/loads.hpp"

namespace tenfold::kernels {

template <class P>
concept HasTotals = P::kTerms > 0;

/// One thread's sums of a vector of positions.
template <class P>
struct Totals {
  using Call = typename P::Call;
  using Term = typename P::Term;
  using Vector = Aligned<Term, P::kVector>;

  Term sums[larger(P::kTerms, 1)][P::kVector]{};

  /// The whole block calls it, and then a barrier.
  TENFOLD_INLINE static void clear(const Call& call) {
    TENFOLD_NO_UNROLL
    for (u32 i = thread_index(); i < P::kTerms * call.geometry.down * call.geometry.piece;
         i += kThreads)
      kept_by(call, 0, 0)[i] = 0;
  }

  template <class Terms>
  TENFOLD_INLINE void add(int place, const Terms& terms) {
    TENFOLD_UNROLL
    for (int channel = 0; channel < P::kTerms; ++channel)
      sums[channel][place] += terms.values[channel];
  }

  /// Adds them to the sums of a slice, in which no other thread has these positions.
  TENFOLD_INLINE void keep(const Call& call, u32 slice, u32 position) const {
    TENFOLD_UNROLL
    for (int channel = 0; channel < P::kTerms; ++channel) {
      Vector& kept = *reinterpret_cast<Vector*>(kept_by(call, channel, slice) + position);
      Vector vector = kept;
      TENFOLD_UNROLL
      for (int i = 0; i < P::kVector; ++i) vector.items[i] += sums[channel][i];
      kept = vector;
    }
  }

  /// Writes the block's piece of its cluster's [channel, position] array. It follows a barrier.
  TENFOLD_INLINE static void publish(const Call& call) {
    const Geometry& g = call.geometry;
    const Tile<P> tile(g);
    const u64 cluster = divide(block_index(), g.by_pieces_per_line);
    Term* const first = reinterpret_cast<Term*>(call.partials) + tile.position(g);
    TENFOLD_NO_UNROLL
    for (u32 position = thread_index(); position < tile.width(g); position += kThreads) {
      TENFOLD_UNROLL
      for (int channel = 0; channel < P::kTerms; ++channel) {
        Term sum = 0;
        for (u32 slice = 0; slice < g.down; ++slice) sum += kept_by(call, channel, slice)[position];
        first[(cluster * P::kTerms + channel) * g.width + position] = sum;
      }
    }
  }

 private:
  TENFOLD_INLINE static Term* kept_by(const Call& call, int channel, u32 slice) {
    const Window window = window_of<P>(call, P::kSlots.windows - 1);
    return shared<Term>(window.first) +
           (channel * call.geometry.down + slice) * call.geometry.piece;
  }
};

}  // namespace tenfold::kernels
