#include "plan/reducers.hpp"

#include "base/error.hpp"
#include "math/reducers.hpp"
#include "plan/members.hpp"

namespace tenfold {
namespace {

using namespace math;

template <class R>
constexpr bool kAdds = false;
template <class T>
constexpr bool kAdds<Sum<T>> = true;
template <class T>
constexpr bool kAdds<Mean<T>> = true;

template <class R>
constexpr bool kHoldsWeights = Sketches<R> && kSame<typename R::Value, Weighted<f32>>;

/// Adds the bytes of `x` that are not padding, as they lie within `state`.
template <class T>
void add_members(T& x, const void* state, std::vector<Member>& members) {
  if constexpr (__is_class(T) && !std::has_unique_object_representations_v<T>) {
    [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
      (add_members(member<kIndex>(x), state, members), ...);
    }(MemberNumbers<T>{});
  } else {
    const auto offset = reinterpret_cast<const char*>(&x) - static_cast<const char*>(state);
    members.push_back({static_cast<int>(offset), sizeof x});
  }
}

template <class R>
void enter(std::vector<ReducerInfo>& catalogue, std::string_view name) {
  using Result = decltype(R::finish(R::identity(), Arguments{}));
  ReducerInfo entry{name,
                    static_cast<int>(catalogue.size()),
                    sizeof(typename R::Value),
                    sizeof(typename R::State),
                    1,
                    {kDTypeOf<Result>},
                    R::kIndexed,
                    R::kOrdered,
                    R::kPads,
                    R::kLongLeaves,
                    R::kScans,
                    R::kRunning,
                    R::kTentative,
                    kHoldsWeights<R>,
                    kAdds<R>};
  if constexpr (requires { Result::second; }) {
    entry.result_count = 2;
    entry.results = {kDTypeOf<decltype(Result::first)>, kDTypeOf<decltype(Result::second)>};
  }
  typename R::State any = R::identity();
  add_members(any, &any, entry.members);
  if constexpr (R::kRunning) {
    entry.exact_parts = entry.state_size / static_cast<int>(sizeof(typename R::RealSum::State));
    entry.exact_limbs = R::RealSum::kLimbs;
  }
  catalogue.push_back(entry);
}

}  // namespace

const ReducerInfo& find_reducer(std::string_view name) {
  // Never destroyed: other threads may still be running plans as the process exits.
  static const auto& catalogue = *new std::vector([] {
    std::vector<ReducerInfo> entries;
#define TENFOLD_X(R) enter<R>(entries, #R);
    TENFOLD_SUMS(TENFOLD_X)
    TENFOLD_EXTREMES(TENFOLD_X)
    TENFOLD_STATISTICS(TENFOLD_X)
    TENFOLD_PLAIN_REDUCERS(TENFOLD_X)
#undef TENFOLD_X
    return entries;
  }());
  const auto found = std::ranges::find(catalogue, name, &ReducerInfo::name);
  if (found == catalogue.end()) fail(Code::internal, "there is no reducer ", name);
  return *found;
}

}  // namespace tenfold
