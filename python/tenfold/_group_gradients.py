"""The derivatives of sums, means, minima and maxima by segment and by key, for PyTorch."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from tenfold._forms import dispatch
from tenfold._request import SEGMENTS, Form

OPS = ("sum", "mean", "min", "max")


@dataclass
class _Call:
    op: str
    indices: Tensor
    form: Form
    keywords: dict[str, Any]

    def fold(self, op: str, x: Tensor, **keywords: Any) -> Any:
        return dispatch(
            op, (x.detach(), self.indices), self.form, {"axis": self.keywords["axis"], **keywords}
        )

    def keys(self, length: int) -> Tensor:
        """Of each place along the axis. Those that are left out have one out of range."""
        assert self.form.grouping is not None
        if self.form.grouping.kind == SEGMENTS:
            places = torch.arange(length, device=self.indices.device)
            return torch.searchsorted(self.indices.long().contiguous(), places, right=True) - 1
        return self.indices[len(self.indices) - length :].long()

    def spread(self, values: Tensor, keys: Tensor) -> Tensor:
        """Gives each element its group's value, or 0 if it has no group."""
        axis = self.keywords["axis"]
        size, shape = values.shape[axis], list(values.shape)
        shape[axis] = 1
        padded = torch.cat([values, values.new_zeros(shape)], axis)
        return padded.index_select(axis, torch.where((keys >= 0) & (keys < size), keys, size))

    def shares(self, x: Tensor, keys: Tensor) -> tuple[Tensor | None, Tensor | None]:
        """Which elements move their group's result, and how many of each group share that."""
        given = {
            name: self.keywords[name]
            for name in ("where", "initial", "skip_nan")
            if name in self.keywords
        }
        kept = None
        if given.get("where") is not None:
            kept = torch.as_tensor(given["where"], device=x.device).expand(x.shape)
        if given.get("skip_nan"):
            kept = ~x.isnan() if kept is None else kept & ~x.isnan()
        if self.op == "sum":
            return kept, None
        if self.op != "mean":
            winners = (x == self.spread(self.fold(self.op, x, **given), keys)) | x.isnan()
            kept = winners if kept is None else kept & winners
        flags = x.new_ones((), dtype=torch.bool).expand(x.shape) if kept is None else kept
        return kept, self.fold("count_nonzero", flags).clamp(min=1)


def _divided(values: Tensor, counts: Tensor | None) -> Tensor:
    """A count need not fit a narrow float."""
    return (
        values
        if counts is None
        else values.to(torch.promote_types(values.dtype, torch.float32)) / counts
    )


class _Reduce(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, x: Tensor, indices: Tensor, call: _Call) -> Any:
        context.call = call
        context.save_for_backward(x, indices)
        context.save_for_forward(x, indices)
        result = call.fold(call.op, x, **call.keywords)
        context.dtype = result.dtype
        return result

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        call, x = context.call, context.saved_tensors[0].detach()
        keys = call.keys(x.shape[call.keywords["axis"]])
        kept, counts = call.shares(x, keys)
        share = _divided(grad, counts)
        spread = call.spread((share if x.is_complex() else share.real).to(x.dtype), keys)
        return spread if kept is None else torch.where(kept, spread, 0), None, None

    @staticmethod
    def jvp(context: Any, tangent: Tensor, *_: Any) -> Tensor:
        call, x = context.call, context.saved_tensors[0].detach()
        kept, counts = call.shares(x, call.keys(x.shape[call.keywords["axis"]]))
        total = reduce(
            "sum",
            (tangent, call.indices),
            call.form,
            {"axis": call.keywords["axis"], "where": kept},
        )
        return _divided(total, counts).to(context.dtype)


def reduce(op: str, inputs: tuple[Any, ...], form: Form, keywords: dict[str, Any]) -> Any:
    x, indices = inputs
    indices = indices if isinstance(indices, Tensor) else torch.as_tensor(indices)
    return _Reduce.apply(x, indices, _Call(op, indices, form, keywords))
