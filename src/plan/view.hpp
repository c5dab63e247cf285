// The memory that a view reaches.
#pragma once

#include <vector>

#include "expr/dtype.hpp"

namespace tenfold {

/// Throws if an extent is negative, or if the extents other than 0 overflow when multiplied.
i64 element_count(const Dims& shape, std::string_view what);
/// The view's strides in its own units, with row-major ones in place of none.
Dims strides_of(const ConstView& view);
/// Checks all that does not depend on the view's address.
void check_view(const ConstView& view, std::string_view what);
void check_no_self_overlap(const ConstView& view);

/// The bytes of a view, relative to its data pointer.
class Footprint {
 public:
  Footprint() = default;
  explicit Footprint(const ConstView& view);

  [[nodiscard]] bool empty() const { return low_ == high_; }
  [[nodiscard]] i64 low() const { return low_; }
  [[nodiscard]] i64 high() const { return high_; }
  /// Checks a pointer to such a view: not null, aligned, and inside `bounds`.
  void check(const void* data, Bounds bounds, std::size_t alignment, std::string_view what) const;
  /// Whether two views share a byte. Errs toward true where deciding would take long.
  [[nodiscard]] bool overlaps(const void* data, const Footprint& other, const void* at) const;
  /// Whether both are the same elements in the same order, given the same pointer.
  bool operator==(const Footprint&) const = default;

 private:
  struct Run {
    i64 stride;
    i64 last;
    bool operator==(const Run&) const = default;
  };
  friend void check_no_self_overlap(const ConstView& view);

  std::vector<Run> runs_;
  i64 low_ = 0;
  i64 high_ = 0;
  int unit_ = 1;
  int alignment_ = 1;
};

}  // namespace tenfold
