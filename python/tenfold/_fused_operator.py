"""The PyTorch operators through which autograd, transforms and tracers see a fused function."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from tenfold import _core, _eager
from tenfold._fused_rules import Rule
from tenfold._names import dtype_code
from tenfold._operator import RESULT_TYPES, XP, lead, type_of
from tenfold._request import (
    Request,
    Settings,
    as_tuple,
    fused_fields,
    integer,
    norm_fields,
    sorted_axes,
)

# `second` is a mask, a weight or labels, and `third` a bias. But for labels, they have x's rank.
_ARGUMENTS = (
    "Tensor x, Tensor? second, Tensor? third, str op, SymInt[] axes, ScalarType dtype, "
    "float number, SymInt ignore_index, bool check"
)
#: In shorter rows, statistics take more time to store than they save the backward pass.
_ROW_WORTH_STATISTICS = 256


def _launch(
    leading: tuple[Tensor, ...],
    second: Any,
    third: Any,
    op: str,
    axes: Sequence[int],
    dtype: torch.dtype | None,
    number: float,
    ignore_index: int,
    check: bool,
    wanted: tuple[bool, ...] = (),
    *,
    has_statistics: bool = False,
) -> Any:
    """`leading` is x, and then any gradient and its statistics."""
    if torch.is_grad_enabled() or forward_ad._current_level >= 0:
        leading = tuple(tensor.detach() for tensor in leading)
        second, third = (None if each is None else each.detach() for each in (second, third))
    if "softmax" in op:
        fields = fused_fields(op, leading, tuple(axes), dtype, None, second)
    elif "norm" in op:
        size = 8 * has_statistics
        fields = norm_fields(
            op, leading, second, third, tuple(axes), number, dtype, None, wanted, size
        )
    else:
        settings = Settings(number, False, False, ignore_index, check, (), 4 * has_statistics)
        fields = fused_fields(
            op, (leading[0], second, *leading[1:]), axes[0], dtype, None, None, settings
        )
    results = _core.reduce_plainly(fields, dtype_code)
    return _eager.run(Request(*fields)) if results is None else results


def _forward_run(x: Tensor, *rest: Any) -> Any:
    return _launch((x,), *rest)


def _forward_fake(
    x: Tensor, second: Any, third: Any, op: str, axes: Any, dtype: torch.dtype, *_: Any
) -> Tensor:
    shape = [n for axis, n in enumerate(x.shape) if op != "cross_entropy" or axis != axes[0]]
    return x.new_empty(shape, dtype=dtype)


def _backward_run(
    grad: Tensor,
    wanted: Sequence[bool],
    x: Tensor,
    second: Any,
    third: Any,
    op: str,
    axes: Any,
    dtype: torch.dtype,
    number: float,
    ignore_index: int,
    check: bool,
    *statistics: Tensor,
) -> tuple[Tensor, ...]:
    """For softmax, `x` is the result. `dtype` is the input's. Unwanted gradients are empty."""
    given = None if "norm" in op else dtype
    results = _launch(
        (x, grad, *statistics),
        second,
        third,
        f"{op}_backward",
        axes,
        given,
        number,
        ignore_index,
        check,
        tuple(wanted),
        has_statistics=bool(statistics),
    )
    made = iter(as_tuple(results))
    return tuple(next(made) if each else x.new_empty(0) for each in wanted)


def _backward_fake(
    grad: Tensor,
    wanted: Sequence[bool],
    x: Tensor,
    second: Any,
    third: Any,
    op: str,
    axes: Any,
    dtype: torch.dtype,
    *_: Any,
) -> tuple[Tensor, ...]:
    return tuple(
        like.new_empty(
            like.shape, dtype=RESULT_TYPES["mean"][like.dtype] if "norm" in op else dtype
        )
        if each
        else x.new_empty(0)
        for like, each in zip((x, second, third), wanted, strict=True)
    )


def _define(name: str, run: Any, fake: Any, schema: str) -> Any:
    operator = torch.library.custom_op(f"tenfold::{name}", run, mutates_args=(), schema=schema)
    operator.register_fake(fake)
    return operator


_forward = _define("fused", _forward_run, _forward_fake, f"({_ARGUMENTS}) -> Tensor")
_backward = _define(
    "fused_backward",
    _backward_run,
    _backward_fake,
    f"(Tensor grad, bool[] wanted, {_ARGUMENTS}) -> (Tensor, Tensor, Tensor)",
)


def _route(operator: Any, run: Any, *tensors: Any) -> Any:
    """Plain tensors skip the dispatcher, which takes longer than most kernels."""
    plain = not torch.compiler.is_compiling() and all(
        tensor is None or _core.lends_plainly(tensor) for tensor in tensors
    )
    return run if plain else operator


def _is_worth_statistics(
    x: Tensor, second: Any, third: Any, op: str, axes: Any, dtype: Any, *_: Any
) -> bool:
    """A CPU finds them again faster than it applies them."""
    types = [dtype, *(each.dtype for each in (x, second, third) if each is not None)]
    return (
        x.is_cuda
        and "softmax" not in op
        and x.is_floating_point()
        and torch.float64 not in types
        and math.prod(x.shape[axis] for axis in axes) >= _ROW_WORTH_STATISTICS
    )


def _batched(run: Any, info: Any, places: Sequence[Any], *arguments: Any) -> Any:
    """The rule for vmap: the batch is one more kept axis."""
    x, second, third, op, axes, *rest = map(
        functools.partial(lead, info.batch_size), arguments, places
    )
    return run(x, second, third, op, tuple(axis + 1 for axis in axes), *rest), 0


def _rule(ctx: Any, saved: Sequence[Any], change: Tensor) -> tuple[Rule, Tensor]:
    """Also gives `change` in the rule's precision."""
    op, axes, _, number, ignore_index, _ = ctx.settings
    double = torch.float64 in (ctx.element, ctx.result) or not ctx.element.is_floating_point
    wide = torch.float64 if double else torch.float32

    def run(name: str, x: Tensor) -> Any:
        return _Fused.apply(x, None, None, name, axes, wide, number, 0, False, None)

    first, second, third = saved
    if "norm" in op and second is not None:
        second = second.to(wide)
    return Rule(
        XP, op, list(axes), number, ignore_index, first.to(wide), second, third, run
    ), change.to(wide)


class _Fused(torch.autograd.Function):  # type: ignore[misc]
    """The operator with every rule. Its own registration can hold only the backward pass.

    One more argument is None, or a list in which a plain call leaves its rows' statistics.
    """

    @staticmethod
    def vmap(*arguments: Any) -> Any:
        return _batched(_Fused.apply, *arguments)

    @staticmethod
    def forward(*arguments: Any) -> Any:
        *given, statistics = arguments
        run = _route(_forward, _forward_run, *given[:3])
        if statistics is None or run is _forward or not _is_worth_statistics(*given):
            return run(*given)
        y, *statistics[:] = _launch((given[0],), *given[1:], has_statistics=True)
        return y

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, second, third, *ctx.settings, statistics = inputs
        ctx.element, ctx.result = x.dtype, output.dtype
        saved = (output if "softmax" in ctx.settings[0] else x, second, third)
        ctx.save_for_backward(*saved, *statistics or ())
        ctx.save_for_forward(*saved)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
        op, axes, _, number, ignore_index, _ = ctx.settings
        wanted, tensors = ctx.needs_input_grad[:3], ctx.saved_tensors
        saved, statistics = tensors[:3], tensors[3:]
        if (
            torch.is_grad_enabled()
            or forward_ad._current_level >= 0
            or torch._C._are_functorch_transforms_active()
        ):
            rule, grad = _rule(ctx, saved, grad)
            gradients = rule.pull(grad)
        else:
            run = _route(_backward, _backward_run, grad, *tensors)
            settings = (op, axes, ctx.element, number, ignore_index, False)
            gradients = run(
                grad, wanted, *saved, *settings, *(() if run is _backward else statistics)
            )
        pairs = zip(gradients, wanted, strict=True)
        others = [None] * (len(ctx.needs_input_grad) - 3)
        return (*(gradient if each else None for gradient, each in pairs), *others)

    @staticmethod
    def jvp(ctx: Any, change: Tensor | None, of_second: Any, of_third: Any, *_: Any) -> Any:
        # An outer jvp differentiates this in turn, which PyTorch would otherwise leave out.
        with forward_ad._set_fwd_grad_enabled(True):
            saved = [
                None if x is None else forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors
            ]
            rule, change = _rule(
                ctx, saved, torch.zeros_like(saved[0]) if change is None else change
            )
            return rule.push(change, of_second, of_third).to(ctx.result)


_forward.register_vmap(functools.partial(_batched, _forward))
_forward.register_autograd(
    _Fused.backward,
    setup_context=lambda ctx, inputs, output: _Fused.setup_context(ctx, (*inputs, None), output),
)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _apply(*arguments: Any) -> Any:
    """Dynamo refuses a Function that has a jvp, so it leaves this for the next stage to trace."""
    is_plain = torch.is_grad_enabled() and not torch._C._are_functorch_transforms_active()
    return _Fused.apply(*arguments, [] if is_plain else None)


def serves(request: Request) -> bool:
    return request.out is None and all(isinstance(array, Tensor) for array in request.operands)


def reduce(request: Request) -> Any:
    op, x, *others = request.op, *request.inputs
    settings = Settings(*request.parameter)
    dtype = request.dtype
    if dtype is None:
        dtype = RESULT_TYPES["mean"].get(x.dtype, x.dtype)
        dtype = torch.promote_types(dtype, torch.float32) if op == "cross_entropy" else dtype

    def ranked(tensor: Any) -> Any:
        return None if tensor is None else tensor[(None,) * (x.ndim - tensor.ndim)]

    if op == "cross_entropy":
        axes, second, third = sorted_axes(integer("axis", request.axis), x.ndim), others[0], None
    else:
        axes = sorted_axes(request.axis, x.ndim)
        second = ranked(others[0] if settings.weighted else request.mask)
        third = ranked(others[-1] if settings.biased else None)
    return _apply(
        x,
        second,
        third,
        op,
        tuple(axes),
        type_of(dtype),
        float(settings.number),
        settings.ignore_index,
        settings.check,
    )
