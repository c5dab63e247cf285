#include "cpu/buckets.hpp"

#include "cpu/selection.hpp"

namespace tenfold::cpu {
namespace {

/// Their counts stay in the L1 cache.
constexpr int kDigitBits = 12;

}  // namespace

template <class Key>
int Buckets<Key>::Bucket::shift() const {
  return std::max(bits - kDigitBits, 0);
}

template <class Key>
Buckets<Key>::Tally::Tally(const Buckets& buckets)
    : owner_(buckets), gathered_(buckets.buckets_.size()), inside_(kLineBlock + kSpareKeys) {
  for (const Bucket& bucket : buckets.buckets_) counts_.emplace_back(bucket.counts.size());
}

template <class Key>
void Buckets<Key>::Tally::add(const Key* keys, i64 count) {
  for (std::size_t i = 0; i < counts_.size(); ++i) {
    const Bucket& bucket = owner_.buckets_[i];
    const Key least = bucket.least;
    const Key most = least + (~Key{0} >> (8 * sizeof(Key) - bucket.bits));
    const std::span inside(inside_.data(),
                           owner_.loops_.filter(keys, count, least, most, inside_.data()));
    if (counts_[i].empty()) {
      gathered_[i].insert(gathered_[i].end(), inside.begin(), inside.end());
      continue;
    }
    i64* const counts = counts_[i].data();
    const int shift = bucket.shift();
    for (const Key key : inside) ++counts[(key - least) >> shift];
  }
}

template <class Key>
Buckets<Key>::Buckets(const KeyLoops<Key>& loops, i64 count, i64 room)
    : loops_(loops), room_(room), buckets_{{0, 8 * sizeof(Key), count, 0}} {
  start_pass();
}

template <class Key>
void Buckets<Key>::start_pass() {
  for (Bucket& bucket : buckets_) {
    if (bucket.count > room_ / std::ssize(buckets_))
      bucket.counts.resize(std::size_t{1} << (bucket.bits - bucket.shift()));
  }
}

template <class Key>
void Buckets<Key>::merge(Tally& tally) {
  for (std::size_t i = 0; i < buckets_.size(); ++i) {
    Bucket& bucket = buckets_[i];
    std::ranges::transform(bucket.counts, tally.counts_[i], bucket.counts.begin(), std::plus{});
    bucket.gathered.insert(bucket.gathered.end(), tally.gathered_[i].begin(),
                           tally.gathered_[i].end());
  }
}

template <class Key>
void Buckets<Key>::narrow(std::span<const i64> ranks, Key* found) {
  const auto place_of = [&](i64 rank) {
    return std::ranges::lower_bound(ranks, rank) - ranks.begin();
  };
  for (Bucket& bucket : std::exchange(buckets_, {})) {
    i64 before = bucket.before;
    if (bucket.counts.empty()) {
      const auto count = std::ssize(bucket.gathered);
      std::vector<i64> own(ranks.begin() + place_of(before),
                           ranks.begin() + place_of(before + count));
      for (i64& rank : own) rank -= before;
      bucket.gathered.resize(count + kSpareKeys);
      find_ranks(loops_, bucket.gathered.data(), room_for_keys<Key>(count).get(), count, own,
                 found + place_of(before));
    }
    for (std::size_t digit = bucket.counts.size(); digit-- > 0; before += bucket.counts[digit]) {
      const i64 count = bucket.counts[digit];
      if (count == 0 || place_of(before) == place_of(before + count)) continue;
      const Key least = bucket.least + (static_cast<Key>(digit) << bucket.shift());
      std::fill(found + place_of(before), found + place_of(before + count), least);
      if (bucket.shift() != 0) buckets_.push_back({least, bucket.shift(), count, before});
    }
  }
  start_pass();
}

template class Buckets<math::u32>;
template class Buckets<u64>;

}  // namespace tenfold::cpu
