"""Cumulative sums and products, against NumPy and against the tree that defines their bits."""

import ml_dtypes
import numpy as np
import pytest
from devices import forced
from reference import TYPES, draw, misaligned, random_view, same_bits, spread, widen

import tenfold
from tenfold import _core, as_field


def sklansky(x, axis):
    """Level by level, the later half of each subtree takes the earlier half's total."""
    sums = np.moveaxis(x, axis, 0) + 0
    places = np.arange(len(sums))
    for half in 2 ** np.arange(max(len(sums) - 1, 0).bit_length()):
        later = places[places & half != 0]
        sums[later] += sums[later // half * half - 1]
    return np.moveaxis(sums, 0, axis)


def check_scan(device, op, x, axis, **options):
    got = getattr(device, f"cumulative_{op}")(x, axis, **options)
    label = f"{op} of {x.dtype}{x.shape} {x.strides} {axis} {options.keys()}"
    assert got.dtype == getattr(tenfold, op)(x.flat[:1]).dtype, label
    if device.name != "cpu":
        assert same_bits(got, getattr(tenfold, f"cumulative_{op}")(x, axis, **options)), label
    keep = options.get("where", True) & ((x == x) | (not options.get("skip_nan")))
    whole = got.dtype.kind in "iu"
    terms = np.where(keep, x.astype(got.dtype) if whole else widen(x), int(op == "prod"))
    flip = (lambda a: np.flip(a, axis)) if options.get("reverse") else np.asarray

    def scan(values):
        initial = options.get("include_initial", False)
        return flip(
            getattr(np, f"cumulative_{op}")(flip(values), axis=axis, include_initial=initial)
        )

    if whole:
        return np.testing.assert_array_equal(got, scan(terms), label, strict=True)
    want, limits = scan(terms), ml_dtypes.finfo(got.dtype)
    steps = x.shape[axis] if op == "prod" else x.shape[axis].bit_length()
    inner = 2.0**-51 if op == "prod" or limits.nmant > 23 else 2.0**-23
    slack = scan(abs(terms)) * inner * steps + abs(want) * float(limits.eps)
    assert got.shape == want.shape, label
    assert (abs(widen(got) - want) <= slack + float(limits.smallest_subnormal)).all(), label


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("op", ["sum", "prod"])
def test_any_view(hardware, op, dtype):
    rng = np.random.default_rng(TYPES.index(dtype))
    for _ in range(20 if hardware.name == "cpu" else 3):
        x = random_view(rng, dtype, op, 400 if "float8" in dtype else 6000)[0]
        options = {name: True for name in ("reverse", "include_initial") if rng.random() < 0.3}
        if rng.random() < 0.3:
            shape = [n if rng.random() < 0.7 else 1 for n in x.shape]
            options["where"] = np.asarray(rng.random(shape) < 0.7)
        with forced(splits=int(rng.choice([0, 0, 3]))):
            check_scan(hardware, op, x, int(rng.integers(x.ndim)), **options)


@pytest.mark.parametrize(
    ("op", "dtype", "shape", "axis", "options"),
    [
        ("sum", "bfloat16", (3, 4504), 1, {}),
        ("sum", "int8", (700, 3), 0, {"reverse": True, "include_initial": True}),
        ("sum", "complex64", (2, 1100), 1, {"where": np.arange(1100) % 3 > 0}),
        ("prod", "float32", (150, 36), 0, {"skip_nan": True}),
        ("prod", "int32", (5, 0), 1, {"include_initial": True}),
    ],
)
def test_options_and_types(device, op, dtype, shape, axis, options):
    x = draw(np.random.default_rng(0), shape, dtype, op)
    if options.get("skip_nan"):
        x[::7] = np.nan
    check_scan(device, op, x, axis, **options)


#: On a GPU: one thread, part of a warp, several warps, and chunks in one, two and three levels.
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((300, 7), 1), ((70, 33), 1), ((3, 1000), 1), ((70_001,), 0), ((4500, 32), 0), ((2, 9, 6), 1)],
)
def test_the_bits_are_those_of_one_tree_on_every_device(device, shape, axis):
    """So they depend on no batch, layout, schedule or later element."""
    x = spread(np.random.default_rng(len(shape)), shape, "float32")
    want = sklansky(x, axis)
    assert not same_bits(want, np.cumsum(x, axis))
    schedules = device.schedules() if device.name == "cpu" else [{}, {"wide_indices": True}]
    for overrides in schedules[: 1 if device.emulated and len(shape) != 1 else None]:
        with forced(**overrides):
            assert same_bits(device.cumulative_sum(x, axis), want), overrides
    if not device.emulated:
        assert same_bits(device.cumulative_sum(misaligned(x, 1), axis), want)
        assert same_bits(device.cumulative_sum(x.T.copy(), x.ndim - 1 - axis).T, want)
        backward = device.cumulative_sum(np.flip(x, axis).copy(), axis, reverse=True)
        assert same_bits(np.flip(backward, axis), want)


@pytest.mark.parametrize(
    ("shape", "axis"), [((130, 8200), 1), ((1100, 1024), 0), ((32_001, 33), 1), ((210_001, 5), 1)]
)
def test_large_inputs_have_the_same_tree(device, shape, axis):
    x = spread(np.random.default_rng(5), shape, "float32")
    assert same_bits(device.cumulative_sum(x, axis), sklansky(x, axis))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64"])
@pytest.mark.parametrize("op", ["sum", "prod"])
def test_a_longer_axis_or_a_batch_changes_no_bit(hardware, op, dtype):
    rng = np.random.default_rng(6)
    scan, x = getattr(hardware, f"cumulative_{op}"), draw(rng, (9, 20_000), dtype, op)
    whole, backward = scan(x, 1), scan(x, 1, reverse=True)
    assert same_bits(scan(np.asfortranarray(x), 1), whole)
    for length in (1, 33, 4097, 12_345):
        assert same_bits(scan(x[4, :length]), whole[4, :length])
        assert same_bits(scan(x[4, -length:], reverse=True), backward[4, -length:])


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_a_sum_of_non_negative_numbers_can_be_searched(hardware, dtype):
    rng = np.random.default_rng(7)
    x = (abs(spread(rng, 3_000_000, "float64")) ** 4 * (rng.random(3_000_000) < 0.7)).astype(dtype)
    steps = np.diff(hardware.cumulative_sum(x).astype(float))
    assert (steps >= 0).all()
    assert not steps[x[1:] == 0].any()


def test_the_error_grows_with_the_logarithm(hardware):
    x = np.full(2**22, 0.1, np.float32)
    want = np.arange(1, len(x) + 1) * float(x[0])
    np.testing.assert_allclose(hardware.cumulative_sum(x), want, 22 * 2.0**-24)


def test_a_product_that_overflows_spoils_no_other(device):
    x = np.array([1e300, 1e300, 1e-300, 1e-300, 1e-300, 1e-300, 1e300, 1e300])
    want = [1e300, np.inf, 1e300, 1, 1e-300, 0, 1e-300, 1]
    np.testing.assert_allclose(device.cumulative_prod(x), want, 1e-14)


def test_nan_and_infinity_reach_only_later_results(device):
    x = np.ones(70_001, np.float32)
    x[[5000, 60_000]] = np.inf, -np.inf
    assert same_bits(
        device.cumulative_sum(x), np.r_[1:5001, [np.inf] * 55_000, [np.nan] * 10_001].astype("f4")
    )


def test_fields(device):
    prime, rng = 2**31 - 1, np.random.default_rng(8)
    words = rng.integers(1, prime, (1500, 2), np.uint32)
    sums = device.cumulative_sum(as_field(np.asfortranarray(words), "cm31"))
    np.testing.assert_array_equal(sums, np.cumsum(words, 0, np.uint64) % prime)
    products = device.cumulative_prod(as_field(words[:, 0], "mersenne31"), include_initial=True)
    assert products.tolist() == [1, *(np.cumprod(words[:, 0].astype(object)) % prime)]


@pytest.mark.parametrize("field", _core.DTYPES[_core.DTYPES.index("koalabear") :])
def test_each_result_of_a_field_is_its_prefixs_reduction(hardware, field):
    code = _core.DTYPES.index(field)
    degree, bits = tenfold._fields.degree(code), tenfold._fields.word_bits(code)
    words = np.random.default_rng(9).integers(1, 2**30, (5000, degree), f"uint{bits}").squeeze()
    for op in ("sum", "prod"):
        results = getattr(hardware, f"cumulative_{op}")(as_field(words, field))
        for length in (1, 4097, 5000):
            want = getattr(tenfold, op)(as_field(words[:length], field))
            np.testing.assert_array_equal(results[length - 1], want)


def test_out_may_be_the_input_or_of_another_type(device):
    x = spread(np.random.default_rng(10), 70_001, "float32")
    given = device.put(x.copy())
    with forced(splits=3):
        assert same_bits(device.get(tenfold.cumulative_sum(given, out=given)), sklansky(x, 0))
    wide = device.cumulative_sum(x[:99], out=np.zeros(198)[::-2])
    assert same_bits(wide, sklansky(x[:99].astype(float), 0))


X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tenfold.cumulative_sum(X), r"axis is None for shape \[2, 3\]"),
        (lambda: tenfold.cumulative_sum(X, (0, 1)), "axis has"),
        (lambda: tenfold.cumulative_sum(X, 2), "axis"),
        (lambda: tenfold.cumulative_prod(X, 0, dtype=int), "cannot hold this cumulative_prod"),
        (lambda: tenfold.cumulative_sum(X, 1, include_initial=True, out=X), r"expected \[2, 4\]"),
        (lambda: tenfold.cumulative_sum(X, 1, out=X[:, ::-1]), "overlaps the input"),
        (lambda: tenfold.cumulative_sum(X, 1, where=np.ones(2, bool)), "where has shape"),
    ],
)
def test_bad_arguments_are_named(call, message):
    pytest.raises((ValueError, TypeError), call).match(message)
    assert (X == 1).all()
