"""The fused functions under PyTorch's autograd, transforms and compiler."""

import functools

import pytest
import torch
from torch import func
from torch.nn import functional

import tenfold
from tenfold import _fused_operator

MASK = torch.tensor([[True, False, True, True]]) & torch.tensor([[True], [True], [False]])
LABELS = torch.tensor([[1, -100, 0, 2], [2, 2, 1, 0]])
#: Ours and PyTorch's, on x of [2, 3, 4], a weight of [4] and a bias of [3, 1].
PAIRS = {
    "softmax": (lambda x, w, b: tenfold.softmax(x, 1), lambda x, w, b: x.softmax(1)),
    "masked softmax": (
        lambda x, w, b: tenfold.softmax(x, where=MASK),
        lambda x, w, b: x.masked_fill(~MASK, -1e30).softmax(-1) * MASK,
    ),
    "masked log_softmax": (
        lambda x, w, b: tenfold.log_softmax(x, where=MASK).clamp(min=-99),
        lambda x, w, b: x.masked_fill(~MASK, -1e30).log_softmax(-1).masked_fill(~MASK, -99),
    ),
    "rms_norm": (
        lambda x, w, b: tenfold.rms_norm(x, w, eps=0.1),
        lambda x, w, b: functional.rms_norm(x, (4,), w, 0.1),
    ),
    "layer_norm": (
        lambda x, w, b: tenfold.layer_norm(x, w, b, axis=(1, 2)),
        lambda x, w, b: functional.layer_norm(x, (3, 4)) * w + b,
    ),
    "batch norm": (
        lambda x, w, b: tenfold.layer_norm(x, None, b, axis=(0, 2)),
        lambda x, w, b: functional.batch_norm(x, None, None, training=True) + b,
    ),
    "cross_entropy": (
        lambda x, w, b: tenfold.cross_entropy(x, LABELS, axis=1, label_smoothing=0.2),
        lambda x, w, b: functional.cross_entropy(x, LABELS, reduction="none", label_smoothing=0.2),
    ),
}


def samples(dtype=torch.float64):
    generator = torch.Generator().manual_seed(1)
    return [
        torch.randn(shape, dtype=dtype, generator=generator).requires_grad_()
        for shape in ((2, 3, 4), (4,), (3, 1))
    ]


def gradients(function, inputs, **keywords):
    y = function(*inputs)
    grad = (torch.arange(y.numel(), device=y.device) % 7 - 2).to(y.dtype).view(y.shape)
    return y, *torch.autograd.grad(y, inputs, grad, materialize_grads=True, **keywords)


@pytest.mark.parametrize("name", PAIRS)
def test_derivatives_of_each_order_and_mode(name):
    ours, theirs = PAIRS[name]
    for create_graph in (False, True):
        got = gradients(ours, samples(), create_graph=create_graph)
        torch.testing.assert_close(got, gradients(theirs, samples()))
    assert torch.autograd.gradcheck(ours, samples(), check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(ours, samples(), check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("name", PAIRS)
def test_transforms(name):
    x, w, b = (each.detach() for each in samples())
    results = [
        (
            func.vmap(f, (2, 0, None))(torch.stack([x, 2 * x], 2), torch.stack([w, -w]), b),
            func.jacrev(f, (0, 1, 2))(x, w, b),
            jacobian(jacobian(lambda x, f=f: (f(x, w, b) ** 2).sum()))(x),
        )
        # Twice in forward mode, PyTorch's own norms are wrong.
        for f, jacobian in zip(PAIRS[name], (func.jacfwd, func.jacrev), strict=True)
    ]
    torch.testing.assert_close(*results)


def test_a_weights_gradient_alone_and_in_its_own_type():
    x, w, b = samples(torch.float32)
    x, b = x.detach().bfloat16(), b.detach()
    _, got = gradients(lambda w: tenfold.layer_norm(x, w, b).float(), [w])
    _, want = gradients(
        lambda w: (functional.layer_norm(x.float(), (4,), w) + b).bfloat16().float(), [w]
    )
    torch.testing.assert_close(got, want)


@pytest.mark.parametrize("name", ["rms_norm", "layer_norm", "cross_entropy"])
def test_statistics_are_saved_and_change_no_bit(name, monkeypatch):
    ours, _ = PAIRS[name]
    want = gradients(ours, samples(torch.float32))
    monkeypatch.setattr(_fused_operator, "_is_worth_statistics", lambda *_: True)
    assert len(ours(*samples(torch.float32)).grad_fn.saved_tensors) > 3
    torch.testing.assert_close(gradients(ours, samples(torch.float32)), want, rtol=0, atol=0)
    torch.testing.assert_close(gradients(ours, samples(torch.float32), create_graph=True), want)


@pytest.mark.gpu
@pytest.mark.parametrize("length", [100, 768, 20_001])
@pytest.mark.parametrize("name", ["softmax", "rms_norm", "layer_norm", "cross_entropy"])
def test_every_size_on_a_gpu(name, length):
    """Schedules change with the size, and not at the same one for each phase."""

    def function(library, x, w, b):
        if name == "cross_entropy":
            labels = torch.arange(len(x), device="cuda") % length
            keywords = {} if library is tenfold else {"reduction": "none"}
            return library.cross_entropy(x, labels, **keywords)
        if name == "softmax":
            return library.softmax(x, -1)
        shape = () if library is tenfold else ((length,),)
        return getattr(library, name)(x, *shape, *(w, b)[: 1 + (name == "layer_norm")], eps=0.1)

    torch.manual_seed(0)
    for power in range(16, 25):
        shapes = (2**power // length + 1, length), (length,), (length,)
        inputs = [torch.randn(shape, device="cuda", requires_grad=True) for shape in shapes]
        got = gradients(functools.partial(function, tenfold), inputs)
        wide = [x.detach().double().requires_grad_() for x in inputs]
        for ours, theirs in zip(
            got, gradients(functools.partial(function, functional), wide), strict=True
        ):
            assert (ours - theirs).abs().max() <= 1e-3 * theirs.abs().max(), power


def test_the_operators_pass_opcheck():
    x, w, b = samples(torch.float32)
    tenfold.softmax(x)
    for second, third, op, axes in [
        (MASK[None], None, "softmax", [2]),
        (w[None, None], b[None], "layer_norm", [1, 2]),
        (LABELS, None, "cross_entropy", [1]),
    ]:
        arguments = (x, second, third, op, axes, torch.float32, 0.1, -100, False)
        torch.library.opcheck(torch.ops.tenfold.fused, arguments)
        plain = [each.detach() if isinstance(each, torch.Tensor) else each for each in arguments]
        wanted = [True, False, third is not None]
        grad = torch.ops.tenfold.fused(*plain)
        torch.library.opcheck(torch.ops.tenfold.fused_backward, (grad, wanted, *plain))


def test_they_compile_with_no_graph_break_and_keep_their_bits():
    def model(x, w, b):
        h = tenfold.rms_norm(tenfold.layer_norm(x, w, b), w)
        h = tenfold.log_softmax(tenfold.softmax(h, where=MASK), (0, 2))
        return tenfold.cross_entropy(h, LABELS, axis=1)

    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)
    got, want = (gradients(f, samples(torch.float32)) for f in (compiled, model))
    torch.testing.assert_close(got, want, rtol=0, atol=0)


def test_what_has_no_rule_refuses_gradients():
    x, _, _ = samples()
    less = tenfold.fuse(lambda x: x - tenfold.max(x, -1, keepdims=True))
    for call in (lambda: less(x), lambda: tenfold.softmax(x, out=torch.empty_like(x))):
        pytest.raises(ValueError, call).match("requires grad")
    with torch.no_grad():
        assert torch.equal(less(x), x - x.amax(-1, keepdim=True))
    compiled = torch.compile(lambda x: less(x + 1), backend="eager")
    assert torch.equal(compiled(x.detach()), less(x.detach() + 1))
