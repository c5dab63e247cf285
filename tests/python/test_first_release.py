"""Programs that were written for 0.1.0, unchanged. They come from the repository's history."""

import runpy
import sys
from pathlib import Path

import pytest
from programs import ROOT, blocks_of, build_and_run_examples, shell

pytestmark = pytest.mark.slow
RELEASE = "d32d5b4"


@pytest.fixture(autouse=True)
def release(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shell(f"git -C {ROOT} archive {RELEASE} README.md docs examples include | tar -x")


def test_its_cpp_and_c_examples():
    build_and_run_examples()


def test_its_c_example_with_its_own_header():
    link = f"-L{ROOT}/build -Wl,-rpath,{ROOT}/build -ltenfold"
    assert shell(f"cc -std=c11 -Iinclude examples/row_max.c {link} && ./a.out") == "5 -3\n"


def test_its_python_examples(capsys):
    runpy.run_path("examples/similarity.py", run_name="__main__")
    assert "cosine" in capsys.readouterr().out
    sums = [shell(f"mpiexec -n {n} {sys.executable} examples/gradient_sum.py") for n in (1, 3)]
    assert len(sums[0]) == 65 and sums[0] == sums[1]


def test_its_manuals_python():
    pages = [Path("README.md"), *Path("docs").glob("*.md")]
    programs = ["\n".join(blocks_of(page, "python")) for page in pages]
    assert sum("assert" in program for program in programs) == 5
    for program in programs:
        exec(program, {})
