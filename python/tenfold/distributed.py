"""Reductions over data that is sharded across the ranks of MPI or torch.distributed."""

from typing import Any, Unpack

from tenfold._exchange import Exchange
from tenfold._forms import operands_of, request_of
from tenfold._request import Axis
from tenfold._shards import Shard
from tenfold._typing import ArrayLike, ShardKeywords
from tenfold._wires import wire_of

__all__ = ["reduce"]


def reduce(
    shard: ArrayLike,
    op: str = "sum",
    axis: Axis = 0,
    *,
    group: Any = None,
    mode: str = "deterministic",
    keepdims: bool = False,
    where: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    **keywords: Unpack[ShardKeywords],
) -> Any:
    """Reduces the ranks' shards, joined in rank order along the first reduced axis.

    Every rank calls it and gets the result; a shard may have any length, 0 included. `group` is an
    mpi4py communicator or a torch.distributed group, by default PyTorch's world. `where` and
    `weights` broadcast to this rank's shard. If one rank's arguments are refused, or ranks
    disagree, all raise the error. The other keywords are those of `Accumulator`.

    Example:
        >>> from mpi4py import MPI
        >>> tenfold.distributed.reduce(np.ones((2, 3)), mode="exact", group=MPI.COMM_SELF)
        array([2., 2., 2.])
    """
    inputs = operands_of(shard, op)
    wire = wire_of(group, inputs[0])
    report: Any
    try:
        if "out" in keywords:
            raise TypeError("unexpected keyword argument 'out'")
        extents = keywords.pop("extents", None)
        given = {**keywords, "axis": axis, "mode": mode, "where": where, "weights": weights}
        own = Shard(wire, request_of(op, inputs, None, given), extents)
        report = own.report
    except Exception as error:  # The other ranks are about to wait for ours.
        report = error
    reports = wire.gather_objects(report)

    # Every rank now decides from the same reports, so all raise or none does.
    for rank, report in enumerate(reports):
        if isinstance(report, Exception):
            raise type(report)(f"on rank {rank}: {report}")
    for rank, report in enumerate(reports):
        for name, expected in reports[0].facts.items():
            if report.facts[name] != expected:
                raise ValueError(
                    f"rank {rank} has {report.facts[name]!r} as its {name}; "
                    f"expected rank 0's {expected!r}"
                )
    return Exchange(wire, own, reports).run(bool(keepdims))
