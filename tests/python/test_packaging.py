"""Each way to get tenfold, outside the checkout. These build it afresh, so they need --slow."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from programs import ROOT, blocks_of, shell, write_crate

import tenfold

pytestmark = pytest.mark.slow
(EXAMPLE,) = blocks_of(ROOT / "README.md", "python")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


def install_and_try(name, requirement):
    shell(f"{sys.executable} -m venv {name} && {name}/bin/pip install --quiet {requirement}")
    subprocess.run([f"{name}/bin/python", "-c", EXAMPLE], check=True)
    version = shell(
        f"{name}/bin/python -c 'import importlib.metadata as m; print(m.version(\"tenfold\"))'"
    )
    assert version.strip() == tenfold.__version__
    return shell(f"{name}/bin/tenfold info")


@pytest.fixture(scope="module")
def dist():
    shell(f"make -C {ROOT} wheel")
    return f"{ROOT}/dist/tenfold-{tenfold.__version__}"


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the wheel is for Python 3.12 and later")
def test_the_wheel(dist):
    wheel = f"{dist}-cp312-abi3-manylinux_2_28_x86_64.whl"
    assert re.search(r"nvrtc: +13\.", install_and_try("from_wheel", f"'{wheel}[cuda]'"))
    assert list(Path("from_wheel").glob("lib/*/site-packages/nvidia/cu*/lib/libnvrtc.so.13"))
    dynamic = shell("readelf --dynamic from_wheel/lib/python*/site-packages/tenfold/*.so")
    assert "NEEDED" in dynamic and not re.search("RPATH|RUNPATH", dynamic)

    notice = (ROOT / "NOTICE").read_text()
    named = " ".join(re.findall(r"^    .*: (.*)", notice, re.MULTILINE)).replace(" and ", " ")
    held = [path for path in zipfile.ZipFile(wheel).namelist() if re.search("/licenses/.", path)]
    assert {Path(path).name for path in held} == {"NOTICE", *named.split()}


def test_the_source_distribution(dist):
    install_and_try("from_source", f"-C cmake.build-type=Debug {dist}.tar.gz")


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


@pytest.mark.skipif(not shutil.which("aarch64-linux-gnu-g++"), reason="needs g++-aarch64-linux-gnu")
def test_it_builds_for_aarch64():
    compilers = "CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++"
    shell(f"{compilers} cmake -S {ROOT} -B out -G Ninja -DCMAKE_BUILD_TYPE=Debug")
    shell("cmake --build out")
    assert "AArch64" in shell("readelf --file-header out/libtenfold.so")
