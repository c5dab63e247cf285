"""Weighted means and variances, against wider floats and against repeated elements."""

import pickle

import numpy as np
import pytest
from devices import Device, forced
from reference import draw, parts, random_view, same_bits

import tenfold

OPS = ["mean", "var", "std", "var_mean"]


def expected(op, x, weights, axis, correction=0, keep=True):
    x = x.astype(np.clongdouble if np.iscomplexobj(x) else np.longdouble)
    weights = np.where(keep, np.broadcast_to(weights, x.shape), 0).astype(np.longdouble)
    x = np.where(weights == 0, 0, x)
    with np.errstate(all="ignore"):
        count = weights.sum(axis, keepdims=True)
        mean = (weights * x).sum(axis, keepdims=True) / count
        squares = (weights * abs(x - mean) ** 2).sum(axis, keepdims=True)
        var = np.where(count > correction, squares / (count - correction), np.nan)
    results = {"mean": [mean], "var": [var], "std": [var**0.5], "var_mean": [var, mean]}[op]
    return [result.squeeze(axis) for result in results]


def check(got, want, scale=1):
    for ours, theirs in zip(parts(got), want, strict=True):
        eps = {2: 2.0**-7, 4: 2.0**-22, 8: 2.0**-46}[ours.real.itemsize]
        wide = ours.astype(complex if np.iscomplexobj(ours) else float).astype(theirs.dtype)
        np.testing.assert_allclose(wide, theirs, rtol=eps, atol=eps * scale)


@pytest.mark.parametrize(
    ("dtype", "weight_type"),
    [
        ("float32", "float32"),
        ("float32", "float64"),
        ("bfloat16", "float16"),
        ("float64", "uint8"),
        ("int16", "bool"),
        ("int64", "int64"),
        ("complex64", "float32"),
    ],
)
def test_random_views_with_weights_that_broadcast(hardware, dtype, weight_type):
    rng = np.random.default_rng(len(dtype + weight_type))
    for op in OPS * 3:
        x, axes = random_view(rng, dtype, size=3000)
        shape = [n if rng.random() < 0.6 else 1 for n in x.shape][rng.integers(2) :]
        weights = np.asarray(rng.uniform(0, 4, shape)).astype(weight_type)
        keep = np.asarray(rng.random(x.shape) < 0.8) if rng.random() < 0.5 else None
        got = getattr(hardware, op)(x, axes, weights=weights, where=keep)
        assert parts(got)[0].dtype == parts(getattr(tenfold, op)(x, axes))[0].dtype
        want = expected(op, x, weights, tuple(axes), keep=True if keep is None else keep)
        check(got, want, scale=float(np.abs(x.astype(complex)).max(initial=0)))


@pytest.mark.parametrize("op", ["mean", "var_mean"])
def test_every_schedule_gives_the_same_bits(device, op):
    rng = np.random.default_rng(1)
    x = draw(rng, (6, 37, 72), "float32")
    cases = [((1, 2), (37, 1)), ((0,), (6, 1, 1)), ((2,), (72,))]
    for axes, shape in cases[: 1 if device.emulated and op != "mean" else None]:
        weights = rng.random(shape, np.float32)
        first = getattr(device, op)(x, axes, weights=weights)
        check(first, expected(op, x, weights, axes))
        for schedule in device.schedules((3,)) if op == "mean" or not device.emulated else []:
            with forced(**schedule):
                assert same_bits(getattr(device, op)(x, axes, weights=weights), first), schedule


@pytest.mark.parametrize(
    ("shape", "axes", "varying"),
    [
        ((70, 9, 7, 7), (0, 2, 3), (7,)),
        ((70, 9, 7, 7), (0, 2, 3), (7, 1)),
        ((3, 2001, 4), (1, 2), (3, 1, 4)),
    ],
    ids=str,
)
def test_weights_and_masks_that_start_again_along_a_line(device, shape, axes, varying):
    rng = np.random.default_rng(8)
    x = draw(rng, shape, "float16")
    weights, keep = rng.random(varying).astype(np.float16), rng.random(varying) < 0.6
    for keywords in ({"weights": weights}, {"where": keep}):
        first = device.mean(x, axes, dtype="float32", **keywords)
        check(first, expected("mean", x, keywords.get("weights", keep), axes))
        for schedule in device.schedules((3,)) if "weights" in keywords else []:
            with forced(**schedule):
                assert same_bits(device.mean(x, axes, dtype="float32", **keywords), first), schedule


def test_narrow_results_have_the_range_and_the_rules_of_wide_ones(device):
    inf, nan = np.inf, np.nan
    rows = [  # Three elements, their weights, and their mean.
        ([1, 5, 7], [3, 1, 4], 4.5),
        ([1, 5, nan], [3, 1, 0], 2),
        ([1, 5, inf], [3, 1, -0.0], 2),
        ([1, 5, inf], [3, 1, 1], inf),
        ([1, 5, 9], [3, 1, -1e-30], nan),
        ([1, 5, 0], [3, 1, inf], nan),
        ([1, 5, 9], [0, 0, 0], nan),
        ([2.0**100, 3 * 2.0**100, 0], [2.0**100, 2.0**100, 0], 2.0**101),
        ([2.0**-100, 3 * 2.0**-100, 0], [2.0**-100, 2.0**-100, 0], 2.0**-99),
        ([2.0**-20, 3 * 2.0**-20, 0], [2.0**127, 2.0**127, 0], 2.0**-19),
    ]
    x, weights, want = (np.array(part).astype("bfloat16") for part in zip(*rows, strict=True))
    for padding in (0, 253):  # A short leaf in a tile, and a full one in a row.
        padded = [np.pad(each, [(0, 0), (0, padding)]) for each in (x, weights)]
        got = device.mean(padded[0], 1, weights=padded[1])
        np.testing.assert_array_equal(got.astype(float), want.astype(float))


def test_a_row_alone_has_the_bits_that_it_has_in_a_batch(hardware):
    rng = np.random.default_rng(2)
    x, weights = draw(rng, (40, 333), "float64"), rng.random(333)
    for op in ("mean", "var"):
        batch = getattr(hardware, op)(x, 1, weights=weights)
        assert same_bits(getattr(hardware, op)(x[7], weights=weights), batch[7])


def test_weights_are_frequencies(hardware):
    rng = np.random.default_rng(3)
    x, counts = draw(rng, 200, "float64"), rng.integers(0, 5, 200, np.int32)
    repeated = np.repeat(x, counts)
    assert hardware.var(x, weights=counts, ddof=1) == pytest.approx(repeated.var(ddof=1), rel=1e-14)
    assert hardware.mean(x, weights=counts, mode="exact") == tenfold.mean(repeated, mode="exact")
    assert np.isnan(hardware.var(x[:2], weights=np.array([0.5, 0.5]), correction=1))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("op", "mode"), [(op, "deterministic") for op in OPS] + [("mean", "exact")]
)
def test_weights_that_leave_out_or_spoil(hardware, op, mode, dtype):
    inf, nan = np.inf, np.nan
    cases = [  # The third element, its weight, whether it is kept, and whether it spoils the row.
        (nan, 0, True, False),
        (inf, -0.0, True, False),
        (9, -1, False, False),
        (9, nan, False, False),
        (9, -1e-30, True, True),
        (9, nan, True, True),
        (9, inf, True, True),
        (nan, 1, True, True),
    ]
    x = np.array([[1, 5, case[0]] for case in cases], dtype)
    weights = np.array([[3, 1, case[1]] for case in cases], dtype)
    keep = np.array([[True, True, case[2]] for case in cases])
    function = getattr(hardware, op)
    clean = expected(op, x[0, :2], weights[0, :2], 0)
    want = [np.where([case[3] for case in cases], nan, each) for each in clean]
    check(function(x, 1, weights=weights, where=keep, mode=mode), want)
    check(function(x[-1], weights=weights[4], skip_nan=True, mode=mode), clean)
    assert np.isnan(function(x[0], weights=np.zeros(3, dtype), mode=mode)).all()


@pytest.mark.emulator
def test_a_gpus_float32_mean_meets_such_weights_too():
    test_weights_that_leave_out_or_spoil(Device("cuda"), "mean", "deterministic", "float32")


def test_extreme_sizes(hardware):
    x = np.array([1, 3], np.float32)
    for scale, weight in [(1e38, 1e38), (1e-38, 1e-38)]:
        got = hardware.mean(x * np.float32(scale), weights=np.full(2, weight, np.float32))
        assert got == pytest.approx(2 * scale, rel=1e-6, abs=0)
    huge, weights = np.array([1.5e308, 0.5e308]), np.array([1e30, 1e30])
    assert hardware.mean(huge, weights=weights) == pytest.approx(1e308)
    assert hardware.std(huge, weights=weights) == pytest.approx(0.5e308)
    # float64 weights keep their range beside float32 elements.
    assert hardware.mean(x, weights=np.array([1e-200, 3e-200])) == 2.5


def test_the_error_ignores_offsets_and_light_outliers(hardware):
    rng = np.random.default_rng(4)
    steps, weights = rng.integers(-50, 50, 700), rng.random(700)
    want = expected("var", steps, weights, 0)
    check(hardware.var(steps + 2**62, weights=weights), want)
    check(hardware.var(steps + 2.0**52, weights=weights), want)
    for place in (0, 31, 699):
        x, light = steps.astype(float), weights.copy()
        x[place], light[place] = 1e40, 1e-100
        check(hardware.var_mean(x, weights=light), expected("var_mean", x, light, 0))
    weights[:400] = 1e-320
    check(hardware.var(steps, weights=weights), expected("var", steps, weights, 0))


@pytest.mark.parametrize("op", ["mean", "var_mean"])
def test_accumulators(device, op):
    rng = np.random.default_rng(5)
    x, weights = draw(rng, (120, 5), "float32"), rng.random((120, 1))
    total = tenfold.Accumulator(op, 0)
    for chunk, own in zip(np.split(x, 12), np.split(weights, 12), strict=True):
        total.update(device.put(chunk), weights=device.put(own))
    check(device.get(total.result()), expected(op, x, weights, 0))
    check(pickle.loads(pickle.dumps(total)).result(), expected(op, x, weights, 0))


@pytest.mark.parametrize("op", ["mean", "std"])
def test_by_key_and_by_segment(device, op):
    rng = np.random.default_rng(6)
    for shape in [(500,), (500, 9)][: 1 if device.emulated and op != "mean" else 2]:
        x, keys = draw(rng, shape, "float32"), np.sort(rng.integers(0, 7, 500))
        weights = rng.random(500, np.float32).reshape(500, *[1] * (len(shape) - 1))
        want = [np.stack([expected(op, x[keys == k], weights[keys == k], 0)[0] for k in range(8)])]
        check(device.reduce_by_key(x, keys, op, size=8, weights=weights), want)
        offsets = np.searchsorted(keys, np.arange(9))
        check(device.reduce_segments(x, offsets, op, weights=weights), want)


def test_maps_and_the_other_forms():
    rng = np.random.default_rng(7)
    x, weights = draw(rng, (30, 4), "float64"), rng.random((30, 1))
    got = tenfold.map_reduce(lambda a: (a, a * a), x, op="mean", axis=0, weights=weights)
    check(got, expected("mean", x, weights, 0) + expected("mean", x * x, weights, 0))
    check(tenfold.reduce_modes(x, "ab->b", "var", weights=weights), expected("var", x, weights, 0))
    check(tenfold.mean(x[0], weights=[1, 0, 0, 1]), expected("mean", x[0], [1, 0, 0, 1], 0))


def test_refusals():
    x = np.ones((2, 3))
    for error, call, message in [
        (ValueError, lambda: tenfold.mean(x, weights=np.ones(2)), r"weights has shape \[2\]"),
        (TypeError, lambda: tenfold.mean(x, weights=x * 1j), "weights has type complex128"),
        (ValueError, lambda: tenfold.reduce(x, "sum", weights=x), "expected mean, var, std or"),
        (ValueError, lambda: tenfold.mean(x + 0, 0, weights=x[0], out=x[0]), "overlaps weights"),
        (ValueError, lambda: tenfold.reduce_many([x], "mean", weights=x), "weights is given"),
        (
            TypeError,
            lambda: tenfold.fuse(lambda a: tenfold.mean(a, keepdims=True, weights=a))(x),
            "weights is given for mean",
        ),
    ]:
        pytest.raises(error, call).match(message)
    total = tenfold.Accumulator("mean").update(x, weights=x)
    pytest.raises(ValueError, total.update, x * 9).match("no weights; expected weights of float64")
    pytest.raises(ValueError, total.merge, tenfold.Accumulator("mean").update(x)).match("weights")
    assert total.result() == 1
