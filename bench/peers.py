"""The other libraries. Each gives a function and its two inputs, or None where it cannot serve."""

import ctypes
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from cases import Case, Operands, as_numpy
from check import PAIRS, is_right
from timing import Function, native, pointer, stream

Contender = tuple[Function, Sequence[Any]] | None

_CUB_KINDS = [
    ("sum", "float32"),
    ("sum", "float64"),
    ("sum", "int32"),
    ("sum", "uint8"),
    ("sum", "bfloat16"),
    ("max", "float32"),
    ("max", "float16"),
    ("prod", "float64"),
    ("argmax", "float32"),
]


def _in_torch(case: Case) -> Function | None:
    """PyTorch's plain call, where one does the case's work."""
    op, axes, axis = case.op, case.axes, case.axes[0]
    if case.option == "skip_nan" and op in ("sum", "mean"):
        op = "nan" + op
    elif case.option != "none" or (op, case.dtype) == (
        "vecdot",
        "int8",
    ):  # It would wrap at 8 bits.
        return None
    match op:
        case "vecdot":
            return lambda o: torch.linalg.vecdot(o.x, o.y, dim=axis)
        case "vector_norm":
            return lambda o: torch.linalg.vector_norm(o.x, case.ord, axes)
        case "minmax":
            return (lambda o: torch.aminmax(o.x, dim=axis)) if len(axes) == 1 else None
    names = {"max": "amax", "min": "amin", "max_with_index": "max"}
    function = getattr(torch, names.get(op, op))
    if op in ("var", "std", "var_mean"):
        return lambda o: function(o.x, axes, correction=0)
    dim = axis if op in ("argmax", "max_with_index", "prod") else axes
    return lambda o: function(o.x, dim)


def _in_numpy(case: Case, xp: Any) -> Function | None:
    """The plain call of NumPy, CuPy or jax.numpy, where one does the case's work."""
    op, axes, axis = case.op, case.axes, case.axes[0]
    masks = op in ("sum", "mean", "prod", "min", "max", "minmax", "any", "var", "std", "var_mean")
    if case.option == "exact" or (case.mask_strides and not masks):
        return None
    prefix = "nan" if case.option == "skip_nan" else ""
    if prefix and op in ("vector_norm", "logsumexp", "vecdot", "any", "count_nonzero"):
        return None
    match op:
        case "vecdot":  # Of int8 it would wrap at 8 bits.
            return None if case.dtype == "int8" else lambda o: xp.vecdot(o.x, o.y, axis=axis)
        case "vector_norm" if len(axes) == 1:
            return lambda o: xp.linalg.norm(o.x, case.ord, axis)
        case "vector_norm":
            return lambda o: xp.linalg.vector_norm(o.x, ord=case.ord, axis=axes)
        case "logsumexp":

            def logsumexp(o: Operands) -> Any:
                top = o.x.max(axes, keepdims=True)
                return xp.log(xp.exp(o.x - top).sum(axes)) + top.squeeze(axes)

            return logsumexp

    def part(name: str) -> Function:
        function, dim = getattr(xp, prefix + name), axis if name == "argmax" else axes
        if not case.mask_strides:
            return lambda o: function(o.x, dim)
        initial = {} if case.initial is None else {"initial": case.initial}
        return lambda o: function(o.x, dim, where=o.where, **initial)

    if op not in PAIRS:
        return part(op)
    first, second = map(part, PAIRS[op])
    return lambda o: (first(o), second(o))


def eager(case: Case, inputs: Sequence[Operands]) -> Contender:
    function = _in_torch(case)
    return (function, inputs) if function else None


def compiled(case: Case, inputs: Sequence[Operands]) -> Contender:
    torch.compiler.reset()
    return torch.compile(_in_torch(case), dynamic=False), inputs


def numpy(case: Case, inputs: Sequence[Operands]) -> Contender:
    function = _in_numpy(case, np)
    return (function, [as_numpy(o) for o in inputs]) if function else None


def cupy(case: Case, inputs: Sequence[Operands]) -> Contender:
    import cupy as cp

    function = _in_numpy(case, cp)
    return (function, [Operands(cp.from_dlpack(o.x)) for o in inputs]) if function else None


def jax(case: Case, inputs: Sequence[Operands]) -> Contender:
    import jax

    if not inputs[0].x.is_contiguous() or case.offset:  # It has no strided views.
        return None
    jax.config.update("jax_enable_x64", True)

    function = _in_numpy(case, jax.numpy)
    if case.op == "logsumexp":
        function = lambda o: jax.nn.logsumexp(o.x, case.axes)  # noqa: E731
    return jax.jit(function), [Operands(jax.numpy.from_dlpack(o.x)) for o in inputs]


def under_jit(case: Case, inputs: Sequence[Operands]) -> Contender:
    """No peer, but tenfold itself as XLA calls it."""
    contender = jax(case, inputs)
    return contender and (sys.modules["jax"].jit(case.ours()), contender[1])


def cub(case: Case, inputs: Sequence[Operands]) -> Contender:
    rank = len(case.shape)
    rows = math.prod(case.shape[: rank - len(case.axes)])
    trailing = (
        case.axes == tuple(range(rank - len(case.axes), rank)) and inputs[0].x.is_contiguous()
    )
    if (
        not trailing
        or (case.op, case.dtype) not in _CUB_KINDS
        or (case.op == "argmax" and rows > 1)
    ):
        return None
    kind = _CUB_KINDS.index((case.op, case.dtype))
    out, scratch = (
        torch.empty(size, dtype=torch.uint8, device="cuda") for size in (8 * rows + 16, 1 << 20)
    )
    sizes = ctypes.c_int64(rows), ctypes.c_int64(inputs[0].x.numel() // rows)

    def function(x: Any) -> None:
        if native("cuda").cub_reduce(
            kind,
            pointer(x),
            pointer(out),
            *sizes,
            pointer(scratch),
            ctypes.c_size_t(1 << 20),
            stream(),
        ):
            raise RuntimeError("CUB failed")

    return function, [o.x for o in inputs]


def cub_reproducible(case: Case, inputs: Sequence[Operands]) -> Contender:
    if len(case.shape) > 1 or case.dtype not in ("float32", "float64"):
        return None
    out, scratch = inputs[0].x.new_empty(1), torch.empty(1 << 22, dtype=torch.uint8, device="cuda")

    def function(x: Any) -> None:
        arguments = pointer(x), pointer(out), x.numel(), pointer(scratch), ctypes.c_size_t(1 << 22)
        if native("cuda").cub_reproducible_sum(x.itemsize, *arguments, stream()):
            raise RuntimeError("CUB failed")

    function(inputs[0].x)
    if not is_right(case, inputs[0], out[0]):
        raise RuntimeError("CUB's sum is wrong")
    return function, [o.x for o in inputs]


def fsum(case: Case, inputs: Sequence[Operands]) -> Contender:
    """Over a memoryview, which is the quickest way to feed it an array."""
    if len(case.shape) > 1 or case.dtype != "float64":
        return None
    return math.fsum, [memoryview(as_numpy(o).x) for o in inputs]


PEERS: dict[str, dict[str, Callable[[Case, Sequence[Operands]], Contender]]] = {
    "cuda": {"PyTorch": eager, "torch.compile": compiled, "CuPy": cupy, "JAX": jax, "CUB": cub},
    "cpu": {"NumPy": numpy, "PyTorch": eager, "JAX": jax},
}
#: Sums that are the same on every device, to compare exact mode with.
EXACT_PEERS = {"cuda": ("CUB gpu_to_gpu", cub_reproducible), "cpu": ("math.fsum", fsum)}
#: Those that run on PyTorch's current stream, and so can be captured in its graphs.
CAPTURABLE = ("PyTorch", "torch.compile", "CUB")


def serves(peer: str, case: Case) -> bool:
    """The suite has every peer, a draw has NumPy and PyTorch, and the sweep has none."""
    return peer in ("NumPy", "PyTorch") if case.group == "drawn" else case.group != "sweep"
