// The keys of given ranks in a line that is too long to hold. Each pass over the line narrows a
// rank's *bucket* by a digit, until the buckets are small enough to gather.
#pragma once

#include "cpu/order_loops.hpp"

namespace tenfold::cpu {

template <class Key>
class Buckets {
 public:
  /// One thread's findings in one pass.
  class Tally {
   public:
    explicit Tally(const Buckets& buckets);
    void add(const Key* keys, i64 count);

   private:
    friend class Buckets;
    const Buckets& owner_;
    std::vector<std::vector<i64>> counts_;  ///< Of each digit, for each bucket.
    std::vector<std::vector<Key>> gathered_;
    std::vector<Key> inside_;
  };

  /// One bucket has all of `count` keys. Buckets are gathered when they have `room` between them.
  Buckets(const KeyLoops<Key>& loops, i64 count, i64 room);

  [[nodiscard]] bool is_done() const { return buckets_.empty(); }
  void merge(Tally& tally);
  /// Ends a pass. The ranks and `found` are as in `find_ranks`, and the same each time.
  void narrow(std::span<const i64> ranks, Key* found);

 private:
  struct Bucket {
    Key least;
    int bits;  ///< In which its keys may differ.
    i64 count;
    i64 before;
    std::vector<i64> counts{};  ///< Empty if it is gathered.
    std::vector<Key> gathered{};

    [[nodiscard]] int shift() const;
  };
  void start_pass();

  const KeyLoops<Key>& loops_;
  i64 room_;
  std::vector<Bucket> buckets_;
};

}  // namespace tenfold::cpu
