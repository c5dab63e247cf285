"""The derivatives of the fused functions, in steps that can be differentiated again.

A plain backward pass in PyTorch runs fused instead.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tenfold._arrays import Array, Arrays


@dataclass
class Rule:
    """One call. `second` is a mask, a weight or labels, and `third` a bias."""

    xp: Arrays
    op: str
    axes: list[int]
    number: float
    ignore_index: int
    #: The input, or for softmax the result, in float32 or wider.
    first: Array
    second: Any
    third: Any
    #: Runs a fused function on one array, over the same axes.
    run: Callable[[str, Array], Array]

    def _sum(self, terms: Array) -> Any:
        return self.xp.fold("sum", terms, self.axes)

    def _spread_sum(self, terms: Array) -> Array:
        return self.xp.spread(self._sum(terms), terms)

    def _mean(self, terms: Array) -> Any:
        return self.xp.fold("mean", terms, self.axes)

    def _total(self, terms: Array, like: Array) -> Array:
        if like is None:
            return None
        return self.xp.fold(
            "sum", terms, [a for a, n in enumerate(like.shape) if n != terms.shape[a]]
        )

    def _with_axis(self, of_rows: Array) -> Array:
        return of_rows[*[slice(None)] * self.axes[0], None]

    def _kept(self, values: Array) -> Array:
        return values if self.second is None else self.xp.where(self.second, values, 0)

    def _normalized(self, change: Array) -> tuple[Array, Array]:
        """A norm's x before its weight, and its Jacobian, which is symmetric, times `change`."""
        xp, x = self.xp, self.first
        unit = self.run(self.op, x)
        centres = self.op == "layer_norm"
        centred = x
        if centres:
            centred = x - self._mean(x)
            centred = centred - self._mean(centred)  # What the first mean's rounding left.
        # A constant unit keeps the squares in range, and leaves the function smooth at 0.
        largest = xp.fold("vector_norm", xp.constant(centred), self.axes, math.inf)
        scale = xp.clip(largest, max(self.number**0.5, float(xp.finfo(x.dtype).tiny)), None)
        divisor = scale * xp.sqrt(
            self._mean((centred / scale) ** 2) + (self.number**0.5 / scale) ** 2
        )
        inner = change - xp.spread(self._mean(change), x) if centres else change
        return unit, (inner - unit * xp.spread(self._mean(change * unit), x)) / divisor

    def _loss_slope(self) -> Array:
        xp, (axis,), x = self.xp, self.axes, self.first
        count, labels = x.shape[axis], self._with_axis(self.second)
        classes = xp.counting(count, x).reshape(count, *[1] * (x.ndim - 1 - axis))
        target = xp.astype(classes == labels, x.dtype) * (1 - self.number) + self.number / max(
            count, 1
        )
        slope = xp.where(
            (labels >= 0) & (labels < count), self.run("softmax", x) - target, math.nan
        )
        return xp.where(labels == self.ignore_index, 0, slope)

    def pull(self, grad: Array) -> Sequence[Array]:
        """The gradients of the three inputs."""
        y = self.first
        if self.op == "softmax":
            return self._kept(y * (grad - self._spread_sum(self._kept(grad) * y))), None, None
        if self.op == "log_softmax":
            return self._kept(grad - self.xp.exp(y) * self._sum(self._kept(grad))), None, None
        if self.op == "cross_entropy":
            return self._loss_slope() * self._with_axis(grad), None, None
        weight, bias = self.second, self.third
        unit, for_x = self._normalized(grad if weight is None else grad * weight)
        return for_x, self._total(grad * unit, weight), self._total(grad, bias)

    def push(self, change: Array, of_weight: Array, of_bias: Array) -> Any:
        """The result's tangent."""
        if self.op == "softmax":
            return self.pull(change)[0]
        if self.op == "log_softmax":
            return self._kept(
                change - self._spread_sum(self._kept(change) * self.xp.exp(self.first))
            )
        if self.op == "cross_entropy":
            return self._sum(self._loss_slope() * change).squeeze(self.axes[0])
        unit, tangent = self._normalized(change)
        tangent = tangent if self.second is None else tangent * self.second
        tangent = tangent if of_weight is None else tangent + unit * self.xp.spread(of_weight, unit)
        return tangent if of_bias is None else tangent + self.xp.spread(of_bias, unit)
