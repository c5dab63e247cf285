"""What the handlers of PyTorch's operators share.

A handler takes the mode and then the operator's arguments. It runs below autograd. If it raises
TypeError or ValueError, as the engine does for what it refuses, PyTorch's own kernel gets the call
and either serves it or raises its own error. So a handler writes nothing until it is sure.

If it makes one `run` of its arguments, or of views that start where they do, and returns results of
that run, later calls of the same types, shapes, strides and numbers repeat the run without it. So
it must not change those results in place, nor look at any element.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tenfold import _core
from tenfold._names import dtype_code
from tenfold._request import Fields

Handler = Callable[..., Any]

FLOATS = frozenset([torch.float16, torch.bfloat16, torch.float32, torch.float64])
INEXACT = FLOATS | {torch.complex64, torch.complex128}
INTEGERS = frozenset([torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64])
ORDERED = FLOATS | INTEGERS
NUMBERS = INEXACT | INTEGERS
ANY = NUMBERS | {torch.bool}

_CODES = {dtype: dtype_code(dtype) for dtype in ANY}


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def admit(x: Tensor, dtypes: frozenset[torch.dtype]) -> None:
    """PyTorch has rules of its own for tensors without an axis or without elements."""
    if x.dtype not in dtypes:
        raise TypeError(f"its type is {x.dtype}")
    if not x.ndim or not x.numel():
        raise ValueError("it has no axis or no element")


def _is_misaligned(x: Tensor) -> bool:
    return bool(x.data_ptr() % x.itemsize)


def run(fields: Fields) -> Any:
    try:
        result = _core.reduce_dispatched(fields, _CODES.__getitem__)
    except ValueError:
        # Weights that are mapped from a file may lie at any address.
        op, inputs, *rest = fields
        if not any(map(_is_misaligned, inputs)):
            raise
        return run((op, tuple(x.clone() if _is_misaligned(x) else x for x in inputs), *rest))
    if result is None:
        raise TypeError("a tensor cannot be read in place")
    return result


def wider(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


def with_out(handler: Handler, *names: str) -> Handler:
    """The overload that writes to keyword arguments of these names."""

    def write(mode: str, *arguments: Any, **keywords: Any) -> Any:
        outs = [keywords.pop(name) for name in names]
        require(len(set(map(id, outs))) == len(outs), "out has one tensor twice")
        results = _core.call_handler(handler, mode, arguments, keywords)
        pairs = list(zip(outs, results if len(outs) > 1 else [results], strict=True))
        for out, result in pairs:
            require(out.dtype == result.dtype, "out has another type")
            require(out.device == result.device, "out is on another device")
            require(out.shape == result.shape or not out.numel(), "out has another shape")
        for out, result in pairs:
            (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)
        return tuple(outs) if len(outs) > 1 else outs[0]

    return write


def in_place(handler: Handler) -> Handler:
    into = with_out(handler, "out")

    def write(mode: str, x: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        storage = x.untyped_storage().data_ptr()
        others = [each for each in arguments if isinstance(each, Tensor)]
        shared = any(each.untyped_storage().data_ptr() == storage for each in others)
        require(not shared, "it shares memory with an argument")
        return into(mode, x, *arguments, out=x, **keywords)

    return write
