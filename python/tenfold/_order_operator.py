"""The PyTorch operator through which autograd, transforms and tracers see selection and scans."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from tenfold import _eager
from tenfold._names import METHODS
from tenfold._operator import RESULT_TYPES, XP, lead, type_of
from tenfold._order_rules import rule_of
from tenfold._request import Order, Request, axes_of_order, order_fields

# The mask has x's shape. Quantiles keep the reduced axes, after one for q. The second result holds
# the indices of top-k, and is otherwise empty.
_SCHEMA = (
    "(Tensor x, Tensor? where, str op, SymInt[] axes, bool skip_nan, ScalarType dtype, bool first, "
    "bool second, SymInt number, float[] q) -> (Tensor, Tensor)"
)


def _run(
    x: Tensor, where: Any, op: str, axes: Sequence[int], skip_nan: bool, dtype: Any, *order: Any
) -> Any:
    axis = tuple(axes) if op == "quantile" else axes[0]
    fields = order_fields(op, x.detach(), axis, order, None, where, skip_nan, True, dtype)
    result = _eager.run(Request(*fields))
    return result if op == "top_k" else (result, x.new_empty(0, dtype=torch.int64))


def _fake(
    x: Tensor, where: Any, op: str, axes: Sequence[int], skip_nan: bool, dtype: Any, *fields: Any
) -> Any:
    order, shape = Order(*fields), list(x.shape)
    if op == "quantile":
        shape = [len(order.q), *(1 if axis in axes else n for axis, n in enumerate(shape))]
    else:
        shape[axes[0]] = order.number if op == "top_k" else shape[axes[0]] + order.first
    indices = x.new_empty(shape if op == "top_k" else 0, dtype=torch.int64)
    return x.new_empty(shape, dtype=dtype), indices


def _batched(run: Any, info: Any, places: Sequence[Any], *arguments: Any) -> Any:
    """The rule for vmap: the batch is one more kept axis."""
    x, where, op, axes, *rest = map(functools.partial(lead, info.batch_size), arguments, places)
    results = run(x, where, op, tuple(axis + 1 for axis in axes), *rest)
    return results, (int(op == "quantile"), 0 if op == "top_k" else None)


_order = torch.library.custom_op("tenfold::order", _run, mutates_args=(), schema=_SCHEMA)
_order.register_fake(_fake)
_order.register_vmap(functools.partial(_batched, _order))


def _result_type(op: str, element: Any, order: Order, masked: bool) -> Any:
    """If it has none, the engine says why."""
    picks = op == "quantile" and METHODS[order.number] not in ("linear", "midpoint")
    if op == "top_k" or (picks and not masked and not element.is_floating_point):
        return element
    like = {"cumulative_sum": "sum", "cumulative_prod": "prod", "quantile": "mean"}[op]
    return RESULT_TYPES[like].get(element, element)


def _rule(ctx: Any, x: Tensor, where: Tensor | None, change: Tensor) -> tuple[Any, Tensor]:
    """Also gives `change` in the rule's precision."""

    def run(op: str, values: Tensor, order: Order, kept: Tensor | None) -> Any:
        dtype = _result_type(op, values.dtype, order, kept is not None)
        return _Order.apply(values, kept, op, ctx.axes, False, dtype, *order)[0]

    rule = rule_of(XP, ctx.op, list(ctx.axes), ctx.order, x, where, ctx.skip_nan, ctx.result, run)
    return rule, change.to(rule.dtype)


class _Order(torch.autograd.Function):  # type: ignore[misc]
    """The operator with every rule. Its own registration can hold only the backward pass."""

    @staticmethod
    def vmap(*arguments: Any) -> Any:
        return _batched(_Order.apply, *arguments)

    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _order(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        x, where, ctx.op, axes, ctx.skip_nan, ctx.result, *order, q = inputs
        ctx.axes, ctx.order = tuple(axes), Order._make([*order, tuple(q)])
        ctx.shape, ctx.element = x.shape, x.dtype
        reads_x = ctx.op in ("quantile", "cumulative_prod") or ctx.skip_nan
        saved = (
            x if reads_x else x.new_empty(()).expand(x.shape),
            output[1] if ctx.op == "top_k" else where,
        )
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: Any) -> tuple[Any, ...]:
        x, second = ctx.saved_tensors
        if ctx.op == "top_k":
            gradient = grad.new_zeros(ctx.shape).scatter(ctx.axes[0], second, grad)
        else:
            rule, grad = _rule(ctx, x, second, grad)
            gradient = rule.pull(grad)
        gradient = gradient if ctx.element.is_complex else gradient.real
        return (gradient.to(ctx.element), *[None] * 9)[: len(ctx.needs_input_grad)]

    @staticmethod
    def jvp(ctx: Any, change: Tensor, *_: Any) -> Any:
        # An outer jvp differentiates this in turn, which PyTorch would otherwise leave out.
        with forward_ad._set_fwd_grad_enabled(True):
            x, second = ctx.saved_tensors
            if ctx.op == "top_k":
                return change.gather(ctx.axes[0], second), None
            rule, change = _rule(ctx, forward_ad.unpack_dual(x).primal, second, change)
            return rule.push(change).to(ctx.result), None


_order.register_autograd(_Order.backward, setup_context=_Order.setup_context)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _apply(*arguments: Any) -> Any:
    """Dynamo refuses a Function that has a jvp, so it leaves this for the next stage to trace."""
    return _Order.apply(*arguments)


def serves(request: Request) -> bool:
    return request.out is None and all(isinstance(array, Tensor) for array in request.operands)


def reduce(request: Request) -> Any:
    op, (x,), mask = request.op, request.inputs, request.mask
    order = Order(*request.parameter)
    axes = axes_of_order(request, x.shape)
    natural = _result_type(op, x.dtype, order, mask is not None)
    values, indices = _apply(
        x,
        None if mask is None else mask.expand(x.shape),
        op,
        tuple(axes),
        request.skip_nan,
        natural if request.dtype is None else type_of(request.dtype),
        order.first or op == "quantile",
        order.second,
        order.number,
        tuple(order.q),
    )
    if op != "quantile":
        return (values, indices) if op == "top_k" else values
    values = values if request.keepdims else values.squeeze([axis + 1 for axis in axes])
    return values if order.first else values[0]
