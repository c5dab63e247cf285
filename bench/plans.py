"""Plans cases for an H100 without their data, so that all cores can compile ahead of a run."""

import importlib
import multiprocessing
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from cases import Case

from tenfold import _core, _plans

importlib.import_module("ml_dtypes")  # Teaches NumPy the narrow floats' names.

#: In the order of `Knob` in src/cuda/tuning.hpp.
KNOBS = [
    "block_bytes",
    "min_blocks",
    "column_bytes",
    "tile_bytes",
    "row_batch",
    "blocks_per_sm",
    "round_bytes",
    "piece_bytes",
    "lead_bytes",
    "fused_bytes",
    "apply_bytes",
    "unit_bytes",
    "unit_rows",
    "own_bytes",
]
FAMILIES = ["", "rows", "columns", "tiles", "general"]


def choose(variant: str) -> None:
    """Takes a variant like `block_bytes=262144,family=tiles`; `-` is the tuning table as it is."""
    given = dict(pair.split("=") for pair in variant.split(",") if pair != "-")
    family = FAMILIES.index(given.pop("family", ""))
    if unknown := given.keys() - KNOBS:
        raise SystemExit(f"{unknown} is unknown; expected family or some of {KNOBS}")
    _core.override(family, knobs=[int(given.get(name, 0)) for name in KNOBS])


def _hollow(name: str, shape: tuple[int, ...], strides: tuple[int, ...], offset: int = 0) -> Any:
    """It starts as a GPU's allocation would, since alignment chooses among kernels."""
    dtype, memory = np.dtype(name), np.empty(512, np.uint8)
    first = (offset * dtype.itemsize - memory.ctypes.data) % 256
    words = memory[first : first + dtype.itemsize].view(f"V{dtype.itemsize}")
    in_bytes = [stride * dtype.itemsize for stride in strides]
    return np.lib.stride_tricks.as_strided(words, shape, in_bytes).view(dtype)


def plan(case: Case, architecture: str | None = "sm_90") -> _core.Plan:
    """With no `architecture`, it is the CPU's plan."""
    x = _hollow(case.dtype, case.shape, case.strides, case.offset)
    mask = _hollow("bool", case.shape, case.mask_strides) if case.mask_strides else None
    inputs = (x, x) if case.op == "vecdot" else x
    return _plans.plan(inputs, case.op, case.axes, architecture, where=mask, **case.keywords)


def _source(case: Case, variant: str) -> bytes:
    choose(variant)
    return plan(case).compile(0)


def _precompile(case: Case, variant: str) -> None:
    choose(variant)
    plan(case).precompile(_core.cache_folder())


def precompile(cases: Iterable[Case], variants: Sequence[str] = ("-",)) -> None:
    """Call it before CUDA starts: it forks."""
    jobs = {_source(case, variant): (case, variant) for case in cases for variant in variants}
    with multiprocessing.Pool() as pool:
        pool.starmap(_precompile, jobs.values(), 1)


def _run(call: Callable[[Any], object], case: Any, variant: str) -> None:
    choose(variant)
    call(case)
    torch.cuda.synchronize()


def warm(
    call: Callable[[Any], object], cases: Iterable[Any], variants: Sequence[str], most: int
) -> None:
    """As `precompile`, by running cases that need their data, in up to `most` processes."""
    with multiprocessing.Pool(min(multiprocessing.cpu_count(), most)) as pool:
        pool.starmap(_run, [(call, case, variant) for case in cases for variant in variants], 1)
