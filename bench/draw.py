"""Cases drawn at random, from every operation, type, layout and option."""

import math
import random
from collections.abc import Iterator

import torch
from cases import Case

# A name's repeats in these lists are its weight. Changing a list changes what every seed draws.
EXTENTS = [2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 31, 32, 49, 64, 80, 100, 128, 197, 224, 255, 256, 365]
EXTENTS += [512, 768, 1000, 1001, 1440, 4096, 5120, 11008, 50257]
FLOATS = ["float32"] * 4 + ["bfloat16"] * 3 + ["float16"] + ["float64"] * 2
REALS = [*FLOATS, "int8", "uint8", "int16", "int32", "int64", "float8_e4m3fn"]
TYPES = {
    "sum": [*REALS, "complex64", "complex128", "bool"],
    "mean": [*REALS, "complex64", "complex128"],
    "prod": [*FLOATS, "int32", "complex64"],
    **dict.fromkeys(("min", "max", "minmax", "argmax", "max_with_index"), REALS),
    "any": ["bool"] * 3 + ["float32"],
    "count_nonzero": ["bool", "int32", "float32", "bfloat16"],
    "var": [*FLOATS, "uint8", "complex64"],
    "std": FLOATS,
    "var_mean": FLOATS,
    "vector_norm": [*FLOATS, "complex64"],
    "logsumexp": FLOATS,
    "vecdot": [*FLOATS, "int8", "complex64"],
}
OPS = [*TYPES, *["sum"] * 4, *["mean"] * 2, "max", "vector_norm"]
VIEWS = ["contiguous"] * 4 + ["permuted", "cropped"]
ORDERS = [2, 2, 2, 1, math.inf, 3]
#: PyTorch takes one axis only for these.
ONE_AXIS = ("argmax", "max_with_index", "prod", "vecdot")

Axis = tuple[int, int]  # An extent and its stride.


def _row_major(rng: random.Random, elements: int) -> list[Axis]:
    """Up to four common extents, and one of 8 or more that brings the size to `elements`."""
    shape = [elements]
    while 8 * math.prod(shape) > elements:
        shape = [rng.choice(EXTENTS) for _ in range(rng.choice([1, 1, 1, 2, 2, 3, 4]))]
    place = rng.choice([0, 0, rng.randint(0, len(shape))])
    shape.insert(place, elements // math.prod(shape))
    return [(extent, math.prod(shape[i + 1 :])) for i, extent in enumerate(shape)]


def _option(rng: random.Random, op: str, dtype: str) -> str:
    options = ["none"] * 7 + ["where", "where_broadcast"]
    if dtype in FLOATS:
        options += ["skip_nan"]
        if op in ("sum", "mean", "vecdot"):
            options += ["exact"] * 3
    return rng.choice(options)


def draw(seed: int, count: int, mib: float) -> Iterator[Case]:
    """Each case's input holds about `mib` MiB."""
    rng = random.Random(seed)
    for number in range(count):
        op = rng.choice(OPS)
        dtype = rng.choice(TYPES[op])
        layout = _row_major(rng, int(mib * 2**20) // getattr(torch, dtype).itemsize)
        rank, view, offset = len(layout), rng.choice(VIEWS), 0
        if view == "permuted":
            layout = rng.sample(layout, rank)
        elif view == "cropped":  # Long axes lose their first and last element.
            offset = sum(stride for extent, stride in layout if extent >= 128)
            layout = [(extent - 2 * (extent >= 128), stride) for extent, stride in layout]
        reduced = 1 if op in ONE_AXIS or rng.random() < 0.6 else rng.randint(1, rank - 1)
        axes = tuple(sorted(rng.sample(range(rank), reduced)))
        shape, strides = zip(*layout, strict=True)
        option = _option(rng, op, dtype)
        order = rng.choice(ORDERS) if op == "vector_norm" else 2
        name = f"{number:03}_{op}_{dtype}"
        yield Case(name, "drawn", op, dtype, shape, strides, offset, axes, option, order)
