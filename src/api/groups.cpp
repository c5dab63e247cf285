// The front ends of the reductions of groups.
#include "tenfold/groups.hpp"

#include "api/indices.hpp"
#include "base/error.hpp"
#include "cpu/grouper.hpp"
#include "cuda/grouper.hpp"
#include "plan/view.hpp"

namespace tenfold {
namespace {

Problem along_axis(Op op, const ConstView& x, const Grouping& grouping, int axis,
                   const std::vector<View>& outputs, const Options& options) {
  return {.op = op,
          .inputs = {x},
          .axes = {axis},
          .outputs = outputs,
          .options = options,
          .grouping = grouping};
}

}  // namespace

std::int64_t group_words(std::int64_t length, std::int64_t size) {
  check_grouping({Grouping::Kind::keys, {.dtype = DType::int32, .shape = {length}}, size}, length);
  return GroupWords(length, size).count;
}

Groups group_keys(const ConstView& keys, std::int64_t size, const View& words,
                  const Options& options) {
  const i64 length = keys.shape.empty() ? 0 : keys.shape[0];
  const Grouping given{Grouping::Kind::keys, keys, size};
  check_grouping(given, length);
  check_grouping({Grouping::Kind::groups, words, size}, length);
  if (words.device != keys.device)
    fail(Code::invalid_argument, "words is on ", words.device, "; expected ", keys.device,
         ", where keys is");
  const Footprint read(keys);
  const Footprint written(words);
  read.check(keys.data, keys.bounds, 0, "keys");
  written.check(words.data, words.bounds, 0, "words");
  if (written.overlaps(words.data, read, keys.data))
    fail(Code::overlap, "words at ", +words.data, " overlaps keys; expected separate memory");

  auto* const first = static_cast<math::i32*>(words.data);
  if (keys.device.kind == Device::Kind::cpu) {
    cpu::group_keys(indices_of(keys, keys.data), length, size, first, true);
  } else {
    if (options.check_indices) check_on_gpu(given, keys.data, length, options.stream);
    cuda::group_keys(keys, size, first, options.stream);
  }
  return {words, size};
}

namespace lower {

Problem reduce_segments(Op op, const ConstView& x, const ConstView& offsets, int axis,
                        const std::vector<View>& outputs, const Options& options) {
  const i64 size = offsets.shape.empty() ? 0 : offsets.shape[0] - 1;
  return along_axis(op, x, {Grouping::Kind::segments, offsets, size}, axis, outputs, options);
}

Problem reduce_by_key(Op op, const ConstView& x, const ConstView& keys, int axis,
                      const std::vector<View>& outputs, const Options& options) {
  if (outputs.empty()) fail(Code::invalid_argument, "outputs is empty; expected a view");
  const Dims& shape = outputs[0].shape;
  const int place = std::countr_zero(axis_mask({axis}, x.shape.size()));
  if (shape.size() != x.shape.size())
    fail(Code::invalid_argument, "out has shape ", shape, "; expected the rank of x, which is ",
         x.shape.size());
  return along_axis(op, x, {Grouping::Kind::keys, keys, shape[place]}, axis, outputs, options);
}

Problem reduce_by_key(Op op, const ConstView& x, const Groups& groups, int axis,
                      const std::vector<View>& outputs, const Options& options) {
  return along_axis(op, x, {Grouping::Kind::groups, groups.words, groups.size}, axis, outputs,
                    options);
}

Problem reduce_many(Op op, std::vector<ConstView> arrays, const std::vector<View>& outputs,
                    const Options& options) {
  const Grouping grouping{
      Grouping::Kind::arrays, {}, std::ssize(arrays), !outputs.empty() && outputs[0].shape.empty()};
  return {.op = op,
          .inputs = std::move(arrays),
          .outputs = outputs,
          .options = options,
          .grouping = grouping};
}

}  // namespace lower
}  // namespace tenfold
