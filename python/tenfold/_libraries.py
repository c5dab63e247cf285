"""How each array library lends its arrays, allocates results and orders work.

A library turns an array into a *source*, which `_core` reads in place: a NumPy array, an object
with DLPack's C exchange API, a DLPack capsule, or a pair of one of those and its true type.
"""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold import _core
from tenfold._fields import FieldArray, degree, word_bits
from tenfold._names import DTYPES, FIRST_FIELD, dtype_code
from tenfold._native_copy import native_copy

Shape = tuple[int, ...]
_DLPACK_CUDA = (2, 13)  # Device and managed memory.
_LEGACY_STREAM = 1  # How DLPack spells CUDA's default stream.


class Library:
    """NumPy, and the defaults of the others. An instance serves one call on `like`'s device."""

    __slots__ = ("like",)
    #: The CUDA stream to run on, or None to ask the exchange API.
    stream: int | None = 0
    #: Whether a call is only recorded, to be run later.
    stages = False

    def __init__(self, like: Any) -> None:
        self.like = like

    def admit(self, array: Any, writes: bool) -> Any:
        """Refuses an array of this library, or returns one with its values that can be lent."""
        return _admit_numpy(array, writes)

    def lend(self, array: Any) -> Any:
        return array

    def empty(self, shape: Shape, dtype: str) -> Any:
        return np.empty(shape, np.dtype(dtype))

    def deliver(self, result: Any) -> Any:
        """Turns what `empty` made into what the caller gets, once the work is enqueued."""
        return result[()] if result.ndim == 0 else result

    def deliver_all(self, results: Sequence[Any]) -> Any:
        return self.deliver(results[0]) if len(results) == 1 else tuple(map(self.deliver, results))

    def finish(self) -> None:
        """Runs after the work is enqueued, while the sources are still alive."""

    def mark_written(self) -> None:
        """Tells the library that `like` has changed in place."""

    def source(self, array: Any, writes: bool = False) -> Any:
        """Lends an array of this library or of any other."""
        if type(array) is type(self.like):
            return self.lend(self.admit(array, writes))
        if isinstance(array, FieldArray):
            return self.source(array.words, writes), DTYPES[array.field]
        owner = library_of(array)
        array = owner.admit(array, writes)
        if type(owner) is not type(self) and _on_gpu(array):
            return _lend_dlpack(array, self.stream_handle())
        return owner.lend(array)

    def stream_handle(self) -> int:
        return self.stream or 0

    def allocate(self, shape: Shape, code: int) -> tuple[Any, Any]:
        if code < FIRST_FIELD:
            result = self.empty(shape, _core.DTYPES[code])
            return result, self.source(result, True)
        signed = "uint" not in str(getattr(self.like, "dtype", "uint"))
        coefficients = (degree(code),) if degree(code) > 1 else ()
        words = self.empty(shape + coefficients, f"{'int' if signed else 'uint'}{word_bits(code)}")
        return words, (self.source(words, True), code)


class Torch(Library):
    __slots__ = ()
    stream = None

    @staticmethod
    def is_watching(arrays: Sequence[Any]) -> bool:
        """Whether autograd, a transform or a tracer would miss a call made behind its back."""
        torch = sys.modules["torch"]
        if torch._C._len_torch_dispatch_stack() or torch._C._is_tracing():
            return True
        for array in arrays:
            if isinstance(array, torch.Tensor) and (
                Torch.is_differentiated(array)
                or torch._C._functorch.is_functorch_wrapped_tensor(array)
                or isinstance(array, torch._subclasses.FakeTensor)
            ):
                return True
        return False

    @staticmethod
    def is_differentiated(tensor: Any) -> bool:
        torch = sys.modules["torch"]
        forward = torch.autograd.forward_ad
        return bool(tensor.requires_grad and torch.is_grad_enabled()) or (
            forward._current_level >= 0
            and not torch._C._functorch.is_batchedtensor(tensor)
            and forward.unpack_dual(tensor).tangent is not None
        )

    def admit(self, array: Any, writes: bool) -> Any:
        if _core.lends_plainly(array):
            return array
        torch = sys.modules["torch"]
        if self.is_differentiated(array):
            raise ValueError(
                "a tensor requires grad or has a tangent, and this call has no gradient rule; "
                "expected a detached tensor, or torch.no_grad()"
            )
        if array.layout is not torch.strided or not (array.is_cuda or array.is_cpu):
            raise TypeError(
                f"a tensor is {array.layout} on {array.device}; expected strided, on cpu or cuda"
            )
        if not _has_storage(array):
            raise TypeError(
                f"a {type(array).__name__} has no plain storage, as under vmap or when nested, "
                "fake or distributed; expected a tensor that holds its own elements"
            )
        if torch._C._is_tracing() or (
            torch._C._len_torch_dispatch_stack()
            and torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY)
        ):
            raise TypeError(
                "PyTorch is tracing, and this call has no operator for it to record; "
                "expected a plain reduction, without out"
            )
        if array.is_neg() or array.is_conj():
            if writes:
                raise ValueError("out is a negated or conjugated view; expected a plain tensor")
            return array.resolve_conj().resolve_neg()
        return array

    def empty(self, shape: Shape, dtype: str) -> Any:
        return self.like.new_empty(size=shape, dtype=getattr(sys.modules["torch"], dtype))

    def deliver(self, result: Any) -> Any:
        return result

    def mark_written(self) -> None:
        sys.modules["torch"].autograd.graph.increment_version(self.like)

    def stream_handle(self) -> int:
        cuda = sys.modules["torch"].cuda
        return int(cuda.current_stream(self.like.device).cuda_stream) if self.like.is_cuda else 0


class CuPy(Library):
    __slots__ = ("stream",)

    def __init__(self, like: Any) -> None:
        self.like = like
        self.stream = sys.modules["cupy"].cuda.get_current_stream(like.device.id).ptr

    def admit(self, array: Any, writes: bool) -> Any:
        return array

    def lend(self, array: Any) -> Any:
        with array.device:
            return array.__dlpack__(stream=-1, max_version=(1, 0))  # -1: order nothing.

    def empty(self, shape: Shape, dtype: str) -> Any:
        with self.like.device:
            return sys.modules["cupy"].empty(shape, np.dtype(dtype))

    def deliver(self, result: Any) -> Any:
        return result


class Producer(Library):
    """Any DLPack producer. It shows no stream or allocator, so a GPU call waits for its work:
    the producer could otherwise reuse the input's memory while a kernel still reads it."""

    __slots__ = ()

    def admit(self, array: Any, writes: bool) -> Any:
        return array

    def lend(self, array: Any) -> Any:
        return _lend_dlpack(array, 0)

    def empty(self, shape: Shape, dtype: str) -> Any:
        if _on_gpu(self.like):
            return _core.device_array(self.like.__dlpack_device__()[1], shape, DTYPES[dtype])
        return super().empty(shape, dtype)

    def finish(self) -> None:
        if _on_gpu(self.like):
            _core.wait(self.like.__dlpack_device__()[1])

    def deliver(self, result: Any) -> Any:
        namespace = getattr(self.like, "__array_namespace__", None)
        return namespace().from_dlpack(result) if namespace else result


class Jax(Producer):
    __slots__ = ()

    def admit(self, array: Any, writes: bool) -> Any:
        if writes:
            raise TypeError("out is a JAX array, which is immutable; expected None")
        return array

    def empty(self, shape: Shape, dtype: str) -> Any:
        jax = sys.modules["jax"]
        return super().empty(shape, jax.dtypes.canonicalize_dtype(np.dtype(dtype)).name)

    def deliver(self, result: Any) -> Any:
        if isinstance(result, np.ndarray):
            return sys.modules["jax"].device_put(result, self.like.device)
        return super().deliver(result)


class Staged(Jax):
    """JAX while it traces. A source is a placeholder, and the call becomes one of XLA's."""

    __slots__ = ("_arguments", "_results")
    stages = True

    def __init__(self, like: Any) -> None:
        self.like = getattr(like, "words", like)
        self._arguments: list[Any] = []
        self._results = 0

    def source(self, array: Any, writes: bool = False) -> Any:
        jax = sys.modules["jax"]
        if isinstance(array, FieldArray):
            return super().source(array, writes)
        place = len(self._arguments) + self._results
        if isinstance(array, jax.ShapeDtypeStruct):
            self._results += 1
        else:
            array = jax.numpy.asarray(self.admit(array, writes))
            self._arguments.append(array)
        return [place, array.shape, dtype_code(array.dtype)]

    def empty(self, shape: Shape, dtype: str) -> Any:
        jax = sys.modules["jax"]
        return jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(np.dtype(dtype)))

    def finish(self) -> None:
        pass

    def deliver_all(self, results: Sequence[Any]) -> Any:
        *shapes, key = results
        call = sys.modules["jax"].ffi.ffi_call(_xla_target(), shapes, vmap_method="sequential")
        arrays = call(*self._arguments, key=np.uint64(key))
        return arrays[0] if len(arrays) == 1 else tuple(arrays)


@functools.cache
def _xla_target() -> str:
    for platform, handler in _core.XLA_HANDLERS.items():
        sys.modules["jax"].ffi.register_ffi_target("tenfold", handler, platform)
    return "tenfold"


def has_tracer(arrays: Sequence[Any]) -> bool:
    """Whether JAX is tracing any of them."""
    tracer = getattr(sys.modules.get("jax.core"), "Tracer", None)
    return tracer is not None and any(isinstance(getattr(x, "words", x), tracer) for x in arrays)


def is_lazy(array: Any) -> bool:
    """Whether Dask has yet to compute it. An xarray has the method whatever it holds."""
    return hasattr(array, "__dask_graph__") and array.__dask_graph__() is not None


def _has_storage(tensor: Any) -> bool:
    try:
        storage = tensor.untyped_storage()
        return not tensor.is_nested and (tensor.numel() == 0 or storage.data_ptr() != 0)
    except RuntimeError:
        return False


def _on_gpu(array: Any) -> bool:
    return array.__dlpack_device__()[0] in _DLPACK_CUDA


def _lend_dlpack(array: Any, stream: int) -> Any:
    keywords = {"stream": stream or _LEGACY_STREAM} if _on_gpu(array) else {}
    try:
        return array.__dlpack__(max_version=(1, 0), **keywords)
    except TypeError:  # As the standard prescribes for producers older than DLPack 1.0.
        return array.__dlpack__(**keywords)


@functools.lru_cache
def _name_of(dtype: Any) -> str:
    """NumPy takes microseconds to spell one."""
    return str(dtype.name)


def _admit_numpy(value: Any, writes: bool) -> Any:
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError("an array is masked; expected its .data, with where=~numpy.ma.getmask(x)")
    if writes and not isinstance(value, np.ndarray):
        raise TypeError(f"out is a {type(value).__name__}; expected an array")
    array = np.asarray(value)
    name = _name_of(array.dtype)
    if name not in DTYPES:
        raise TypeError(
            f"an array has type {array.dtype}; expected bool, integer, float or complex"
        )
    strided = math.gcd(*array.strides) % array.itemsize == 0
    if not (array.dtype.isnative and array.flags.aligned and strided):
        if writes:
            raise ValueError("out is byte-swapped or unaligned; expected a native, aligned array")
        array = native_copy(array, np.dtype(name))
    return array


_libraries: dict[type, type[Library]] = {}


def _classify(array: Any) -> type[Library]:
    for module, name, library in (
        ("torch", "Tensor", Torch),
        ("cupy", "ndarray", CuPy),
        ("jax.core", "Tracer", Staged),
        ("jax", "Array", Jax),
    ):
        if isinstance(array, getattr(sys.modules.get(module), name, ())):
            return library
    return (
        Producer if hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray) else Library
    )


def library_of(array: Any) -> Library:
    library = _libraries.get(type(array))
    if library is None:
        if isinstance(array, FieldArray):
            return library_of(array.words)
        library = _libraries[type(array)] = _classify(array)
    return library(array)


def scalar(value: Any) -> Any:
    """A number as `_core` takes it. A field element becomes its type and four words."""
    if isinstance(value, FieldArray):
        code = DTYPES[value.field]
        if value.shape != ():
            raise ValueError(f"a scalar has shape {value.shape}; expected one element")
        words = [int(word) % 2 ** word_bits(code) for word in value.words.reshape(-1)]
        return (code, *words, 0, 0, 0)[:5]
    return _core.item(value) if getattr(value, "shape", None) == () else value
