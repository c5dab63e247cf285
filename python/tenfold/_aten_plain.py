"""The handlers of PyTorch's plain reductions, selection and scans."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tenfold._aten import (
    ANY,
    FLOATS,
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
from tenfold._names import METHODS
from tenfold._request import ARRAYS, Form, Grouping, Request, order_fields

USUAL = "deterministic"
_COMPARABLE = ORDERED | {torch.bool}
_LOWER_MEDIAN = (False, False, METHODS.index("lower"), (0.5,))


def _axes(dim: Any) -> Any:
    """An empty list means all axes."""
    return None if dim == [] else dim


def _reduce(op: str, x: Tensor, axis: Any, keepdim: bool, dtype: Any = None) -> Any:
    return run((op, (x,), axis, keepdim, dtype, None, None, None, False, USUAL))


def _converted(x: Tensor, dtype: Any) -> tuple[Tensor, Any]:
    """PyTorch converts the input to `dtype` first, which matters unless that only widens it."""
    admit(x, ANY)
    if dtype is None:
        return x, None if x.dtype in INEXACT else torch.int64
    require(dtype in NUMBERS, "its dtype is no number")
    widens = (x.dtype in INEXACT) == (dtype in INEXACT) and torch.promote_types(
        x.dtype, dtype
    ) == dtype
    return x if widens else x.to(dtype), dtype


def _total(
    op: str,
    skip_nan: bool,
    mode: str,
    x: Tensor,
    dim: Any = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
) -> Any:
    x, dtype = _converted(x, dtype)
    admit(x, INEXACT if op == "mean" else _COMPARABLE if skip_nan else ANY)
    mode = USUAL if op == "prod" else mode
    return run((op, (x,), _axes(dim), keepdim, dtype, None, None, None, skip_nan, mode))


def _into(handler: Handler) -> Handler:
    """The type of `out` is the default `dtype`."""
    write = with_out(handler, "out")
    return lambda *arguments, out, dtype=None: write(*arguments, out=out, dtype=dtype or out.dtype)


def _simple(
    op: str, dtypes: Any, mode: str, x: Tensor, dim: Any = None, keepdim: bool = False
) -> Any:
    admit(x, dtypes)
    return _reduce(op, x, _axes(dim), keepdim)


def _truth(op: str, mode: str, x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    admit(x, ANY)
    result = _reduce(op, x, dim, keepdim)
    return result.view(torch.uint8) if x.dtype == torch.uint8 else result


def _logsumexp(mode: str, x: Tensor, dim: list[int], keepdim: bool = False) -> Any:
    require(dim, "it names no axis")
    return _simple("logsumexp", FLOATS, mode, x, dim, keepdim)


def _spread(
    op: str, mode: str, x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> Any:
    admit(x, INEXACT)
    correction = 1 if correction is None else correction
    result = run((op, (x,), _axes(dim), keepdim, None, None, None, None, False, mode, correction))
    outputs = (result[0] if op == "var_mean" else result).numel()
    require(x.numel() // outputs > correction, "it has no degree of freedom")
    return result


def _std_mean(mode: str, x: Tensor, dim: Any = None, **keywords: Any) -> Any:
    deviation = _spread("std", mode, x, dim, **keywords)
    return deviation, _total("mean", False, mode, x, dim, keywords.get("keepdim", False))


def _norm_settings(mode: str, x: Tensor, ord: Any, dtype: Any) -> tuple[str, Any]:
    admit(x, INEXACT)
    # PyTorch's gradient looks for the result among moduli that it rounds in its own way.
    require(not (x.is_complex() and ord in (math.inf, -math.inf)), "its result is a modulus")
    if dtype is not None:
        widens = dtype in INEXACT and torch.promote_types(x.dtype, dtype) == dtype
        require(widens and dtype.is_complex == x.is_complex(), "its dtype does not widen it")
    rounds = ord == 2 or (ord == 1 and not x.is_complex())
    return mode if rounds else USUAL, None if dtype is None else dtype.to_real()


def _norm(
    mode: str, x: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    mode, dtype = _norm_settings(mode, x, ord, dtype)
    return run(
        ("vector_norm", (x,), _axes(dim), keepdim, dtype, None, None, None, False, mode, ord)
    )


def _norms(mode: str, tensors: list[Tensor], ord: Any = 2, dtype: Any = None) -> Any:
    require(len({x.dtype for x in tensors}) == 1, "its tensors are not of one type")
    require(math.isfinite(ord) or all(x.numel() for x in tensors), "a tensor has no element")
    mode, dtype = _norm_settings(mode, max(tensors, key=torch.numel), ord, dtype)
    form = Form(grouping=Grouping(ARRAYS, None, False))
    request = Request(
        "vector_norm", tuple(tensors), dtype=dtype, mode=mode, parameter=ord, form=form
    )
    return list(run(request).unbind())


def _top_k(
    mode: str, x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Any:
    admit(x, ORDERED)
    return run(order_fields("top_k", x, dim, (largest, sorted, k)))


def _median(skip_nan: bool, mode: str, x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    admit(x, ORDERED)
    whole = dim is None
    require(whole or x.is_cpu or x.ndim < 25, "it has more axes than PyTorch takes")
    value = run(order_fields("quantile", x, dim, _LOWER_MEDIAN, None, None, skip_nan, not whole))
    if whole:
        return value
    index = _reduce("argmax", (x == value) | (x.isnan() & value.isnan()), dim, keepdim)
    return value.reshape(index.shape), index


def _cumsum(mode: str, x: Tensor, dim: int, *, dtype: Any = None) -> Any:
    x, dtype = _converted(x, dtype)
    return run(order_fields("cumulative_sum", x, dim, (False, False), dtype=dtype))


def _handlers() -> dict[str, Handler]:
    handlers: dict[str, Handler] = {}

    def add(name: str, handler: Handler, out: str = "", *outs: str) -> None:
        handlers[name] = handler
        if out:
            handlers[f"{name.partition('.')[0]}.{out}"] = with_out(handler, *outs or ["out"])

    totals: list[tuple[str, str, Handler]] = [
        ("sum.dim_IntList", "sum.IntList_out", partial(_total, "sum", False)),
        ("nansum", "nansum.out", partial(_total, "sum", True)),
        ("mean.dim", "mean.out", partial(_total, "mean", False)),
        ("prod.dim_int", "prod.int_out", partial(_total, "prod", False)),
        ("cumsum", "cumsum.out", _cumsum),
    ]
    for name, out, handler in totals:
        handlers |= {name: handler, out: _into(handler)}
    add("prod", handlers["prod.dim_int"])
    add("cumsum_", in_place(_cumsum))
    for op in ("min", "max"):
        extreme = partial(_simple, op, _COMPARABLE)
        add(op, extreme, "unary_out")
        add(f"a{op}", extreme, "out")
        add(f"arg{op}", partial(_simple, f"arg{op}", ORDERED), "out")
        outs = ("min", "min_indices") if op == "min" else ("max", "max_values")
        add(f"{op}.dim", partial(_simple, f"{op}_with_index", _COMPARABLE), f"dim_{op}", *outs)
    add("aminmax", partial(_simple, "minmax", _COMPARABLE), "out", "min", "max")
    for op in ("any", "all"):
        for name, out in [("", "all_out"), (".dim", "out"), (".dims", "dims_out")]:
            add(op + name, partial(_truth, op), out)
    add("count_nonzero.dim_IntList", partial(_simple, "count_nonzero", ANY))
    add("logsumexp", _logsumexp, "out")
    add("var.correction", partial(_spread, "var"), "correction_out")
    add("std.correction", partial(_spread, "std"), "correction_out")
    add("var_mean.correction", partial(_spread, "var_mean"))
    add("std_mean.correction", _std_mean)
    add("linalg_vector_norm", _norm, "out")
    add("_foreach_norm.Scalar", _norms)
    add("topk", _top_k, "values", "values", "indices")
    for name, skip_nan in (("median", False), ("nanmedian", True)):
        add(name, partial(_median, skip_nan))
        add(f"{name}.dim", partial(_median, skip_nan), "dim_values", "values", "indices")
    return handlers


HANDLERS = _handlers()
