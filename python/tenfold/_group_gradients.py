"""Reductions by segment and by key, as PyTorch's autograd sees them."""

from typing import Any

import torch
from torch import Tensor

from tenfold._call import call
from tenfold._group_rules import Rule
from tenfold._libraries import Torch
from tenfold._operator import XP
from tenfold._request import Request, integer, sorted_axes


class _Reduce(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, x: Tensor, indices: Tensor, request: Request) -> Any:
        context.request = request
        context.save_for_backward(x, indices)
        context.save_for_forward(x, indices)
        result = call(request._replace(inputs=(x.detach(), indices)))
        context.dtype = result.dtype
        return result

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _rule(context).pull(grad), None, None

    @staticmethod
    def jvp(context: Any, tangent: Tensor, *_: Any) -> Any:
        return _rule(context).push(tangent).to(context.dtype)


def _rule(context: Any) -> Rule:
    return Rule(XP, context.request._replace(inputs=context.saved_tensors), reduce)


def reduce(request: Request) -> Any:
    x, indices = request.inputs
    if not Torch.is_differentiated(x):
        return call(request)
    (axis,) = sorted_axes(integer("axis", request.axis), x.ndim)
    where = None if request.mask is None else torch.as_tensor(request.mask, device=x.device)
    request = request._replace(inputs=(), axis=axis, where=where)
    return _Reduce.apply(x, torch.as_tensor(indices), request)
