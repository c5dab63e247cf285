// Copies of a tile in shared memory. They take no registers while in flight, and leave each element
// at its natural alignment, so that any shape is read with whole vectors.
#pragma once

#include "cuda/kernels/block.hpp"
#include "cuda/kernels/loads.hpp"

namespace tenfold::kernels {

/// Whether a tile is staged as whole slabs. One that blocks may share never is.
template <class P>
TENFOLD_INLINE bool has_slabs(const Geometry& g) {
  return P::kBare || (!P::kSplits && g.slab != 0);
}

/// Some steps of a tile. They are copied as rows, which are whole slabs or else steps of the run.
struct Box {
  u32 lines;
  u32 steps;
  u32 rows;
  u32 length;  ///< Positions in a row.
};

/// One operand's part of a box.
///
/// The pitch of the copy equals the rows' stride modulo `kChunk`. Every row so keeps its
/// misalignment, and aligned chunks of device memory land on aligned chunks of shared memory.
template <class P, class O>
struct Stage {
  using Call = typename P::Call;
  using T = typename O::Type;
  static constexpr bool kShared = O::kAccess >= Access::bulk;
  static constexpr bool kGathered = O::kAccess >= Access::gathered;
  static constexpr bool kCopied = kShared && !kGathered;
  static constexpr bool kPacked = O::kAccess == Access::packed;
  static constexpr int kChunk = O::kAccess == Access::padded ? 4 : 16;
  /// A round's steps are seldom more than the threads, which then need not wait for their loads.
  static constexpr bool kDefers = O::kAccess == Access::gathered && P::kSplits;
  using Offset = If<kShared, u32, i64>;

  Offset origin;
  T deferred;

  TENFOLD_INLINE static i64 field(const Call& call, Slots::Field which) {
    return Cursor<P>::field(call, O::kIndex, which);
  }

  TENFOLD_INLINE static u32 elements_in(const Call& call, u32 positions) {
    return Cursor<P>::elements_along(call.geometry, O::kIndex, positions);
  }
  TENFOLD_INLINE static u32 row_bytes(const Call& call, u32 positions) {
    return static_cast<u32>(kPacked ? field(call, Slots::kSharedPitch)
                                    : elements_in(call, positions) * sizeof(T));
  }

  /// Whether whole chunks around some rows lie in the view.
  TENFOLD_INLINE static bool inside(const Call& call, i64 address, u64 rows, u32 length) {
    const i64 last = address + static_cast<i64>(rows - 1) * field(call, Slots::kRowStride);
    const i64 bytes = row_bytes(call, length);
    return !kCopied || (lesser(address, last) - kChunk >= field(call, Slots::kLow) &&
                        larger(address, last) + bytes + kChunk <= field(call, Slots::kHigh));
  }

  TENFOLD_INLINE void start(const Call& call, i64 address, const Box& box, bool inside) {
    if constexpr (kGathered) {
      origin = room(call);
      gather(call, address, box.lines, O::kAccess == Access::per_line ? 1 : box.steps);
    } else if constexpr (kShared) {
      const u32 rows = rows_in(call, box);
      const u32 skipped = static_cast<u32>(address) % kChunk;
      const u32 base = kept(room(call));
      const auto pitch = static_cast<u32>(field(call, Slots::kSharedPitch));
      const i64 gap = field(call, Slots::kRowStride) - pitch;
      const u32 bytes = row_bytes(call, box.length);
      const u32 end = skipped + (rows - 1) * pitch + bytes;
      origin = base + skipped;
      const auto copy = [&](u32 to, bool gaps, auto move) TENFOLD_LAMBDA {
        const u32 last_byte = to + kChunk - 1 - skipped;
        const u32 row = row_of(call, last_byte);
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

  TENFOLD_INLINE static void prefetch(const Call& call, i64 address, const Box& box) {
    if constexpr (kCopied) {
      const auto pitch = static_cast<u32>(field(call, Slots::kSharedPitch));
      const u32 end = (rows_in(call, box) - 1) * pitch + row_bytes(call, box.length);
      TENFOLD_NO_UNROLL
      for (u32 to = thread_index() * kPrefetchBytes; to < end; to += kThreads * kPrefetchBytes)
        kernels::prefetch(address + to +
                          row_of(call, to) * (field(call, Slots::kRowStride) - pitch));
    }
  }

  /// Stores what `start` left in flight to a register.
  TENFOLD_INLINE void finish() const {
    if constexpr (kDefers) shared<T>(origin)[thread_index()] = deferred;
  }

  TENFOLD_INLINE void move(const Call& call, u32 line, u32 position, u32 step) {
    const auto position_stride = kGathered || kPacked ? 0
                                 : kShared            ? sizeof(T)
                                                      : field(call, Slots::kPositionStride);
    origin += line * static_cast<Offset>(field(call, Slots::kStagedLineStride)) +
              elements_in(call, position) * static_cast<Offset>(position_stride) +
              step * run_stride(call);
    if constexpr (kShared && !P::kBare) origin = kept(origin);
  }

  /// One of `kCount` consecutive elements that are all read.
  template <int kCount>
  [[nodiscard]] TENFOLD_INLINE auto get(const Call& call, u32 step) const {
    const Offset at = origin + step * run_stride(call);
    // Gathered elements start on a word, and on a whole vector where a tile is one line.
    constexpr u32 kTogether = lesser<u32>(P::kSplits ? 16 : 4, kCount * sizeof(T));
    if constexpr (O::kAccess == Access::gathered && kTogether > sizeof(T) && kTogether % 4 == 0) {
      const u32 byte = step * sizeof(T);
      const auto words =
          *shared<const Aligned<u32, kTogether / 4>>(origin + byte / kTogether * kTogether);
      return element_of<T>(words.items, byte % kTogether / sizeof(T));
    } else if constexpr (kCopied && !kPacked && P::kBare && sizeof(T) < 4 &&
                         kCount * sizeof(T) >= 16) {
      // Whole words pass through the banks in fewer turns. The compiler loads each once.
      const u32* const words = shared<const u32>(origin & ~3U) + step * sizeof(T) / 4;
      const u32 word = funnel(words[0], words[1], 8 * origin);
      return element_of<T>(&word, step % (4 / sizeof(T)));
    } else if constexpr (kShared) {
      return *shared<const T>(at);
    } else {
      return load_element<P, O>(call, at);
    }
  }

 private:
  /// One copy serves all the lines if they have the same slab, as a weight does.
  TENFOLD_INLINE static u32 rows_in(const Call& call, const Box& box) {
    return O::kIndex != 0 && field(call, Slots::kRowStride) == 0 ? 1 : box.rows;
  }
  TENFOLD_INLINE static u32 row_of(const Call& call, u32 byte) {
    return static_cast<u32>((u64{byte} * static_cast<u32>(field(call, Slots::kByPitch))) >> 32);
  }
  TENFOLD_INLINE static u32 room(const Call& call) {
    return shared_address() + P::kFunctorShared +
           static_cast<u32>(field(call, Slots::kSharedOffset));
  }
  TENFOLD_INLINE void gather(const Call& call, i64 address, u32 lines, u32 steps) {
    constexpr u32 kInFlight = 4;
    const auto place = [&](u32 i) TENFOLD_LAMBDA {
      const u32 line = O::kAccess == Access::per_line
                           ? i
                           : divide(i, bit_cast<Divisor>(field(call, Slots::kByPitch)));
      return Pair<u32>{line, i - line * steps};
    };
    if (kDefers && thread_index() < steps)
      deferred =
          load_element<P, O>(call, address + thread_index() * field(call, Slots::kRunStride));
    TENFOLD_NO_UNROLL
    for (u32 first = thread_index() + (kDefers ? kThreads : 0); first < lines * steps;
         first += kInFlight * kThreads) {
      T elements[kInFlight];
      TENFOLD_UNROLL
      for (u32 i = 0; i < kInFlight && first + i * kThreads < lines * steps; ++i) {
        const auto [line, step] = place(first + i * kThreads);
        elements[i] = load_element<P, O>(call, address + line * field(call, Slots::kRowStride) +
                                                   step * field(call, Slots::kRunStride));
      }
      TENFOLD_UNROLL
      for (u32 i = 0; i < kInFlight && first + i * kThreads < lines * steps; ++i) {
        const auto [line, step] = place(first + i * kThreads);
        Stage to = *this;
        to.move(call, line, 0, step);
        *shared<T>(to.origin) = elements[i];
      }
    }
  }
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
    if constexpr (O::kAccess == Access::per_line || O::kAccess == Access::broadcast) return 0;
    if constexpr (kPacked && P::kBare) return 0;
    return static_cast<Offset>(
        kGathered || (kShared && P::kBare) ? sizeof(T) : field(call, Slots::kStagedRunStride));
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
  /// The whole block calls it, with the steps that it will stage first.
  TENFOLD_INLINE static void prepare(const Call& call, const Tile<P>& tile, const Cursor<P>& first,
                                     u32 steps) {
    if (block_index() < call.geometry.first_wave)
      (Stage<P, O>::prefetch(call, first.at[O::kIndex], box_of(call.geometry, tile, steps)), ...);
    if constexpr (kBulk) {
      prepare_bulk_copies();
      barrier();
    }
    await_turn();
  }
  /// Starts to stage some steps. The whole block calls it, and then `finish`.
  TENFOLD_INLINE void start(const Call& call, const Tile<P>& tile, const Cursor<P>& first,
                            u32 steps, bool inside) {
    const Box box = box_of(call.geometry, tile, steps);
    (Stage<P, O>::start(call, first.at[O::kIndex], box, inside), ...);
  }
  /// `round` counts the earlier calls.
  TENFOLD_INLINE void finish(u32 round) const {
    (Stage<P, O>::finish(), ...);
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
  template <int kCount>
  [[nodiscard]] TENFOLD_INLINE auto map(const Call& call, u32 step) const {
    return P::map(call, Stage<P, O>::template get<kCount>(call, step)...);
  }

 private:
  TENFOLD_INLINE static Box box_of(const Geometry& g, const Tile<P>& tile, u32 steps) {
    return {tile.lines, steps, rows(g, tile, steps), row_length(g, tile)};
  }
  template <class Count>
  TENFOLD_INLINE static Count rows(const Geometry& g, const Tile<P>& tile, Count steps) {
    return has_slabs<P>(g) ? tile.lines : steps;
  }
  TENFOLD_INLINE static u32 row_length(const Geometry& g, const Tile<P>& tile) {
    return has_slabs<P>(g) ? g.slab : tile.width(g);
  }
};

}  // namespace tenfold::kernels
