"""Timing, and the ceilings that times are compared with."""

import ctypes
import functools
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

import tenfold

Function = Callable[[Any], Any]
ROUNDS = 3


def _elapsed(function: Function, inputs: Sequence[Any], calls: int, device: str) -> float:
    start = time.perf_counter()
    for i in range(calls):
        result = function(inputs[i % 2])
    if hasattr(result, "block_until_ready"):
        result.block_until_ready()
    elif device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def seconds(
    function: Function,
    inputs: Sequence[Any],
    device: str,
    budget: float = 0.02,
    compiles: bool = True,
) -> float:
    """The median time of a call, in a queue of calls that alternate between two inputs.

    On a GPU it is the difference between a long queue and a short one, which leaves out the
    first launch and the final wait, and treats every library's stream alike. `budget` is about
    the long queue's seconds; it must dwarf the jitter of the final wait, up to 0.5 ms for JAX.
    A call that takes over a second, and never `compiles` anything, is timed without a warm-up.
    """
    if device == "cpu":
        time.sleep(0.05)  # The threads of the library before may still be spinning.
    first = _elapsed(function, inputs, 1, device)
    if first > 1 and not compiles:
        return first
    once = _elapsed(function, inputs[::-1], 1, device)
    calls = 2 * max(1, min(500, round(budget / once / 2)))
    if once > 0.2:
        return once
    if device == "cpu":
        return statistics.median(
            _elapsed(function, inputs, calls, device) / calls for _ in range(3)
        )
    return statistics.median(
        (_elapsed(function, inputs, calls + 2, device) - _elapsed(function, inputs, 2, device))
        / calls
        for _ in range(ROUNDS)
    )


def lone_seconds(function: Function, inputs: Sequence[Any]) -> float:
    """The median time of one call on a GPU, between events, with none of its data in the cache.

    Reading other memory leaves no dirty lines behind, and lasts until the call is in the queue.
    """
    other = torch.empty(512 << 20, dtype=torch.uint8, device="cuda")
    flush = _streamer("cuda", other.numel(), 0, 0)
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(21)]
    function(inputs[0])
    for i, (start, end) in enumerate(events):
        flush(other)
        start.record()
        function(inputs[i % 2])
        end.record()
    torch.cuda.synchronize()
    return float(statistics.median(start.elapsed_time(end) for start, end in events)) / 1000


def graph_seconds(function: Function, inputs: Sequence[Any]) -> float:
    """The time of a call inside a replayed CUDA graph."""
    calls, graph = 50, torch.cuda.CUDAGraph()
    function(inputs[0])
    # A stricter capture fails if another library frees memory meanwhile.
    with torch.cuda.graph(graph, capture_error_mode="relaxed"):
        for i in range(calls):
            function(inputs[i % 2])
    return seconds(lambda _: graph.replay(), inputs, "cuda") / calls


@functools.cache
def native(device: str) -> ctypes.CDLL:
    """The streaming kernels and CUB, which `make bench` compiles."""
    return ctypes.CDLL(str(Path(__file__).parents[1] / f"build/bench/native-{device}.so"))


def pointer(tensor: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(tensor.data_ptr())


def stream() -> ctypes.c_void_p:
    return ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)


def _repeated(make: Callable[[int], Any], count: int, device: str) -> Any:
    """A CPU draws slowly, so it repeats 4 million values."""
    data = make(count if device == "cuda" else min(count, 4_194_301))
    return data if len(data) == count else data.repeat(-(-count // len(data)))[:count]


def random_data(dtype: Any, count: int, device: str) -> Any:
    """Normal floats, or integers of eight bits."""

    def make(size: int) -> Any:
        if dtype.is_floating_point or dtype.is_complex:
            wide = dtype if dtype.itemsize > 1 else torch.float16
            return torch.randn(size, dtype=wide, device=device).to(dtype)
        low, high = {torch.bool: (0, 2), torch.int8: (-128, 128)}.get(dtype, (0, 256))
        return torch.randint(low, high, (size,), dtype=dtype, device=device)

    return _repeated(make, count, device)


def random_mask(share: float, count: int, device: str) -> Any:
    return _repeated(lambda size: torch.rand(size, device=device) < share, count, device)


def _streamer(device: str, read: int, written: int, variant: int) -> Function:
    out = torch.zeros(written + 64, dtype=torch.uint8, device=device)
    where = stream() if device == "cuda" else tenfold.get_num_threads()
    return lambda x: native(device).stream(
        pointer(x), ctypes.c_int64(read), pointer(out), ctypes.c_int64(written), variant, where
    )


@functools.cache
def _ceiling_inputs(size: int, device: str) -> list[Any]:
    return [random_data(torch.uint8, size, device) for _ in range(2)]


@functools.cache
def ceiling_seconds(read: int, written: int, device: str, alone: bool = False) -> float:
    """The fastest of several plain streaming kernels that move as many bytes."""
    inputs = _ceiling_inputs(1 << (read + 64).bit_length(), device)
    kernels = (_streamer(device, read, written, i) for i in range(native(device).variants()))
    return min(
        lone_seconds(kernel, inputs) if alone else seconds(kernel, inputs, device, 0.01)
        for kernel in kernels
    )
