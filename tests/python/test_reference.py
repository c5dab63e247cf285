"""The manual's reference says what the library does."""

import doctest
import runpy
from pathlib import Path

import numpy as np
import pytest

import tenfold

DOCS = Path(__file__).parents[2] / "docs"
WITHOUT_EXAMPLE = {"distributed", "get_num_threads", "set_num_threads"}


@pytest.mark.parametrize("name", sorted(set(tenfold.__all__) - WITHOUT_EXAMPLE))
def test_a_public_name_has_an_example_that_holds(name):
    names = {"np": np, "tenfold": tenfold}
    example = doctest.DocTestParser().get_doctest(
        getattr(tenfold, name).__doc__, names, name, "", 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_the_table_of_operations_is_current():
    page = runpy.run_path(str(DOCS / "operations.py"))["page"]()
    assert (DOCS / "operations.md").read_text() == page + "\n"
