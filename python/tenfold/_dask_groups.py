"""Dask arrays, reduced lazily by key. Each chunk leaves an accumulator of all the groups."""

import functools
from typing import Any

import dask.array as da
import numpy as np

from tenfold import _dask
from tenfold._accumulator import Accumulator
from tenfold._forms import request_of
from tenfold._libraries import Library
from tenfold._request import GROUPS, Grouping, integer, sorted_axes


def _start(
    settings: dict[str, Any],
    extras: list[str],
    axis: int,
    size: int,
    offset: tuple[int, ...],
    x: Any,
    *rest: Any,
) -> Accumulator:
    """`rest` is the `extras`, and then the keys, broadcast as `x` is."""
    library = Library(np.empty(0))
    x, keys = np.asarray(x), np.moveaxis(rest[-1], axis, 0)
    keys = keys[:, *[0] * (x.ndim - 1)] if keys.size else np.full(len(keys), -1)
    shape = (0, *x.shape[:axis], size, *x.shape[axis + 1 :])
    given = dict(zip(extras, rest, strict=False))
    empty: dict[str, Any] = {name: np.empty(shape, y.dtype) for name, y in given.items()}
    accumulator = Accumulator(**settings).update(np.empty(shape, x.dtype), **empty)
    mask, weights = (
        library.source(given[name]) if name in given else None for name in ("where", "weights")
    )
    accumulator._state.update_by_key(
        library.source(x), library.source(keys), axis, size, offset[0], mask, weights
    )
    return accumulator


def reduce(op: str, inputs: tuple[Any, ...], grouping: Grouping, keywords: dict[str, Any]) -> Any:
    x, keys = inputs
    request = request_of(op, (x,), None, keywords)
    if request.out is not None:
        raise TypeError("a Dask array is given with out; expected None")
    (axis,) = sorted_axes(integer("axis", request.axis), x.ndim)
    size, length = integer("size", grouping.size), x.shape[axis]
    if size < 0:
        raise ValueError(f"size is {size}; expected 0 or more")
    arrays = _dask.operands_of(request)
    if grouping.kind == GROUPS:
        keys = np.asarray(keys)[size + 1 + (len(keys) - size - 1) // 2 :]
    keys = da.asarray(keys)
    if keys.shape != (length,):
        raise ValueError(
            f"keys has shape {keys.shape}; expected ({length},), one for each place along the axis"
        )
    along = keys.rechunk((arrays[0].chunks[axis],))[(..., *[None] * (x.ndim - 1 - axis))]
    arrays.append(da.broadcast_to(along, x.shape, arrays[0].chunks))

    settings, extras = request.settings | {"axis": 0}, list(request.extras)
    # A run on one element refuses bad arguments now, and gives the results' types.
    samples = [np.zeros([1] * x.ndim, array.dtype) for array in arrays]
    sample = _start(settings, extras, axis, 1, (0,), *samples).result()
    chunks = tuple((size,) if a == axis else sizes for a, sizes in enumerate(arrays[0].chunks))
    start = functools.partial(_start, settings, extras, axis, size)
    return _dask.tree_of(start, settings, arrays, [axis], chunks, sample, keepdims=False)
