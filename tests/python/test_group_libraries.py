"""Groups with PyTorch's gradients and graphs, and with Dask."""

import dask.array as da
import numpy as np
import pytest
import torch
from reference import same_bits, spread

import tenfold

KEYS = [2, 0, -1, 2, 4, 2, 0]
WAYS = {
    "segments": lambda x, op, **k: tenfold.reduce_segments(
        x, x.new_tensor([1, 1, 4, 6]).int(), op, 1, **k
    ),
    "keys": lambda x, op, **k: tenfold.reduce_by_key(
        x, x.new_tensor(KEYS).long(), op, -2, size=5, **k
    ),
    "groups": lambda x, op, **k: tenfold.reduce_by_key(
        x, tenfold.Groups(x.new_tensor(KEYS).short(), 5), op, 1, **k
    ),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("op", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("masked", [False, True])
def test_gradients(hardware, way, op, masked):
    torch.manual_seed(0)
    x = torch.randn(2, 7, 3, dtype=torch.float64, device=hardware.name, requires_grad=True)
    keywords = {"where": torch.rand(7, 3, device=x.device) < 0.7} if masked else {}

    def function(x):
        result = WAYS[way](x, op, **keywords)
        return torch.where(result.isfinite(), result, 0)

    assert torch.autograd.gradcheck(function, x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, x, nondet_tol=1e-12)


def test_ties_share_a_gradient_and_what_is_left_out_has_none():
    x = torch.tensor([3.0, 3.0, 1.0, torch.nan, 9.0], requires_grad=True)
    keys = torch.tensor([0, 0, 0, 0, -1])
    tenfold.reduce_by_key(x, keys, "max", size=2, skip_nan=True).backward(
        torch.tensor([1.0, torch.nan])
    )
    assert x.grad.tolist() == [0.5, 0.5, 0, 0, 0]
    pytest.raises(ValueError, tenfold.reduce_by_key, x, keys, "var", size=2).match(
        "no gradient rule"
    )


@pytest.mark.gpu
def test_groups_in_a_graph():
    x, keys = torch.randn(9000, 32, device="cuda"), torch.randint(300, (9000,), device="cuda")
    offsets = torch.tensor([0, 5, 8000, 9000], device="cuda")
    arrays = [*x.unbind()[:600], x.bfloat16(), x[::2]]

    def calls():
        return [
            tenfold.reduce_segments(x, offsets),
            tenfold.reduce_by_key(x, tenfold.Groups(keys, 300), "var"),
            tenfold.reduce_by_key(x[:, 0], keys, size=300),
            tenfold.reduce_many(arrays, "vector_norm"),
            tenfold.reduce_many(arrays, "vector_norm", combine=True),
        ]

    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        replayed = calls()
    x.normal_(), keys.random_(300), offsets[1].fill_(77)
    graph.replay()
    assert all(map(torch.equal, replayed, calls()))


@pytest.mark.parametrize("chunks", [(500, 6), (37, 4), (1, 6)])
def test_an_exact_mean_by_key_ignores_dasks_chunks(chunks):
    rng = np.random.default_rng(0)
    x, keys = spread(rng, (150, 6), "float32"), rng.integers(-1, 12, 150)
    lazy = tenfold.reduce_by_key(
        da.from_array(x, chunks), da.from_array(keys, 70), "mean", size=13, mode="exact"
    )
    assert isinstance(lazy, da.Array) and lazy.shape == (13, 6)
    assert same_bits(lazy.compute(), tenfold.reduce_by_key(x, keys, "mean", size=13, mode="exact"))


@pytest.mark.parametrize("op", ["sum", "max", "var_mean", "min_with_index"])
def test_dask_agrees_with_one_call(op):
    rng = np.random.default_rng(1)
    x, keys = rng.integers(0, 9, (4, 90, 3)).astype(float), rng.integers(-1, 5, 90)
    groups, where = tenfold.Groups(keys, 6), rng.random((90, 1)) < 0.8
    lazy = tenfold.reduce_by_key(da.from_array(x, (3, 8, 2)), groups, op, 1, where=where)
    np.testing.assert_allclose(
        da.compute(lazy)[0], tenfold.reduce_by_key(x, groups, op, 1, where=where), 1e-14
    )


def test_dask_computes_nothing_until_it_is_asked():
    x = da.ones(8, chunks=2).map_blocks(lambda block: 1 / 0, meta=np.empty(0))
    pytest.raises(ZeroDivisionError, tenfold.reduce_by_key(x, np.arange(8), size=8).compute)
    pytest.raises(ValueError, tenfold.reduce_by_key, x, np.arange(7), size=8).match(
        "keys has shape"
    )
    pytest.raises(TypeError, tenfold.reduce_segments, x, [0, 8]).match("Dask")
