// Copies a tile of dense rows to its windows, for all the phases of a fused kernel to read.
#pragma once

#include "cuda/kernels/loads.hpp"

namespace tenfold::kernels {

/// One operand's bytes of a tile. Of the phases that hold an operand, the first fills its window.
template <class P, class O>
struct Stretch {
  using Call = typename P::Call;
  static constexpr bool kFills = ((P::kFills >> O::kIndex) & 1) != 0;
  static constexpr bool kBulk = kFills && O::kCaching != Caching::usual && kFromSm90;
  static constexpr i64 kSize = sizeof(typename O::Type);

  i64 begin;
  u32 bytes;

  TENFOLD_INLINE Stretch(const Call& call, const Tile<P>& tile) {
    const Geometry& g = call.geometry;
    begin = Cursor<P>::line(call, tile.line).at[O::kIndex] + tile.position(g) * kSize;
    bytes = tile.lines * tile.width(g) * kSize;
  }

  TENFOLD_INLINE void prefetch(const Call& call) const {
    if constexpr (kBulk) {
      TENFOLD_NO_UNROLL
      for (u32 i = thread_index() * kPrefetchBytes; i < lesser(bytes, call.geometry.lead);
           i += kThreads * kPrefetchBytes)
        kernels::prefetch(begin + i);
    }
  }

  /// The whole block calls it. Both ends go byte by byte, so that no load leaves the tile.
  TENFOLD_INLINE void start_copies(const Call& call) const {
    if constexpr (kFills) {
      const u32 head = lesser(static_cast<u32>(-begin) % kCopyBytes, bytes);
      const u32 chunked = (bytes - head) / kCopyBytes * kCopyBytes;
      copy_chunks(window_of<P>(call, O::kIndex), begin + head, chunked);
      if (thread_index() < bytes - chunked) {
        const i64 address = begin + thread_index() + (thread_index() < head ? 0 : chunked);
        *held<u8, P>(call, O::kIndex, address) = *global<const u8>(address);
      }
    }
  }

 private:
  TENFOLD_INLINE static void copy_chunks(Window window, i64 from, u32 count) {
    const u32 to = static_cast<u32>(from) & window.mask;
    if constexpr (kBulk) {
      if (thread_index() != kThreads - 1) return;  // The first warp has the ends to wait for.
      const u32 unwrapped = lesser(count, window.mask + 1 - to);
      if (unwrapped != 0) start_bulk_copy(window.first + to, from, unwrapped);
      if (unwrapped != count) start_bulk_copy(window.first, from + unwrapped, count - unwrapped);
    } else {
      TENFOLD_NO_UNROLL
      for (u32 i = thread_index() * kCopyBytes; i < count; i += kThreads * kCopyBytes)
        start_copy<kCopyBytes>(window.first + ((to + i) & window.mask), from + i);
    }
  }
};

/// The windows that the phase P fills.
template <class P, class = typename P::Operands>
struct Windows;

template <class P, class... O>
struct Windows<P, List<O...>> {
  using Call = typename P::Call;
  static constexpr bool kBulk = (Stretch<P, O>::kBulk || ...);

  TENFOLD_INLINE static void prefetch(const Call& call) {
    if (kBulk && block_index() < call.geometry.first_wave)
      (Stretch<P, O>(call, Tile<P>(call.geometry)).prefetch(call), ...);
  }
  TENFOLD_INLINE static void start_copies(const Call& call, u32 block) {
    (Stretch<P, O>(call, Tile<P>(call.geometry, block)).start_copies(call), ...);
  }
};

}  // namespace tenfold::kernels
