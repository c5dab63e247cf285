#include "plan/view.hpp"

#include <numeric>

#include "base/error.hpp"

namespace tenfold {
namespace {

/// Leaves room to add a few offsets without overflow.
constexpr i64 kMaxSpan = i64{1} << 60;
/// Steps of the search for a shared byte, after which views count as overlapping.
constexpr int kOverlapBudget = 100'000;

/// Whether some sum of stride * index, with each index in [0, last], lies in [low, high].
template <class Run>
bool reaches(std::span<const Run> runs, i64 low, i64 high, int& budget) {
  if (runs.empty()) return low <= 0 && 0 <= high;
  i64 rest = 0;
  i64 divisor = runs[0].stride;
  for (const Run& run : runs.subspan(1)) {
    rest += run.stride * run.last;
    divisor = std::gcd(divisor, run.stride);
  }
  if (high < 0 || high / divisor * divisor < low) return false;
  const i64 stride = runs[0].stride;
  const i64 first = std::max<i64>(0, (low - rest + stride - 1) / stride);
  for (i64 i = first; i <= std::min(runs[0].last, high / stride); ++i) {
    --budget;
    if (budget < 0 || reaches(runs.subspan(1), low - i * stride, high - i * stride, budget)) {
      return true;
    }
  }
  return false;
}

template <class Run>
bool reaches(std::vector<Run> runs, i64 low, i64 high) {
  std::erase_if(runs, [](const Run& run) { return run.stride == 0; });
  for (Run& run : runs) run.stride = std::abs(run.stride);
  std::ranges::sort(runs, std::greater{}, &Run::stride);
  std::vector<Run> merged;
  for (const Run& run : runs) {
    if (!merged.empty() && merged.back().stride == run.stride) {
      merged.back().last += run.last;
    } else {
      merged.push_back(run);
    }
  }
  int budget = kOverlapBudget;
  return reaches(std::span<const Run>(merged), low, high, budget);
}

}  // namespace

i64 element_count(const Dims& shape, std::string_view what) {
  i64 count = 1;
  bool empty = false;
  for (const i64 extent : shape) {
    if (extent < 0) {
      fail(Code::invalid_argument, what, " has shape ", shape, "; expected no negative extent");
    }
    empty = empty || extent == 0;
    if (__builtin_mul_overflow(count, std::max<i64>(extent, 1), &count) || count > kMaxSpan) {
      fail(Code::limit_exceeded, what, " has shape ", shape,
           ", whose size overflows; expected at most 2^60 elements");
    }
  }
  return empty ? 0 : count;
}

Dims strides_of(const ConstView& view) {
  if (!view.strides.empty()) return view.strides;
  Dims strides = view.shape;
  i64 stride = info(view.dtype).degree;
  for (int axis = view.shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= std::max<i64>(view.shape[axis], 1);
  }
  return strides;
}

void check_view(const ConstView& view, std::string_view what) {
  const DTypeInfo& type = info(view.dtype);
  const Device::Kind kind = view.device.kind;
  if (kind == Device::Kind::cpu ? view.device.index != 0
                                : kind != Device::Kind::cuda || view.device.index < 0) {
    fail(Code::invalid_argument, what, " has device kind ", static_cast<int>(kind), " and index ",
         view.device.index, "; expected the CPU with index 0, or a CUDA device");
  }
  if (!view.strides.empty() && view.strides.size() != view.shape.size()) {
    fail(Code::invalid_argument, what, " has strides ", view.strides,
         "; expected one for each axis of ", view.shape);
  }
  // A plan holds the stride of an element's words even if there is no element.
  double span = std::abs(static_cast<double>(view.coefficient_stride)) * (type.degree - 1);
  if (span * type.unit() > static_cast<double>(kMaxSpan)) {
    fail(Code::limit_exceeded, what, " has a coefficient stride of ", view.coefficient_stride,
         ", whose span overflows; expected at most 2^60 bytes");
  }
  if (element_count(view.shape, what) == 0) return;
  const Dims strides = strides_of(view);
  for (int axis = 0; axis < strides.size(); ++axis) {
    span +=
        std::abs(static_cast<double>(strides[axis])) * static_cast<double>(view.shape[axis] - 1);
  }
  if (span * type.unit() > static_cast<double>(kMaxSpan)) {
    fail(Code::limit_exceeded, what, " has shape ", view.shape, " and strides ", strides,
         ", whose span overflows; expected at most 2^60 bytes");
  }
}

void check_no_self_overlap(const ConstView& view) {
  // Two indices collide if a difference of indices, with a first nonzero entry above 0, sums to 0.
  std::vector<Footprint::Run> runs = Footprint(view).runs_;
  while (!runs.empty()) {
    std::vector<Footprint::Run> differences{{runs.back().stride, runs.back().last - 1}};
    i64 target = -std::abs(runs.back().stride);
    runs.pop_back();
    for (const auto& run : runs) {
      differences.push_back({run.stride, 2 * run.last});
      target += std::abs(run.stride) * run.last;
    }
    if (reaches(differences, target, target)) {
      fail(Code::overlap, "out has shape ", view.shape, " and strides ", strides_of(view),
           ", so it overlaps itself; expected a place of its own for each element");
    }
  }
}

Footprint::Footprint(const ConstView& view)
    : unit_(info(view.dtype).unit()), alignment_(info(view.dtype).alignment) {
  if (element_count(view.shape, "a view") == 0) return;
  const Dims strides = strides_of(view);
  high_ = unit_;
  const auto add = [&](i64 stride, i64 extent) {
    if (extent == 1) return;
    runs_.push_back({stride * unit_, extent - 1});
    (stride < 0 ? low_ : high_) += stride * unit_ * (extent - 1);
  };
  for (int axis = 0; axis < strides.size(); ++axis) add(strides[axis], view.shape[axis]);
  add(view.coefficient_stride, info(view.dtype).degree);
}

void Footprint::check(const void* data, Bounds bounds, std::size_t alignment,
                      std::string_view what) const {
  if (empty()) return;
  if (data == nullptr) fail(Code::invalid_argument, what, " is null; expected its data's address");
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  alignment = std::max<std::size_t>(alignment, alignment_);
  if ((address & (alignment - 1)) != 0) {
    fail(Code::invalid_argument, what, " is at ", data, "; expected an address aligned to ",
         alignment, " bytes");
  }
  if (bounds.begin == nullptr) return;
  const auto offset = static_cast<i64>(address - reinterpret_cast<std::uintptr_t>(bounds.begin));
  if (offset < -low_ || offset > kMaxSpan ||
      static_cast<std::size_t>(offset + high_) > bounds.bytes) {
    fail(Code::buffer_too_small, what, " needs ", high_ - low_, " bytes from offset ",
         offset + low_, " of its buffer, which has ", bounds.bytes, " bytes");
  }
}

bool Footprint::overlaps(const void* data, const Footprint& other, const void* at) const {
  const auto distance = static_cast<i64>(reinterpret_cast<std::uintptr_t>(at) -
                                         reinterpret_cast<std::uintptr_t>(data));
  if (empty() || other.empty() || distance >= high_ - other.low_ ||
      distance <= low_ - other.high_) {
    return false;
  }
  // Counting up from our lowest byte and down from the other's highest, can the two meet?
  std::vector<Run> runs = runs_;
  runs.insert(runs.end(), other.runs_.begin(), other.runs_.end());
  const i64 gap = distance + other.high_ - 1 - low_;
  return reaches(runs, gap - (unit_ - 1) - (other.unit_ - 1), gap);
}

}  // namespace tenfold
