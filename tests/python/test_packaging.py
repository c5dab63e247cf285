"""Each way to get tenfold, outside the checkout. These build it afresh, so they need --slow."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from crates import write_crate

import tenfold

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
EXAMPLE = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[0]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


def shell(command):
    return subprocess.check_output(command, shell=True, text=True, env=os.environ)


def install_and_try(name, requirement):
    shell(f"{sys.executable} -m venv {name} && {name}/bin/pip install --quiet {requirement}")
    subprocess.run([f"{name}/bin/python", "-c", EXAMPLE], check=True)
    version = shell(
        f"{name}/bin/python -c 'import importlib.metadata as m; print(m.version(\"tenfold\"))'"
    )
    assert version.strip() == tenfold.__version__
    return shell(f"{name}/bin/tenfold info")


def test_the_sdist_and_its_wheel():
    shell(f"{sys.executable} -m venv tools && tools/bin/pip install --quiet build")
    shell(f"tools/bin/python -m build --sdist --outdir dist {ROOT}")
    shell("tools/bin/pip wheel --quiet --no-deps --wheel-dir dist dist/*.tar.gz")
    (wheel,) = Path("dist").glob("*.whl")
    assert re.search(r"nvrtc: +13\.", install_and_try("from_wheel", f"'{wheel}[cuda]'"))
    assert list(Path("from_wheel").glob("lib/*/site-packages/nvidia/cu*/lib/libnvrtc.so.13"))


def test_a_git_url():
    install_and_try("from_git", f"-C cmake.build-type=Debug git+{ROOT.as_uri()}")


def test_a_crate_that_finds_no_library_builds_the_checkout(tmp_path):
    write_crate(tmp_path)
    assert "accepts" in shell("CMAKE_BUILD_TYPE=Debug cargo run --quiet --bin sumcheck")


def test_add_subdirectory():
    Path("CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.25)
        project(user CXX)
        add_subdirectory({ROOT} tenfold)
        add_executable(batch_norm {ROOT}/examples/batch_norm.cpp)
        target_link_libraries(batch_norm tenfold::tenfold)"""
    )
    shell("cmake -B out -G Ninja -DCMAKE_BUILD_TYPE=Debug && cmake --build out")
    assert "mean 2.5, variance 0.25" in shell("out/batch_norm")
