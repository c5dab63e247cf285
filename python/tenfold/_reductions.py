"""The reductions, a function for each."""

from typing import Any

from tenfold._call import call
from tenfold._request import Axis, parameter_of
from tenfold._typing import ArrayLike, DTypeLike, Out, Scalar, gives_array, gives_pair


@gives_array
def sum(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike = None,
    out: Out | None = None,
    where: ArrayLike | None = None,
    initial: Scalar | None = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
) -> Any:
    """Adds the elements along `axis`.

    Args:
        x: An array of NumPy, PyTorch, CuPy, JAX or another DLPack producer; it is not copied.
        axis: An axis or several. None is all of them, and () is none.
        keepdims: Leaves each reduced axis in the result, with extent 1.
        dtype: The result's type. A wider one widens the accumulator too.
        out: An array to write the result to, with any strides.
        where: Booleans that broadcast to `x`. False elements are left out.
        initial: One more element.
        skip_nan: Leaves NaN elements out.
        mode: "deterministic" gives the same bits on every run and in every batch. "exact" gives
            the true result rounded once, and so the same bits on every device.

    Returns:
        An array of the library and device of `x`. The other reductions share these arguments.

    Example:
        >>> tenfold.sum([[1, 2], [3, 4]], axis=0)
        array([4, 6])
        >>> tenfold.sum([1e100, 1, -1e100], mode="exact")
        np.float64(1.0)
    """
    return call(("sum", (x,), axis, keepdims, dtype, out, where, initial, skip_nan, mode))


@gives_array
def prod(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike = None,
    out: Out | None = None,
    where: ArrayLike | None = None,
    initial: Scalar | None = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
) -> Any:
    """Multiplies the elements; it overflows only if the result does. See `sum`.

    Example:
        >>> tenfold.prod([2.0**1000, 2.0**1000, 2.0**-1000, 2.0**-999])
        np.float64(2.0)
    """
    return call(("prod", (x,), axis, keepdims, dtype, out, where, initial, skip_nan, mode))


@gives_array
def min(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike = None,
    out: Out | None = None,
    where: ArrayLike | None = None,
    initial: Scalar | None = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
) -> Any:
    """The smallest element; NaN propagates, and -0 is below +0. See `sum`.

    Example:
        >>> tenfold.min([3.0, np.nan, 1.0], skip_nan=True)
        np.float64(1.0)
    """
    return call(("min", (x,), axis, keepdims, dtype, out, where, initial, skip_nan, mode))


@gives_array
def max(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike = None,
    out: Out | None = None,
    where: ArrayLike | None = None,
    initial: Scalar | None = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
) -> Any:
    """The largest element; NaN propagates, and +0 is above -0. See `sum`.

    Example:
        >>> tenfold.max([[1, 5], [7, 2]], axis=1)
        array([5, 7])
    """
    return call(("max", (x,), axis, keepdims, dtype, out, where, initial, skip_nan, mode))


@gives_array
def mean(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike = None,
    out: Out | None = None,
    where: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
) -> Any:
    """The arithmetic mean; NaN over no elements. See `sum`.

    `weights` are real numbers that broadcast to `x`, and say how often each element counts. An
    element that is left out takes its weight with it. A weight of 0 leaves its element out, and a
    negative one gives NaN.

    Example:
        >>> tenfold.mean([1.0, 5.0], weights=[3, 1])
        np.float64(2.0)
    """
    return call(
        ("mean", (x,), axis, keepdims, dtype, out, where, None, skip_nan, mode, None, weights)
    )


@gives_array
def argmin(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: Out | None = None,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
) -> Any:
    """The row-major index over `axis` of the first smallest element or NaN. See `sum`.

    Example:
        >>> tenfold.argmin([4, 1, 1])
        np.int64(1)
    """
    return call(("argmin", (x,), axis, keepdims, None, out, where, None, skip_nan, mode))


@gives_array
def argmax(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: Out | None = None,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
) -> Any:
    """The row-major index over `axis` of the first largest element or NaN. See `sum`.

    Example:
        >>> tenfold.argmax([[4, 1], [9, 9]])
        np.int64(2)
    """
    return call(("argmax", (x,), axis, keepdims, None, out, where, None, skip_nan, mode))


@gives_array
def any(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: Out | None = None,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
) -> Any:
    """Whether some element is not zero. See `sum`.

    Example:
        >>> tenfold.any([[0, 0], [0, 2]], axis=1)
        array([False,  True])
    """
    return call(("any", (x,), axis, keepdims, None, out, where, None, skip_nan, mode))


@gives_array
def all(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: Out | None = None,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
) -> Any:
    """Whether no element is zero. See `sum`.

    Example:
        >>> tenfold.all([[1, 0], [3, 2]], axis=1)
        array([False,  True])
    """
    return call(("all", (x,), axis, keepdims, None, out, where, None, skip_nan, mode))


@gives_array
def count_nonzero(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: Out | None = None,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
) -> Any:
    """The number of elements that are not zero. See `sum`.

    Example:
        >>> tenfold.count_nonzero([0.0, -0.0, np.nan, 2.0])
        np.int64(2)
    """
    return call(("count_nonzero", (x,), axis, keepdims, None, out, where, None, skip_nan, mode))


@gives_array
def logsumexp(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike = None,
    out: Out | None = None,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
) -> Any:
    """log(sum(exp(x))) in one pass, without overflow. See `sum`.

    Example:
        >>> tenfold.logsumexp([1000.0, 1000.0]).round(3)
        np.float64(1000.693)
    """
    return call(("logsumexp", (x,), axis, keepdims, dtype, out, where, None, skip_nan, mode))


@gives_array
def var(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    correction: float | None = None,
    ddof: float | None = None,
    keepdims: bool = False,
    dtype: DTypeLike = None,
    out: Out | None = None,
    where: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
) -> Any:
    """The variance, divided by the count less `correction` (or `ddof`; 0 by default).

    With `weights`, the count is their sum. See `mean`.

    Example:
        >>> tenfold.var([1e9 + 1, 1e9 + 3], correction=1)
        np.float64(2.0)
    """
    correction = parameter_of("var", correction, ddof)
    return call(
        ("var", (x,), axis, keepdims, dtype, out, where, None, skip_nan, mode, correction, weights)
    )


@gives_array
def std(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    correction: float | None = None,
    ddof: float | None = None,
    keepdims: bool = False,
    dtype: DTypeLike = None,
    out: Out | None = None,
    where: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
) -> Any:
    """The square root of `var`, finite whenever it is representable.

    Example:
        >>> tenfold.std([1.0, 5.0])
        np.float64(2.0)
    """
    correction = parameter_of("std", correction, ddof)
    return call(
        ("std", (x,), axis, keepdims, dtype, out, where, None, skip_nan, mode, correction, weights)
    )


@gives_array
def vector_norm(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    ord: float = 2,
    keepdims: bool = False,
    dtype: DTypeLike = None,
    out: Out | None = None,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
) -> Any:
    """sum(abs(x) ** ord) ** (1 / ord) for any real `ord`, 0 and infinities too. See `sum`.

    Example:
        >>> tenfold.vector_norm([3.0, -4.0])
        np.float64(5.0)
    """
    return call(("vector_norm", (x,), axis, keepdims, dtype, out, where, None, skip_nan, mode, ord))


@gives_array
def vecdot(
    x: ArrayLike,
    y: ArrayLike,
    /,
    axis: Axis = -1,
    *,
    keepdims: bool = False,
    dtype: DTypeLike = None,
    out: Out | None = None,
    where: ArrayLike | None = None,
    initial: Scalar | None = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
) -> Any:
    """sum(conj(x) * y). `axis` is found in each input, and the other axes broadcast. See `sum`.

    Example:
        >>> tenfold.vecdot([[1, 2], [3, 4]], [10, 1])
        array([12, 34])
    """
    return call(("vecdot", (x, y), axis, keepdims, dtype, out, where, initial, skip_nan, mode))


@gives_pair
def minmax(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike = None,
    out: tuple[Out, Out] | None = None,
    where: ArrayLike | None = None,
    initial: Scalar | None = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
) -> Any:
    """(min, max) in one pass.

    Example:
        >>> tenfold.minmax([3, 9, 1])
        (np.int64(1), np.int64(9))
    """
    return call(("minmax", (x,), axis, keepdims, dtype, out, where, initial, skip_nan, mode))


@gives_pair
def var_mean(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    correction: float | None = None,
    ddof: float | None = None,
    keepdims: bool = False,
    dtype: DTypeLike = None,
    out: tuple[Out, Out] | None = None,
    where: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
) -> Any:
    """(var, mean) in one pass.

    Example:
        >>> tenfold.var_mean([1.0, 5.0])
        (np.float64(4.0), np.float64(3.0))
    """
    correction = parameter_of("var_mean", correction, ddof)
    return call(
        (
            "var_mean",
            (x,),
            axis,
            keepdims,
            dtype,
            out,
            where,
            None,
            skip_nan,
            mode,
            correction,
            weights,
        )
    )


@gives_pair
def min_with_index(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike = None,
    out: tuple[Out, Out] | None = None,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
) -> Any:
    """(min, argmin) in one pass.

    Example:
        >>> tenfold.min_with_index([3.0, 9.0, 1.0])
        (np.float64(1.0), np.int64(2))
    """
    return call(("min_with_index", (x,), axis, keepdims, dtype, out, where, None, skip_nan, mode))


@gives_pair
def max_with_index(
    x: ArrayLike,
    /,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike = None,
    out: tuple[Out, Out] | None = None,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
) -> Any:
    """(max, argmax) in one pass.

    Example:
        >>> tenfold.max_with_index([3.0, 9.0, 1.0])
        (np.float64(9.0), np.int64(1))
    """
    return call(("max_with_index", (x,), axis, keepdims, dtype, out, where, None, skip_nan, mode))
