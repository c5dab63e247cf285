#include "cpu/selection.hpp"

namespace tenfold::cpu {
namespace {

/// A tile of columns has at most this many lines, and this many keys.
constexpr i64 kMostColumns = 256;
constexpr i64 kMostKeys = 4 << 20;
/// It has fewer lines, down to a cache line's, to keep this many in the L2 cache.
constexpr i64 kCachedKeys = 64 << 10;
constexpr i64 kLeastColumns = 16;

/// A quickselect between two arrays. Where a sample's pivot fails to drop a quarter of the keys,
/// the next pivot halves their range, which can happen only once for each bit.
template <class Key>
struct Search {
  const KeyLoops<Key>& loops;
  Key* keys;
  Key* spare;
  i64 count;
  i64 before;  ///< The keys that are larger than all of these.
  Key least = 0;
  Key most = ~Key{0};
  bool bisects = false;

  void find(std::span<const i64> ranks, Key* found) const {
    if (ranks.empty()) return;
    if (count <= kFewKeys) {
      for (const i64 rank : ranks)
        *found++ = loops.of_rank(keys, static_cast<int>(count), 1, rank - before);
      return;
    }
    const Key pivot = bisects ? least + (most - least) / 2 : sample(ranks[ranks.size() / 2]);
    const auto [above, below] = loops.partition(keys, count, pivot, spare);
    const i64 rest = count - below;
    const auto high = std::ranges::lower_bound(ranks, before + above) - ranks.begin();
    const auto low = std::ranges::lower_bound(ranks, before + rest) - ranks.begin();
    std::fill(found + high, found + low, pivot);
    const auto side = [&](i64 first, i64 size, Key from, Key to) {
      return Search{
          loops,          spare + first, keys + first, size,
          before + first, from,          to,           !bisects && size > count - count / 4};
    };
    side(0, above, pivot + 1, most).find(ranks.first(high), found);
    side(rest, below, least, pivot - 1).find(ranks.subspan(low), found + low);
  }

  /// A little toward the middle, so that the rank is likely to fall on the smaller side.
  [[nodiscard]] Key sample(i64 rank) const {
    const i64 step = count / kFewKeys;
    const i64 place = (rank - before) * kFewKeys / count;
    return loops.of_rank(keys + step / 2, kFewKeys, step, place + (place < kFewKeys / 2 ? 1 : -1));
  }
};

}  // namespace

template <class Key>
KeyTile<Key>::KeyTile(const LineExecutor& plan, const Frame& frame, const KeyLoops<Key>& loops,
                      i64 lines, i64 span)
    : LineTile(plan, frame),
      loops_(loops),
      across_(plan.family() == Family::columns),
      pitch_(across_ ? span | kSpareKeys : span),  // A power of two would crowd one cache set.
      keys_(room_for_keys<Key>(lines * pitch_)),
      block_(room_for_keys<Key>(std::min(lines * span, kLineBlock))) {}

template <class Key>
void KeyTile<Key>::read(i64 first, i64 steps) {
  for (i64 done = 0; done < steps;) {
    const Block block = load(first + done, steps - done);
    const bool in_place = lines() == 1 || (!across_ && block.steps == pitch_);
    loops_.make(in_place ? keys(0) + done : block_.get(), block.values, block.keep,
                lines() * block.steps);
    if (!in_place)
      unpack(reinterpret_cast<char*>(keys(0) + done), pitch_ * sizeof(Key),
             reinterpret_cast<const char*>(block_.get()), sizeof(Key));
    done += block.steps;
  }
}

template <class Key>
void find_ranks(const KeyLoops<Key>& loops, Key* keys, Key* spare, i64 count,
                std::span<const i64> ranks, Key* found) {
  Search<Key>{loops, keys, spare, count, 0}.find(ranks, found);
}

i64 lines_for_keys(const OrderLayout& layout, bool across, i64 span) {
  span = std::max<i64>(span, 1);
  const i64 columns = std::clamp(kCachedKeys / span, kLeastColumns, kMostColumns);
  const i64 most = across ? std::min(columns, kMostKeys / span) : kLineBlock / span;
  return std::clamp<i64>(layout.lines.back().extent, 1, std::max<i64>(most, 1));
}

template class KeyTile<math::u32>;
template class KeyTile<u64>;
template decltype(find_ranks<math::u32>) find_ranks<math::u32>;
template decltype(find_ranks<u64>) find_ranks<u64>;

}  // namespace tenfold::cpu
