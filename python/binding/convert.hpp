// Python objects as tenfold's views, scalars and axes, and new arrays for results.
#pragma once

#include <nanobind/nanobind.h>

#include "plan/request.hpp"

namespace tenfold::python {

namespace nb = nanobind;

void import_numpy();
/// It lives as long as the process, so that looking it up needs no new string.
inline nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

/// Finds the rows of a table by their names. It lives as long as the process too.
class Places {
 public:
  template <class Table>
  explicit Places(const Table& table) : places_(nb::dict().release()) {
    for (const auto& row : table)
      places_[interned(std::string(row.name).c_str())] = nb::len(places_);
  }
  /// -1 for any other name.
  [[nodiscard]] long of(nb::handle name) const {
    PyObject* const place = PyDict_GetItem(places_.ptr(), name.ptr());
    return place != nullptr ? PyLong_AsLong(place) : -1;
  }

 private:
  nb::handle places_;
};

/// A source is a NumPy array, an object with DLPack's C exchange API, a DLPack capsule, or a pair
/// of one of those and the DType that its elements or words really have. The view borrows from it.
View view_of(nb::handle source, bool writes);
/// Of no subclass.
bool is_numpy(nb::handle x);
/// The stream that the library of a source with the exchange API is now using.
void* current_stream(nb::handle source, Device device);

/// `value.item()`, whatever floating-point modes the thread has chosen.
nb::object item_of(nb::handle value);
Scalar scalar_of(nb::handle value, std::string_view what);
double real_of(nb::handle value, std::string_view what);
/// `or_else` ends the message of its refusal.
i64 integer_of(nb::handle value, std::string_view what, std::string_view or_else = "");
/// An integer, or a tuple or list of them.
Dims dims_of(nb::handle value, std::string_view what);
nb::tuple tuple_of(const Dims& dims);

/// The new arrays of one call.
class Results {
 public:
  /// `allocate(shape, dtype)` makes each, and returns (result, source).
  static Results from(nb::handle allocate) { return {allocate, {}, {}}; }
  /// They are of the library of `x`, a NumPy array or plain tensor on `device`.
  static Results like(nb::handle x, Device device) { return {{}, x, device}; }

  View add(const Dims& shape, DType dtype);
  [[nodiscard]] std::span<const nb::object> so_far() const { return results_; }
  /// Those that are like a NumPy array become scalars, if their rank is 0.
  std::vector<nb::object> take();

 private:
  Results(nb::handle allocate, nb::handle like, Device device)
      : allocate_(allocate), like_(like), device_(device) {}

  nb::handle allocate_;
  nb::handle like_;
  Device device_;
  std::vector<nb::object> results_;
  std::vector<nb::object> sources_;
};

/// A DLPack producer of new memory on a CUDA device, for libraries that lend no allocator.
nb::object device_array(int device, const Dims& shape, DType dtype);

}  // namespace tenfold::python
