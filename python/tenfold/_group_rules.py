"""The derivatives of sums, means, minima and maxima by segment and by key."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tenfold._arrays import Array, Arrays
from tenfold._request import SEGMENTS, Request

OPS = ("sum", "mean", "min", "max")


@dataclass
class Rule:
    """One call, whose axis counts from the front. `pull` gives the gradient, `push` the tangent."""

    xp: Arrays
    request: Request
    #: Runs a request, so that it can be differentiated.
    run: Callable[[Request], Array]

    def __post_init__(self) -> None:
        xp, (x, indices), form = self.xp, self.request.inputs, self.request.form
        assert isinstance(self.request.axis, int) and form is not None and form.grouping is not None
        self._x, self._axis = xp.constant(x), self.request.axis
        length = x.shape[self._axis]
        places = xp.counting(length, indices)
        indices = xp.astype(indices, places.dtype)
        #: Of each place along the axis. Those that are left out have one out of range.
        self._keys = (
            xp.searchsorted(xp.concatenate([indices]), places, side="right") - 1
            if form.grouping.kind == SEGMENTS
            else indices[len(indices) - length :]
        )

    def _fold(self, op: str, x: Array, **options: Any) -> Array:
        inputs = (x, self.request.inputs[1])
        return self.run(Request(op, inputs, self._axis, form=self.request.form, **options))

    def _spread(self, values: Array) -> Array:
        """Gives each element its group's value, or 0 if it has no group."""
        xp, axis, size = self.xp, self._axis, values.shape[self._axis]
        padded = xp.concatenate([values, xp.zeros_along(values, axis)], axis)
        return xp.take(
            padded, xp.where((self._keys >= 0) & (self._keys < size), self._keys, size), axis
        )

    def _shares(self) -> tuple[Array, Array]:
        """Which elements move their group's result, and how many of each group share that."""
        xp, x, request = self.xp, self._x, self.request
        kept = None if request.mask is None else xp.broadcast_to(request.mask, x.shape)
        if request.skip_nan:
            kept = xp.without_nan(kept, x)
        if request.op == "sum":
            return kept, None
        if request.op != "mean":
            extremes = self._fold(request.op, x, where=kept, initial=request.initial)
            winners = (x == self._spread(extremes)) | xp.isnan(x)
            kept = winners if kept is None else kept & winners
        flags = xp.broadcast_to(xp.counting(1, x) == 0, x.shape) if kept is None else kept
        return kept, xp.clip(self._fold("count_nonzero", flags), 1, None)

    def _divided(self, values: Array, counts: Array) -> Array:
        """A count need not fit a narrow float."""
        return values if counts is None else self.xp.widened(values) / counts

    def pull(self, grad: Array) -> Array:
        kept, counts = self._shares()
        spread = self._spread(self.xp.astype(self._divided(grad, counts), self._x.dtype))
        return spread if kept is None else self.xp.where(kept, spread, 0)

    def push(self, change: Array) -> Array:
        kept, counts = self._shares()
        return self._divided(self._fold("sum", change, where=kept), counts)
