"""One rank of a job that test_clusters.py starts."""

import os
import sys

import numpy as np
import pytest
from reference import check, draw, same_bits

import tenfold


def work(rank, size, group, put=np.asarray, get=np.asarray):
    x = (
        draw(np.random.default_rng(1), (500, 6), "float32")
        * np.logspace(-9, 9, 500, dtype=np.float32)[:, None]
    )
    shard = put(np.split(x, [70, 70, 333][: size - 1])[rank])
    for op in ("sum", "mean"):
        assert same_bits(
            get(tenfold.distributed.reduce(shard, op, 0, group=group, mode="exact")),
            tenfold.reduce(x, op, 0, mode="exact"),
        )
    for op in ("argmax", "var", "min"):
        check(get(tenfold.distributed.reduce(shard, op, 0, group=group)), op, x, (0,))
    last = rank == size - 1
    disagreements = [
        (shard[:, : 5 if last else 6], "sum"),
        (put(x.astype("f8" if last else "f4")), "max"),
        (shard, "min" if last else "max"),
    ]
    for data, op in [(shard, "median" if last else "sum"), *(disagreements if size > 1 else [])]:
        pytest.raises((ValueError, TypeError), tenfold.distributed.reduce, data, op, 0, group=group)


if __name__ == "__main__":
    if sys.argv[1] == "mpi":
        from mpi4py import MPI

        work(MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size, MPI.COMM_WORLD)
    else:
        import torch

        backend, store, rank, size = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
        os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = "lo"
        torch.distributed.init_process_group(backend, f"file://{store}", rank=rank, world_size=size)
        work(
            rank,
            size,
            None,
            lambda x: torch.tensor(x, device="cuda" if backend == "nccl" else "cpu"),
            lambda y: y.cpu().numpy(),
        )
        torch.distributed.destroy_process_group()
