"""The manual's reference says what the library does."""

import doctest
import re
import runpy
import subprocess
import sys
import sysconfig
from operator import attrgetter

import numpy as np
import pytest
import torch
from programs import ROOT, shell

import tenfold
import tenfold.torch

DOCS = ROOT / "docs"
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


@pytest.mark.parametrize(
    ("name", "compiler"), [("calls.c", "cc -std=c11"), ("calls.cpp", "c++ -std=c++20")]
)
def test_the_native_examples_print_what_their_comments_say(name, compiler, tmp_path):
    example = ROOT / "examples" / name
    printed = shell(
        f"cd {tmp_path} && {compiler} -Wall -Wextra -Werror -pedantic -I{ROOT}/include {example} "
        f"-L{ROOT}/build -ltenfold && ./a.out kernels",
        LD_LIBRARY_PATH=f"{ROOT}/build:{sysconfig.get_path('purelib')}/nvidia/cu13/lib",
    )
    promised = re.findall(r"show\(.*; +/[/*] (.*?)(?: \*/)?$", example.read_text(), re.MULTILINE)
    assert promised and printed.splitlines() == promised


def test_every_c_function_has_an_example():
    declared, called = (
        set(re.findall(r"\b(tenfold_\w+)\(", (ROOT / path).read_text()))
        for path in ("include/tenfold/tenfold.h", "examples/calls.c")
    )
    assert called == declared


def test_the_table_of_operations_is_current():
    page = runpy.run_path(str(DOCS / "operations.py"))["page"]()
    assert (DOCS / "operations.md").read_text() == page + "\n"
