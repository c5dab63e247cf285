"""Means with weights that broadcast, beside the same means without them."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from cases import Case, suite
from timing import seconds

import tenfold


def select(pattern: str) -> list[Case]:
    """The suite's large float sums and means, all as means."""
    cases = [
        case
        for case in suite()
        if case.has_exact_mode and case.op in ("sum", "mean") and case.group != "small"
    ]
    return [replace(case, op="mean") for case in cases if re.search(pattern, case.name)]


def weights_of(case: Case, device: str) -> Iterator[tuple[str, Any]]:
    """One set for each reduced axis, along which it varies, unless that makes it large."""
    for axis in case.axes:
        if 64 * case.shape[axis] <= math.prod(case.shape):
            shape = [n if a == axis else 1 for a, n in enumerate(case.shape)]
            dtype = getattr(torch, case.dtype)
            yield f"{case.name} along {axis}", torch.rand(shape, dtype=dtype, device=device) + 0.5


def measure(case: Case, device: str) -> Iterator[dict[str, Any]]:
    """The unweighted mean stands as the ceiling."""
    inputs = [case.make_operands(device).x for _ in range(2)]
    plain = partial(tenfold.mean, axis=case.axes)
    for name, weights in weights_of(case, device):
        weighted = partial(plain, weights=weights)
        got: torch.Tensor = weighted(inputs[0])
        wide = weights.double().expand(case.shape)
        want = (inputs[0].double() * wide).sum(case.axes) / wide.sum(case.axes)
        is_right = torch.allclose(got.double(), want, 2 * torch.finfo(got.dtype).eps, 1e-7)
        del wide, want
        yield {
            "name": name,
            "group": "weights",
            "bytes": case.input_bytes,
            "peers": {},
            "tenfold": seconds(weighted, inputs, device, 0.02, True) if is_right else None,
            "ceiling": seconds(plain, inputs, device, 0.02, True),
        }
