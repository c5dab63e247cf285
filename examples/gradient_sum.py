"""A data-parallel gradient whose bits do not depend on the world size.

mpiexec -n 3 python examples/gradient_sum.py
"""

import hashlib

import numpy as np
from mpi4py import MPI

import tenfold

world = MPI.COMM_WORLD
per_example = np.random.default_rng(0).standard_normal((1000, 256), np.float32)
shard = np.array_split(per_example, world.size)[world.rank]

gradient = tenfold.distributed.reduce(shard, "sum", axis=0, group=world, mode="exact")
if world.rank == 0:
    print(hashlib.sha256(gradient.tobytes()).hexdigest())
