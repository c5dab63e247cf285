"""The JAX primitives through which jit, vmap and differentiation see a call."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tenfold import _eager, _fused_rules, _group_rules, _order_rules, _slopes
from tenfold._arrays import Array, Arrays
from tenfold._fields import FieldArray
from tenfold._names import DOTS, FUSED, OPS, ORDERED
from tenfold._request import (
    ARRAYS,
    Order,
    Request,
    Settings,
    aligned_factors,
    as_tuple,
    axes_of_order,
    fused_fields,
    integer,
    norm_fields,
    order_fields,
    sorted_axes,
    undone_axes,
)

_primitive = Primitive("tenfold")
_primitive.multiple_results = True
#: A broadcast between equal ranks, whose transpose is our sum and not XLA's.
_broadcast = Primitive("tenfold_broadcast")


@dataclass(eq=False)
class _Call:
    """A request without its arrays, which are the primitive's operands.

    Its axes count from the front, it keeps those that it reduces, and quantiles have an axis for q.
    Its arrays have the rank of the first, but for labels, offsets and keys.
    """

    request: Request
    extras: tuple[str, ...]

    def on(self, operands: Any) -> Request:
        count = len(operands) - len(self.extras)
        extras = dict(zip(self.extras, operands[count:], strict=True))
        return self.request._replace(inputs=tuple(operands[:count]), **extras)

    def __repr__(self) -> str:
        return f"{self.request.op} over {self.request.axis}"


def _bind(request: Request) -> list[Array]:
    call = _Call(request._replace(inputs=(), where=None, weights=None), tuple(request.extras))
    return list(_primitive.bind(*request.operands, call=call))


def _run(*operands: Array, call: _Call) -> list[Array]:
    return list(as_tuple(_eager.run(call.on(operands))))


class _Jax(Arrays):
    module = jnp

    def fold(self, op: str, x: Array, axes: Any, parameter: float = 0.0) -> Array:
        return _bind(Request(op, (x,), tuple(axes), True, parameter=parameter))[0]

    def dot(self, x: Array, y: Array, axes: Any) -> Array:
        # JAX can transpose each of these steps.
        return self.fold("sum", self.spread(x, y).conj() * self.spread(y, x), axes)

    def spread(self, change: Array, like: Array) -> Array:
        shape = jnp.broadcast_shapes(change.shape, like.shape)
        return change if shape == change.shape else _broadcast.bind(change, shape=shape)

    def astype(self, x: Array, dtype: Any) -> Array:
        x = x if jnp.issubdtype(dtype, jnp.complexfloating) else x.real
        return x.astype(jax.dtypes.canonicalize_dtype(dtype))

    def constant(self, x: Array) -> Array:
        return jax.lax.stop_gradient(x)

    def is_complex(self, x: Array) -> bool:
        return bool(jnp.iscomplexobj(x))

    def sgn(self, x: Array) -> Array:
        return x / abs(x) if self.is_complex(x) else jnp.sign(x)  # A complex sign has a slope.

    def counting(self, count: int, like: Array) -> Array:
        return jnp.arange(count)

    def take(self, x: Array, indices: Array, axis: int) -> Array:
        return jnp.take(x, indices, axis)


_XP = _Jax()


def _has_groups(request: Request) -> bool:
    return request.form is not None


def _axes(request: Request) -> list[int]:
    return sorted_axes(request.axis, request.inputs[0].ndim)


def _batched(_: Any, operands: Any, places: Any, *, call: _Call) -> tuple[Any, Any]:
    """The batch is one more kept axis, unless each of its entries has groups of its own."""
    if all(place is None for place in places):
        results = _primitive.bind(*operands, call=call)
        return results, [None] * len(results)
    request = call.request
    size = next(
        x.shape[place] for x, place in zip(operands, places, strict=True) if place is not None
    )
    moved = [
        x[None] if place is None else jnp.moveaxis(x, place, 0)
        for x, place in zip(operands, places, strict=True)
    ]

    def whole(x: Array) -> Array:
        return jnp.broadcast_to(x, (size, *x.shape[1:]))

    if _has_groups(request) and places[1] is not None:
        results = jax.lax.map(
            lambda each: _primitive.bind(*each, call=call), list(map(whole, moved))
        )
        return results, [0] * len(results)
    moved[0] = whole(moved[0])
    if _has_groups(request) or request.op == "cross_entropy":
        moved[1] = operands[1] if _has_groups(request) else whole(moved[1])
    axis: Any = request.axis
    axis = axis + 1 if isinstance(axis, int) else tuple(a + 1 for a in axis)
    results = _bind(call.on(moved)._replace(axis=axis))
    return results, [int(request.op == "quantile")] * len(results)


def _plain_rule(request: Request, like: Any, result: Array) -> _slopes.Rule:
    default = 2 if request.op == "vector_norm" else 0
    parameter = default if request.parameter is None else request.parameter
    axes = sorted_axes(request.axis, like.ndim)
    return _slopes.Rule(_XP, request.op, axes, like.shape, parameter, like.dtype, result.dtype)


def _fused_tangent(request: Request, changes: list[Array], result: Array) -> Array:
    x, *others = request.inputs
    settings, axes = Settings(*request.parameter), tuple(_axes(request))
    wide = jnp.result_type(x, result, jnp.float32)

    def run(op: str, x: Array) -> Array:
        fields = (
            norm_fields(op, (x,), None, None, axes, settings.number, wide)
            if "norm" in op
            else fused_fields(op, (x,), axes, wide, None, None)
        )
        return _bind(Request(*fields))[0]

    has_second = settings.weighted or request.op == "cross_entropy"
    rule = _fused_rules.Rule(
        _XP,
        request.op,
        list(axes),
        settings.number,
        settings.ignore_index,
        (result if "softmax" in request.op else x).astype(wide),
        others[0] if has_second else request.mask,
        others[-1] if settings.biased else None,
        run,
    )
    return rule.push(
        jnp.zeros(x.shape, wide) if changes[0] is None else changes[0].astype(wide),
        changes[1] if settings.weighted else None,
        changes[-1] if settings.biased else None,
    )


def _order_rule(request: Request, result: Array) -> Any:
    def run(op: str, x: Array, order: Order, kept: Array) -> Array:
        return _bind(Request(*order_fields(op, x, request.axis, order, None, kept, False, True)))[0]

    order, (x,) = Order(*request.parameter), request.inputs
    return _order_rules.rule_of(
        _XP, request.op, _axes(request), order, x, request.mask, request.skip_nan, result.dtype, run
    )


def _group_rule(request: Request) -> _group_rules.Rule:
    return _group_rules.Rule(_XP, request, lambda each: _bind(each)[0])


def _tangent(request: Request, changes: list[Array], results: list[Array]) -> Array:
    """Of the first result. An input that does not change has None."""
    op, x = request.op, request.inputs[0]
    if op in FUSED:
        return _fused_tangent(request, changes, results[0])
    if op == "top_k":
        return jnp.take_along_axis(changes[0], results[1], _axes(request)[0])
    if op in ORDERED:
        rule = _order_rule(request, results[0])
        return rule.push(changes[0].astype(rule.dtype))
    if _has_groups(request) and op in _group_rules.OPS and request.weights is None:
        return _group_rule(request).push(changes[0])
    has_options = request.extras or request.initial is not None or request.skip_nan
    if _has_groups(request) or has_options or op not in _slopes.DIFFERENTIABLE:
        raise ValueError(
            f"an array is differentiated, and this call of {op} has no gradient rule; "
            "expected jax.lax.stop_gradient around it"
        )
    return _plain_rule(request, x, results[0]).push(*[*changes, None][:2], *request.inputs)


def _jvp(operands: Any, tangents: Any, *, call: _Call) -> tuple[Any, Any]:
    request, results = call.on(operands), _primitive.bind(*operands, call=call)
    changes = [None if type(each) is ad.Zero else each for each in tangents[: len(request.inputs)]]
    tangents = [ad.Zero(jax.typeof(each).to_tangent_aval()) for each in results]
    if jnp.issubdtype(results[0].dtype, jnp.inexact):
        tangents[0] = _XP.astype(_tangent(request, changes, results), results[0].dtype)
    return results, tangents


def _transposed(grads: Any, unknown: Any, *known: Array, call: _Call) -> list[Any]:
    """All that a rule does with a tangent is a mean, or a plain, grouped or cumulative sum."""
    like, grad = unknown.aval, ad.instantiate_zeros(grads[0])
    request = call.on((jnp.zeros(like.shape, like.dtype), *known))  # Only its shape is read.
    if request.op in ORDERED:
        gradient = _order_rule(request, grad).pull(grad)
    elif _has_groups(request):
        gradient = _group_rule(request).pull(grad)
    else:
        gradient = _plain_rule(request, like, grad).pull(grad)[0]
    return [_XP.astype(gradient, like.dtype), *[None] * len(known)]


def _batched_broadcast(_: Any, operands: Any, places: Any, *, shape: Any) -> tuple[Any, Any]:
    if places[0] is None:
        return _broadcast.bind(*operands, shape=shape), None
    x = jnp.moveaxis(operands[0], places[0], 0)
    return _broadcast.bind(x, shape=(len(x), *shape)), 0


def _transposed_broadcast(grad: Array, unknown: Any, *, shape: Any) -> list[Array]:
    total = _XP.fold("sum", ad.instantiate_zeros(grad), undone_axes(unknown.aval.shape, shape))
    return [total.astype(unknown.aval.dtype)]


_broadcast.def_impl(jnp.broadcast_to)
_broadcast.def_abstract_eval(lambda x, shape: jax.core.ShapedArray(shape, x.dtype))
mlir.register_lowering(_broadcast, mlir.lower_fun(jnp.broadcast_to, multiple_results=False))
batching.fancy_primitive_batchers[_broadcast] = _batched_broadcast
ad.deflinear2(_broadcast, _transposed_broadcast)

_primitive.def_impl(_run)
_primitive.def_abstract_eval(
    lambda *avals, call: jax.make_jaxpr(functools.partial(_run, call=call))(*avals).out_avals
)
mlir.register_lowering(_primitive, mlir.lower_fun(_run, multiple_results=True))
batching.fancy_primitive_batchers[_primitive] = _batched
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transposed


def serves(request: Request) -> bool:
    """Any other call still works under jit, and under vmap as a loop."""
    form = request.form
    if request.out is not None or any(isinstance(x, FieldArray) for x in request.inputs):
        return False
    return form is None or form.kind == "to" or (form.grouping or (ARRAYS,))[0] != ARRAYS


def reduce(request: Request) -> Any:
    op, form, inputs = request.op, request.form, list(map(jnp.asarray, request.inputs))
    if op in DOTS and len(inputs) == 2:
        inputs = aligned_factors(inputs, request.axis, jnp.transpose)
    x = inputs[0]

    def ranked(array: Array) -> Array:
        return jnp.asarray(array)[(None,) * (x.ndim - jnp.ndim(array))]

    target = None if form is None else form.shape
    form = form if target is None else None
    if op in ORDERED:
        axes = axes_of_order(request, x.shape)
    elif form is not None or op == "cross_entropy":
        axes = sorted_axes(integer("axis", request.axis), x.ndim)
    else:
        axes = sorted_axes(request.axis, x.ndim) if target is None else undone_axes(target, x.shape)
    has_one_axis = form is not None or op == "cross_entropy" or (op in ORDERED and op != "quantile")
    results = _bind(
        request._replace(
            inputs=tuple(inputs if has_one_axis else map(ranked, inputs)),
            axis=axes[0] if has_one_axis else tuple(axes),
            keepdims=True,
            parameter=(True, *request.parameter[1:]) if op == "quantile" else request.parameter,
            form=form,
            **{name: ranked(array) for name, array in request.extras.items()},
        )
    )

    def shaped(result: Array) -> Array:
        if target is not None:
            return result.reshape(target)
        if not request.keepdims and (op == "quantile" or (op in OPS and form is None)):
            result = result.squeeze([axis - x.ndim for axis in axes])
        return result[0] if op == "quantile" and not request.parameter[0] else result

    return shaped(results[0]) if len(results) == 1 else tuple(map(shaped, results))
