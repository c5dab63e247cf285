"""Dask arrays, reduced lazily as a tree of accumulators."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from tenfold._accumulator import Accumulator
from tenfold._fields import FieldArray
from tenfold._names import DOTS, OPS, TRAITS
from tenfold._request import Request, aligned_factors, as_tuple, check_broadcasts, sorted_axes

_FAN_IN = 8


def _start(
    settings: dict[str, Any], extras: list[str], offset: tuple[int, ...], *chunks: Any
) -> Accumulator:
    data = chunks[: len(chunks) - len(extras)]
    return Accumulator(**settings).update(
        data if len(data) == 2 else data[0],
        offset,
        **dict(zip(extras, chunks[len(data) :], strict=True)),
    )


def _merge(settings: dict[str, Any], *parts: Accumulator) -> Accumulator:
    return functools.reduce(Accumulator.merge, parts, Accumulator(**settings))


def _finish(which: int, keepdims: bool, accumulator: Accumulator) -> Any:
    return as_tuple(accumulator.result(keepdims=keepdims))[which]


def serves(request: Request) -> bool:
    plain = request.op in OPS and request.out is None and request.form is None
    return plain and not any(isinstance(array, FieldArray) for array in request.inputs)


def operands_of(request: Request) -> list[Any]:
    """The inputs, the mask and the weights, with one shape and one set of chunks."""
    arrays = [da.asarray(array) for array in request.operands]
    for array in arrays:
        if any(np.isnan(extent) for extent in array.shape):
            raise ValueError(
                f"a Dask array has shape {array.shape}; expected compute_chunk_sizes() first"
            )
    count = len(request.inputs)
    if request.op in DOTS and count == 2:
        arrays[:2] = aligned_factors(arrays[:2], request.axis, da.transpose)
    shape = np.broadcast_shapes(*(array.shape for array in arrays[:count]))
    for name, array in zip(request.extras, arrays[count:], strict=True):
        check_broadcasts(name, array.shape, shape)
    arrays = da.broadcast_arrays(*arrays)
    return [array.rechunk(arrays[0].chunks) for array in arrays]


def reduce(request: Request) -> Any:
    op, keepdims, masked = request.op, bool(request.keepdims), request.mask is not None
    if not serves(request):
        extra = op if op not in OPS else "a map or another form" if request.out is None else "out"
        raise TypeError(f"a Dask array is given with {extra}; expected a plain reduction")
    if masked and request.initial is None and "needs_initial" in TRAITS[op]:
        raise ValueError(
            f"{op} with where may be over no elements, and initial is None; "
            "expected a value for initial"
        )
    arrays = operands_of(request)
    shape = arrays[0].shape
    axes = sorted_axes(request.axis, len(shape))
    settings = request.settings | {"axis": tuple(axes), "extents": [shape[a] for a in axes]}

    # A run on one element refuses bad arguments now, and gives the results' types.
    start = functools.partial(_start, settings, list(request.extras))
    samples = [np.zeros([min(extent, 1) for extent in shape], array.dtype) for array in arrays]
    sample = start((0,) * len(axes), *samples).result(keepdims=keepdims)
    chunks = tuple(
        (1,) if a in axes else sizes
        for a, sizes in enumerate(arrays[0].chunks)
        if keepdims or a not in axes
    )
    return tree_of(start, settings, arrays, axes, chunks, sample, keepdims)


def tree_of(
    start: Callable[..., Accumulator],
    settings: dict[str, Any],
    arrays: list[Any],
    axes: list[int],
    chunks: tuple[tuple[int, ...], ...],
    sample: Any,
    keepdims: bool,
) -> Any:
    """Merges `start(offset, *blocks)` along `axes`, into results like `sample`, in `chunks`."""
    samples = as_tuple(sample)
    name = f"tenfold-{settings['op']}-{tokenize(start, axes, chunks, *arrays)}"
    starts = [[0, *itertools.accumulate(sizes)] for sizes in arrays[0].chunks]
    keeps_axes = len(chunks) == arrays[0].ndim
    levels: dict[tuple[int, ...], list[Any]] = {}
    graph: dict[Any, Any] = {}
    for block in np.ndindex(*arrays[0].numblocks):
        first = functools.partial(start, tuple(starts[a][block[a]] for a in axes))
        graph[f"{name}-state", *block] = (first, *((array.name, *block) for array in arrays))
        place = tuple(
            0 if a in axes else i for a, i in enumerate(block) if keeps_axes or a not in axes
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

    results = tuple(
        da.Array(
            HighLevelGraph.from_collections(f"{name}-{which}", graph, dependencies=arrays),
            f"{name}-{which}",
            chunks,
            dtype=example.dtype,
        )
        for which, example in enumerate(samples)
    )
    return results if len(results) > 1 else results[0]
