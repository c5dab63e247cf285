#include "torch.hpp"

namespace tenfold::python {
namespace {

/// It lives as long as the process, so that looking it up needs no new string.
nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

/// Null until the program has imported PyTorch itself.
nb::object loaded_torch() {
  static const nb::handle name = interned("torch");
  return nb::steal(PyImport_GetModule(name.ptr()));
}

}  // namespace

bool is_plain_tensor(nb::handle x) {
  static const nb::handle requires_grad = interned("requires_grad");
  static const nb::handle is_neg = interned("is_neg");
  static nb::handle tensor_type;
  if (!tensor_type.is_valid()) {
    const nb::object torch = loaded_torch();
    if (!torch.is_valid() || !nb::hasattr(torch, "Tensor")) return false;
    tensor_type = nb::getattr(torch, "Tensor").release();
  }
  return x.type().is(tensor_type) && nb::getattr(x, requires_grad).is(Py_False) &&
         x.attr(is_neg)().is(Py_False);
}

bool is_conjugated(nb::handle tensor) { return tensor.attr("is_conj")().is(Py_True); }

nb::object new_tensor(nb::handle like, const Dims& shape, DType dtype) {
  static const nb::handle method = interned("new_empty");
  // By keyword: PyTorch takes a microsecond to see that a tuple has no __torch_function__.
  static const nb::handle keywords = nb::make_tuple(interned("size"), interned("dtype")).release();
  static std::array<nb::handle, kDTypes.size()> dtypes;
  nb::handle& type = dtypes[static_cast<int>(dtype)];
  if (!type.is_valid()) type = nb::getattr(loaded_torch(), name(dtype).data()).release();
  const nb::tuple size = tuple_of(shape);
  const std::array arguments{like.ptr(), size.ptr(), type.ptr()};
  PyObject* const tensor =
      PyObject_VectorcallMethod(method.ptr(), arguments.data(), 1, keywords.ptr());
  if (tensor == nullptr) throw nb::python_error();
  return nb::steal(tensor);
}

}  // namespace tenfold::python
