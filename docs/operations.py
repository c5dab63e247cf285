"""Prints operations.md, by trying each operation on each kind of type."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import tenfold
from tenfold._names import FUSED, OPS, ORDERED

HEAD = """# Operations by type

Each cell is the result's type, or a dash if the input is refused. **Bold** cells also take
`mode="exact"`. Softmax, the norms, selection and scans have no `mode`. The last column says whether
PyTorch can differentiate a call on float32. `make docs` generates this page from the library.
"""
INPUTS = {
    "bool": np.ones(4, bool),
    "int32": np.ones(4, np.int32),
    "float16": np.ones(4, np.float16),
    "float32": np.ones(4, np.float32),
    "complex64": np.ones(4, np.complex64),
    "a field": tenfold.as_field(np.ones(4, np.uint32), "koalabear", typed=True),
}


def run(name: str, x: Any, **keywords: str) -> tuple[Any, ...]:
    label = torch.tensor(0) if isinstance(x, torch.Tensor) else np.array(0)
    more = {"vecdot": [x], "cross_entropy": [label], "top_k": [2], "quantile": [0.5]}.get(name, [])
    results = getattr(tenfold, name)(x, *more, **keywords)
    return results if isinstance(results, tuple) else (results,)


def attempt(call: Callable[[], tuple[Any, ...]]) -> tuple[Any, ...]:
    """The call's results, or none if it is refused."""
    try:
        return call()
    except (TypeError, ValueError):
        return ()


def cell(name: str, x: Any) -> str:
    results = attempt(partial(run, name, x))
    types = ", ".join("the field" if hasattr(y, "words") else str(y.dtype) for y in results)
    return f"**{types}**" if attempt(partial(run, name, x, mode="exact")) else types or "-"


def has_gradient(name: str) -> bool:
    results = attempt(partial(run, name, torch.ones(4, requires_grad=True)))
    return any(result.requires_grad for result in results)


def page() -> str:
    lines = [HEAD, f"| Operation | {' | '.join(INPUTS)} | Gradient |", "|---" * 8 + "|"]
    for name in (*OPS, *FUSED, "median", *ORDERED):
        cells = " | ".join(cell(name, x) for x in INPUTS.values())
        lines.append(f"| `{name}` | {cells} | {'Yes' if has_gradient(name) else 'No'} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(page())
