#include "api/indices.hpp"

#include "api/state_buffer.hpp"
#include "tenfold/reduce.hpp"

namespace tenfold {

void check_on_gpu(const Grouping& grouping, const void* data, i64 length, void* stream) {
  const bool keyed = grouping.kind == Grouping::Kind::keys;
  if (!keyed && grouping.kind != Grouping::Kind::segments) return;
  ConstView indices = grouping.indices;
  indices.data = data;
  indices.bounds = {};
  check_not_captured(indices.device, stream, keyed ? "a check of keys" : "a check of offsets");
  if (indices.shape[0] == 0) return;

  // The largest key comes to the host, or all the offsets do.
  const Dims shape{keyed ? 1 : indices.shape[0]};
  const StateBuffer found(indices.device, shape[0] * size_of(indices.dtype));
  const View view{found.data(), indices.dtype, shape, {}, indices.device};
  found.use(stream,
            [&] { reduce(Op::max, indices, keyed ? Dims{0} : Dims{}, view, {.stream = stream}); });
  const StateBuffer near = found.to(Device::cpu(), stream);
  const math::Indices values = indices_of(view, near.data());
  if (!keyed) return check_offsets(values, grouping.size, length);
  if (values[0] >= grouping.size) refuse_key(values[0], grouping.size);
}

}  // namespace tenfold
