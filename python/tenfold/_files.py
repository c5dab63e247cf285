"""Reducing a .npy file in bounded memory, and writing results without risk to an older file."""

import contextlib
import itertools
import math
import mmap
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np
from tqdm import tqdm

from tenfold._accumulator import Accumulator
from tenfold._forms import reduce
from tenfold._request import as_tuple, sorted_axes

CHUNK_BYTES = 64 << 20
#: Each has a state while its chunks are read, of up to 1,104 bytes in exact mode.
_CHUNK_OUTPUTS = 1 << 16


def open_array(path: Path) -> Any:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except OSError:
        raise
    except Exception as error:  # NumPy passes on whatever Python's parser makes of a header.
        raise ValueError(f"{path} is not a .npy file of numbers: {error}") from error


def chunk_shape(x: Any, axes: Sequence[int], elements: int, outputs: int = 1) -> list[int]:
    """As much as fits, from the axis that is innermost in the file outward.

    It has at most so many `elements`, and at most so many `outputs` along the other axes.
    """
    shape = [1] * x.ndim
    for axis in sorted(range(x.ndim), key=lambda a: x.strides[a]):
        shape[axis] = max(1, min(x.shape[axis], elements, elements if axis in axes else outputs))
        elements //= shape[axis]
        outputs //= 1 if axis in axes else shape[axis]
    return shape


def cuts(x: Any, chunk: Sequence[int], axes: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """Indices that cut `axes` into chunks, and leave the other axes whole."""
    return itertools.product(
        *(
            [slice(i, i + step) for i in range(0, n, step)] if a in axes else [slice(0, None)]
            for a, (n, step) in enumerate(zip(x.shape, chunk, strict=True))
        )
    )


@contextlib.contextmanager
def progress(x: Any, total: int | None) -> Iterator[Callable[[Any], None]]:
    """Gives a function to call with each part that has been read, which lets go of its pages."""
    with tqdm(total=total, unit="B", unit_scale=True, delay=1, disable=None, leave=False) as bar:

        def drop(part: Any) -> None:
            x.base.madvise(mmap.MADV_DONTNEED)
            bar.update(part.nbytes)

        yield drop


def reduce_file(x: Any, op: str, axis: tuple[int, ...] | None, **keywords: Any) -> tuple[Any, ...]:
    """Goes through a memory map a chunk at a time. Returns each of the operation's results."""
    axes = sorted_axes(axis, x.ndim)
    if x.nbytes <= CHUNK_BYTES:
        return as_tuple(reduce(x, op, axes, **keywords))
    kept = [a for a in range(x.ndim) if a not in axes]
    chunk = chunk_shape(x, axes, CHUNK_BYTES // x.itemsize, _CHUNK_OUTPUTS)
    extents = [x.shape[a] for a in axes]
    results: list[Any] = []
    with progress(x, x.nbytes) as drop:
        for outer in cuts(x, chunk, kept):
            if math.prod(chunk[a] for a in axes) == math.prod(extents):
                parts = as_tuple(reduce(x[outer], op, axes, **keywords))
                drop(x[outer])
            else:
                total = Accumulator(op, axes, extents=extents, **keywords)
                for inner in cuts(x, chunk, axes):
                    total.update(x[outer][inner], [inner[a].start for a in axes])
                    drop(x[outer][inner])
                parts = as_tuple(total.result())
            results = results or [np.empty([x.shape[a] for a in kept], p.dtype) for p in parts]
            for result, part in zip(results, parts, strict=True):
                result[tuple(outer[a] for a in kept)] = part
    return tuple(result[()] for result in results)


def _write(file: BinaryIO, results: Sequence[Any]) -> None:
    if len(results) > 1:
        np.savez(file, *results)
    else:  # Given a real file, NumPy writes through C's buffers and loses their errors.
        np.save(SimpleNamespace(write=file.write), results[0])
    file.flush()


def save(name: str, results: Sequence[Any]) -> None:
    """Replaces a file only once the whole of the new one is on disk. "-" is standard output."""
    if name == "-":
        return _write(sys.stdout.buffer, results)
    if Path(name).exists() and not Path(name).is_file():  # A pipe or a device.
        with open(name, "wb") as file:
            return _write(file, results)
    path = Path(name).resolve()
    if path.exists() and not os.access(path, os.W_OK):
        raise ValueError(f"-o is {name}, which is read-only; expected a writable file")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".tenfold-") as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as file:
            _write(file, results)
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
