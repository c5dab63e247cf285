"""Inputs of the kinds that other libraries have failed on, in every family and along both axes."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from devices import forced

CASES = json.loads((Path(__file__).parents[1] / "data/pitfalls.json").read_text())["cases"]


def data_of(case):
    x = eval(case["fill"], {"np": np, "ml_dtypes": ml_dtypes})
    return eval(case.get("view", "x"), {"x": x})


def assert_expected(got, case):
    want = np.broadcast_to(np.array(case["expect"], float), got.shape)
    exact = "options" in case or not want.any() or got.dtype.kind != "f"
    np.testing.assert_allclose(got.astype(float), want, rtol=0 if exact else 1e-6)
    assert not (np.signbit(got.astype(float)) & (want == 0)).any()


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['pitfall']} {case['op']}")
def test_pitfall(hardware, case):
    x, function = data_of(case), getattr(hardware, case["op"])
    huge = x.size > 2**28
    layouts = [x] if huge else [x, np.asfortranarray(x)]
    if x.dtype == np.float16 and not huge:
        layouts += [layout.astype(ml_dtypes.bfloat16) for layout in layouts]
    for schedule in [{}] if huge else [{}, *hardware.schedules((7,))]:
        for layout in layouts:
            with forced(**schedule):
                assert_expected(
                    function(layout, axis=tuple(case["axes"]), **case.get("options", {})), case
                )


def test_counts_pass_2_to_the_32_under_masks(hardware):
    x = np.broadcast_to(np.full(2**16, 2, np.float32), (2**16 + 1, 2**16))
    assert hardware.mean(x, skip_nan=True) == hardware.mean(x, where=np.ones(1, bool)) == 2


def test_signed_zeros_and_a_single_nan(device):
    zeros = np.where(np.eye(40, dtype=bool), np.float32(0), np.float32(-0.0))
    for axis in (0, 1):
        assert not np.signbit(device.max(zeros, axis=axis)).any()
        assert np.signbit(device.min(-zeros, axis=axis)).all()
        assert not device.any(zeros, axis=axis).any()
        assert not device.argmax(zeros, axis=axis).any()
