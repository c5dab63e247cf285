"""What is measured: the suite, the further cases and the sweep, and their data and references."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from timing import random_data

import tenfold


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

    @property
    def input_bytes(self) -> int:
        return int(math.prod(self.shape) * getattr(torch, self.dtype).itemsize)

    @property
    def function_name(self) -> str:
        return "vector_norm" if self.op == "norm2" else self.op

    @property
    def has_exact_mode(self) -> bool:
        """Whether it is one of the large float sums and means that exact mode is timed on."""
        large = self.group not in ("small", "sweep")
        return large and self.op in ("sum", "mean") and "float" in self.dtype

    def make_input(self, device: str) -> Any:
        span = (
            self.offset
            + 1
            + sum((n - 1) * s for n, s in zip(self.shape, self.strides, strict=True))
        )
        data = random_data(getattr(torch, self.dtype), span, device)
        if self.op == "prod":
            data.mul_(1e-4).exp_()
        return data.as_strided(self.shape, self.strides, self.offset)

    def ours(self, mode: str = "deterministic") -> Any:
        function = getattr(tenfold, self.function_name)
        axes = self.axes
        return lambda x: function(x, axes, mode=mode)

    def in_torch(self, x: Any) -> Any:
        if self.op in ("argmax", "prod"):
            return getattr(torch, self.op)(x, self.axes[0])
        if self.op == "var":
            return torch.var(x, self.axes, correction=0)
        if self.op == "norm2":
            return torch.linalg.vector_norm(x, dim=self.axes)
        return getattr(torch, {"max": "amax", "min": "amin"}.get(self.op, self.op))(x, self.axes)

    def in_numpy(self, xp: Any, x: Any) -> Any:
        """For NumPy, CuPy and jax.numpy."""
        if self.op == "norm2":
            return xp.linalg.norm(x, axis=self.axes[0])
        if self.op == "logsumexp":
            top = x.max(self.axes, keepdims=True)
            return xp.log(xp.exp(x - top).sum(self.axes)) + top.squeeze(self.axes)
        return getattr(xp, self.op)(x, axis=self.axes[0] if self.op == "argmax" else self.axes)

    def is_right(self, x: Any, result: Any) -> bool:
        """Compares with PyTorch in 64 bits, allowing the result's rounding and a pairwise error."""
        wide = x.to(torch.complex128 if x.is_complex() else torch.float64)
        want = self.in_torch(wide)
        if not (result.is_floating_point() or result.is_complex()):
            return bool(torch.equal(result.view(torch.int64), want.to(torch.int64)))
        epsilon = torch.finfo(result.dtype).eps
        count = x.numel() // result.numel()
        noise = (
            64 * min(epsilon, 2.0**-23) * (math.sqrt(count) if self.op in ("sum", "prod") else 1)
        )
        if epsilon < 2.0**-23:  # The reference is then no wider, and its own error is the larger.
            noise *= 16
        return bool(
            ((result.to(want.dtype) - want).abs() <= 2 * epsilon * want.abs() + noise).all()
        )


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


def as_numpy(x: Any) -> Any:
    if x.dtype == torch.bfloat16:
        import ml_dtypes

        return x.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return np.asarray(x)
