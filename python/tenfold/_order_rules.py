"""The derivatives of selection and scans, in steps that PyTorch can differentiate again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from tenfold._names import METHODS
from tenfold._operator import fold
from tenfold._request import Order


@dataclass
class Rule:
    """One call. `pull` gives the input's gradient, and `push` the result's tangent."""

    op: str
    axes: list[int]
    order: Order
    #: The input, in float32 or wider, and which of its elements count.
    x: Tensor
    kept: Tensor | None
    #: Runs a scan or finds quantiles, over the same axes and under a mask.
    run: Callable[[str, Tensor, Order, Tensor | None], Tensor]

    def _masked(self, values: Tensor, other: int = 0) -> Tensor:
        return values if self.kept is None else torch.where(self.kept, values, other)


class Scan(Rule):
    def _factors(self) -> Iterator[tuple[Any, Any]]:
        """Pairs whose products add up to the slope of a result in an earlier element.

        A product's is the result over the element. A zero has the product of the others instead;
        past the second zero, neither a gradient nor a Hessian has any.
        """
        if self.op == "cumulative_sum":
            yield 1, 1
            return
        x, onward = self._masked(self.x, 1), Order(False, self.order.second)
        zero = x == 0
        yield self.run(self.op, x, onward, None), ~zero / torch.where(zero, 1, x)
        zeros_so_far = self.run("cumulative_sum", zero, onward, None)
        for number in (1, 2):
            own = zero & (zeros_so_far == number)
            yield self.run(self.op, torch.where(own, 1, x), onward, None), own

    def pull(self, grad: Tensor) -> Tensor:
        (axis,), (initial, reverse, *_) = self.axes, self.order
        grad = grad.narrow(axis, int(initial and not reverse), self.x.shape[axis])
        back = Order(False, not reverse)
        terms = [
            _times(self.run("cumulative_sum", _times(grad, late, True), back, None), early, True)
            for late, early in self._factors()
        ]
        return self._masked(sum(terms[1:], terms[0]))

    def push(self, change: Tensor) -> Tensor:
        (axis,), (initial, reverse, *_) = self.axes, self.order
        onward = Order(False, reverse)
        terms = [
            _times(self.run("cumulative_sum", _times(change, early), onward, self.kept), late)
            for late, early in self._factors()
        ]
        padding = [0, 0] * (self.x.ndim - 1 - axis) + [initial > reverse, initial and reverse]
        return torch.constant_pad_nd(sum(terms[1:], terms[0]), [int(n) for n in padding])


def _times(values: Tensor, factor: Any, conjugates: bool = False) -> Tensor:
    if not isinstance(factor, Tensor):
        return values
    return values * (factor.conj() if conjugates else factor)


class Quantiles(Rule):
    """Elements that tie share a slope evenly, as those of a maximum do."""

    def _count(self, flags: Tensor) -> Any:
        return fold("count_nonzero", flags, None, self.axes)

    def _shares(self, value: Tensor) -> Tensor:
        x = self.x.detach()
        equal = self._masked((x == value) | (x.isnan() & value.isnan())).bool()
        return equal.to(x.dtype) / self._count(equal).clamp(min=1)

    def _slopes(self) -> Iterator[Tensor]:
        def picked(method: str) -> Tensor:
            order = self.order._replace(number=METHODS.index(method))
            return self.run(self.op, self.x.detach(), order, self.kept)

        method = METHODS[self.order.number]
        if method not in ("linear", "midpoint"):
            yield from map(self._shares, picked(method))
            return
        last = self._count(self._masked(torch.ones_like(self.x, dtype=torch.bool)).bool()) - 1
        for q, low, high in zip(self.order.q, picked("lower"), picked("higher"), strict=True):
            weight = 0.5 if method == "midpoint" else (last.double() * q).frac().to(self.x.dtype)
            yield torch.lerp(self._shares(low), self._shares(high), weight)

    def pull(self, grad: Tensor) -> Tensor:
        terms = (part * slope for part, slope in zip(grad, self._slopes(), strict=True))
        return sum(terms, torch.zeros_like(self.x))

    def push(self, change: Tensor) -> Tensor:
        parts = [fold("vecdot", slope, self._masked(change), self.axes) for slope in self._slopes()]
        return torch.stack(parts)
