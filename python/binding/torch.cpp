#include "torch.hpp"

namespace tenfold::python {
namespace {

/// Null until the program has imported PyTorch itself.
nb::object loaded_torch() {
  static const nb::handle name = interned("torch");
  return nb::steal(PyImport_GetModule(name.ptr()));
}

nb::handle torch_dtype(DType dtype) {
  static std::array<nb::handle, kDTypes.size()> dtypes;
  nb::handle& type = dtypes[static_cast<int>(dtype)];
  if (!type.is_valid()) type = nb::getattr(loaded_torch(), name(dtype).data()).release();
  return type;
}

/// What is asked of PyTorch in every call. It is never let go.
struct Torch {
  nb::handle tensor;
  nb::handle parameter;
  nb::handle dispatch_modes;
  nb::handle is_tracing;
  nb::handle forward_mode;  ///< The variables of its module.

  explicit Torch(nb::handle torch)
      : tensor(nb::getattr(torch, "Tensor").release()),
        parameter(nb::getattr(torch.attr("nn"), "Parameter").release()),
        dispatch_modes(nb::getattr(torch.attr("_C"), "_len_torch_dispatch_stack").release()),
        is_tracing(nb::getattr(torch.attr("_C"), "_is_tracing").release()),
        forward_mode(nb::getattr(torch.attr("autograd").attr("forward_ad"), "__dict__").release()) {
  }

  [[nodiscard]] bool may_be_watching() const {
    static const nb::handle level = interned("_current_level");
    return nb::cast<int>(dispatch_modes()) != 0 || is_tracing().is(Py_True) ||
           nb::cast<int>(nb::handle(PyDict_GetItem(forward_mode.ptr(), level.ptr()))) >= 0;
  }
};

/// It is set once a tensor has been seen.
std::optional<Torch> known;

/// Makes a GPU PyTorch's current one for a scope, as `torch.cuda.device` does.
class CurrentDevice {
 public:
  explicit CurrentDevice(int index) : index_(index) {
    static const nb::handle exchange =
        nb::getattr(loaded_torch().attr("_C"), "_cuda_exchangeDevice").release();
    previous_ = nb::cast<int>(exchange(index));
  }
  CurrentDevice(const CurrentDevice&) = delete;
  ~CurrentDevice() {
    if (previous_ == index_) return;
    static const nb::handle module = nb::getattr(loaded_torch(), "_C").release();
    Py_XDECREF(PyObject_CallMethod(module.ptr(), "_cuda_maybeExchangeDevice", "i", previous_));
  }

 private:
  int index_;
  int previous_;
};

}  // namespace

bool is_tensor(nb::handle x) {
  static const nb::handle type = nb::getattr(loaded_torch(), "Tensor").release();
  return PyObject_TypeCheck(x.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr()));
}

bool is_torch_dtype(nb::handle x) {
  static const nb::handle type = nb::getattr(loaded_torch(), "dtype").release();
  return x.type().is(type);
}

bool is_plain_tensor(nb::handle x) {
  if (!known) {
    const nb::object module = loaded_torch();
    if (!module.is_valid() || !x.type().is(nb::getattr(module, "Tensor", nb::none()))) return false;
    known.emplace(module);
  }
  return is_plain_itself(x) && !known->may_be_watching();
}

bool is_plain_itself(nb::handle tensor) {
  static const nb::handle requires_grad = interned("requires_grad");
  static const nb::handle is_neg = interned("is_neg");
  static const nb::handle records = nb::getattr(loaded_torch(), "is_grad_enabled").release();
  return known && (tensor.type().is(known->tensor) || tensor.type().is(known->parameter)) &&
         (nb::getattr(tensor, requires_grad).is(Py_False) || records().is(Py_False)) &&
         tensor.attr(is_neg)().is(Py_False);
}

bool is_conjugated(nb::handle tensor) { return tensor.attr("is_conj")().is(Py_True); }

void mark_written(nb::handle tensors) {
  static const nb::handle increment =
      nb::getattr(loaded_torch().attr("autograd").attr("graph"), "increment_version").release();
  increment(tensors);
}

nb::object thread_local_object(nb::handle key) {
  static const nb::handle module = nb::getattr(loaded_torch(), "_C").release();
  static const nb::handle has = nb::getattr(module, "_is_key_in_tls").release();
  static const nb::handle get = nb::getattr(module, "_get_obj_in_tls").release();
  return has(key).is(Py_True) ? get(key) : nb::object();
}

nb::object new_tensor(Device device, const Dims& shape, DType dtype) {
  // What Inductor's code allocates with. `new_empty` takes a microsecond more, in the dispatcher.
  static const nb::handle guards =
      nb::object(loaded_torch().attr("_C").attr("_dynamo").attr("guards")).release();
  static const std::array allocators{nb::getattr(guards, "_empty_strided_cpu").release(),
                                     nb::getattr(guards, "_empty_strided_cuda").release()};
  Dims strides = shape;
  i64 stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= std::max<i64>(shape[axis], 1);
  }
  const bool on_gpu = device.kind == Device::Kind::cuda;
  std::optional<CurrentDevice> current;
  if (on_gpu) current.emplace(device.index);
  return allocators[on_gpu ? 1 : 0](tuple_of(shape), tuple_of(strides), torch_dtype(dtype));
}

}  // namespace tenfold::python
