#include "convert.hpp"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <dlpack/dlpack.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/complex.h>
#include <numpy/arrayobject.h>
#include <sys/mman.h>

#include "base/error.hpp"
#include "base/standard_floats.hpp"
#include "cuda/runtime/buffer.hpp"
#include "gil.hpp"
#include "plan/view.hpp"
#include "torch.hpp"
#include "xla.hpp"

namespace tenfold::python {
namespace {

struct Codes {
  DType dtype;
  int numpy;
  DLDataTypeCode dlpack;
};
/// By DType. `import_numpy` fills in the numbers that NumPy gives to the types of ml_dtypes.
std::array<Codes, 17> type_codes{{
    {DType::boolean, NPY_BOOL, kDLBool},
    {DType::int8, NPY_INT8, kDLInt},
    {DType::int16, NPY_INT16, kDLInt},
    {DType::int32, NPY_INT32, kDLInt},
    {DType::int64, NPY_INT64, kDLInt},
    {DType::uint8, NPY_UINT8, kDLUInt},
    {DType::uint16, NPY_UINT16, kDLUInt},
    {DType::uint32, NPY_UINT32, kDLUInt},
    {DType::uint64, NPY_UINT64, kDLUInt},
    {DType::float8_e4m3fn, NPY_NOTYPE, kDLFloat8_e4m3fn},
    {DType::float8_e5m2, NPY_NOTYPE, kDLFloat8_e5m2},
    {DType::float16, NPY_FLOAT16, kDLFloat},
    {DType::bfloat16, NPY_NOTYPE, kDLBfloat},
    {DType::float32, NPY_FLOAT32, kDLFloat},
    {DType::float64, NPY_FLOAT64, kDLFloat},
    {DType::complex64, NPY_COMPLEX64, kDLComplex},
    {DType::complex128, NPY_COMPLEX128, kDLComplex},
}};

void check_writable(bool writes, bool writable) {
  if (writes && !writable)
    fail(Code::invalid_argument, "out is read-only; expected a writable array");
}

View from_numpy(PyArrayObject* array, bool writes) {
  const int number = PyArray_TYPE(array) == NPY_LONGLONG    ? NPY_INT64
                     : PyArray_TYPE(array) == NPY_ULONGLONG ? NPY_UINT64
                                                            : PyArray_TYPE(array);
  const auto* const codes = std::ranges::find(type_codes, number, &Codes::numpy);
  bool in_place =
      codes != type_codes.end() && PyArray_ISALIGNED(array) && PyArray_ISNOTSWAPPED(array);
  View view;  // Braces would clear the room for 64 axes.
  view.data = PyArray_DATA(array);
  for (int axis = 0; in_place && axis < PyArray_NDIM(array); ++axis) {
    const int size = info(codes->dtype).size;
    in_place = PyArray_STRIDE(array, axis) % size == 0 || PyArray_DIM(array, axis) <= 1;
    view.shape.push_back(PyArray_DIM(array, axis));
    view.strides.push_back(PyArray_STRIDE(array, axis) / size);
  }
  if (!in_place) {
    PyErr_SetString(PyExc_BufferError, "the array cannot be read in place");
    throw nb::python_error();
  }
  check_writable(writes, PyArray_ISWRITEABLE(array));
  view.dtype = codes->dtype;
  return view;
}

View from_dlpack(const DLTensor& tensor) {
  const auto* const codes = std::ranges::find_if(type_codes, [&](const Codes& each) {
    return each.dlpack == tensor.dtype.code && 8 * info(each.dtype).size == tensor.dtype.bits &&
           tensor.dtype.lanes == 1;
  });
  if (codes == type_codes.end()) {
    fail(Code::invalid_type, "an array has DLPack type code ", int{tensor.dtype.code}, " with ",
         int{tensor.dtype.bits}, " bits; expected bool, an integer, a float or a complex type");
  }
  const DLDeviceType type = tensor.device.device_type;
  const bool on_gpu = type == kDLCUDA || type == kDLCUDAManaged;
  if (!on_gpu && type != kDLCPU && type != kDLCUDAHost) {
    fail(Code::invalid_argument, "an array is on DLPack device type ", type,
         "; expected the CPU or CUDA");
  }
  const auto rank = static_cast<std::size_t>(tensor.ndim);
  View view;
  view.data = static_cast<void*>(static_cast<char*>(tensor.data) + tensor.byte_offset);
  view.dtype = codes->dtype;
  view.shape = std::span<const i64>(tensor.shape, rank);
  view.strides = std::span<const i64>(tensor.strides, tensor.strides != nullptr ? rank : 0);
  view.device = on_gpu ? Device::cuda(tensor.device.device_id) : Device::cpu();
  // CuPy divides a negative stride in bytes as if it were unsigned. Multiplying undoes that.
  const int size = info(view.dtype).size;
  for (int axis = 0; axis < view.strides.size(); ++axis)
    view.strides[axis] = static_cast<i64>(static_cast<u64>(view.strides[axis]) * size) / size;
  return view;
}

template <class T>
const T& open_capsule(nb::handle capsule, const char* name) {
  const void* const contents = PyCapsule_GetPointer(capsule.ptr(), name);
  if (contents == nullptr) throw nb::python_error();
  return *static_cast<const T*>(contents);
}

const DLPackExchangeAPI& exchange_api(nb::handle source) {
  static const nb::handle name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  return open_capsule<DLPackExchangeAPI>(nb::getattr(source.type(), name), "dlpack_exchange_api");
}

/// For an extension field, the last axis holds the coefficients.
View retyped(View view, DType dtype) {
  const DTypeInfo& type = info(dtype);
  if (!is_integral(view.dtype) || info(view.dtype).size != type.unit()) {
    fail(Code::invalid_type, "words has type ", view.dtype, "; expected ", 8 * type.unit(),
         "-bit integers for ", dtype);
  }
  if (type.degree > 1) {
    const int last = view.shape.size() - 1;
    if (last < 0 || view.shape[last] != type.degree) {
      fail(Code::invalid_argument, "words has shape ", view.shape, "; expected a last axis of ",
           type.degree, " for ", dtype);
    }
    const Dims strides = strides_of(view);
    view.coefficient_stride = strides[last];
    view.shape = result_shape(view.shape, u64{1} << last, false);
    view.strides = result_shape(strides, u64{1} << last, false);
  }
  view.dtype = dtype;
  return view;
}

/// Asks for huge pages, as NumPy does for its own. Faults on small ones would take most of a call.
View with_huge_pages(const View& fresh) {
  constexpr std::uintptr_t kHugePage = 2 << 20;
  const auto bytes =
      static_cast<std::uintptr_t>(element_count(fresh.shape, "the result")) * size_of(fresh.dtype);
  if (fresh.device.kind == Device::Kind::cpu && bytes >= 2 * kHugePage) {
    const std::uintptr_t skipped = -reinterpret_cast<std::uintptr_t>(+fresh.data) % kHugePage;
    madvise(static_cast<char*>(fresh.data) + skipped, (bytes - skipped) / kHugePage * kHugePage,
            MADV_HUGEPAGE);
  }
  return fresh;
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  const nb::module_ ml_dtypes = nb::module_::import_("ml_dtypes");
  const nb::object describe = nb::module_::import_("numpy").attr("dtype");
  for (Codes& codes : type_codes) {
    if (codes.numpy != NPY_NOTYPE) continue;
    codes.numpy = nb::cast<int>(describe(ml_dtypes.attr(name(codes.dtype).data())).attr("num"));
  }
}

bool is_numpy(nb::handle x) { return PyArray_CheckExact(x.ptr()); }

View view_of(nb::handle source, bool writes) {
  PyObject* const object = source.ptr();
  if (PyArray_Check(object)) return from_numpy(reinterpret_cast<PyArrayObject*>(object), writes);
  if (PyTuple_Check(object))
    return retyped(view_of(source[0], writes), static_cast<DType>(nb::cast<int>(source[1])));
  if (PyList_Check(object)) return placeholder(source);
  // A capsule stays unconsumed, so its own destructor lets go of the array.
  if (PyCapsule_IsValid(object, "dltensor_versioned") != 0) {
    const auto& managed = open_capsule<DLManagedTensorVersioned>(source, "dltensor_versioned");
    if (managed.version.major != DLPACK_MAJOR_VERSION) {
      fail(Code::invalid_argument, "an array is given in DLPack version ", managed.version.major,
           "; expected version ", DLPACK_MAJOR_VERSION, ", which was asked for");
    }
    check_writable(writes, (managed.flags & DLPACK_FLAG_BITMASK_READ_ONLY) == 0);
    if (writes && (managed.flags & DLPACK_FLAG_BITMASK_IS_COPIED) != 0)
      fail(Code::invalid_argument, "out's library lent a copy of it; expected its own memory");
    return from_dlpack(managed.dl_tensor);
  }
  if (PyCapsule_CheckExact(object))
    return from_dlpack(open_capsule<DLManagedTensor>(source, "dltensor").dl_tensor);
  DLTensor tensor{};
  if (exchange_api(source).dltensor_from_py_object_no_sync(object, &tensor) != 0)
    throw nb::python_error();
  return from_dlpack(tensor);
}

void* current_stream(nb::handle source, Device device) {
  if (device.kind == Device::Kind::cpu) return nullptr;
  if (PyTuple_Check(source.ptr())) return current_stream(source[0], device);
  void* stream = nullptr;
  if (exchange_api(source).current_work_stream(kDLCUDA, device.index, &stream) != 0)
    throw nb::python_error();
  return stream;
}

nb::object item_of(nb::handle value) {
  const StandardFloats floats;
  return value.attr("item")();
}

Scalar scalar_of(nb::handle value, std::string_view what) {
  const StandardFloats floats;
  if (PyBool_Check(value.ptr())) return value.ptr() == Py_True;
  if (PyTuple_Check(value.ptr()) && nb::len(value) == 5) {
    Scalar::Words words{};
    for (std::size_t i = 0; i < words.size(); ++i) words[i] = nb::cast<u64>(value[i + 1]);
    return {static_cast<DType>(nb::cast<int>(value[0])), words};
  }
  if (i64 integer = 0; PyLong_Check(value.ptr()) && nb::try_cast(value, integer)) return integer;
  if (u64 large = 0; PyLong_Check(value.ptr()) && nb::try_cast(value, large)) return large;
  if (PyComplex_Check(value.ptr())) return nb::cast<std::complex<double>>(value);
  if (!PyLong_Check(value.ptr()) && PyIndex_Check(value.ptr()) != 0 && !nb::hasattr(value, "shape"))
    return scalar_of(nb::int_(value), what);
  if (double real = 0; nb::try_cast(value, real)) return real;
  fail(Code::invalid_type, what, " is ", nb::repr(value).c_str(), "; expected a number");
}

double real_of(nb::handle value, std::string_view what) {
  const StandardFloats floats;
  const bool is_array = !PyLong_Check(value.ptr()) && !PyFloat_Check(value.ptr()) &&
                        nb::getattr(value, "shape", nb::none()).equal(nb::tuple());
  const std::complex<double> number = scalar_of(is_array ? item_of(value) : value, what).number();
  if (number.imag() != 0)
    fail(Code::invalid_type, what, " is ", number, "; expected a real number");
  return number.real();
}

i64 integer_of(nb::handle value, std::string_view what, std::string_view or_else) {
  if (PyBool_Check(value.ptr()) || PyIndex_Check(value.ptr()) == 0) {
    fail(Code::invalid_type, what, " has ", nb::repr(value).c_str(), "; expected an integer",
         or_else);
  }
  const i64 integer = PyNumber_AsSsize_t(value.ptr(), nullptr);  // Clips, for a later range check.
  if (integer == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return integer;
}

Dims dims_of(nb::handle value, std::string_view what) {
  constexpr std::string_view kOrSeveral = " or a tuple of integers";
  if (!PyTuple_Check(value.ptr()) && !PyList_Check(value.ptr()))
    return {integer_of(value, what, kOrSeveral)};
  Dims dims;
  for (const nb::handle item : value) dims.push_back(integer_of(item, what, kOrSeveral));
  return dims;
}

nb::tuple tuple_of(const Dims& dims) {
  const auto items = nb::steal<nb::tuple>(PyTuple_New(dims.size()));
  for (int i = 0; i < dims.size(); ++i)
    PyTuple_SetItem(items.ptr(), i, nb::int_(dims[i]).release().ptr());
  return items;
}

View Results::add(const Dims& shape, DType dtype) {
  if (!like_.is_valid()) {
    const nb::tuple size = tuple_of(shape);
    const nb::object pair = nb::steal(outliving_python([&] {
      return PyObject_CallFunction(allocate_.ptr(), "Oi", size.ptr(), static_cast<int>(dtype));
    }));
    if (!pair.is_valid()) throw nb::python_error();
    results_.emplace_back(pair[0]);
    return with_huge_pages(view_of(sources_.emplace_back(pair[1]), true));
  }
  if (!PyArray_Check(like_.ptr()))
    return with_huge_pages(view_of(results_.emplace_back(new_tensor(device_, shape, dtype)), true));
  PyObject* const array =
      PyArray_SimpleNew(shape.size(), shape.begin(), type_codes.at(static_cast<int>(dtype)).numpy);
  if (array == nullptr) throw nb::python_error();
  return view_of(results_.emplace_back(nb::steal(array)), true);
}

std::vector<nb::object> Results::take() {
  for (nb::object& result : results_) {
    if (!like_.is_valid() || !PyArray_Check(like_.ptr())) break;
    result = nb::steal(PyArray_Return(reinterpret_cast<PyArrayObject*>(result.release().ptr())));
  }
  return std::move(results_);
}

nb::object device_array(int device, const Dims& shape, DType dtype) {
  auto buffer =
      std::make_unique<cuda::Buffer>(device, element_count(shape, "the result") * size_of(dtype));
  void* const data = buffer->data();
  const nb::capsule owner(buffer.release(),
                          [](void* held) noexcept { delete static_cast<cuda::Buffer*>(held); });
  const std::vector<std::size_t> extents(shape.begin(), shape.end());
  const nb::dlpack::dtype type{
      static_cast<std::uint8_t>(type_codes.at(static_cast<int>(dtype)).dlpack),
      static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
  return nb::cast(nb::ndarray<nb::array_api>(data, extents.size(), extents.data(), owner, nullptr,
                                             type, kDLCUDA, device),
                  nb::rv_policy::reference);
}

}  // namespace tenfold::python
