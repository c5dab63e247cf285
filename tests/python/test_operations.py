"""Every operation, type and option, against the reference and against NumPy's conventions."""

import ml_dtypes
import numpy as np
import pytest
from devices import Device, forced
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import (
    COMPLEX,
    FLOATS,
    OPS,
    ORDERING,
    TYPES,
    check,
    draw,
    random_view,
    run,
    same_bits,
)

import tenfold

WITH_INITIAL = ("sum", "prod", "min", "max", "minmax", "vecdot")


def defined(op, dtype):
    return dtype not in COMPLEX or op not in (*ORDERING, "logsumexp")


def random_case(device, rng, op, dtype):
    x, axes = random_view(rng, dtype, op, size=3000)
    options = {}
    if rng.random() < 0.3:
        options["where"] = np.asarray(
            rng.random([n if rng.random() < 0.7 else 1 for n in x.shape]) < 0.8
        )
    if op in WITH_INITIAL and (rng.random() < 0.3 or "where" in options):
        options["initial"] = 1
    if x.dtype.kind not in "biu" and rng.random() < 0.3:
        x = np.where(rng.random(x.shape) < 0.02, x.dtype.type(np.nan), x)
        options["skip_nan"] = bool(rng.random() < 0.7)
    if op in ("var", "std", "var_mean"):
        options["correction"] = rng.choice([0, 1, 2.5])
    if op == "vector_norm":
        options["ord"] = rng.choice([2, 2, 1, 0, np.inf, -np.inf, 3, 4, 0.5, -1.5])
    run(device, op, x, axes, **options)


@pytest.mark.parametrize("op", OPS)
@settings(max_examples=250)
@given(dtype=st.sampled_from(TYPES), seed=st.integers(0, 2**32))
def test_types_views_and_options(op, dtype, seed):
    if defined(op, dtype):
        random_case(Device("cpu"), np.random.default_rng(seed), op, dtype)
    else:
        with pytest.raises(TypeError, match=dtype):
            getattr(tenfold, op)(np.zeros(3, dtype))


@pytest.mark.cuda
@pytest.mark.parametrize("op", OPS)
def test_types_views_and_options_on_cuda(op):
    device, rng = Device("cuda"), np.random.default_rng(OPS.index(op))
    dtypes = [dtype for dtype in rng.permutation(TYPES) if defined(op, dtype)]
    for i, dtype in enumerate(dtypes[:4] if device.emulated else dtypes * 2):
        with forced(**device.schedules((3,))[i % 4]):
            random_case(device, rng, op, str(dtype))


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "uint64", "float16", "float64", "complex64"]
)
@pytest.mark.parametrize(
    "op", ["sum", "prod", "min", "max", "mean", "argmax", "any", "all", "var", "std"]
)
def test_result_types_and_shapes_are_numpys(op, dtype):
    x = np.ones((2, 3, 4), dtype)
    for axis in (None, 1, -1) if defined(op, dtype) else ():
        for keepdims in (False, True):
            got, want = (
                getattr(library, op)(x, axis=axis, keepdims=keepdims) for library in (tenfold, np)
            )
            assert (type(got), got.dtype, got.shape) == (type(want), want.dtype, want.shape)
    if not defined(op, dtype):
        pytest.raises(TypeError, getattr(tenfold, op), x)


def test_empty(device):
    x = np.empty((0, 3), np.float32)
    for op, value in [
        ("sum", 0),
        ("prod", 1),
        ("mean", np.nan),
        ("var", np.nan),
        ("logsumexp", -np.inf),
        ("all", True),
        ("vector_norm", 0),
    ]:
        np.testing.assert_array_equal(getattr(device, op)(x, axis=0), [value] * 3)
    assert device.sum(x, axis=1).shape == (0,)
    assert device.max(x, axis=0, initial=-7).tolist() == [-7] * 3
    for op in ("min", "max", "argmin", "max_with_index"):
        pytest.raises(ValueError, getattr(device, op), x, axis=0).match("no element")


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_propagates_from_any_position_with_one_pattern(hardware, dtype):
    x = np.ones((70, 70), ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
    x.view(f"i{x.itemsize}")[np.diag_indices(70)] = -1  # A negative NaN with a payload.
    for op in ("sum", "prod", "min", "max", "mean", "var", "std", "vector_norm", "logsumexp"):
        for axis in (0, 1):
            assert same_bits(
                getattr(hardware, op)(x, axis=axis), np.full(70, np.nan).astype(x.dtype)
            ), op
    assert (
        hardware.argmax(x, axis=0).tolist()
        == hardware.argmin(x, axis=1).tolist()
        == list(range(70))
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("op", "sign"), [("max_with_index", 1), ("min_with_index", -1)])
def test_extremes_among_ties_neighbours_zeros_and_nans(device, op, sign, dtype):
    limits, rng = np.finfo(dtype), np.random.default_rng(8)
    sizes = [0, limits.smallest_subnormal, 1, 1 + limits.eps, limits.max, np.inf, np.nan]
    values = np.array([side * size for size in sizes for side in (1.0, -1.0)], dtype)
    # Each row is drawn from three values, so that any of them may be its extreme.
    x = np.take_along_axis(rng.choice(values, (900, 3)), rng.integers(0, 3, (900, 21)), 1)
    keep = rng.random(x.shape) < rng.random((900, 1))
    keep[:, 7] = True
    for where in (None, keep):
        value, index = getattr(device, op)(x, axis=1, where=where)
        for row, kept, got, place in zip(
            sign * x, keep | (where is None), value, index, strict=True
        ):
            assert place == np.flatnonzero(kept)[row[kept].argmax()]
            want = row[place] if np.signbit(row[kept]).all() else row[place] + 0
            np.testing.assert_equal(sign * got, want)  # It tells the zeros apart.


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats_convert_exactly(hardware, dtype):
    kind = np.dtype(getattr(ml_dtypes, dtype, dtype))
    every = np.arange(2 ** (8 * kind.itemsize)).astype(f"u{kind.itemsize}").view(kind)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        np.testing.assert_array_equal(hardware.max(every, axis=(), dtype="float32"), wide)
        steps = np.unique(wide[np.isfinite(wide)]).astype(np.float64)
        ties = (steps[1:] + steps[:-1]) / 2
        tried = np.concatenate([steps, ties, steps * 1.07, [np.inf]]).astype(np.float32)
        np.testing.assert_array_equal(
            hardware.max(tried, axis=(), dtype=kind).astype(np.float32),
            tried.astype(kind).astype(np.float32),
        )
        far = np.array(
            [1e300, -1e39, 1e-300, -1e-42, 5e-324, np.uint64(0x7FF << 52 | 1).view("f8")]
        )
        # Just beside a tie in f64, which rounding through f32 would miss.
        for values, want in [
            (np.nextafter(ties, np.inf), steps[1:]),
            (np.nextafter(ties, -np.inf), steps[:-1]),
            (np.r_[ties, far], np.r_[ties, far].astype(np.float32).astype(kind)),
        ]:
            got = hardware.max(values, axis=(), dtype=kind)
            np.testing.assert_array_equal(got.astype(np.float64), want.astype(np.float64))


@pytest.mark.parametrize(
    ("dtype", "offset"), [("float32", 1e6), ("float64", 1e14), ("complex64", 1e6)]
)
def test_variance_ignores_the_offset(hardware, dtype, offset):
    x = (draw(np.random.default_rng(1), (3000, 40), dtype) + offset).astype(dtype)
    for axes in [(0,), (1,), (0, 1)]:
        run(hardware, "var", x, axes)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_no_avoidable_overflow_or_underflow(hardware, dtype):
    limits = np.finfo(dtype)
    base = draw(np.random.default_rng(2), (3, 200), dtype)
    for factor in (limits.max / 1e4, limits.tiny * 1e3):
        x = base * factor
        run(hardware, "std", x, (1,))
        for ord in (2, 3, 4, 5, -2, 7.5):
            run(hardware, "vector_norm", x, (1,), ord=ord)
    assert hardware.prod(np.tile(np.array([2, 0.5], dtype), 50_000)) == 1
    assert hardware.prod(np.repeat(np.array([2.0**100, 2.0**-100], dtype), 500)) == 1
    assert hardware.var_mean(np.array([1, np.inf, 2], dtype))[1] == np.inf


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_logsumexp_keeps_a_tiny_term_down_to_the_last_subnormal(device, dtype):
    lowest = 1.2 * np.log(float(np.finfo(dtype).smallest_subnormal))
    x = np.random.default_rng(4).uniform(lowest, -40, 4000).astype(dtype)
    x[:3] = -np.inf, np.finfo(dtype).min, -1e6
    want = np.exp(x.astype(np.longdouble))
    got = device.logsumexp(np.stack([np.zeros_like(x), x], 1), 1)
    ulps = 3 if device.name == "cuda" else 1.1  # CUDA allows its expf 2, and its log1p 1.
    assert (abs(got - want) / np.spacing(want.astype(dtype))).max() < ulps


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_a_narrow_product_survives_any_run_of_extreme_factors(device, dtype):
    rng = np.random.default_rng(3)
    x = np.repeat(np.array([2.0**126, 2.0**-126, 2.0**-149, 2.0**74.5], dtype), [40, 40, 20, 40])
    rows = np.repeat(np.stack([x, x[::-1]]), 3, 1)
    # Two in three are masked, at any place in a leaf.
    where = rng.permuted(np.tile([True, False, False], (2, x.size, 1)), axis=2).reshape(2, -1)
    np.testing.assert_allclose(device.prod(rows, axis=1, where=where), 1, rtol=1e-5)
    assert device.prod(x[:80], initial=0.1) == np.float32(0.1)


def test_the_modulus_of_huge_and_tiny_complex_numbers(device):
    sizes = np.exp2(np.arange(-1070.0, 1021, 11))
    z = np.concatenate([sizes * (3 + 4j), [0, complex(np.inf, np.nan), complex(1, np.nan)]])
    np.testing.assert_array_equal(device.vector_norm(z, axis=(), ord=1), abs(z))


def test_the_modulus_of_any_complex64(device):
    parts = np.array([0, 1e-45, -3e-39, 3, -4, 0.1, 2e38, np.inf, -np.inf, np.nan], np.float32)
    x = np.stack(np.meshgrid(parts, parts), -1).view(np.complex64).reshape(-1, 1)
    want = np.hypot(x.real, x.imag, dtype=float)[:, 0].astype(np.float32)
    np.testing.assert_array_equal(device.vector_norm(x, axis=1, ord=1), want)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
def test_small_integers_at_their_limits(device, dtype):
    if device.emulated and dtype not in ("int8", "uint16"):
        pytest.skip("the emulator takes two types, for time")
    limits, rng = np.iinfo(dtype), np.random.default_rng(4)
    pairs = [(limits.min, limits.min + 1), (limits.max, limits.max - 1), (limits.min, limits.max)]
    x = np.array([rng.choice(pair, 3001, p=[0.999, 0.001]) for pair in pairs], dtype)
    run(device, "var_mean", x, (1,), correction=1)
    run(device, "mean", x, (1,), where=rng.random(x.shape) < 0.9)
    np.testing.assert_array_equal(device.vecdot(x, x), (x.astype(object) ** 2).sum(1))


def test_integers_wrap_but_their_means_do_not(hardware):
    x = np.full(6, 2**62, np.int64)
    assert hardware.sum(x) == x.sum()
    assert hardware.mean(x) == 2.0**62
    assert hardware.sum(np.full(300, 255, np.uint8), dtype="uint8") == 300 * 255 % 256


def test_dtype_widens_without_a_copy(device):
    x = np.full(5000, 1 + 2**-7, ml_dtypes.bfloat16)
    assert same_bits(device.sum(x, dtype="float32"), np.float32(5000 * (1 + 2**-7)))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64", *COMPLEX])
def test_a_mean_overflows_only_if_its_result_does(device, dtype):
    limits = ml_dtypes.finfo(np.dtype(dtype))
    x = np.random.default_rng(3).uniform(0.5, 0.99, (40, 300)) * float(limits.max)
    x[0] = float(limits.smallest_subnormal) * 3  # Which scaling down would lose.
    x = (x * (1 - 0.5j) if dtype in COMPLEX else x).astype(dtype)
    for schedule in [{}] if device.emulated else device.schedules((1, 3)):
        with forced(**schedule):
            for axes in [(0,), (1,)]:
                run(device, "mean", x, axes)
            run(device, "mean", x, (1,), where=np.arange(300) % 3 > 0)
    with np.errstate(all="ignore"):
        check(device.var_mean(x, axis=1)[1], "mean", x, (1,))
    total = tenfold.Accumulator("mean", 0).update(device.put(x[:9])).update(device.put(x[9:]))
    check(device.get(total.result()), "mean", x, (0,))


@pytest.mark.parametrize(("dtype", "offset"), [("int64", -(2**62)), ("uint64", 2**64 - 1001)])
def test_the_variance_of_large_integers_keeps_their_differences(device, dtype, offset):
    small = np.random.default_rng(4).integers(0, 1000, (50, 300))
    x = small.astype(dtype) + np.array(offset, dtype)
    for schedule in [{}] if device.emulated else device.schedules((1, 3)):
        for axis in (0, 1):
            with forced(**schedule):
                np.testing.assert_allclose(device.var(x, axis=axis), small.var(axis), rtol=1e-14)
    limits = np.iinfo(dtype)
    assert device.std(np.array([limits.min, limits.max], dtype)) == 2.0**63


@pytest.mark.parametrize(
    ("first", "second", "axis"),
    [
        ((3, 3), (3,), 0),
        ((3,), (3, 4), 0),
        ((2, 5, 4), (4, 5), 1),
        ((5, 3, 4), (5, 1), 0),
        ((2, 3, 4), (3, 1), -2),
    ],
)
def test_vecdot_finds_its_axis_in_each_input(device, first, second, axis):
    rng = np.random.default_rng(5)
    x, y = rng.integers(-9, 9, first), rng.integers(-9, 9, second)
    want = np.vecdot(x, y, axis=axis)
    np.testing.assert_array_equal(device.vecdot(x, y, axis=axis), want, strict=True)
    total = tenfold.Accumulator("vecdot", axis).update(device.put((x, y)))
    np.testing.assert_array_equal(device.get(total.result()), want, strict=True)


def test_vecdot_stretches_no_summed_axis():
    for shapes in [((2, 3), (2, 1)), ((1,), (2, 3))]:
        pytest.raises(ValueError, tenfold.vecdot, *map(np.ones, shapes)).match("expected equal")


def test_any_integer_serves_as_a_count_or_axis():
    class Two:
        def __index__(self):
            return 2

    x = np.ones((2, 2, 2))
    for two in (np.int64(2), np.uint8(2), Two()):
        assert tenfold.sum(x, two).shape == tenfold.reduce_to(x, (two, two)).shape == (2, 2)
        assert tenfold.reduce_axis(x.ravel(), two, two, two).tolist() == [[2, 2]] * 2
        assert tenfold.sum_into(x, np.zeros(1), two) == 8
        assert tenfold.var(np.arange(4), correction=two) == 2.5
        total = tenfold.Accumulator("argmax", two, extents=[4]).update(x, two)
        assert total.result().tolist() == [[2, 2]] * 2
