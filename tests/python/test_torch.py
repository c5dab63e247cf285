"""What `enabled` takes, whom it reaches, and PyTorch's machinery under it."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import func
from torch.autograd import forward_ad
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from tenfold import _aten_layers
from tenfold.torch import enabled


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def place(request):
    return request.param


def random(*shape, seed=0, **keywords):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(**keywords)


def is_exact(place="cpu"):
    """No order of float32 or float64 additions rounds this sum up."""
    return torch.tensor([1, 2.0**-24, 2.0**-80], device=place).sum().item() > 1


def taken(context):
    return {use.operator for use in context.report() if use.reason is None}


def test_it_keeps_pytorchs_conventions(place):
    x = random(3, 4, 5, device=place, dtype=torch.float64)
    gaps = x.where(x > -1, torch.nan)
    calls = [
        lambda: x.var(1),
        lambda: torch.var(x, False),
        lambda: torch.std_mean(x, (0, 2), keepdim=True),
        lambda: x.sum(()),
        lambda: x.sum(axis=1, keepdims=True),
        lambda: (x > 0).byte().sum(),
        lambda: (x > 0).byte().any(1),
        lambda: x.argmax(),
        lambda: x.norm(1, dim=(0, 1)),
        lambda: (5 * x).sum(dtype=torch.int32),
        lambda: x.amin(-1),
        lambda: x.max(1),
        lambda: gaps.nanmean(2),
        lambda: gaps.nanmedian(1),
        lambda: x.median(),
        lambda: x.topk(2, 1, largest=False),
        lambda: x.clone().cumsum_(0),
        lambda: torch.sum(x, 1, out=x.new_empty(0, dtype=torch.float32)),
        lambda: torch._foreach_norm([x, x[0].T], 3),
    ]
    for call in calls:
        with enabled() as context:
            got = call()
        torch.testing.assert_close(got, call())
        assert {use.reason for use in context.report()} == {None}
    with enabled():
        pytest.raises(IndexError, x.sum, 3)
        pytest.raises(RuntimeError, x.long().mean)
        pytest.raises(RuntimeError, x.topk, 6)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32])
def test_rows_by_key(place, dtype):
    rows, table = (9 * random(n, 3, seed=n, device=place) for n in (40, 7))
    rows, table = rows.to(dtype), table.to(dtype)
    keys = torch.arange(40, device=place) % 5 + 1
    index = keys[:, None].expand(40, 3)
    calls = [
        lambda: table.index_add(0, keys, rows, alpha=2),
        lambda: table.T.clone().index_add_(-1, keys.int(), rows.T),
        lambda: table.scatter_add(0, index, rows),
        *(
            lambda how=how, own=own: table.scatter_reduce(0, index, rows, how, include_self=own)
            for how in ("sum", "prod", "mean", "amax", "amin")
            for own in (False, True)
        ),
    ]
    for call in calls:
        with enabled() as context:
            got = call()
        torch.testing.assert_close(got, call(), rtol=1e-5, atol=1e-4)
        assert [use.reason for use in context.report()] == [None]
    if place == "cpu":
        with enabled():
            pytest.raises((IndexError, RuntimeError), table.index_add, 0, keys - 2, rows)


@pytest.mark.parametrize("order", [math.inf, -math.inf])
def test_the_gradient_of_an_extreme_modulus_finds_its_element(place, order):
    x = torch.view_as_complex(random(200, 5, 2, device=place)).requires_grad_()

    def gradient():
        return torch.autograd.grad(torch.linalg.vector_norm(x, order, 1).sum(), x)

    with enabled() as context:
        got = gradient()
    torch.testing.assert_close(got, gradient())
    assert "linalg_vector_norm" not in taken(context)


def test_weights_at_any_address():
    weight = torch.frombuffer(bytearray(25), dtype=torch.float32, offset=1).copy_(random(6))
    with enabled() as context:
        got = functional.layer_norm(random(2, 6), [6], weight)
    torch.testing.assert_close(got, functional.layer_norm(random(2, 6), [6], weight))
    assert taken(context) == {"native_layer_norm"}


def test_a_repeated_call_skips_its_handler(place, monkeypatch):
    """No other test has this shape."""
    runs, run = [], _aten_layers.run
    monkeypatch.setattr(_aten_layers, "run", lambda fields: runs.append(fields[0]) or run(fields))

    def both_passes(seed):
        x, weight, bias = random(7, 29, seed=seed, device=place).split([5, 1, 1])
        leaves = x.requires_grad_(), bias[0].requires_grad_()
        y = functional.layer_norm(leaves[0], (29,), weight[0], leaves[1])
        return y, *torch.autograd.grad(y, leaves, y.detach().cos())

    for seed in range(3):
        with enabled() as context:
            got = both_passes(seed)
        torch.testing.assert_close(got, both_passes(seed))
        assert taken(context) == {"native_layer_norm", "native_layer_norm_backward"}
    assert runs == ["layer_norm", "layer_norm_backward"]


def test_calls_that_differ_in_one_argument_are_not_taken_for_repeats(place):
    x, w, b = random(6, 6, device=place), *random(2, 6, seed=1, device=place)
    calls = [
        lambda: functional.layer_norm(x, (6,), w, b, 0.5),
        lambda: functional.layer_norm(x, (6,), w, b, 1.5),
        lambda: functional.layer_norm(x, (6,), w, w),
        lambda: functional.layer_norm(x, (6,), w, b),
        lambda: functional.layer_norm(x, (6,), w, None),
        lambda: functional.layer_norm(x, (6,), None, w),
        lambda: x.sum(0),
        lambda: x.sum(1),
        lambda: x.T.sum(1),
        lambda: x.view(torch.int32).sum(1),
        lambda: x.sum(1, keepdim=True),
        lambda: x.sum(1, dtype=torch.float64),
        lambda: x.sum(1, dtype=torch.int16),
        lambda: x.var(1, correction=2),
        lambda: x.var(1, correction=3),
        lambda: torch.std_mean(x, 1),
        lambda: torch.amax(x, 1, out=x.new_empty(0)),
        lambda: torch.addmv(b, x, w, alpha=2),
        lambda: (x > 1).to(torch.uint8).any(1),
    ]
    for _ in range(2):
        x.mul_(3)
        with enabled(matmul=True):
            got = [call() for call in calls]
        torch.testing.assert_close(got, [call() for call in calls])


def test_the_report_says_what_was_left_and_why():
    x = torch.ones(4, 8)
    with enabled() as context:
        x.sum(0), x.sum(1), x[:0].amax(1)
        x[0].scatter_add(0, torch.arange(3), x[1])
        x @ x.T
    assert context.report() == [
        ("sum.dim_IntList", None, 2, 256),
        ("scatter_add", "its index is not shaped as its source", 1, 32),
        ("amax", "it has no axis or no element", 1, 0),
    ]


def test_the_report_tells_only_so_many_reasons_apart():
    x = torch.ones(2)
    with enabled() as context:
        for axis in range(1, 1004):
            with pytest.raises(IndexError):
                x.argmax(axis)
    report = context.report()
    assert (len(report), report[0]) == (1001, ("argmax", "other reasons", 3, 24))


def test_nested_and_overlapping_uses_restore_what_they_found(place):
    def tables():
        return [
            torch._C._dispatch_dump_table(f"aten::{name}") for name in ("amax", "mm", "add.Tensor")
        ]

    before, exact, usual = tables(), enabled("exact"), enabled(matmul=True)
    with exact:
        assert [a == b for a, b in zip(tables(), before, strict=True)] == [False, True, True]
        with usual:
            assert not is_exact(place)
            with exact:
                assert is_exact(place)
            assert not is_exact(place)
        assert is_exact(place)
    usual.__enter__(), exact.__enter__(), usual.__exit__(None, None, None)
    assert is_exact(place)
    exact.__exit__(None, None, None)
    assert tables() == before and not is_exact(place)
    assert torch._inductor.config.post_grad_custom_post_pass is None


def test_each_thread_keeps_its_own_mode():
    together = threading.Barrier(2, timeout=60)

    def work(mode):
        with enabled(mode):
            together.wait()
            seen = is_exact()
            together.wait()
            return seen

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, ["exact", "deterministic"])) == [True, False]
        with enabled("exact") as context:
            assert not pool.submit(is_exact).result()
        assert context.report() == []


def layers(x, weight, bias):
    h = functional.group_norm(functional.layer_norm(x, [6], weight, bias), 2, weight[:4], bias[:4])
    h = functional.rms_norm(h + bias, [6], weight).softmax(-1).cumsum(1)
    return h.log_softmax(1).var(0).sum() + h.topk(2)[0].norm()


def arguments(place, dtype=torch.float64):
    shapes = [(3, 4, 6), (6,), (6,)]
    return [
        random(*shape, seed=i, device=place, dtype=dtype).requires_grad_()
        for i, shape in enumerate(shapes)
    ]


def forward_mode(x, *rest):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(layers(forward_ad.make_dual(x, x.cos()), *rest)).tangent


def double_backward(*given):
    first = torch.autograd.grad(layers(*given), given, create_graph=True)
    return torch.autograd.grad(sum(each.square().sum() for each in first), given)


class Layers(torch.nn.Module):
    def forward(self, *given):
        return layers(*given)


USES = {
    "backward": lambda *given: torch.autograd.grad(layers(*given), given),
    "grad": func.grad(layers, (0, 1, 2)),
    "vmap": lambda x, *rest: torch.vmap(layers, (0, None, None))(torch.stack([x, x.sin()]), *rest),
    "jvp": lambda *given: func.jvp(layers, given, given),
    "forward mode": forward_mode,
    "double backward": double_backward,
    "export": lambda *given: torch.export.export(Layers(), given).module()(*given),
}


@pytest.mark.parametrize("name", USES)
def test_pytorchs_machinery(place, name):
    given = arguments(place)
    with enabled() as context:
        got = USES[name](*given)
    torch.testing.assert_close(got, USES[name](*given))
    assert {"native_group_norm", "_softmax", "cumsum", "var.correction", "topk"} <= taken(context)
    if name == "backward":
        assert {"native_layer_norm_backward", "_log_softmax_backward_data"} <= taken(context)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_changes_no_bit(place, reentrant):
    gradients = []
    with enabled():
        for run in (layers, lambda *given: checkpoint(layers, *given, use_reentrant=reentrant)):
            given = arguments(place, torch.float32)
            run(*given).backward()
            gradients.append([each.grad for each in given])
    assert all(map(torch.equal, *gradients))


def test_autocast(place):
    def step(x, weight, bias):
        with torch.autocast(place, torch.bfloat16):
            h = functional.layer_norm(x @ weight.diag(), [6], weight, bias)
            results = h, h.softmax(-1), h.sum(-1)
        return *results, *torch.autograd.grad(results[1][..., 0].sum(), (x, weight))

    given = arguments(place, torch.float32)
    with enabled() as context:
        got = step(*given)
    torch.testing.assert_close(got, step(*given), rtol=0.05, atol=0.05)
    assert {use.reason for use in context.report()} == {None}


def test_the_handlers_of_a_gpus_rms_norm():
    x, weight, _ = arguments("cpu")
    want = functional.rms_norm(x, [6], weight)
    forward, backward = _aten_layers.CUDA_HANDLERS.values()
    y, rstd = forward("deterministic", x, [6], weight, None)
    torch.testing.assert_close((y, rstd), (want, x.square().mean(-1, True).rsqrt()))
    got = backward("deterministic", x.cos(), x, [6], rstd, weight, [True, True])
    torch.testing.assert_close(got, torch.autograd.grad(want, (x, weight), x.cos()))


def test_compiled_code_is_taken_forward_and_backward(place):
    def function(x, bias):
        return ((x + bias) * x).sum(0)

    x = torch.tensor([[2.0**30], [1], [-(2.0**30)]], device=place)
    bias = torch.zeros(1, device=place, requires_grad=True)
    torch.compiler.reset()
    with enabled("exact") as context:
        torch.compile(function, fullgraph=True)(x, bias).backward()
    assert bias.grad == 1
    assert context.report() == [("sum.dim_IntList", None, 2, 24)]


def test_it_may_be_entered_inside_a_compiled_function():
    def function(x):
        with enabled(mode="exact"):
            return x.sum()

    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    assert compiled(torch.tensor([1e30, 1, -1e30])) == 1
