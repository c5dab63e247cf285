"""Each row's mean squared error and cosine similarity, from one pass over both matrices."""

import numpy as np

import tenfold

a, b = np.random.default_rng(0).standard_normal((2, 1000, 768), np.float32)

error, ab, aa, bb = tenfold.map_reduce(
    lambda x, y: ((x - y) ** 2, x * y, x * x, y * y), a, b, op="mean", axis=1
)
cosine = ab / np.sqrt(aa * bb)

np.testing.assert_allclose(error, ((a - b) ** 2).mean(1), rtol=1e-5)
np.testing.assert_allclose(
    cosine, np.vecdot(a, b) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1), atol=1e-6
)
print(f"row 0: mean squared error {error[0]:.4f}, cosine similarity {cosine[0]:.4f}")
