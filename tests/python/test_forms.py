"""The five ways to ask, and what each refuses."""

import math

import numpy as np
import pytest
from devices import Device
from reference import FLOATS, check, draw

import tenfold


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ["sum", "prod", "min", "max"])
def test_each_form(hardware, op, dtype):
    x = draw(np.random.default_rng(1), (5, 40, 6), dtype, op)
    check(hardware.reduce_modes(x, "abc->ca", op).T, op, x, (1,))
    check(hardware.reduce_modes(x, ([7, 8, 9], [8]), op), op, x, (0, 2))
    check(hardware.reduce_axis(x.reshape(-1), 4, 40, 6, op), op, x[:4], (1,))
    check(hardware.reduce_to(x.T[::2], (40, 1), op)[:, 0], op, x.T[::2], (0, 2))
    check(hardware.reduce(x, op, axis=-1, keepdims=True)[..., 0], op, x, (2,))
    check(
        hardware.sum_into(x[:, ::3], np.full((1, 1), 2, x.dtype), blocks=3)[0, 0],
        "sum",
        x[:, ::3],
        (0, 1, 2),
        initial=2,
    )


def test_alpha_and_beta(device):
    x = np.full((3, 4), 2.0**-14, np.float16)
    out = np.full(3, np.nan, np.float16)
    assert (
        device.reduce(x, "sum", axis=1, alpha=2.0**20, out=out).tolist() == [256] * 3
    )  # Not a float16.
    out[:] = -4
    assert (
        device.reduce_modes(
            -x, "ab->a", "max", alpha=2.0**14, beta=0.5, op_a="abs", op_c="neg", out=out
        ).tolist()
        == [3] * 3
    )


def softplus(x):
    return np.log1p(np.exp(x))


CUTENSOR = {
    "identity": lambda x: x,
    "relu": lambda x: x,
    "conj": lambda x: x,
    "rcp": np.reciprocal,
    "neg": np.negative,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "mish": lambda x: x * np.tanh(softplus(x)),
    "swish": lambda x: x / (1 + np.exp(-x)),
    "soft_plus": softplus,
    "soft_sign": lambda x: x / (1 + abs(x)),
    "erf": np.vectorize(math.erf),
    **{
        name: getattr(np, name)
        for name in [
            "sqrt",
            "tanh",
            "exp",
            "log",
            "abs",
            "sin",
            "cos",
            "tan",
            "sinh",
            "cosh",
            "asin",
            "acos",
            "atan",
            "asinh",
            "acosh",
            "atanh",
            "ceil",
            "floor",
        ]
    },
}


@pytest.mark.parametrize("name", CUTENSOR)
def test_unary_operators(hardware, name):
    x = np.random.default_rng(2).uniform(0.1, 0.9, (4, 9)) + (name == "acosh")
    np.testing.assert_allclose(
        hardware.reduce_modes(x, "ab->a", op_a=name), CUTENSOR[name](x).sum(1), rtol=1e-13
    )


def test_empty_sets(device):
    x = np.empty((0, 3), np.float32)
    assert device.reduce_axis(x, 2, 0, 1, "prod").tolist() == [[1], [1]]
    assert device.reduce_axis(x, 2, 0, 1, "min").tolist() == [[np.inf], [np.inf]]
    assert device.reduce_to(x, (3,), "max").tolist() == [-np.inf] * 3
    assert device.reduce_to(x, (1, 3), "max", initial=-9).tolist() == [[-9] * 3]


X = np.ones((4, 6), np.float32)
REFUSALS = [
    (ValueError, "axis 2 is out of range", lambda out: tenfold.sum(X, 2, out=out)),
    (ValueError, "axis -1 is repeated", lambda out: tenfold.sum(X, (1, -1), out=out)),
    (ValueError, "out of range", lambda out: tenfold.sum(X, 2**70, out=out)),
    (TypeError, "axis has 1.0", lambda out: tenfold.sum(X, 1.0, out=out)),
    (ValueError, r"out has shape \[4\]; expected \[6\]", lambda out: tenfold.sum(X, 0, out=out)),
    (ValueError, "overlaps the input", lambda out: tenfold.sum(out[:, None], 1, out=out)),
    (
        ValueError,
        "overlaps itself",
        lambda out: tenfold.sum(X, 1, out=np.lib.stride_tricks.as_strided(out, (4,), (0,))),
    ),
    (ValueError, "read-only", lambda out: tenfold.sum(X, 1, out=np.broadcast_to(out, 4))),
    (TypeError, "int32", lambda out: tenfold.sum(X, 1, out=out.view(np.int32))),
    (TypeError, "expected dtype", lambda out: tenfold.sum(X, 1, dtype="float64", out=out)),
    (TypeError, "dtype is 'float7'", lambda out: tenfold.sum(X, dtype="float7")),
    (TypeError, "where has type float32", lambda out: tenfold.sum(X, 1, where=X, out=out)),
    (
        ValueError,
        r"where has shape \[5\]",
        lambda out: tenfold.sum(X, 1, where=np.ones(5, bool), out=out),
    ),
    (ValueError, "mode is 'fast'", lambda out: tenfold.sum(X, mode="fast")),
    (ValueError, "initial is 300", lambda out: tenfold.max(np.ones(3, np.uint8), initial=300)),
    (TypeError, "initial is 'a'", lambda out: tenfold.sum(X, initial="a")),
    (ValueError, "correction is 1 and ddof", lambda out: tenfold.var(X, correction=1, ddof=1)),
    (ValueError, "op is 'median'", lambda out: tenfold.reduce(X, "median")),
    (ValueError, "beta is 1", lambda out: tenfold.reduce(X, "sum", beta=1)),
    (ValueError, "modes is 'ab'", lambda out: tenfold.reduce_modes(X, "ab")),
    (ValueError, "repeats mode 'a'", lambda out: tenfold.reduce_modes(X, "aa->")),
    (ValueError, "out has mode 'z'", lambda out: tenfold.reduce_modes(X, "ab->z")),
    (ValueError, "has 3 modes", lambda out: tenfold.reduce_modes(X, "abc->a", out=out)),
    (
        ValueError,
        "has 24 elements; expected at least 28",
        lambda out: tenfold.reduce_axis(X, 4, 7, 1, out=out),
    ),
    (
        ValueError,
        "has 4 elements; expected at least 6",
        lambda out: tenfold.reduce_axis(X, 1, 4, 6, out=out),
    ),
    (ValueError, "overflows", lambda out: tenfold.reduce_axis(X, 2, 2**62, 2, out=out)),
    (ValueError, "contiguous", lambda out: tenfold.reduce_axis(X.T, 4, 6, 1, out=out)),
    (ValueError, "broadcasts to", lambda out: tenfold.reduce_to(X, (4,), out=out)),
    (ValueError, "one element", lambda out: tenfold.sum_into(X, out)),
    (
        TypeError,
        "atomically",
        lambda out: tenfold.sum_into(np.ones(3, np.int8), out.view(np.int8)[:1]),
    ),
    (TypeError, "has type <U1", lambda out: tenfold.sum(["a"])),
]


@pytest.mark.parametrize(
    ("error", "message", "call"), REFUSALS, ids=[message for _, message, _ in REFUSALS]
)
def test_bad_input_is_named_and_writes_nothing(error, message, call):
    out = np.full(4, 7, np.float32)
    pytest.raises(error, call, out).match(message)
    assert out.tolist() == [7] * 4


def test_overlap_is_decided_by_bytes_not_by_spans():
    rng, buffer = np.random.default_rng(3), np.zeros(200, np.float32)
    for _ in range(500):
        x, out = (
            np.lib.stride_tricks.as_strided(
                buffer[rng.integers(20) :], shape, 4 * rng.integers(1, 12, len(shape))
            )
            for shape in [(3, 4), (3,)]
        )
        if np.shares_memory(x, out):
            pytest.raises(ValueError, tenfold.sum, x, 1, out=out).match("overlaps")
        else:
            assert tenfold.sum(x, 1, out=out) is out


@pytest.mark.cuda
def test_mixed_devices():
    pytest.raises(
        ValueError, tenfold.sum, Device("cuda").put(X), 1, out=np.zeros(4, np.float32)
    ).match("out is on cpu; expected cuda:0")
