"""Taking over a PyTorch model's reductions, and the averaging of its gradients."""

from typing import Any, Self

import torch

from tenfold import _takeover
from tenfold._exchange import Exchange
from tenfold._names import is_exact
from tenfold._request import Request
from tenfold._shards import Shard
from tenfold._takeover import Use
from tenfold._traced_mode import TracedMode
from tenfold._wires import wire_of

__all__ = ["Use", "enabled", "exact_all_reduce_hook"]


class enabled(TracedMode):
    """A context in which tenfold runs PyTorch's reductions, forward and backward.

    It reaches the thread that enters it, and autograd's threads while they work for that one.

    Args:
        mode: With "exact", sums, means, variances and the 1- and 2-norm are correctly rounded.
        matmul: Also takes matrix products, which makes them batch-invariant and very slow.

    Example:
        >>> with tenfold.torch.enabled("exact"):
        ...     torch.tensor([1e30, 1, -1e30]).sum()
        tensor(1.)
    """

    def __init__(self, mode: str = "deterministic", *, matmul: bool = False) -> None:
        super().__init__()
        is_exact(mode)
        self._mode = mode
        self._scope = _takeover.Scope(mode, bool(matmul))

    def __enter__(self) -> Self:
        if torch.compiler.is_dynamo_compiling():
            super().__enter__()
        else:
            _takeover.enter(self._scope)
        return self

    def __exit__(self, *exception: Any) -> None:
        if torch.compiler.is_dynamo_compiling():
            super().__exit__(*exception)
        else:
            _takeover.leave(self._scope)

    def report(self) -> list[Use]:
        """The reductions that were taken and left so far, those with the most bytes first."""
        return self._scope.report()


def exact_all_reduce_hook(
    group: Any, bucket: torch.distributed.GradBucket
) -> torch.futures.Future[torch.Tensor]:
    """A DistributedDataParallel communication hook that gives the correctly rounded mean.

    Register it with `model.register_comm_hook(group, exact_all_reduce_hook)`, where a `group` of
    None is the world. No order of the ranks, ring or tree changes a bit of the result.
    """
    gradients = bucket.buffer()
    wire = wire_of(group, gradients)
    shard = Shard(wire, Request("mean", (gradients[None],), 0, mode="exact"))
    # Every rank has the same buckets, so none need tell the others about its own.
    mean = Exchange(wire, shard, [shard.report] * wire.size).run(keepdims=False)
    future = torch.futures.Future(devices=[mean.device] if mean.is_cuda else None)
    future.set_result(mean)
    return future
