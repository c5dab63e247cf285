"""Real MPI jobs and torch.distributed groups, all on this machine."""

import subprocess
import sys
from pathlib import Path

import pytest

RANKS = Path(__file__).with_name("ranks.py")
MPIEXEC = [Path(sys.executable).with_name("mpiexec"), "-n"]


@pytest.mark.parametrize("size", [1, 2, 3, 4, pytest.param(16, marks=pytest.mark.slow)])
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
    [
        ("gloo", 3),
        *(pytest.param("gloo", n, marks=pytest.mark.slow) for n in (1, 2, 4, 16)),
        pytest.param("nccl", 1, marks=pytest.mark.gpu),
    ],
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
