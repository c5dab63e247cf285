"""k-means, twice. With float atomics, the two runs' centres would drift apart."""

from typing import Any

import numpy as np

import tenfold


def k_means(points: Any, count: int, steps: int) -> Any:
    centres = points[:count]
    for _ in range(steps):
        distances = tenfold.map_reduce(lambda p, c: (p - c) ** 2, points[:, None], centres, axis=2)
        nearest = tenfold.argmin(distances, axis=1)
        centres = tenfold.reduce_by_key(points, nearest, "mean", size=count)
    return centres


points = np.random.default_rng(0).standard_normal((20_000, 32), np.float32)  # Or a GPU's tensor.
first = k_means(points, 16, 10)
tenfold.set_num_threads(threads := tenfold.get_num_threads() + 3)
second = k_means(points, 16, 10)
tenfold.set_num_threads(threads - 3)

assert first.tobytes() == second.tobytes()
print(f"{len(first)} centres with equal bits, on {threads - 3} and on {threads} threads")
