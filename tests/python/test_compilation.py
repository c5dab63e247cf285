"""Kernels compile for every supported generation of card, without a GPU."""

import ctypes
import os
import re
from pathlib import Path

import numpy as np
import pytest
from devices import forced
from reference import misaligned

from tenfold import _core, _forms

ROOT = Path(__file__).parents[2]
KERNELS = [
    ("rows", (3, 40000), 1),
    ("rows", (99, 128), 1),
    ("columns", (3000, 64), 0),
    ("columns", (8, 4096), 0),
    ("tiles", (999, 33), 1),
    ("tiles", (9000, 17), 0),
    ("general", (30, 500), 1),
]


def ptxas_report(source, architecture):
    assert _core.nvrtc_version() is not None
    nvrtc, program = (
        ctypes.CDLL(f"libnvrtc.so.{_core.nvrtc_version() // 100}", os.RTLD_NOLOAD),
        ctypes.c_void_p(),
    )
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"test.cu", 0, None, None)
    flags = [
        f"-arch={architecture}",
        "-std=c++20",
        "--fmad=false",
        "-default-device",
        f"-I{ROOT}/src",
        f"-I{ROOT}/include",
        "-Xptxas=-v",
    ]
    status = nvrtc.nvrtcCompileProgram(
        program, len(flags), (ctypes.c_char_p * len(flags))(*map(str.encode, flags))
    )
    log = ctypes.create_string_buffer(1 << 20)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert status == 0, log.value
    return log.value.decode()


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90", "sm_120"])
@pytest.mark.parametrize(("family", "shape", "axis"), KERNELS, ids=str)
def test_no_family_spills_registers(family, shape, axis, architecture):
    for op, dtype, offset, streams in [
        ("sum", "float32", 0, True),
        ("mean", "bfloat16", 1, True),
        ("max", "float16", 0, False),
        ("prod", "float64", 0, False),
    ]:
        with forced(family, streams=streams):
            plan = _forms.plan(
                misaligned(np.zeros(shape, np.dtype(dtype)), offset), op, axis, architecture
            )
        assert plan.kernel() == family
        spills = re.findall(r"(\d+) bytes spill", ptxas_report(plan.compile(0), architecture))
        assert set(spills) == {"0"}, (op, dtype)


def random_plans(count, op, dtype, **keywords):
    rng = np.random.default_rng(1)
    for _ in range(count):
        shape = np.exp(rng.dirichlet(np.ones(rng.integers(1, 5))) * rng.uniform(0, 23)).astype(int)
        axes = tuple(np.flatnonzero(rng.random(len(shape)) < 0.5).tolist()) or (len(shape) - 1,)
        size = np.dtype(dtype).itemsize
        x = np.lib.stride_tricks.as_strided(
            np.empty(4, dtype), shape, [size * shape[a + 1 :].prod() for a in range(len(shape))]
        )
        yield x, _forms.plan(x, op, axes, "sm_90", **keywords)


def test_a_thousand_shapes_need_few_kernels():
    assert len({plan.compile(0) for _, plan in random_plans(1000, "sum", "float32")}) <= 60


@pytest.mark.parametrize(
    ("op", "dtype", "mode"),
    [
        ("var", "float64", "deterministic"),
        ("argmax", "uint8", "deterministic"),
        ("sum", "complex128", "exact"),
    ],
)
def test_scratch_memory_is_bounded(op, dtype, mode):
    assert all(
        plan.workspace_size() <= 8 << 20 for _, plan in random_plans(500, op, dtype, mode=mode)
    )
