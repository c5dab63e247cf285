"""Softmax, the norms and cross-entropy."""

from typing import Any

from tenfold._call import call
from tenfold._request import Axis, fused_fields, norm_fields
from tenfold._typing import ArrayLike, DTypeLike, Out, gives_array


@gives_array
def softmax(
    x: ArrayLike,
    /,
    axis: Axis = -1,
    *,
    where: ArrayLike | None = None,
    dtype: DTypeLike = None,
    out: Out | None = None,
) -> Any:
    """exp(x) / sum(exp(x)) along `axis`, with the same bits for a row in any batch.

    Args:
        x: An array of real numbers. Narrow floats are computed in float32 and rounded once.
        axis: An axis or several. None is all of them.
        where: Booleans that broadcast to `x`. False elements give 0, even a whole row of them.
        dtype: The result's type. By default that of `x`, with float32 for float8 and float64 for
            integers.
        out: An array to write the result to, with any strides. It may be `x` itself.

    Returns:
        An array shaped as `x`. A row that holds NaN, +inf or only -inf is NaN.

    Example:
        >>> tenfold.softmax([1000.0, 1000.0, 3.0], where=[True, True, False])
        array([0.5, 0.5, 0. ])
    """
    return call(fused_fields("softmax", (x,), axis, dtype, out, where))


@gives_array
def log_softmax(
    x: ArrayLike,
    /,
    axis: Axis = -1,
    *,
    where: ArrayLike | None = None,
    dtype: DTypeLike = None,
    out: Out | None = None,
) -> Any:
    """The logarithm of `softmax`, accurate near 0 too. Elements that are left out give -inf.

    Example:
        >>> tenfold.log_softmax([1000.0, 1000.0]).round(3)
        array([-0.693, -0.693])
    """
    return call(fused_fields("log_softmax", (x,), axis, dtype, out, where))


@gives_array
def rms_norm(
    x: ArrayLike,
    weight: ArrayLike | None = None,
    /,
    *,
    axis: Axis = -1,
    eps: float = 1e-6,
    dtype: DTypeLike = None,
    out: Out | None = None,
) -> Any:
    """x / sqrt(mean(x ** 2) + eps) * weight, in which no square overflows.

    `weight` broadcasts to `x`. See `softmax` for the other arguments.

    Example:
        >>> tenfold.rms_norm([1.0, 7.0], eps=0).round(3)
        array([0.2, 1.4])
    """
    return call(norm_fields("rms_norm", (x,), weight, None, axis, eps, dtype, out))


@gives_array
def layer_norm(
    x: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    /,
    *,
    axis: Axis = -1,
    eps: float = 1e-5,
    dtype: DTypeLike = None,
    out: Out | None = None,
) -> Any:
    """(x - mean(x)) / sqrt(var(x) + eps) * weight + bias, whose error does not grow with the mean.

    `weight` and `bias` broadcast to `x`, so batch, group and instance norm are choices of `axis`.
    See `softmax` for the other arguments.

    Example:
        >>> tenfold.layer_norm([1.0, 5.0], eps=0).round(3)
        array([-1.,  1.])
    """
    return call(norm_fields("layer_norm", (x,), weight, bias, axis, eps, dtype, out))


@gives_array
def cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    /,
    *,
    axis: int = -1,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    check: bool = False,
    dtype: DTypeLike = None,
    out: Out | None = None,
) -> Any:
    """-log_softmax(logits) at each row's label, with no array of probabilities.

    Args:
        logits: An array with the classes along `axis`.
        labels: Integers shaped as `logits` without that axis.
        ignore_index: A label whose loss is 0.
        label_smoothing: The share of the target that is spread evenly over all classes.
        check: On a GPU, waits and raises ValueError for any other label that is out of range, as
            the CPU always does. Otherwise that row's loss is NaN.
        dtype: The result's type, by default float32 or wider.

    Returns:
        A loss for each row.

    Example:
        >>> tenfold.cross_entropy(np.zeros((2, 4)), [3, -100]).round(3)
        array([1.386, 0.   ])
    """
    settings = (label_smoothing, False, False, ignore_index, bool(check), (), 0)
    return call(fused_fields("cross_entropy", (logits, labels), axis, dtype, out, None, settings))
