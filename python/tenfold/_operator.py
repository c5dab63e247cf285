"""The PyTorch operator through which autograd and torch.compile see a reduction."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from tenfold import _call, _core
from tenfold._names import FIRST_FIELD, OPS, PAIRS, dtype_code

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
_PARAMETERS = {"var": "correction", "std": "correction", "vector_norm": "ord"}
_TYPES = [getattr(torch, name) for name in _core.DTYPES[:FIRST_FIELD]]
#: By operation and element type. A table, because torch.compile cannot trace a call to `_core`.
RESULT_TYPES = {
    op: {_TYPES[given]: _TYPES[result] for given, result in _core.result_types(code).items()}
    for op, code in OPS.items()
}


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


def through_operator(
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
        element = x.dtype if y is None else torch.promote_types(x.dtype, y.dtype)
        dtype = RESULT_TYPES[op].get(element, element)  # If it has none, the engine says why.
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
