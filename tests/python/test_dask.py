"""Which calls stay lazy, and what they give."""

import os
from unittest import mock

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from distributed import Client
from reference import check, draw, same_bits

import tenfold

X = draw(np.random.default_rng(1), (40, 6, 30), "float32")


@mock.patch.dict(os.environ)  # A cluster sets OMP_NUM_THREADS here too.
def test_on_a_cluster():
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        for chunks in [(7, 4, 11), (40, 6, 30)]:
            lazy = da.from_array(X, chunks)
            total = tenfold.sum(lazy, (0, 2), mode="exact", keepdims=True)
            assert isinstance(total, da.Array)
            assert (total.shape, total.dtype) == ((1, 6, 1), np.float32)
            assert same_bits(total.compute(), tenfold.sum(X, (0, 2), mode="exact", keepdims=True))
            check(tenfold.argmin(lazy, (0, 2)).compute(), "argmin", X, (0, 2))
            pair = [np.asarray(y.compute()) for y in tenfold.var_mean(lazy, where=X > 0)]
            check(pair, "var_mean", X, (0, 1, 2), where=X > 0)
            check(tenfold.vecdot(lazy, X[0]).compute(), "vecdot", X, (2,), y=X[0])
        pytest.raises(ValueError, tenfold.logsumexp, lazy, mode="exact").match("exact")


@pytest.mark.parametrize("chunks", [(7, 4, 11), (40, 1, 30)])
def test_weights_and_exact_moments_ignore_the_chunks(chunks):
    weights, keys = np.random.default_rng(2).random((40, 6, 1)), np.arange(40) % 3
    for function, keywords in [
        (tenfold.std, {"axis": (0, 1)}),
        (tenfold.vector_norm, {"axis": 0}),
        (tenfold.mean, {"axis": (0, 1), "weights": weights}),
        (tenfold.mean, {"where": X > 0, "weights": weights}),
        (lambda x, **k: tenfold.reduce_by_key(x, keys, "mean", size=3, **k), {"weights": weights}),
    ]:
        lazy = function(da.from_array(X, chunks), mode="exact", **keywords)
        assert same_bits(lazy.compute(), function(X, mode="exact", **keywords))
    lazy = tenfold.var(X, 0, weights=da.from_array(weights, 5))
    np.testing.assert_allclose(lazy.compute(), tenfold.var(X, 0, weights=weights), 1e-6)


def test_any_lazy_operand_makes_the_result_lazy():
    lazy = da.from_array(X, 7)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it was computed at once")):
        results = [
            tenfold.sum(X, 0, where=lazy > 0, initial=5),
            tenfold.vecdot(X[:, 0, 0], lazy, axis=0),
            tenfold.sum(xr.DataArray(lazy), 0),
        ]
    assert all(isinstance(result, da.Array) for result in results)
    wants = [X.sum(0, where=X > 0, initial=5), np.vecdot(X[:, 0, 0], X, axis=0), X.sum(0)]
    for result, want in zip(results, wants, strict=True):
        np.testing.assert_allclose(result.compute(), want, atol=1e-4)
    assert type(tenfold.sum(xr.DataArray(X), 0)) is np.ndarray


def test_a_lazy_call_is_refused_as_an_eager_one_is():
    lazy = da.ones((2, 3), chunks=2)
    pytest.raises(ValueError, tenfold.min, lazy, where=np.zeros(3, bool)).match("initial")
    pytest.raises(ValueError, tenfold.vecdot, lazy, np.ones((2, 1))).match("equal extents")
    pytest.raises(ValueError, tenfold.sum, lazy, (0, -2)).match("axis")
    pytest.raises(ValueError, tenfold.sum, lazy, where=np.ones((4, 2, 3), bool)).match("where")
    pytest.raises(ValueError, tenfold.mean, lazy, weights=np.ones(2)).match("weights has")
