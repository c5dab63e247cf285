// Several phases on the same rows, which a block reads from device memory once.
#pragma once

#include "cuda/kernels/apply.hpp"
#include "cuda/kernels/held_rows.hpp"
#include "cuda/kernels/windows.hpp"

namespace tenfold::kernels {

template <class P>
concept Applies = requires { typename P::Outputs; };

template <class P>
TENFOLD_INLINE void open_mailboxes(const typename P::Call& call) {
  if constexpr (!Applies<P>) HeldRows<P>::open_mailboxes(call);
}

template <class P>
TENFOLD_INLINE void start_loads(const typename P::Call& call, u32 block) {
  Windows<P>::start_copies(call, block);
  if constexpr (!Applies<P>) HeldRows<P>::prefetch_rows(call, block);
}

template <class P>
TENFOLD_INLINE void prefetch_tile(const typename P::Call& call, u32 block) {
  Windows<P>::prefetch(call, block);
  if constexpr (!Applies<P>) HeldRows<P>::prefetch_rows(call, block);
}

template <class P>
TENFOLD_INLINE void run_phase(const typename P::Call& call, u32 block, u32 round) {
  if constexpr (Applies<P>) {
    apply_tile<P>(call, block);
  } else {
    HeldRows<P>::reduce(call, Tile<P>(call.geometry, block), round);
  }
}

/// So few wait on the length of their code, which for a norm is a tenth shorter without misses.
inline constexpr u32 kFewBlocks = 128;

/// Runs the phases P, and then Last. A block takes one tile; or every so many, if it keeps totals.
template <class Last, class... P>
TENFOLD_INLINE void fuse_rows(const typename Last::Call& last, const typename P::Call&... calls) {
  constexpr bool kBulk = (Windows<P>::kBulk || ...);
  const u32 wave = HasTotals<Last> ? block_count() : last.geometry.first_wave;
  if (block_index() < wave) (Windows<P>::prefetch(calls, block_index()), ...);
  if constexpr (kBulk) {
    prepare_bulk_copies();
  } else if (block_count() <= kFewBlocks) {
    (prefetch_parameter(calls), ..., prefetch_parameter(last));
  }
  if constexpr (Last::kPieces) {
    (open_mailboxes<P>(calls), ...);
    announce_mailboxes();
  }
  if constexpr (HasTotals<Last>) Totals<Last>::clear(last);
  await_turn();
  TENFOLD_NO_UNROLL
  for (u32 round = 0, block = block_index();; ++round) {
    (start_loads<P>(calls, block), ...);
    start_loads<Last>(last, block);
    if (Last::kPieces && round == 0) await_mailboxes();
    finish_copies();
    barrier();
    if constexpr (kBulk) finish_bulk_copies(round);
    // The tile that takes this one's place then comes from the L2 cache. Blocks that take many
    // tiles fall into step, and would leave the memory idle while they all reduce.
    const bool is_followed = wave != 0 && block + wave < static_cast<u32>(last.geometry.tiles);
    const auto lead = [&]() TENFOLD_LAMBDA {
      if (is_followed && last.geometry.lead != 0) (prefetch_tile<P>(calls, block + wave), ...);
    };
    if constexpr (HasTotals<Last>) lead();
    (run_phase<P>(calls, block, round), ...);
    if constexpr (!HasTotals<Last>) lead();
    apply_tile<Last>(last, block);
    if constexpr (!HasTotals<Last>) return;
    barrier();
    if (!is_followed) break;
    block += wave;
  }
  if constexpr (HasTotals<Last>) Totals<Last>::publish(last);
}

}  // namespace tenfold::kernels
