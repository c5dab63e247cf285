"""Arrays of NumPy, PyTorch, CuPy and JAX: results, streams, graphs and very large tensors."""

import gc
import os
import threading
import tracemalloc

import numpy as np
import pytest
import torch
from devices import FAMILIES, forced
from reference import random_view, same_bits

import tenfold

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
PLACES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
X = np.arange(24.0).reshape(4, 6)


def test_numpy_storage_of_every_kind(tmp_path):
    np.save(tmp_path / "x.npy", X)
    packed = np.zeros(X.shape, [("tag", "u1"), ("value", "f8")])
    packed["value"] = X
    for x in (
        np.load(tmp_path / "x.npy", mmap_mode="r"),
        np.asfortranarray(X),
        X.astype(">f8"),
        packed["value"],
        X.tolist(),
    ):
        np.testing.assert_array_equal(tenfold.sum(x, 1), X.sum(1), strict=True)
    assert tenfold.sum(3) == 3
    pytest.raises(TypeError, tenfold.sum, np.ma.masked_less(X, 5)).match("masked")
    pytest.raises(ValueError, tenfold.sum, X, 1, out=np.zeros(4, ">f8")).match("byte-swapped")


def unaligned(x):
    """A view with the strides of `x`, one byte off."""
    low, high = np.lib.array_utils.byte_bounds(x)
    memory = np.zeros(high - low + 1, np.uint8)
    view = np.ndarray(x.shape, x.dtype, memory, x.ctypes.data - low + 1, x.strides)
    view[...] = x
    return view


def test_unaligned_and_swapped_views_give_the_bits_of_plain_ones():
    rng = np.random.default_rng(1)
    for _ in range(200):
        x, axes = random_view(rng, "float32")
        swapped = unaligned(x).view(">f4")
        swapped[...] = x
        for copy in (unaligned(x), swapped):
            assert same_bits(tenfold.sum(copy, axes), tenfold.sum(x, axes)), (x.shape, x.strides)


def test_converting_a_view_takes_no_more_memory_than_it_spans():
    row = np.arange(1000, dtype=">f8")
    tracemalloc.start()
    assert tenfold.max(np.broadcast_to(row, (20_000, 1000))) == 999
    assert tenfold.max(np.lib.stride_tricks.sliding_window_view(row, 500)) == 999
    assert tracemalloc.get_traced_memory()[1] < 200_000
    tracemalloc.stop()


def test_nothing_the_size_of_the_input_is_allocated():
    x = np.ones(10**7, bool)
    tracemalloc.start()
    assert tenfold.sum(x) == x.size
    assert tracemalloc.get_traced_memory()[1] < 10_000
    tracemalloc.stop()


@pytest.mark.parametrize("place", PLACES)
def test_torch(place):
    x = torch.tensor(X, device=place)
    for dtype in (torch.bfloat16, torch.float32, torch.int32):
        got = tenfold.sum(x.to(dtype).T, 0)
        torch.testing.assert_close(got, x.to(dtype).sum(1), rtol=0, atol=0)
    z = torch.complex(x, 2 * x)
    assert tenfold.sum(z.conj()) == z.sum().conj()
    assert tenfold.max(z.conj().imag) == 0
    assert tenfold.sum(x, where=x > 20, dtype=torch.float32).item() == 66
    assert tenfold.sum(x[:0], 0).tolist() == [0] * 6
    out = torch.empty(4, device=place)
    assert tenfold.mean(x, 1, out=out) is out and out.tolist() == X.mean(1).tolist()
    with torch.inference_mode():
        assert tenfold.sum(x, out=x.new_empty(())) == 276
    words = torch.full((3, 4), 0x7F000000, dtype=torch.int32, device=place)
    assert tenfold.sum(tenfold.as_field(words, "koalabear4")).tolist() == [0x7F000001 - 3] * 4
    assert tenfold.Accumulator("max", 0).update(x).result().device == x.device
    pytest.raises(TypeError, tenfold.sum, x.to_sparse()).match("sparse")


@pytest.mark.parametrize("place", PLACES)
def test_jax(place):
    import jax

    x = jax.device_put(X.astype(np.float32), jax.devices(place)[0])
    for op in ("sum", "argmax"):
        got, want = getattr(tenfold, op)(x, 1), getattr(jax.numpy, op)(x, 1)
        assert (got.dtype, got.device, got.tolist()) == (want.dtype, want.device, want.tolist())
    assert tenfold.sum(x.astype("bfloat16")).item() == 276
    out = jax.numpy.zeros((), device=x.device)
    pytest.raises(TypeError, tenfold.sum, x, out=out).match("immutable")
    assert out == 0


def test_autograd_sees_a_write_from_any_library():
    weight, out = torch.ones(4, requires_grad=True), torch.ones(4)
    for x in (X, torch.tensor(X)):
        loss = (weight * out).sum()
        tenfold.sum(x, 1, out=out)
        pytest.raises(RuntimeError, loss.backward).match("modified by an inplace operation")


def test_parameters_are_plain_only_while_no_gradient_is_recorded():
    x, weight = torch.tensor([[3.0, 4.0]]), torch.nn.Parameter(torch.tensor([1.0, 2.0]))
    assert not tenfold._core.lends_plainly(weight)
    assert tenfold.rms_norm(x, weight).requires_grad
    with torch.no_grad():
        assert tenfold._core.lends_plainly(weight)
        result, total = tenfold.rms_norm(x, weight, eps=0), tenfold.sum(weight)
    assert type(total) is torch.Tensor and total == 3 and not result.requires_grad
    torch.testing.assert_close(result, x * weight.detach() / 12.5**0.5)


def test_tensors_without_plain_storage_are_refused():
    from torch.distributed.tensor import DeviceMesh, Shard, distribute_tensor

    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        sharded = distribute_tensor(torch.tensor(X), DeviceMesh("cpu", [0]), [Shard(0)])
        nested = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged)
        for x in (sharded, sharded[:, 1:], nested, torch.empty(3, device="meta")):
            pytest.raises(TypeError, tenfold.sum, x).match("expected")
            pytest.raises(TypeError, tenfold.vecdot, torch.ones(1), x).match("expected")
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.gpu
def test_a_reversed_cupy_view():
    x = CuPy().cp.asarray(X)
    assert tenfold.sum(x[::-1, ::-2], 1).tolist() == X[::-1, ::-2].sum(1).tolist()


class Torch:
    ones = staticmethod(lambda n: torch.ones(n, device="cuda"))
    stream = staticmethod(lambda: torch.cuda.stream(torch.cuda.Stream()))
    wait = staticmethod(lambda: torch.cuda.synchronize())

    @staticmethod
    def capture(function):
        graph = torch.cuda.CUDAGraph()
        # Not "global", where the background threads of other libraries can end the capture.
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            result = function()
        return graph.replay, result


class CuPy:
    def __init__(self):
        self.cp = pytest.importorskip("cupy")
        self.wait = self.cp.cuda.runtime.deviceSynchronize

    def ones(self, n):
        return self.cp.ones(n, "float32")

    def stream(self):
        return self.cp.cuda.Stream(non_blocking=True)

    def capture(self, function):
        with self.stream() as stream:
            stream.begin_capture()
            result = function()
            graph = stream.end_capture()
        return lambda: graph.launch(self.cp.cuda.get_current_stream()), result


@pytest.mark.gpu
@pytest.mark.parametrize("library", [Torch, CuPy])
def test_work_is_ordered_on_a_side_stream(library):
    xp = library()
    x, slow = xp.ones(2**20), xp.ones(2**28)
    tenfold.sum(x)
    xp.wait()
    with xp.stream():
        for _ in range(20):
            slow *= 1
        x *= 3
        total = tenfold.sum(x)
        assert type(total) is type(x) and total.item() == 3 * 2**20


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["deterministic", "exact"])
@pytest.mark.parametrize("library", [Torch, CuPy])
def test_graphs_captured_on_the_first_call_replay_together(library, mode):
    xp = library()
    inputs = [xp.ones(2**22 + 5) for _ in range(2)]
    gc.collect()  # Another library's graph or array, if freed during a capture, would end it.
    xp.wait()
    graphs = [xp.capture(lambda x=x: tenfold.sum(x, where=x > 0, mode=mode)) for x in inputs]
    for value in (1, 2, 3):
        inputs[0][:], inputs[1][:] = value, 4 - value
        xp.wait()
        for replay, _ in graphs:
            with xp.stream():
                for _ in range(10):
                    replay()
        xp.wait()
        assert [total.item() for _, total in graphs] == [
            value * (2**22 + 5),
            (4 - value) * (2**22 + 5),
        ]


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(300, 768), (200, 50257), (1, 2**20)], ids=str)
def test_a_captured_softmax_follows_its_input(shape):
    x = torch.zeros(shape, device="cuda")
    gc.collect()
    replay, y = Torch.capture(lambda: tenfold.softmax(x))
    for seed in range(3):
        x.normal_(generator=torch.Generator("cuda").manual_seed(seed))
        replay()
        torch.testing.assert_close(y, x.double().softmax(-1).float(), rtol=1e-5, atol=0)


@pytest.mark.gpu
def test_freeing_an_accumulator_does_not_end_a_capture():
    x = torch.ones(2**22, device="cuda")
    held = [tenfold.Accumulator("sum").update(x)]
    gc.collect()
    replay, total = Torch.capture(lambda: (held.clear(), tenfold.sum(x))[1])
    replay()
    assert total.item() == 2**22


@pytest.mark.gpu
def test_an_accumulator_refuses_a_capture_and_leaves_it_whole():
    x = torch.ones(2**22, device="cuda")
    total = tenfold.Accumulator("sum").update(x)
    gc.collect()
    replay, (_, other) = Torch.capture(
        lambda: (pytest.raises(ValueError, total.update, x).match("captured"), tenfold.sum(x))
    )
    replay()
    assert total.result().item() == other.item() == 2**22


@pytest.mark.parametrize("place", PLACES)
def test_sixteen_threads_share_plans_and_an_output(place):
    total, wrong = torch.zeros(1, dtype=torch.float64, device=place), []
    inputs = [
        torch.full((2**22 if place == "cuda" else 2**19,), float(value), device=place)
        for value in (1, 3)
    ]
    inputs[1][0].item()

    def work():
        with torch.cuda.stream(torch.cuda.Stream() if place == "cuda" else None):
            sums = [tenfold.sum(inputs[i % 2]) for i in range(100)]
            tenfold.sum_into(inputs[0], total)
            wrong.extend(
                i for i, y in enumerate(sums) if y.item() != inputs[0].numel() * (1 + 2 * (i % 2))
            )

    threads = [threading.Thread(target=work) for _ in range(16)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong and total.item() == 16 * inputs[0].numel()


@pytest.mark.gpu
def test_over_2_to_the_32_elements_in_each_family():
    x = torch.ones(2**32 + 2**20, dtype=torch.uint8, device="cuda")
    x[-3] = 2
    assert tenfold.argmax(x).item() == x.numel() - 3
    for family in FAMILIES:
        with forced(family):
            assert tenfold.sum(x).item() == x.numel() + 1
            for shape, axis in [((-1, 64), 1), ((2**12 + 1, -1), 0)]:
                best = tenfold.max(x.view(shape), axis)
                assert best.sum().item() == best.numel() + 1 and best[-3:].max().item() == 2
    pairs = tenfold.max(x.view(-1, 2), 1)  # Over 2^31 outputs.
    assert pairs[-3:].tolist() == [1, 2, 1] and pairs.min().item() == 1
    halves = torch.ones(2, 2**30, dtype=torch.float16, device="cuda")
    halves[1] = -1
    assert tenfold.sum(halves).item() == 0
