"""The kernel cache, failing CUDA libraries, threads, fork and memory, each in its own process."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from devices import forced, gpu_name
from reference import draw, same_bits

import tenfold

PRELUDE = (
    "import os, numpy as np, pytest, tenfold\nfrom devices import Device\ncuda = Device('cuda')\n"
)
SUM = "assert cuda.sum(np.ones(70000, np.float32)) == 70000\n"


def start(code, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.Popen(
        [sys.executable, "-c", PRELUDE + code], cwd=Path(__file__).parent, env=environment
    )


def run(code, **variables):
    assert start(code, **variables).wait(100) == 0


@pytest.mark.cuda
def test_the_cache_survives_races_and_damage(tmp_path):
    cache = tmp_path / "cache"
    assert [
        process.wait(200) for process in [start(SUM, TENFOLD_CACHE_DIR=cache) for _ in range(8)]
    ] == [0] * 8
    (entry,) = cache.iterdir()
    good = entry.read_bytes()
    for damaged in (
        good[:-500],
        good[:-500] + bytes([good[-500] ^ 1]) + good[-499:],
        good.replace(b"tenfold 0", b"tenfold 9", 1),
    ):
        entry.write_bytes(damaged)
        run(SUM, TENFOLD_CACHE_DIR=cache)
        assert entry.read_bytes() != damaged
    run(SUM, TENFOLD_CACHE_DIR=entry / "not a folder")


@pytest.mark.cuda
def test_a_read_only_or_full_cache_changes_no_result(tmp_path):
    tmp_path.chmod(0o500)
    # Root may write anywhere, except in /proc.
    run(SUM, TENFOLD_CACHE_DIR="/proc/self" if os.geteuid() == 0 else tmp_path)
    tmp_path.chmod(0o700)
    if gpu_name() == "emulator":  # Whose compiler writes files too.
        full = "os.environ['EMULATOR_FULL_DISK'] = '1'\n"
    else:
        full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    run(full + SUM, TENFOLD_CACHE_DIR=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.cuda
def test_the_cache_drops_its_oldest_entries_and_distrusts_open_ones(tmp_path):
    for age in range(4):
        with open(tmp_path / f"{age}.tenfold-kernel", "wb") as file:
            file.truncate(100 << 20)
        os.utime(file.name, (0, 1000 - age))
    (tmp_path / "other").write_text("not ours")
    run(SUM, TENFOLD_CACHE_DIR=tmp_path)
    entry, *others = sorted(tmp_path.iterdir(), key=lambda path: -len(path.stem))
    assert {path.stem for path in others} == {"0", "1", "other"}
    entry.chmod(0o666)
    run(SUM, TENFOLD_CACHE_DIR=tmp_path)
    assert entry.stat().st_mode & 0o022 == 0


@pytest.mark.cuda
def test_the_default_cache_is_private(tmp_path, monkeypatch):
    monkeypatch.delenv("TENFOLD_CACHE_DIR", raising=False)
    run(SUM, XDG_CACHE_HOME=tmp_path)
    assert (tmp_path / "tenfold").stat().st_mode & 0o077 == 0


def test_precompiled_kernels_are_for_any_user_and_name_their_compiler(tmp_path):
    tenfold._plans.plan(np.ones(9), "sum", None, "sm_90").precompile(tmp_path / "kernels")
    assert (tmp_path / "kernels").stat().st_mode & 0o055 == 0o055
    version = tenfold._core.nvrtc_version()
    for entry in (tmp_path / "kernels").iterdir():
        assert entry.stat().st_mode & 0o777 == 0o644
        key = entry.read_bytes().split(b"\n")[0].decode()
        assert f"NVRTC {version} " in key and "--fmad=false" in key


def fake_nvrtc(folder, major, minor, architecture):
    """One that fails every compilation, with its version as the log."""
    source = f"""#include <string.h>
    int nvrtcVersion(int* major, int* minor) {{ *major = {major}; *minor = {minor}; return 0; }}
    int nvrtcGetNumSupportedArchs(int* count) {{ *count = 1; return 0; }}
    int nvrtcGetSupportedArchs(int* all) {{ *all = {architecture}; return 0; }}
    int nvrtcCreateProgram(void** program) {{ *program = 0; return 0; }}
    int nvrtcCompileProgram(void) {{ return 6; }}
    int nvrtcGetProgramLogSize(void* program, size_t* size) {{ *size = 12; return 0; }}
    int nvrtcGetProgramLog(void* program, char* log) {{
      strcpy(log, "I am {major}.{minor}");
      return 0;
    }}
    """
    path = folder / f"libnvrtc.so.{major}"
    subprocess.run(
        ["cc", "-xc", "-fPIC", "-shared", "-", "-o", path], input=source.encode(), check=True
    )
    return f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}"


@pytest.mark.emulator
def test_nvrtc_must_suit_the_driver_and_the_architecture(tmp_path):
    refused = "pytest.raises(RuntimeError, cuda.sum, np.ones(3)).match({!r})".format
    settings = {"TENFOLD_CACHE_DIR": "", "LD_LIBRARY_PATH": fake_nvrtc(tmp_path, 12, 8, 90)}
    run(SUM, **settings)
    run(refused("I am 12.8"), EMULATOR_DRIVER=12080, **settings)
    fake_nvrtc(tmp_path, 13, 1, 120)
    run(refused("I am 12.8"), **settings)
    fake_nvrtc(tmp_path, 12, 8, 80)
    run(refused("12.8 lacks that architecture"), EMULATOR_DRIVER=12080, **settings)


@pytest.mark.emulator
def test_another_nvrtcs_kernels_are_not_used(tmp_path):
    run(SUM, TENFOLD_CACHE_DIR=tmp_path / "cache")
    run(
        "pytest.raises(RuntimeError, cuda.sum, np.ones(70000, np.float32)).match('I am 13.1')",
        TENFOLD_CACHE_DIR=tmp_path / "cache",
        LD_LIBRARY_PATH=fake_nvrtc(tmp_path, 13, 1, 90),
    )


def test_a_wheels_nvrtc_finds_its_builtins(tmp_path):
    """They lie beside it, outside the loader's path."""
    fake_nvrtc(tmp_path, 13, 9, 90)
    builtins = tmp_path / "libnvrtc-builtins.so.13.9"
    subprocess.run(["cc", "-xc", "-shared", "/dev/null", "-o", builtins], check=True)
    run(
        "assert tenfold._core.nvrtc_version() == 1309\n"
        f"assert {str(builtins)!r} in open('/proc/self/maps').read()",
        LD_LIBRARY_PATH=tmp_path,
    )


@pytest.mark.emulator
def test_a_precompiled_folder_needs_no_compiler(tmp_path):
    run(
        "tenfold._plans.plan(np.ones(70000, np.float32), 'sum', None, "
        f"'sm_90').precompile({str(tmp_path)!r})"
    )
    run(
        SUM + "pytest.raises(RuntimeError, cuda.max, np.ones(3)).match('NVRTC')",
        TENFOLD_CACHE_DIR=tmp_path,
        EMULATOR_FAULT="nvrtcCompileProgram",
    )


@pytest.mark.emulator
def test_running_out_of_device_memory_is_survived():
    run(
        "x, out = cuda.put(np.ones(70000, np.float32)), cuda.put(np.zeros((), np.float32))\n"
        "os.environ['EMULATOR_FAULT'] = 'cuMemAlloc_v2'\n"
        "pytest.raises(MemoryError, tenfold.sum, x, out=out).match('no device memory')\n"
        "os.environ['EMULATOR_FAULT'] = ''\n"
        "assert cuda.get(out) == 0 and cuda.get(tenfold.sum(x, out=out)) == 70000"
    )


@pytest.mark.cuda
def test_cuda_after_fork_says_what_to_do():
    run(
        SUM + "if os.fork() == 0:\n"
        "    pytest.raises(RuntimeError, cuda.sum, np.ones(3)).match('spawn')\n"
        "    os._exit(0)\n"
        "assert os.wait()[1] == 0\n" + SUM
    )


@pytest.mark.skipif(gpu_name() is not None, reason="needs a machine with no CUDA driver")
def test_no_driver():
    pytest.raises(RuntimeError, tenfold._core.device_array, 0, (1,), 0).match("CUDA driver.*CPU")
    assert tenfold.sum([1, 2]) == 3


def test_an_old_driver_says_what_to_do(tmp_path):
    source = b"int cuInit(void) { return 0; }"
    subprocess.run(
        ["cc", "-xc", "-shared", "-", "-o", tmp_path / "libcuda.so.1"], input=source, check=True
    )
    run(
        "pytest.raises(RuntimeError, tenfold._core.device_array, 0, (1,), 0).match('update it')\n"
        "assert tenfold.sum([1, 2]) == 3",
        LD_LIBRARY_PATH=tmp_path,
    )


def test_without_nvrtc_the_error_says_what_to_install(tmp_path):
    source = b"""#include <dlfcn.h>
    #include <string.h>
    void* dlopen(const char* name, int flags) {
      void* (*real)(const char*, int) = dlsym(RTLD_NEXT, "dlopen");
      return real(name && strstr(name, "nvrtc") ? "/missing" : name, flags);
    }"""
    subprocess.run(
        ["cc", "-xc", "-D_GNU_SOURCE", "-fPIC", "-shared", "-", "-o", tmp_path / "hide.so"],
        input=source,
        check=True,
    )
    run(
        "plan = tenfold._plans.plan(np.ones(9), 'sum', None, 'sm_90')\n"
        "pytest.raises(RuntimeError, plan.compile, 2).match(r'Install tenfold\\[cuda')\n"
        "assert tenfold.sum([1, 2]) == 3",
        LD_PRELOAD=tmp_path / "hide.so",
    )


def test_a_million_calls_with_changing_shapes_keep_memory_flat(hardware):
    """Every tenth call has a shape that the plan cache has dropped or never seen."""
    run(
        "import resource\n"
        "x, out = np.ones(2**14, np.float32), np.zeros((), np.float32)\n"
        + (
            "import torch; x, out = (torch.from_numpy(a).cuda() for a in (x, out))\n"
            * (hardware.name == "cuda")
        )
        + "views = [x[: 64 + i] for i in range(5000)]\n"
        "def peak_after(calls):\n"
        "    for i in range(calls): tenfold.sum(views[i // 10 % 5000], out=out)\n"
        "    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss\n"
        "before = peak_after(100_000)\n"
        "assert peak_after(900_000) - before < 4096 and out == 64 + 4999"
    )


def test_the_instruction_sets_are_those_that_linux_reports():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {"AVX3": {"avx512vl", "avx512bw"}, "AVX2": {"avx2", "f16c"}}
    *wider, baseline = names = tenfold._core.instruction_sets()
    assert wider == [name for name, each in needs.items() if each <= flags]
    for name in (baseline, *wider, ""):
        with forced(instruction_set=name):
            assert f"; {name or names[0]}, " in tenfold.explain(np.ones(9))


@pytest.mark.parametrize("shape", [(1500, 2001), (300, 401)], ids=str)
def test_bits_do_not_depend_on_the_number_of_threads(shape):
    x, before = draw(np.random.default_rng(1), shape, "float32"), tenfold.get_num_threads()
    results, plans = [], set()
    for count in (1, 2, 7, 32):
        tenfold.set_num_threads(count)
        with forced(knobs=[count]):  # No CPU reads a knob, but each gets a plan of its own.
            plans.add(tenfold.explain(x, "sum", 1))
            results.append(
                tuple(
                    function(x, axis=axis)
                    for function in (tenfold.sum, tenfold.var, tenfold.softmax)
                    for axis in ((0, 1), 0, 1)
                )
            )
    tenfold.set_num_threads(before)
    assert len(plans) > 1
    assert all(same_bits(results[0], each) for each in results[1:])
    pytest.raises(ValueError, tenfold.set_num_threads, 0).match("threads is 0")


def test_the_pool_obeys_its_settings_survives_fork_and_sleeps():
    run(
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
        "assert tenfold.get_num_threads() == 1"
    )
    run(
        "pytest.raises(ValueError, tenfold.get_num_threads).match('TENFOLD_NUM_THREADS is many')",
        TENFOLD_NUM_THREADS="many",
    )
    run(
        "import time\n"
        "x = np.ones(2**22)\n"
        "assert tenfold.get_num_threads() == 3 and tenfold.sum(x) == x.size\n"
        "if os.fork() == 0: os._exit(int(tenfold.sum(x) != x.size))\n"
        "assert os.wait()[1] == 0\n"
        "time.sleep(0.1); before = time.process_time(); time.sleep(0.3)\n"
        "assert time.process_time() - before < 0.1",
        TENFOLD_NUM_THREADS=3,
        OPENBLAS_NUM_THREADS=1,
    )


def test_openmps_number_of_threads_serves_where_ours_is_absent():
    run("assert tenfold.get_num_threads() == 7", OMP_NUM_THREADS="7,2")
    run("assert tenfold.get_num_threads() == 5", OMP_NUM_THREADS=7, TENFOLD_NUM_THREADS=5)
    run(f"assert tenfold.get_num_threads() == {tenfold.get_num_threads()}", OMP_NUM_THREADS="lots")
    run(
        "os.environ['OMP_NUM_THREADS'] = '1'; assert tenfold.get_num_threads() == 7",
        OMP_NUM_THREADS=7,
    )


@pytest.mark.skipif(tenfold.get_num_threads() < 2, reason="needs two CPUs")
def test_the_pool_keeps_its_cpus_when_openmp_binds_the_caller():
    run(
        "import ctypes\n"
        "cpus, threads = os.sched_getaffinity(0), tenfold.get_num_threads()\n"
        "ctypes.CDLL('libgomp.so.1')\n"
        "assert len(os.sched_getaffinity(0)) == 1 and tenfold.get_num_threads() == threads\n"
        "others = set(os.listdir('/proc/self/task'))\n"
        "tenfold.sum(np.ones(2**22))\n"
        "helpers = set(os.listdir('/proc/self/task')) - others\n"
        "assert helpers and all(os.sched_getaffinity(int(each)) == cpus for each in helpers)",
        OMP_PROC_BIND="true",
    )


@pytest.mark.parametrize("call", ["tenfold.sum(x)", "tenfold.Accumulator().update(x).result()"])
def test_python_exits_while_a_daemon_thread_is_in_a_call(call):
    for _ in range(3):
        run(
            "import threading, time\n"
            "x = np.ones(2**18)\n"
            f"def work():\n    while True: {call}\n"
            "threading.Thread(target=work, daemon=True).start()\n"
            "time.sleep(0.05)"
        )


@pytest.mark.gpu
@pytest.mark.skipif("PYTEST_XDIST_WORKER" in os.environ, reason="needs the card to itself: no -n")
@pytest.mark.parametrize(
    ("op", "dtype"), [("sum", "float64"), ("vecdot", "float64"), ("vecdot", "complex128")]
)
def test_exact_mode_takes_little_of_the_cards_memory(op, dtype):
    """A process of its own, since the driver keeps the local memory of every earlier kernel."""
    run(
        "import torch\n"
        f"x = torch.ones(300, 5000, dtype=torch.{dtype}, device='cuda')\n"
        f"operands = (x, x) if {op == 'vecdot'} else (x,)\n"
        f"tenfold.{op}(*operands); before = torch.cuda.mem_get_info()[0]\n"
        f"for axis in (0, 1): tenfold.{op}(*operands, axis=axis, mode='exact')\n"
        f"total = tenfold.Accumulator({op!r}, 0, mode='exact')\n"
        "total.update(operands if operands[1:] else x).result()\n"
        "assert before - torch.cuda.mem_get_info()[0] < 64 << 20"
    )
