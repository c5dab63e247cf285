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
  static constexpr bool kShared = O::kAccess >= Access::bulk;
  static constexpr int kChunk = O::kAccess == Access::padded ? 4 : 16;
  using Offset = If<kShared, u32, i64>;

  Offset origin;

  TENFOLD_INLINE static i64 field(const Call& call, Slots::Field which) {
    return Cursor<P>::field(call, O::kIndex, which);
  }

  /// Whether whole chunks around some rows lie in the view.
  TENFOLD_INLINE static bool inside(const Call& call, i64 address, u64 rows, u32 length) {
    const i64 last = address + static_cast<i64>(rows - 1) * field(call, Slots::kRowStride);
    const i64 bytes = length * sizeof(T);
    return !kShared || (lesser(address, last) - kChunk >= field(call, Slots::kLow) &&
                        larger(address, last) + bytes + kChunk <= field(call, Slots::kHigh));
  }

  TENFOLD_INLINE void start(const Call& call, i64 address, u32 rows, u32 length, bool inside) {
    if constexpr (kShared) {
      const u32 skipped = static_cast<u32>(address) % kChunk;
      const u32 base = kept(shared_address() + P::kFunctorShared +
                            static_cast<u32>(field(call, Slots::kSharedOffset)));
      const auto pitch = static_cast<u32>(field(call, Slots::kSharedPitch));
      const i64 gap = field(call, Slots::kRowStride) - pitch;
      const u32 bytes = length * sizeof(T);
      const u32 end = skipped + (rows - 1) * pitch + bytes;
      origin = base + skipped;
      const auto copy = [&](u32 to, bool gaps, auto move) TENFOLD_LAMBDA {
        const u32 last_byte = to + kChunk - 1 - skipped;
        const auto row = static_cast<u32>(
            (u64{last_byte} * static_cast<u32>(field(call, Slots::kByPitch))) >> 32);
        if ((to < end) & (!gaps || last_byte - row * pitch < bytes + kChunk - 1))
          move(base + to, address - skipped + to + (gaps ? row * gap : 0));
      };
      constexpr u32 kSweep = kThreads * kChunk;
      const auto copy_all = [&](bool gaps) TENFOLD_LAMBDA {
        TENFOLD_NO_UNROLL
        for (u32 to = thread_index() * kChunk; to < end; to += 3 * kSweep) {
          TENFOLD_UNROLL
          for (u32 i = 0; i < 3; ++i) copy(to + i * kSweep, gaps, start_copy<kChunk>);
        }
      };
      if constexpr (O::kAccess == Access::bulk) {
        if (inside)
          return gap == 0 ? copy_rows(call, address, 1, end - skipped)
                          : copy_rows(call, address, rows, bytes);
      } else {
        if (inside) return gap == 0 ? copy_all(false) : copy_all(true);
      }
      TENFOLD_NO_UNROLL
      for (u32 to = thread_index() * kChunk; to < end; to += kSweep)
        copy(to, gap != 0, [&](u32 place, i64 from) TENFOLD_LAMBDA { clip(call, place, from); });
    } else {
      origin = address;
    }
  }

  TENFOLD_INLINE void move(const Call& call, u32 line, u32 position, u32 step) {
    const auto position_stride = kShared ? sizeof(T) : field(call, Slots::kPositionStride);
    origin += line * static_cast<Offset>(field(call, Slots::kStagedLineStride)) +
              position * static_cast<Offset>(position_stride) + step * run_stride(call);
    if constexpr (kShared && !P::kBare) origin = kept(origin);
  }

  [[nodiscard]] TENFOLD_INLINE T get(const Call& call, u32 step) const {
    const Offset at = origin + step * run_stride(call);
    if constexpr (kShared) {
      return *shared<const T>(at);
    } else {
      return load_element<O>(at);
    }
  }

 private:
  /// A warp issues its copies one at a time, so the rows are dealt out to the warps first.
  TENFOLD_INLINE void copy_rows(const Call& call, i64 address, u32 rows, u32 bytes) const {
    const u32 first = thread_index() % kWarp * (kThreads / kWarp) + thread_index() / kWarp;
    TENFOLD_NO_UNROLL
    for (u32 row = first; row < rows; row += kThreads) {
      const u32 to = origin + row * static_cast<u32>(field(call, Slots::kSharedPitch));
      const u32 skipped = to % kChunk;
      start_bulk_copy(to - skipped, address + row * field(call, Slots::kRowStride) - skipped,
                      (skipped + bytes + kChunk - 1) / kChunk * kChunk);
    }
  }
  TENFOLD_INLINE static void clip(const Call& call, u32 to, i64 from) {
    const i64 low = field(call, Slots::kLow);
    const i64 high = field(call, Slots::kHigh);
    if (from >= low && from + kChunk <= high) return start_copy<kChunk>(to, from);
    TENFOLD_NO_UNROLL
    for (int i = 0; i < kChunk; i += 4) *shared<u32>(to + i) = load_clipped(from + i, low, high);
  }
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

  static constexpr bool kBulk = ((O::kAccess == Access::bulk) || ...);

  /// Whether `steps` steps of a tile, from `first` on, can be copied without checks.
  TENFOLD_INLINE static bool inside(const Call& call, const Tile<P>& tile, const Cursor<P>& first,
                                    u64 steps) {
    const Geometry& g = call.geometry;
    return (
        Stage<P, O>::inside(call, first.at[O::kIndex], rows(g, tile, steps), row_length(g, tile)) &&
        ...);
  }
  /// The whole block calls it, before it stages anything.
  TENFOLD_INLINE static void prepare() {
    if constexpr (kBulk) prepare_bulk_copies();
    await_turn();
  }
  /// Stages some steps. The whole block calls it, and has done so `round` times before.
  TENFOLD_INLINE Stages(const Call& call, const Tile<P>& tile, const Cursor<P>& first, u32 steps,
                        bool inside, u32 round) {
    const Geometry& g = call.geometry;
    (Stage<P, O>::start(call, first.at[O::kIndex], rows(g, tile, steps), row_length(g, tile),
                        inside),
     ...);
    finish_copies();
    barrier();
    if constexpr (kBulk) finish_bulk_copies(round);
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

 private:
  template <class Count>
  TENFOLD_INLINE static Count rows(const Geometry& g, const Tile<P>& tile, Count steps) {
    return g.slab != 0 ? tile.lines(g) : steps;
  }
  TENFOLD_INLINE static u32 row_length(const Geometry& g, const Tile<P>& tile) {
    return g.slab != 0 ? g.slab : tile.width(g);
  }
};

}  // namespace tenfold::kernels
