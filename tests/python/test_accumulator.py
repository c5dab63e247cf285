"""Chunks, merges and saved states."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from devices import Device
from reference import OPS, check, draw, same_bits
from test_exact import hard_rows, truth

import tenfold
from tenfold import Accumulator

CPU = Device("cpu")
SAVED = Path(__file__).parents[1] / "data/accumulators_v1.npz"


def chunk_of(op, x, rows):
    return (x[rows], x[rows]) if op == "vecdot" else x[rows]


@pytest.mark.parametrize("op", OPS)
def test_chunks_merge_across_devices_and_pickles(device, op):
    x = draw(np.random.default_rng(1), (300, 4, 5), "float32", op)
    first, second = Accumulator(op, (0, 2)), Accumulator(op, (0, 2))
    for rows in (slice(0, 0), slice(0, 100)):
        first.update(device.put(chunk_of(op, x, rows)))
    first.update(chunk_of(op, x, slice(100, 107)))
    second.update(device.put(chunk_of(op, x, slice(107, 200))))
    first.merge(pickle.loads(pickle.dumps(second))).merge(Accumulator(op, (0, 2)))
    first.update(device.put(chunk_of(op, x, slice(200, 300))))
    check(device.get(first.result()), op, x, (0, 2), y=x)
    check(CPU.get(Accumulator.from_bytes(first.to_bytes()).result()), op, x, (0, 2), y=x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("op", ["sum", "mean"])
def test_exact_bits_survive_any_chunking(device, op, dtype):
    rng = np.random.default_rng(2)
    x = hard_rows(rng, dtype, 60)
    total = Accumulator(op, 1, mode="exact")
    for i, chunk in enumerate(np.split(rng.permuted(x, axis=1), [1, 1, 20, 45], axis=1)):
        total.merge(
            Accumulator(op, 1, mode="exact").update(device.put(chunk) if i % 2 == 0 else chunk)
        )
    assert same_bits(device.get(total.result()), truth(op, x, (1,), dtype))


def test_offsets_place_a_grid_of_chunks():
    x = np.random.default_rng(3).integers(0, 30, (12, 3, 10))
    total = Accumulator("argmax", (0, 2), extents=(12, 10))
    for i, j in [(6, 5), (0, 5), (6, 0), (0, 0)]:
        total.merge(
            Accumulator("argmax", (0, 2), extents=(12, 10)).update(
                x[i : i + 6, :, j : j + 5], (i, j)
            )
        )
    check(total.result(), "argmax", x, (0, 2))
    assert total.result(keepdims=True).shape == (1, 3, 1)


def test_options_and_fields():
    x = np.float32([1, np.nan, 2, 4])
    assert Accumulator(skip_nan=True, initial=10).update(x).update(x, where=x > 1).result() == 23
    assert Accumulator("var", ddof=1, dtype="float64").update(x[2:]).result() == 2
    words = tenfold.as_field(np.full((3, 2), 2**31 - 2, np.uint32), "cm31")
    assert Accumulator("sum", 0).update(words).update(words).result().tolist() == [2**31 - 7] * 2


def test_a_refused_chunk_or_merge_loses_nothing():
    total = Accumulator("sum", 0).update(np.ones((2, 3)))
    pytest.raises(ValueError, total.update, np.ones((2, 4))).match(r"\[2, 4\]")
    pytest.raises(TypeError, total.update, np.ones((2, 3), np.float32)).match("float32")
    pytest.raises(ValueError, total.update, np.ones((2, 3)), -1).match("offset")
    for other in (
        Accumulator("mean", 0),
        Accumulator("sum", 0, mode="exact"),
        Accumulator("sum", 1).update(np.ones((2, 3))),
    ):
        pytest.raises(ValueError, total.merge, other).match("another")
    assert total.result().tolist() == [2, 2, 2]
    pytest.raises(ValueError, Accumulator().result).match("no chunk")


def test_any_damage_to_a_saved_state_is_refused():
    saved = Accumulator("var", 0).update(np.ones((2, 3))).to_bytes()
    for i in range(len(saved)):
        for damaged in (saved[:i], saved[:i] + bytes([saved[i] ^ 16]) + saved[i + 1 :]):
            pytest.raises(ValueError, Accumulator.from_bytes, damaged).match("saved accumulator")


def stored_cases():
    for dtype in ("float32", "float64", "int16", "complex64"):
        for op in OPS if dtype != "complex64" else ("sum", "prod", "mean", "var", "vecdot"):
            for mode in (
                ("deterministic", "exact")
                if op in ("sum", "mean", "vecdot")
                else ("deterministic",)
            ):
                yield (
                    f"{op}-{dtype}-{mode}",
                    op,
                    mode,
                    (np.arange(1, 13) * 7 % 11).reshape(6, 2).astype(dtype) + 1,
                )


def test_states_saved_in_format_1_still_open():
    saved = np.load(SAVED)
    for name, op, _, x in stored_cases():
        resumed = Accumulator.from_bytes(saved[name].tobytes()).update(chunk_of(op, x, slice(4, 6)))
        check(CPU.get(resumed.result()), op, x, (0,), y=x)
