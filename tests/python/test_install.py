"""The installed library, the examples and the manual's own code."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from crates import write_crate

ROOT = Path(__file__).parents[2]


def shell(command, **variables):
    return subprocess.check_output(command, shell=True, text=True, env=os.environ | variables)


def test_programs_build_against_the_installed_library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shell(f"cmake --install {ROOT}/build --prefix prefix && cp -r {ROOT}/examples .")
    shell(
        "cmake -S examples -B out -G Ninja "
        f"-DCMAKE_PREFIX_PATH='{tmp_path}/prefix;{sys.prefix}' && cmake --build out"
    )
    assert "mean 2.5, variance 0.25" in shell("out/batch_norm")
    assert shell("out/sumcheck") == "the verifier accepts\n"
    assert shell("mpiexec -n 3 out/mpi_sum") == "1.5\n"
    strict = "cc -std=c11 -Wall -Wextra -Werror -pedantic examples/row_max.c"
    assert (
        shell(
            f"{strict} $(pkg-config --cflags --libs tenfold) && ./a.out",
            PKG_CONFIG_PATH=str(tmp_path / "prefix/lib/pkgconfig"),
        )
        == "5 -3\n"
    )

    for page, check in [
        ("README.md", "readme"),
        ("docs/cpp-and-c.md", "forms"),
        ("docs/fields-and-maps.md", "maps"),
        ("docs/softmax-and-norms.md", "norms"),
        ("docs/groups.md", "groups"),
        ("docs/order.md", "order"),
    ]:
        code = "".join(re.findall(r"```cpp\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
        Path(f"{check}.inc").write_text(code.replace("Device::cuda()", "Device::cpu()"))
    flags = "$(pkg-config --cflags --libs tenfold)"
    shell(
        f"c++ -std=c++20 -I. {ROOT}/tests/manual/snippets.cc {flags} && ./a.out",
        PKG_CONFIG_PATH=str(tmp_path / "prefix/lib/pkgconfig"),
    )

    symbols = shell("nm -DCj --defined-only prefix/lib/libtenfold.so").splitlines()
    assert all(
        re.match(r"(typeinfo (name )?for |vtable for )?tenfold(_|::)", symbol) for symbol in symbols
    )
    assert not [symbol for symbol in symbols if re.match(r"tenfold::(cuda|cpu|math|c)::", symbol)]
    declared = re.findall(
        r"^[\w *]+ (tenfold_\w+)\(", (ROOT / "include/tenfold/tenfold.h").read_text(), re.MULTILINE
    )
    assert {symbol for symbol in symbols if symbol.startswith("tenfold_")} == set(declared)


def test_a_crate_outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shell(f"cmake --install {ROOT}/build --prefix prefix")
    write_crate(tmp_path)
    variables = {
        "PKG_CONFIG_PATH": f"{tmp_path}/prefix/lib/pkgconfig",
        "LD_LIBRARY_PATH": f"{tmp_path}/prefix/lib",
    }
    command = "cargo run --quiet --bin manual && cargo run --quiet --bin sumcheck"
    assert shell(command, **variables) == "the verifier accepts\n"


@pytest.mark.parametrize("flag", ["_GLIBCXX_USE_CXX11_ABI=0", "_GLIBCXX_DEBUG"])
def test_a_program_with_another_standard_library_abi_does_not_link(tmp_path, flag):
    command = f"c++ -std=c++20 -D{flag} -Iinclude examples/batch_norm.cpp -Lbuild -ltenfold"
    done = subprocess.run(
        [*command.split(), "-o", tmp_path / "a.out"], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode != 0 and f"rebuild_tenfold_with{flag.replace('=', '_')}" in done.stderr


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("bench/tour", "is right"),
        ("examples/similarity", "cosine"),
        ("examples/k_means", "equal bits"),
        ("examples/monthly_means", "January 285.278 K"),
        ("examples/sumcheck", "the verifier accepts"),
        ("examples/sampling", "the same 64 tokens"),
    ],
)
def test_python_examples(name, text, capsys):
    runpy.run_path(f"{ROOT}/{name}.py", run_name="__main__")
    assert text in capsys.readouterr().out


PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_python_runs(page):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert any("assert" in block for block in blocks)
    exec("\n".join(blocks), {})
