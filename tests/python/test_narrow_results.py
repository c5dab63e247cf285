"""Variances and norms of 16-bit floats, whose leaves may be sketched in float32."""

import ml_dtypes
import numpy as np
import pytest
from devices import forced
from reference import draw, same_bits

NARROW = ["float16", "bfloat16"]


def hard_rows(dtype, length):
    """Each is one that a sketch must give up on, or only just may settle."""
    rng, limits = np.random.default_rng(length), ml_dtypes.finfo(dtype)
    normal = rng.standard_normal(length)
    places = np.arange(length)
    rows = [
        normal,
        normal + 200,
        normal * float(limits.max) / 8 / length**0.5,
        normal * float(limits.tiny),
        normal * float(limits.tiny) ** 0.55,
        normal * float(limits.tiny) ** np.where(places < length // 2, 0.39, 0.41),
        0 * normal,
        np.full(length, 3.3),
    ]
    return np.array(rows).astype(dtype)


def assert_rounded(got, want, ulps=0.6):
    limits = ml_dtypes.finfo(got.dtype)
    ulp = 2.0 ** np.floor(np.log2(np.maximum(want, float(limits.tiny)))) * float(limits.eps)
    errors = np.where(want == 0, got != 0, abs(got.astype(float) - want) / ulp)
    assert errors.max() <= ulps, errors


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("length", [5, 4096])
@pytest.mark.parametrize("masked", [False, True])
def test_results_are_as_good_as_rounded_at_any_scale(device, dtype, length, masked):
    x = hard_rows(dtype, length)
    keep = np.arange(length) % 7 != 2 if masked else np.ones(length, bool)
    wide = x[:, keep].astype(float)
    x[:, ~keep] = np.nan
    for data, axis in [(x, 1), (x.T.copy(), 0)]:
        assert_rounded(device.std(data, axis, skip_nan=masked), wide.std(1))
        assert_rounded(device.vector_norm(data, axis, skip_nan=masked), np.hypot.reduce(wide, 1))


@pytest.mark.parametrize("place", [0, -1])
def test_an_outlying_pivot_costs_a_variance_no_accuracy(device, place):
    rng = np.random.default_rng(0)
    x = np.repeat(rng.standard_normal((100, 1)), 4096, 1).astype("float16")
    x[:, place] = 50 * rng.standard_normal(100)  # The others' roundings all lean one way.
    assert_rounded(device.var(x, 1), x.astype(float).var(1))


def test_no_schedule_changes_a_bit(device):
    x = hard_rows("bfloat16", 700)
    for op in (device.var_mean, device.vector_norm):
        want = op(x, 1)
        for schedule in device.schedules(splits=(3,)):
            with forced(**schedule):
                assert same_bits(op(x, 1), want), schedule


def test_an_infinity_reaches_the_mean_and_the_norm(device):
    x = np.ones((3, 64), "bfloat16")
    x[0, 0] = x[1, -1] = np.inf
    x[2, 9] = np.nan
    variance, mean = device.var_mean(x, 1)
    assert np.isnan(variance).all()
    for got in (mean, device.vector_norm(x, 1)):
        np.testing.assert_array_equal(got.astype(float), [np.inf, np.inf, np.nan])


@pytest.mark.parametrize("name", ["std", "vector_norm", "layer_norm", "rms_norm"])
def test_a_row_ignores_whether_its_neighbours_are_settled(hardware, name):
    function = getattr(hardware, name)
    # A sketch's own roundings reach the result in only a few rows of 100,000.
    for shape in [(200_000, 24), (3000, 1000)]:
        x = draw(np.random.default_rng(1), shape, "float16")
        mixed = x.copy()
        mixed[::2, 1] = np.inf
        want = function(x, axis=1)
        assert same_bits(function(mixed, axis=1)[1::2], want[1::2])
        assert same_bits(function(x[7:8], axis=1), want[7:8])
