"""Reductions of groups: segments of an axis, the slices that share a key, and whole arrays."""

import sys
from collections.abc import Iterable
from typing import Any, Unpack

from tenfold import _core, _group_rules
from tenfold._forms import dispatch, request_of
from tenfold._libraries import Torch, has_tracer, is_lazy, library_of
from tenfold._names import DOTS, op_name
from tenfold._request import ARRAYS, GROUPS, KEYS, SEGMENTS, Form, Grouping, integer
from tenfold._typing import ArrayLike, OutKeywords


class Groups:
    """Keys that are grouped once, for any number of calls of `reduce_by_key`.

    It has its own copy of the keys, on their device, and takes 8 bytes for each key and 4 for each
    group. The arguments are those of `reduce_by_key`.

    Example:
        >>> groups = tenfold.Groups([1, 0, 1], 2)
        >>> tenfold.reduce_by_key([5, 7, 11], groups, "max")
        array([ 7, 11])
    """

    __slots__ = ("_kind", "_size", "_words")

    def __init__(self, keys: ArrayLike, size: int, *, check: bool = False) -> None:
        self._kind, self._size = GROUPS, integer("size", size)
        if has_tracer([keys]):  # They are grouped by each call, to the same bits.
            self._kind, self._words = KEYS, keys
            return
        library = library_of(keys)
        source = library.source(keys)
        words = _core.group_keys(source, size, bool(check), library.allocate, library.stream)
        library.finish()
        self._words = library.deliver(words)

    @property
    def size(self) -> int:
        """The number of groups."""
        return self._size


Groups.__module__ = "tenfold"


def _run(op: str, inputs: tuple[Any, ...], grouping: Grouping, keywords: dict[str, Any]) -> Any:
    op = op_name(op)
    if op in DOTS:
        raise ValueError(f"op is {op!r} for groups; expected an operation of one input")
    if "keepdims" in keywords:
        raise TypeError("unexpected keyword argument 'keepdims'")
    form = Form(grouping=grouping, architecture=keywords.pop("_architecture", None))
    if grouping.kind != ARRAYS and form.architecture is None:
        x, torch = inputs[0], sys.modules.get("torch")
        if torch is not None and isinstance(x, torch.Tensor) and Torch.is_differentiated(x):
            from tenfold import _group_gradients

            if op in _group_rules.OPS and keywords.get("out") is keywords.get("weights") is None:
                return _group_gradients.reduce(request_of(op, inputs, form, keywords))
        if grouping.kind != SEGMENTS and is_lazy(x):
            from tenfold import _dask_groups

            return _dask_groups.reduce(op, inputs, grouping, keywords)
    return dispatch(op, inputs, form, keywords)


def reduce_segments(
    x: ArrayLike,
    offsets: ArrayLike,
    /,
    op: str = "sum",
    axis: int = 0,
    *,
    check: bool = False,
    **keywords: Unpack[OutKeywords],
) -> Any:
    """Entry i along `axis` reduces x[offsets[i]:offsets[i + 1]], with the bits of that slice alone.

    Args:
        x: An array.
        offsets: Integers that never fall, from 0 to the length of `axis`, on the device of `x`.
        op: Any operation of one input. It takes that operation's keywords, but not `keepdims`.
        check: On a GPU, waits and raises ValueError for bad offsets, as the CPU always does.
            Otherwise they give unspecified values.

    Returns:
        An array shaped as `x`, with an entry along `axis` for each segment. An empty segment
        gives the identity or `initial`; NaN for a mean or a variance; and -1 for an index. Any
        other index is a place along `axis`.

    Example:
        >>> tenfold.reduce_segments([5, 7, 11, 13], [0, 0, 3, 4])
        array([ 0, 23, 13])
    """
    return _run(op, (x, offsets), Grouping(SEGMENTS, None, check), {"axis": axis, **keywords})


def reduce_by_key(
    x: ArrayLike,
    keys: ArrayLike | Groups,
    /,
    op: str = "sum",
    axis: int = 0,
    *,
    size: int | None = None,
    check: bool = False,
    **keywords: Unpack[OutKeywords],
) -> Any:
    """Entry k along `axis` reduces the slices whose key is k, with the same bits on every run.

    Args:
        x: An array. A Dask array gives a lazy result.
        keys: An integer for each place along `axis`, or their `Groups`. Negative keys are left out.
        size: The number of groups. `Groups` have their own.
        check: On a GPU, waits and raises ValueError for a key of `size` or more, as the CPU always
            does. Otherwise such keys are left out.

    See `reduce_segments` for the rest.

    Example:
        >>> tenfold.reduce_by_key([5, 7, 11, 13], [1, 0, -1, 1], size=2)
        array([ 7, 18])
    """
    if isinstance(keys, Groups):
        if size not in (None, keys.size):
            raise ValueError(
                f"size is {size!r}; expected None, or the groups' own, which is {keys.size}"
            )
        grouping, keys = Grouping(keys._kind, keys.size, False), keys._words
    elif size is None:
        raise TypeError("size is None; expected the number of groups")
    else:
        grouping = Grouping(KEYS, size, check)
    return _run(op, (x, keys), grouping, {"axis": axis, **keywords})


def reduce_many(
    arrays: Iterable[ArrayLike],
    /,
    op: str = "sum",
    *,
    combine: bool = False,
    **keywords: Unpack[OutKeywords],
) -> Any:
    """Entry i reduces all of arrays[i], with the bits of that array alone.

    Args:
        arrays: Of any shapes and strides, on one device. Only real floats may differ in type.
        op: Any operation of one input. It takes that operation's keywords, but not `axis`,
            `keepdims`, `where` or `weights`.
        combine: Reduces them all together, as the norm for gradient clipping does.

    Returns:
        One array, of the type that `op` gives for the arrays' promoted type.

    Example:
        >>> tenfold.reduce_many([np.ones(3), np.ones((2, 2))])
        array([3., 4.])
    """
    if not isinstance(arrays, Iterable) or hasattr(arrays, "shape"):
        raise TypeError(f"arrays is a {type(arrays).__name__}; expected a list of arrays")
    if "axis" in keywords:
        raise TypeError("unexpected keyword argument 'axis'")
    if not (arrays := tuple(arrays)):
        raise ValueError("arrays is empty; expected an array")
    return _run(op, arrays, Grouping(ARRAYS, None, combine), {**keywords})
