"""What a user's type checker makes of the public functions."""

import subprocess
import sys

from programs import ROOT

PROGRAM = """
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import tenfold


class Tensor:
    shape: tuple[int, ...]

    def __dlpack__(self, *, stream: int | None = None) -> object: ...


def use(x: Tensor, a: NDArray[np.float32]) -> None:
    assert_type(tenfold.sum(x, axis=(0, 1), where=a > 0, dtype=np.float64), Tensor)
    assert_type(tenfold.top_k(x, 3), tuple[Tensor, Tensor])
    assert_type(tenfold.argmax(a), NDArray[Any] | Any)
    assert_type(tenfold.softmax([[1.0, 2.0]]), NDArray[Any] | Any)
    assert_type(tenfold.sum_into(a, x), Tensor)
    assert_type(tenfold.sum(tenfold.as_field(x, "cm31")), Any)
    tenfold.reduce((x, x), "vecdot", alpha=np.float32(3), keepdims=True)
    tenfold.reduce_by_key(x, tenfold.Groups([0, 1], 2), "var", correction=1)

    # A comment that silences no error is itself one.
    tenfold.sum({1, 2})  # type: ignore[call-overload]
    tenfold.sum(x, axes=1)  # type: ignore[call-overload]
    tenfold.minmax(x, out=x)  # type: ignore[call-overload]
    tenfold.reduce_by_key(x, [0], size=1, keepdims=True)  # type: ignore[call-arg]
"""


def test_results_have_their_inputs_type_and_mistakes_are_found(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(PROGRAM)
    subprocess.run(
        [sys.executable, "-m", "mypy", "--allow-empty-bodies", program], cwd=ROOT, check=True
    )
