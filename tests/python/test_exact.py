"""Exact sums against rational arithmetic, bit for bit."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from devices import Device, forced
from rationals import hard_rows, rounded
from reference import FLOATS, draw, random_view, rows_of, same_bits

import tenfold


def truth(op, x, axes, dtype, y=None, initial=0):
    exact = np.vectorize(Fraction, otypes=[object])
    terms = exact(x.astype(np.float64)) * (1 if y is None else exact(y.astype(np.float64)))
    rows = rows_of(np.asarray(terms), axes)
    totals = (rows.sum(-1) + Fraction(initial)) / Fraction(rows.shape[-1] if op == "mean" else 1)
    with np.errstate(all="ignore"):
        return np.vectorize(rounded, otypes=[float])(totals, dtype).astype(np.dtype(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ["sum", "mean", "vecdot"])
def test_hard_inputs_in_every_pass_family_and_layout(device, op, dtype):
    if device.emulated and dtype == "float16":
        pytest.skip("the emulator takes one 16-bit type, for time")
    rng = np.random.default_rng(len(op))
    for length in (40,) if device.emulated else (3, 40, 700):
        x = hard_rows(rng, dtype, length)
        y = (
            np.where(rng.random((len(x), 1)) < 0.5, np.ones_like(x), x[::-1])
            if op == "vecdot"
            else None
        )
        want = truth(op, x, (1,), dtype, y)
        operands = [x] if y is None else [x, y]
        schedules = device.schedules((3,)) if op == "sum" or not device.emulated else [{}]
        for schedule in [*schedules, {"skip_fast_pass": True}, {"unfused": True}]:
            with forced(**schedule):
                for arrays, axis in [(operands, 1), ([a.T[::-1].copy() for a in operands], 0)]:
                    got = getattr(device, op)(*arrays, axis=axis, mode="exact")
                    assert same_bits(got, want), (
                        schedule,
                        length,
                        axis,
                        np.flatnonzero(got != want),
                    )


@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        ("float32", "bfloat16"),
        ("float64", "float32"),
        ("float64", "float16"),
        ("float32", "float64"),
        ("float8_e5m2", "float32"),
    ],
)
def test_rounds_once_to_another_type(hardware, dtype, result):
    x = hard_rows(np.random.default_rng(1), dtype, 9)
    x[0, :] = 0
    x[0, :3] = 1, float(ml_dtypes.finfo(np.dtype(result)).eps) / 2, 2.0**-80
    for op in ("sum", "mean"):
        assert same_bits(
            getattr(hardware, op)(x, axis=1, dtype=result, mode="exact"), truth(op, x, (1,), result)
        )


@pytest.mark.parametrize("lanes", [1, 4, 8, 16])
def test_a_small_term_survives_between_large_ones_at_any_distance(hardware, lanes):
    """Near 22 binades apart, a leaf's float64 sum starts to round."""
    small = np.float32(2 - 2.0**-23) * 2.0 ** -np.arange(16, 34, dtype=np.float32)
    rows = np.full((small.size, 127), 2 - 2.0**-23, np.float32)
    rows[:, 63], rows[:, 64:] = small, -rows[:, 64:]
    for row, term in zip(np.repeat(rows, lanes, axis=1), small, strict=True):
        assert hardware.sum(row, mode="exact") == lanes * term


def test_a_mean_one_step_from_a_tie(hardware):
    counts = (3, 7, 1001)
    for count, last in [
        (n, s * 2.0**-52 * 2 ** int(np.log2(n))) for n in counts for s in (-1, 0, 1)
    ]:
        x = np.zeros(count, np.float32)
        x[:3] = count, count * 2.0**-24, last
        assert same_bits(hardware.mean(x, mode="exact"), truth("mean", x, (0,), "float32"))


def test_random_views_with_options(hardware):
    rng = np.random.default_rng(2)
    for _ in range(12):
        x, axes = random_view(rng, "float32", size=2000)
        keep = rng.random(x.shape) < 0.7
        got = hardware.sum(
            np.where(keep, x, np.float32("nan")),
            axis=axes,
            skip_nan=True,
            initial=0.25,
            mode="exact",
        )
        assert same_bits(got, truth("sum", x * keep, axes, "float32", initial=0.25))
    row = draw(rng, 999, "float64")
    assert same_bits(
        hardware.mean(row, where=row > 0, mode="exact"),
        truth("mean", row[row > 0], (0,), "float64"),
    )


@pytest.mark.parametrize(("dtype", "part"), [("complex64", "float32"), ("complex128", "float64")])
def test_complex(hardware, dtype, part):
    a, b, c, d = (hard_rows(np.random.default_rng(seed), part, 11) for seed in range(4))
    x, y = (np.stack(pair, -1).view(dtype)[..., 0] for pair in ((a, b), (c, d)))
    for op in ("sum", "mean"):
        got = getattr(hardware, op)(x, axis=1, mode="exact")
        assert same_bits((got.real, got.imag), (truth(op, a, (1,), part), truth(op, b, (1,), part)))
    got = hardware.vecdot(x, y, mode="exact")
    assert same_bits(got.real, truth("sum", np.hstack([a, b]), (1,), part, np.hstack([c, d])))
    assert same_bits(got.imag, truth("sum", np.hstack([a, -b]), (1,), part, np.hstack([d, c])))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_zeros_infinities_and_nan(device, dtype):
    inf, nan = np.inf, np.nan
    x = np.array(
        [[-0.0, -0.0], [0.0, -0.0], [1, -1], [inf, 1], [-inf, -inf], [inf, -inf], [-nan, 1]], dtype
    )
    assert same_bits(
        device.sum(x, axis=1, mode="exact"), np.array([-0.0, 0, 0, inf, -inf, nan, nan], dtype)
    )
    assert same_bits(device.sum(x[:0], mode="exact"), np.zeros((), dtype))


def test_more_undecided_outputs_than_the_list_holds(device):
    x = (
        np.tile(np.float32([2.0**80, 1, -(2.0**80)]), (9000, 1))
        * np.arange(1, 9001, dtype=np.float32)[:, None]
    )
    for rows in (9000, 5):  # The second run needs the first to have reset the list.
        with forced(unfused=True):
            np.testing.assert_array_equal(device.sum(x[:rows], axis=1, mode="exact"), x[:rows, 1])


@pytest.mark.cuda
def test_a_small_sum_is_one_launch_whose_blocks_repair_their_own_outputs():
    gpu, x = Device("cuda"), np.ones((9000, 3), np.float32)
    assert "fused" in gpu.explain(x, "sum", axis=1, mode="exact")
    hard = [0, 77, 78, 4000, 8999]
    x[hard] = 2.0**80, 1, -(2.0**80)
    want = np.where(np.isin(np.arange(9000), hard), 1, 3)
    np.testing.assert_array_equal(gpu.sum(x, axis=1, mode="exact"), want)
    assert gpu.sum(x, mode="exact") == want.sum()


@pytest.mark.parametrize("shape", [(5, 3, 2500), (1500, 3, 6), (40, 3, 100)])
def test_outputs_that_are_transposed_are_repaired_in_their_places(hardware, shape):
    rng = np.random.default_rng(0)
    x = np.zeros(shape, np.float32)
    x[:, 0] = (rng.random(shape[::2]) < 0.001) * 2.0**80
    x[:, 1], x[:, 2] = rng.random(shape[::2]), -x[:, 0]
    assert x[:, 0].any()
    assert same_bits(hardware.sum(x.T, axis=1, mode="exact"), x[:, 1].T)


def test_a_map_may_feed_it(device):
    a, b = draw(np.random.default_rng(3), (2, 900), "float32")
    assert same_bits(
        device.map_reduce(lambda a, b: (a - b) ** 2, a, b, mode="exact"),
        truth("sum", (a - b) ** 2, (0,), "float32"),
    )


def test_what_cannot_be_exact_is_refused_by_name():
    x = np.ones(3)
    for op in ("prod", "logsumexp"):
        pytest.raises(ValueError, getattr(tenfold, op), x, mode="exact").match(f"exact, which {op}")
    pytest.raises(ValueError, tenfold.reduce, x, "sum", alpha=2, mode="exact").match("alpha")
    pytest.raises(ValueError, tenfold.sum_into, x, np.zeros(1), mode="exact").match("sum_into")
    pytest.raises(ValueError, tenfold.map_reduce, np.exp, x, mode="exact").match("exp")
    assert tenfold.max(x, mode="exact") == tenfold.prod([1, 1], mode="exact") == 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_many_full_digits_carry_in_time(device, dtype):
    """The terms' digits are at their largest, and one block adds enough to overflow a word."""
    term = -np.nextafter(np.dtype(dtype).type(2), 0)
    x = np.broadcast_to(term, (2**16, 32))
    with forced(skip_fast_pass=True, splits=1):
        np.testing.assert_array_equal(
            device.sum(x, axis=0, mode="exact"), np.full(32, term * 2**16)
        )
