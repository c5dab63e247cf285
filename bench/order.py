"""Top-k, medians and scans, on random data and on data whose order could slow selection."""

import ctypes
import dataclasses
import json
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from cases import results
from groups import Contender
from layers import ceiling_of
from plans import warm
from sections import Row
from timing import Function, graph_seconds, native, pointer, random_data, seconds, stream

import tenfold

LAWS = ["constant", "ascending", "few-valued"]


@dataclasses.dataclass(frozen=True)
class Ordered:
    name: str
    op: str
    dtype: str
    shape: Sequence[int]
    axis: int
    k: int = 0
    small: bool = False
    law: str = "random"

    @property
    def group(self) -> str:
        return "decoding" if self.small else "order" if self.law == "random" else "ordered data"

    def operand(self, device: str) -> Any:
        dtype = getattr(torch, self.dtype)
        x = random_data(dtype, math.prod(self.shape), device).view(*self.shape)
        if self.law == "ascending":
            steps = torch.linspace(-3, 3, self.shape[self.axis], dtype=torch.float64, device=device)
            x.movedim(self.axis, -1).copy_(steps)
        return x.fill_(1.7) if self.law == "constant" else x.round_() if "few" in self.law else x

    def ours(self) -> Function:
        if self.op == "top_k":
            return lambda x: tenfold.top_k(x, self.k, self.axis)
        return lambda x: getattr(tenfold, self.op)(x, self.axis)

    def in_torch(self) -> Function:
        """Every median is of an odd count, so PyTorch's is the same."""
        if self.op == "top_k":
            return lambda x: torch.topk(x, self.k, self.axis)
        if self.op == "median":
            return torch.median if len(self.shape) == 1 else lambda x: x.median(self.axis).values
        return lambda x: torch.cumsum(x, self.axis)


def _compiled(case: Ordered, inputs: Sequence[Any]) -> Contender:
    torch.compiler.reset()
    return torch.compile(case.in_torch(), dynamic=False), inputs


def _jax(case: Ordered, inputs: Sequence[Any]) -> Contender:
    import jax

    def function(x: Any) -> Any:
        if case.op == "top_k":
            return jax.lax.top_k(x, case.k)
        return getattr(jax.numpy, case.op)(x, axis=case.axis)

    compiled = jax.jit(function)
    return lambda x: results(compiled(x))[0], [jax.numpy.from_dlpack(x) for x in inputs]


def _cub(case: Ordered, inputs: Sequence[Any]) -> Contender:
    """Its top-k is unsorted, and takes any of the ties."""
    if len(case.shape) != 1 or case.op == "median" or case.dtype != "float32":
        return None
    out, scratch = torch.empty_like(inputs[0]), torch.empty_like(inputs[0])
    run = native("cuda").cub_top_k if case.op == "top_k" else native("cuda").cub_scan

    def function(x: Any) -> None:
        sizes = map(ctypes.c_int64, (len(x), case.k))
        room = pointer(scratch), ctypes.c_size_t(scratch.nbytes)
        assert run(pointer(x), pointer(out), *sizes, *room, stream()) == 0

    return function, inputs


def _numpy(case: Ordered, inputs: Sequence[Any]) -> Contender:
    def top_k(x: Any) -> Any:
        indices = np.argpartition(x, -case.k)[..., -case.k :]
        values = np.take_along_axis(x, indices, -1)
        order = np.argsort(values)[..., ::-1]
        return np.take_along_axis(values, order, -1), np.take_along_axis(indices, order, -1)

    if case.dtype != "float32":
        return None
    function = top_k if case.op == "top_k" else lambda x: getattr(np, case.op)(x, axis=case.axis)
    return function, [x.numpy() for x in inputs]


PEERS: dict[str, Callable[[Ordered, Sequence[Any]], Contender]] = {
    "PyTorch": lambda case, inputs: (case.in_torch(), inputs),
    "torch.compile": _compiled,
    "JAX": _jax,
    "CUB": _cub,
    "NumPy": _numpy,
}


def is_right(case: Ordered, x: Any, parts: Sequence[Any]) -> bool:
    if case.op == "median":
        return bool(torch.equal(parts[0], case.in_torch()(x)))
    if case.op == "cumulative_sum":
        want = x.cumsum(case.axis, dtype=torch.float64)
        return bool((parts[0] - want).abs().max() <= 1e-6 * want.abs().max())
    values, indices = parts
    if not torch.equal(values, case.in_torch()(x).values) or indices.min() < 0:
        return False
    # Ties come in the order of their indices, and none that was left out comes before the last.
    rises = (indices.diff() > 0) | (values[..., 1:] != values[..., :-1])
    places = torch.arange(x.shape[-1], device=x.device)
    early = (x == values[..., -1:]) & (places <= indices[..., -1:])
    return bool(
        torch.equal(early.sum(-1), (values == values[..., -1:]).sum(-1))
        and rises.all()
        and indices.max() < x.shape[-1]
        and torch.equal(x.gather(-1, indices), values)
    )


def measure(case: Ordered, device: str, peers: Sequence[str]) -> Row:
    """Data that is not random has no peers."""
    inputs, ours = [case.operand(device) for _ in range(2)], case.ours()
    parts = results(ours(inputs[0]))
    row: Row = {"name": case.name, "group": case.group, "bytes": inputs[0].nbytes, "peers": {}}
    if not is_right(case, inputs[0], parts):
        return row | {"tenfold": None}
    # Results are then NumPy's, whose large arrays have huge pages.
    plain = device == "cpu" and case.dtype == "float32"
    row["tenfold"] = seconds(ours, [x.numpy() for x in inputs] if plain else inputs, device)
    graphs = case.small and device == "cuda"
    if graphs:
        row["graph"] = {"tenfold": graph_seconds(ours, inputs)}
    for name in peers if case.law == "random" else ():
        if name in PEERS and (contender := PEERS[name](case, inputs)):
            budget = 0.1 if (device, name) == ("cuda", "JAX") else 0.02
            row["peers"][name] = seconds(
                *contender, device, budget, name in ("JAX", "torch.compile")
            )
            if graphs and name != "JAX":
                row["graph"][name] = graph_seconds(*contender)
    ceiling = ceiling_of(row["bytes"], sum(part.nbytes for part in parts), device)
    return row | {"ceiling": min([ceiling, *row["peers"].values()])}


def _call_once(case: Ordered) -> None:
    case.ours()(case.operand("cuda"))


def precompile(chosen: Sequence[Ordered], variants: Sequence[str] = ("-",)) -> None:
    warm(_call_once, [case for case in chosen if case.law == "random"], variants, 6)


def select(names: str) -> list[Ordered]:
    cases = [
        Ordered(**entry) for entry in json.loads(Path(__file__).with_suffix(".json").read_text())
    ]
    cases += [
        dataclasses.replace(case, name=f"{case.name} {law}", law=law)
        for law in LAWS
        for case in cases
        if not case.small
    ]
    return [case for case in cases if re.search(names, case.name)]
