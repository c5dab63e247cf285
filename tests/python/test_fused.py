"""Softmax, the norms and cross-entropy, forward and backward."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from devices import forced
from fused_reference import FUNCTIONS, Call, assert_close
from reference import FLOATS, draw, misaligned, random_view, same_bits

import tenfold
from tenfold import _core

CASES = json.loads((Path(__file__).parents[1] / "data/fused.json").read_text())["cases"]
#: Rows, long and odd ones, columns, a batch norm's axes and a group norm's.
LAYOUTS = [
    ((700, 197), (1,)),
    ((5, 3, 9001), (2,)),
    ((30011, 3), (1,)),
    ((3, 21, 2600), (1,)),
    ((6, 40, 333), (0, 2)),
    ((11, 4, 8, 250), (2, 3)),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["pitfall"])
def test_pitfall(device, case):
    if device.emulated and "batch size" in case["pitfall"]:
        pytest.skip("300 calls take the emulator too long")
    names = {"tenfold": device, "np": np, "ml_dtypes": ml_dtypes}
    if case["expect"] != "refused":
        got = np.asarray(eval(case["call"], names), float).ravel()
        np.testing.assert_allclose(got, np.array(case["expect"], float).ravel(), case["rtol"])
    elif device.name == "cpu":
        pytest.raises(ValueError, eval, case["call"], names).match("expected")
    else:
        assert np.isnan(eval(case["call"], names)).tolist() == [True, False]


@pytest.mark.parametrize("dtype", [*FLOATS, "float8_e4m3fn", "int8"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_any_view(device, name, dtype):
    if device.emulated and dtype != ["bfloat16", "float32", "float64"][len(name) % 3]:
        pytest.skip("the emulator takes one type for each function, for time")
    rng = np.random.default_rng([len(name), len(dtype)])
    for i in range(1 if device.emulated else 6 if device.name == "cuda" else 40):
        Call(name, *random_view(rng, dtype), rng, extras=i % 2 == 0).check(device)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_fused_runs_give_the_bits_of_unfused_ones(hardware, name, dtype):
    rng = np.random.default_rng([len(name), len(dtype), 1])
    sets = _core.instruction_sets() if hardware.name == "cpu" else [""]
    for i, (shape, axes) in enumerate(LAYOUTS):
        x = misaligned(draw(rng, shape, dtype), i % 2)[:: -1 if i == 1 else 1]
        run = Call(name, x, axes, rng, extras=(i + len(dtype)) % 2 == 0)
        with forced(unfused=True):
            want = run.check(hardware)
        with forced(instruction_set=sets[i % len(sets)]):
            y = run.forward(hardware)
            assert same_bits((y, run.backward(hardware, y)[0]), want[:2]), shape


@pytest.mark.parametrize(("shape", "axes"), LAYOUTS)
def test_the_cpu_fuses_rows_and_columns(shape, axes):
    assert "cpu, fused" in tenfold.explain(np.zeros(shape, np.float32), "layer_norm", axes)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(2311, 200), (7, 150, 3, 70), (20011, 70)], ids=str)
def test_weight_gradients_are_summed_on_the_way(hardware, shape, dtype):
    rng, row = np.random.default_rng(len(shape)), shape[len(shape) // 2 :]
    run = Call("layer_norm", draw(rng, shape, dtype), tuple(range(-len(row), 0)), rng, False)
    run.weight, run.bias = draw(rng, row, dtype), draw(rng, row, dtype)
    with forced(streams=True):
        assert "keeps totals" in run.backward_plan(hardware).describe()
        want, threads = run.check(hardware)[1:], tenfold.get_num_threads()
        try:
            for count in (1, 5):
                tenfold.set_num_threads(count)
                assert same_bits(run.backward(hardware, None), want)
        finally:
            tenfold.set_num_threads(threads)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_row_ignores_its_batch(hardware, name):
    rng = np.random.default_rng(len(name))
    for length, dtype in [
        (7, "float32"),
        (128, "bfloat16"),
        (197, "float32"),
        (4096, "float32"),
        (40001, "float64"),
    ]:
        x = 3 * draw(rng, (max(9, 600_000 // length), length), dtype)
        run = Call(name, x.astype(dtype), (1,), rng, extras=False)
        y = run.forward(hardware, dtype=np.promote_types(dtype, "float32"))
        want = y, run.backward(hardware, y)[0]
        whole = run.x, run.grad, run.labels
        for rows in (slice(4, 5), slice(1, 9), slice(len(x) // 3, None)):
            run.x, run.grad, run.labels = (None if a is None else a[rows] for a in whole)
            y = run.forward(hardware, dtype=y.dtype)
            got = y, run.backward(hardware, y)[0]
            assert same_bits(got, tuple(part[rows] for part in want)), (length, rows)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax_ignores_its_padding(hardware, name):
    rng, function = np.random.default_rng(2), getattr(hardware, name)
    for length, dtype in [(5, "float32"), (100, "bfloat16"), (1001, "float32"), (5000, "float64")]:
        x, keywords = draw(rng, (9, length), dtype), {"dtype": np.promote_types(dtype, "float32")}
        want = function(x, **keywords)
        for total in (length + 3, 6000, 70001):
            padded = np.full((9, total), -np.inf, dtype)
            padded[:, :length] = x
            assert same_bits(function(padded, **keywords)[:, :length], want), (length, total)
            padded[:, length:] = np.nan
            masked = function(padded, where=np.arange(total) < length, **keywords)
            assert same_bits(masked[:, :length], want), (length, total)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("axis", [0, 1])
def test_rows_that_are_not_finite(hardware, dtype, axis):
    x = np.zeros((5, 300), dtype)
    x[0, 299], x[1, 7], x[2], x[3, 1:], x[4, :299] = np.nan, np.inf, -np.inf, -np.inf, -np.inf
    want = np.where(np.arange(5)[:, None] < 3, np.nan, x.astype(float))
    turn = (lambda a: a) if axis == 1 else (lambda a: a.T.copy())
    np.testing.assert_array_equal(hardware.log_softmax(turn(x), axis).astype(float), turn(want))
    np.testing.assert_array_equal(hardware.softmax(turn(x), axis).astype(float), turn(np.exp(want)))
    losses = hardware.cross_entropy(turn(x), np.array([-100, 0, 0, 0, 0]), axis=axis)
    np.testing.assert_array_equal(losses, [0, np.nan, np.nan, 0, np.inf])


@pytest.mark.parametrize("dtype", FLOATS)
def test_norms_at_the_ends_of_a_types_range(hardware, dtype):
    limits = ml_dtypes.finfo(dtype)
    pattern = np.tile(np.array([1, 1, 1, -1], np.longdouble), 40)
    for size in (limits.max, limits.tiny if dtype == "float64" else limits.smallest_subnormal):
        x = (pattern * float(size)).astype(np.float64).astype(dtype)
        assert_close(hardware.rms_norm(x, eps=0), pattern, 1)
        assert_close(
            hardware.layer_norm(x, eps=0), (pattern - 0.5) / np.sqrt(np.longdouble(0.75)), 1
        )
    assert not hardware.layer_norm(np.full(50, limits.max, dtype)).any()
    # Consecutive integers, whose mean the type cannot hold.
    steps = np.arange(160) % 5 // 2
    x = (2.0**limits.nmant + steps).astype(dtype)
    assert_close(
        hardware.layer_norm(x, eps=0),
        (steps - np.longdouble(4) / 5) / np.sqrt(np.longdouble(14) / 25),
        1,
    )


def test_the_spread_of_the_largest_float64_does_not_round_to_infinity(device):
    signs = np.tile([1.0, 1, 1, -1], 40)
    assert_close(device.rms_norm(signs * np.finfo(float).max, eps=0), signs, 1)


def test_a_confident_predictions_gradient_keeps_its_digits(hardware):
    run = Call("cross_entropy", np.float32([[30, 0, 0]]), (1,), np.random.default_rng(0), False)
    run.labels, run.grad = np.array([0]), np.float32([1])
    np.testing.assert_allclose(
        run.backward(hardware, None)[0], np.exp(-30) * np.array([[-2, 1, 1]]), 1e-5
    )


def test_no_rows_and_empty_rows(device):
    for shape in ((0, 4), (4, 0)):
        assert device.softmax(np.zeros(shape, np.float32)).shape == shape
    ignored = np.full(4, -100)
    assert device.cross_entropy(np.zeros((4, 0), np.float32), ignored).tolist() == [0] * 4
    run = Call("layer_norm", np.zeros((0, 4), np.float32), (1,), np.random.default_rng(0))
    run.weight = run.bias = np.ones(4, np.float32)
    assert [part.tolist() for part in run.backward(device, None)] == [[], [0] * 4, [0] * 4]


def test_labels_out_of_range_are_never_read_through(device):
    logits, out = np.zeros((3, 4), np.float32), device.put(np.full(3, 7, np.float32))
    for bad in (4, -1, 2**62, -(2**63)):
        labels = np.array([1, bad, -100])
        with pytest.raises(ValueError, match=f"labels has {bad}; expected 0 to 3, or ignore_index"):
            tenfold.cross_entropy(device.put(logits), device.put(labels), check=True, out=out)
        if device.name == "cuda":
            np.testing.assert_allclose(
                device.cross_entropy(logits, labels), [np.log(4), np.nan, 0], 1e-6
            )
    assert device.get(out).tolist() == [7] * 3
    assert device.cross_entropy(logits, np.array([1, 2, 1]), ignore_index=1, check=True)[
        ::2
    ].tolist() == [0, 0]


def test_out_may_have_any_strides_or_be_the_input(device):
    x = draw(np.random.default_rng(0), (20 if device.emulated else 900, 130), "float32")
    want = device.softmax(x)
    assert same_bits(device.softmax(x, out=np.empty_like(x, order="F")[::-1]), want)
    both = device.put(x.copy())
    assert same_bits(device.get(tenfold.softmax(both, out=both)), want)


def test_result_types():
    for given, result in {
        "float8_e5m2": "float32",
        "bfloat16": "bfloat16",
        "bool": "float64",
    }.items():
        x = np.ones((2, 3), given)
        assert tenfold.softmax(x).dtype == tenfold.rms_norm(x, np.ones(3)).dtype == result
        assert tenfold.cross_entropy(x, [0, 1]).dtype == np.promote_types(result, "float32")
    x = np.float32([1, 2, 4])
    np.testing.assert_allclose(
        tenfold.softmax(x, dtype=float), np.exp([1, 2, 4]) / np.exp([1, 2, 4]).sum(), 1e-15
    )


def test_past_2_to_the_31_elements(hardware, request):
    if hardware.name == "cpu" and not request.config.getoption("slow"):
        pytest.skip("takes 5 GB; run with --slow")
    row = np.log2(np.arange(1, 2**12 + 1)).astype(np.float16)
    y = hardware.softmax(np.broadcast_to(row, (2**19 + 1, 2**12)))
    assert same_bits(y[-1], hardware.softmax(row)) and y[-1].any()


X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tenfold.softmax(X, 2), "axis 2 is out of range"),
        (lambda: tenfold.softmax(X.astype(complex)), "x has type complex128; expected a real"),
        (lambda: tenfold.softmax(X, dtype=int), "dtype is int64; expected a real float"),
        (lambda: tenfold.softmax(X, where=X), "where has type float32; expected bool"),
        (
            lambda: tenfold.softmax(X, out=X[:1].copy()),
            r"out has shape \[1, 3\]; expected \[2, 3\]",
        ),
        (lambda: tenfold.softmax(X, out=(X.copy(), X.copy())), "out has 2 arrays; expected 1"),
        (lambda: tenfold.softmax(X, out=X.astype(int)), "out has type int64; expected a real"),
        (lambda: tenfold.softmax(X, out=X.copy(), dtype=float), "expected dtype, which is float64"),
        (lambda: tenfold.softmax(X, out=X[::-1]), "overlaps the input"),
        (lambda: tenfold.rms_norm(X[0], X), r"weight has shape \[2, 3\]; expected one that"),
        (lambda: tenfold.layer_norm(X, None, X[:, 0]), r"bias has shape \[2\]; expected one that"),
        (lambda: tenfold.layer_norm(X, eps=-1), "eps is -1; expected"),
        (lambda: tenfold.rms_norm(X, eps="1"), "eps is '1'; expected a number"),
        (lambda: tenfold.cross_entropy(X, X[:, 0]), "labels has type float32; expected an integer"),
        (lambda: tenfold.cross_entropy(X, [0, 1, 2]), r"labels has shape \[3\]; expected \[2\]"),
        (
            lambda: tenfold.cross_entropy(X, [0, 1], axis=(0, 1)),
            r"axis has \(0, 1\); expected an integer$",
        ),
        (lambda: tenfold.cross_entropy(X, [0, 1], ignore_index=()), "ignore_index has"),
        (lambda: tenfold.cross_entropy(X, [0, 1], label_smoothing=2), "is 2; expected 0 to 1"),
    ],
)
def test_refusal(call, message):
    pytest.raises((TypeError, ValueError), call).match(message)
    assert (X == 1).all()
