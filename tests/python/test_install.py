"""The installed library, the examples and the manual's own code."""

import re
import runpy
import subprocess
from pathlib import Path

import pytest
from programs import ROOT, blocks_of, build_and_run_examples, shell, write_crate


def test_programs_build_against_the_installed_library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shell(f"cp -r {ROOT}/examples .")
    build_and_run_examples()

    for page, check in [
        ("README.md", "readme"),
        ("docs/cpp-and-c.md", "forms"),
        ("docs/fields-and-maps.md", "maps"),
        ("docs/softmax-and-norms.md", "norms"),
        ("docs/groups.md", "groups"),
        ("docs/order.md", "order"),
    ]:
        code = "".join(blocks_of(ROOT / page, "cpp"))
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
    if blocks_of(page, "python")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_python_runs(page):
    blocks = blocks_of(page, "python")
    assert any("assert" in block for block in blocks)
    exec("\n".join(blocks), {})
