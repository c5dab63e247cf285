"""Selection and scans under PyTorch's autograd, transforms, compiler and CUDA graphs."""

import functools

import pytest
import torch

import tenfold

MASK = torch.tensor([True, False, True, True, True, False, True])
FUNCTIONS = {
    "top_k": lambda x: tenfold.top_k(x, 3)[0],
    "top_k down": lambda x: tenfold.top_k(x, 2, 0, largest=False, sorted=False)[0],
    "median": lambda x: tenfold.median(x, 0),
    "median of all": lambda x: tenfold.median(x, keepdims=True),
    "quantiles": lambda x: tenfold.quantile(x, [0.3, 0.9], 1, where=MASK),
    "midpoint": lambda x: tenfold.quantile(x, [0.3], 1, method="midpoint"),
    "nearest": lambda x: tenfold.quantile(x, 0.3, 1, method="nearest"),
    "sum": lambda x: tenfold.cumulative_sum(x, 1),
    "sum back": lambda x: tenfold.cumulative_sum(
        x, 0, reverse=True, include_initial=True, where=MASK
    ),
    "prod": lambda x: tenfold.cumulative_prod(x, 1, include_initial=True),
    "prod back": lambda x: tenfold.cumulative_prod(x, 1, reverse=True, where=MASK),
}


def sample(*batch, dtype=torch.float64):
    return torch.randn(*batch, 4, 7, dtype=dtype, generator=torch.Generator().manual_seed(0))


def check_derivatives(function, x):
    x = x.requires_grad_()
    assert torch.autograd.gradcheck(function, x, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, x, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_derivatives_match_finite_differences(name):
    check_derivatives(FUNCTIONS[name], sample())


@pytest.mark.parametrize("name", ["prod", "prod back"])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_a_product_has_its_derivatives_at_zeros(name, dtype):
    x = sample(dtype=dtype)
    x[0, 2] = x[1, [0, 3]] = x[2, [2, 3, 6]] = 0
    check_derivatives(FUNCTIONS[name], x)


def test_ties_share_a_quantiles_gradient_and_skipped_elements_have_none():
    x = torch.tensor([2, torch.nan, 1, 2, 5, 2], requires_grad=True)
    tenfold.median(x, skip_nan=True).backward()
    torch.testing.assert_close(x.grad, torch.tensor([1, 0, 0, 1, 0, 1]) / 3)
    (gradient,) = torch.autograd.grad(tenfold.cumulative_sum(x, skip_nan=True).sum(), x)
    assert gradient.tolist() == [6, 0, 4, 3, 2, 1]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_vmap_is_a_loop(name):
    function, x = FUNCTIONS[name], sample(3)
    assert torch.equal(torch.vmap(function)(x), torch.stack([function(each) for each in x]))
    gradient = torch.func.grad(lambda row: function(row).square().sum())
    torch.testing.assert_close(torch.vmap(gradient)(x), torch.stack([*map(gradient, x)]))


@pytest.mark.parametrize("name", ["top_k", "quantiles", "sum back", "prod"])
def test_a_compiled_graph_gives_the_same(name):
    compiled = torch.compile(FUNCTIONS[name], fullgraph=True, backend="aot_eager")
    x = sample(dtype=torch.bfloat16).requires_grad_()
    got, want = compiled(x), FUNCTIONS[name](x)
    assert torch.equal(got, FUNCTIONS[name](x.detach()))
    pull = functools.partial(torch.autograd.grad, inputs=x, grad_outputs=torch.ones_like(got))
    torch.testing.assert_close(pull(got), pull(want))


@pytest.mark.parametrize(
    "arguments",
    [
        ("top_k", (1,), False, torch.float64, True, True, 3, ()),
        ("quantile", (0,), True, torch.float64, True, False, 0, (0.2, 0.5)),
        ("cumulative_prod", (1,), False, torch.float64, True, True, 0, ()),
    ],
    ids=lambda arguments: arguments[0],
)
def test_the_operator_keeps_pytorchs_contract(arguments):
    x = sample().requires_grad_()
    tenfold.median(x)  # Registers it.
    torch.library.opcheck(torch.ops.tenfold.order, (x, None, *arguments))


def test_q_has_no_gradient():
    with pytest.raises(ValueError, match="q requires grad"):
        tenfold.quantile(sample(), torch.tensor(0.5, requires_grad=True))


@pytest.mark.gpu
def test_selection_and_scans_in_a_cuda_graph():
    x = torch.randn(3, 1_000_001, device="cuda")

    def calls():
        return [
            *tenfold.top_k(x, 50),
            *tenfold.top_k(x, 5000),
            tenfold.quantile(x, [0.1, 0.5], 1),
            tenfold.cumulative_sum(x, 1),
        ]

    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        replayed = calls()
    for _ in range(3):
        x.normal_()
        graph.replay()
        assert all(map(torch.equal, replayed, calls()))
