"""Dask arrays, reduced lazily as a tree of accumulators."""

import functools
import itertools
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from numpy.lib.array_utils import normalize_axis_tuple

from tenfold._accumulator import Accumulator
from tenfold._call import Axis, Extras

_FAN_IN = 8


def _start(
    settings: dict[str, Any], offset: tuple[int, ...], masked: bool, *chunks: Any
) -> Accumulator:
    data = chunks[:-1] if masked else chunks
    return Accumulator(**settings).update(
        data if len(data) == 2 else data[0], offset, where=chunks[-1] if masked else None
    )


def _merge(settings: dict[str, Any], *parts: Accumulator) -> Accumulator:
    return functools.reduce(Accumulator.merge, parts, Accumulator(**settings))


def _finish(which: int, keepdims: bool, accumulator: Accumulator) -> Any:
    result = accumulator.result(keepdims=keepdims)
    return result[which] if isinstance(result, tuple) else result


def reduce_lazily(
    op: str,
    inputs: tuple[Any, ...],
    axis: Axis,
    keepdims: bool,
    out: Any,
    where: Any,
    extras: Extras,
    **keywords: Any,
) -> Any:
    unsupported = {*(extras or ())} - {"correction", "ord"} | (
        {"out"} if out is not None else set()
    )
    if unsupported:
        raise TypeError(
            f"a Dask array is given with {', '.join(sorted(unsupported))}; "
            "expected a plain reduction"
        )
    masked = where is not None
    arrays = da.broadcast_arrays(
        *(da.asarray(array) for array in (*inputs, *([where] if masked else [])))
    )
    shape, chunks = arrays[0].shape, arrays[0].chunks
    if any(np.isnan(extent) for extent in shape):
        raise ValueError(f"the Dask array has shape {shape}; expected compute_chunk_sizes() first")
    arrays = [array.rechunk(chunks) for array in arrays]
    axes = sorted(
        normalize_axis_tuple(tuple(range(len(shape))) if axis is None else axis, len(shape))
    )
    settings = {
        "op": op,
        "axis": tuple(axes),
        "extents": [shape[a] for a in axes],
        **keywords,
        **(extras or {}),
    }

    # A run on one element refuses bad arguments now, and gives the results' types.
    samples = [np.zeros([min(extent, 1) for extent in shape], array.dtype) for array in arrays]
    sample = _start(settings, (0,) * len(axes), masked, *samples).result(keepdims=keepdims)
    samples = list(sample) if isinstance(sample, tuple) else [sample]

    name = f"tenfold-{op}-{tokenize(settings, keepdims, *arrays)}"
    starts = [[0, *itertools.accumulate(sizes)] for sizes in chunks]
    levels: dict[tuple[int, ...], list[Any]] = {}
    graph: dict[Any, Any] = {}
    for block in np.ndindex(*arrays[0].numblocks):
        start = functools.partial(
            _start, settings, tuple(starts[a][block[a]] for a in axes), masked
        )
        graph[f"{name}-state", *block] = (start, *((array.name, *block) for array in arrays))
        place = tuple(
            0 if a in axes else i for a, i in enumerate(block) if keepdims or a not in axes
        )
        levels.setdefault(place, []).append((f"{name}-state", *block))
    for place, keys in levels.items():
        pending = keys
        while len(pending) > 1:
            groups = [pending[i : i + _FAN_IN] for i in range(0, len(pending), _FAN_IN)]
            pending = [(f"{name}-merge", len(graph) + i) for i in range(len(groups))]
            graph |= {
                key: (functools.partial(_merge, settings), *group)
                for key, group in zip(pending, groups, strict=True)
            }
        for which in range(len(samples)):
            graph[f"{name}-{which}", *place] = (
                functools.partial(_finish, which, keepdims),
                pending[0],
            )

    kept = tuple(
        (1,) if a in axes else sizes for a, sizes in enumerate(chunks) if keepdims or a not in axes
    )
    results = tuple(
        da.Array(
            HighLevelGraph.from_collections(f"{name}-{which}", graph, dependencies=arrays),
            f"{name}-{which}",
            kept,
            dtype=example.dtype,
        )
        for which, example in enumerate(samples)
    )
    return results if len(results) > 1 else results[0]
