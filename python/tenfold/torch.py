"""tenfold inside PyTorch: gradients, torch.compile, and taking over a model's reductions."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from tenfold import _call, _core
from tenfold._names import DTYPES, PAIRS, dtype_code, is_exact

__all__ = ["enabled"]

_DIFFERENTIABLE = (
    "sum",
    "mean",
    "prod",
    "min",
    "max",
    "var",
    "std",
    "vector_norm",
    "logsumexp",
    "vecdot",
)
_DISCRETE = {
    "argmin": torch.int64,
    "argmax": torch.int64,
    "count_nonzero": torch.int64,
    "any": torch.bool,
    "all": torch.bool,
}
_PARAMETERS = {"var": "correction", "std": "correction", "vector_norm": "ord"}


@torch.library.custom_op("tenfold::reduce", mutates_args=())  # type: ignore[untyped-decorator]
def _reduce(
    x: torch.Tensor,
    y: torch.Tensor | None,
    op: str,
    axes: Sequence[int],
    dtype: torch.dtype,
    parameter: float,
    mode: str,
) -> torch.Tensor:
    """Keeps the reduced axes. `parameter` is the correction, or the norm's order."""
    inputs = (x.detach(),) if y is None else (x.detach(), y.detach())
    extras = {_PARAMETERS[op]: parameter} if op in _PARAMETERS else None
    return _call.call(op, inputs, tuple(axes), True, dtype, mode=mode, extras=extras)


def _fake(
    x: Any, y: Any, op: str, axes: Sequence[int], dtype: Any, parameter: float, mode: str
) -> Any:
    return x.new_empty([1 if axis in axes else n for axis, n in enumerate(x.shape)], dtype=dtype)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    x, y, ctx.op, ctx.axes, _, ctx.parameter, ctx.mode = inputs
    ctx.shape, ctx.dtype = x.shape, x.dtype
    if ctx.op not in ("sum", "mean"):
        ctx.save_for_backward(x, y, output)


def _slope(op: str, x: Any, result: Any, axes: Sequence[int], parameter: float, count: Any) -> Any:
    """The derivative of a result by each of its elements, with PyTorch's choices at kinks."""

    def fold(name: str, values: Any) -> Any:
        return _reduce(values, None, name, axes, values.dtype, 0.0, "deterministic")

    def shared(winners: Any) -> Any:
        weights = winners.to(x.real.dtype)
        return weights / fold("sum", weights)

    if op in ("min", "max"):
        return shared((x == result.to(x.dtype)) | x.isnan())
    if op == "logsumexp":
        return (x - result).exp()
    if op == "prod":
        zero = x == 0
        safe, zeros = x.masked_fill(zero, 1), fold("sum", zero.long())
        return torch.where(zeros == zero.long(), fold("prod", safe) / safe, 0).conj()
    if op in ("var", "std"):
        slope = (x - fold("mean", x)) / (count - parameter)
        return 2 * slope if op == "var" else (slope / result).masked_fill(result == 0, 0)
    if math.isinf(parameter):
        return x.sgn() * shared(x.abs() == result.to(x.real.dtype))
    slope = x.sgn() * (x.abs() / result) ** (parameter - 1)
    return slope.masked_fill((x == 0) | (result == 0) | (parameter == 0), 0)


def _backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
    count = math.prod(ctx.shape[axis] for axis in ctx.axes)
    for_y = None
    if ctx.op in ("sum", "mean"):
        for_x = (grad if ctx.op == "sum" else grad / count).expand(ctx.shape)
    else:
        x, y, result = ctx.saved_tensors
        if ctx.op == "vecdot":
            for_x, for_y = grad.conj() * y, grad * x
            for_y = for_y if y.is_complex() else for_y.real
        else:
            wide = x.to(torch.promote_types(x.dtype, torch.float32))
            for_x = grad * _slope(ctx.op, wide, result, ctx.axes, ctx.parameter, count)
    return (
        (for_x if ctx.dtype.is_complex else for_x.real).to(ctx.dtype),
        for_y,
        None,
        None,
        None,
        None,
        None,
    )


_reduce.register_fake(_fake)
_reduce.register_autograd(_backward, setup_context=_save)


def _result_type(op: str, dtype: Any) -> Any:
    if op in _DISCRETE:
        return _DISCRETE[op]
    if op in ("min", "max"):
        return dtype
    if not (dtype.is_floating_point or dtype.is_complex):
        integer = torch.int64 if dtype.is_signed or dtype == torch.bool else torch.uint64
        return integer if op in ("sum", "prod", "vecdot") else torch.float64
    if op in _PARAMETERS and dtype.is_complex:
        return torch.float32 if dtype == torch.complex64 else torch.float64
    return torch.float32 if dtype.itemsize == 1 else dtype


def _normalised(axis: Any, rank: int) -> list[int]:
    given = (
        list(range(rank))
        if axis is None
        else list(axis)
        if isinstance(axis, tuple | list)
        else [axis]
    )
    axes = sorted({a % rank for a in given if -rank <= a < rank})
    if len(axes) != len(given):
        raise ValueError(f"axis is {axis}; expected distinct axes of a tensor of rank {rank}")
    return axes


def _through_operator(
    op: str,
    inputs: tuple[Any, ...],
    axis: Any,
    keepdims: bool,
    dtype: Any,
    mode: str,
    extras: Any,
    **others: Any,
) -> Any:
    """A call that autograd or torch.compile must see."""
    extras = extras or {}
    target = extras["shape"] if extras.get("form") == ("to",) else None
    lacking = [name for name, value in others.items() if value is not None and value is not False]
    lacking += [name for name in extras if name not in ("correction", "ord") and target is None]
    if lacking or op in PAIRS:
        if torch.compiler.is_dynamo_compiling():  # It runs outside the graph, or refuses there.
            return torch.compiler.disable(_call.call)(
                op, inputs, axis, keepdims, dtype, mode=mode, extras=extras or None, **others
            )
        raise ValueError(
            "a tensor requires grad, "
            f"and {op} has no gradient rule with {lacking or 'two results'}; "
            "expected a detached tensor, or torch.no_grad()"
        )

    x, y = torch.broadcast_tensors(*inputs) if op == "vecdot" else (inputs[0], None)
    if target is not None:
        padded = (1,) * (x.ndim - len(target)) + tuple(target)
        if len(padded) != x.ndim or any(
            m not in (1, n) for m, n in zip(padded, x.shape, strict=True)
        ):
            raise ValueError(f"shape is {target}; expected one that broadcasts to {tuple(x.shape)}")
        axis = [a for a in range(x.ndim) if padded[a] != x.shape[a]]
    axes = _normalised(axis, x.ndim)
    if dtype is None:
        dtype = _result_type(op, x.dtype if y is None else torch.promote_types(x.dtype, y.dtype))
    elif not isinstance(dtype, torch.dtype):
        dtype = getattr(torch, _core.DTYPES[dtype_code(dtype)])
    parameter = float(extras.get("ord", 2) if op == "vector_norm" else extras.get("correction", 0))
    result = _reduce(
        x if op in _DIFFERENTIABLE else x.detach(), y, op, axes, dtype, parameter, mode
    )
    return (
        result.reshape(target)
        if target is not None
        else result
        if keepdims
        else result.squeeze(axes)
    )


# Each reader takes PyTorch's arguments and gives (op, dim, keepdim, dtype, extras). One that does
# not fit, as with `out=` or a matrix norm, leaves the call to PyTorch.
_Reading = tuple[str, Any, bool, Any, dict[str, Any] | None] | None


def _plain(op: str) -> Callable[..., _Reading]:
    def read(dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> _Reading:
        return op, dim, keepdim, dtype, None

    return read


def _var(
    dim: Any = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> _Reading:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    return (
        "var",
        dim,
        keepdim,
        None,
        {"correction": int(unbiased) if correction is None else correction},
    )


def _vector_norm(
    ord: float = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> _Reading:
    return "vector_norm", dim, keepdim, dtype, {"ord": ord}


def _norm(
    p: Any = "fro", dim: Any = None, keepdim: bool = False, out: Any = None, dtype: Any = None
) -> _Reading:
    return (
        None
        if p == "nuc" or out is not None
        else _vector_norm(2 if p in ("fro", None) else p, dim, keepdim, dtype=dtype)
    )


def _linalg_norm(
    ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> _Reading:
    is_vector = ord is None or (isinstance(dim, int) and not isinstance(ord, str))
    return _vector_norm(2 if ord is None else ord, dim, keepdim, dtype=dtype) if is_vector else None


_BY_NAME: dict[str, Callable[..., _Reading]] = {
    "sum": _plain("sum"),
    "mean": _plain("mean"),
    "amax": _plain("max"),
    "amin": _plain("min"),
    "argmax": _plain("argmax"),
    "logsumexp": _plain("logsumexp"),
    "var": _var,
    "norm": _norm,
}
_READERS = {
    getattr(owner, name): read for name, read in _BY_NAME.items() for owner in (torch, torch.Tensor)
}
_READERS |= {torch.linalg.vector_norm: _vector_norm, torch.linalg.norm: _linalg_norm}
_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}


class enabled(TorchFunctionMode):  # type: ignore[misc]
    """Sends sum, mean, amax, amin, argmax, var, norm and logsumexp through tenfold, in this thread.

    They keep PyTorch's conventions, and become batch-invariant; `mode="exact"` also makes sums and
    means correctly rounded. All else, matrix products and attention included, stays PyTorch's.
    """

    def __init__(self, mode: str = "deterministic") -> None:
        super().__init__()
        is_exact(mode)
        self._mode = mode

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        result = (
            self._take(_READERS[function], arguments, keywords)
            if function in _READERS and arguments
            else None
        )
        return function(*arguments, **keywords) if result is None else result

    def _take(self, read: Callable[..., _Reading], arguments: Any, keywords: dict[str, Any]) -> Any:
        x = arguments[0]
        if (
            type(x) not in (torch.Tensor, torch.nn.Parameter)
            or x.layout is not torch.strided
            or x.is_nested
        ):
            return None
        try:
            reading = read(
                *arguments[1:],
                **{_SPELLINGS.get(name, name): value for name, value in keywords.items()},
            )
        except TypeError:
            return None
        if reading is None or not (x.is_cpu or x.is_cuda) or x.ndim == 0 or x.numel() == 0:
            return None
        op, dim, keepdim, dtype, extras = reading
        inexact = x.is_floating_point() or x.is_complex()
        if str(x.dtype).removeprefix("torch.") not in DTYPES or (x.itemsize == 1 and inexact):
            return None
        if not inexact and op == "sum" and dtype is None:
            dtype = torch.int64
        elif (not inexact and op not in ("min", "max", "argmax")) or (
            dtype is not None and torch.promote_types(x.dtype, dtype) != dtype
        ):
            return None  # PyTorch converts these first, or refuses them.
        if x.is_complex() and op in ("min", "max", "argmax", "logsumexp"):
            return None
        if (
            x.is_cuda
            and inexact
            and dtype is None
            and op in ("sum", "vector_norm", "logsumexp")
            and torch.is_autocast_enabled()
        ):
            dtype = _result_type(op, torch.promote_types(x.dtype, torch.float32))
        mode = self._mode if op in ("sum", "mean") else "deterministic"
        return _call.call(
            op, (x,), None if dim in ((), []) else dim, keepdim, dtype, mode=mode, extras=extras
        )
