"""The handlers of PyTorch's operators that add up rows by key."""

from typing import Any

import torch
from torch import Tensor

from tenfold._aten import (
    INEXACT,
    NUMBERS,
    ORDERED,
    Handler,
    admit,
    in_place,
    require,
    run,
    with_out,
)
from tenfold._aten_plain import USUAL
from tenfold._request import KEYS, Form, Grouping, Request


def _by_key(op: str, x: Tensor, keys: Tensor, axis: int, size: int, mode: str = USUAL) -> Any:
    dtype = None if op == "count_nonzero" else x.dtype
    form = Form(grouping=Grouping(KEYS, size, False))
    return run(Request(op, (x, keys), axis, dtype=dtype, mode=mode, form=form))


def _counts(keys: Tensor, axis: int, like: Tensor) -> Any:
    """For each place along that axis of `like`, against which they broadcast."""
    ones = keys.new_ones((), dtype=torch.bool).expand(keys.shape)
    counts = _by_key("count_nonzero", ones, keys, 0, like.shape[axis])
    return counts.view(-1, *[1] * (like.ndim - 1 - axis % like.ndim))


def _check(x: Tensor, dim: int, keys: Tensor, source: Tensor) -> None:
    require(keys.dtype in (torch.int32, torch.int64), "its index has no type of one")
    require(source.dtype == x.dtype and source.device == x.device, "its source is of another kind")
    require(-x.ndim <= dim < x.ndim == source.ndim, "its axes do not match")
    others = [a for a in range(x.ndim) if a != dim % x.ndim]
    require(all(x.shape[a] == source.shape[a] for a in others), "its rows have another shape")
    admit(source, NUMBERS)
    # The engine would leave out a key that is out of range. As in PyTorch, a GPU does not wait.
    inside = run(Request("all", ((keys >= 0) & (keys < x.shape[dim]),)))
    if x.is_cuda:
        torch._assert_async(inside, "an index is out of range")
    else:
        require(inside, "an index is out of range")


def _index_add(
    mode: str, x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1
) -> Any:
    admit(x, NUMBERS)
    require(x.dtype in INEXACT or isinstance(alpha, int), "its alpha is no integer")
    _check(x, dim, index, source)
    sums = _by_key("sum", source, index, dim, x.shape[dim], mode)
    return (sums if alpha == 1 else sums.mul_(alpha)).add_(x)


def _scatter(
    mode: str,
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str = "sum",
    *,
    include_self: bool = True,
) -> Any:
    op = {"sum": "sum", "mean": "sum", "prod": "prod", "amin": "min", "amax": "max"}.get(reduce, "")
    require(op, "its reduction is unknown")
    admit(x, NUMBERS if reduce == "sum" else ORDERED)
    require(index.shape == source.shape and index.numel(), "its index is not shaped as its source")
    require(-index.ndim <= dim < index.ndim, "its axes do not match")
    rows = index.movedim(dim, 0)
    repeats = zip(rows.shape[1:], rows.stride()[1:], strict=True)
    require(
        all(n == 1 or step == 0 for n, step in repeats), "its index is not one key for each row"
    )
    keys = rows[:, *[0] * (rows.ndim - 1)]
    _check(x, dim, keys, source)

    result = _by_key(op, source, keys, dim, x.shape[dim], mode if op == "sum" else USUAL)
    if include_self:
        join = {"sum": torch.add, "prod": torch.mul, "min": torch.minimum, "max": torch.maximum}[op]
        join(result, x, out=result)
    if include_self and reduce != "mean":
        return result
    counts = _counts(keys, dim, x)
    if reduce == "mean":
        rounding = None if x.dtype in INEXACT else "floor"
        result = _divided(result, counts + include_self, rounding)
    return torch.where(counts > 0, result, x, out=result)


def _divided(sums: Tensor, counts: Tensor, rounding: str | None = None) -> Tensor:
    """A count need not fit a narrow type."""
    wide = torch.promote_types(sums.dtype, torch.float32 if rounding is None else torch.int64)
    return sums.to(wide).div_(counts.clamp(min=1), rounding_mode=rounding).to(sums.dtype)


def _embedding_backward(
    mode: str, grad: Tensor, indices: Tensor, size: int, padding: int, by_frequency: bool
) -> Any:
    admit(grad, INEXACT)
    require(grad.shape[:-1] == indices.shape and padding < size, "its shapes do not match")
    keys = indices.reshape(-1)
    sums = _by_key("sum", grad.reshape(-1, grad.shape[-1]), keys, 0, size, mode)
    if padding >= 0:
        sums[padding].zero_()
    return _divided(sums, _counts(keys, 0, sums)) if by_frequency else sums


HANDLERS: dict[str, Handler] = {
    "embedding_dense_backward": _embedding_backward,
    "index_add": _index_add,
    "index_add_": in_place(_index_add),
    "index_add.out": with_out(_index_add, "out"),
    "scatter_add": _scatter,
    "scatter_add_": in_place(_scatter),
    "scatter_add.out": with_out(_scatter, "out"),
    "scatter_reduce.two": _scatter,
    "scatter_reduce_.two": in_place(_scatter),
    "scatter_reduce.two_out": with_out(_scatter, "out"),
}
