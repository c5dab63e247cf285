"""Top-k against a stable sort, and quantiles against NumPy and exact arithmetic."""

import json
import re
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from devices import forced
from reference import COMPLEX, TYPES, draw, misaligned, random_view, rows_of, same_bits

import tenfold

CASES = json.loads((Path(__file__).parents[1] / "data/order.json").read_text())["cases"]
REAL = [name for name in TYPES if name not in COMPLEX]
METHODS = ["linear", "lower", "higher", "nearest", "midpoint"]
LAWS = ["random", "awkward", "constant", "ascending", "descending", "organ pipe"]


def is_float(dtype):
    return np.dtype(dtype).kind not in "biu"


def data(rng, shape, dtype, law):
    """Awkward data is full of ties, and of the values at a type's ends."""
    x = draw(rng, shape, dtype)
    if law == "awkward" and x.dtype.kind != "b":
        limits = (ml_dtypes.finfo if is_float(dtype) else np.iinfo)(x.dtype)
        rare = [np.nan, -np.nan, np.inf, -np.inf] if is_float(dtype) else []
        usual = [0.0, -0.0, -1, limits.smallest_subnormal] if is_float(dtype) else [0, 2]
        with np.errstate(invalid="ignore"):
            values = np.array([*[*usual, 1, limits.min, limits.max] * 9, *rare], x.dtype)
        return values[rng.integers(0, len(values), shape)]
    if law == "constant":
        return np.full(shape, x.flat[0], dtype)
    rising = x.ravel()[np.argsort(x.ravel().astype(float))]
    orders = {
        "ascending": rising,
        "descending": rising[::-1],
        "organ pipe": np.concatenate([rising[::2], rising[1::2][::-1]]),
    }
    return np.ascontiguousarray(orders.get(law, x)).reshape(shape)


def check_top_k(device, x, k, axis=-1, largest=True, sorted=True):
    values, indices = device.top_k(x, k, axis, largest=largest, sorted=sorted)
    # Ranks put NaN last and tie the zeros, and unlike the values they can be negated.
    ranks = np.unique(x.astype(float) if is_float(x.dtype) else x, return_inverse=True)[1]
    order = np.argsort(ranks.reshape(x.shape) * (-1 if largest else 1), axis, stable=True)
    want = order.take(range(k), axis)
    want = want if sorted else np.sort(want, axis)
    label = f"{x.dtype}{x.shape} {x.strides} k={k} axis={axis} {largest=} {sorted=}"
    np.testing.assert_array_equal(indices, want, label, strict=True)
    picked = np.take_along_axis(x, want, axis)
    assert values.dtype == x.dtype, label
    numbers = picked == picked
    assert same_bits(values[numbers], picked[numbers]), label
    assert (values != values)[~numbers].all(), label


def exact_quantile(row, q, method):
    """In rational arithmetic, from the place that float64 gives."""
    if not row or any(value != value for value in row):
        return np.nan
    row, place = sorted(row), (len(row) - 1) * q
    low, high = row[int(np.floor(place))], row[int(np.ceil(place))]
    if method in ("lower", "higher", "nearest") or low == high:
        return {"lower": low, "higher": high}.get(method, row[round(place)])
    if np.isinf(float(low)) or np.isinf(float(high)):
        return low + high
    weight = Fraction(place % 1 if method == "linear" else 0.5)
    return float(Fraction(low) + (Fraction(high) - Fraction(low)) * weight)


def check_quantile(device, x, q, axes, method="linear", **options):
    got = device.quantile(x, q, axes, method=method, **options)
    label = f"{x.dtype}{x.shape} {x.strides} {axes} {q} {method} {list(options)}"
    whole = not is_float(x.dtype) and method in METHODS[1:4] and "where" not in options
    assert got.dtype == (x.dtype if whole else tenfold.mean(x.flat[:1]).dtype), label
    if device.name != "cpu":
        assert same_bits(got, tenfold.quantile(x, q, axes, method=method, **options)), label
    keep = np.broadcast_to(options.get("where", True), x.shape)
    keep = rows_of(keep & (x == x) if options.get("skip_nan") else keep, axes)
    rows = rows_of(x.astype(float) if is_float(x.dtype) else x, axes)
    assert got.shape == (len(q), *rows.shape[:-1]), label
    for place in np.ndindex(rows.shape[:-1]):
        row, own = rows[place][keep[place]].tolist(), got[(slice(None), *place)]
        want = [exact_quantile(row, each, method) for each in q]
        if whole:
            assert own.tolist() == want, label
            continue
        limits = ml_dtypes.finfo(got.dtype)
        for value, truth, share in zip(own.astype(float), want, q, strict=True):
            ends = [abs(float(exact_quantile(row, share, end))) for end in ("lower", "higher")]
            slack = 0 if not np.isfinite(ends).all() else max(ends) * 2.0**-51
            slack += float(limits.smallest_subnormal)
            np.testing.assert_allclose(
                value, float(truth), float(limits.eps) / 2, slack, True, label
            )


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["pitfall"])
def test_pitfall(device, case):
    call = case["call"].replace("10**6", "10**4" if device.emulated else "10**6")
    for name in ("set_num_threads", "get_num_threads"):
        call = call.replace(f"tenfold.{name}", f"host.{name}")
    got = np.asarray(eval(call, {"tenfold": device, "host": tenfold, "np": np}), float).ravel()
    np.testing.assert_allclose(got, np.array(case["expect"], float).ravel(), case["rtol"])


@pytest.mark.parametrize("dtype", REAL)
def test_top_k_of_any_view_is_the_start_of_a_stable_sort(hardware, dtype):
    rng = np.random.default_rng(REAL.index(dtype))
    for _ in range(25 if hardware.name == "cpu" else 4):
        x = random_view(rng, dtype)[0]
        x = x if rng.random() < 0.5 else data(rng, x.shape, dtype, "awkward").T
        axis = int(rng.integers(x.ndim))
        k = int(rng.choice([1, rng.integers(x.shape[axis] + 1), x.shape[axis]]))
        with forced(splits=int(rng.choice([0, 0, 3]))):
            check_top_k(hardware, x, k, axis, rng.random() < 0.5, rng.random() < 0.7)


@pytest.mark.parametrize("dtype", REAL)
def test_quantiles_of_any_view(hardware, dtype):
    rng = np.random.default_rng(REAL.index(dtype))
    for _ in range(20 if hardware.name == "cpu" else 4):
        x, axes = random_view(rng, dtype, size=500)
        x = x if rng.random() < 0.5 else data(rng, x.shape, dtype, "awkward")
        options = {"skip_nan": True} if rng.random() < 0.5 else {}
        if rng.random() < 0.3:
            shape = [n if rng.random() < 0.7 else 1 for n in x.shape]
            options["where"] = np.asarray(rng.random(shape) < 0.7)
        with forced(splits=int(rng.choice([0, 0, 3]))):
            q = [rng.random(), 1, 0.5, 0][: rng.integers(1, 5)]
            check_quantile(hardware, x, q, axes, rng.choice(METHODS).item(), **options)


#: Between them they take each CUDA kernel with each size of crew, key and index.
@pytest.mark.parametrize(
    ("dtype", "shape", "axis", "k", "options", "overrides"),
    [
        ("float32", (70, 256), 1, 8, {}, {"splits": 1}),
        ("bfloat16", (3, 1501), 1, 333, {"largest": False}, {"splits": 1}),
        ("int8", (21, 40), 0, 5, {"sorted": False}, {"splits": 1}),
        ("float64", (2, 3000), 1, 2048, {}, {}),
        ("bfloat16", (2, 20_001), 1, 50, {}, {"splits": 1}),
        ("float32", (2, 17_000), 1, 700, {"largest": False, "sorted": False}, {}),
        ("float16", (1, 70_001), 1, 130, {"largest": False}, {"splits": 17}),
        ("float32", (1, 40_000), 1, 2048, {}, {"splits": 1}),
        ("int64", (5000, 2), 0, 40, {}, {"splits": 9, "wide_indices": True}),
        ("float32", (2, 9001), 1, 4500, {}, {}),
        ("uint8", (1, 9000), 1, 2100, {"largest": False, "sorted": False}, {"splits": 3}),
    ],
)
def test_top_k_whatever_the_order_of_the_data(device, dtype, shape, axis, k, options, overrides):
    rng = np.random.default_rng(k)
    for law in LAWS:
        x = misaligned(data(rng, shape, dtype, law), shape[-1] % 2)
        with forced(**overrides):
            check_top_k(device, x, k, axis, **options)


@pytest.mark.parametrize(
    ("dtype", "shape", "axes", "count", "options", "overrides"),
    [
        ("float32", (3, 4095), (1,), 1, {}, {"splits": 1}),
        ("float32", (365, 24), (0,), 2, {"skip_nan": True}, {"splits": 1}),
        ("int16", (300, 5), (1,), 18, {"method": "nearest"}, {}),
        ("float16", (5, 2, 37), (0, 2), 3, {"where": np.arange(37) % 3 > 0}, {}),
        ("bfloat16", (2, 9001), (1,), 17, {"skip_nan": True}, {}),
        ("float64", (3, 2, 500), (0, 2), 2, {"where": np.arange(500) % 7 > 0}, {"splits": 3}),
        ("uint64", (1, 1500), (1,), 1, {"method": "higher"}, {"splits": 2, "wide_indices": True}),
    ],
)
def test_quantiles_whatever_the_order_of_the_data(
    device, dtype, shape, axes, count, options, overrides
):
    rng = np.random.default_rng(count)
    for law in LAWS[: 3 if device.emulated else None]:
        with forced(**overrides):
            q = [0.5, *rng.random(count - 1)]
            check_quantile(device, data(rng, shape, dtype, law), q, axes, **options)


@pytest.mark.parametrize("law", LAWS)
def test_long_lines(hardware, law):
    x = data(np.random.default_rng(1), (2, 300_001), "float32", law)
    for k in (1, 100, 70_000):
        check_top_k(hardware, x, k)
    numbers = np.nan_to_num(x, nan=1, posinf=2, neginf=-2).clip(-9, 9)
    for count in (3, 150):
        q = np.linspace(0, 1, count).tolist()
        want = np.quantile(numbers.astype(float), q, 1)
        np.testing.assert_allclose(hardware.quantile(numbers, q, 1), want, 1e-7, 1e-40)


def test_every_instruction_set_gives_the_same_bits():
    rng = np.random.default_rng(2)
    for dtype in ("float32", "float64", "int32"):
        x = data(rng, (9, 777), dtype, "awkward" if dtype == "int32" else "random")
        results = []
        for name in tenfold._core.instruction_sets():
            with forced(instruction_set=name):
                results.append((*tenfold.top_k(x, 30), tenfold.quantile(x, [0.1, 0.5], 1)))
        assert all(same_bits(each, results[0]) for each in results)


@pytest.mark.parametrize("method", METHODS)
def test_the_methods_are_numpys(method):
    rng = np.random.default_rng(3)
    for count in range(1, 12):
        x, q = rng.integers(-50, 50, (4, count)), np.arange(21) / 20
        got, want = (f(x, q, 1, method=method) for f in (tenfold.quantile, np.quantile))
        np.testing.assert_allclose(got, want, 1e-15, 1e-14, strict=True)
    x = rng.standard_normal((50, 6))
    assert same_bits(tenfold.median(x, 1), np.median(x, 1))


def test_shapes_and_empty_results(device):
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    for q, keepdims in [(0.5, True), ([0.5], True), (np.float32(0.5), False), ([], False)]:
        got, want = (f(x, q, 1, keepdims=keepdims) for f in (device.quantile, np.quantile))
        np.testing.assert_array_equal(got, want.astype(np.float32), strict=True)
    assert np.isnan(device.median(x[:, :0], 1)).sum() == 8
    assert device.median(x[:0], 1).shape == (0, 4)
    assert [part.shape for part in device.top_k(x[:, :0], 0, 1)] == [(2, 0, 4)] * 2
    assert device.median(np.array(3, np.float32)) == 3


def test_results_go_to_any_strides_and_the_input_stays(device):
    x = np.random.default_rng(4).standard_normal((6, 50)).astype(np.float32)
    given = device.put(x.copy())
    out = device.put((np.zeros((3, 6)).T[::-1], np.zeros((6, 6), np.int32)[:, ::2]))
    values, indices = device.get(tenfold.top_k(given, 3, out=out))
    np.testing.assert_array_equal(values, -np.sort(-x)[:, :3])
    np.testing.assert_array_equal(indices, np.argsort(-x)[:, :3])
    quartiles = tenfold.quantile(given, [0.25, 0.75], 1, out=device.put(np.zeros((6, 2)).T))
    np.testing.assert_allclose(device.get(quartiles), np.quantile(x.astype(float), [0.25, 0.75], 1))
    assert same_bits(device.get(given), x)


X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tenfold.top_k(X, 4), "k is 4; expected 0 to 3"),
        (lambda: tenfold.top_k(X, -1), "k is -1"),
        (lambda: tenfold.top_k(X, 1.0), "k has 1.0"),
        (lambda: tenfold.top_k(X, 1, 2), "axis"),
        (lambda: tenfold.top_k(X, 1, None), "axis has None"),
        (lambda: tenfold.top_k(X * 1j, 1), "top_k is not defined for complex64"),
        (lambda: tenfold.top_k(X, 1, out=X[:, :1].copy()), "top_k is given 1 outputs"),
        (lambda: tenfold.top_k(X, 3, out=(X, np.zeros((2, 3), int))), "overlaps the input"),
        (lambda: tenfold.median(X * 1j), "median is not defined for complex64"),
        (lambda: tenfold.median(X, 1, out=np.zeros(3)), r"out has shape \[3\]; expected \[2\]"),
        (lambda: tenfold.median(X, 1, out=np.zeros(2, int)), "int64, which cannot hold"),
        (lambda: tenfold.quantile(X, 50), "q has 50; expected 0 to 1"),
        (lambda: tenfold.quantile(X, [0, np.nan]), "q has nan"),
        (lambda: tenfold.quantile(X, "half"), "q "),
        (lambda: tenfold.quantile(X, np.zeros((1, 1))), r"q has shape \(1, 1\)"),
        (lambda: tenfold.quantile(X, 0.5, method="hazen"), "method is 'hazen'; expected one of"),
        (lambda: tenfold.quantile(np.zeros(0, int), 0, method="lower"), "hold no element"),
    ],
)
def test_bad_arguments_are_named(call, message):
    pytest.raises((ValueError, TypeError), call).match(message)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_top_k_fits_the_shared_memory_of_the_oldest_card(dtype):
    for length in (16, 64, 1000, 4096, 8192, 10**6):
        x = np.broadcast_to(np.zeros((), dtype), (50_000, length))
        for k in (1, 8, length // 4, length // 2):
            plan = tenfold.explain((x, k), "top_k", -1, architecture="sm_75")
            assert int(re.search(r"(\d+) B shared", plan)[1]) <= 64 << 10, (length, k)


def test_explain_names_the_way():
    def way(shape, op, *arguments):
        x = np.broadcast_to(np.float32(0), shape)
        return tenfold.explain((x, *arguments), op, -1, architecture="sm_90")

    assert "held" in way((1000, 256), "top_k", 8)
    assert "streamed" in way((8, 128256), "top_k", 50)
    assert "in passes" in way((10**7,), "median")
    assert tenfold.explain(X, "cumulative_sum", 1).startswith("cumulative_sum on cpu")
