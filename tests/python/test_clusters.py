"""Real MPI jobs, torch.distributed groups and a Dask cluster, all on this machine."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from reference import check, draw, same_bits

import tenfold

RANKS = Path(__file__).with_name("ranks.py")
MPIEXEC = [Path(sys.executable).with_name("mpiexec"), "-n"]


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_mpi(size):
    subprocess.run(
        [*MPIEXEC, str(size), sys.executable, "-m", "mpi4py", RANKS, "mpi"], check=True, timeout=120
    )


def test_the_gradient_example_ignores_the_world_size():
    example = Path(__file__).parents[2] / "examples/gradient_sum.py"
    assert (
        len(
            {
                subprocess.check_output([*MPIEXEC, size, sys.executable, example], timeout=120)
                for size in "13"
            }
        )
        == 1
    )


@pytest.mark.parametrize(
    ("backend", "size"),
    [*(("gloo", n) for n in (1, 2, 3, 4)), pytest.param("nccl", 1, marks=pytest.mark.gpu)],
)
def test_torch_distributed(tmp_path, backend, size):
    ranks = [
        subprocess.Popen([sys.executable, RANKS, backend, tmp_path / "store", str(rank), str(size)])
        for rank in range(size)
    ]
    try:
        assert [rank.wait(200) for rank in ranks] == [0] * size
    finally:
        for rank in ranks:
            rank.kill()


def test_dask():
    import dask.array as da
    from distributed import Client

    x = draw(np.random.default_rng(1), (40, 6, 30), "float32")
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        for chunks in [(7, 4, 11), (40, 6, 30)]:
            lazy = da.from_array(x, chunks)
            total = tenfold.sum(lazy, (0, 2), mode="exact", keepdims=True)
            assert isinstance(total, da.Array) and (total.shape, total.dtype) == (
                (1, 6, 1),
                np.float32,
            )
            assert same_bits(total.compute(), tenfold.sum(x, (0, 2), mode="exact", keepdims=True))
            check(tenfold.argmin(lazy, (0, 2)).compute(), "argmin", x, (0, 2))
            check(
                [np.asarray(y.compute()) for y in tenfold.var_mean(lazy, where=x > 0)],
                "var_mean",
                x,
                (0, 1, 2),
                where=x > 0,
            )
            check(tenfold.vecdot(lazy, x[0]).compute(), "vecdot", x, (2,), y=x[0])
        pytest.raises(ValueError, tenfold.var, lazy, mode="exact").match("exact")
