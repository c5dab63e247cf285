"""Kernels compile for every supported generation of card, without a GPU."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from devices import Device, forced
from fused_reference import Call
from reference import misaligned

from tenfold import _core, _plans

ROOT = Path(__file__).parents[2]
SOURCE, PTX, CUBIN = range(3)
KERNELS = [
    ("rows", (3, 40000), 1),
    ("rows", (99, 128), 1),
    ("columns", (3000, 64), 0),
    ("columns", (8, 4096), 0),
    ("tiles", (999, 33), 1),
    ("tiles", (9000, 17), 0),
    ("general", (30, 500), 1),
]


def architectures(*usual, slow):
    marks = {number: [pytest.mark.slow] * (number in slow) for number in sorted(usual + slow)}
    cases = [pytest.param(f"sm_{number}", marks=own) for number, own in marks.items()]
    return pytest.mark.parametrize("architecture", cases)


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


def spills(source, architecture):
    """The distinct counts of bytes that its functions spill."""
    return set(map(int, re.findall(r"(\d+) bytes spill", ptxas_report(source, architecture))))


@architectures(90, slow=(75, 120))
@pytest.mark.parametrize(("family", "shape", "axis"), KERNELS, ids=str)
def test_no_family_spills_registers(family, shape, axis, architecture):
    for op, dtype, offset, streams in [
        ("sum", "float32", 0, True),
        ("mean", "bfloat16", 1, True),
        ("max", "float16", 0, False),
        ("prod", "float64", 0, False),
    ]:
        with forced(family, streams=streams):
            plan = _plans.plan(
                misaligned(np.zeros(shape, np.dtype(dtype)), offset), op, axis, architecture
            )
        assert plan.kernel() == family
        assert spills(plan.compile(SOURCE), architecture) == {0}, (op, dtype)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [("sum", "uint8"), ("any", "bool"), ("minmax", "int8"), ("minmax", "float8_e4m3fn")],
)
def test_columns_of_masked_bytes_spill_nothing(op, dtype):
    x, keep = np.zeros((49152, 512), dtype), np.zeros((49152, 512), bool)
    initial = {"initial": 1} if op == "minmax" else {}
    plan = _plans.plan(x, op, 0, "sm_90", where=keep, **initial)
    assert spills(plan.compile(SOURCE), "sm_90") == {0}


@architectures(75, 80, 120, slow=(86, 87, 89, 90, 100, 103, 110))
def test_every_family_compiles_for_every_architecture(architecture):
    for family, shape, axis in KERNELS:
        with forced(family, streams=True):
            x = misaligned(np.zeros(shape, np.float16), 1)
            plan = _plans.plan(x, "sum", axis, architecture)
        assert plan.compile(CUBIN).startswith(b"\x7fELF")
    with forced(skip_fast_pass=True):
        assert _plans.plan(x, "sum", 0, architecture, mode="exact").compile(CUBIN)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90", "sm_120"])
@pytest.mark.parametrize(
    ("op", "shape", "clusters"),
    [("layer_norm", (999, 768), False), ("softmax", (999, 50257), True)],
    ids=str,
)
def test_fused_kernels_spill_nothing_and_take_clusters_from_sm_90(
    op, shape, clusters, architecture
):
    plan = _plans.plan(np.empty(shape, np.float16), op, -1, architecture)
    assert "fused" in plan.describe()
    assert ("split 1," not in plan.describe().splitlines()[3]) == (
        clusters and architecture != "sm_75"
    )
    assert spills(plan.compile(SOURCE), architecture) == {0}


@architectures(75, 90, slow=(120,))
def test_selection_and_scans_compile_and_their_tiles_spill_nothing(architecture, tmp_path):
    x = np.empty((4096, 4096), np.float32)
    for op, axis in [("cumulative_sum", 0), ("cumulative_sum", 1), ("median", 0)]:
        source = _plans.plan(x[:365] if op == "median" else x, op, axis, architecture).compile(
            SOURCE
        )
        assert spills(source, architecture) == {0}
    assert _plans.plan((x.ravel(), 50), "top_k", 0, architecture).compile(CUBIN)
    _plans.plan((x.ravel(), 5000), "top_k", 0, architecture).precompile(tmp_path)
    assert (
        len(list(tmp_path.iterdir())) == 3
    )  # Passes for aligned pointers and others, and the sort.


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90", "sm_120"])
def test_a_backward_pass_that_keeps_totals_spills_nothing(architecture):
    run = Call("layer_norm", np.zeros((99, 768), "bfloat16"), (1,), np.random.default_rng(0), False)
    run.weight = run.bias = run.x[0]
    with forced(streams=True):
        plan = run.backward_plan(Device("cpu"), architecture)
    assert "keeps totals" in plan.describe()
    assert spills(plan.compile(SOURCE), architecture) == {0}


@architectures(75, 90, slow=(120,))
def test_the_kernels_of_groups_compile(architecture, tmp_path):
    x, keys = np.zeros((9000, 8), np.float16), np.zeros(9000, np.int64)
    for function, arguments, keywords in [
        ("reduce_segments", (x, keys), {}),
        ("reduce_by_key", (x[:, 0], keys, "mean"), {"size": 9}),
        ("reduce_by_key", (x, keys, "argmax"), {"size": 9}),
    ]:
        assert _plans.plan(arguments, function, None, architecture, **keywords).compile(CUBIN)
    _plans.plan([x] * 300, "reduce_many", None, architecture, mode="exact").precompile(tmp_path)
    assert (
        sum(path.is_file() for path in tmp_path.rglob("*")) == 4
    )  # With the table's and the tiles'.


@pytest.mark.parametrize(("architecture", "space"), [("sm_90", b"cluster"), ("sm_120", b"cta")])
def test_bulk_copies_name_the_shared_memory_that_the_card_wants(architecture, space):
    with forced("tiles", streams=True):
        plan = _plans.plan(np.zeros((9000, 1001), np.float16), "sum", 0, architecture)
    assert set(re.findall(rb"cp.async.bulk.shared::(\w+)", plan.compile(PTX))) == {space}


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize("op", [pytest.param("sum", marks=pytest.mark.slow), "mean", "vecdot"])
def test_exact_sums_need_little_local_memory(op, dtype):
    """The driver sets a frame aside for each of the 270,336 threads that an H100 can hold."""
    x = np.zeros((300, 5000), dtype)
    for axis, direct in [(0, True), (1, True), (0, False), (1, False)]:
        with forced(skip_fast_pass=direct):
            plan = _plans.plan((x, x) if op == "vecdot" else x, op, axis, "sm_90", mode="exact")
        frames = re.findall(r"(\d+) bytes stack frame", ptxas_report(plan.compile(SOURCE), "sm_90"))
        assert sum(map(int, frames)) * 270_336 < 64 << 20, (axis, direct)


@pytest.mark.parametrize("op", ["var_mean", "vector_norm", "mean"])
def test_exact_moments_compile_within_the_drivers_default_stack(op):
    x = np.zeros((300, 5000), "complex128")
    for direct in (False, True):
        with forced(skip_fast_pass=direct):
            weights = x.real if op == "mean" else None
            plan = _plans.plan(x, op, 1, "sm_90", mode="exact", weights=weights)
        frames = re.findall(r"(\d+) bytes stack frame", ptxas_report(plan.compile(SOURCE), "sm_90"))
        assert sum(map(int, frames)) <= 1024


def test_the_drivers_constants_and_structs_are_those_of_cuda_h(tmp_path):
    (header,) = Path(sys.prefix).glob("lib/*/site-packages/nvidia/cu13/include/cuda.h")
    source = """
    #include <cassert>
    #include <cstddef>
    #include <cuda.h>
    #include "cuda/runtime/driver.hpp"
    namespace ours = tenfold::cuda;
    #define SAME(ours_name, field, theirs, their_field) \\
      static_assert(offsetof(ours::ours_name, field) == offsetof(theirs, their_field) && \\
                    sizeof(ours::ours_name) == sizeof(theirs));
    SAME(LaunchAttribute, value, CUlaunchAttribute, value)
    SAME(LaunchConfig, block, CUlaunchConfig, blockDimX)
    SAME(LaunchConfig, shared_bytes, CUlaunchConfig, sharedMemBytes)
    SAME(LaunchConfig, stream, CUlaunchConfig, hStream)
    SAME(LaunchConfig, attributes, CUlaunchConfig, attrs)
    SAME(LaunchConfig, attribute_count, CUlaunchConfig, numAttrs)
    #define CHECK(name, value, theirs) assert(ours::name == (long)(theirs));
    int main() { TENFOLD_DRIVER_CONSTANTS(CHECK) }
    """
    flags = ["-std=c++20", f"-I{header.parent}", f"-I{ROOT}/src", "-o", tmp_path / "check"]
    subprocess.run(["c++", "-xc++", "-", *flags], input=source.encode(), check=True)
    subprocess.run([tmp_path / "check"], check=True)


def random_plans(count, op, dtype, **keywords):
    rng = np.random.default_rng(1)
    for _ in range(count):
        shape = np.exp(rng.dirichlet(np.ones(rng.integers(1, 5))) * rng.uniform(0, 23)).astype(int)
        axes = tuple(np.flatnonzero(rng.random(len(shape)) < 0.5).tolist()) or (len(shape) - 1,)
        size = np.dtype(dtype).itemsize
        x = np.lib.stride_tricks.as_strided(
            np.empty(4, dtype), shape, [size * shape[a + 1 :].prod() for a in range(len(shape))]
        )
        yield x, _plans.plan(x, op, axes, "sm_90", **keywords)


def test_a_thousand_shapes_need_few_kernels():
    assert len({plan.compile(SOURCE) for _, plan in random_plans(1000, "sum", "float32")}) <= 60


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


def blocks_of(op, dtype, shape, axes):
    text = _plans.explain(np.empty(shape, dtype), op, axes, architecture="sm_90")
    return int(re.search(r"(\d+) blocks", text)[1])


def test_a_few_rows_of_a_wide_line_are_not_cut_into_tiny_blocks():
    assert 3 * 10**6 * 17 * 2 / blocks_of("sum", "float16", (3, 10**6, 17), (0, 2)) > 8192


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_short_kept_and_reduced_axes_in_turn_are_not_cut_into_tiny_blocks(dtype):
    for outer, inner in [(2, 8), (3, 49), (5, 12), (8, 3), (8, 17), (16, 7)]:
        shape = (2**27 // (outer * 7 * inner), outer, 7, inner)
        assert 2**27 * np.dtype(dtype).itemsize / blocks_of("sum", dtype, shape, (1, 3)) > 7000


@pytest.mark.parametrize("shape", [(7,), (7, 1)])
def test_small_pools_with_weights_along_one_axis_stay_in_tiles(shape):
    x, weights = np.empty((100_000, 7, 7), np.float32), np.empty(shape, np.float32)
    assert "tiles;" in _plans.explain(x, "mean", (1, 2), architecture="sm_90", weights=weights)


def test_misaligned_columns_with_large_states_spill_nothing():
    x = np.empty((291, 255, 16, 224), np.float16)[:, 1:-1, :, 1:-1]
    assert spills(_plans.plan(x, "std", (0, 2), "sm_90").compile(SOURCE), "sm_90") == {0}


@pytest.mark.parametrize(
    ("op", "dtype", "shape", "axis"),
    [("any", "bool", (297, 84735), 1), ("sum", "float32", (98, 64000), 0)],
)
def test_a_middling_input_is_not_split_for_the_sake_of_half_a_wave(op, dtype, shape, axis):
    assert "split 1," in _plans.explain(np.empty(shape, dtype), op, axis, architecture="sm_90")


@pytest.mark.parametrize(
    ("op", "dtype", "shape", "axis", "shaped"),
    [
        ("sum", "int8", (25_000, 1000), 0, "kVector = 4;"),
        ("prod", "float32", (1536, 4096), 0, "kLoadsAhead = true;"),
        ("var", "float32", (1_250_000, 5), 0, "KERNEL(3"),
        ("max", "int16", (50_000, 255), 1, "reduce_short_rows"),
        ("sum", "int8", (1_500_000, 16), 1, "reduce_short_rows"),
    ],
)
def test_middling_inputs_take_kernels_that_end_soon(op, dtype, shape, axis, shaped):
    source = _plans.plan(np.empty(shape, dtype), op, axis, "sm_90").compile(SOURCE)
    assert shaped in source.decode()
    assert spills(source, "sm_90") == {0}


def test_middling_columns_load_whole_words_however_large_their_states():
    plan = _plans.plan(np.empty((10**6, 24), "float8_e4m3fn"), "argmax", 0, "sm_90")
    assert b"kVector = 4;" in plan.compile(SOURCE)


@pytest.mark.parametrize(
    ("op", "dtype", "shape", "axis"),
    [
        ("minmax", "float64", (766, 87379), 1),
        ("max_with_index", "float32", (85, 1_500_001), 0),
    ],
)
def test_misaligned_masked_loads_spill_nothing(op, dtype, shape, axis):
    x, keep = np.empty(shape, dtype), np.empty(shape, bool)
    initial = {"initial": 0} if op == "minmax" else {}
    plan = _plans.plan(x, op, axis, "sm_90", where=keep, **initial)
    assert spills(plan.compile(SOURCE), "sm_90") == {0}


@pytest.mark.parametrize(
    ("shape", "mask"), [((500_000, 24), (500_000, 24)), ((128, 4000, 24), (128, 4000, 1))]
)
def test_masked_variances_in_tiles_spill_nothing(shape, mask):
    plan = _plans.plan(np.empty(shape, np.float16), "std", 0, "sm_90", where=np.empty(mask, bool))
    assert plan.kernel() == "tiles"
    assert spills(plan.compile(SOURCE), "sm_90") == {0}


@pytest.mark.parametrize(
    ("op", "dtype"), [("sum", "uint8"), ("var", "float16"), ("max", "float32")]
)
def test_no_tile_needs_more_shared_memory_than_every_card_gives(op, dtype):
    initial = {"initial": 0} if op == "max" else {}
    for rows in range(2, 150, 3):
        for width in (1, 5, 40, 1001, 50257):
            shape = (2**27 // (rows * width), rows, width)
            x = np.empty(shape, dtype)
            for mask in (None, shape, (*shape[:2], 1)):
                keep = {"where": np.empty(mask, bool), **initial} if mask else {}
                text = _plans.explain(x, op, 1, architecture="sm_90", **keep)
                assert int(re.search(r"(\d+) B shared", text)[1]) <= 48 << 10, (shape, mask)


def test_outputs_that_share_sectors_keep_the_order_of_the_input():
    x = np.empty((15480, 2, 255, 17), np.float32).transpose(0, 2, 1, 3)
    assert "tiles;" in _plans.explain(x, "max", 3, architecture="sm_90")


def test_blocks_repair_their_own_outputs_unless_those_interleave():
    """A block repairs a range, so with many NaNs each would redo the outputs of many."""
    x = np.empty((20_000, 64, 5), np.float32)
    for view, fuses in [
        (x, True),
        (x.transpose(1, 0, 2), False),
        (x[:2800].transpose(1, 0, 2), True),
        (x[:6000].transpose(1, 0, 2), False),
    ]:
        text = _plans.explain(view, "sum", 2, architecture="sm_90", mode="exact")
        assert ("fused" in text) == fuses, view.shape


def test_short_rows_whose_outputs_lie_apart_are_transposed():
    x = np.empty((100_000, 64, 5), np.float16)
    text = _plans.explain(x.transpose(1, 0, 2), "sum", 2, architecture="sm_90")
    assert "columns;" in text
    assert "tiles;" in _plans.explain(x, "sum", 2, architecture="sm_90")


def test_splits_in_any_order_use_the_workspace_to_reach_every_sm():
    assert blocks_of("any", "bool", (12483, 12, 448, 8), (0, 2)) >= 132
