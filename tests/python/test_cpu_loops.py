"""The CPU's vector code, on every instruction set: its conversions, copies and functions."""

import math
from functools import partial

import numpy as np
import pytest
from devices import forced
from reference import check, draw, misaligned, same_bits, spread

import tenfold


@pytest.fixture(params=tenfold._core.instruction_sets(), autouse=True)
def instruction_set(request):
    with forced(instruction_set=request.param):
        yield


def each(function, *operands):
    return tenfold.map_reduce(function, *operands, op="max", axis=())


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        ("sum", "uint8"),
        ("minmax", "int16"),
        ("argmax", "float16"),
        ("max_with_index", "int8"),
        ("sum", "float32"),
        ("var", "float32"),
        ("var", "uint8"),
        ("prod", "float64"),
        ("mean", "complex128"),
    ],
)
def test_short_lines_of_every_length(op, dtype):
    """Their counts end tiles at many places, and masks keep some axes from merging."""
    rng = np.random.default_rng(0)
    shapes = [(int(rng.integers(8, 200)), length) for length in [*range(1, 36), 49, 101, 255]]
    shapes += [(70, 9, 3), (33, 3, 17), (9, 2, 5, 7), (1, 3000, 3), (40, 11, 6, 5)]
    for shape in shapes:
        x = misaligned(draw(rng, shape, dtype, op), 1)
        for flags in (None, shape, (*shape[:-1], 1)):
            options = {} if flags is None else {"where": rng.random(flags) < 0.8}
            options |= {"initial": 1} if flags and op == "minmax" else {}
            for axis in (1,) if len(shape) < 4 else (0, 1):
                check(getattr(tenfold, op)(x, axis, **options), op, x, (axis,), **options)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "float16"])
def test_every_code_of_a_narrow_float_widens(dtype):
    size = np.dtype(dtype).itemsize
    x = np.arange(256**size, dtype=f"u{size}").view(dtype)
    want = x.astype(np.float32)
    got = tenfold.map_reduce(np.negative, x, op="max", axis=(), dtype="float32")
    assert same_bits(got, np.where(want == want, -want, np.float32("nan")))
    np.testing.assert_array_equal(tenfold.sum(x, (), dtype="float64"), want)
    np.testing.assert_array_equal(tenfold.any(x, ()), want != 0)
    in_the_fold = tenfold.max(x, (), dtype="float32")
    assert same_bits(in_the_fold, np.where(want == want, want, np.float32("nan")))


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_long_integers_round_to_the_nearest_float64(dtype):
    limits = np.iinfo(dtype)
    steps = [(sign, power, k) for sign in (1, -1) for power in range(53, 65) for k in range(-3, 4)]
    ties = [sign * (2**power + k * 2 ** (power - 53)) for sign, power, k in steps]
    near = [0, limits.max, *(tie + gap for tie in ties for gap in (-1, 0, 1))]
    values = [value for value in near if limits.min <= value <= limits.max]
    got = tenfold.mean(np.array(values, dtype), ())
    assert same_bits(got, np.array([float(value) for value in values]))


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "bfloat16", "float32"])
@pytest.mark.parametrize("op", ["sum", "minmax", "var"])
def test_a_fold_sifts_by_nan_and_by_any_mask(op, dtype):
    rng = np.random.default_rng(5)
    options = {"initial": 1} if op == "minmax" else {}
    reduce = partial(getattr(tenfold, op), dtype="float32", **options)
    for shape in [(70, 131), (9, 300), (150, 5)]:
        x = draw(rng, shape, dtype, op)
        for flags, share in [(shape, 0.9), (shape, 0.1), ((shape[0], 1), 0.7), (shape[1:], 0.7)]:
            where = rng.random(flags) < share
            gaps = np.where(where, x, np.nan).astype(dtype)
            for axis in (0, 1):
                got = reduce(gaps, axis, where=where)
                check(got, op, np.float32(x), (axis,), where=where, **options)
                # A broadcast mask may keep axes from merging, and so have another tree.
                dense = reduce(x, axis, where=np.broadcast_to(where, shape).copy())
                assert same_bits(reduce(gaps, axis, skip_nan=True), dense)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64"])
@pytest.mark.parametrize("channels", [2, 3, 4, 5])
def test_a_value_for_each_pixel_serves_all_of_its_channels(channels, dtype):
    rng = np.random.default_rng(channels)
    x = rng.integers(0, 11, (19, 301, channels)).astype(dtype)
    scale, where = rng.integers(0, 11, (19, 301, 1)).astype(dtype), rng.random((19, 301, 1)) < 0.7
    for axis in (0, 1, 2, (0, 1), (0, 2)):
        assert np.array_equal(tenfold.sum(x, axis, where=where), x.sum(axis, where=where))
        scaled = tenfold.map_reduce(lambda a, b: a * b, x, scale, axis=axis)
        assert np.array_equal(scaled, (x * scale).sum(axis))


def test_a_variance_finds_its_pivot_among_few_elements():
    """Were it zero, the squares of so large an offset would cancel."""
    x = np.full((100, 64), np.nan, np.float32)
    for lane in range(64):
        x[lane : lane + 3, lane] = 2.0**23 + np.array([1, 2, 2]) + lane
    np.testing.assert_allclose(tenfold.var(x, 0, skip_nan=True), 2 / 9, rtol=1e-6)


def test_any_byte_but_zero_is_true():
    flags = np.random.default_rng(1).choice(np.uint8([0, 2, 4, 128, 255]), (300, 3))
    for axis in (0, 1, ()):
        for op in ("any", "all", "max", "min", "sum"):
            got = getattr(tenfold, op)(flags.view(bool), axis)
            assert same_bits(got, getattr(np, op)(flags != 0, axis)), op
        np.testing.assert_allclose(tenfold.mean(flags.view(bool), axis), (flags != 0).mean(axis))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
@pytest.mark.parametrize("op", ["min", "max"])
def test_the_first_extreme_of_narrow_integers(op, dtype):
    """It lies in any slot of a long leaf, or is the very value that a leaf starts from."""
    limits, locate = np.iinfo(dtype), getattr(tenfold, f"{op}_with_index")
    worst, best = (limits.max, limits.min) if op == "min" else (limits.min, limits.max)
    places = np.r_[0:33_000:127, 16_383, 16_384]
    x = np.full((len(places), 33_000), worst, dtype)
    kept = np.arange(33_000) >= places[:, None]
    assert same_bits(locate(x, 1, where=kept), (x[:, 0], places))
    x[kept] = best
    for view, axis in [(x, 1), (x.T.copy(), 0)]:
        assert same_bits(locate(view, axis), (x[:, -1], places))
        assert same_bits(getattr(tenfold, f"arg{op}")(view, axis), places)


def test_a_count_does_not_wrap_in_its_lanes():
    for shape in [(70_000, 3), (700, 130)]:
        flags = np.full(shape, 255, np.uint8).view(bool)
        assert tenfold.count_nonzero(flags) == flags.size
        assert (tenfold.count_nonzero(flags, 0) == len(flags)).all()


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize("order", [1, 3, 4, np.inf])
def test_a_norm_ignores_every_sign(order, dtype):
    x = np.random.default_rng(6).integers(-3, 4, (6, 70)).astype(dtype)
    x[1:5, 66] = -np.inf, np.nan, -np.nan, -9
    x[2:4, 3], x[5] = np.inf, -0.0
    want = tenfold.vector_norm(abs(x), 1, ord=order)
    wide = np.linalg.vector_norm(x.astype(float), axis=1, ord=order)
    np.testing.assert_allclose(want.astype(float), wide, 2.0**-8)
    assert same_bits(tenfold.vector_norm(x, 1, ord=order), want)
    assert same_bits(tenfold.vector_norm(x.T.copy(), 0, ord=order), want)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "ulps"),
    [("log", 1), ("log1p", 1.5), ("log2", 2), ("hypot", 1.5), ("expm1", 3), ("tanh", 3)],
)
def test_transcendental_functions(name, ulps, dtype):
    rng, function, limits = np.random.default_rng(2), getattr(np, name), np.finfo(dtype)
    special = [
        0,
        -0.0,
        1,
        -1,
        8,
        27,
        np.inf,
        -np.inf,
        np.nan,
        limits.max,
        limits.smallest_subnormal,
    ]
    anything = np.frombuffer(rng.bytes(160_000), dtype)
    x = np.r_[np.array(special, dtype), anything, *(draw(rng, 20_000, dtype) * n for n in (1, 9))]
    operands = [x, np.roll(x, 2)][: function.nin]
    with np.errstate(all="ignore"):
        operands = [operand * 1 for operand in operands]  # No NaN signals.
        got, want = each(function, *operands), function(*np.longdouble(operands))
        rounded = want.astype(dtype)
        ordinary = np.isfinite(rounded) & (want != 0)
        error = abs(got - want) / np.spacing(np.minimum(abs(rounded), limits.max / 2))
    assert error[ordinary & (abs(rounded) < limits.max / 2)].max() <= ulps
    assert np.isfinite(got[ordinary]).all()
    assert same_bits(got[~ordinary], np.where(want == want, rounded, np.nan)[~ordinary])


def test_the_root_of_a_cube_is_its_base():
    x = np.ldexp(np.arange(1.0, 4001), np.arange(4000) % 2000 - 1060)
    np.testing.assert_array_equal(tenfold.vector_norm(x, (), ord=3), x)


def test_a_product_rounds_once_on_its_way_out_of_the_range():
    rng = np.random.default_rng(3)
    fractions, halves = 1 + rng.random(4000), np.r_[-560:-500, 500:520][rng.integers(80, size=4000)]
    x = np.c_[fractions, 2.0**halves, 2.0**halves]
    want = [
        math.ldexp(a, 2 * int(n)) if n < 512 else np.inf
        for a, n in zip(fractions, halves, strict=True)
    ]
    assert tenfold.prod(x, 1).tolist() == want


def test_an_infinite_part_makes_a_norm_infinite():
    x = np.complex64([[1, complex(np.inf, np.nan)], [complex(np.nan, -np.inf), 1], [np.nan, 1]])
    np.testing.assert_array_equal(tenfold.vector_norm(x, 1), [np.inf, np.inf, np.nan])


@pytest.mark.parametrize(
    ("op", "dtype", "masked"),
    [
        ("sum", "float32", False),
        ("sum", "float32", True),
        ("argmax", "float16", False),
        ("var", "float64", False),
    ],
)
def test_columns_from_beyond_the_caches_keep_their_bits_in_wider_tiles(op, dtype, masked):
    rng, function = np.random.default_rng(5), getattr(tenfold, op)
    rows = draw(rng, (131, 9001), dtype, op)
    x = rows[rng.integers(131, size=(33 << 20) // rows[0].nbytes)]
    where = rng.random(x.shape[1]) < 0.8

    def options(part):
        return {"where": where[part]} if masked else {}

    whole = function(x, 0, **options(np.s_[:]))
    for part in np.s_[:2100], np.s_[2100:6000], np.s_[6000:]:
        assert same_bits(whole[part], function(x[:, part], 0, **options(part)))
    check(whole[::97], op, x[:, ::97], (0,), **options(np.s_[::97]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_exact_sum_tells_overflow_from_nan(dtype):
    x, largest = spread(np.random.default_rng(4), (5, 4000), dtype), np.finfo(dtype).max
    x[:, :2000:2], x[:, 2000::2] = largest, -largest
    x[1:, 77] = np.nan, np.inf, -np.inf, np.inf
    x[4, 3001] = -np.inf
    want = [tenfold.sum(x[0, 1::2], mode="exact"), np.nan, np.inf, -np.inf, np.nan]
    assert same_bits(tenfold.sum(x, 1, mode="exact"), np.array(want, dtype))
    assert same_bits(tenfold.sum(x.T.copy(), 0, mode="exact"), np.array(want, dtype))
    assert np.isnan(tenfold.sum(x[3], initial=np.inf, mode="exact"))
