// The kernels' intrinsics on a CPU. Emulated kernels are compiled with this header first.
#pragma once

#define TENFOLD_EMULATED
#define TENFOLD_KERNEL(blocks_per_sm) extern "C"
#define TENFOLD_PARAMETER(Type) const Type&
#define __device__  // NOLINT(bugprone-reserved-identifier): CUDA's keyword, for functors.

#include <cstdlib>
#include <cstring>

#include "cuda/kernels/call.hpp"
#include "machine.hpp"

namespace tenfold::kernels {

using emulator::barrier_any;
using emulator::block_count;
using emulator::block_index;
using emulator::exchange;
using emulator::shared_memory;
using emulator::thread_index;

inline void barrier() { barrier_any(false); }
inline void await_turn() {}
inline void prefetch(i64 /*address*/) {}
inline u32 increment(u32* counter, u32 last) {
  const u32 old = *counter;
  *counter = old >= last ? 0 : old + 1;
  return old;
}
inline u32 draw_ticket(u32* counter, u32 last) { return increment(counter, last); }
inline void add_shared(i32* word, i32 value) {
  if (__builtin_add_overflow(*word, value, word)) std::abort();
}
inline void or_shared(i32* word, i32 value) { *word |= value; }
inline u32 log2_of(u32 power) { return 31 - __builtin_clz(power); }
inline u32 low_bits(int bits) { return bits >= 32 ? ~0U : (1U << larger(bits, 0)) - 1; }
inline u32 load_fresh(const u32* word) { return *word; }
inline u32 funnel(u32 low, u32 high, u32 bits) {
  return static_cast<u32>(((u64{high} << 32) | low) >> (bits % 32));
}
inline u32 select_word(bool first, u32 a, u32 b) { return first ? a : b; }

template <class T>
T* global(i64 address) {
  if (address % alignof(T) != 0) std::abort();
  return reinterpret_cast<T*>(address);
}

template <int kWords, Caching kCaching>
void load_words(u32* words, i64 address, bool wanted) {
  if (wanted && address % (4 * kWords) != 0) std::abort();
  for (int i = 0; i < kWords; ++i) words[i] = wanted ? global<u32>(address)[i] : 0xffc0dead;
}

inline u32 kept(u32 value) { return value; }
inline u32 shared_address() { return 0; }
template <class T>
T* shared(u32 address) {
  return global<T>(reinterpret_cast<i64>(shared_memory()) + address);
}

template <int kBytes>
void start_copy(u32 to, i64 address) {
  if (to % kBytes != 0) std::abort();
  load_words<kBytes / 4, Caching::usual>(shared<u32>(to), address, true);
}
inline void finish_copies() {}
inline void prepare_bulk_copies() { barrier(); }
inline void start_bulk_copy(u32 to, i64 address, u32 bytes) {
  if (bytes == 0 || bytes % 16 != 0) std::abort();
  for (u32 i = 0; i < bytes; i += 16) start_copy<16>(to + i, address + i);
}
inline void finish_bulk_copies(u32 /*round*/) {}

}  // namespace tenfold::kernels

#include "cuda/kernels/columns.hpp"
#include "cuda/kernels/digits.hpp"
#include "cuda/kernels/general.hpp"
#include "cuda/kernels/rows.hpp"
#include "cuda/kernels/tiles.hpp"
#include "math/atomic.hpp"
#include "math/reducers.hpp"
