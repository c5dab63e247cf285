// The kernels' intrinsics on a CPU. Emulated kernels are compiled with this header first.
#pragma once

#define TENFOLD_EMULATED
#define TENFOLD_KERNEL(blocks_per_sm) extern "C"
#define TENFOLD_PARAMETER(Type) const Type&
#define __device__  // NOLINT(bugprone-reserved-identifier): CUDA's keyword, for functors.

#include <cfenv>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "cuda/kernels/call.hpp"
#include "machine.hpp"

namespace tenfold::math::gpu {

/// Rounds to a multiple of the ulp of a 16-bit format, and encodes that.
inline u16 encode(f64 x, int fraction_bits) {
  if (std::isnan(x)) return 0x7fff;
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int exponent = larger(x == 0 ? -bias : std::ilogb(x), 1 - bias);
  const f64 steps = std::nearbyint(std::ldexp(std::abs(x), fraction_bits - exponent));
  const f64 code = std::ldexp(f64(exponent) + bias - 1, fraction_bits) + steps;
  const int infinity = (2 * bias + 1) << fraction_bits;
  return (std::isinf(x) || code > infinity ? infinity : int(code)) | std::signbit(x) << 15;
}
inline f64 add_rounding(int mode, volatile f64 a, f64 b) {
  std::fesetround(mode);
  a = a + b;
  std::fesetround(FE_TONEAREST);
  return a;
}

inline f32 widen_f16(u16 code) {
  const int exponent = (code >> 10) & 31;
  const int fraction = code & 1023;
  const f32 size = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                   : exponent == 0 ? std::ldexp(f32(fraction), -24)
                                   : std::ldexp(f32(1024 + fraction), exponent - 25);
  return code >> 15 != 0 ? -size : size;
}
inline f64 add_up(f64 a, f64 b) { return add_rounding(FE_UPWARD, a, b); }
inline f64 add_down(f64 a, f64 b) { return add_rounding(FE_DOWNWARD, a, b); }
inline f32 exp(f32 x) { return std::exp(x); }
inline i32 add_if(i32 sum, i32 term, bool adds) { return adds ? i32(u32(sum) + u32(term)) : sum; }
inline i32 first_bit(i32 word) { return __builtin_ffs(word) - 1; }
inline f32 rough_exp2(f32 x) { return x < -126 ? 0 : std::exp2(x); }
inline f64 upper_word(f64 x) { return bit_cast<f64>(bits(x) >> 32 << 32); }
inline f64 flushed(f64 x) { return std::abs(x) < 0x1p-1022 ? x * 0 : x; }
inline f64 rough_reciprocal(f64 x) { return upper_word(flushed(1 / flushed(x))); }
inline f64 rough_inverse_root(f64 x) { return upper_word(1 / std::sqrt(flushed(x))); }
inline u16 e4m3_to_f16(u8 code) {
  const int exponent = (code >> 3) & 15;
  const f64 size = std::ldexp((exponent == 0 ? 0 : 8) + (code & 7), larger(exponent, 1) - 10);
  return encode((code & 127) == 127 ? NAN : code >> 7 != 0 ? -size : size, 10);
}
inline u32 e4m3s_to_f16s(u16 codes) {
  return e4m3_to_f16(codes & 255) | u32{e4m3_to_f16(codes >> 8)} << 16;
}
inline u16 narrow_to_f16(f64 x) { return encode(x, 10); }
inline u16 narrow_to_bf16(f64 x) { return encode(x, 7); }
inline u16 narrow_to_f16(f32 x) { return encode(x, 10); }
inline u16 narrow_to_bf16(f32 x) { return encode(x, 7); }
inline u32 narrow_pair(f32 low, f32 high, int fraction_bits) {
  return encode(low, fraction_bits) | u32{encode(high, fraction_bits)} << 16;
}
inline u32 narrow_to_f16(f32 low, f32 high) { return narrow_pair(low, high, 10); }
inline u32 narrow_to_bf16(f32 low, f32 high) { return narrow_pair(low, high, 7); }
inline u32 min_of_halves(u32 a, u32 b) {
  const auto half = [&](int shift) { return u32{u16(lesser(i16(a >> shift), i16(b >> shift)))}; };
  return half(0) | half(16) << 16;
}
inline f32 max(f32 a, f32 b) {
  if (std::isunordered(a, b)) return bit_cast<f32>(0x7fffffff);
  return a > b || (a == b && std::signbit(b)) ? a : b;
}
inline f32 min(f32 a, f32 b) { return std::isunordered(a, b) ? max(a, b) : -max(-a, -b); }

}  // namespace tenfold::math::gpu

namespace tenfold::kernels {

using emulator::barrier_any;
using emulator::block_count;
using emulator::block_index;
using emulator::shared_memory;
using emulator::sum_of_warp;
using emulator::thread_index;
using emulator::vote;
using emulator::word_of_lane;

inline void barrier() { barrier_any(false); }
inline void warp_barrier() { vote(false); }
inline void await_turn() {}
inline void prefetch(i64 /*address*/) {}
/// Either way must serve a lane that needs neither, so blocks take them in turn.
inline bool any_lane(bool needs) { return needs || block_index() % 2 == 1; }
inline u32 increment(u32* counter, u32 last) {
  const u32 old = *counter;
  *counter = old >= last ? 0 : old + 1;
  return old;
}
inline u32 draw_ticket(u32* counter, u32 last) { return increment(counter, last); }
inline void add_shared(i32* word, i32 value) {
  if (__builtin_add_overflow(*word, value, word)) std::abort();
}
inline u32 exchange(u32 word, u32 distance) {
  return word_of_lane(word, thread_index() ^ distance);
}
inline u32 count_bits(u32 word) { return __builtin_popcount(word); }
inline u32 fetch_add_shared(u32* word, u32 value) { return (*word += value) - value; }
inline bool claim_shared(u32* word, u32 free, u32 own) {
  if (*word == free) *word = own;
  return *word == own;
}
inline void add_global(u64* word, u64 value) { *word += value; }
inline void raise_word(u32* word, u32 value) { *word = larger(*word, value); }
inline void or_shared(i32* word, i32 value) { *word |= value; }
inline u32 log2_of(u32 power) { return 31 - __builtin_clz(power); }
inline u32 low_bits(int bits) { return bits >= 32 ? ~0U : (1U << larger(bits, 0)) - 1; }
inline u32 load_fresh(const u32* word) { return *word; }
inline u64 load_fresh(const u64* word) { return *word; }
inline void post(u64* word, u64 value) {
  if (*word != 0) std::abort();
  *word = value;
}
/// Blocks run one at a time here, so any that had to wait would do so for ever.
inline u64 await_post(const u64* word) {
  if (*word == 0) std::abort();
  return *word;
}
template <class Byte>
Byte byte_of(u32 word, u32 place) {
  return static_cast<Byte>(word >> 8 * place);
}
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
template <int kWords>
void refresh(Aligned<u32, kWords>& chunk, const Aligned<u32, kWords>* address, bool wanted) {
  if (wanted) load_words<kWords, Caching::usual>(chunk.items, reinterpret_cast<i64>(address), true);
}

inline u32 kept(u32 value) { return value; }
inline void prefetch_parameter(const auto& /*call*/) {}
inline u32 shared_address() { return 0; }
template <class T>
T* shared(u32 address) {
  return global<T>(reinterpret_cast<i64>(shared_memory()) + address);
}

/// A mailbox holds the bytes that have come since it was last read.
inline void open_mailbox(u32 box) { *shared<u32>(box) = 0; }
inline void announce_mailboxes() {}
inline void await_mailboxes() { emulator::cluster_barrier(); }
inline void send_mail(u32 rank, u32 box, u32 offset, u32 word) {
  const i64 mailbox = reinterpret_cast<i64>(emulator::shared_memory_of(rank)) + box;
  *global<u32>(mailbox + offset) = word;
  *global<u32>(mailbox) += sizeof word;
}
inline void await_mail(u32 box, u32 bytes, u32 /*uses*/) {
  emulator::cluster_barrier();
  if (thread_index() != 0) return;
  if (*shared<u32>(box) != bytes) std::abort();
  *shared<u32>(box) = 0;
}

template <int kBytes>
void start_copy(u32 to, i64 address) {
  if (to % kBytes != 0) std::abort();
  load_words<kBytes / 4, Caching::usual>(shared<u32>(to), address, true);
}
inline void finish_copies() {}
inline void prepare_bulk_copies() {}
inline void start_bulk_copy(u32 to, i64 address, u32 bytes) {
  if (bytes == 0 || bytes % 16 != 0) std::abort();
  for (u32 i = 0; i < bytes; i += 16) start_copy<16>(to + i, address + i);
}
inline void prefetch_bulk(i64 address, u32 bytes) {
  if (bytes == 0 || (address | bytes) % 16 != 0) std::abort();
}
inline void finish_bulk_copies(u32 /*round*/) {}

}  // namespace tenfold::kernels

#include "cuda/kernels/bins.hpp"
#include "cuda/kernels/columns.hpp"
#include "cuda/kernels/digits.hpp"
#include "cuda/kernels/fused.hpp"
#include "cuda/kernels/general.hpp"
#include "cuda/kernels/held_selection.hpp"
#include "cuda/kernels/prepare.hpp"
#include "cuda/kernels/radix_selection.hpp"
#include "cuda/kernels/rows.hpp"
#include "cuda/kernels/scan.hpp"
#include "cuda/kernels/segment_columns.hpp"
#include "cuda/kernels/segment_digits.hpp"
#include "cuda/kernels/segment_rows.hpp"
#include "cuda/kernels/sort_entries.hpp"
#include "cuda/kernels/streamed_selection.hpp"
#include "cuda/kernels/tiles.hpp"
#include "math/atomic.hpp"
#include "math/reducers.hpp"
