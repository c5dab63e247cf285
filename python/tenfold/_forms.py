"""The other ways to ask for a reduction. Each takes `sum`'s keywords where they apply."""

import re
from collections.abc import Sequence
from typing import Any, TypeVar, Unpack, cast

import numpy as np

from tenfold._call import call
from tenfold._libraries import scalar
from tenfold._names import DOTS, function_code, op_name
from tenfold._request import Axis, Form, Request, integer, parameter_of
from tenfold._typing import ArrayLike, AxesKeywords, FormKeywords, Out, OutKeywords, Scalar

Modes = str | tuple[Sequence[int], Sequence[int]]
_Out = TypeVar("_Out", bound=Out)
_KEYWORDS = ("axis", "keepdims", "dtype", "out", "where", "weights", "initial", "skip_nan", "mode")


def request_of(
    op: Any, inputs: tuple[Any, ...], form: Form | None, keywords: dict[str, Any]
) -> Request:
    op = op_name(op)
    parameters = [keywords.pop(name, None) for name in ("correction", "ddof", "ord")]
    has_axes = form is None or form.kind == "axes"
    for name in keywords:
        if name not in _KEYWORDS or (name in ("axis", "keepdims") and not has_axes):
            raise TypeError(f"unexpected keyword argument {name!r}")
    return Request(op, inputs, **keywords, parameter=parameter_of(op, *parameters), form=form)


def dispatch(op: Any, inputs: tuple[Any, ...], form: Form | None, keywords: dict[str, Any]) -> Any:
    return call(request_of(op, inputs, form, keywords))


def operands_of(x: Any, op: object) -> tuple[Any, ...]:
    return x if op in DOTS and isinstance(x, tuple) else (x,)


def _blend(alpha: Any, beta: Any, out: Any) -> Form | None:
    alpha, beta = scalar(alpha), scalar(beta)
    if beta != 0 and out is None:
        raise ValueError(f"beta is {beta!r} and out is None; expected an out to add to")
    return None if alpha == 1 and out is None else Form(alpha=alpha, beta=beta)


def reduce(
    x: ArrayLike,
    op: str,
    /,
    axis: Axis = None,
    *,
    alpha: Scalar = 1,
    beta: Scalar = 0,
    out: Out | tuple[Out, Out] | None = None,
    **keywords: Unpack[AxesKeywords],
) -> Any:
    """out = alpha * op(x) + beta * out. When `beta` is 0, `out` is not read.

    `op` names any reduction; for "vecdot", `x` is a pair of arrays.

    Example:
        >>> tenfold.reduce(np.ones((2, 3)), "sum", axis=1, alpha=2, beta=1, out=np.ones(2))
        array([7., 7.])
    """
    return dispatch(
        op, operands_of(x, op), _blend(alpha, beta, out), {"axis": axis, "out": out, **keywords}
    )


def _parse_modes(modes: object) -> tuple[list[int], list[int]]:
    if isinstance(modes, str):
        if match := re.fullmatch(r"([A-Za-z]*)->([A-Za-z]*)", modes.replace(" ", "")):
            return list(map(ord, match[1])), list(map(ord, match[2]))
    elif isinstance(modes, Sequence) and len(modes) == 2:
        return [integer("modes", m) for m in modes[0]], [integer("modes", m) for m in modes[1]]
    raise ValueError(
        f"modes is {modes!r}; expected letters as in 'abc->ca', or two lists of integers"
    )


def reduce_modes(
    x: ArrayLike,
    modes: Modes,
    op: str = "sum",
    *,
    alpha: Scalar = 1,
    beta: Scalar = 0,
    op_a: str | None = None,
    op_c: str | None = None,
    out: Out | tuple[Out, Out] | None = None,
    **keywords: Unpack[FormKeywords],
) -> Any:
    """out = alpha * op(op_a(x)) + beta * op_c(out), with axes named as in "abc->ca".

    Labels that the output lacks are reduced; the rest may come in any order. `op_a` and `op_c`
    name unary functions, such as "abs" or "relu".

    Example:
        >>> tenfold.reduce_modes(np.array([[1, -2], [3, -4]]), "ab->b", op_a="abs")
        array([4, 6])
    """
    source, target = _parse_modes(modes)
    extents = dict(zip(source, np.shape(cast("Any", x)), strict=False))
    form = _blend(alpha, beta, out) or Form()
    form.kind, form.modes = "modes", (source, target)
    form.shape = [extents.get(label, 1) for label in target]
    form.op_a = None if op_a is None else function_code("op_a", op_a)
    form.op_c = None if op_c is None else function_code("op_c", op_c)
    return dispatch(op, (x,), form, {"out": out, **keywords})


def _extents(name: str, given: Sequence[Any]) -> tuple[int, ...]:
    extents = tuple(n if isinstance(n, int) else integer(name, n) for n in given)
    if any(extent < 0 for extent in extents):
        raise ValueError(f"{name} is {extents!r}; expected no negative extent")
    return extents


def reduce_axis(
    x: ArrayLike,
    outer: int,
    length: int,
    inner: int,
    op: str = "sum",
    **keywords: Unpack[OutKeywords],
) -> Any:
    """Reads the start of the contiguous `x` as [outer, length, inner], and gives [outer, inner].

    Example:
        >>> tenfold.reduce_axis(np.arange(6), 1, 3, 2)
        array([[6, 9]])
    """
    extents = _extents("(outer, length, inner)", (outer, length, inner))
    shape = extents[::2] if keywords.get("out") is None else None
    return dispatch(op, operands_of(x, op), Form("axis", shape, extents=extents), {**keywords})


def reduce_to(
    x: ArrayLike, shape: int | Sequence[int], op: str = "sum", **keywords: Unpack[OutKeywords]
) -> Any:
    """Undoes a broadcast: each axis of `shape` is 1 or that of `x`; leading ones may be missing.

    Example:
        >>> tenfold.reduce_to(np.ones((2, 1, 4)), (1, 4))
        array([[2., 2., 2., 2.]])
    """
    extents = _extents("shape", shape if isinstance(shape, Sequence) else (shape,))
    return dispatch(op, (x,), Form("to", extents), {**keywords})


def sum_into(
    x: ArrayLike, out: _Out, blocks: int | None = None, **keywords: Unpack[FormKeywords]
) -> _Out:
    """out += sum(x) atomically, so that several streams or threads may add to one element.

    `blocks` suggests how many CUDA blocks to use. Returns `out`.

    Example:
        >>> tenfold.sum_into(np.ones(4), np.array([10.0]))
        array([14.])
    """
    if out is None:
        raise TypeError("out is None; expected an array of one element")
    if blocks is not None and (not hasattr(blocks, "__index__") or integer("blocks", blocks) < 1):
        raise ValueError(f"blocks is {blocks!r}; expected None or a positive integer")
    form = Form("into", blocks=None if blocks is None else int(integer("blocks", blocks)))
    return cast("_Out", dispatch("sum", (x,), form, {"out": out, **keywords}))
