// Copies of a tile in shared memory. They take no registers while in flight, and leave each element
// at its natural alignment, so that any shape is read with whole vectors.
#pragma once

#include "cuda/kernels/block.hpp"
#include "cuda/kernels/loads.hpp"

namespace tenfold::kernels {

/// One operand's part of a tile: a box of rows, which are whole slabs or else steps of the run.
///
/// The pitch of the copy equals the rows' stride modulo `kChunk`. Every row so keeps its
/// misalignment, and aligned chunks of device memory land on aligned chunks of shared memory.
template <class P, class O>
struct Stage {
  using Call = typename P::Call;
  using T = typename O::Type;
  static constexpr bool kShared = O::kAccess == Access::staged || O::kAccess == Access::padded;
  static constexpr int kChunk = O::kAccess == Access::staged ? 16 : 4;
  using Offset = If<kShared, u32, i64>;

  Offset origin;

  TENFOLD_INLINE static i64 field(const Call& call, Slots::Field which) {
    return Cursor<P>::field(call, O::kIndex, which);
  }

  TENFOLD_INLINE void start(const Call& call, i64 address, u32 rows, u32 length) {
    if constexpr (kShared) {
      const u32 skipped = static_cast<u32>(address) % kChunk;
      const auto offset = static_cast<u32>(field(call, Slots::kSharedOffset));
      const auto pitch = static_cast<u32>(field(call, Slots::kSharedPitch));
      const i64 stride = field(call, Slots::kRowStride);
      const i64 low = field(call, Slots::kLow);
      const i64 high = field(call, Slots::kHigh);
      const u32 bytes = length * sizeof(T);
      const u32 end = skipped + (rows - 1) * pitch + bytes;
      origin = offset + skipped;
      const auto copy = [&](bool checks) TENFOLD_LAMBDA {
        TENFOLD_NO_UNROLL
        for (u32 to = thread_index() * kChunk; to < end; to += kThreads * kChunk) {
          const u32 last_byte = to + kChunk - 1 - skipped;
          const u32 row = divide(last_byte, bit_cast<Divisor>(field(call, Slots::kByPitch)));
          if (last_byte - row * pitch >= bytes + kChunk - 1) continue;
          const i64 from = address - skipped + to + row * (stride - pitch);
          char* const place = workspace<P>() + offset + to;
          if (!checks || (from >= low && from + kChunk <= high)) {
            start_copy<kChunk>(place, from);
          } else {
            TENFOLD_NO_UNROLL
            for (int i = 0; i < kChunk; i += 4)
              *reinterpret_cast<u32*>(place + i) = load_clipped(from + i, low, high);
          }
        }
      };
      const i64 last = address + (rows - 1) * stride;
      const bool inside =
          lesser(address, last) - kChunk >= low && larger(address, last) + bytes + kChunk <= high;
      inside ? copy(false) : copy(true);
    } else {
      origin = address;
    }
  }

  TENFOLD_INLINE void move(const Call& call, u32 line, u32 position, u32 step) {
    const auto position_stride = kShared ? sizeof(T) : field(call, Slots::kPositionStride);
    origin += line * static_cast<Offset>(field(call, Slots::kStagedLineStride)) +
              position * static_cast<Offset>(position_stride) + step * run_stride(call);
  }

  [[nodiscard]] TENFOLD_INLINE T get(const Call& call, u32 step) const {
    const Offset at = origin + step * run_stride(call);
    if constexpr (kShared) {
      return *reinterpret_cast<const T*>(workspace<P>() + static_cast<i32>(at));
    } else {
      return load_element<O>(at);
    }
  }

 private:
  TENFOLD_INLINE static Offset run_stride(const Call& call) {
    return static_cast<Offset>(kShared && P::kBare ? sizeof(T)
                                                   : field(call, Slots::kStagedRunStride));
  }
};

/// A place in the tile, for every operand.
template <class P, class = typename P::Operands>
struct Stages;

template <class P, class... O>
struct Stages<P, List<O...>> : Stage<P, O>... {
  using Call = typename P::Call;

  /// Stages `steps` steps of a tile, from `first` on. The whole block calls it.
  TENFOLD_INLINE Stages(const Call& call, const Tile<P>& tile, const Cursor<P>& first, u32 steps) {
    const Geometry& g = call.geometry;
    const u32 rows = g.slab != 0 ? tile.lines(g) : steps;
    const u32 length = g.slab != 0 ? g.slab : tile.width(g);
    (Stage<P, O>::start(call, first.at[O::kIndex], rows, length), ...);
    finish_copies();
    barrier();
  }
  [[nodiscard]] TENFOLD_INLINE Stages moved(const Call& call, u32 line, u32 position,
                                            u32 step) const {
    Stages place = *this;
    (place.Stage<P, O>::move(call, line, position, step), ...);
    return place;
  }
  [[nodiscard]] TENFOLD_INLINE auto map(const Call& call, u32 step) const {
    return P::map(call, Stage<P, O>::get(call, step)...);
  }
};

}  // namespace tenfold::kernels
