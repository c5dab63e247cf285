"""Reductions of a Python function of elements, which the engine computes as it loads."""

from collections.abc import Callable
from typing import Any, Unpack

from tenfold._forms import dispatch
from tenfold._names import DOTS, PAIRS
from tenfold._request import Axis, Form, as_tuple
from tenfold._traced import Trace, Traced
from tenfold._typing import ArrayLike, MapKeywords


def where(condition: ArrayLike, a: ArrayLike, b: ArrayLike, /) -> Any:
    """`a` where `condition` holds and else `b`, inside a function of `map_reduce` or `fuse`.

    Example:
        >>> tenfold.map_reduce(lambda x: tenfold.where(x > 0, x, 0), np.array([3, -9, 4]))
        np.int64(7)
    """
    for value in (condition, a, b):
        if isinstance(value, Traced):
            return value._apply("where", condition, a, b)
    raise TypeError("where has no traced argument; expected a call inside map_reduce or fuse")


def map_reduce(
    function: Callable[..., Any],
    /,
    *operands: ArrayLike,
    op: str = "sum",
    axis: Axis = None,
    **keywords: Unpack[MapKeywords],
) -> Any:
    """Reduces `function(*operands)` in one pass, with no temporary array.

    `function` is traced once, on stand-ins for single elements; operators and NumPy's ufuncs work
    on them. Operands broadcast, and may be numbers: a new value compiles nothing. If it returns a
    tuple, so does this, with a result for each entry. The other keywords are those of `sum`.

    Example:
        >>> tenfold.map_reduce(lambda a, b: abs(a - b), np.array([1, 9]), np.array([4, 7]))
        np.int64(5)
    """
    trace = Trace()
    inputs = trace.inputs
    returned = function(*map(trace.lift, operands))
    several = isinstance(returned, tuple | list)
    expressions = [trace.lift(value)._expr for value in (returned if several else [returned])]
    if not inputs or not expressions:
        raise ValueError(
            f"there are {len(inputs)} arrays and {len(expressions)} results; expected some of each"
        )
    results = dispatch(op, tuple(inputs), Form(map=expressions), {"axis": axis, **keywords})
    if not several or op in DOTS:
        return results
    if op in PAIRS:
        return tuple(zip(results[::2], results[1::2], strict=True))
    return as_tuple(results)
