"""A whole sumcheck of sum(f * g) over koalabear4, with one launch for each round on a GPU."""

from typing import Any

import numpy as np
import torch

import tenfold

PRIME = 0x7F000001
DEVICE, VARIABLES = ("cuda", 24) if torch.cuda.is_available() else ("cpu", 14)


@tenfold.fuse
def first_round(f0: Any, f1: Any, g0: Any, g1: Any) -> tuple[Any, ...]:
    """The round's polynomial at 0 and at 1, and its leading coefficient."""
    terms = f0 * g0, f1 * g1, (f1 - f0) * (g1 - g0)
    return tuple(tenfold.sum(term, keepdims=True) for term in terms)


@tenfold.fuse
def later_round(r: Any, *quarters: Any) -> tuple[Any, ...]:
    """Also folds each table with the last challenge, and gives the halves of what is left."""
    halves = [quarters[i] + r * (quarters[i + 2] - quarters[i]) for i in (0, 1, 4, 5)]
    return *first_round(*halves), *halves


def halves_of(tables: Any) -> list[Any]:
    return [half for x in tables for half in (x[: x.shape[0] // 2], x[x.shape[0] // 2 :])]


def times(a: Any, b: Any) -> Any:
    """The verifier's own product, of words in Montgomery form."""
    columns = [
        sum(a[..., i] * b[..., k - i] % PRIME * (3 if i > k else 1) for i in range(4)) % PRIME
        for k in range(4)
    ]
    return np.stack(columns, -1) * pow(2**32, -1, PRIME) % PRIME


rng = np.random.default_rng(0)
oracle = rng.integers(0, PRIME, (2, 2**VARIABLES, 4))
claim = times(*oracle).sum(0) % PRIME
words = torch.tensor(oracle, dtype=torch.int32, device=DEVICE)
tables = halves_of(tenfold.as_field(each, "koalabear4", typed=True) for each in words)

message = first_round(*tables)
while True:
    at_0, at_1, leading = (each.words[0].cpu().numpy().astype(np.int64) for each in message[:3])
    assert np.array_equal((at_0 + at_1) % PRIME, claim), "the verifier rejects"
    r = rng.integers(0, PRIME, 4)
    claim = (at_0 + times(r, (at_1 - at_0 - leading + times(r, leading)) % PRIME)) % PRIME
    low, high = np.split(oracle, 2, 1)
    oracle = (low + times(r, (high - low) % PRIME)) % PRIME
    if oracle.shape[1] == 1:
        break
    message = later_round(tenfold.as_field(r.astype(np.uint32), "koalabear4"), *halves_of(tables))
    tables = message[3:]
assert np.array_equal(times(*oracle[:, 0]), claim), "the verifier rejects"
print("the verifier accepts")
