// Python objects as tenfold's views, scalars and axes, and new arrays for results.
#pragma once

#include <nanobind/nanobind.h>

#include "plan/request.hpp"

namespace tenfold::python {

namespace nb = nanobind;

void import_numpy();

/// A source is a NumPy array, an object with DLPack's C exchange API, a DLPack capsule, or a pair
/// of one of those and the DType that its elements or words really have. The view borrows from it.
View view_of(nb::handle source, bool writes);
/// The stream that the library of a source with the exchange API is now using.
void* current_stream(nb::handle source, Device device);

Scalar scalar_of(nb::handle value, std::string_view what);
/// An integer, or a tuple or list of them.
Dims dims_of(nb::handle value, std::string_view what);
nb::tuple tuple_of(const Dims& dims);

/// Makes results with `allocate(shape, dtype)`, which returns (result, source), or with NumPy if
/// that is None.
class Results {
 public:
  explicit Results(nb::handle allocate) : allocate_(allocate) {}
  View add(const Dims& shape, DType dtype);
  /// A list, in which NumPy's own arrays of rank 0 have become scalars.
  nb::object take();

 private:
  nb::handle allocate_;
  nb::list results_;
  nb::list sources_;
};

/// A DLPack producer of new memory on a CUDA device, for libraries that lend no allocator.
nb::object device_array(int device, const Dims& shape, DType dtype);

}  // namespace tenfold::python
