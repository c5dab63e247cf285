// The tile family: each output has few elements, in short runs. A block copies many whole
// [run, line] slabs to shared memory with full-width loads; then a thread takes each output.
#pragma once

#include "cuda/kernels/block.hpp"
#include "cuda/kernels/loads.hpp"

namespace tenfold::kernels {

/// One operand's part of a tile.
template <class P, class O>
struct Stage {
  using Call = typename P::Call;
  using T = typename O::Type;
  static constexpr bool kShared = O::kAccess == Access::staged || O::kAccess == Access::padded;
  static constexpr int kChunk = O::kAccess == Access::staged ? 16 : 4;
  using Offset = If<kShared, u32, i64>;

  Offset origin;
  Offset line_stride;

  TENFOLD_INLINE static i64 field(const Call& call, Slots::Field which) {
    return Cursor<P>::field(call, O::kIndex, which);
  }

  /// Copies whole aligned chunks, so the copy keeps the misalignment of the original.
  TENFOLD_INLINE void start(const Call& call, i64 address, u32 slabs) {
    const i64 stride = call.words[call.geometry.lines.first + 2 + O::kIndex];
    if constexpr (kShared) {
      const u32 skipped = static_cast<u32>(address) % kChunk;
      const auto offset = static_cast<u32>(field(call, Slots::kSharedOffset));
      origin = offset + skipped;
      line_stride = static_cast<u32>(field(call, Slots::kSharedPitch));
      const i64 low = field(call, Slots::kLow);
      const i64 high = field(call, Slots::kHigh);
      const u32 end = slabs * line_stride + (kChunk == 16 ? skipped : 0);
      const i64 first = address - skipped;
      const auto copy = [&](bool checks) TENFOLD_LAMBDA {
        for (u32 to = thread_index() * kChunk; to < end; to += kThreads * kChunk) {
          i64 from = first + to;
          if constexpr (O::kAccess == Access::padded) {
            from += divide(to, bit_cast<Divisor>(field(call, Slots::kByPitch))) *
                    (stride - line_stride);
          }
          char* const place = workspace<P>() + offset + to;
          if (!checks || (from >= low && from + kChunk <= high)) {
            start_copy<kChunk>(place, from);
          } else {
            for (int i = 0; i < kChunk; i += 4)
              *reinterpret_cast<u32*>(place + i) = load_clipped(from + i, low, high);
          }
        }
      };
      const bool inside =
          first >= low && first + (slabs - 1) * stride + line_stride + 2 * kChunk <= high;
      inside ? copy(false) : copy(true);
    } else {
      origin = address;
      line_stride = stride;
    }
  }

  [[nodiscard]] TENFOLD_INLINE T get(const Call& call, u32 slab, u32 position, u32 step) const {
    const Offset run_stride =
        kShared && P::kVector == 1 ? sizeof(T) : field(call, Slots::kRunStride);
    const Offset position_stride = kShared ? sizeof(T) : field(call, Slots::kPositionStride);
    const Offset at = origin + slab * line_stride + position * position_stride + step * run_stride;
    if constexpr (kShared) {
      return *reinterpret_cast<const T*>(workspace<P>() + static_cast<i32>(at));
    } else {
      return load_element<O>(at);
    }
  }
};

template <class P, class = typename P::Operands>
struct Stages;

template <class P, class... O>
struct Stages<P, List<O...>> : Stage<P, O>... {
  TENFOLD_INLINE void start(const typename P::Call& call, const Cursor<P>& first, u32 slabs) {
    (Stage<P, O>::start(call, first.at[O::kIndex], slabs), ...);
  }
  [[nodiscard]] TENFOLD_INLINE auto map(const typename P::Call& call, u32 slab, u32 position,
                                        u32 step) const {
    return P::map(call, Stage<P, O>::get(call, slab, position, step)...);
  }
};

/// `kVector` is 1 where lines are one position wide, and `kBatch` is 1 where runs are one leaf.
template <class P>
TENFOLD_INLINE void reduce_tiles(const typename P::Call& call) {
  using Index = typename P::Index;
  const Geometry& g = call.geometry;
  const Index first = Index{block_index()} * g.lines_per_tile;
  const auto slabs = static_cast<u32>(lesser<Index>(g.lines_per_tile, g.line_count - first));
  Stages<P> stages;
  stages.start(call, Cursor<P>::line(call, first), slabs);
  finish_copies();
  barrier();

  const u32 width = P::kVector == 1 ? 1 : g.outputs_per_piece;
  const auto run = static_cast<u32>(g.run);
  TENFOLD_NO_UNROLL
  for (u32 output = thread_index(); output < slabs * width; output += kThreads) {
    const u32 slab = P::kVector == 1 ? output : divide(output, g.by_outputs_per_piece);
    const auto fold = [&](u32 leaf) TENFOLD_LAMBDA {
      const u32 step = leaf * P::kLeaf;
      return fold_leaf<P>(call, static_cast<int>(lesser<u32>(run - step, P::kLeaf)),
                          call.first_index + step * Cursor<P>::index_step(call),
                          [&](int slot) TENFOLD_LAMBDA {
                            return stages.map(call, slab, output - slab * width, step + slot);
                          });
    };
    if constexpr (P::kBatch == 1) {
      deliver<P>(call, first * width + output, fold(0));
    } else {
      deliver<P>(call, first * width + output,
                 pairwise<Channels<P>>(static_cast<u32>(g.leaves), fold));
    }
  }
}

}  // namespace tenfold::kernels
