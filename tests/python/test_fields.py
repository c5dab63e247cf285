"""Finite fields against known answers and against plain big integers."""

import json
from pathlib import Path

import numpy as np
import pytest
from devices import forced
from reference import misaligned

import tenfold
from tenfold import as_field

FIELDS = json.loads((Path(__file__).parents[1] / "data/field_vectors.json").read_text())["fields"]


def typed(field, words):
    facts = FIELDS[field]
    words = [int(word, 16) for word in words.split()] if isinstance(words, str) else words
    words = np.array(words, f"u{facts['word_bytes']}")
    return as_field(words.reshape(-1, facts["degree"]) if facts["degree"] > 1 else words, field)


def generated(field, n, seed):
    z = np.uint64(seed) + np.arange(
        1, n * FIELDS[field]["degree"] + 1, dtype=np.uint64
    ) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return typed(
        field, (z ^ (z >> 31)).astype(object) % (int(FIELDS[field]["max_stored_word"], 16) + 1)
    )


def repeated(field, n, word):
    words = typed(field, " ".join([word] * FIELDS[field]["degree"])).words
    return as_field(np.broadcast_to(words, (n, *words.shape[1:])), field)


def assert_words(got, want):
    assert got.reshape(-1).tolist() == [int(word, 16) for word in want.split()]


def check_vector(device, vector, a, b, c):
    for key, op, operands in [
        ("sum", "sum", [a]),
        ("product", "prod", [a]),
        ("dot", "vecdot", [a, b]),
        ("dot_base", "vecdot", [a, c]),
    ]:
        if key in vector:
            assert_words(getattr(device, op)(*operands), vector[key])


@pytest.mark.parametrize("field", FIELDS)
def test_known_answers(device, field):
    facts = FIELDS[field]
    base = field if facts["degree"] == 1 else facts["base"]
    for vector in facts["generated"][: 1 if device.emulated else None]:
        check_vector(
            device,
            vector,
            *(
                generated(name, vector["n"], vector["seed"] + i)
                for i, name in enumerate([field, field, base])
            ),
        )
    for vector in [] if device.emulated else facts["cases"] + facts.get("upstream", []):
        check_vector(
            device,
            vector,
            typed(field, vector["a"]),
            typed(field, vector["b"]),
            typed(base, vector.get("c", "")),
        )
    for vector in [] if device.emulated else facts["repeated"]:
        if vector["n"] < 2**32:
            check_vector(
                device,
                vector,
                *(repeated(name, vector["n"], vector["word"]) for name in [field, field, base]),
            )


@pytest.mark.parametrize("field", FIELDS)
def test_known_answers_past_2_to_the_34(hardware, field, request):
    if hardware.name == "cpu" and not request.config.getoption("--slow"):
        pytest.skip("takes minutes on a CPU; pass --slow")
    vector = FIELDS[field]["repeated"][-1]
    check_vector(
        hardware,
        vector,
        *(
            repeated(name, vector["n"], vector["word"])
            for name in [field, field, FIELDS[field].get("base", field)]
        ),
    )


@pytest.mark.parametrize("field", [name for name in FIELDS if "sumcheck" in FIELDS[name]])
def test_a_sumcheck_round_in_one_pass(hardware, field):
    vector, base = FIELDS[field]["sumcheck"], FIELDS[field]["base"]
    a, c = (
        generated(field, vector["n"], vector["seed"]).words,
        generated(base, vector["n"], vector["seed"] + 2).words,
    )
    r = as_field(typed(field, vector["r"]).words[0], field)
    got = hardware.map_reduce(
        lambda a0, a1, c0, c1: (
            a0 * c0,
            (a0 + a1) * (c0 + c1),
            (a1 - a0) * (c1 - c0),
            (a0 + r * (a1 - a0)) * (c0 + r * (c1 - c0)),
        ),
        as_field(a[::2], field),
        as_field(a[1::2], field),
        as_field(c[::2], base),
        as_field(c[1::2], base),
    )
    for words, key in zip(got, ["h0", "h_half_times_4", "h_inf", "folded_dot"], strict=True):
        assert_words(words, vector[key])


PRIME = 0x7F000001


@pytest.mark.parametrize("shape", [(100, 10), (100, 100), (100, 65536), (128, 65536, 4)], ids=str)
def test_large_random_tensors(hardware, shape):
    words = np.random.default_rng(1).integers(0, PRIME, shape, np.uint32)
    for axis in (0, 1):  # These sums fit 64 bits, so NumPy's are the true integers.
        got = hardware.sum(
            as_field(words, "koalabear4" if len(shape) == 3 else "koalabear"), axis=axis
        )
        np.testing.assert_array_equal(got, words.sum(axis, np.uint64) % PRIME)


@pytest.mark.parametrize("axis", [0, 1])
def test_base_times_extension_in_any_storage(device, axis):
    rng = np.random.default_rng(2)
    extension, base = (
        rng.integers(0, PRIME, (70, 45, 4), np.uint32),
        rng.integers(0, PRIME, (70, 45), np.uint32),
    )
    weights = base[:, :1] if axis == 0 else base[:1]
    planes = np.moveaxis(np.moveaxis(extension, -1, 0).copy(), 0, -1)
    for words, factor, schedule in zip(
        [extension, misaligned(extension, 1), planes, extension],
        [base, base, base, weights],
        device.schedules((3,)) * 4,
        strict=False,
    ):
        want = (
            (words.astype(object) * factor[..., None].astype(object)).sum(axis)
            * pow(2**32, -1, PRIME)
            % PRIME
        )
        out = np.zeros(want.shape[::-1], np.uint32).T
        with forced(**schedule):
            np.testing.assert_array_equal(
                device.vecdot(
                    as_field(factor, "koalabear"), as_field(words, "koalabear4"), axis=axis
                ),
                want,
            )
        device.vecdot(
            as_field(factor, "koalabear"),
            as_field(words, "koalabear4"),
            axis=axis,
            out=as_field(out, "koalabear4"),
        )
        np.testing.assert_array_equal(out, want)


@pytest.mark.parametrize("field", ["babybear4", "goldilocks2"])
def test_sum_into(device, field):
    x, prime = generated(field, 500, 3), int(FIELDS[field]["prime"], 16)
    out = generated(field, 1, 4)
    want = (x.words.astype(object).sum(0) + out.words[0].astype(object)) % prime
    assert device.sum_into(x, out).reshape(-1).tolist() == want.tolist()


@pytest.mark.parametrize(
    ("field", "shape", "axis"),
    [
        ("koalabear4", (1001,), 0),
        ("koalabear", (7, 45), 1),
        ("mersenne31", (21, 70), 0),
        ("goldilocks", (3, 5, 3), (0, 2)),
    ],
)
def test_full_shaped_results_come_from_the_same_pass(device, field, shape, axis):
    prime, size = int(FIELDS[field]["prime"], 16), int(np.prod(shape))
    a, b = (generated(field, size, seed).words for seed in (1, 2))
    a, b = (x.reshape(*shape, *x.shape[1:]) for x in (a, b))
    function = tenfold.fuse(lambda a, b: (a + b, tenfold.sum(a, axis, keepdims=True), a - b))
    schedules = device.schedules((3,))
    # Walking backward and off the alignment moves the stores too.
    for a_now, schedule in [(misaligned(a, 1)[::-1], {}), *((a, each) for each in schedules)]:
        wide, other = a_now.astype(object), b.astype(object)
        want = wide + other, wide.sum(axis, keepdims=True), wide - other
        given = device.put((as_field(a_now, field), as_field(b, field)))
        with forced(**schedule):
            assert tenfold.explain(given, function).count("kernel:") == 1
            got = device.get(function(*given))
        assert [x.tolist() for x in got] == [(x % prime).tolist() for x in want], schedule


def test_a_full_shaped_result_may_follow_a_reduction(hardware):
    words = np.arange(12, dtype=np.uint32).reshape(3, 4)
    function = tenfold.fuse(lambda a: (a + a, a * tenfold.sum(a, 1, keepdims=True)))
    got = hardware.get(function(hardware.put(as_field(words, "mersenne31"))))
    np.testing.assert_array_equal(got, [2 * words, words * words.sum(1, keepdims=True)])


def test_typed_results_keep_their_field():
    words = np.full((3, 2, 4), PRIME - 1, np.uint32)
    x = as_field(words, "koalabear4", typed=True)
    chunked = tenfold.Accumulator("sum", 0).update(x[:1]).update(x[1:]).result()
    for part in (tenfold.sum(x, 0), tenfold.cumulative_sum(x, 0)[-1], chunked):
        assert (part.field, part.shape) == ("koalabear4", (2,))
        assert tenfold.sum(part).words.tolist() == [PRIME - 6] * 4
    assert x[..., 1].words.shape == (3, 4) and x[2, 1].shape == ()
    assert tenfold.map_reduce(lambda a: a == a, x) == 6
    assert type(tenfold.sum(as_field(words, "koalabear4"), 0)) is np.ndarray


def test_refusals():
    words = np.ones((3, 4), np.uint32)
    for op in ("max", "mean", "argmin", "var"):
        pytest.raises(TypeError, getattr(tenfold, op), as_field(words, "koalabear")).match(
            "no meaning in koalabear"
        )
    pytest.raises(
        TypeError, tenfold.vecdot, as_field(words, "koalabear"), as_field(words, "babybear")
    ).match("cannot combine")
    pytest.raises(TypeError, as_field, words, "goldilocks").match("64-bit")
    pytest.raises(ValueError, as_field, words, "cm31").match("last axis of 2")
    pytest.raises(ValueError, as_field, words, "bn254").match("bn254")
