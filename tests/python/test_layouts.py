"""Any view, in every family and split, against the reference and with equal bits."""

import ctypes
import math
import mmap
import re

import numpy as np
import pytest
from devices import Device, forced
from reference import FLOATS, draw, misaligned, random_view, run, same_bits, spread

import tenfold
from tenfold import _plans

# One of each way that a schedule can go: (shape, axes).
LAYOUTS = [
    ((70001,), (0,)),
    ((3, 9000), (1,)),
    ((37, 1001), (1,)),
    ((300, 8), (1,)),
    ((300, 16), (1,)),
    ((67, 128), (1,)),
    ((700, 3), (1,)),
    ((300, 33), (1,)),
    ((301, 200), (0,)),
    ((100, 1001), (0,)),
    ((9001, 3), (0,)),
    ((4, 3000), (0,)),
    ((90, 8, 17), (1,)),
    ((70, 32, 2), (1,)),
    ((5, 700, 3), (1,)),
    ((2, 129, 300), (1,)),
    ((3, 1001, 17), (1,)),
    ((3, 4100, 2), (1,)),
    ((9, 5, 392), (0, 2)),
    ((33, 20, 49), (0, 2)),
    ((5, 5, 5, 5, 5, 5), (1, 3, 5)),
    ((7, 3, 11, 45), (0, 2)),
    ((2, 4) * 5, (0, 2, 4, 6, 8, 9)),
    ((40, 30), ()),
]


@pytest.mark.parametrize(
    ("op", "dtype", "options"),
    [("sum", "float32", {}), ("argmax", "uint8", {}), ("var", "float16", {"dtype": "float64"})],
)
@pytest.mark.parametrize(("shape", "axes"), LAYOUTS, ids=str)
def test_every_schedule_gives_the_same_right_bits(device, shape, axes, op, dtype, options):
    x = (draw if op == "argmax" else spread)(np.random.default_rng(1), shape, dtype)
    first = run(device, op, misaligned(x, 0), axes, **options)
    # Each new kernel costs the emulator a second, so it forces schedules for sums alone.
    for i, schedule in enumerate(device.schedules() if op == "sum" or not device.emulated else []):
        with forced(**schedule):
            again = getattr(device, op)(misaligned(x, i % 2), axis=axes, **options)
        assert same_bits(again, first), schedule


def in_every_family(device, op, x, axes, **options):
    """As a small input and as a large one, which takes kernels of its own."""
    first = run(device, op, x, axes, **options)
    schedules = [{"streams": True}] + device.schedules((1, 3)) * (not device.emulated)
    for schedule in schedules:
        with forced(**schedule):
            assert same_bits(getattr(device, op)(x, axis=axes, **options), first), schedule


@pytest.mark.parametrize("length", [300, 2600, 22_000, 150_001])
def test_float64_moments_of_any_number_of_sweeps(device, length):
    x = np.random.default_rng(length).standard_normal((3, length))
    with forced("general"):
        want = run(device, "var_mean", x, (1,))
    for schedule in ({"splits": 1}, {"splits": 3}, {"splits": 1, "wide_indices": True}):
        with forced("rows", **schedule):
            assert same_bits(device.var_mean(x, axis=1), want), schedule


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((70, 900_000), 0), ((132, 300_000), 0), ((365, 200_000), 0), ((9000, 5504), 1)],
)
@pytest.mark.parametrize(("op", "dtype"), [("sum", "float32"), ("var", "float64")])
def test_blocks_that_are_reshaped_to_keep_their_threads_busy(shape, axis, op, dtype):
    device, x = Device("cuda"), np.random.default_rng(2).standard_normal(shape, dtype)
    got = getattr(device, op)(x, axis)
    np.testing.assert_allclose(got, getattr(np, op)(x, axis, float), 1e-5, 1e-4)
    with forced(splits=2):
        assert same_bits(getattr(device, op)(x, axis), got)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("op", "dtype"), [("sum", "float32"), ("var", "float64")])
def test_the_grids_of_middling_inputs(seed, op, dtype):
    device, rng = Device("cuda"), np.random.default_rng(seed)
    inner, outer = rng.choice([1, 1, 3, 64, 197, 1440]), rng.choice([1, 7, 197])
    x = rng.standard_normal((outer, 3_000_000 // (outer * inner), inner), dtype)
    got = getattr(device, op)(x, 1)
    np.testing.assert_allclose(got, getattr(np, op)(x, 1, float), 1e-5, 2e-3)
    with forced(splits=2):
        assert same_bits(getattr(device, op)(x, 1), got)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("op", "dtype", "shape", "axis"),
    [
        ("var", "float16", (300_001, 17), 0),  # A third block.
        ("var", "float32", (500_001, 5), 0),
        ("var", "float64", (9001, 126), 0),  # Batches loaded ahead.
        ("mean", "float16", (5001, 1000), 0),
        ("sum", "int8", (800_001, 12), 0),  # Narrower vectors.
        ("argmax", "float32", (150_001, 16), 0),
        ("max", "int16", (20_001, 255), 1),  # Rows in place of tiles.
        ("sum", "int8", (600_001, 16), 1),
    ],
)
def test_middling_inputs_agree_with_numpy_and_with_other_grids(op, dtype, shape, axis):
    x = np.random.default_rng(shape).uniform(-100, 100, shape).astype(dtype)
    got = getattr(Device("cuda"), op)(x, axis)
    tolerance = 4 * np.finfo(got.dtype).eps + 1e-13 if got.dtype.kind == "f" else 0
    expected = getattr(np, op)(x.astype(float), axis)
    np.testing.assert_allclose(got.astype(float), expected, tolerance, tolerance)
    with forced(splits=2):
        assert same_bits(getattr(Device("cuda"), op)(x, axis), got)


def source_of(op, x, axes, **options):
    """Of its kernel as a large input."""
    with forced(streams=True):
        return _plans.plan(x, op, axes, "sm_90", **options).compile(0).decode()


@pytest.mark.parametrize(
    ("op", "dtype", "length"),
    [
        ("sum", "float16", 2500),
        ("sum", "complex64", 1023),
        ("var", "float32", 1342),
        ("argmax", "bfloat16", 8190),
        ("max", "float64", 1001),
    ],
)
def test_a_row_that_one_block_loads_at_once(device, op, dtype, length):
    x = spread(np.random.default_rng(length), (7, length + 600), dtype)[:, 1 : length + 1]
    assert "reduce_rows_at_once" in source_of(op, x, 1)
    in_every_family(device, op, x, (1,))


@pytest.mark.parametrize(
    ("op", "dtype", "rows"),
    [("sum", "float64", 17), ("prod", "complex64", 31), ("max_with_index", "float32", 64)],
)
def test_columns_that_a_thread_loads_at_once(device, op, dtype, rows):
    """The last has more rows than one leaf may."""
    x = spread(np.random.default_rng(rows), (rows, 3, 1001), dtype, op)[:, 1]
    assert "reduce_short_columns" in source_of(op, x, 0)
    in_every_family(device, op, x, (0,))


@pytest.mark.parametrize(("shape", "axis"), [((2100, 24), 0), ((300, 100), 1), ((50, 23, 31), 1)])
@pytest.mark.parametrize("share", [0.05, 0.5])
def test_a_tile_takes_the_pivot_of_a_variance_from_what_is_kept(device, shape, axis, share):
    rng = np.random.default_rng(7)
    keep = rng.random(shape) < share
    keep[(slice(None),) * axis + (-1,)] = True
    x = np.where(keep, 15_432_109 + rng.integers(0, 9, shape), 1e30).astype(np.float32)
    want = x.astype(float).var(axis, where=keep)
    got = []
    for family in ("tiles", "general"):
        with forced(family, streams=True):
            got.append(device.var(x, axis=axis, where=keep))
    np.testing.assert_allclose(got[0], want, 1e-6)
    assert same_bits(*got)


@pytest.mark.parametrize(
    ("op", "dtype", "shape"),
    [
        ("var", "float64", (1100, 200)),
        ("logsumexp", "float32", (3, 333, 136)),
        ("argmin", "int32", (5, 67, 260)),
        ("max", "float16", (700, 256)),
    ],
)
def test_columns_that_load_their_next_batch_during_a_fold(device, op, dtype, shape):
    x = misaligned(draw(np.random.default_rng(len(op)), shape, dtype), 0)
    assert "kLoadsAhead = true" in source_of(op, x, x.ndim - 2)
    in_every_family(device, op, x, (x.ndim - 2,))


@pytest.mark.parametrize(
    ("op", "dtype", "run", "width"),
    [
        ("sum", "float32", 511, 3),
        ("sum", "float32", 513, 3),
        ("sum", "float16", 767, 3),
        ("logsumexp", "float16", 318, 7),
        ("argmax", "uint8", 1021, 5),
        ("var", "float16", 1025, 3),
    ],
)
def test_runs_whose_last_step_ends_within_a_vector(device, op, dtype, width, run):
    rng = np.random.default_rng(run)
    x = (draw if op == "argmax" else spread)(rng, (9, run + 2, width), dtype, op)[:, 1:-1]
    keep = (rng.random((9, run + 2, width)) < 0.8)[:, 1:-1]
    assert "reduce_columns" in source_of(op, x, (0, 1))
    in_every_family(device, op, x, (0, 1))
    if op == "sum":
        in_every_family(device, op, x, (0, 1), where=keep)


@pytest.mark.parametrize(
    ("op", "dtype", "shape"),
    [("max_with_index", "int32", (3, 149, 301)), ("max", "float64", (203, 131))],
)
def test_narrow_vectors_take_long_leaves_where_order_is_free(device, op, dtype, shape):
    x = draw(np.random.default_rng(7), shape, dtype)
    assert re.search("kLeaf = (16|32)", source_of(op, x, x.ndim - 2))
    in_every_family(device, op, x, (x.ndim - 2,))


@pytest.mark.parametrize("turn", range(5))
def test_an_innermost_axis_as_long_as_the_other_reduced_ones(device, turn):
    outer, inner = [(2, 2), (3, 49), (8, 17), (5, 12), (16, 24)][turn]
    rng = np.random.default_rng(turn)
    for op, dtype, options in kinds(device, turn):
        x = (draw if "int" in dtype else spread)(rng, (60, outer, 7, inner), dtype, op)
        in_every_family(device, op, x, (1, 3), **options)


@pytest.mark.parametrize(
    ("family", "shape", "axis"),
    [("rows", (1024, 64), 1), ("tiles", (1024, 33), 1), ("columns", (3, 1024), 0)],
)
def test_every_float8_in_every_byte_of_a_word(device, family, shape, axis):
    rng = np.random.default_rng(4)
    codes = np.zeros(shape, np.uint8)
    lines = np.moveaxis(codes, axis, 1)
    places = rng.integers(0, shape[axis] // 4 or 1, 1024) * 4 + np.arange(1024) // 256
    lines[np.arange(1024), places % shape[axis]] = (np.arange(1024) + np.arange(1024) // 256) % 256
    x = codes.view("float8_e4m3fn")
    with forced(family, streams=True):
        got = device.sum(x, axis=axis, dtype="float32")
    np.testing.assert_array_equal(got, x.astype(np.float32).sum(axis))


@pytest.mark.parametrize("axis", [0, 1])
def test_any_byte_but_zero_counts_once(device, axis):
    rng = np.random.default_rng(5)
    codes = rng.choice(np.array([0, 0, 1, 2, 128, 255], np.uint8), (300, 197))
    keep = rng.random(codes.shape) < 0.8
    for schedule in ({}, {"family": "columns"}):
        with forced(**schedule):
            assert same_bits(device.sum(codes.view(bool), axis), (codes != 0).sum(axis))
            got = device.count_nonzero(codes.view(bool), axis, where=keep)
        assert same_bits(got, ((codes != 0) & keep).sum(axis))


def test_a_slab_that_fills_a_large_tile(device):
    x = spread(np.random.default_rng(3), (3, 4096, 5), "float16")
    in_every_family(device, "var", x, (1,), dtype="float64")


#: The emulator takes one of these for each layout, in turn.
KINDS = [
    ("sum", "float32", {}),
    ("var", "bfloat16", {"dtype": "float32"}),
    ("argmax", "int8", {}),
    ("prod", "float16", {"dtype": "float32"}),
    ("mean", "uint8", {}),
]


def kinds(device, turn):
    return [KINDS[turn % len(KINDS)]] if device.emulated else KINDS


# (shape, axes, the mask's shape)
MASKS = [
    ((600, 7, 5), (1, 2), (7, 1)),
    ((2, 300, 3, 8), (2, 3), (2, 1, 3, 1)),
    ((300, 9, 3), (1, 2), (300, 9, 1)),
    ((300, 17), (1,), (300, 1)),
    ((90, 197), (1,), (90, 1)),
    ((3, 9001), (1,), (3, 1)),
    ((40, 12, 70), (1,), (40, 12, 1)),
    ((9, 2, 1100), (0,), (9, 2, 1)),
    ((2, 2100, 131), (1,), (2, 2100, 1)),
    ((5001, 3), (0,), (5001, 1)),
    ((700, 31, 5), (0,), (700, 31, 1)),
    ((301, 24, 12), (0, 2), (301, 24, 1)),
    ((50, 3, 17, 3), (1,), (50, 3, 17, 1)),
    ((5, 3, 130, 4), (0, 2), (5, 1, 130, 1)),
    ((11, 3, 9, 100, 7), (0, 2), (11, 3, 9, 100, 1)),
]


@pytest.mark.parametrize("turn", range(len(MASKS)))
def test_a_mask_that_lacks_the_innermost_axis(device, turn):
    shape, axes, mask = MASKS[turn]
    rng = np.random.default_rng(turn)
    for op, dtype, options in kinds(device, turn):
        x = (draw if "int" in dtype else spread)(rng, shape, dtype, op)
        in_every_family(device, op, x, axes, where=rng.random(mask) < 0.8, **options)


# (shape in memory, the view's order of those axes, the axis in memory that is reduced)
PERMUTATIONS = [
    ((37, 3, 700), (2, 1, 0), 1),
    ((5, 3, 4, 9, 301), (4, 3, 1, 0, 2), 1),
    ((19, 1100, 2), (1, 0, 2), 2),
    ((3, 5, 30, 70), (2, 1, 3, 0), 1),
    ((7, 333, 11), (1, 2, 0), 2),
    ((2, 2500, 3, 2), (1, 3, 0, 2), 2),
]


@pytest.mark.parametrize("turn", range(len(PERMUTATIONS)))
def test_outputs_in_another_order_than_the_input(device, turn):
    shape, order, axis = PERMUTATIONS[turn]
    rng = np.random.default_rng(turn)
    for op, dtype, options in kinds(device, turn):
        x = (draw if "int" in dtype else spread)(rng, shape, dtype, op).transpose(order)
        in_every_family(device, op, x, (order.index(axis),), **options)


# The same, with several reduced axes, lines of few positions, and lines that start anywhere.
@pytest.mark.parametrize(
    ("shape", "order", "axes", "op", "dtype"),
    [
        ((40, 2, 3, 3, 70), (4, 2, 0, 1, 3), (3, 4), "minmax", "bfloat16"),
        ((700, 2, 37), (2, 1, 0), (1,), "max_with_index", "int8"),
        ((9, 130, 2, 33, 3), (4, 0, 3, 2, 1), (3,), "var_mean", "float32"),
        ((70, 300, 3), (1, 0, 2), (2,), "sum", "int16"),
    ],
)
def test_masked_pairs_of_outputs_in_another_order(device, shape, order, axes, op, dtype):
    rng = np.random.default_rng(len(shape))
    x = misaligned(draw(rng, shape, dtype), 1).transpose(order)
    keep = (rng.random(shape) < 0.9).transpose(order)
    initial = {"initial": 0} if op == "minmax" else {}
    in_every_family(device, op, x, axes, where=keep, **initial)


def test_outputs_in_another_order_may_be_undecided_or_stay_states(device):
    x = draw(np.random.default_rng(6), (300, 3, 70), "float32")
    x[::7, :, ::5] = np.array([2.0**60, 1, -(2.0**60)])[:, None]
    view = x.transpose(2, 1, 0)
    want = np.apply_along_axis(math.fsum, 1, view).astype(np.float32)
    assert "kFinishesFirst = true" in source_of("sum", view, 1, mode="exact")
    with forced(streams=True):
        assert same_bits(device.sum(view, axis=1, mode="exact"), want)
        accumulator = tenfold.Accumulator("var", 1).update(device.put(view))
    np.testing.assert_allclose(device.get(accumulator.result()), view.var(1, np.float64), 1e-5)


@pytest.mark.parametrize("length", [17, 33, 100, 257, 1025])
def test_cropped_rows_of_any_length(device, length):
    rng = np.random.default_rng(length)
    for op, dtype, options in kinds(device, length // 3):
        shape = (3, 12000 // length + 2, length + 2)
        x = (draw if "int" in dtype else spread)(rng, shape, dtype, op)[:, 1:-1, 1:-1]
        in_every_family(device, op, x, (2,), **options)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ["sum", "prod", "min", "max", "mean"])
def test_random_views(hardware, op, dtype):
    rng = np.random.default_rng([len(op), len(dtype), ord(op[1])])
    for _ in range(60 if hardware.name == "cpu" else 12):
        run(hardware, op, *random_view(rng, dtype, op, size=60000))


@pytest.mark.parametrize(
    ("op", "dtype"), [("sum", "float32"), ("sum", "bfloat16"), ("argmin", "int8")]
)
def test_random_views_in_random_schedules(device, op, dtype):
    rng = np.random.default_rng(len(dtype))
    schedules = device.schedules()
    for _ in range(15 if device.emulated else 60 if device.name == "cuda" else 400):
        x, axes = random_view(rng, dtype)
        wide = {"dtype": "float32"} if op == "sum" else {}
        first = run(device, op, x, axes, **wide)
        with forced(**schedules[rng.integers(len(schedules))], wide_indices=rng.random() < 0.1):
            assert same_bits(getattr(device, op)(x, axis=axes, **wide), first)


def test_rank_64(device):
    x = draw(np.random.default_rng(3), (2,) * 12 + (1,) * 52, "float32").transpose(
        np.random.default_rng(4).permutation(64)
    )
    axes = tuple(range(0, 64, 2))
    np.testing.assert_allclose(device.sum(x, axis=axes), x.sum(axes, np.float64), atol=1e-4)


def test_strided_and_reversed_out(device):
    x = draw(np.random.default_rng(5), (6, 50, 7), "float32")
    whole = np.zeros((14, 12), np.float32)
    device.max(x, axis=1, out=whole[::-2, ::2].T)
    np.testing.assert_array_equal(whole[::-2, ::2].T, x.max(1))
    assert np.count_nonzero(whole) == 42


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
def test_the_cpu_reads_nothing_past_the_end_of_a_row_or_view(dtype):
    page = mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, 6 * page), dtype).reshape(3, 2, -1)
    pages[:, 0] = 1
    for guard in pages[:, 1]:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), page, 0) == 0
    for rows, width in [(1, 1), (1, 33), (3, 3), (20, 49), (8, 17), (5, 200), (1, 1001), (140, 7)]:
        gapped = pages[:, 0, -rows * width :].reshape(3, rows, width)
        for x in (gapped, gapped[2]):
            for axis in (None, -1, -2):
                np.testing.assert_array_equal(
                    tenfold.sum(x, axis), x.sum(axis, np.float64).astype(tenfold.sum(x).dtype)
                )
                assert not tenfold.argmax(x, axis).any()
                flags = pages.view(bool)[:, 0, -rows * width :].reshape(3, rows, width)
                where = flags if x is gapped else flags[2]
                assert tenfold.count_nonzero(x, axis, where=where).sum() == np.count_nonzero(where)
