"""Exact variances, norms and weighted means against rational arithmetic, bit for bit."""

import pickle
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from devices import forced
from rationals import hard_rows, rounded, rounded_root
from reference import FLOATS, draw, parts, random_view, rows_of, same_bits

import tenfold

PASSES = [{}, {"skip_fast_pass": True}]


def of_row(op, row, dtype, correction=0, ord=2, weights=None):
    numbers = [complex(x) for x in row]
    sides = [[Fraction(x.real) for x in numbers], [Fraction(x.imag) for x in numbers]]
    weights = [Fraction(float(w)) for w in (np.ones(len(row)) if weights is None else weights)]
    if op == "vector_norm" and ord == 1:
        return rounded(sum(map(abs, sides[0]), Fraction(0)), dtype)
    if op == "vector_norm":
        return rounded_root(sum(x * x for side in sides for x in side), dtype)
    count = sum(weights)
    if count <= max(0, 0 if op == "mean" else correction):
        return complex(np.nan, np.nan)
    means = [sum(w * x for w, x in zip(weights, side, strict=True)) / count for side in sides]
    if op == "mean":
        return complex(*(rounded(mean, dtype) for mean in means))
    squares = sum((x - mean) ** 2 for side, mean in zip(sides, means, strict=True) for x in side)
    return (rounded_root if op == "std" else rounded)(
        squares / (count - Fraction(correction)), dtype
    )


def truth(op, rows, dtype, weights=None, **keywords):
    """`dtype` is that of a real result, or of a complex one's parts."""
    if op == "var_mean":
        return truth("var", rows, dtype, **keywords), truth("mean", rows, dtype)
    weights = [None] * len(rows) if weights is None else weights
    pairs = zip(rows, weights, strict=True)
    values = np.array([of_row(op, row, dtype, weights=w, **keywords) for row, w in pairs], complex)
    with np.errstate(all="ignore"):
        if op == "mean" and np.iscomplexobj(rows[0]):
            return values.astype(np.result_type(dtype, np.complex64))
        return values.real.astype(np.dtype(dtype))


def hostile_rows(rng, dtype, length):
    """Also constant rows, huge offsets, and a few bits whose results are often ties."""
    limits = ml_dtypes.finfo(np.dtype(dtype))
    eps, steps = float(limits.eps), rng.integers(-3, 4, (8, length))
    scales = [1, 1, 2.0 ** (limits.maxexp - 2), float(limits.tiny), 2.0 ** (limits.maxexp // 2)]
    near = [scale * (1 + eps * row) for scale, row in zip(scales, steps, strict=False)]
    few = [*(steps * 2.0 ** rng.integers(0, min(limits.nmant, 12), (8, length)) + 1)]
    rows = [*near, *few, np.full(length, 0.1), steps[0] * float(limits.smallest_subnormal)]
    return np.vstack([hard_rows(rng, dtype, length), np.array(rows).astype(np.dtype(dtype))])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ["var_mean", "std", "vector_norm", "mean"])
def test_hostile_inputs_in_every_pass_family_and_layout(device, op, dtype):
    if device.emulated and ("16" in dtype or op == "std"):
        pytest.skip("the emulator takes no 16-bit type, and has std in other tests, for time")
    rng = np.random.default_rng(len(op))
    for length in (40,) if device.emulated else (4, 40, 300):
        x = hostile_rows(rng, dtype, length)
        extra = {"weights": np.abs(rng.permutation(x))} if op == "mean" else {}
        want = truth(op, x, dtype, **extra)
        for schedule in [*PASSES, *([] if device.emulated else device.schedules((3,)))]:
            for axis in (1,) if device.emulated and schedule else (1, 0):
                arrays = {k: a if axis else a.T[::-1].copy() for k, a in ({"x": x} | extra).items()}
                with forced(**schedule):
                    got = getattr(device, op)(arrays.pop("x"), axis, mode="exact", **arrays)
                assert same_bits(got, want), (schedule, length, axis)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_short_rows_whose_results_are_ties(hardware, dtype):
    rng = np.random.default_rng(5)
    half = (ml_dtypes.finfo(np.dtype(dtype)).nmant + 1) // 2
    for length in (2, 4):
        whole = rng.integers(0, 2 ** (half + 2), (150, length)).astype(dtype)
        x = np.vstack([draw(rng, (150, length), dtype), whole])
        for op in ("var", "std", "vector_norm"):
            want = truth(op, x, dtype)
            for schedule in PASSES:
                with forced(**schedule):
                    assert same_bits(getattr(hardware, op)(x, 1, mode="exact"), want), op


def test_a_norm_at_a_tie_and_just_past_it(hardware):
    m, n = 4001, 1000  # A right triangle whose legs fit a float32, and whose hypotenuse is a tie.
    rows = np.float32([[m * m - n * n, 2 * m * n, last] for last in (0, 2.0**-149, 2.0**-6, 0.25)])
    for schedule in PASSES:
        with forced(**schedule):
            got = hardware.vector_norm(rows, 1, mode="exact")
        assert [int(x) - (m * m + n * n) for x in got] == [-1, 1, 1, 1]


def numerical_accuracy(whole):
    return [float(f"{whole}.{tenths}") for tenths in [2, *[1, 3] * 500]]


# NIST's Statistical Reference Datasets for univariate summary statistics, built as NIST describes
# them: the data, and the certified mean and sample standard deviation of their decimal values.
NIST = {
    "NumAcc1": ([10000001, 10000003, 10000002], 10000002, 1),
    "NumAcc2": (numerical_accuracy(1), 1.2, 0.1),
    "NumAcc3": (numerical_accuracy(1000000), 1000000.2, 0.1),
    "NumAcc4": (numerical_accuracy(10000000), 10000000.2, 0.1),
}


@pytest.mark.parametrize("name", NIST)
def test_nist_reference_data(device, name):
    values, mean, deviation = NIST[name]
    x = np.array([values], np.float64)
    variance, got_mean = device.var_mean(x, 1, correction=1, mode="exact")
    got = device.std(x, 1, correction=1, mode="exact")
    assert same_bits((variance, got_mean), truth("var_mean", x, "float64", correction=1))
    assert same_bits(got, truth("std", x, "float64", correction=1))
    # Storing the inputs moves each by half an ulp.
    assert got_mean[0] == pytest.approx(mean, rel=1e-15)
    assert got[0] == pytest.approx(deviation, abs=1e-14 + np.spacing(x.max()), rel=0)


@pytest.mark.parametrize("correction", [1, 0.1, -2.5, 1e-300, -1e300, 8 - 2.0**-50, 8, 9])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_any_correction(hardware, dtype, correction):
    x = hostile_rows(np.random.default_rng(6), dtype, 8)
    for op in ("var", "std"):
        want = truth(op, x, dtype, correction=correction)
        for schedule in PASSES:
            with forced(**schedule):
                got = getattr(hardware, op)(x, 1, correction=correction, mode="exact")
            assert same_bits(got, want)


@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        ("float32", "bfloat16"),
        ("float32", "float64"),
        ("float64", "float16"),
        ("float8_e4m3fn", "float32"),
        ("int32", "float64"),
        ("uint8", "float32"),
        ("bool", "float64"),
    ],
)
def test_rounds_once_to_another_type(hardware, dtype, result):
    rng = np.random.default_rng(7)
    x = hostile_rows(rng, dtype, 9) if dtype in FLOATS else draw(rng, (30, 9), dtype)
    for op, keywords in [("var_mean", {}), ("vector_norm", {}), ("vector_norm", {"ord": 1})]:
        got = getattr(hardware, op)(x, 1, dtype=result, mode="exact", **keywords)
        assert same_bits(got, truth(op, x, result, **keywords))


@pytest.mark.parametrize(("dtype", "part"), [("complex64", "float32"), ("complex128", "float64")])
def test_complex(device, dtype, part):
    if device.emulated and part == "float32":
        pytest.skip("the emulator takes one complex type, for time")
    a, b, weights = (hostile_rows(np.random.default_rng(seed), part, 11) for seed in range(3))
    x = np.stack([a, b], -1).view(dtype)[..., 0]
    for op, keywords in [
        ("var_mean", {}),
        ("vector_norm", {}),
        ("mean", {"weights": abs(weights)}),
    ]:
        got = getattr(device, op)(x, 1, mode="exact", **keywords)
        assert same_bits(got, truth(op, x, part, **keywords)), op


def test_random_views_with_gaps(hardware):
    rng = np.random.default_rng(8)
    for op in ("var_mean", "std", "vector_norm") * 3:
        x, axes = random_view(rng, "float32", size=1500)
        keep = rng.random(x.shape) < 0.7
        rows, kept = (rows_of(a, axes).reshape(-1, rows_of(x, axes).shape[-1]) for a in (x, keep))
        want = truth(op, [row[own] for row, own in zip(rows, kept, strict=True)], "float32")
        for given, keywords in [(x, {"where": keep}), (np.where(keep, x, np.nan), {"skip_nan": 1})]:
            got = getattr(hardware, op)(given, axes, mode="exact", **keywords)
            assert same_bits(tuple(each.reshape(-1) for each in parts(got)), parts(want))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_zeros_infinities_and_nan(device, dtype):
    inf, nan = np.inf, np.nan
    x = np.array([[-0.0, -0.0], [1, -1], [inf, 1], [-inf, -inf], [inf, -inf], [-nan, inf]], dtype)
    means = np.array([-0.0, 0, inf, -inf, nan, nan], dtype)
    for schedule in PASSES:
        with forced(**schedule):
            assert same_bits(
                device.var_mean(x, 1, mode="exact"),
                (np.array([0, 1, nan, nan, nan, nan], dtype), means),
            )
            assert same_bits(
                device.vector_norm(x, 1, mode="exact"),
                np.array([0, 2**0.5, inf, inf, inf, nan], dtype),
            )
            assert same_bits(device.mean(x, 1, weights=np.ones_like(x), mode="exact"), means)


def test_empty_input_and_infinite_corrections(hardware):
    x = np.arange(4.0)
    assert np.isnan(hardware.var_mean(x[:0], mode="exact")).all()
    assert same_bits(hardware.vector_norm(x[:0], mode="exact"), np.float64(0))
    assert np.isnan(hardware.var(x, correction=np.inf, mode="exact"))
    assert hardware.var(x, correction=-np.inf, mode="exact") == 0
    assert hardware.vector_norm(np.array([complex(np.nan, np.inf)]), mode="exact") == np.inf
    assert hardware.vector_norm(-x, ord=np.inf, mode="exact") == 3


@pytest.mark.parametrize("op", ["var_mean", "vector_norm", "mean"])
def test_accumulators_and_groups_give_the_same_bits(device, op):
    rng = np.random.default_rng(9)
    x = hostile_rows(rng, "float32", 40)
    extra = {"weights": np.abs(rng.permutation(x))} if op == "mean" else {}
    want = truth(op, x, "float32", **extra)
    total = tenfold.Accumulator(op, 1, mode="exact")
    for piece in (slice(7), slice(7, 7), slice(7, None)):
        own = {name: device.put(a[:, piece]) for name, a in extra.items()}
        part = tenfold.Accumulator(op, 1, mode="exact").update(device.put(x[:, piece]), **own)
        total.merge(pickle.loads(pickle.dumps(part)) if piece.start else part)
    assert same_bits(device.get(total.result()), want)

    order = rng.permutation(x.size)
    shuffled = {name: a.reshape(-1)[order] for name, a in extra.items()}
    got = device.reduce_by_key(
        x.reshape(-1)[order], order // 40, op, size=len(x), mode="exact", **shuffled
    )
    assert same_bits(got, want)


def test_the_norm_that_clips_gradients(hardware):
    rng = np.random.default_rng(10)
    arrays = [draw(rng, 300, "float32"), draw(rng, 77, "bfloat16"), draw(rng, 90, "float32")[::2]]
    got = hardware.reduce_many(arrays, "vector_norm", combine=True, mode="exact")
    whole = np.concatenate([a.astype("float32") for a in arrays])
    assert same_bits(got[None], truth("vector_norm", [whole], "float32"))


def test_inside_a_fused_function(hardware):
    x = draw(np.random.default_rng(11), (5, 70), "float32")
    scaled = tenfold.fuse(lambda x: x / tenfold.std(x, -1, keepdims=True, mode="exact"))
    want = x / truth("std", x, "float32")[:, None]
    assert same_bits(hardware.get(scaled(hardware.put(x))), want)


def test_refusals():
    x, whole = np.ones(3), np.ones(3, np.int64)
    for function, array, keywords, message in [
        (tenfold.var, whole, {}, "var of int64"),
        (tenfold.vector_norm, whole, {}, "vector_norm of int64"),
        (tenfold.mean, whole, {"weights": x}, "mean of int64"),
        (tenfold.mean, x, {"weights": whole}, "weights of int64"),
        (tenfold.std, x, {"weights": x}, "std with weights"),
        (tenfold.vector_norm, x, {"ord": 3}, "with ord 3"),
        (tenfold.vector_norm, x * 1j, {"ord": 1}, "complex128 with ord 1"),
        (tenfold.var_mean, x, {"out": (np.empty(()), np.empty((), "f4"))}, "one precision"),
    ]:
        pytest.raises(ValueError, function, array, mode="exact", **keywords).match(message)
