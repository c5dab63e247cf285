// All that the kernels ask of the hardware. The tests' emulator defines the same names for a CPU.
#pragma once

#include "cuda/kernels/call.hpp"

#ifndef TENFOLD_EMULATED

#define TENFOLD_KERNEL(blocks_per_sm) \
  extern "C" __global__ __launch_bounds__(kThreads, blocks_per_sm)
#define TENFOLD_PARAMETER(Type) const __grid_constant__ Type

extern __shared__ __align__(16) char tenfold_shared[];

namespace tenfold::kernels {

TENFOLD_INLINE u32 thread_index() { return threadIdx.x; }
TENFOLD_INLINE u32 block_index() { return blockIdx.x; }
TENFOLD_INLINE u32 block_count() { return gridDim.x; }
TENFOLD_INLINE char* shared_memory() { return tenfold_shared; }

/// Waits until the stream's previous kernel has finished, and lets the next be set up while this
/// one runs. It comes before any use of device memory but a prefetch.
TENFOLD_INLINE void await_turn() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/// Brings the `kPrefetchBytes` around an address to the L2 cache, which is never stale.
TENFOLD_INLINE void prefetch(i64 address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// Brings a kernel's parameter to the constant cache, where each line would else miss when needed.
template <class Call>
TENFOLD_INLINE void prefetch_parameter(const Call& call) {
  u32 mixed = 0;
  TENFOLD_UNROLL
  for (u32 i = 0; i < sizeof call / 4; i += 16) mixed ^= reinterpret_cast<const u32*>(&call)[i];
  if (mixed == 0x9e3779b9) __nanosleep(0);  // Keeps the loads, and does no harm.
}

/// Whether to take the longer of two ways, which some lane `needs`. The whole warp calls it.
TENFOLD_INLINE bool any_lane(bool needs) { return __any_sync(~0U, needs); }
TENFOLD_INLINE void warp_barrier() { __syncwarp(); }
TENFOLD_INLINE void barrier() { __syncthreads(); }
TENFOLD_INLINE bool barrier_any(bool vote) { return __syncthreads_or(vote); }
/// The word of lane `lane ^ distance`. Every lane of the warp must call it.
TENFOLD_INLINE u32 exchange(u32 word, u32 distance) { return __shfl_xor_sync(~0U, word, distance); }
/// These two also need every lane.
TENFOLD_INLINE u32 word_of_lane(u32 word, u32 lane) { return __shfl_sync(~0U, word, lane); }
TENFOLD_INLINE u32 vote(bool yes) { return __ballot_sync(~0U, yes); }
/// So does this, from sm_80 on.
TENFOLD_INLINE u32 sum_of_warp(u32 word) {
#if __CUDA_ARCH__ >= 800
  word = __reduce_add_sync(~0U, word);
#endif
  return word;
}
TENFOLD_INLINE u32 count_bits(u32 word) { return __popc(word); }
/// Returns the counter's old value, and wraps it to 0 after `last`.
TENFOLD_INLINE u32 increment(u32* counter, u32 last) { return atomicInc(counter, last); }
/// The same, and passes the writes that came before it to whoever draws a later ticket.
TENFOLD_INLINE u32 draw_ticket(u32* counter, u32 last) {
  u32 old;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(old)
               : "l"(counter), "r"(last)
               : "memory");
  return old;
}
TENFOLD_INLINE void add_shared(i32* word, i32 value) { atomicAdd(word, value); }
TENFOLD_INLINE u32 fetch_add_shared(u32* word, u32 value) { return atomicAdd(word, value); }
/// Sets a word that is `free` to `own`, and returns whether it is now that.
TENFOLD_INLINE bool claim_shared(u32* word, u32 free, u32 own) {
  u32 found;
  asm volatile("ld.relaxed.cta.shared.u32 %0, [%1];"
               : "=r"(found)
               : "r"(static_cast<u32>(__cvta_generic_to_shared(word))));
  if (found == free) found = atomicCAS(word, free, own);
  return found == free || found == own;
}
TENFOLD_INLINE void add_global(u64* word, u64 value) {
  asm volatile("red.relaxed.gpu.global.add.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}
TENFOLD_INLINE void raise_word(u32* word, u32 value) { atomicMax(word, value); }
TENFOLD_INLINE void or_shared(i32* word, i32 value) { atomicOr(word, value); }
/// Reads what another block of this kernel wrote, past this SM's cache.
TENFOLD_INLINE u32 load_fresh(const u32* word) { return __ldcg(word); }
TENFOLD_INLINE u64 load_fresh(const u64* word) { return __ldcg(word); }
/// Sets a word that was 0, for a block that waits for it. It passes on no other write.
TENFOLD_INLINE void post(u64* word, u64 value) {
  asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}
/// The block that posts it must have started.
TENFOLD_INLINE u64 await_post(const u64* word) {
  u64 value = 0;
  while (value == 0)
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
}

#define TENFOLD_LOAD(use, instruction)                                                    \
  asm volatile("{.reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global" instruction ", [%4];}" \
               : use(w[0]), use(w[1]), use(w[2]), use(w[3])                               \
               : "l"(address), "r"(int{wanted}))
#define TENFOLD_LOAD_WORDS(use, hints)                                         \
  if constexpr (kWords == 4) TENFOLD_LOAD(use, hints ".v4.u32 {%0,%1,%2,%3}"); \
  if constexpr (kWords == 2) TENFOLD_LOAD(use, hints ".v2.u32 {%0,%1}");       \
  if constexpr (kWords == 1) TENFOLD_LOAD(use, hints ".u32 %0")

/// Loads `kWords` aligned words, if `wanted`. A predicate in place of a branch lets a thread have
/// all its loads in flight before it waits for the first. It is not a read-only load, which could
/// be moved ahead of `await_turn`.
template <int kWords, Caching kCaching>
TENFOLD_INLINE void load_words(u32* words, i64 address, bool wanted) {
  u32 w[4];
  if constexpr (kCaching == Caching::usual) {
    TENFOLD_LOAD_WORDS("=r", "");
  } else if constexpr (kCaching == Caching::streamed || __CUDA_ARCH__ < 800) {
    TENFOLD_LOAD_WORDS("=r", ".cs");
  } else {
    TENFOLD_LOAD_WORDS("=r", ".cs.L2::256B");
  }
  TENFOLD_UNROLL
  for (int i = 0; i < kWords; ++i) words[i] = w[i];
}
/// `load_fresh` for a chunk, which stays as it is unless `wanted`.
template <int kWords>
TENFOLD_INLINE void refresh(Aligned<u32, kWords>& chunk, const Aligned<u32, kWords>* address,
                            bool wanted) {
  u32 w[4]{};
  memcpy(w, &chunk, sizeof chunk);
  TENFOLD_LOAD_WORDS("+r", ".cg");
  memcpy(&chunk, w, sizeof chunk);
}
#undef TENFOLD_LOAD_WORDS
#undef TENFOLD_LOAD

/// A plain cast: with `__cvta_global_to_generic`, NVRTC 13.0 never finishes some kernels.
template <class T>
TENFOLD_INLINE T* global(i64 address) {
  return reinterpret_cast<T*>(address);
}

/// `first ? a : b`, in a form that the compiler cannot turn into an index, which would move the
/// registers to local memory.
TENFOLD_INLINE u32 select_word(bool first, u32 a, u32 b) {
  u32 chosen;
  asm("{.reg .pred p; setp.ne.b32 p, %3, 0; selp.b32 %0, %1, %2, p;}"
      : "=r"(chosen)
      : "r"(a), "r"(b), "r"(int{first}));
  return chosen;
}

/// One of a word's bytes, in a form that takes one logic instruction to widen, and not two.
template <class Byte>
TENFOLD_INLINE Byte byte_of(u32 word, u32 place) {
  if constexpr (Signed<Byte>) {
    asm("shl.b32 %0, %0, %1;" : "+r"(word) : "r"(24 - 8 * place));
    return static_cast<Byte>(static_cast<i32>(word) >> 24);
  } else {
    asm("prmt.b32 %0, %0, 0, %1;" : "+r"(word) : "r"(0x4440 + place));
    __builtin_assume(word < 256);
    return static_cast<Byte>(word);
  }
}

/// The low word of (high:low) >> (bits mod 32).
TENFOLD_INLINE u32 funnel(u32 low, u32 high, u32 bits) { return __funnelshift_r(low, high, bits); }

TENFOLD_INLINE u32 log2_of(u32 power) { return 31 - __clz(power); }
/// A word whose low `bits` are set: none if that is negative, and all from 32 up.
TENFOLD_INLINE u32 low_bits(int bits) { return __funnelshift_lc(~0U, 0, larger(bits, 0)); }

/// A value that is worth its register. Compilers would otherwise work it out afresh in inner loops.
TENFOLD_INLINE u32 kept(u32 value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// Shared memory by 32-bit address, which the hardware takes as it is.
TENFOLD_INLINE u32 shared_address() {
  return static_cast<u32>(__cvta_generic_to_shared(tenfold_shared));
}
template <class T>
TENFOLD_INLINE T* shared(u32 address) {
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

// From sm_90 on, the blocks of a cluster write to one another's shared memory. A mailbox counts the
// bytes that arrive, which takes no fence; a barrier's would wait for all of a block's stores.
#if __CUDA_ARCH__ >= 900
TENFOLD_INLINE void await_count(u32 counter, u32 uses) {
  for (int done = 0; done == 0;) {
    asm volatile(
        "{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p;}"
        : "=r"(done)
        : "r"(counter), "r"(uses & 1)
        : "memory");
  }
}
#endif
/// One thread calls it, before `announce_mailboxes`.
TENFOLD_INLINE void open_mailbox(u32 box) {
#if __CUDA_ARCH__ >= 900
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.mbarrier_init.release.cluster;" ::"r"(box)
               : "memory");
#endif
}
/// The whole cluster calls these two in turn, once, before any mail is sent.
TENFOLD_INLINE void announce_mailboxes() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
#endif
}
TENFOLD_INLINE void await_mailboxes() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.wait;" ::: "memory");
#endif
}
/// Writes a word `offset` bytes past the mailbox of the cluster's block number `rank`.
TENFOLD_INLINE void send_mail(u32 rank, u32 box, u32 offset, u32 word) {
#if __CUDA_ARCH__ >= 900
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(box) : "r"(rank));
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(
          box + offset),
      "r"(word), "r"(box)
      : "memory");
#endif
}
/// The whole block calls it, and its first warp may then read the mail. `uses` counts earlier
/// calls.
TENFOLD_INLINE void await_mail(u32 box, u32 bytes, u32 uses) {
#if __CUDA_ARCH__ >= 900
  if (thread_index() == 0) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(box), "r"(bytes)
                 : "memory");
  }
  if (thread_index() < kWarp) await_count(box, uses);
#endif
}

/// Starts a copy of `kBytes` aligned bytes to shared memory. A miss fetches its whole cache line.
/// It takes no cache policy: with one, NVRTC 13.0 makes an illegal instruction of it.
template <int kBytes>
TENFOLD_INLINE void start_copy(u32 to, i64 address) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(to), "l"(address)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(address) : "memory");
  }
#else
  using Chunk = If<kBytes == 16, uint4, u32>;
  *shared<Chunk>(to) = __ldg(global<const Chunk>(address));
#endif
}
/// Waits for this thread's copies.
TENFOLD_INLINE void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

#if __CUDA_ARCH__ >= 900
/// The barrier that counts the bytes of a block's bulk copies.
TENFOLD_INLINE u32 bulk_barrier() {
  __shared__ u64 word;
  return static_cast<u32>(__cvta_generic_to_shared(&word));
}
#endif
/// The whole block calls it, once. Only its first thread may start copies before the next barrier.
TENFOLD_INLINE void prepare_bulk_copies() {
#if __CUDA_ARCH__ >= 900
  if (thread_index() == 0)
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(bulk_barrier()) : "memory");
#endif
}
/// Starts a streamed copy to shared memory. Both addresses and the size are multiples of 16.
TENFOLD_INLINE void start_bulk_copy(u32 to, i64 address, u32 bytes) {
#if __CUDA_ARCH__ >= 900
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  asm volatile(
      "fence.proxy.async.shared::cta;"
      "mbarrier.expect_tx.relaxed.cta.shared.b64 [%3], %2;"
#if __CUDA_ARCH__ >= 1000  // sm_120 has no other. An NVRTC before 12.8 lacks it, and these cards.
      "cp.async.bulk.shared::cta"
#else
      "cp.async.bulk.shared::cluster"
#endif
      ".global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;" ::"r"(to),
      "l"(address), "r"(bytes), "r"(bulk_barrier()), "l"(policy)
      : "memory");
#endif
}
/// Brings the same to the L2 cache.
TENFOLD_INLINE void prefetch_bulk(i64 address, u32 bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
#endif
}
/// Waits for the block's bulk copies, all started before a barrier. `round` counts earlier calls.
TENFOLD_INLINE void finish_bulk_copies(u32 round) {
#if __CUDA_ARCH__ >= 900
  if (thread_index() == 0)
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(bulk_barrier()) : "memory");
  await_count(bulk_barrier(), round);
#endif
}

}  // namespace tenfold::kernels

#endif
