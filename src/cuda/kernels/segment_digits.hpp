// Exact sums of segments, for which kernels/digits.hpp needs only their terms.
#pragma once

#include "cuda/kernels/digits.hpp"
#include "cuda/kernels/segments.hpp"

namespace tenfold::kernels {

/// As `DenseTerms`. Arrays that combine follow one another.
template <class P>
class SegmentTerms {
  using Call = typename P::Call;

 public:
  TENFOLD_INLINE SegmentTerms(const Call& call, u64 output, bool active, u64 first)
      : g_(groups_of<P>(call)),
        own_(active ? output / g_.outputs : 0),
        segment_(g_, own_),
        row_(Cursor<P>::line(call, static_cast<typename P::Index>(output - own_ * g_.outputs))),
        active_(active && (P::kCombines || segment_.address != TableEntry::kSkipped)) {
    skip(first);
  }

  [[nodiscard]] TENFOLD_INLINE bool has_output() const { return active_; }
  [[nodiscard]] TENFOLD_INLINE bool remain() const { return active_ && next_ < segment_.length; }
  template <class Add>
  TENFOLD_INLINE void take(const Call& call, u64 stride, Add add) {
    if constexpr (P::kHasTable) row_.at[0] = segment_.address;
    add(RunLeaf<P>::Elements::map_at(call, element_at(call, row_, segment_.begin + next_)), 0);
    skip(stride);
  }

 private:
  TENFOLD_INLINE void skip(u64 elements) {
    next_ += elements;
    while (P::kCombines && next_ >= segment_.length && own_ + 1 < g_.count) {
      next_ -= segment_.length;
      segment_ = Segment<P>(g_, ++own_);
    }
  }

  const Segments& g_;
  u64 own_;
  Segment<P> segment_;
  Cursor<P> row_;
  bool active_;
  u64 next_ = 0;
};

template <class P>
TENFOLD_INLINE void reduce_segments_exactly(const typename P::Call& call) {
  reduce_exactly<P, SegmentTerms<P>>(call);
}

}  // namespace tenfold::kernels
