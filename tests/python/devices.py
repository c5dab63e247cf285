"""Puts NumPy arrays on the device under test, and brings results back."""

import contextlib
import ctypes
import functools

import numpy as np
from numpy.lib.array_utils import byte_bounds

import tenfold
from tenfold import _core
from tenfold._fields import FieldArray
from tenfold._names import DTYPES

FAMILIES = {"rows": 1, "columns": 2, "tiles": 3, "general": 4}
DLPACK_CODES = {
    "int": 0,
    "uint": 1,
    "float": 2,
    "bfloat": 4,
    "complex": 5,
    "bool": 6,
    "float8_e4m3fn": 10,
    "float8_e5m2": 12,
}
DLPACK_TYPES = {
    (
        DLPACK_CODES.get(name, DLPACK_CODES.get(name.rstrip("0123456789"))),
        8 * np.dtype(name).itemsize,
    ): name
    for name in list(DTYPES)[: DTYPES["koalabear"]]
}


@functools.cache
def gpu_name():
    try:
        return _core.device_names()[0]
    except RuntimeError:
        return None


@contextlib.contextmanager
def forced(family=None, **overrides):
    _core.override(FAMILIES.get(family, 0), **overrides)
    try:
        yield
    finally:
        _core.override()


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int * 2),
        ("ndim", ctypes.c_int),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )


def tensor_in(capsule):
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return DLTensor.from_address(get(capsule, b"dltensor"))


def copy(to, source, size):
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    assert (
        size == 0
        or driver.cuMemcpyAsync(
            ctypes.c_void_p(to), ctypes.c_void_p(source), ctypes.c_size_t(size), None
        )
        == 0
    )
    assert driver.cuStreamSynchronize(None) == 0
    assert driver.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0


class DeviceArray:
    """A DLPack producer with a view's strides and alignment. Its allocation ends where the view
    does, so that sanitizers see any read past it."""

    def __init__(self, host):
        self.host, self.shape, self.dtype = host, host.shape, host.dtype
        self.low, high = byte_bounds(host)
        self.size = high - self.low if host.size else 0
        self.memory = _core.device_array(
            0, (self.low % 16 + self.size,), DTYPES["uint8"]
        ).__dlpack__()
        self.start = tensor_in(self.memory).data + self.low % 16
        copy(self.start, self.low, self.size)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **_):
        stand_in = self.host.view("c16" if self.host.itemsize == 16 else f"u{self.host.itemsize}")
        interface = {
            **stand_in.__array_interface__,
            "data": (self.host.ctypes.data, False),
            "strides": self.host.strides,
        }
        capsule = np.asarray(type("Writable", (), {"__array_interface__": interface})).__dlpack__()
        tensor = tensor_in(capsule)
        tensor.data = self.start + self.host.ctypes.data - self.low
        tensor.device[0] = 2
        tensor.code = next(
            code for (code, _), name in DLPACK_TYPES.items() if name == self.dtype.name
        )
        return capsule


class Device:
    """`device.sum(x, ...)` is `tenfold.sum` on this device, from NumPy to NumPy."""

    def __init__(self, name):
        self.name = name
        self.emulated = name == "cuda" and gpu_name() == "emulator"

    def put(self, value):
        if isinstance(value, FieldArray):
            return (
                FieldArray(self.put(value.words), value.field, value.typed)
                if value.shape or value.words.ndim
                else value
            )
        if isinstance(value, tuple | list):
            return type(value)(map(self.put, value))
        return (
            DeviceArray(value) if self.name == "cuda" and isinstance(value, np.ndarray) else value
        )

    def get(self, value):
        if isinstance(value, tuple):
            return tuple(map(self.get, value))
        if isinstance(value, FieldArray):
            return self.get(value.words)
        if isinstance(value, DeviceArray):
            copy(value.low, value.start, value.size)
            return value.host
        if self.name == "cpu" or isinstance(value, str | np.ndarray | np.generic):
            return np.asarray(value) if not isinstance(value, str) else value
        capsule = value.__dlpack__()
        tensor = tensor_in(capsule)
        host = np.empty(
            tensor.shape[: tensor.ndim] if tensor.ndim else (),
            np.dtype(DLPACK_TYPES[tensor.code, tensor.bits]),
        )
        copy(host.ctypes.data, tensor.data, host.nbytes)
        return host

    def __getattr__(self, name):
        def run(*arguments, **keywords):
            keywords = {
                key: value if key == "initial" else self.put(value)
                for key, value in keywords.items()
            }
            return self.get(getattr(tenfold, name)(*self.put(arguments), **keywords))

        return run

    def schedules(self, splits=(1, 3, 40)):
        """Overrides that force each family and split, or each instruction set and split."""
        if self.name == "cpu":
            return [
                {"instruction_set": name, "splits": n}
                for name in _core.instruction_sets()
                for n in splits
            ]
        # To the emulator, which knows no cache, only the tile family's streaming kernels are new.
        streaming = ["tiles"] if self.emulated else FAMILIES
        return [
            {"family": family, "splits": n, "streams": family in streaming and n != splits[-1]}
            for family in FAMILIES
            for n in splits
        ]
