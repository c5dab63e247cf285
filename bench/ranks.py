"""Times the sum of one row on each rank, beside MPI_Allreduce.

mpiexec -n 4 python bench/ranks.py
"""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np
from mpi4py import MPI

import tenfold

WORLD = MPI.COMM_WORLD


def seconds(call: Callable[[], object]) -> float:
    """On the slowest rank."""
    WORLD.Barrier()
    start = time.perf_counter()
    call()
    return float(WORLD.allreduce(time.perf_counter() - start, MPI.MAX))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=2**24)
    parser.add_argument("--runs", type=int, default=9)
    arguments = parser.parse_args()
    tenfold.set_num_threads(1)
    row = np.random.default_rng(WORLD.rank).standard_normal((1, arguments.length), np.float32)
    total = np.empty_like(row)
    calls: dict[str, Callable[[], object]] = {
        "MPI_Allreduce": lambda: WORLD.Allreduce(row, total),
        "exact": lambda: tenfold.distributed.reduce(row, group=WORLD, mode="exact"),
        "deterministic": lambda: tenfold.distributed.reduce(row, group=WORLD),
    }
    runs = [[seconds(call) for call in calls.values()] for _ in range(arguments.runs)]
    medians = [statistics.median(times) for times in zip(*runs, strict=True)]
    if WORLD.rank == 0:
        for name, median in zip(calls, medians, strict=True):
            print(
                f"{WORLD.size} ranks  {name:14} {1e3 * median:7.1f} ms {median / medians[0]:5.2f}"
            )


if __name__ == "__main__":
    main()
