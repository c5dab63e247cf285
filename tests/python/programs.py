"""Programs as a user would write and build them, outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def shell(command, **variables):
    return subprocess.check_output(command, shell=True, text=True, env=os.environ | variables)


def blocks_of(page, language):
    return re.findall(rf"```(?:{language})\n(.*?)```", page.read_text(), re.DOTALL)


def build_and_run_examples():
    """Those of ./examples, by find_package and by pkg-config. It installs tenfold in ./prefix."""
    shell(f"cmake --install {ROOT}/build --prefix prefix")
    shell(
        "cmake -S examples -B out -G Ninja "
        f"-DCMAKE_PREFIX_PATH='{Path.cwd()}/prefix;{sys.prefix}' && cmake --build out"
    )
    assert "mean 2.5, variance 0.25" in shell("out/batch_norm")
    assert shell("out/sumcheck") == "the verifier accepts\n"
    assert shell("mpiexec -n 3 out/mpi_sum") == "1.5\n"
    strict = "cc -std=c11 -Wall -Wextra -Werror -pedantic examples/row_max.c"
    assert (
        shell(
            f"{strict} $(pkg-config --cflags --libs tenfold) && ./a.out",
            PKG_CONFIG_PATH=f"{Path.cwd()}/prefix/lib/pkgconfig",
        )
        == "5 -3\n"
    )


def write_crate(folder):
    """With the manual's program and the example."""
    needs, program = blocks_of(ROOT / "docs/rust.md", "toml|rust")
    package = '[package]\nname = "user"\nversion = "1.0.0"\nedition = "2021"\n'
    (folder / "Cargo.toml").write_text(package + needs.replace("tenfold/rust", f"{ROOT}/rust"))
    (folder / "src/bin").mkdir(parents=True)
    (folder / "src/bin/manual.rs").write_text(program)
    shutil.copy(ROOT / "rust/examples/sumcheck.rs", folder / "src/bin")
