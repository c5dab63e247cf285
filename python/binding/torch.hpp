// The little of PyTorch that the common call needs. In Python it would double that call's time.
#pragma once

#include "convert.hpp"

namespace tenfold::python {

/// These two need PyTorch to have been imported.
bool is_tensor(nb::handle x);
bool is_torch_dtype(nb::handle x);
/// Whether `x` is a torch.Tensor or Parameter, of no subclass, that is not negated, and that no
/// gradient, tangent or tracer can be following.
bool is_plain_tensor(nb::handle x);
/// The same for a further tensor of a call whose first is plain.
bool is_plain_itself(nb::handle tensor);
bool is_conjugated(nb::handle tensor);
/// Tells autograd that a tensor, or each of a tuple, has changed in place.
void mark_written(nb::handle tensors);
/// A contiguous one, with no values yet.
nb::object new_tensor(Device device, const Dims& shape, DType dtype);
/// What PyTorch's thread-local state holds under a key, or null.
nb::object thread_local_object(nb::handle key);

}  // namespace tenfold::python
