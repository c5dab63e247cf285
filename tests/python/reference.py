"""Seeded data, and each operation written plainly in wider types."""

import warnings

import ml_dtypes
import numpy as np

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
COMPLEX = ["complex64", "complex128"]
TYPES = [*FLOATS, *INTEGERS, *COMPLEX, "float8_e4m3fn", "float8_e5m2"]
ORDERING = ["min", "max", "argmin", "argmax", "minmax", "min_with_index", "max_with_index"]
OPS = [
    "sum",
    "prod",
    "mean",
    "any",
    "all",
    "count_nonzero",
    "var",
    "std",
    "var_mean",
    "vector_norm",
    "logsumexp",
    "vecdot",
    *ORDERING,
]
ONE_INPUT = [op for op in OPS if op != "vecdot"]
INDEXED = [op for op in ORDERING if "arg" in op or "index" in op]
PARTS = {
    "minmax": ("min", "max"),
    "var_mean": ("var", "mean"),
    "min_with_index": ("min", "argmin"),
    "max_with_index": ("max", "argmax"),
}


def parts(result):
    return result if isinstance(result, tuple) else (result,)


def draw(rng, shape, dtype, op="sum"):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.7)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(
            rng.integers(
                max(limits.min, -(2**40)), min(limits.max, 2**40), shape, dtype, endpoint=True
            )
        )
    values = rng.standard_normal(shape) + (
        1j * rng.standard_normal(shape) if dtype.kind == "c" else 0
    )
    return np.asarray(np.exp(values / 64) if op == "prod" else values).astype(dtype)


def spread(rng, shape, dtype, op="sum"):
    """Values over so many binades that even float64 rounds their sums, if the type allows."""
    dtype = np.dtype(dtype)
    if dtype.kind == "i":
        return rng.integers(-(2**58), 2**58, shape) >> rng.integers(0, 30, shape)
    if op in ("prod", "logsumexp"):
        return draw(rng, shape, dtype, op)
    limits = ml_dtypes.finfo(dtype)
    reach = min(limits.maxexp - 3, 30) if limits.nmant < 52 else 4
    values = draw(rng, shape, "complex128" if dtype.kind == "c" else "float64")
    return np.asarray(values * np.exp2(rng.integers(-reach, reach, shape))).astype(dtype)


def misaligned(x, offset):
    """A contiguous copy that starts `offset` elements past a 64-byte boundary."""
    raw = np.zeros(x.nbytes + 64 + offset * x.itemsize, np.uint8)
    start = -raw.ctypes.data % 64 + offset * x.itemsize
    copy = raw[start : start + x.nbytes].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


def random_view(rng, dtype, op="sum", size=6000):
    """A view with random extents, steps, order, direction, broadcasting and alignment."""
    shape = []
    for _ in range(rng.integers(1, 6)):
        extent = int(rng.choice([1, 2, 3, 4, 7, 8, 16, 17, 33, 64, 100, 257, 1000, 4099]))
        shape.append(extent if extent * np.prod(shape) <= size else int(rng.integers(1, 3)))
    steps = rng.choice([1, 1, 1, 1, 1, 1, -1, 2, 0], len(shape))
    stored = [
        max(n * abs(step), 1) + int(rng.random() < 0.15)
        for n, step in zip(shape, steps, strict=True)
    ]
    x = misaligned(draw(rng, stored, dtype, op), int(rng.choice([0, 0, 1, 3])))
    x = x[tuple(slice(None, None, step or None) for step in steps)]
    x = np.broadcast_to(
        x[tuple(slice(n if step else 1) for n, step in zip(shape, steps, strict=True))], shape
    )
    return x.transpose(rng.permutation(x.ndim)), tuple(
        np.flatnonzero(rng.random(x.ndim) < 0.55).tolist()
    )


def rows_of(x, axes):
    """[kept axes..., reduced elements in row-major order]"""
    axes = sorted(axis % x.ndim for axis in axes)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    return x.transpose(kept + axes).reshape(
        *(x.shape[axis] for axis in kept), int(np.prod([x.shape[axis] for axis in axes]))
    )


def widen(x):
    return (
        x
        if x.dtype.kind in "biu"
        else x.astype(np.clongdouble)
        if x.dtype.kind == "c"
        else x.astype(np.float64).astype(np.longdouble)
    )


def _position(values, keep, largest):
    result = np.full(values.shape[:-1], -1)
    for place in np.ndindex(result.shape):
        if (indices := np.flatnonzero(keep[place])).size:
            result[place] = indices[(np.argmax if largest else np.argmin)(values[place][indices])]
    return result


def expected(op, x, axes, y=None, where=True, initial=None, skip_nan=False, correction=0, ord=2):
    """Returns the result, and the size that its rounding errors are relative to."""
    v = rows_of(widen(x), axes)
    keep = rows_of(np.broadcast_to(where, x.shape), axes)
    if op == "vecdot":
        other = rows_of(widen(np.broadcast_to(y, x.shape)), axes)
        if v.dtype.kind in "biu":
            v = v.astype(np.sum(v).dtype)
        v, op = (v.conj() if v.dtype.kind == "c" else v) * other, "sum"
    keep = keep & (v == v) if skip_nan else keep
    real = v.astype(np.longdouble) if v.dtype.kind in "biu" else v
    count = keep.sum(-1)
    mean = np.sum(real, -1, where=keep) / count
    if op in ("sum", "prod"):
        result = getattr(np, op)(
            v, -1, where=keep, **({} if initial is None else {"initial": initial})
        )
        return result, abs(result) * (1 + count / 64) if op == "prod" else np.sum(
            abs(real), -1, where=keep
        ) + abs(initial or 0)
    if op in ("min", "max"):
        low, high = (
            (0, 1)
            if v.dtype.kind == "b"
            else (np.iinfo(v.dtype).min, np.iinfo(v.dtype).max)
            if v.dtype.kind in "iu"
            else (-np.inf, np.inf)
        )
        return getattr(np, op)(
            v,
            -1,
            where=keep,
            initial=initial if initial is not None else low if op == "max" else high,
        ), 0
    if op in ("argmin", "argmax"):
        return _position(v, keep, op == "argmax"), 0
    if op in ("any", "all", "count_nonzero"):
        return (np.sum if op == "count_nonzero" else getattr(np, op))(v != 0, -1, where=keep), 0
    if op == "mean":
        return mean, np.sum(abs(real), -1, where=keep) / count
    if op in ("var", "std"):
        pivoted = real - np.max(real.real, -1, where=keep, initial=-np.inf, keepdims=True)
        deviations = pivoted - (np.sum(pivoted, -1, where=keep) / count)[..., None]
        variance = np.where(
            count > correction,
            np.sum(abs(deviations) ** 2, -1, where=keep) / (count - correction),
            np.nan,
        )
        result = np.sqrt(variance) if op == "std" else variance
        return result, result
    if op == "logsumexp":
        top = np.max(real, -1, where=keep, initial=-np.inf)
        top = np.where(np.isfinite(top), top, 0)
        result = top + np.log(np.sum(np.exp(real - top[..., None]), -1, where=keep))
        return result, np.maximum(abs(result), abs(top)) + 1
    sizes = abs(real)
    result = (
        np.sum(sizes != 0, -1, where=keep).astype(float)
        if ord == 0
        else np.max(sizes, -1, where=keep, initial=0)
        if ord == np.inf
        else np.min(sizes, -1, where=keep, initial=np.inf)
        if ord == -np.inf
        else np.sum(sizes**ord, -1, where=keep) ** (1 / np.longdouble(ord))
    )
    return result, result


def check(got, op, x, axes, **options):
    """Allows the result's own rounding, and a pairwise sum's error in the accumulator."""
    if op in PARTS:
        for part, name in zip(got, PARTS[op], strict=True):
            check(part, name, x, axes, **options)
        return
    with warnings.catch_warnings(action="ignore"):
        want, size = expected(op, x, axes, **options)
        assert got.shape == np.shape(want)
        if got.dtype.kind in "biu":
            np.testing.assert_array_equal(got, np.asarray(want).astype(got.dtype))
            return
        limits = ml_dtypes.finfo(got.dtype)
        bound = (
            float(limits.eps) * abs(want)
            + 24 * min(float(limits.eps), 2.0**-23) * size
            + float(limits.smallest_subnormal)
        )
        rounded = widen(
            np.asarray(want, np.complex128 if got.dtype.kind == "c" else np.float64).astype(
                got.dtype
            )
        )
        good = (
            (abs(widen(got) - want) <= bound)
            | (widen(got) == rounded)
            | (np.isnan(widen(got)) & np.isnan(rounded))
        )
    assert good.all(), (
        f"{op} {x.dtype}{x.shape} {x.strides} over {axes}: {got[~good][:4]} for "
        f"{np.asarray(want)[~good][:4]}"
    )


def same_bits(a, b):
    if isinstance(a, tuple):
        return all(same_bits(*pair) for pair in zip(a, b, strict=True))
    return a.dtype == b.dtype and a.tobytes() == b.tobytes()


def run(device, op, x, axes, **options):
    """Runs `op` and checks it. vecdot's second operand is made from the first."""
    operands = (x, np.flip(x).copy()) if op == "vecdot" else (x,)
    got = getattr(device, op)(*operands, axis=axes, **options)
    check(
        got,
        op,
        x,
        axes,
        y=operands[-1],
        **{k: v for k, v in options.items() if k not in ("dtype", "mode")},
    )
    return got
