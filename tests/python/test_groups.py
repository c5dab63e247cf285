"""Segments and keys, against a loop of dense reductions and against NumPy."""

import itertools
import json
import math
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from devices import Device, forced
from reference import (
    COMPLEX,
    INDEXED,
    INTEGERS,
    ONE_INPUT,
    ORDERING,
    TYPES,
    check,
    draw,
    misaligned,
    parts,
    random_view,
    same_bits,
    spread,
)

import tenfold

CASES = json.loads((Path(__file__).parents[1] / "data/groups.json").read_text())["cases"]


def offsets_for(rng, length):
    """Empty segments, short ones, and perhaps one that takes most of the axis."""
    cuts = np.cumsum(rng.choice([0, 0, 1, 2, 5, 9, 12, 13, 33, 70, 300, length // 2], 12))
    offsets = np.r_[rng.choice([0, 0, 3]), 3 + cuts].clip(0, length)
    return offsets.astype(rng.choice(["int64", "int32", "uint64", "uint32"]))


def keys_for(rng, length, size):
    """One key takes half, some take none, and some places have none."""
    keys = np.where(rng.random(length) < 0.5, size // 2, rng.integers(-1, size, length))
    return np.where(keys == 0, -7, keys).astype(
        "int64" if size > 100 else rng.choice(["int8", "int32", "int64"])
    )


def options_for(rng, op, x):
    options = {"skip_nan": True} if rng.random() < 0.2 else {}
    if rng.random() < 0.25:
        options["where"] = np.asarray(
            rng.random([n if rng.random() < 0.6 else 1 for n in x.shape]) < 0.8
        )
    if op in ("min", "max", "minmax") and "where" in options:
        options["initial"] = 1
    if op in ("min_with_index", "max_with_index"):
        options.pop("where", None)
    return options


def types_of(op):
    return [t for t in TYPES if t not in COMPLEX or op not in (*ORDERING, "logsumexp")]


def take(options, shape, axis, places):
    index = (slice(None),) * axis + (places,)
    return {k: np.broadcast_to(v, shape)[index] if k == "where" else v for k, v in options.items()}


def assert_segments_are_slices(device, x, offsets, op, axis, **options):
    got = parts(device.reduce_segments(x, offsets, op, axis, **options))
    for i, (begin, end) in enumerate(itertools.pairwise(offsets.tolist())):
        if begin == end:
            continue
        own = take(options, x.shape, axis, slice(begin, end))
        with forced():
            want = parts(
                getattr(device, op)(x[(slice(None),) * axis + (slice(begin, end),)], axis, **own)
            )
        if op in INDEXED:
            want = (*want[:-1], np.where(want[-1] < 0, -1, want[-1] + begin))
        label = f"{op} of {x.dtype}{x.shape} {x.strides} {axis} {begin}:{end} {list(options)}"
        assert same_bits(tuple(part.take(i, axis) for part in got), want), label


def assert_keys_are_right(got, x, keys, op, axis, size, **options):
    for key in range(size):
        places = np.flatnonzero(keys == key)
        own = [np.asarray(part.take(key, axis)) for part in parts(got)]
        if op in INDEXED:
            assert np.isin(own[-1], [-1, *places]).all()
            own[-1] = np.where(own[-1] < 0, -1, np.searchsorted(places, own[-1]))
        if places.size:
            check(
                own if len(own) == 2 else own[0],
                op,
                x.take(places, axis),
                (axis,),
                **take(options, x.shape, axis, places),
            )


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["pitfall"])
def test_pitfall(device, case):
    names = {"tenfold": device, "np": np, "ml_dtypes": ml_dtypes}
    if case["expect"] == "refused":
        pytest.raises(ValueError, eval, case["call"][:-1] + ", check=True)", names).match(
            "expected"
        )
    else:
        got = np.asarray(eval(case["call"], names), float).ravel()
        np.testing.assert_allclose(got, np.array(case["expect"], float).ravel(), case["rtol"])


@pytest.mark.parametrize("op", ONE_INPUT)
def test_a_segment_has_the_bits_of_its_slice(hardware, op):
    rng = np.random.default_rng(ONE_INPUT.index(op))
    for i in range(60 if hardware.name == "cpu" else 3):
        x, _ = random_view(rng, rng.choice(types_of(op)), op, 30000)
        axis = int(np.argmax(x.shape) if i % 3 else rng.integers(x.ndim))
        with forced(splits=i % 2):
            assert_segments_are_slices(
                hardware, x, offsets_for(rng, x.shape[axis]), op, axis, **options_for(rng, op, x)
            )


#: Rows; narrow lines, whose trees change with the length; wide ones; and the axis walked backward.
LAYOUTS = {
    "rows": ("float32", (2, 9000), 1, 1),
    "narrow": ("float32", (2500, 3), 0, 1),
    "wide": ("bfloat16", (700, 72), 0, 1),
    "backward": ("float64", (3000,), 0, -1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_length_has_the_tree_of_its_slice(device, layout):
    dtype, shape, axis, step = LAYOUTS[layout]
    x = misaligned(spread(np.random.default_rng(0), shape, dtype), layout != "wide")[::step]
    lengths = [7, 0, 10, 13, 1, 257, 0, 290] if device.emulated else [*range(18), 0, 63, 257, 0]
    offsets = np.r_[0, np.cumsum(lengths), shape[axis]]
    with forced(splits=1):
        assert_segments_are_slices(
            device, x, offsets, "sum", axis, dtype=np.promote_types(dtype, "float32")
        )


@pytest.mark.parametrize("op", ONE_INPUT)
def test_keys_against_numpy(hardware, op):
    rng = np.random.default_rng([ONE_INPUT.index(op), 1])
    for i in range(30 if hardware.name == "cpu" else 3):
        x, _ = random_view(rng, rng.choice(types_of(op)), op, 20000)
        axis, size = (
            int(np.argmax(x.shape) if i % 3 else rng.integers(x.ndim)),
            int(rng.integers(1, 9)),
        )
        keys, options = keys_for(rng, x.shape[axis], size), options_for(rng, op, x)
        with forced(splits=i % 2):
            got = hardware.reduce_by_key(x, keys, op, axis, size=size, **options)
        assert_keys_are_right(got, x, keys, op, axis, size, **options)


@pytest.mark.parametrize(
    ("op", "dtype", "row", "size", "way"),
    [
        ("mean", "float32", (), 300, "in bins"),
        ("sum", "int16", (2,), 5000, "in bins"),
        ("sum", "float32", (), 9000, "in bins"),
        ("var", "float32", (), 300, "sorted"),
        ("sum", "bfloat16", (40,), 7, "sorted"),
        ("max_with_index", "float32", (3,), 70000, "sorted"),
    ],
)
def test_a_keys_bits_follow_from_its_own_elements(device, op, dtype, row, size, way):
    rng = np.random.default_rng(size)
    x, keys = spread(rng, (5000, *row), dtype).astype(dtype), keys_for(rng, 5000, size).astype(int)
    keys[:3] = size - 1
    assert way in device.explain((x, keys, op), "reduce_by_key", size=size)
    with forced(splits=1):
        got = parts(device.reduce_by_key(x, keys, op, size=size))
        assert same_bits(
            parts(device.reduce_by_key(x, tenfold.Groups(device.put(keys), size), op)), got
        )
    used = np.unique(keys[keys >= 0])
    assert_keys_are_right(
        tuple(part[used] for part in got),
        x,
        np.where(keys < 0, -1, np.searchsorted(used, keys)),
        op,
        0,
        min(len(used), 40),
    )
    own = keys == size // 2
    alone = x[own] if device.emulated else np.asfortranarray(x[own])
    assert same_bits(
        parts(device.reduce_by_key(alone, keys[own], op, size=size))[0][size // 2],
        got[0][size // 2],
    )


@pytest.mark.parametrize("width", [1, 63, 64, 65, 200, 321, 2500])
def test_a_cpu_gathers_rows_of_any_width(width):
    rng = np.random.default_rng(width)
    x, keys = rng.integers(-99, 99, (203, width), np.int32), rng.integers(-1, 4, 203)
    want = [x[keys == key].max(0) for key in range(4)]
    np.testing.assert_array_equal(tenfold.reduce_by_key(x, keys, "max", size=4), want)


@pytest.mark.parametrize("dtype", INTEGERS[1:])
def test_indices_of_any_type_and_stride(device, dtype):
    x, top = np.arange(120, dtype=np.float32), min(np.iinfo(dtype).max, 300)
    offsets = np.array([120, 0, 100, 0, 3], dtype)[::-2]
    assert device.reduce_segments(x, offsets).tolist() == [x[3:100].sum(), x[100:].sum()]
    keys = np.repeat(np.array([top, 1], dtype), 120)[::2]
    for op in ("sum", "var"):
        got = device.reduce_by_key(x, keys, op, size=top + 1)[[top, 1]]
        np.testing.assert_allclose(got, getattr(np, op)(x.reshape(2, 60), 1), 1e-6)


def test_bins_round_the_exact_sum_once(device):
    rng = np.random.default_rng(3)
    x = (rng.standard_normal(3000) * np.exp2(rng.integers(-150, 100, 3000))).astype(np.float32)
    x, keys = np.r_[x, -x[::2]], rng.integers(0, 50, 3000)
    keys = np.r_[keys, keys[::2]]
    x[keys == 1] = np.float32(2.0**-149)
    x[np.flatnonzero(keys == 2)[:2]] = np.inf, -np.inf
    x[np.argmax(keys == 3)], x[np.argmax(keys == 4)], x[np.argmax(keys == 5)] = (
        np.inf,
        -np.inf,
        np.nan,
    )
    want = [tenfold.sum(x[keys == key], mode="exact") for key in range(51)]
    np.testing.assert_array_equal(device.reduce_by_key(x, keys, size=51), want)
    assert device.reduce_by_key(
        np.full(4, 3e38, np.float32), np.zeros(4, int), "mean", size=1
    ) == np.float32(3e38)


@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize("row", [(), (5,)], ids=str)
def test_exact_groups(device, row, direct):
    if device.emulated and bool(row) == direct:
        pytest.skip("the emulator takes half of them, for time")
    rng = np.random.default_rng(4)
    x = spread(rng, (900, *row), "float64") * np.exp2(rng.integers(-90, 90, (900, *row)))
    x[450:] = -x[:450]  # The first segment cancels, which the fast pass cannot decide.
    x = np.concatenate([x, x[:300]])
    offsets = np.array([0, 900, 900, 903, 1200])
    keys, order = np.repeat(np.arange(4), np.diff(offsets)), rng.permutation(1200)

    def exact(column):
        sums = [sum(map(Fraction, column[keys == key])) for key in range(4)]
        return [
            float(total / n) if n else math.nan
            for total, n in zip(sums, np.diff(offsets).tolist(), strict=True)
        ]

    want = np.apply_along_axis(exact, 0, x)
    with forced(skip_fast_pass=direct, splits=direct):
        np.testing.assert_array_equal(
            device.reduce_segments(x, offsets, "mean", mode="exact"), want
        )
        np.testing.assert_array_equal(
            device.reduce_by_key(x[order], keys[order], "mean", size=4, mode="exact"), want
        )


@pytest.mark.parametrize("op", ["sum", "prod"])
@pytest.mark.parametrize(("field", "tail"), [("goldilocks", ()), ("koalabear4", (4,))])
def test_fields(hardware, op, field, tail):
    rng = np.random.default_rng(5)
    words = rng.integers(
        1, 2**30, (*tail, 3, 400), "uint64" if field == "goldilocks" else "uint32"
    ).T
    offsets, keys = np.array([0, 9, 9, 400]), np.repeat([0, 2], [9, 391])
    pieces = [tenfold.as_field(words[a:b], field) for a, b in itertools.pairwise(offsets)]
    want = np.stack([getattr(tenfold, op)(piece, 0) for piece in pieces])
    x = tenfold.as_field(words, field)
    assert same_bits(hardware.reduce_segments(x, offsets, op), want)
    assert same_bits(hardware.reduce_by_key(x, keys, op, size=3), want)
    assert same_bits(
        hardware.reduce_many(pieces, op), np.stack([getattr(tenfold, op)(p) for p in pieces])
    )


@pytest.mark.parametrize("length", [0, 4])
def test_empty_groups(hardware, length):
    x, nan, inf = np.ones(length, np.float32), np.nan, np.inf
    for op, want in {
        "sum": 0,
        "prod": 1,
        "min": inf,
        "max": -inf,
        "mean": nan,
        "var": nan,
        "argmax": -1,
        "all": True,
        "any": False,
        "logsumexp": -inf,
        "vector_norm": 0,
    }.items():
        np.testing.assert_array_equal(
            hardware.reduce_segments(x, np.zeros(3, int), op), [want] * 2, op
        )
        np.testing.assert_array_equal(
            hardware.reduce_by_key(x, np.full(length, -1), op, size=2), [want] * 2, op
        )
        np.testing.assert_array_equal(hardware.reduce_many([x[:0], x], op)[0], want, op)
    assert hardware.reduce_by_key(x, np.full(length, -1), size=2, initial=5).tolist() == [5, 5]
    assert hardware.reduce_segments(x, np.zeros(1, int)).shape == (0,)
    assert hardware.reduce_by_key(x, np.full(length, -1), size=0).shape == (0,)
    assert hardware.reduce_segments(np.ones((length, 0)), np.zeros(3, int)).shape == (2, 0)


def test_threads_change_no_bit():
    rng = np.random.default_rng(9)
    x, keys = spread(rng, (400_000, 2), "float32"), keys_for(rng, 400_000, 1000)
    calls = [
        lambda: tenfold.reduce_segments(x, np.array([0, 5, 390_000, 400_000])),
        lambda: tenfold.reduce_by_key(x, keys, size=1000),
        lambda: tenfold.reduce_by_key(x, keys, "std", size=1000),
        lambda: tenfold.reduce_many([x, x[:99], x], combine=True),
    ]
    want, threads = tuple(call() for call in calls), tenfold.get_num_threads()
    try:
        for count in (1, 7):
            tenfold.set_num_threads(count)
            assert same_bits(tuple(call() for call in calls), want)
    finally:
        tenfold.set_num_threads(threads)


def test_out_may_have_any_strides(device):
    x, offsets = draw(np.random.default_rng(0), (700, 72), "bfloat16"), np.array([0, 7, 7, 700])
    out = np.empty((3, 72), np.float32, order="F")[::-1]
    assert same_bits(
        device.reduce_segments(x, offsets, out=out),
        device.reduce_segments(x, offsets, dtype="float32"),
    )


@pytest.mark.cuda
@pytest.mark.parametrize("row", [(), (72,)], ids=str)
def test_a_gpu_stays_in_bounds_with_bad_indices(row):
    gpu, rng = Device("cuda"), np.random.default_rng(10)
    x = np.ones((3000, *row), "bfloat16" if row else "float32")
    for offsets in (rng.integers(-4000, 8000, 60), rng.integers(-(2**63), 2**63 - 1, 60)):
        with forced(splits=1):
            assert gpu.reduce_segments(x, offsets, dtype="float32").shape == (59, *row)
    keys = rng.choice([0, 1, 2, 3, 2**32, 2**63 - 1, -(2**63)], 3000)
    got = gpu.reduce_by_key(x, keys, size=2, dtype="float32")
    assert got.reshape(2, -1)[:, 0].tolist() == [np.sum(keys == 0), np.sum(keys == 1)]


def test_bad_indices_are_refused_before_anything_is_written(device):
    x, out = device.put(np.ones(6, np.float32)), device.put(np.full(3, 7, np.float32))
    for offsets, message in [
        ([0, 4, 2, 6], r"\[2\] is 2; expected 4 to 6"),
        ([-1, 0, 0, 0], r"\[0\] is -1"),
        ([0, 1, 2, 7], r"\[3\] is 7"),
    ]:
        with pytest.raises(ValueError, match="offsets" + message):
            tenfold.reduce_segments(x, device.put(np.array(offsets)), check=True, out=out)
    for bad in (3, 2**32, 2**64 - 1):
        keys, message = (
            device.put(np.array([0, 1, 2, 0, 1, bad], np.uint64)),
            f"keys has {min(bad, 2**63 - 1)}.*size, which is 3",
        )
        for op in ("sum", "max"):
            with pytest.raises(ValueError, match=message):
                tenfold.reduce_by_key(x, keys, op, size=3, check=True, out=out)
        pytest.raises(ValueError, tenfold.Groups, keys, 3, check=True).match(message)
    assert device.get(out).tolist() == [7] * 3


X, K = np.ones((4, 3), np.float32), np.array([0, 1, 1, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: tenfold.reduce_segments(X, [0.0, 1.0]),
            "offsets has type float64; expected an integer",
        ),
        (
            lambda: tenfold.reduce_segments(X, K[:0]),
            r"offsets has shape \[0\]; expected one axis, with",
        ),
        (lambda: tenfold.reduce_segments(X, K[0]), r"offsets has shape \[\]; expected one axis"),
        (lambda: tenfold.reduce_segments(X, [0, 1], axis=2), "axis 2 is out of range"),
        (
            lambda: tenfold.reduce_segments(X, [0, 1], axis=(0, 1)),
            "axis has .*; expected an integer",
        ),
        (lambda: tenfold.reduce_segments(X, [0, 1], "vecdot"), "op is 'vecdot' for groups"),
        (lambda: tenfold.reduce_segments(X, [0, 1], keepdims=True), "argument 'keepdims'"),
        (
            lambda: tenfold.reduce_segments(X, [0, 1], out=X[0].copy()),
            r"out has shape \[3\]; expected \[1, 3\]",
        ),
        (lambda: tenfold.reduce_segments(X, [0, 1], out=X[:1]), "overlaps the input"),
        (
            lambda: tenfold.reduce_by_key(K + 0, K, size=2, out=K[:2]),
            "overlaps the offsets or keys",
        ),
        (lambda: tenfold.reduce_by_key(X, K), "size is None"),
        (lambda: tenfold.reduce_by_key(X, K, size=-1), "size is -1"),
        (lambda: tenfold.reduce_by_key(X, K, size=2**40), "size is 1099511627776"),
        (lambda: tenfold.reduce_by_key(X, K, size=2.0), "size has 2.0; expected an integer"),
        (lambda: tenfold.reduce_by_key(X, K > 0, size=2), "keys has type bool"),
        (
            lambda: tenfold.reduce_by_key(X, K, axis=1, size=2),
            r"keys has shape \[4\]; expected \[3\]",
        ),
        (
            lambda: tenfold.reduce_by_key(X, tenfold.Groups(K, 2), size=3),
            "size is 3; expected None",
        ),
        (lambda: tenfold.reduce_by_key(X, tenfold.Groups(K, 2), axis=1), "words of 3 keys"),
        (lambda: tenfold.Groups(X, 2), "keys has type float32"),
    ],
)
def test_refusal(call, message):
    pytest.raises((TypeError, ValueError), call).match(message)
    assert (X == 1).all() and K.tolist() == [0, 1, 1, 0]


def test_a_long_segment_of_narrow_lines_has_its_slices_variance(device):
    x = np.random.default_rng(6).standard_normal((9000, 5)).astype(np.float32)
    got = device.reduce_segments(x, np.array([0, 1000, 9000]), "var", dtype="float64")
    assert same_bits(got[1], device.var(x[1000:], axis=0, dtype="float64"))
