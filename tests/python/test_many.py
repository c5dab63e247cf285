"""Many arrays in one call, against a loop of dense reductions and against NumPy."""

import numpy as np
import pytest
from devices import forced
from reference import INDEXED, ONE_INPUT, check, draw, misaligned, parts, same_bits, spread

import tenfold


def many_arrays(rng, dtypes, op, count):
    arrays = []
    for i in range(count):
        x = misaligned(
            draw(
                rng,
                (int(rng.choice([1, 2, 7, 40, 900])), int(rng.choice([1, 3, 16]))),
                dtypes[i % len(dtypes)],
                op,
            ),
            i % 3,
        )
        arrays.append(x if i % 7 < 5 else x.T if i % 7 == 5 else x[::2])
    return arrays


@pytest.mark.parametrize("op", ONE_INPUT)
def test_each_of_many_has_its_own_bits(device, op):
    if device.emulated and op != "vector_norm":
        pytest.skip("the emulator takes one operation, for time")
    rng = np.random.default_rng(6)
    for dtypes in [["bfloat16", "float32"], ["int16"], ["float64", "float16"]][
        : 3 if device.name == "cpu" else 1
    ]:
        arrays = many_arrays(rng, dtypes, op, 40 if device.name == "cpu" else 7)
        with forced(splits=1):
            got = parts(device.reduce_many(arrays, op))
        dtype = (
            {}
            if op in ("argmin", "argmax", "any", "all", "count_nonzero")
            else {"dtype": got[0].dtype}
        )
        for i, x in enumerate(arrays):
            assert same_bits(
                tuple(part[i] for part in got), parts(getattr(device, op)(x, **dtype))
            ), (dtypes, i)


@pytest.mark.parametrize("op", [op for op in ONE_INPUT if op not in INDEXED])
@pytest.mark.parametrize("dtypes", [["float32"], ["float16", "float64", "float32"]], ids=len)
def test_many_combine(device, op, dtypes):
    if device.emulated and op != ("mean" if len(dtypes) == 1 else "var"):
        pytest.skip("the emulator takes one operation, for time")
    arrays = many_arrays(np.random.default_rng(7), dtypes, op, 5) * (60 if op != "prod" else 1)
    with forced(splits=1):
        got = device.reduce_many(arrays, op, combine=True)
    check(got, op, np.concatenate([x.ravel() for x in arrays]), (0,))


@pytest.mark.parametrize("combine", [False, True])
def test_many_in_exact_mode(device, combine):
    rng = np.random.default_rng(8)
    arrays = [spread(rng, n, "float32") for n in (0, 5000, 3)] + [
        np.float32([1e30, 1, -1e30, 2.0**-24])
    ]
    arrays += [-arrays[1]] + [spread(rng, 70, "float16")] * (not device.emulated)
    whole = [np.concatenate(arrays)] if combine else arrays
    want = [tenfold.sum(x, dtype="float32", mode="exact") for x in whole]
    assert device.reduce_many(arrays, mode="exact", combine=combine).ravel().tolist() == want


X, K = np.ones((4, 3), np.float32), np.array([0, 1, 1, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tenfold.reduce_many([]), "arrays is empty"),
        (lambda: tenfold.reduce_many(X), "arrays is a ndarray; expected a list"),
        (lambda: tenfold.reduce_many([X, K]), "arrays has types float32 and int64"),
        (
            lambda: tenfold.reduce_many([X], "argmax", combine=True),
            "expected one that gives no index",
        ),
        (lambda: tenfold.reduce_many([X], where=X > 0), "where is given for many arrays"),
        (lambda: tenfold.reduce_many([X], axis=0), "argument 'axis'"),
    ],
)
def test_refusal(call, message):
    pytest.raises((TypeError, ValueError), call).match(message)


@pytest.mark.parametrize("combine", [False, True])
def test_a_plan_for_arrays_of_several_types_gives_its_first_kernel(combine):
    arrays = [np.ones(100, "float16"), np.ones(50, "float64"), np.ones((9, 9), "float32")[:, :4]]
    plan = tenfold._plans.plan((arrays, "sum"), "reduce_many", None, "sm_90", combine=combine)
    assert b"reduce_segment_rows" in plan.compile(0)
