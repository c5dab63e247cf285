"""One rank of a job that test_clusters.py starts."""

import functools
import os
import sys
import weakref
from unittest import mock

import numpy as np
import pytest
from reference import check, draw, parts, same_bits

import tenfold
from tenfold import _exchange, _wires


class Job:
    def __init__(self, rank, size, group, put=np.asarray, get=np.asarray):
        self.rank, self.size, self.group, self.put, self.get = rank, size, group, put, get

    def cuts(self, length):
        """Short shards send rows, and long ones states. One is empty."""
        places = [1, 1, length * 2 // 3, *range(length * 2 // 3 + 1, length)]
        return [min(place, length) for place in (places + [length] * self.size)[: self.size - 1]]

    def reduce(self, x, op, axis=0, cuts=None, **keywords):
        """Takes the whole data, and whole arrays as keywords."""
        first = min(np.atleast_1d(axis))

        def own(whole):
            if isinstance(whole, tuple):
                return tuple(map(own, whole))
            if not isinstance(whole, np.ndarray):
                return whole
            places = self.cuts(whole.shape[first]) if cuts is None else cuts
            return self.put(np.split(whole, places, first)[self.rank])

        keywords = {name: own(value) for name, value in keywords.items()}
        result = tenfold.distributed.reduce(own(x), op, axis, group=self.group, **keywords)
        return tuple(map(self.get, result)) if isinstance(result, tuple) else self.get(result)


def exact_results_are_the_single_process_s(job):
    rng = np.random.default_rng(1)
    for rows, dtype in [(job.size, "float32"), (9, "float64"), (500, "float32")]:
        x = (draw(rng, (rows, 13), dtype) * np.logspace(-9, 9, rows)[:, None]).astype(dtype)
        cuts = list(range(1, rows)) if rows == job.size else None
        for data, op, keywords in [
            (x, "sum", {"initial": 0.1}),
            (x, "mean", {"where": x > 0}),
            (x, "mean", {"weights": rng.random((rows, 1)), "keepdims": True}),
            (x, "var_mean", {"ddof": 1}),
            (x, "vector_norm", {"dtype": "float16"}),
            ((x, x[::-1].copy()), "vecdot", {}),
            (x[:, :2], "std", {}),
            (x[:, :0], "sum", {}),
        ]:
            want = tenfold.reduce(data, op, 0, mode="exact", **keywords)
            got = job.reduce(data, op, 0, cuts, mode="exact", **keywords)
            assert same_bits(got, want), (rows, op)
            assert parts(got)[0].shape == parts(want)[0].shape


def rows_merge_as_their_states_would(job):
    x = draw(np.random.default_rng(2), (job.size, 300), "float32")
    for op in ("sum", "var_mean", "logsumexp"):
        total = tenfold.Accumulator(op, 0)
        for row in x:
            total.merge(tenfold.Accumulator(op, 0).update(job.put(row[None])))
        want = tuple(map(job.get, parts(total.result())))
        assert same_bits(parts(job.reduce(x, op, 0, list(range(1, job.size)))), want)


def any_axes_and_operation(job):
    rng = np.random.default_rng(3)
    for shape, axes in [((500, 6), (0,)), ((5, 3, 7, 2), (1, 3)), ((4,), (0,))]:
        x = draw(rng, shape, "float32")
        for op in ("argmax", "var", "min", "min_with_index", "any"):
            check(job.reduce(x, op, axes), op, x, axes)
    # Each row has a number of its own, which the whole's extents space out.
    assert job.reduce(np.arange(12.0).reshape(6, 2), "argmax", (0, 1), extents=(6, 5)) == 26
    words = rng.integers(0, 2**30, (20, 7, 4), np.int32)
    own = job.put(np.array_split(words, job.size)[job.rank])
    got = tenfold.distributed.reduce(tenfold.as_field(own, "koalabear4"), group=job.group)
    assert same_bits(job.get(got), tenfold.sum(tenfold.as_field(words, "koalabear4"), 0))


def several_rounds(job):
    """Messages of any size go this way, since a round is never longer than its limit."""
    with mock.patch.object(_exchange, "ROUND_BYTES", 200 * job.size):
        exact_results_are_the_single_process_s(job)
        x = draw(np.random.default_rng(4), (40, 101), "float32")
        check(job.reduce(x, "max_with_index"), "max_with_index", x, (0,))


def a_rank_receives_two_rows_at_most(job):
    row = job.put(np.ones((1, 100_000), np.float32))
    kind, received = type(_wires.wire_of(job.group, row)), []

    def counted(method, place):
        def run(self, *arguments):
            received.append(len(arguments[place]))
            method(self, *arguments)

        return run

    with (
        mock.patch.object(kind, "all_to_all", counted(kind.all_to_all, 2)),
        mock.patch.object(kind, "all_gather", counted(kind.all_gather, 1)),
    ):
        total = tenfold.distributed.reduce(row, group=job.group, mode="exact")
    assert (job.get(total) == job.size).all()
    assert 1.99 <= sum(received) / row.nbytes <= 2.01


def all_raise_or_none_does(job):
    x, last = job.put(np.ones((3, 6), np.float32)), job.rank == job.size - 1
    reduce = functools.partial(tenfold.distributed.reduce, group=job.group)
    pytest.raises(ValueError, reduce, x, "median" if last else "sum").match(f"rank {job.size - 1}")
    pytest.raises(ValueError, reduce, x, where=x[:2] > 0 if last else None).match("where has")
    pytest.raises(ValueError, reduce, x[:0, :1], "min").match("no element")
    pytest.raises(ValueError, reduce, x[:0, :1], "argmin").match("no element")
    for own, keywords, message in [
        (x[:, :5], {}, "kept shape"),
        (job.put(np.ones((3, 6))), {}, "types"),
        (x, {"op": "std"}, "operation"),
        (x, {"ddof": 1}, "correction"),
        (x, {"weights": x}, "types"),
    ][: 5 if job.size > 1 else 0]:
        given = {"op": "var"} | (keywords if last else {})
        pytest.raises(ValueError, reduce, own if last else x, **given).match(message)
    # Only some ranks need have a mask.
    got = reduce(x, where=x < 0 if last else None, mode="exact")
    assert (job.get(got) == 3 * (job.size - 1)).all()


def work(job):
    exact_results_are_the_single_process_s(job)
    rows_merge_as_their_states_would(job)
    any_axes_and_operation(job)
    several_rounds(job)
    a_rank_receives_two_rows_at_most(job)
    all_raise_or_none_does(job)


def the_hook_gives_the_rounded_mean(job, torch):
    for dtype in (torch.float32, torch.bfloat16):
        gradients = job.put(draw(np.random.default_rng(5), (job.size, 3000), "float32")).to(dtype)
        model = torch.nn.Linear(3000, 1, bias=False).to(gradients.device, dtype)
        model = torch.nn.parallel.DistributedDataParallel(model)
        model.register_comm_hook(None, tenfold.torch.exact_all_reduce_hook)
        model(gradients[job.rank]).sum().backward()
        assert torch.equal(model.module.weight.grad[0], tenfold.mean(gradients, 0, mode="exact"))


if __name__ == "__main__":
    if sys.argv[1] == "mpi":
        from mpi4py import MPI

        world = MPI.COMM_WORLD
        work(Job(world.rank, world.size, world))
        if world.size > 1:
            bridge = world.Split(world.rank % 2).Create_intercomm(0, world, 1 - world.rank % 2)
            pytest.raises(ValueError, tenfold.distributed.reduce, np.ones(1), group=bridge).match(
                "group is an intercommunicator"
            )
    else:
        import torch

        # Parts of PyTorch that this and DDP load would keep a group that existed by then. Its
        # threads would outlive `destroy_process_group`, and could abort the interpreter's exit.
        import tenfold.torch

        backend, store, rank, size = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
        os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = "lo"
        torch.distributed.init_process_group(backend, f"file://{store}", rank=rank, world_size=size)
        device = "cuda" if backend == "nccl" else "cpu"
        job = Job(
            rank, size, None, lambda x: torch.tensor(x, device=device), lambda y: y.cpu().numpy()
        )
        work(job)
        the_hook_gives_the_rounded_mean(job, torch)
        if backend == "nccl":
            work(Job(rank, size, None))  # Data on the host crosses by way of the GPU.
        group = weakref.ref(torch.distributed.group.WORLD)
        torch.distributed.destroy_process_group()
        assert backend != "gloo" or group() is None
