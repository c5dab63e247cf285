"""What is measured: a case, its data and its call; the suite and the sweep."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from timing import Function, random_data, random_mask

import tenfold


class Operands(NamedTuple):
    x: Any
    y: Any = None
    where: Any = None


@dataclass(frozen=True)
class Case:
    name: str
    group: str
    op: str
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    axes: tuple[int, ...]
    #: Or where, where_broadcast, skip_nan or exact.
    option: str = "none"
    ord: float = 2

    @property
    def length(self) -> int:
        """The number of elements behind each output."""
        return math.prod(self.shape[axis] for axis in self.axes)

    @property
    def input_bytes(self) -> int:
        data = math.prod(self.shape) * int(getattr(torch, self.dtype).itemsize)
        mask = math.prod(n for n, s in zip(self.shape, self.mask_strides, strict=False) if s)
        return data * (2 if self.op == "vecdot" else 1) + (mask if self.mask_strides else 0)

    @property
    def mask_strides(self) -> tuple[int, ...]:
        """The input's. A broadcast mask lacks the axis that is innermost in memory."""
        if self.option == "where_broadcast":
            inner, outer, *_ = sorted(self.strides)
            return tuple(0 if stride == inner else stride // outer for stride in self.strides)
        return self.strides if self.option == "where" else ()

    @property
    def initial(self) -> int | None:
        """Masked extremes need one."""
        return 1 if self.mask_strides and self.op in ("min", "max", "minmax") else None

    @property
    def keywords(self) -> dict[str, Any]:
        keywords: dict[str, Any] = {
            "mode": "exact" if self.option == "exact" else None,
            "skip_nan": True if self.option == "skip_nan" else None,
            "ord": self.ord if self.op == "vector_norm" else None,
            "initial": self.initial,
        }
        return {name: value for name, value in keywords.items() if value is not None}

    @property
    def has_exact_mode(self) -> bool:
        """Whether it is one of the float reductions that exact mode is timed on."""
        plain = self.group != "sweep" and self.option == "none"
        rounds = self.op in ("sum", "mean", "var", "std", "var_mean", "vector_norm")
        return plain and rounds and self.ord in (1, 2) and "float" in self.dtype

    def exactly(self) -> "Case":
        return replace(self, option="exact")

    def _span(self, strides: tuple[int, ...]) -> int:
        return 1 + sum((n - 1) * s for n, s in zip(self.shape, strides, strict=True))

    def _data(self, device: str) -> Any:
        """Random, and such that the result still depends on it."""
        dtype, span = getattr(torch, self.dtype), self.offset + self._span(self.strides)
        if self.op == "any":  # NumPy would stop at the first true, so a CPU's data has none.
            data = random_mask((device != "cpu") * 0.5 / self.length, span, device).to(dtype)
        else:
            data = random_data(dtype, span, device)
        if self.op == "prod":
            data = data | 1 if "int" in self.dtype else data.mul_(self.length**-0.5).exp_()
        if self.option == "skip_nan":
            data[::101] = math.nan
        return data.as_strided(self.shape, self.strides, self.offset)

    def make_operands(self, device: str) -> Operands:
        where = None
        if strides := self.mask_strides:
            offset = self.offset if self.option == "where" else 0
            flags = random_mask(0.9, offset + self._span(strides), device)
            where = flags.as_strided(self.shape, strides, offset)
        y = self._data(device) if self.op == "vecdot" else None
        return Operands(self._data(device), y, where)

    def ours(self) -> Function:
        function, axes, keywords = getattr(tenfold, self.op), self.axes, self.keywords
        if self.op == "vecdot":
            return lambda o: function(o.x, o.y, axes[0], where=o.where, **keywords)
        if self.mask_strides or keywords:
            return lambda o: function(o.x, axes, where=o.where, **keywords)
        return lambda o: function(o.x, axes)


def results(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def suite() -> list[Case]:
    entries = json.loads(Path(__file__).with_name("suite.json").read_text())
    for entry in entries:
        entry.update({key: tuple(entry[key]) for key in ("shape", "strides", "axes")})
    return [Case(**entry) for entry in entries]


def sweep() -> Iterator[Case]:
    """256 MiB as [outer, length, inner]. Where a size is odd, so is the starting element."""
    for dtype in ("float32", "bfloat16", "uint8"):
        total = 2**28 // getattr(torch, dtype).itemsize
        for inner in (1, 2, 3, 8, 17, 64, 255, 1024, 4097, 65536):
            for length in (2, 3, 8, 17, 64, 129, 512, 1001, 8192, 100003, 0):
                if length * inner <= total:
                    run = length or total // inner
                    shape = (total // (run * inner), run, inner)
                    yield Case(
                        f"{dtype} {length or 'whole'} x {inner}",
                        "sweep",
                        "sum",
                        dtype,
                        shape,
                        (run * inner, inner, 1),
                        int(length % 2 == 1 or (inner > 1 and inner % 2 == 1)),
                        (1,),
                    )


def as_numpy(operands: Operands) -> Operands:
    def view(x: Any) -> Any:
        if x.dtype in (torch.bfloat16, torch.float8_e4m3fn):
            import ml_dtypes

            words = x.view(torch.int16 if x.itemsize == 2 else torch.int8)
            return words.numpy().view(getattr(ml_dtypes, str(x.dtype).removeprefix("torch.")))
        return np.asarray(x)

    return Operands(*(None if x is None else view(x) for x in operands))
