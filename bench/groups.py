"""Segments, keys and many arrays."""

import ctypes
import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from layers import ceiling_of
from plans import warm
from sections import Row
from timing import Function, graph_seconds, native, pointer, random_data, seconds, stream

import tenfold

#: A function and its two inputs, or None where the peer has no such function.
Contender = tuple[Function, Sequence[Any]] | None


@dataclass(frozen=True)
class Grouped:
    name: str
    #: segment, key or many.
    way: str
    op: str
    dtype: str
    shape: Sequence[int]
    size: int
    #: uniform; or zipf, where the shares fall as 1, 1/2, 1/3 and so on, in shuffled order.
    law: str

    def keys(self, device: str) -> Any:
        if self.law == "uniform":
            return torch.randint(self.size, self.shape[:1], device=device)
        reached = (1 / torch.arange(1, self.size + 1, dtype=torch.float64, device=device)).cumsum(0)
        draws = torch.rand(self.shape[0], dtype=torch.float64, device=device) * reached[-1]
        return torch.randperm(self.size, device=device)[torch.searchsorted(reached, draws)]

    def operands(self, device: str) -> list[Any]:
        """The array and its keys or offsets; or all the arrays, each in memory of its own."""
        x = random_data(getattr(torch, self.dtype), math.prod(self.shape), device).view(*self.shape)
        if self.way == "key":
            return [x, self.keys(device)]
        counts = torch.bincount(self.keys(device), minlength=self.size)
        if self.way == "many":
            return [part.clone() for part in x.split(counts.tolist())]
        return [x, torch.cat([counts.new_zeros(1), counts.cumsum(0)])]

    def ours(self) -> Function:
        if self.way == "many":
            return lambda arrays: tenfold.reduce_many(arrays, self.op)
        if self.way == "key":
            return lambda a: tenfold.reduce_by_key(a[0], a[1], self.op, size=self.size)
        return lambda a: tenfold.reduce_segments(a[0], a[1], self.op)

    def in_torch(self) -> Function:
        if self.way == "many":
            return lambda arrays: torch.stack(torch._foreach_norm(arrays))
        if self.way == "key":
            return lambda a: a[0].new_zeros(self.size, *self.shape[1:]).index_add_(0, a[1], a[0])
        return lambda a: torch.segment_reduce(a[0], self.op, offsets=a[1], unsafe=True)


def _repeatable(case: Grouped, inputs: Sequence[Any]) -> Contender:
    def function(operands: Any) -> Any:
        torch.use_deterministic_algorithms(True)
        try:
            return case.in_torch()(operands)
        finally:
            torch.use_deterministic_algorithms(False)

    return (function, inputs) if case.way == "key" and inputs[0][0].is_cuda else None


def _compiled(case: Grouped, inputs: Sequence[Any]) -> Contender:
    torch.compiler.reset()
    return (torch.compile(case.in_torch(), dynamic=False), inputs) if case.way == "key" else None


def _jax(case: Grouped, inputs: Sequence[Any]) -> Contender:
    import jax

    if case.way == "many":
        return None
    jax.config.update("jax_enable_x64", True)
    reduce, by_segment = getattr(jax.ops, f"segment_{case.op}"), case.way == "segment"
    keyed = [(x, torch.repeat_interleave(i.diff()) if by_segment else i) for x, i in inputs]
    function = jax.jit(lambda a: reduce(*a, case.size, indices_are_sorted=by_segment))
    return function, [[jax.numpy.from_dlpack(a) for a in operands] for operands in keyed]


def _cub(case: Grouped, inputs: Sequence[Any]) -> Contender:
    if (case.way, case.op, case.dtype, len(case.shape)) != ("segment", "sum", "float32", 1):
        return None
    out, scratch = torch.empty(case.size, device="cuda"), torch.empty(1 << 20, device="cuda")

    def function(a: Any) -> None:
        arrays = map(pointer, (a[0], out, a[1]))
        rest = (
            ctypes.c_int64(case.size),
            pointer(scratch),
            ctypes.c_size_t(scratch.nbytes),
            stream(),
        )
        assert native("cuda").cub_segment_sum(*arrays, *rest) == 0

    return function, inputs


def _numpy(case: Grouped, inputs: Sequence[Any]) -> Contender:
    if case.dtype != "float32" or case.way == "many" or (case.way == "key" and len(case.shape) > 1):
        return None
    arrays = [[a.numpy() for a in operands] for operands in inputs]
    if case.way == "key":
        return lambda a: np.bincount(a[1], a[0], case.size), arrays
    ufunc = np.add if case.op == "sum" else np.maximum
    return lambda a: ufunc.reduceat(a[0], a[1][:-1].clip(max=len(a[0]) - 1)), arrays


#: By the name that chooses them, with the name that they are shown by.
PEERS: list[tuple[str, str, Callable[[Grouped, Sequence[Any]], Contender]]] = [
    ("PyTorch", "PyTorch", lambda case, inputs: (case.in_torch(), inputs)),
    ("PyTorch", "PyTorch, repeatable", _repeatable),
    ("torch.compile", "torch.compile", _compiled),
    ("JAX", "JAX", _jax),
    ("CUB", "CUB", _cub),
    ("NumPy", "NumPy", _numpy),
]


def is_right(case: Grouped, operands: Sequence[Any], result: Any) -> bool:
    wide = [x.to(torch.float64, copy=True) if x.is_floating_point() else x for x in operands]
    want = case.in_torch()(wide)
    # A sum's rounding errors go with the root of its terms' squares, however much they cancel.
    size = case.in_torch()([x.square_() if x.is_floating_point() else x for x in wide]).sqrt()
    bound = torch.finfo(result.dtype).eps * want.abs() + 32 * 2.0**-23 * size
    return bool((((result - want).abs() <= bound) | (result == want)).all())


def measure(case: Grouped, device: str, peers: Sequence[str]) -> Iterator[Row]:
    """For keys, a second row has their groups made beforehand."""
    inputs, ours = [case.operands(device) for _ in range(2)], case.ours()
    result, read = ours(inputs[0]), sum(x.nbytes for x in inputs[0])
    row: Row = {"name": case.name, "group": "groups", "bytes": read, "peers": {}}
    if not is_right(case, inputs[0], result):
        yield row | {"tenfold": None}
        return
    row["tenfold"] = seconds(ours, inputs, device)
    if (case.way, device) == ("many", "cuda"):
        row["graph"] = {"tenfold": graph_seconds(ours, inputs)}
    for chosen_by, name, peer in PEERS:
        if chosen_by in peers and (contender := peer(case, inputs)):
            budget = 0.1 if (device, name) == ("cuda", "JAX") else 0.02
            row["peers"][name] = seconds(*contender, device, budget, name != "NumPy")
    row["ceiling"] = min([ceiling_of(read, result.nbytes, device), *row["peers"].values()])
    yield row
    if case.way == "key":
        ready = [(x, tenfold.Groups(keys, case.size)) for x, keys in inputs]
        time = seconds(ours, ready, device)
        yield row | {
            "name": f"{case.name} ready",
            "group": "ready groups",
            "tenfold": time,
            "peers": {},
        }


def _call_once(case: Grouped) -> None:
    case.ours()(case.operands("cuda"))


def precompile(chosen: Sequence[Grouped], variants: Sequence[str] = ("-",)) -> None:
    warm(_call_once, chosen, variants, 6)


def select(names: str) -> list[Grouped]:
    entries = json.loads(Path(__file__).with_name("groups.json").read_text())
    return [Grouped(**entry) for entry in entries if re.search(names, entry["name"])]
