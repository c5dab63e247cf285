"""Fields, fused maps, and data built to defeat exact mode's fast pass."""

from collections.abc import Iterator
from typing import Any

import torch
from cases import results
from timing import Function, ceiling_seconds, random_data, seconds

import tenfold

PRIME = 0x7F000001


def _words(shape: tuple[int, ...], device: str) -> Any:
    return torch.randint(0, PRIME, shape, dtype=torch.int32, device=device)


def _row(
    name: str, function: Function, inputs: list[Any], read: int, device: str
) -> dict[str, Any]:
    result = function(inputs[0])
    ceiling = ceiling_seconds(read, sum(part.nbytes for part in results(result)), device)
    return {
        "name": name,
        "group": "fused",
        "bytes": read,
        "ceiling": ceiling,
        "tenfold": seconds(function, inputs, device),
        "peers": {},
    }


def _field_sum(
    name: str, field: str, shape: tuple[int, ...], axis: int, device: str
) -> dict[str, Any]:
    inputs = [_words(shape, device) for _ in range(2)]

    def function(x: Any) -> Any:
        return tenfold.sum(tenfold.as_field(x, field), axis)

    if not torch.equal(function(inputs[0]).long(), inputs[0].sum(axis) % PRIME):
        raise RuntimeError(f"{name} is wrong")
    return _row(name, function, inputs, 4 * inputs[0].numel(), device)


def _field_dot(name: str, axis: int, device: str) -> dict[str, Any]:
    shape = (3277, 16384)  # With 20 bytes for each pair, 1 GiB.
    inputs = [(_words(shape, device), _words((*shape, 4), device)) for _ in range(2)]

    def function(x: Any) -> Any:
        return tenfold.vecdot(
            tenfold.as_field(x[0], "koalabear"), tenfold.as_field(x[1], "koalabear4"), axis
        )

    base, extension = inputs[0]
    want = (
        (base.long()[..., None] * extension % PRIME).sum(axis)
        % PRIME
        * pow(2**32, -1, PRIME)
        % PRIME
    )
    if not torch.equal(function(inputs[0]).long(), want):
        raise RuntimeError(f"{name} is wrong")
    return _row(name, function, inputs, 20 * base.numel(), device)


def _sumcheck(folds: bool, device: str) -> dict[str, Any]:
    """A round of examples/sumcheck.py, which verifies these programs, on tables of 2^24."""
    count = 8 if folds else 4
    inputs = [
        [tenfold.as_field(x, "koalabear4") for x in _words((count, 2**25 // count, 4), device)]
        for _ in range(2)
    ]
    r = tenfold.as_field(_words((4,), "cpu").numpy(), "koalabear4")

    @tenfold.fuse
    def one_round(r: Any, *x: Any) -> tuple[Any, ...]:
        stored = [x[i] + r * (x[i + 2] - x[i]) for i in (0, 1, 4, 5)] if folds else []
        f0, f1, g0, g1 = stored or x
        terms = f0 * g0, f1 * g1, (f1 - f0) * (g1 - g0)
        return *(tenfold.sum(term, keepdims=True) for term in terms), *stored

    name = f"sumcheck, {'second' if folds else 'first'} round"
    return _row(name, lambda x: one_round(r, *x), inputs, 2**29, device)


def _squared_error(device: str, with_peer: bool) -> dict[str, Any]:
    inputs = [torch.randn(2, 2**27, device=device).unbind() for _ in range(2)]

    def function(x: Any) -> Any:
        return tenfold.map_reduce(lambda a, b: (a - b) ** 2, *x)

    torch.testing.assert_close(
        function(inputs[0]), (inputs[0][0] - inputs[0][1]).square().sum(dtype=torch.float64).float()
    )
    row = _row("sum((a - b) ** 2)", function, inputs, 2**30, device)
    if with_peer:
        row["peers"]["torch.compile"] = seconds(
            torch.compile(lambda x: ((x[0] - x[1]) ** 2).sum(), dynamic=False), inputs, device
        )
    return row


def _hostile(name: str, dtype: Any, axis: int | None, device: str) -> dict[str, Any]:
    """Terms over 80 binades that cancel along every axis, so no interval decides the zero."""
    quarter = torch.randn(8192, 2**15 // dtype.itemsize // 2, dtype=dtype, device=device)
    quarter *= torch.randint(-40, 40, quarter.shape, device=device).to(dtype).exp2()
    half = torch.cat([quarter, -quarter.roll(1, 1)], 1)
    inputs = [torch.cat([half, -half.roll(shift, 0)]) for shift in (1, 2)]
    if tenfold.sum(inputs[0], axis, mode="exact").count_nonzero():
        raise RuntimeError(f"{name} is wrong")
    row = _row(name, lambda x: tenfold.sum(x, axis), inputs, inputs[0].nbytes, device)
    return row | {
        "group": "hostile",
        "exact": seconds(lambda x: tenfold.sum(x, axis, mode="exact"), inputs, device),
    }


def _with_nan(dtype: str, op: str, skip_nan: bool, device: str) -> dict[str, Any]:
    """Every row has one."""
    inputs = [random_data(getattr(torch, dtype), 2**26, device).view(-1, 4096) for _ in range(2)]
    for x in inputs:
        x[:, ::101] = torch.nan

    def call(mode: str) -> Function:
        return lambda x: getattr(tenfold, op)(x, 1, skip_nan=skip_nan, mode=mode)

    torch.testing.assert_close(
        call("exact")(inputs[0]),
        getattr(torch, "nan" * skip_nan + op)(inputs[0].double(), 1).to(inputs[0].dtype),
        equal_nan=True,
    )
    name = f"{op} {dtype} {'skipping' if skip_nan else 'with'} NaN"
    row = _row(name, call("deterministic"), inputs, inputs[0].nbytes, device)
    return row | {"group": "hostile", "exact": seconds(call("exact"), inputs, device)}


def measure(device: str, with_peer: bool) -> Iterator[dict[str, Any]]:
    for shape in [(100, 10), (100, 100), (100, 65536), (16384, 16384)]:
        yield _field_sum(f"koalabear {list(shape)}", "koalabear", shape, 1, device)
    yield _field_sum("koalabear4 [128, 65536]", "koalabear4", (128, 65536, 4), 1, device)
    yield _field_sum("koalabear4 rows", "koalabear4", (4096, 16384, 4), 1, device)
    yield _field_sum("koalabear4 columns", "koalabear4", (4096, 16384, 4), 0, device)
    yield _field_dot("base x koalabear4 rows", 1, device)
    yield _field_dot("base x koalabear4 columns", 0, device)
    yield _sumcheck(False, device)
    yield _sumcheck(True, device)
    yield _squared_error(device, with_peer)
    for name in ("float32", "float64"):
        for layout, axis in (("whole", None), ("rows", 1), ("columns", 0)):
            yield _hostile(f"cancelling {name} {layout}", getattr(torch, name), axis, device)
        for op, skip_nan in (("sum", False), ("sum", True), ("mean", True)):
            yield _with_nan(name, op, skip_nan, device)
