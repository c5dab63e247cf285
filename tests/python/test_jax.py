"""JAX's jit, vmap and differentiation."""

import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from reference import parts, same_bits

import tenfold

X = np.random.default_rng(0).standard_normal((3, 4, 2))
KEYS, MASK = np.array([2, 0, -1, 2]), np.arange(8).reshape(4, 2) % 3 != 0

DIFFERENTIABLE = {
    **{
        op: lambda x, op=op: tenfold.reduce(x, op, (0, 2))
        for op in ["sum", "mean", "prod", "max", "std", "logsumexp"]
    },
    "var": lambda x: tenfold.var(x, -2, correction=1, keepdims=True),
    "2-norm": tenfold.vector_norm,
    "3-norm": lambda x: tenfold.vector_norm(x, 1, ord=3),
    "vecdot": lambda x: tenfold.vecdot(x[0] ** 2, x),
    "reduce_to": lambda x: tenfold.reduce_to(x, (4, 1)),
    "softmax": lambda x: tenfold.softmax(x, 1, where=MASK),
    "log_softmax": lambda x: tenfold.log_softmax(x, (0, 1)),
    "rms_norm": lambda x: tenfold.rms_norm(X, x[0], axis=1),
    "layer_norm": lambda x: tenfold.layer_norm(x, x[0, 0], x[1], axis=(0, 1)),
    "cross_entropy": lambda x: tenfold.cross_entropy(
        x, np.array([[0, 3], [-100, 1], [2, 2]]), axis=1, label_smoothing=0.1
    ),
    "top_k": lambda x: tenfold.top_k(x, 2, 1)[0],
    "median": lambda x: tenfold.median(x, (0, 1)),
    "quantile": lambda x: tenfold.quantile(x, [0.3, 0.9], 1, where=MASK),
    "cumulative_sum": lambda x: tenfold.cumulative_sum(x, 1, include_initial=True, where=MASK),
    "cumulative_prod": lambda x: tenfold.cumulative_prod(x, 0, reverse=True),
    "by key": lambda x: tenfold.reduce_by_key(x, KEYS, "mean", 1, size=3)[:, ::2],
    "segments": lambda x: tenfold.reduce_segments(x, np.array([0, 3, 4]), "max", -2),
}
OTHERS = {
    "argmax": lambda x: tenfold.argmax(x, 1),
    "var_mean": lambda x: tenfold.var_mean(x, 0, weights=abs(x[0])),
    "exact": lambda x: tenfold.sum(x, where=x > 0, initial=2.5, mode="exact"),
    "another initial": lambda x: tenfold.sum(x, where=x > 0, initial=3.5, mode="exact"),
    "a traced mask": lambda x: tenfold.sum(jnp.ones(x.shape), 1, where=jnp.greater(x, 0)),
    "traced keys": lambda x: tenfold.reduce_by_key(x, tenfold.Groups((x[:, 0, 0] > 0) * 1, 2)),
    "many": lambda x: tenfold.reduce_many([x, x[0]], "vector_norm"),
    "modes": lambda x: tenfold.reduce_modes(x, "abc->ca", alpha=2),
    "map": lambda x: tenfold.map_reduce(lambda a, b: a * b + 2, x, x[0], axis=1),
    "fuse": tenfold.fuse(lambda x: (x - tenfold.max(x, 1, keepdims=True), x + 1)),
    "field": lambda x: tenfold.prod(tenfold.as_field(abs(99 * x).astype("uint32"), "cm31"), 0),
}


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)], autouse=True)
def _place(request):
    with jax.enable_x64(), jax.default_device(jax.devices(request.param)[0]):
        yield


def on_host(result):
    return tuple(map(np.asarray, parts(result)))


@pytest.mark.parametrize("name", [*DIFFERENTIABLE, *OTHERS])
def test_jit_and_vmap_give_what_numpy_gets(name):
    function = (DIFFERENTIABLE | OTHERS)[name]
    alone = on_host(jax.jit(function)(X))
    batch = on_host(jax.jit(jax.vmap(function, 2))(np.stack([X**3, X], 2)))
    for own, batched, want in zip(alone, batch, on_host(function(X)), strict=True):
        assert (own.shape, own.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(own, want, 1e-13, 1e-15)
        assert same_bits(batched[1], own)


@pytest.mark.parametrize("order", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_derivatives_in_both_modes(name, order):
    check_grads(jax.jit(DIFFERENTIABLE[name]), (X,), order, eps=1e-5, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("name", ["sum", "prod", "var", "3-norm", "vecdot", "cumulative_prod"])
def test_complex_derivatives(name):
    check_grads(jax.jit(DIFFERENTIABLE[name]), (X + 1j * X[::-1] ** 2,), 1)


def test_transforms_without_jit_and_without_64_bits():
    with jax.enable_x64(False):
        x = jnp.asarray(X, jnp.bfloat16)
        assert jax.jit(tenfold.argmax)(x).dtype == jnp.int32
        for ours, theirs in [(tenfold.prod, jnp.prod), (tenfold.median, jnp.median)]:
            got, want = (jax.vmap(jax.grad(f))(x) for f in (ours, theirs))
            assert got.dtype == x.dtype
            np.testing.assert_allclose(got.astype("f4"), want.astype("f4"), 0.05)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_backward_pass_reduces_with_tenfold_alone(name):
    function = DIFFERENTIABLE[name]
    gradient = jax.grad(lambda x: tenfold.sum(function(x) ** 2))
    lines = jax.jit(gradient).lower(X).as_text().splitlines()
    # JAX undoes a new axis of 1 by a sum, which adds nothing.
    for line in filter(lambda line: "stablehlo.reduce(" in line and "stablehlo.add" in line, lines):
        given, _, result = re.findall(r"tensor<([\dx]*)", line)[-3:]
        assert math.prod(map(int, given.split("x")[:-1])) == math.prod(
            map(int, result.split("x")[:-1])
        )
    batch = jax.jit(jax.vmap(gradient))(np.stack([X**3, X]))
    np.testing.assert_allclose(batch[1], jax.jit(gradient)(X), 1e-12, 1e-14)


def test_refusals():
    pytest.raises(ValueError, jax.jit(lambda x: tenfold.sum(x, 3)), X).match("axis")
    pytest.raises(TypeError, jax.jit(tenfold.max), X * 1j).match("complex128")
    pytest.raises(TypeError, jax.jit(lambda x: tenfold.sum(x, (), out=x)), X).match("immutable")
    masked = jax.grad(lambda x: tenfold.sum(x, where=MASK))
    pytest.raises(ValueError, masked, X).match("no gradient rule")
    with jax.default_device(jax.devices("cpu")[0]), pytest.raises(Exception, match="keys has 2"):
        jax.jit(lambda x: tenfold.reduce_by_key(x, KEYS, axis=1, size=2))(X).block_until_ready()
