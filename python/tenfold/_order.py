"""Selection and scans: top-k, medians and quantiles, and cumulative sums and products."""

from typing import Any

from tenfold._call import call
from tenfold._names import METHODS, refusal
from tenfold._request import Axis, order_fields
from tenfold._typing import ArrayLike, DTypeLike, Out, gives_array, gives_pair

_MEDIAN = (False, False, METHODS.index("linear"), (0.5,))


@gives_pair
def top_k(
    x: ArrayLike,
    k: int,
    /,
    axis: int = -1,
    *,
    largest: bool = True,
    sorted: bool = True,
    out: tuple[Out, Out] | None = None,
) -> Any:
    """The first `k` of a stable sort along `axis`, with the same bits on every device.

    NaN ranks above +inf, the zeros tie, and the lower index wins a tie.

    Args:
        x: An array of real numbers.
        k: From 0 to the length of `axis`.
        largest: Whether the sort falls or rises.
        sorted: If false, the results come in the order of their indices.
        out: A pair of arrays to write the results to, with any strides.

    Returns:
        The values and their int64 indices, shaped as `x` with `k` entries along `axis`.

    Example:
        >>> tenfold.top_k([4, 9, 1, 9], 3)
        (array([9, 9, 4]), array([1, 3, 0]))
    """
    return call(order_fields("top_k", x, axis, (bool(largest), bool(sorted), k), out))


@gives_array
def median(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    out: Out | None = None,
) -> Any:
    """The middle element, or the mean of the middle two. See `quantile` for the arguments.

    Example:
        >>> tenfold.median([9, 1, 4, 2])
        np.float64(3.0)
    """
    return call(order_fields("quantile", x, axis, _MEDIAN, out, where, skip_nan, keepdims))


@gives_array
def quantile(
    x: ArrayLike,
    q: ArrayLike,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    method: str = "linear",
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    out: Out | None = None,
) -> Any:
    """As `numpy.quantile`, with the same bits on every device and with no copy of `x`.

    Args:
        x: An array of real numbers.
        q: A number from 0 to 1, or a sequence of them, which share the passes over `x`.
        axis: An axis or several. None is all of them.
        method: "linear", "lower", "higher", "nearest" or "midpoint".
        where: Booleans that broadcast to `x`. False elements are left out.
        skip_nan: Leaves out NaN, which otherwise makes the result NaN.
        out: An array to write the result to, with any strides.

    Returns:
        An array of the type of the mean, whose first axis is that of `q` if that is a sequence.
        It is NaN where no element is left. Integers keep their type if `method` picks an element
        and there is no `where`.

    Example:
        >>> tenfold.quantile([0.0, 10.0], [0.25, 1])
        array([ 2.5, 10. ])
    """
    if method not in METHODS:
        raise refusal("method", method, METHODS)
    shares = _shares_of(q)
    stacked = isinstance(shares, list | tuple | range)
    settings = (stacked, False, METHODS.index(method), tuple(shares) if stacked else (shares,))
    return call(order_fields("quantile", x, axis, settings, out, where, skip_nan, keepdims))


def _shares_of(q: Any) -> Any:
    if getattr(q, "requires_grad", False):
        raise ValueError("q requires grad, and has no gradient rule; expected a detached tensor")
    if getattr(q, "ndim", 0) > 1:
        raise ValueError(f"q has shape {tuple(q.shape)}; expected a number or a sequence of them")
    return q.tolist() if hasattr(q, "tolist") else q


@gives_array
def cumulative_sum(
    x: ArrayLike,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike = None,
    include_initial: bool = False,
    reverse: bool = False,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    out: Out | None = None,
) -> Any:
    """The sum up to each element along `axis`. A longer axis changes no earlier bit.

    A sum of non-negative numbers never falls and a zero never moves it, so it can be searched.

    Args:
        x: An array of numbers, or of field elements from `as_field`.
        axis: May be None only if `x` has one axis.
        dtype: The result's type, by default that of `sum`.
        include_initial: Starts with the identity, so that the result's axis is 1 longer.
        reverse: Starts at the end of the axis.
        where: Booleans that broadcast to `x`. False elements are left out.
        skip_nan: Leaves out NaN.
        out: An array to write the result to, with any strides. It may be `x` itself.

    Example:
        >>> tenfold.cumulative_sum([2, 3, 4], include_initial=True)
        array([0, 2, 5, 9])
    """
    how = (bool(include_initial), bool(reverse))
    return call(order_fields("cumulative_sum", x, axis, how, out, where, skip_nan, dtype=dtype))


@gives_array
def cumulative_prod(
    x: ArrayLike,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike = None,
    include_initial: bool = False,
    reverse: bool = False,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    out: Out | None = None,
) -> Any:
    """The product up to each element. One that overflows spoils no other. See `cumulative_sum`.

    Example:
        >>> tenfold.cumulative_prod([2, 3, 4], reverse=True)
        array([24, 12,  4])
    """
    how = (bool(include_initial), bool(reverse))
    return call(order_fields("cumulative_prod", x, axis, how, out, where, skip_nan, dtype=dtype))
