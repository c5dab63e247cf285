#include "cpu/grouper.hpp"

#include "cpu/tasks.hpp"

namespace tenfold::cpu {

void group_keys(math::Indices keys, i64 length, i64 size, math::i32* words, bool copies_keys) {
  using math::i32;
  // Each share of the keys has its own counts, which must stay small beside the keys.
  const i64 shares =
      std::min(threads_for(static_cast<double>(length) * sizeof(i64)), length / (size + 1) + 1);
  std::vector<i32> counts(shares * size);
  const auto for_each_key = [&](auto visit) {
    share_out(shares, shares, [&](auto take_all) {
      take_all([&](i64 share) {
        i32* const own = counts.data() + share * size;
        const i64 end = length * (share + 1) / shares;
        keys.with_type([&](auto get) {
          for (i64 i = length * share / shares; i < end; ++i) visit(own, i, get(i));
        });
      });
    });
  };
  for_each_key([size](i32* own, i64 /*i*/, i64 key) {
    if (key >= size) refuse_key(key, size);
    if (key >= 0) ++own[key];
  });

  i32 total = 0;
  for (i64 key = 0; key < size; ++key) {
    words[key] = total;
    for (i64 share = 0; share < shares; ++share) {
      const i32 count = std::exchange(counts[share * size + key], total);
      total += count;
    }
  }
  words[size] = total;
  const GroupWords places(length, size);
  i32* const order = words + places.order;
  i32* const copy = copies_keys ? words + places.keys : nullptr;
  for_each_key([order, copy](i32* own, i64 i, i64 key) {
    if (key >= 0) order[own[key]++] = static_cast<i32>(i);
    if (copy != nullptr) copy[i] = static_cast<i32>(std::max<i64>(key, -1));
  });
}

}  // namespace tenfold::cpu
