"""PyTorch's own samples of the operators that `enabled` takes, with and without it."""

import re
import warnings

import pytest
import torch
from torch.utils import _pytree as pytree

from tenfold.torch import enabled

pytestmark = pytest.mark.slow

NAMES = """sum nansum mean nanmean prod amax amin aminmax max min argmax argmin any all
    count_nonzero var std var_mean std_mean linalg.vector_norm norm logsumexp softmax log_softmax
    _softmax_backward_data native_layer_norm nn.functional.layer_norm nn.functional.group_norm
    nn.functional.rms_norm nn.functional.embedding index_add scatter_add scatter_reduce topk median
    nanmedian cumsum mm bmm addmm baddbmm addmv mv dot matmul""".split()
#: Where elements tie, PyTorch may give the index of any.
ANY_INDEX = ("topk", "median", "nanmedian")
DTYPES = [torch.float32, torch.float64, torch.bfloat16, torch.complex64, torch.int64, torch.uint8]
DTYPES += [torch.float16, torch.bool, torch.int16]


@pytest.fixture(scope="module")
def database():
    from torch.testing._internal.common_methods_invocations import op_db

    return op_db


def outcome(info, sample, differentiates):
    """The results and their gradients, or the exception."""
    try:
        torch.manual_seed(0)
        results = pytree.tree_leaves(info(sample.input, *sample.args, **sample.kwargs))
        inputs = pytree.tree_leaves((sample.input, sample.args, sample.kwargs))
        inputs = [x for x in inputs if getattr(x, "requires_grad", False)]
        outputs = [y for y in results if y.requires_grad] if differentiates else []
        weights = [torch.randn(y.shape).to(y) for y in outputs]
        gradients = (
            torch.autograd.grad(outputs, inputs, weights, allow_unused=True) if outputs else ()
        )
    except Exception as error:
        return error
    return [*results, *gradients]


def compare(info, sample, got, want):
    if isinstance(want, Exception) or isinstance(got, Exception):
        assert (type(got), str(got)[:40]) == (type(want), str(want)[:40])
        return
    if info.name in ANY_INDEX and len(want) > 1 and want[1].dtype == torch.int64:
        x = sample.input
        if x.ndim and x.numel():
            dim = sample.args[1 if info.name == "topk" else 0 :][:1] or [-1]
            dim = sample.kwargs.get("dim", dim[0])
            index = got[1] if got[1].ndim == x.ndim else got[1].unsqueeze(dim)
            chosen = x.gather(dim, index).view(got[0].shape)
            torch.testing.assert_close(chosen, got[0], rtol=0, atol=0, equal_nan=True)
            if info.name == "topk":  # Unsorted results come in any order.
                got[0], want[0] = got[0].sort(dim)[0], want[0].sort(dim)[0]
        got, want = got[:1], want[:1]
    for ours, theirs in zip(got, want, strict=True):
        tolerance = {}
        if theirs is not None and (theirs.is_floating_point() or theirs.is_complex()):
            narrowest = min(theirs.dtype, sample.input.dtype, key=lambda dtype: dtype.itemsize)
            inexact = narrowest.is_floating_point or narrowest.is_complex
            eps = torch.finfo(narrowest if inexact else theirs.dtype).eps
            eps *= (
                8 if eps > 1e-4 else 2000
            )  # A norm of one element magnifies PyTorch's error by 316.
            size = theirs.detach().abs().nan_to_num(0, 0).max().item() if theirs.numel() else 0
            tolerance = {"rtol": eps, "atol": eps * max(size, 1)}
        torch.testing.assert_close(ours, theirs, equal_nan=True, **tolerance)


@pytest.mark.parametrize("place", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", NAMES)
def test_samples_and_errors(database, name, place):
    infos = [info for info in database if info.name == name]
    assert infos
    context = enabled(matmul=True)
    with warnings.catch_warnings(action="ignore"):
        for info in infos:
            for dtype in DTYPES:
                known = info.supported_dtypes(place)
                learns = info.supports_autograd and dtype in info.supported_backward_dtypes(place)
                try:
                    samples = list(info.sample_inputs(place, dtype, requires_grad=learns))
                except Exception:
                    assert dtype not in known
                    continue
                wants = [outcome(info, sample, learns) for sample in samples]
                with context:
                    gots = [outcome(info, sample, learns) for sample in samples]
                for sample, got, want in zip(samples, gots, wants, strict=True):
                    try:
                        compare(info, sample, got, want)
                    except AssertionError as error:
                        error.add_note(f"{info.variant_test_name} {sample.summary()}")
                        raise
            for error in info.error_inputs(place) if info.error_inputs_func else []:
                sample = error.sample_input
                if isinstance(outcome(info, sample, False), error.error_type):
                    with context:
                        got = outcome(info, sample, False)
                    assert isinstance(got, error.error_type), sample.summary()
                    assert re.search(error.error_regex, str(got))
    # No sample of a scatter has one key for each row.
    assert any(use.reason is None or "scatter" in name for use in context.report())
