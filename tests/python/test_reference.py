"""The manual's reference says what the library does."""

import doctest
import runpy
import subprocess
import sys
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
import torch

import tenfold
import tenfold.torch

DOCS = Path(__file__).parents[2] / "docs"
NAMES = [*sorted(set(tenfold.__all__) - {"distributed"}), "torch.enabled"]


@pytest.mark.parametrize("name", NAMES)
def test_a_public_name_has_an_example_that_holds(name):
    names = {"np": np, "tenfold": tenfold, "torch": torch}
    example = doctest.DocTestParser().get_doctest(
        attrgetter(name)(tenfold).__doc__, names, name, "", 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_the_example_across_ranks_holds():
    """MPI stays out of this process, which forks."""
    program = """import doctest, numpy as np, tenfold
failed, attempted = doctest.testmod(tenfold.distributed, extraglobs=globals())
assert attempted and not failed"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_table_of_operations_is_current():
    page = runpy.run_path(str(DOCS / "operations.py"))["page"]()
    assert (DOCS / "operations.md").read_text() == page + "\n"
