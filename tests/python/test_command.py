"""The `tenfold` command."""

import io
import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from reference import draw, same_bits

import tenfold
from tenfold import __main__ as command
from tenfold import _files


def run(*words):
    command.main([str(word) for word in words])


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("axis", [(0,), (2,), (0, 2), (1,)], ids=str)
def test_a_file_is_streamed_in_chunks(tmp_path, monkeypatch, order, axis):
    x = np.asarray(draw(np.random.default_rng(1), (30, 4, 50), "float32"), order=order)
    np.save(tmp_path / "x.npy", x)
    monkeypatch.setattr(_files, "CHUNK_BYTES", 3000)
    for op in ("sum", "argmax"):
        run(
            "reduce",
            tmp_path / "x.npy",
            "--op",
            op,
            "--axis",
            ",".join(map(str, axis)),
            "--exact",
            "-o",
            tmp_path / "y.npy",
        )
        assert same_bits(np.load(tmp_path / "y.npy"), tenfold.reduce(x, op, axis, mode="exact"))


@pytest.mark.parametrize("dtype", [">f4", "float64", "float16", "int8", "uint64", "int32", "bool"])
@pytest.mark.parametrize("axis", [(0,), (0, 2), (0, 1, 2)], ids=str)
def test_quantiles_of_a_file_are_those_in_memory(tmp_path, monkeypatch, dtype, axis):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(3)
    x = np.asarray(draw(rng, (30, 3, 40), dtype), order=rng.choice(["C", "F"]) if axis[1:] else "F")
    if x.dtype.kind == "f":
        x[::7, 0, ::2], x[5, 1, 5], x[6, 1:] = np.nan, np.inf, -0.0
    np.save("x.npy", x)
    monkeypatch.setattr(_files, "CHUNK_BYTES", 1000 * x.itemsize)
    common = ["reduce", "x.npy", "--axis", ",".join(map(str, axis)), "-o", "y.npy", "--op"]
    run(*common, "median")
    assert same_bits(np.load("y.npy"), np.asarray(tenfold.median(x, axis)))
    for method in ("linear", "nearest"):
        run(*common, "quantile", "--q", "1,0.5,0.013", "--method", method, "--skip-nan")
        want = tenfold.quantile(x, [1, 0.5, 0.013], axis, method=method, skip_nan=True)
        assert same_bits(np.load("y.npy"), want)


def test_printing_commands(tmp_path, capsys):
    np.save(tmp_path / "x.npy", np.arange(5))
    for words, text in [
        (["reduce", tmp_path / "x.npy", "--op", "minmax"], "0\n4\n"),
        (["info"], "threads"),
        (
            ["explain", "100000000,3", "--axis", "1", "--dtype", "bfloat16", "--arch", "sm_90"],
            "tiles",
        ),
        (["compile", "64,64", "--arch", "sm_80", "--ptx"], ".target sm_80"),
    ]:
        run(*words)
        assert text in capsys.readouterr().out
    run("compile", "4096", "--arch", "sm_90", "--cache", tmp_path / "kernels")
    assert len(list((tmp_path / "kernels").iterdir())) == 2  # For aligned pointers, and for others.


@pytest.mark.parametrize(
    "words",
    [
        "reduce missing.npy",
        "reduce text.npy",
        "reduce cut.npy",
        "reduce x.npy --axis 3",
        "reduce x.npy --op mode",
        "reduce x.npy --op quantile",
        "reduce x.npy --op quantile --q 2",
        "reduce x.npy --op median --q 0.5",
        "reduce x.npy -o x.npy",
        "reduce x.npy --op prod --exact",
        "explain 3,x",
        "compile 3 --arch gfx90 --ptx",
        "--bogus",
    ],
)
def test_a_bad_file_or_flag_gets_one_line(tmp_path, monkeypatch, capsys, words):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.ones(100))
    (tmp_path / "text.npy").write_text("1, 2, 3, 4, 5")
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:300])
    status = pytest.raises(SystemExit, run, *words.split()).value.code
    message = status if isinstance(status, str) else capsys.readouterr().err.rstrip()
    assert status != 0 and message.startswith("tenfold: ") and "\n" not in message
    assert np.load("x.npy").size == 100


def process(*words, prelude="", **keywords):
    code = f"{prelude}\nfrom tenfold.__main__ import main\nmain()"
    return subprocess.run([sys.executable, "-c", code, *words], capture_output=True, **keywords)


@pytest.fixture
def x(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = draw(np.random.default_rng(2), (3000, 2, 2), "float64")
    np.save("x.npy", values)
    return values


@pytest.mark.parametrize(("op", "axis"), [("sum", "1"), ("minmax", "1"), ("sum", "0")])
def test_a_failed_write_keeps_the_old_file(x, op, axis):
    Path("old.npy").write_text("old")
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (140, 140))"
    done = process("reduce", "x.npy", "--op", op, "--axis", axis, "-o", "old.npy", prelude=full)
    assert done.returncode != 0 and done.stderr.count(b"\n") == 1
    assert Path("old.npy").read_text() == "old" and sorted(os.listdir()) == ["old.npy", "x.npy"]


def test_negative_axes_and_every_digit_of_every_result(x, capsys):
    run("reduce", "x.npy", "--axis", "-1,-2")
    printed = [float(word) for word in capsys.readouterr().out.strip("[] \n").split()]
    assert printed == tenfold.sum(x, (1, 2)).tolist()


def test_a_dash_is_standard_output(x):
    done = process("reduce", "x.npy", "--axis", "0", "-o", "-", check=True)
    assert same_bits(np.load(io.BytesIO(done.stdout)), tenfold.sum(x, 0))
    assert os.listdir() == ["x.npy"]


def test_an_interrupt_gets_one_line(x):
    interrupt = (
        "import numpy, signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # A background job ignores it.
        "numpy.memmap.__array_finalize__ = lambda *_: signal.raise_signal(signal.SIGINT)"
    )
    done = process("reduce", "x.npy", prelude=interrupt)
    assert (done.returncode, done.stderr) == (130, b"tenfold: interrupted\n")


def test_any_damage_to_a_header_gets_one_line(x):
    good = Path("x.npy").read_bytes()
    for place, byte in itertools.product(range(80), b"(\0\\"):
        Path("bad.npy").write_bytes(good[:place] + bytes([byte]) + good[place + 1 :])
        try:
            run("reduce", "bad.npy")
        except SystemExit as stop:
            assert stop.code.startswith("tenfold: ") and "\n" not in stop.code


@pytest.mark.parametrize(
    ("flags", "shape"),
    [
        ("--axis 0 --exact", (2_000_000,)),
        ("--axis 0 --op median", (2_000_000,)),
        ("--op median", ()),
    ],
)
def test_a_large_file_takes_bounded_memory(x, flags, shape):
    np.lib.format.open_memmap("wide.npy", "w+", np.float64, (20, 2_000_000))
    report = (
        "import atexit\n"
        "atexit.register(lambda: print(open('/proc/self/status').read().split('VmHWM:')[1]))"
    )
    done = process("reduce", "wide.npy", *flags.split(), "-o", "y.npy", prelude=report)
    assert done.returncode == 0 and int(done.stdout.split()[0]) < 300_000
    assert np.load("y.npy").shape == shape
