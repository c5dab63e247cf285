"""Softmax, the norms and cross-entropy, forward and backward, and a function of `fuse`."""

import functools
import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from cases import results
from plans import warm
from sections import Row
from timing import Function, ceiling_seconds, graph_seconds, random_data, seconds
from torch.nn import functional

import tenfold


@tenfold.fuse
def add_and_normalize(x: Any, residual: Any, weight: Any) -> Any:
    h = x + residual
    return h, h / np.sqrt(tenfold.mean(h * h, axis=-1, keepdims=True) + 1e-6) * weight


@dataclass(frozen=True)
class Layer:
    name: str
    group: str
    op: str
    dtype: str
    shape: Sequence[int]
    axes: Sequence[int]
    #: How often the ceiling reads the input.
    reads: int = 1
    weighted: bool = True

    @property
    def forward(self) -> str:
        return self.op.removesuffix("_backward")

    def operands(self, device: str) -> list[Any]:
        def data(shape: Sequence[int]) -> Any:
            return random_data(getattr(torch, self.dtype), math.prod(shape), device).view(*shape)

        x, length = data(self.shape), self.shape[-1]
        if self.forward == "cross_entropy":
            return [x, torch.randint(length, self.shape[:1], device=device)]
        if self.forward == "add_and_normalize":
            return [x, data(self.shape), data([length])]
        weights = {"rms_norm": 1, "layer_norm": 2}.get(self.forward, 0) * self.weighted
        return [x, *(data([length]) for _ in range(weights))]

    def ours(self) -> Callable[..., Any]:
        if self.forward == "add_and_normalize":
            return add_and_normalize
        function = getattr(tenfold, self.forward)
        axis = self.axes[0] if len(self.axes) == 1 else tuple(self.axes)
        return lambda *operands: function(*operands, axis=axis)

    def in_torch(self) -> Callable[..., Any]:
        row = self.shape[-1:]
        functions: dict[str, Callable[..., Any]] = {
            "softmax": lambda x: x.softmax(self.axes[0]),
            "log_softmax": lambda x: x.log_softmax(self.axes[0]),
            "rms_norm": lambda x, w: functional.rms_norm(x, row, w, 1e-6),
            "layer_norm": lambda x, w, b: functional.layer_norm(x, row, w, b),
            "batch_norm": lambda x: functional.batch_norm(x, None, None, training=True),
            "cross_entropy": lambda x, y: functional.cross_entropy(x, y, reduction="none"),
            "add_and_normalize": lambda x, r, w: (h := x + r, functional.rms_norm(h, row, w, 1e-6)),
        }
        return functions[self.forward if self.weighted else "batch_norm"]

    def in_jax(self) -> Callable[..., Any]:
        import jax
        import jax.numpy as jnp

        axes = tuple(self.axes)

        def rms(x: Any, w: Any) -> Any:
            return x * jax.lax.rsqrt((x * x).mean(axes, keepdims=True) + 1e-6) * w

        functions: dict[str, Callable[..., Any]] = {
            "softmax": lambda x: jax.nn.softmax(x, axes),
            "log_softmax": lambda x: jax.nn.log_softmax(x, axes),
            "rms_norm": rms,
            "layer_norm": lambda x, w=1, b=0: jax.nn.standardize(x, axes) * w + b,
            "cross_entropy": lambda x, y: jax.nn.logsumexp(x, 1) - x[jnp.arange(len(x)), y],
            "add_and_normalize": lambda x, r, w: (h := x + r, rms(h, w)),
        }

        def in_float32(x: Any, *rest: Any) -> Any:
            wide = functions[self.forward](x.astype(jnp.float32), *rest)
            dtype = jnp.float32 if self.forward == "cross_entropy" else x.dtype
            return jax.tree.map(lambda y: y.astype(dtype), wide)

        return in_float32


def layers() -> list[Layer]:
    entries = json.loads(Path(__file__).with_name("layers.json").read_text())
    return [Layer(**entry) for entry in entries]


def row_lengths() -> Iterator[Layer]:
    """128 MiB in rows of each length."""
    for op, dtype in (("softmax", "bfloat16"), ("layer_norm", "float32")):
        total = 2**27 // getattr(torch, dtype).itemsize
        for power in range(3, 19):
            for length in (2**power, 3 * 2**power // 2 + 1)[: 1 if power == 18 else 2]:
                yield Layer(f"{op} {length}", "lengths", op, dtype, [total // length, length], [1])


def bind(
    layer: Layer, function: Callable[..., Any], operands: Sequence[Any], grad: Any
) -> Callable[[], Any]:
    """The call to time. For a backward pass, the forward one has run."""
    if layer.op == layer.forward:
        return lambda: function(*operands)
    leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in operands]
    result = function(*leaves)
    leaves, grad = [x for x in leaves if x.requires_grad], grad.to(result.dtype)
    return lambda: torch.autograd.grad(result, leaves, grad, retain_graph=True)


def _in_jax(layer: Layer, operands: Sequence[Any], grad: Any) -> Callable[[], Any]:
    import jax

    jax.config.update("jax_enable_x64", True)
    function, arrays = layer.in_jax(), [jax.numpy.from_dlpack(x) for x in operands]
    if layer.op != layer.forward:
        count = sum(x.is_floating_point() for x in operands)
        forward, labels = function, arrays[count:]
        _, pull = jax.vjp(lambda *floats: forward(*floats, *labels), *arrays[:count])
        function, arrays = (lambda pull, g: pull(g)), [pull, jax.numpy.from_dlpack(grad)]
    compiled = jax.jit(function)
    return lambda: results(compiled(*arrays))[0]


def is_right(layer: Layer, operands: Sequence[Any], grad: Any, parts: Sequence[Any]) -> bool:
    wide = [x.double() if x.is_floating_point() else x for x in operands]
    wanted = results(bind(layer, layer.in_torch(), wide, grad)())
    return all(
        torch.allclose(
            got.double(),
            want,
            rtol := 2 * torch.finfo(got.dtype).eps + 1e-5,
            rtol * float(want.abs().max()) / 8,
        )
        for got, want in zip(parts, wanted, strict=True)
    )


def _run(call: Callable[[], Any]) -> Any:
    return call()


def _with_grad(layer: Layer, device: str) -> tuple[list[list[Any]], Any]:
    """Two sets of operands, and a gradient for the result."""
    inputs = [layer.operands(device) for _ in range(2)]
    like = results(layer.ours()(*inputs[0]))[0]
    return inputs, random_data(like.dtype, like.numel(), device).view(like.shape)


def _call_once(layer: Layer) -> None:
    inputs, grad = _with_grad(layer, "cuda")
    bind(layer, layer.ours(), inputs[0], grad)()


def precompile(chosen: Sequence[Layer], variants: Sequence[str] = ("-",)) -> None:
    warm(_call_once, chosen, variants, 12)


@functools.cache
def ceiling_of(read: int, written: int, device: str) -> float:
    """Where much is written, a copy may set it."""
    ceiling = ceiling_seconds(read, written, device)
    if written <= max(read // 2, 1 << 20):
        return ceiling
    source, target = (
        torch.zeros((read + written) // 2, dtype=torch.uint8, device=device) for _ in range(2)
    )
    return min(ceiling, seconds(target.copy_, [source, source], device))


def measure(layer: Layer, device: str, peers: Sequence[str]) -> Row:
    inputs, grad = _with_grad(layer, device)
    calls: dict[str, Function] = {
        "tenfold": lambda x: bind(layer, layer.ours(), x, grad),
        "PyTorch": lambda x: bind(layer, layer.in_torch(), x, grad),
        "torch.compile": lambda x: bind(
            layer, torch.compile(layer.in_torch(), dynamic=False), x, grad
        ),
        "JAX": lambda x: _in_jax(layer, x, grad),
    }
    parts = results(calls["tenfold"](inputs[0])())
    read = sum(x.nbytes for x in inputs[0]) * layer.reads + grad.nbytes * (
        layer.op != layer.forward
    )
    row: Row = {"name": layer.name, "group": layer.group, "bytes": read, "peers": {}}
    if not is_right(layer, inputs[0], grad, parts):
        return row | {"tenfold": None}
    torch.compiler.reset()
    for name in (
        "tenfold",
        *(peer for peer in peers if peer in calls and layer.group != "lengths"),
    ):
        ready = [calls[name](x) for x in inputs]
        ready[1]()  # It may compile apart from the first, which `seconds` warms up.
        budget = 0.1 if (device, name) == ("cuda", "JAX") else 0.02
        (row if name == "tenfold" else row["peers"])[name] = seconds(_run, ready, device, budget)
        if layer.group == "decoding" and device == "cuda" and name != "JAX":
            row.setdefault("graph", {})[name] = graph_seconds(_run, ready)
    ceiling = ceiling_of(read, sum(part.nbytes for part in parts), device)
    return row | {"ceiling": min([ceiling, *row["peers"].values()])}


def select(parts: Sequence[str], names: str) -> list[Layer]:
    chosen = [
        *(layers() if "layers" in parts else []),
        *(row_lengths() if "lengths" in parts else []),
    ]
    return [layer for layer in chosen if re.search(names, layer.name)]
