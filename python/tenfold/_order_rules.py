"""The derivatives of selection and scans, in steps that can be differentiated again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tenfold._arrays import Array, Arrays
from tenfold._names import METHODS
from tenfold._request import Order


@dataclass
class Rule:
    """One call. `pull` gives the input's gradient, and `push` the result's tangent."""

    xp: Arrays
    op: str
    axes: list[int]
    order: Order
    #: The input, in float32 or wider, and which of its elements count.
    x: Array
    kept: Array
    #: That of the gradients and tangents that it takes.
    dtype: Any
    #: Runs a scan or finds quantiles, over the same axes and under a mask.
    run: Callable[[str, Array, Order, Array], Array]

    def _masked(self, values: Array, other: int = 0) -> Array:
        return values if self.kept is None else self.xp.where(self.kept, values, other)


class Scan(Rule):
    def _factors(self) -> Iterator[tuple[Any, Any]]:
        """Pairs whose products add up to the slope of a result in an earlier element.

        A product's is the result over the element. A zero has the product of the others instead;
        past the second zero, neither a gradient nor a Hessian has any.
        """
        if self.op == "cumulative_sum":
            yield None, None
            return
        x, onward = self._masked(self.x, 1), Order(False, self.order.second)
        zero = x == 0
        yield self.run(self.op, x, onward, None), ~zero / self.xp.where(zero, 1, x)
        zeros_so_far = self.run("cumulative_sum", zero, onward, None)
        for number in (1, 2):
            own = zero & (zeros_so_far == number)
            yield self.run(self.op, self.xp.where(own, 1, x), onward, None), own

    def pull(self, grad: Array) -> Array:
        (axis,), (initial, reverse, *_) = self.axes, self.order
        first = int(initial and not reverse)
        grad = grad[*[slice(None)] * axis, first : first + self.x.shape[axis]]
        back = Order(False, not reverse)
        terms = [
            _times(self.run("cumulative_sum", _times(grad, late, True), back, None), early, True)
            for late, early in self._factors()
        ]
        return self._masked(sum(terms[1:], terms[0]))

    def push(self, change: Array) -> Array:
        (axis,), (initial, reverse, *_) = self.axes, self.order
        onward = Order(False, reverse)
        terms = [
            _times(self.run("cumulative_sum", _times(change, early), onward, self.kept), late)
            for late, early in self._factors()
        ]
        total = sum(terms[1:], terms[0])
        if not initial:
            return total
        return self.xp.concatenate(
            [self.xp.zeros_along(total, axis), total][:: -1 if reverse else 1], axis
        )


def _times(values: Array, factor: Any, conjugates: bool = False) -> Array:
    if factor is None:
        return values
    return values * (factor.conj() if conjugates else factor)


class Quantiles(Rule):
    """Elements that tie share a slope evenly, as those of a maximum do."""

    def _count(self, flags: Array) -> Any:
        return self.xp.fold("count_nonzero", flags, self.axes)

    def _shares(self, value: Array) -> Array:
        xp, x = self.xp, self.xp.constant(self.x)
        equal = self._masked((x == value) | (xp.isnan(x) & xp.isnan(value))) != 0
        return xp.astype(equal, x.dtype) / xp.clip(self._count(equal), 1, None)

    def _slopes(self) -> Iterator[Array]:
        def picked(method: str) -> Array:
            order = self.order._replace(number=METHODS.index(method))
            return self.run(self.op, self.xp.constant(self.x), order, self.kept)

        method = METHODS[self.order.number]
        if method not in ("linear", "midpoint"):
            yield from map(self._shares, picked(method))
            return
        xp = self.xp
        last = xp.astype(self._count(self._masked(xp.ones_like(self.x))) - 1, xp.float64)
        for q, low, high in zip(self.order.q, picked("lower"), picked("higher"), strict=True):
            weight = 0.5 if method == "midpoint" else xp.astype(last * q % 1, self.x.dtype)
            yield self._shares(low) * (1 - weight) + self._shares(high) * weight

    def pull(self, grad: Array) -> Array:
        terms = (part * slope for part, slope in zip(grad, self._slopes(), strict=True))
        return sum(terms, self.xp.zeros_like(self.x))

    def push(self, change: Array) -> Array:
        parts = [self.xp.dot(slope, self._masked(change), self.axes) for slope in self._slopes()]
        return self.xp.stack(parts)


def rule_of(
    xp: Arrays,
    op: str,
    axes: list[int],
    order: Order,
    x: Array,
    where: Array,
    skip_nan: bool,
    result: Any,
    run: Callable[[str, Array, Order, Array], Array],
) -> Scan | Quantiles:
    """`result` is the type of the call's result."""
    if skip_nan:
        where = xp.without_nan(where, x)
    wide = result if result.itemsize >= 4 else xp.float32
    wide = wide if x.dtype.itemsize < 4 else xp.promote_types(wide, x.dtype)
    # A sum's rule reads only the shape of its input.
    given = x if op == "cumulative_sum" else xp.astype(x, wide)
    return (Quantiles if op == "quantile" else Scan)(xp, op, axes, order, given, where, wide, run)
