"""The other libraries. Each gives a function and its two inputs, or None where it cannot serve."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from cases import Case, as_numpy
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


def eager(case: Case, inputs: Sequence[Any]) -> Contender:
    return case.in_torch, inputs


def compiled(case: Case, inputs: Sequence[Any]) -> Contender:
    torch.compiler.reset()
    return torch.compile(lambda x: case.in_torch(x), dynamic=False), inputs


def numpy(case: Case, inputs: Sequence[Any]) -> Contender:
    return (lambda x: case.in_numpy(np, x)), [as_numpy(x) for x in inputs]


def cupy(case: Case, inputs: Sequence[Any]) -> Contender:
    import cupy as cp

    return (lambda x: case.in_numpy(cp, x)), [cp.from_dlpack(x) for x in inputs]


def jax(case: Case, inputs: Sequence[Any]) -> Contender:
    import jax

    if not inputs[0].is_contiguous() or case.offset:  # It has no strided views.
        return None
    jax.config.update("jax_enable_x64", True)

    def function(x: Any) -> Any:
        return (
            jax.nn.logsumexp(x, case.axes)
            if case.op == "logsumexp"
            else case.in_numpy(jax.numpy, x)
        )

    return jax.jit(function), [jax.numpy.from_dlpack(x) for x in inputs]


def cub(case: Case, inputs: Sequence[Any]) -> Contender:
    rank = len(case.shape)
    rows = math.prod(case.shape[: rank - len(case.axes)])
    trailing = case.axes == tuple(range(rank - len(case.axes), rank)) and inputs[0].is_contiguous()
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
    sizes = ctypes.c_int64(rows), ctypes.c_int64(inputs[0].numel() // rows)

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

    return function, inputs


def cub_reproducible(case: Case, inputs: Sequence[Any]) -> Contender:
    if len(case.shape) > 1 or case.dtype not in ("float32", "float64"):
        return None
    out, scratch = inputs[0].new_empty(1), torch.empty(1 << 22, dtype=torch.uint8, device="cuda")

    def function(x: Any) -> None:
        arguments = pointer(x), pointer(out), x.numel(), pointer(scratch), ctypes.c_size_t(1 << 22)
        if native("cuda").cub_reproducible_sum(x.itemsize, *arguments, stream()):
            raise RuntimeError("CUB failed")

    function(inputs[0])
    if not case.is_right(inputs[0], out[0]):
        raise RuntimeError("CUB's sum is wrong")
    return function, inputs


def fsum(case: Case, inputs: Sequence[Any]) -> Contender:
    """Over a memoryview, which is the quickest way to feed it an array."""
    if len(case.shape) > 1 or case.dtype != "float64":
        return None
    return math.fsum, [memoryview(as_numpy(x)) for x in inputs]


PEERS: dict[str, dict[str, Callable[[Case, Sequence[Any]], Contender]]] = {
    "cuda": {"PyTorch": eager, "torch.compile": compiled, "CuPy": cupy, "JAX": jax, "CUB": cub},
    "cpu": {"NumPy": numpy, "PyTorch": eager, "JAX": jax},
}
#: Sums that are the same on every device, to compare exact mode with.
EXACT_PEERS = {"cuda": ("CUB gpu_to_gpu", cub_reproducible), "cpu": ("math.fsum", fsum)}
#: Those that run on PyTorch's current stream, and so can be captured in its graphs.
CAPTURABLE = ("PyTorch", "torch.compile", "CUB")
