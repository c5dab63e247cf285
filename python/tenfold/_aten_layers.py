"""The handlers of PyTorch's softmax and norms, and of their backward passes."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tenfold._aten import FLOATS, Handler, admit, require, run, wider, with_out
from tenfold._request import as_tuple, fused_fields, norm_fields


def _softmax(op: str, mode: str, x: Tensor, dim: int, half_to_float: bool) -> Any:
    admit(x, FLOATS)
    require(not half_to_float or (x.is_cuda and x.dtype == torch.float16), "it cannot be widened")
    return run(fused_fields(op, (x,), dim, torch.float32 if half_to_float else None, None, None))


def _softmax_backward(op: str, mode: str, grad: Tensor, y: Tensor, dim: int, dtype: Any) -> Any:
    admit(y, FLOATS)
    require(grad.dtype == y.dtype and y.dtype in (dtype, wider(dtype)), "its types differ")
    return run(fused_fields(op, (y, grad), dim, dtype, None, None))


def _check_parameters(x: Tensor, shape: Any, weight: Any, bias: Any) -> Any:
    """Returns the type that the parameters have, or would have. Only a CPU mixes types."""
    admit(x, FLOATS)
    dtype = None
    for each in (weight, bias):
        if each is not None:
            require(each.shape == tuple(shape), "a parameter has another shape")
            require(dtype in (None, each.dtype), "its parameters' types differ")
            dtype = each.dtype
    require(dtype in (None, x.dtype) or (x.is_cpu and dtype == wider(x.dtype)), "its types differ")
    return dtype or x.dtype


def _last_axes(x: Tensor, shape: list[int]) -> tuple[int, ...]:
    require(shape and x.shape[-len(shape) :] == tuple(shape), "it has not the normalized shape")
    return tuple(range(-len(shape), 0))


def _normalize(
    op: str, x: Tensor, weight: Any, bias: Any, axes: Any, eps: float, out: Any = None
) -> Any:
    """The result, and then the statistics."""
    size = max(x.itemsize, 4)
    return run(norm_fields(op, (x,), weight, bias, axes, eps, None, out, (), size))


def _layer_norm(mode: str, x: Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> Any:
    dtype, axes = _check_parameters(x, shape, weight, bias), _last_axes(x, shape)
    y, rstd, mean = _normalize("layer_norm", x, weight, bias, axes, eps)
    if x.is_cuda or mean.dtype == dtype:
        return y, mean, rstd
    return y, mean.to(dtype), rstd.to(dtype)


def _rms_norm(mode: str, x: Tensor, shape: list[int], weight: Any, eps: float | None) -> Any:
    _check_parameters(x, shape, weight, None)
    eps = torch.finfo(wider(x.dtype)).eps if eps is None else eps
    return _normalize("rms_norm", x, weight, None, _last_axes(x, shape), eps)


def _gradients(
    op: str,
    inputs: tuple[Tensor, ...],
    weight: Any,
    bias: Any,
    axes: tuple[int, ...],
    wanted: list[bool],
    out: Any = None,
) -> list[Any]:
    """`inputs` is x, its result's gradient, and the statistics."""
    require(any(wanted), "it is asked for no gradient")
    pairs = zip((inputs, weight, bias), wanted, strict=False)
    require(all(each is not None for each, asked in pairs if asked), "it lacks a parameter")
    size = inputs[-1].itemsize
    results = run(norm_fields(op, inputs, weight, bias, axes, 0, None, out, (*wanted, False), size))
    made = iter(as_tuple(results))
    return [next(made) if each else None for each in wanted]


def _layer_norm_backward(
    mode: str,
    grad: Tensor,
    x: Tensor,
    shape: list[int],
    mean: Tensor,
    rstd: Tensor,
    weight: Any,
    bias: Any,
    wanted: list[bool],
) -> Any:
    _check_parameters(x, shape, weight, bias)
    inputs, axes = (x, grad, rstd, mean), _last_axes(x, shape)
    return tuple(_gradients("layer_norm_backward", inputs, weight, bias, axes, wanted))


def _rms_norm_backward(
    mode: str, grad: Tensor, x: Tensor, shape: list[int], rstd: Tensor, weight: Any, wanted: Any
) -> Any:
    _check_parameters(x, shape, weight, None)
    inputs, axes = (x, grad, rstd), _last_axes(x, shape)
    return tuple(_gradients("rms_norm_backward", inputs, weight, None, axes, wanted))


class _Groups:
    """Group norm is layer norm over a view in which the channels are two axes."""

    def __init__(self, x: Tensor, batch: int, channels: int, area: int, groups: int) -> None:
        fits = x.shape[:2] == (batch, channels) and math.prod(x.shape[2:]) == area
        require(fits and groups > 0 and channels % groups == 0, "it has not the given shape")
        self._groups, self._ones = groups, (1,) * (x.ndim - 2)
        self.axes = tuple(range(2, x.ndim + 1))

    def split(self, x: Tensor) -> Tensor:
        return x.unflatten(1, (self._groups, -1))

    def of_channels(self, x: Tensor | None) -> Any:
        return None if x is None else x.view(self._groups, -1, *self._ones)

    def of_groups(self, x: Tensor) -> Tensor:
        return x.reshape(-1, self._groups, 1, *self._ones)


def _like(x: Tensor) -> Tensor:
    """A CPU keeps the channels last."""
    return torch.empty_like(x) if x.is_cpu else x.new_empty(x.shape)


def _group_norm(mode: str, x: Tensor, weight: Any, bias: Any, *sizes: Any) -> Any:
    batch, channels, area, count, eps = sizes
    dtype = _check_parameters(x, [channels], weight, bias)
    groups = _Groups(x, batch, channels, area, count)
    y, mean, rstd = _like(x), *(x.new_empty(batch, count, dtype=dtype) for _ in range(2))
    out = (groups.split(y), groups.of_groups(rstd), groups.of_groups(mean))
    weight, bias = groups.of_channels(weight), groups.of_channels(bias)
    _normalize("layer_norm", groups.split(x), weight, bias, groups.axes, eps, out)
    return y, mean, rstd


def _group_norm_backward(
    mode: str, grad: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Any, *sizes: Any
) -> Any:
    batch, channels, area, count, wanted = sizes
    dtype = _check_parameters(x, [channels], weight, None)
    groups = _Groups(x, batch, channels, area, count)
    require(grad.shape == x.shape, "its gradient has another shape")
    for_x, for_weight, for_bias = _like(x), *(x.new_empty(channels, dtype=dtype) for _ in range(2))
    views = (groups.split(for_x), groups.of_channels(for_weight), groups.of_channels(for_bias))
    _gradients(
        "layer_norm_backward",
        (groups.split(x), groups.split(grad), groups.of_groups(rstd), groups.of_groups(mean)),
        groups.of_channels(weight),
        views[2],  # Only the shape of a bias is read.
        groups.axes,
        wanted,
        tuple(view for view, each in zip(views, wanted, strict=True) if each),
    )
    pairs = zip((for_x, for_weight, for_bias), wanted, strict=True)
    return tuple(gradient if each else None for gradient, each in pairs)


HANDLERS: dict[str, Handler] = {
    "native_layer_norm": _layer_norm,
    "native_layer_norm_backward": _layer_norm_backward,
    "native_group_norm": _group_norm,
    "native_group_norm_backward": _group_norm_backward,
}
for _op in ("softmax", "log_softmax"):
    HANDLERS[f"_{_op}"] = partial(_softmax, _op)
    HANDLERS[f"_{_op}.out"] = with_out(HANDLERS[f"_{_op}"], "out")
    HANDLERS[f"_{_op}_backward_data"] = partial(_softmax_backward, f"{_op}_backward")

#: On a CPU, PyTorch makes RMS norm of plain reductions.
CUDA_HANDLERS: dict[str, Handler] = {
    "_fused_rms_norm": _rms_norm,
    "_fused_rms_norm_backward": _rms_norm_backward,
}
