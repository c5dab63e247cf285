"""The PyTorch operators through which autograd, transforms and tracers see a reduction."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from tenfold import _core, _eager
from tenfold._arrays import Arrays
from tenfold._libraries import Torch
from tenfold._names import DOTS, FIRST_FIELD, OPS, PAIRS, TRAITS, dtype_code
from tenfold._request import Request, aligned_factors, sorted_axes, undone_axes
from tenfold._slopes import DIFFERENTIABLE, LINEAR, Rule

_TYPES = [getattr(torch, name) for name in _core.DTYPES[:FIRST_FIELD]]
#: By operation and element type. A table, because torch.compile cannot trace a call to `_core`.
RESULT_TYPES = {
    op: {_TYPES[given]: _TYPES[result] for given, result in _core.result_types(code).items()}
    for op, code in OPS.items()
}
# The tensors have one shape, and the results keep the reduced axes.
_ARGUMENTS = (
    "(Tensor x, Tensor? y, str op, SymInt[] axes, ScalarType dtype, float parameter, str mode, "
    "Tensor? where=None, Scalar? initial=None, bool skip_nan=False, Tensor? weights=None)"
)


def _run(
    x: Tensor,
    y: Tensor | None,
    op: str,
    axes: Sequence[int],
    dtype: torch.dtype,
    parameter: float,
    mode: str,
    where: Tensor | None = None,
    initial: Any = None,
    skip_nan: bool = False,
    weights: Tensor | None = None,
) -> Any:
    inputs = (x.detach(),) if y is None else (x.detach(), y.detach())
    return _eager.run(
        Request(
            op,
            inputs,
            tuple(axes),
            True,
            dtype,
            None,
            where,
            initial,
            skip_nan,
            mode,
            parameter,
            weights,
        )
    )


def _fake(x: Tensor, y: Any, op: str, axes: Sequence[int], dtype: Any, *_: Any) -> Any:
    first = x.new_empty([1 if axis in axes else n for axis, n in enumerate(x.shape)], dtype=dtype)
    if op not in PAIRS:
        return first
    second = torch.promote_types(dtype, torch.complex64) if x.is_complex() else dtype
    return first, torch.empty_like(first, dtype=torch.int64 if "index" in TRAITS[op] else second)


def lead(batch: int, value: Any, place: int | None) -> Any:
    """An argument under vmap, with the batch as its first axis if it is a tensor."""
    if not isinstance(value, Tensor):
        return value
    return value.expand(batch, *value.shape) if place is None else value.movedim(place, 0)


def type_of(dtype: Any) -> Any:
    return (
        dtype if isinstance(dtype, torch.dtype) else getattr(torch, _core.DTYPES[dtype_code(dtype)])
    )


def _batched(run: Any, info: Any, places: Sequence[Any], *arguments: Any) -> Any:
    """The rule for vmap: the batch is one more kept axis."""

    x, y, op, axes, *rest = map(functools.partial(lead, info.batch_size), arguments, places)
    return run(x, y, op, tuple(axis + 1 for axis in axes), *rest), (0, 0) if op in PAIRS else 0


def _define(name: str, results: str) -> Any:
    operator = torch.library.custom_op(
        f"tenfold::{name}", _run, mutates_args=(), schema=f"{_ARGUMENTS} -> {results}"
    )
    operator.register_fake(_fake)
    operator.register_vmap(functools.partial(_batched, operator))
    return operator


_reduce = _define("reduce", "Tensor")
_reduce_pair = _define("reduce_pair", "(Tensor, Tensor)")


class _Torch(Arrays):
    module = torch

    def _fold(self, op: str, x: Tensor, y: Any, axes: Sequence[int], parameter: float) -> Any:
        dtype = RESULT_TYPES[op][x.dtype if y is None else torch.promote_types(x.dtype, y.dtype)]
        return _Reduce.apply(
            x, y, op, tuple(axes), dtype, parameter, "deterministic", None, None, False, None
        )

    def fold(self, op: str, x: Tensor, axes: Sequence[int], parameter: float = 0.0) -> Any:
        return self._fold(op, x, None, axes, parameter)

    def dot(self, x: Tensor, y: Tensor, axes: Sequence[int]) -> Any:
        return self._fold("vecdot", x, y, axes, 0.0)

    def astype(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        return (x if dtype.is_complex else x.real).to(dtype)

    def constant(self, x: Tensor) -> Tensor:
        return x.detach()

    def is_complex(self, x: Tensor) -> bool:
        return bool(x.is_complex())

    def sgn(self, x: Tensor) -> Tensor:
        return x.sgn()

    def counting(self, count: int, like: Tensor) -> Tensor:
        return torch.arange(count, device=like.device)

    def take(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        return x.index_select(axis, indices)


XP = _Torch()


def _check_has_rule(ctx: Any) -> None:
    if not ctx.has_rule:
        raise ValueError(
            f"a tensor requires grad, and {ctx.op} has no gradient rule with two results, where, "
            "weights, initial or skip_nan; expected a detached tensor"
        )


class _Reduce(torch.autograd.Function):  # type: ignore[misc]
    """The operators with every rule. Their own registration can hold only the backward pass."""

    @staticmethod
    def vmap(*arguments: Any) -> Any:
        return _batched(_Reduce.apply, *arguments)

    @staticmethod
    def forward(*arguments: Any) -> Any:
        return (_reduce_pair if arguments[2] in PAIRS else _reduce)(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        x, y, ctx.op, axes, dtype, parameter, _, where, initial, skip_nan, weights = inputs
        ctx.rule = Rule(XP, ctx.op, list(axes), x.shape, parameter, x.dtype, dtype)
        ctx.has_rule = (
            ctx.op in DIFFERENTIABLE and where is weights is initial is None and not skip_nan
        )
        saved = () if ctx.op in LINEAR else (x,) if y is None else (x, y)
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *_: Tensor) -> tuple[Any, ...]:
        _check_has_rule(ctx)
        return (*ctx.rule.pull(grad, *ctx.saved_tensors), *[None] * 9)[: len(ctx.needs_input_grad)]

    @staticmethod
    def jvp(ctx: Any, dx: Tensor, dy: Tensor | None, *_: Any) -> Tensor:
        _check_has_rule(ctx)
        # An outer jvp differentiates this in turn, which PyTorch would otherwise leave out.
        with forward_ad._set_fwd_grad_enabled(True):
            saved = [forward_ad.unpack_dual(tensor).primal for tensor in ctx.saved_tensors]
            return ctx.rule.push(dx, dy, *saved)


_reduce.register_autograd(_Reduce.backward, setup_context=_Reduce.setup_context)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _apply(*arguments: Any) -> Any:
    """Dynamo refuses a Function that has a jvp, so it leaves this for the next stage to trace."""
    return _Reduce.apply(*arguments)


def serves(request: Request) -> bool:
    """Whether the operators can express the call, and differentiate it if that is wanted."""
    if request.out is not None or (request.form is not None and request.form.kind != "to"):
        return False
    if not all(isinstance(array, Tensor) for array in request.operands):
        return False
    plain = not request.extras and request.initial is None and not request.skip_nan
    if request.op not in PAIRS and plain:
        return True
    numeric = isinstance(request.initial, int | float | complex | None)
    return numeric and not any(Torch.is_differentiated(x) for x in request.operands)


def reduce(request: Request) -> Any:
    op, axis, x, y = request.op, request.axis, request.inputs[0], None
    if op in DOTS and len(request.inputs) == 2:
        x, y = torch.broadcast_tensors(*aligned_factors(request.inputs, axis, torch.permute))
    target = None if request.form is None else request.form.shape
    axes = sorted_axes(axis, x.ndim) if target is None else undone_axes(target, x.shape)
    dtype = request.dtype
    if dtype is None:
        element = x.dtype if y is None else torch.promote_types(x.dtype, y.dtype)
        dtype = RESULT_TYPES[op].get(element, element)  # If it has none, the engine says why.
    parameter = 2 if "ord" in TRAITS[op] else 0
    results = _apply(
        x if op in DIFFERENTIABLE or op in PAIRS else x.detach(),
        y,
        op,
        tuple(axes),
        type_of(dtype),
        float(parameter if request.parameter is None else request.parameter),
        request.mode,
        None if request.mask is None else request.mask.expand(x.shape),
        request.initial,
        bool(request.skip_nan),
        None if request.weights is None else request.weights.expand(x.shape),
    )

    def shaped(result: Tensor) -> Tensor:
        if target is not None:
            return result.reshape(target)
        return result if request.keepdims else result.squeeze(axes)

    return tuple(map(shaped, results)) if op in PAIRS else shaped(results)
