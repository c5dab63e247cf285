"""Functions of the caller's own, against the same function run on NumPy's arrays."""

import numpy as np
import pytest
from devices import forced
from reference import OPS, draw, random_view, same_bits

import tenfold

LAST = {"axis": -1, "keepdims": True}


def add_and_normalize(x, residual, weight, eps=1e-6):
    h = x + residual
    return h, h / np.sqrt(tenfold.mean(h * h, **LAST) + eps) * weight


def run(device, function, *arguments, **keywords):
    return device.get(tenfold.fuse(function)(*device.put(arguments), **keywords))


def assert_as_unfused(device, function, *arguments):
    got, want = run(device, function, *arguments), function(*arguments)
    for part, wanted in zip(got, want, strict=True):
        np.testing.assert_allclose(part, wanted, 2e-5, 2e-5, strict=True)
    return got


def test_full_results_beside_reduced_ones(device):
    rng = np.random.default_rng(0)
    x, residual = draw(rng, (2, 9 if device.emulated else 900, 200), "float32")
    assert_as_unfused(device, add_and_normalize, x, residual, x[0])

    def mixed(x, shift):
        top = tenfold.max(x, **LAST)
        e = np.exp(x - top + shift)
        total = tenfold.sum(e, **LAST)
        return e / total, top + np.log(total), x == top, x.astype(np.float64), shift * 2

    assert_as_unfused(device, mixed, x, residual[:, :1])


@pytest.mark.parametrize("dtype", ["float32", "int16"])
@pytest.mark.parametrize("op", OPS)
def test_every_reduction_on_any_view(hardware, op, dtype):
    rng = np.random.default_rng([len(op), len(dtype)])
    for i in range(6 if hardware.name == "cpu" else 2):
        x, axes = random_view(rng, dtype, op)
        keywords = {"axis": axes, "keepdims": True}
        if i % 2:
            keywords |= {"var": {"ddof": -1}, "vector_norm": {"ord": 2.5}}.get(op, {})
            keywords |= {"initial": 3} if op in ("sum", "prod", "min", "max", "minmax") else {}

        def function(x, mask, i=i, keywords=keywords):
            operands = (x, x) if op == "vecdot" else (x,)
            results = getattr(tenfold, op)(*operands, where=mask if i % 2 else None, **keywords)
            results = results if isinstance(results, tuple) else (results,)
            return (*results, *(np.where(mask, result, x) for result in results))

        assert_as_unfused(hardware, function, x, np.asarray(rng.random(x.shape) < 0.8))


def test_fused_runs_give_the_bits_of_unfused_ones(hardware):
    def function(x, weight):
        variance, mean = tenfold.var_mean(x, 1, keepdims=True)
        unit = (x - mean) / np.sqrt(variance)
        picked = np.where(weight > 0, unit, 1 / weight) - np.where(unit < 0, weight, unit * unit)
        return (2 / picked).astype(x.dtype), tenfold.sum(picked, 1, keepdims=True, mode="exact")

    rng = np.random.default_rng(1)
    for shape, dtype in [
        ((999, 131), "bfloat16"),
        ((2, 9, 9000), "float16"),
        ((40, 5000), "float32"),
    ]:
        arguments = draw(rng, shape, dtype), draw(rng, shape[1:], dtype)
        arguments[0][0, 0] = np.nan
        with forced(unfused=True):
            want = run(hardware, function, *arguments)
        assert same_bits(run(hardware, function, *arguments), want), shape


def test_an_exact_sum_is_repaired_before_it_is_applied(device):
    x = np.float32([[1e30, 1, -1e30], [1, 2, 3]] * (2 if device.emulated else 20000))
    got = run(device, lambda x: 0 * x + tenfold.sum(x, **LAST, mode="exact"), x)
    assert (got[::2] == 1).all() and (got[1::2] == 6).all()


def test_fields(hardware):
    prime, rng = 2**31 - 1, np.random.default_rng(0)
    words = rng.integers(0, prime, (2, 50, 70), np.uint32).transpose(1, 2, 0)
    less, total = run(
        hardware,
        lambda x: (x - (total := tenfold.sum(x, **LAST)), total),
        tenfold.as_field(words, "cm31"),
    )
    want = words.sum(1, np.int64, keepdims=True) % prime
    assert (total == want).all() and (less % prime == (words - want) % prime).all()


def test_it_is_traced_once_for_each_signature():
    traces, offset = [], np.zeros(3, np.float32)

    @tenfold.fuse
    def function(x, y, share, *, axis):
        """Its text."""
        traces.append((x.shape, x.dtype, axis))
        return x * (1 - share) - tenfold.sum(y, axis, keepdims=True) / y.shape[axis] + offset

    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    for y, share, axis in [(x, 0.5, 1), (2 * x, 0.25, 1), (x, 0.5, 0), (x, 0.75, 1)]:
        offset += 1
        want = x * (1 - share) - y.mean(axis, keepdims=True) + offset
        np.testing.assert_array_equal(function(x, y, share, axis=axis), want, strict=True)
    assert traces == [((2, 3), np.float32, 1), ((2, 3), np.float32, 0)]
    assert function(x, x, np.float64(1), axis=0).dtype == np.float64
    assert function.__doc__ == "Its text."


def test_one_may_call_another_and_reductions_share_passes():
    inner = tenfold.fuse(lambda x: x - tenfold.mean(x, **LAST))
    outer = tenfold.fuse(lambda x: [inner(x) * inner(x * x)])
    x = np.float32([1, 3])
    assert [part.tolist() for part in outer(x)] == [[4, 4]]
    assert tenfold.explain(x, outer).count("reducer:") == 2
    for early in ("max", "mean"):  # The last mean waits for the second pass, or joins the first.
        late = "mean" if early == "max" else "max"

        def three(x, early=early, late=late):
            less = x - getattr(tenfold, early)(x, **LAST)
            return getattr(tenfold, late)(less, **LAST) + tenfold.mean(x * x, **LAST)

        assert tenfold.explain(x, tenfold.fuse(three)).count("reducer:") == 2
        assert tenfold.fuse(three)(x) == three(x)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: tenfold.sum(x, -1), "keepdims is False for sum"),
        (lambda x: tenfold.sum(x, **LAST) + tenfold.max(x, 0, keepdims=True), "axis is 0 for max"),
        (lambda x: tenfold.sum(tenfold.sum(x, **LAST), **LAST), r"sum is of .* shape \(2, 1\)"),
        (lambda x: tenfold.softmax(x), "softmax is used inside"),
        (lambda x: tenfold.reduce_to(x, 3), "another form is used inside"),
        (lambda x: tenfold.sum(x, **LAST, out=np.ones((2, 1))), "out is used inside"),
        (lambda x: tenfold.max(x, **LAST, where=x > 0), "expected a value for initial"),
        (lambda x: tenfold.sum(x, **LAST, where=x), "where has type float64"),
        (lambda x: tenfold.sum(x, **LAST, initial=1, mode="exact"), "initial is 1 for sum"),
        (lambda x: tenfold.prod(x, **LAST, mode="exact"), "mode is exact, which prod"),
        (lambda x: (x, np.ones(3)), r"result 1 has shape \(3,\); expected \(2, 3\)"),
        (lambda x: np.cumsum(x), "cumsum"),
        (lambda x: x @ x, "@"),
        (lambda x: tenfold.map_reduce(lambda y: y * x, np.ones(3)), "traced by another call"),
    ],
)
def test_refusal(function, message):
    pytest.raises((TypeError, ValueError), tenfold.fuse(function), np.ones((2, 3))).match(message)


def test_map_reduce_refuses_a_reduction():
    with pytest.raises(TypeError, match="sum is called inside map_reduce"):
        tenfold.map_reduce(lambda x: x - tenfold.sum(x, **LAST), np.ones(3))
