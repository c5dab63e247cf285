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
  u32 head;     ///< The bytes before the first chunk.
  u32 chunked;  ///< Those of all the chunks.

  TENFOLD_INLINE Stretch(const Call& call, const Tile<P>& tile) {
    const Geometry& g = call.geometry;
    const bool is_weight = !kBulk && call.words[P::kTables.lines.first + 2 + O::kIndex] == 0;
    begin = Cursor<P>::line(call, tile.line).at[O::kIndex] + tile.position(g) * kSize;
    bytes = (is_weight ? 1 : tile.lines) * tile.width(g) * kSize;
    head = lesser(static_cast<u32>(-begin) % kCopyBytes, bytes);
    chunked = (bytes - head) / kCopyBytes * kCopyBytes;
  }

  TENFOLD_INLINE static void prefetch(const Call& call, const Tile<P>& tile) {
    if constexpr (kBulk) {
      const Stretch own(call, tile);
      if (own.chunked != 0) prefetch_bulk(own.begin + own.head, own.chunked);
    }
  }

  /// The whole block calls it. Both ends go byte by byte, so that no load leaves the tile. They
  /// are the last warp's, since it must wait for them.
  TENFOLD_INLINE static void start_copies(const Call& call, u32 block) {
    if constexpr (kFills) {
      const u32 from_last = kThreads - 1 - thread_index();
      if (kBulk && thread_index() != 0 && from_last >= 2 * kCopyBytes) return;
      const Stretch own(call, Tile<P>(call.geometry, block));
      copy_chunks(window_of<P>(call, O::kIndex), own.begin + own.head, own.chunked);
      if (from_last < own.bytes - own.chunked) {
        const i64 address = own.begin + from_last + (from_last < own.head ? 0 : own.chunked);
        *held<u8, P>(call, O::kIndex, address) = *global<const u8>(address);
      }
    }
  }

 private:
  TENFOLD_INLINE static void copy_chunks(Window window, i64 from, u32 count) {
    const u32 to = static_cast<u32>(from) & window.mask;
    if constexpr (kBulk) {
      if (thread_index() != 0) return;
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

  /// The whole block calls it, and leaves it to a thread that has nothing else to do for the
  /// copies.
  TENFOLD_INLINE static void prefetch(const Call& call, u32 block) {
    if (kBulk && thread_index() == kThreads - 1 - kWarp)
      (Stretch<P, O>::prefetch(call, Tile<P>(call.geometry, block)), ...);
  }
  TENFOLD_INLINE static void start_copies(const Call& call, u32 block) {
    (Stretch<P, O>::start_copies(call, block), ...);
  }
};

}  // namespace tenfold::kernels
