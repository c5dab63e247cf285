"""Sampling with top-k and top-p. A row draws the same token alone and in any batch."""

from typing import Any

import numpy as np

import tenfold


def sample(logits: Any, chance: Any, k: int = 50, p: float = 0.9) -> Any:
    """`chance` has a number in [0, 1) for each row."""
    best, tokens = tenfold.top_k(logits, k)
    # The sums never fall, so counting those below a bound finds its place.
    reached = tenfold.cumulative_sum(tenfold.softmax(best), axis=-1)
    nucleus = tenfold.min(reached, axis=-1, where=reached >= p, initial=1, keepdims=True)
    place = tenfold.count_nonzero(reached[:, :-1] <= chance[:, None] * nucleus, axis=-1)
    return tokens[np.arange(len(logits)), place]


rng = np.random.default_rng(0)
logits = (3 * rng.standard_normal((64, 50_257))).astype(np.float16).astype(np.float32)  # With ties.
chance = rng.random(64, np.float32)

together = sample(logits, chance)
for size in (1, 5, 32):
    apart = [sample(logits[i : i + size], chance[i : i + size]) for i in range(0, 64, size)]
    assert np.concatenate(apart).tolist() == together.tolist()
print(f"the same {len(together)} tokens in batches of 1, 5, 32 and 64")
