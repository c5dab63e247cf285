"""Derivatives of every order and mode, and PyTorch's transforms and tracers."""

import math

import pytest
import torch
from torch import func
from torch.fx.experimental.proxy_tensor import make_fx

import tenfold
import tenfold.torch  # Defines the operators.

DIFFERENTIABLE = {
    **{
        op: lambda x, op=op: getattr(tenfold, op)(x, (0, 2))
        for op in ["sum", "mean", "prod", "min", "max", "std", "logsumexp"]
    },
    **{
        f"norm {ord}": lambda x, ord=ord: tenfold.vector_norm(x, 1, ord=ord, keepdims=True)
        for ord in (2, 1, 3, -1.5, math.inf)
    },
    "var": lambda x: tenfold.var(x, -1, correction=1),
    "vecdot": lambda x: tenfold.vecdot(x, x[0].cos()),
    "reduce_to": lambda x: tenfold.reduce_to(x, (3, 1)),
}
REAL_ONLY = ("min", "max", "logsumexp")


def sample(dtype=torch.float64, shape=(2, 3, 2)):
    generator = torch.Generator().manual_seed(1)
    return torch.randn(shape, dtype=dtype, generator=generator).requires_grad_()


def gradient(function, x):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function(x).sum(), x)[0]


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_first_and_second_derivatives_in_both_modes(name):
    for dtype in (torch.float64,) if name in REAL_ONLY else (torch.float64, torch.complex128):
        function, x = DIFFERENTIABLE[name], sample(dtype)
        assert torch.autograd.gradcheck(function, x, check_forward_ad=True)
        assert torch.autograd.gradgradcheck(function, x, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_transforms_and_tracers(name):
    function, x = DIFFERENTIABLE[name], sample().detach()
    batch = torch.stack([x, x.sin(), x * 3], 1)
    want = torch.stack([function(each) for each in batch.unbind(1)])
    torch.testing.assert_close(torch.vmap(function, 1)(batch), want)

    jacobian = torch.autograd.functional.jacobian(function, x)
    torch.testing.assert_close(func.jacrev(function)(x), jacobian)
    torch.testing.assert_close(func.jacfwd(function)(x), jacobian)
    twice = func.jacfwd(func.jacfwd(function))(x)
    torch.testing.assert_close(twice, func.jacrev(func.jacrev(function))(x))

    for mode in ("real", "fake", "symbolic"):
        traced = make_fx(lambda x: function(x), tracing_mode=mode)(x)
        torch.testing.assert_close(traced(x.sin()), want[1])
    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(x), want[0])
    torch.testing.assert_close(gradient(compiled, x), gradient(function, x))


def test_weights_have_no_gradient_rule():
    x, plain = sample(), sample().detach().abs()
    for data, weights in [(x, plain), (plain, x)]:
        pytest.raises(ValueError, tenfold.mean, data, weights=weights).match("no gradient rule")


def test_calls_without_a_gradient_rule_are_mapped_and_traced_too():
    x = sample(shape=(3, 4, 5)).detach()
    for function in (
        lambda x: tenfold.argmax(x, 1),
        lambda x: tenfold.var_mean(x, 0),
        lambda x: tenfold.max_with_index(x, -1),
        lambda x: tenfold.sum(x, where=x > 0, initial=2.0),
        lambda x: tenfold.mean(x, 1, weights=x[0].abs()),
    ):
        mapped = torch.vmap(function)(x)
        last = tuple(part[2] for part in mapped) if isinstance(mapped, tuple) else mapped[2]
        torch.testing.assert_close(last, function(x[2]))
        torch.testing.assert_close(make_fx(function)(x[0])(x[2]), function(x[2]))
    for transform in (torch.vmap, make_fx):
        pytest.raises(TypeError, transform(lambda x: tenfold.map_reduce(abs, x)), x).match(
            "expected"
        )


@pytest.mark.parametrize(
    "op", ["sum", "mean", "prod", "min", "max", "var", "std", "vector_norm", "logsumexp", "vecdot"]
)
def test_opcheck(op):
    y = sample() if op == "vecdot" else None
    report = torch.library.opcheck(
        torch.ops.tenfold.reduce, (sample(), y, op, [1], torch.float64, 2.0, "deterministic")
    )
    assert set(report.values()) == {"SUCCESS"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("ours", "theirs", "values"),
    [
        (tenfold.logsumexp, lambda x: (x - x.max().detach()).logsumexp(0), [-1e9] * 4),
        (tenfold.logsumexp, lambda x: x.logsumexp(0), [1000, 1004, 996]),
        (tenfold.var, lambda x: x.var(correction=0), [1e7, 1e7 + 1]),
        (tenfold.var, lambda x: x.var(correction=0), [256, 258, 258]),
        (tenfold.std, lambda x: x.std(correction=0), [-3e38, 3e38, 3e38, 3e38]),
        (tenfold.std, lambda x: x.std(correction=0), [1e-30, 3e-30]),
        (tenfold.vector_norm, lambda x: x.norm(), [3e38, 3e38]),
        (lambda x: tenfold.vector_norm(x, ord=3), lambda x: x.norm(3), [3e38, -3e38, 1e38]),
        (tenfold.prod, lambda x: x.prod(), [1e30, 1e-30, 1e-25, 1e-5]),
    ],
)
def test_a_gradient_does_not_pass_through_the_rounded_result(ours, theirs, values, dtype):
    x = torch.tensor(values, dtype=dtype)
    want = gradient(theirs, x.double()).to(dtype)
    torch.testing.assert_close(gradient(ours, x), want, rtol=4 * torch.finfo(dtype).eps, atol=1e-44)


def test_ties_and_zeros_get_pytorchs_derivatives():
    x = torch.tensor([[0.0, 2, 2], [0, 0, 0], [0, 0, 3]], dtype=torch.float64)
    for ours, theirs in [
        (tenfold.max, torch.amax),
        (tenfold.prod, torch.prod),
        (tenfold.vector_norm, lambda x, dim: x.norm(dim=dim)),
    ]:
        torch.testing.assert_close(*(gradient(lambda x, f=f: f(x, 1), x) for f in (ours, theirs)))
    hessian = torch.autograd.functional.hessian
    for row in x:
        torch.testing.assert_close(
            hessian(tenfold.prod, row), hessian(lambda v: v[0] * v[1] * v[2], row)
        )
    for ord, plainly in [(2, lambda v: (v * v).sum() ** 0.5), (4, lambda v: (v**4).sum() ** 0.25)]:
        got = hessian(lambda v, ord=ord: tenfold.vector_norm(v, ord=ord), x[0])
        torch.testing.assert_close(got, hessian(plainly, x[0]))
    assert gradient(tenfold.logsumexp, torch.full((3,), -math.inf)).tolist() == [0, 0, 0]
    got = gradient(lambda z: tenfold.vector_norm(z, ord=math.inf), torch.tensor([3 + 4j, 1j, 0]))
    torch.testing.assert_close(got, torch.tensor([0.6 + 0.8j, 0, 0]))


def test_nothing_is_detached_silently():
    x = sample()
    calls = (
        lambda x: tenfold.sum(x, where=x > 0),
        lambda x: tenfold.var_mean(x),
        lambda x: tenfold.map_reduce(abs, x),
        lambda x: tenfold.Accumulator().update(x),
        lambda x: tenfold.vecdot(x.detach().numpy(), x),
    )
    for call in calls:
        pytest.raises(ValueError, call, x).match("requires grad")
        with torch.autograd.forward_ad.dual_level():
            dual = torch.autograd.forward_ad.make_dual(x.detach(), torch.ones_like(x))
            pytest.raises(ValueError, call, dual).match("tangent")
    with torch.no_grad():
        assert tenfold.sum(x, where=x > 0) > 0
