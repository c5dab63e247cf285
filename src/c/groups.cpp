// The reductions of groups in tenfold.h. Each converts its arguments and calls the C++ API.
#include "c/descriptors.hpp"

using namespace tenfold;
using namespace tenfold::c;

tenfold_status tenfold_reduce_segments(tenfold_op op, const tenfold_view* x,
                                       const tenfold_view* offsets, int32_t axis,
                                       const tenfold_view* out, const tenfold_view* second,
                                       const tenfold_options* options, tenfold_plan** plan) {
  return submit(options, plan, [&](const Options& settings) {
    return lower::reduce_segments(static_cast<Op>(op), view_of(x, "x"), view_of(offsets, "offsets"),
                                  axis, views_of<View>(out, second, "out"), settings);
  });
}

tenfold_status tenfold_reduce_by_key(tenfold_op op, const tenfold_view* x, const tenfold_view* keys,
                                     int32_t axis, const tenfold_view* out,
                                     const tenfold_view* second, const tenfold_options* options,
                                     tenfold_plan** plan) {
  return submit(options, plan, [&](const Options& settings) {
    return lower::reduce_by_key(static_cast<Op>(op), view_of(x, "x"),
                                ConstView(view_of(keys, "keys")), axis,
                                views_of<View>(out, second, "out"), settings);
  });
}

tenfold_status tenfold_group_words(int64_t length, int64_t size, int64_t* count) {
  return guarded([&] { required(count, "count") = group_words(length, size); });
}

tenfold_status tenfold_group_keys(const tenfold_view* keys, int64_t size, const tenfold_view* words,
                                  const tenfold_options* options) {
  return guarded([&] {
    group_keys(view_of(keys, "keys"), size, view_of(words, "words"), options_of(options));
  });
}

tenfold_status tenfold_reduce_by_groups(tenfold_op op, const tenfold_view* x,
                                        const tenfold_view* words, int64_t size, int32_t axis,
                                        const tenfold_view* out, const tenfold_view* second,
                                        const tenfold_options* options, tenfold_plan** plan) {
  return submit(options, plan, [&](const Options& settings) {
    return lower::reduce_by_key(static_cast<Op>(op), view_of(x, "x"),
                                Groups{view_of(words, "words"), size}, axis,
                                views_of<View>(out, second, "out"), settings);
  });
}

tenfold_status tenfold_reduce_many(tenfold_op op, const tenfold_view* const* arrays, size_t count,
                                   const tenfold_view* out, const tenfold_view* second,
                                   const tenfold_options* options, tenfold_plan** plan) {
  return submit(options, plan, [&](const Options& settings) {
    std::vector<ConstView> views;
    for (const tenfold_view* array : array_of(arrays, count, "arrays", kMostArrays))
      views.push_back(view_of(array, "an array"));
    return lower::reduce_many(static_cast<Op>(op), std::move(views),
                              views_of<View>(out, second, "out"), settings);
  });
}
