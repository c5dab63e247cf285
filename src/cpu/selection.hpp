// What top-k and quantiles share: reading keys, and finding those of given ranks.
#pragma once

#include "cpu/lines.hpp"
#include "cpu/order_loops.hpp"

namespace tenfold::cpu {

/// An array of keys with nothing in it yet, and the room past its end that the loops need.
template <class Key>
std::unique_ptr<Key[]> room_for_keys(i64 count) {
  return std::make_unique_for_overwrite<Key[]>(count + kSpareKeys);
}

/// One thread's keys of a tile: up to `span` steps of each line.
template <class Key>
class KeyTile : public LineTile {
 public:
  KeyTile(const LineExecutor& plan, const Frame& frame, const KeyLoops<Key>& loops, i64 lines,
          i64 span);

  void read(i64 first, i64 steps);
  [[nodiscard]] Key* keys(i64 line) const { return keys_.get() + line * pitch_; }

 private:
  const KeyLoops<Key>& loops_;
  bool across_;
  i64 pitch_;
  std::unique_ptr<Key[]> keys_;
  std::unique_ptr<Key[]> block_;
};

/// Sets `found[i]` to the key that has `ranks[i]` others before it, from the largest down. The
/// ranks never fall. It overwrites `keys` and as many of `spare`, in time that is linear whatever
/// they are.
template <class Key>
void find_ranks(const KeyLoops<Key>& loops, Key* keys, Key* spare, i64 count,
                std::span<const i64> ranks, Key* found);

/// The lines in a tile whose keys are read `span` steps at a time.
i64 lines_for_keys(const OrderLayout& layout, bool across, i64 span);

/// Makes `Selector<T>` for the type T of a phase's values.
template <template <class> class Selector>
std::unique_ptr<const Executor> make_selector(const Request& request, const Program& program) {
  const DType value = program.phases[0].reducer->results[0];
  return visit(value, [&]<class T>(T /*tag*/) -> std::unique_ptr<const Executor> {
    if constexpr (math::OneOf<T, float, double, math::i32, i64, u64>)
      return std::make_unique<Selector<T>>(request, program);
    refuse_dtype(value);
  });
}

}  // namespace tenfold::cpu
