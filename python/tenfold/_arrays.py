"""The steps that derivative rules are written in, so that PyTorch and JAX share the rules."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

Array = Any


class Arrays(ABC):
    """Any other attribute is one that `torch` and `jax.numpy` have alike."""

    module: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(self.module, name)

    @abstractmethod
    def fold(self, op: str, x: Array, axes: Sequence[int], parameter: float = 0.0) -> Array:
        """One of tenfold's reductions, which keeps the axes and can be differentiated."""

    @abstractmethod
    def dot(self, x: Array, y: Array, axes: Sequence[int]) -> Array:
        """The same for sum(conj(x) * y)."""

    @abstractmethod
    def astype(self, x: Array, dtype: Any) -> Array:
        """A real type takes the real part."""

    @abstractmethod
    def constant(self, x: Array) -> Array:
        """Its value, without a derivative."""

    @abstractmethod
    def is_complex(self, x: Array) -> bool: ...

    @abstractmethod
    def sgn(self, x: Array) -> Array: ...

    @abstractmethod
    def counting(self, count: int, like: Array) -> Array:
        """0, 1, 2 and so on, on the device of `like`."""

    @abstractmethod
    def take(self, x: Array, indices: Array, axis: int) -> Array: ...

    def spread(self, change: Array, like: Array) -> Array:
        """A tangent that is about to be broadcast to `like`. JAX transposes that into a sum."""
        return change

    def at_least(self, x: Array, dtype: Any) -> Array:
        return self.astype(x, self.promote_types(x.dtype, dtype))

    def widened(self, x: Array) -> Array:
        return x if x.dtype.itemsize >= 4 else self.astype(x, self.float32)

    def without_nan(self, mask: Array, x: Array) -> Array:
        """Narrows a mask, which may be None, as `skip_nan` does."""
        return ~self.isnan(x) if mask is None else mask & ~self.isnan(x)

    def zeros_along(self, x: Array, axis: int) -> Array:
        """Shaped as `x`, but with one place along `axis`."""
        zero = self.astype(self.counting(1, x), x.dtype)
        return self.broadcast_to(zero, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
