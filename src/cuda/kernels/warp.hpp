// What the lanes of a warp work out together. All of them call each function.
#pragma once

#include "cuda/kernels/intrinsics.hpp"

namespace tenfold::kernels {

TENFOLD_INLINE u32 lane_index() { return thread_index() % kWarp; }

/// The value of lane `from`, modulo the warp.
template <class T>
TENFOLD_INLINE T shuffle(const T& value, u32 from) {
  auto words = bit_cast<Array<u32, sizeof(T) / 4>>(value);
  TENFOLD_UNROLL
  for (u32& word : words.items) word = word_of_lane(word, from);
  return bit_cast<T>(words);
}

/// The sum over this lane and the earlier ones.
TENFOLD_INLINE u32 scan_warp(u32 value) {
  TENFOLD_UNROLL
  for (u32 distance = 1; distance < kWarp; distance *= 2) {
    const u32 earlier = shuffle(value, lane_index() - distance);
    value += lane_index() >= distance ? earlier : 0;
  }
  return value;
}

}  // namespace tenfold::kernels
