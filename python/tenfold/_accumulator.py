"""A reduction carried across chunks, devices and processes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold import _core
from tenfold._fields import is_typed, with_fields
from tenfold._libraries import Library, Producer, library_of, scalar
from tenfold._names import OPS, dtype_code, is_exact, op_name
from tenfold._request import Axis, parameter_of
from tenfold._typing import ArrayLike, DTypeLike, Scalar


class Accumulator:
    """Reduces data that comes in chunks, which by default follow along the first reduced axis.

    The keywords are those of the operation's own function. `extents` gives the whole data's
    extents along the reduced axes; indices need it if chunks are cut along more than the first.
    In exact mode the result has the same bits for any chunking. One thread may use it at a time.

    Example:
        >>> tenfold.Accumulator("mean").update([1.0, 2.0]).update([6.0]).result()
        np.float64(3.0)
    """

    def __init__(
        self,
        op: str = "sum",
        axis: Axis = None,
        *,
        dtype: DTypeLike = None,
        initial: Scalar | None = None,
        skip_nan: bool = False,
        mode: str = "deterministic",
        correction: float | None = None,
        ddof: float | None = None,
        ord: float | None = None,
        extents: Sequence[int] | None = None,
    ) -> None:
        op = op_name(op)
        self._state = _core.Accumulator(
            OPS[op],
            axis,
            is_exact(mode),
            None if dtype is None else dtype_code(dtype),
            scalar(initial),
            bool(skip_nan),
            parameter_of(op, correction, ddof, ord),
            extents,
        )
        self._like: Any = None  # An empty array of the first chunk's library, type and device.
        self._typed = False

    def update(
        self,
        chunk: ArrayLike,
        offset: int | Sequence[int] | None = None,
        *,
        where: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> "Accumulator":
        """Takes in a chunk (for vecdot, a pair) whose origin in the reduced axes is `offset`.

        Either every chunk has `weights`, of one type, or none does.
        """
        inputs = (
            chunk
            if isinstance(chunk, tuple) and len(chunk) == 2 and hasattr(chunk[0], "shape")
            else (chunk,)
        )
        library = library_of(inputs[0])
        sources = [library.source(array) for array in inputs]
        mask, factors = (None if x is None else library.source(x) for x in (where, weights))
        self._state.update(sources, offset, mask, factors, library.stream)
        library.finish()
        self._typed |= is_typed(inputs)
        if self._like is None:
            name = str(getattr(library.like, "dtype", "uint8")).removeprefix("torch.")
            self._like = (
                library.like
                if isinstance(library, Producer)
                else library.empty((0,), name if name in _core.DTYPES else "uint8")
            )
        return self

    def merge(self, other: "Accumulator") -> "Accumulator":
        """Takes in what `other` has seen, which follows ours unless it was placed by offsets.

        `initial` counts once: either may have it, and where both do it must be the same.
        """
        if not isinstance(other, Accumulator):
            raise TypeError(f"other is a {type(other).__name__}; expected an Accumulator")
        like = other._like if self._like is None else self._like
        # Restored states are on the CPU, where the stream is not looked at.
        self._state.merge(other._state, 0 if like is None else library_of(like).stream_handle())
        self._like, self._typed = like, self._typed or other._typed
        return self

    def result(self, *, keepdims: bool = False) -> Any:
        """The result so far, in the first chunk's library; in NumPy after `from_bytes`."""
        library = Library(np.empty(0, np.uint8)) if self._like is None else library_of(self._like)
        results = self._finish(bool(keepdims), library.allocate, library.stream_handle())
        library.finish()
        arrays = library.deliver_all(results)
        return with_fields(arrays, self._state.result_types()) if self._typed else arrays

    def _finish(self, keepdims: bool, allocate: Any, stream: int) -> list[Any]:
        if self._state.lacks_elements():
            raise ValueError("min or max has had no element, and initial is None; expected either")
        return self._state.result(keepdims, allocate, stream)

    def to_bytes(self) -> bytes:
        """The state in a documented, versioned format. Pickling uses it too."""
        return self._state.save()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Accumulator":
        """Restores a state on the CPU. A damaged one is refused with a ValueError."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"data is a {type(data).__name__}; expected bytes")
        accumulator = cls()
        accumulator._state = _core.Accumulator.load(bytes(data))
        return accumulator

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_bytes, (self.to_bytes(),)


Accumulator.__module__ = "tenfold"  # Pickles name the public class.
