"""The derivatives of the plain reductions, with PyTorch's choices at kinks.

Each is worked out from the input alone, since the result may have been rounded or have overflowed,
and from differentiable steps alone, so that higher derivatives follow.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tenfold._arrays import Array, Arrays

LINEAR = ("sum", "mean")


@dataclass
class Rule:
    """One call, whose result keeps the axes. `pull` gives gradients, and `push` the tangent."""

    xp: Arrays
    op: str
    axes: list[int]
    shape: tuple[int, ...]
    #: The correction, or the norm's order.
    parameter: float
    #: The types of the input and of the result.
    element: Any
    result: Any

    @property
    def count(self) -> Any:
        return math.prod(self.shape[axis] for axis in self.axes)

    def __call__(self, op: str, x: Array, parameter: float = 0.0) -> Array:
        return self.xp.fold(op, x, self.axes, parameter)

    def _slope(self, x: Array) -> Array:
        xp = self.xp
        x = xp.widened(x)
        if self.result in (xp.float64, xp.complex128):
            x = xp.at_least(x, xp.float64)
        return x if 0 in x.shape else SLOPES[self.op](x, self)

    def pull(self, grad: Array, x: Array = None, y: Array = None) -> tuple[Array, Array]:
        xp = self.xp
        if self.op in LINEAR:
            share = xp.astype(grad if self.op == "sum" else grad / self.count, self.element)
            return xp.broadcast_to(share, self.shape), None
        if self.op == "vecdot":
            return xp.astype(grad.conj() * y, x.dtype), xp.astype(grad * x, y.dtype)
        return xp.astype(grad * self._slope(x), self.element), None

    def push(self, dx: Array, dy: Array, x: Array = None, y: Array = None) -> Array:
        xp = self.xp
        wide = xp.promote_types(self.result, xp.float32)
        if self.op in LINEAR:
            return xp.astype(self(self.op, xp.at_least(dx, wide)), self.result)
        pairs = [(dx, y), (x, dy)] if self.op == "vecdot" else [(self._slope(x), dx)]
        parts = [
            xp.dot(xp.at_least(a, wide), b, self.axes)
            for a, b in pairs
            if a is not None and b is not None
        ]
        return xp.astype(sum(parts[1:], parts[0]), self.result)


def _shared(x: Array, op: str, over: Rule) -> Array:
    """Ties for the extreme share the slope."""
    xp = over.xp
    x = xp.constant(x)
    winners = xp.astype((x == over(op, x)) | xp.isnan(x), x.dtype)
    return winners / over("sum", winners)


def _unit(x: Array, op: str, over: Rule) -> Array:
    """A power of two near the largest or smallest magnitude. Dividing by it loses no bit."""
    xp = over.xp
    x = xp.constant(x)
    size = xp.maximum(abs(x.real), abs(x.imag)) if xp.is_complex(x) else abs(x)
    tiny = float(xp.finfo(size.dtype).tiny)
    return xp.clip(xp.exp2(xp.floor(xp.log2(over(op, size)))), tiny, 1 / tiny)


def _direction(x: Array, over: Rule) -> Array:
    """x over its 2-norm, or 0."""
    xp = over.xp
    zero = over("max", abs(xp.constant(x))) == 0
    safe = xp.where(zero, 1, x)
    return xp.where(zero, 0, safe / over("vector_norm", safe, 2.0))


def _logsumexp(x: Array, over: Rule) -> Array:
    xp = over.xp
    top = over("max", xp.constant(x))
    weights = xp.exp(x - xp.where(xp.isfinite(top), top, 0))
    return weights / xp.where(top == -math.inf, 1, over("sum", weights))


def _centred(x: Array, over: Rule) -> Array:
    x = x - over("mean", x)
    return x - over("mean", x)  # The first mean was rounded.


def _freedom(over: Rule) -> Any:
    return over.count - over.parameter if over.count > over.parameter else math.nan


def _var(x: Array, over: Rule) -> Array:
    unit = _unit(x, "max", over)
    return _centred(x / unit, over) * (2 / _freedom(over)) * unit


def _std(x: Array, over: Rule) -> Array:
    return _direction(_centred(x / _unit(x, "max", over), over), over) / _freedom(over) ** 0.5


def _vector_norm(x: Array, over: Rule) -> Array:
    xp, order, zero = over.xp, over.parameter, x == 0
    if order == 2:
        return _direction(x / _unit(x, "max", over), over)
    safe = xp.where(zero, 1, x)
    sign, extreme = xp.where(zero | (order == 0), 0, xp.sgn(safe)), "max" if order > 0 else "min"
    if order in (0, 1):
        return sign
    if math.isinf(order):
        return sign * _shared(abs(x), extreme, over)
    scaled = x / _unit(x, extreme, over)
    norm = over("vector_norm", scaled, order)
    flat = (scaled == 0) | (norm == 0)
    ratio = abs(xp.where(flat, 1, scaled)) / xp.where(flat, 1, norm)
    return xp.where(flat, 0, sign * ratio ** (order - 1))


def _prod(x: Array, over: Rule) -> Array:
    """The product of the other elements, conjugated."""
    xp, last = over.xp, list(range(x.ndim - len(over.axes), x.ndim))
    moved = xp.at_least(xp.moveaxis(x, over.axes, last), xp.float64)
    rows = moved.reshape(*moved.shape[: x.ndim - len(last)], over.count)
    lowest = math.log2(xp.finfo(rows.dtype).tiny)

    def restored(values: Array) -> Array:
        return xp.moveaxis(values.reshape(moved.shape), last, over.axes)

    def before(values: Array, first: int) -> Array:
        return xp.concatenate([xp.full_like(values[..., :1], first), values[..., :-1]], -1)

    def of_earlier(values: Array) -> Array:
        return xp.cumprod(before(values, 1), -1)

    def times_two_to(values: Array, exponent: Array) -> Array:
        half = xp.clip(xp.floor(exponent / 2), lowest, 1 - lowest)
        return values * xp.exp2(half) * xp.exp2(xp.clip(exponent - half, lowest, 1 - lowest))

    # Zeros and infinities cannot be divided out, so they are multiplied in from both ends.
    usual = (rows != 0) & xp.isfinite(rows)
    odd, rest = xp.where(usual, 1, rows), xp.where(usual, rows, 1)
    others = of_earlier(odd) * xp.flip(of_earlier(xp.flip(odd, (-1,))), (-1,))
    # Powers of two are taken out of the rest, so that their product stays near 1.
    reached = xp.round(xp.cumsum(xp.log2(abs(xp.constant(rest))), -1))
    taken = reached - before(reached, 0)
    rest = restored(times_two_to(rest, -taken))
    slope = restored(others) * over("prod", rest) / rest
    return times_two_to(slope, restored(reached[..., -1:] - taken)).conj()


SLOPES: dict[str, Callable[[Array, Rule], Array]] = {
    "min": lambda x, over: _shared(x, "min", over),
    "max": lambda x, over: _shared(x, "max", over),
    "logsumexp": _logsumexp,
    "var": _var,
    "std": _std,
    "vector_norm": _vector_norm,
    "prod": _prod,
}
DIFFERENTIABLE = (*LINEAR, "vecdot", *SLOPES)
