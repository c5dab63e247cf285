"""Puts the handlers in the place of PyTorch's kernels while any thread is inside `enabled`.

Which scope serves a call is kept in PyTorch's own thread-local state, which autograd hands to the
threads that run a backward pass. A thread that has none gets PyTorch's kernel.
"""

import ctypes
import hashlib
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch._inductor import config as inductor
from torch._inductor.custom_graph_pass import CustomGraphPass

from tenfold import _aten_groups, _aten_layers, _aten_plain, _aten_products, _core
from tenfold._aten import Handler

_KEY = "tenfold.scopes"
_HANDLERS = _aten_plain.HANDLERS | _aten_layers.HANDLERS | _aten_groups.HANDLERS
#: A report counts the bytes of the first argument, but for these.
_COUNTED = {"index_add": 3, "scatter_add": 3, "scatter_reduce": 3}


class Use(NamedTuple):
    """The calls of one operator that were taken, or that were left to PyTorch for one reason."""

    operator: str
    #: None where tenfold took them.
    reason: str | None
    calls: int
    #: Of the tensors that were reduced.
    bytes: int


@dataclass(eq=False)
class Scope:
    mode: str
    matmul: bool
    #: Calls and bytes, by operator and reason. `_core.serve` counts them.
    uses: dict[tuple[str, str | None], tuple[int, int]] = field(default_factory=dict)

    def report(self) -> list[Use]:
        uses = [Use(*key, *totals) for key, totals in self.uses.copy().items()]
        return sorted(uses, key=lambda use: -use.bytes)


def _scopes() -> list[Scope]:
    """This thread's, from the outermost."""
    if not torch._C._is_key_in_tls(_KEY):
        scopes: list[Scope] = []
        # PyTorch 2.11 takes over a reference that it was only lent.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(scopes))
        torch._C._stash_obj_in_tls(_KEY, scopes)
    return torch._C._get_obj_in_tls(_KEY)  # type: ignore[no-any-return]


class Route(NamedTuple):
    """What `_core.serve` needs to stand in for one of PyTorch's kernels."""

    name: str
    handler: Handler
    original: Callable[..., Any]
    #: The place of the argument whose bytes are reported.
    counted: int
    is_product: bool
    scopes_key: str = _KEY


class _Overrides:
    """Some handlers, which are in place for as long as they have users."""

    def __init__(self, handlers: dict[str, dict[str, Handler]], are_products: bool) -> None:
        self._handlers, self._are_products = handlers, are_products
        self._library: Any = None
        #: Another thread may be entering one of these as it is removed, so they outlive that.
        self._kernels: list[Any] = []
        self.users = 0

    def acquire(self) -> None:
        if self.users == 0:
            self._library = torch.library.Library("aten", "IMPL")
            with warnings.catch_warnings(action="ignore"):  # That kernels are being replaced.
                self._kernels = [
                    self._install(name, key, handler)
                    for key, handlers in self._handlers.items()
                    if key == "CPU" or torch.cuda.device_count()
                    for name, handler in handlers.items()
                ]
        self.users += 1

    def release(self) -> None:
        self.users -= 1
        if self.users == 0:
            self._library._destroy()

    def _install(self, name: str, key: str, handler: Handler) -> Any:
        # A device's kernel is the last, so the call's own keys are not worth their conversion.
        keys = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key))
        original = partial(torch.library.get_kernel(f"aten::{name}", key).call_boxed, keys)
        stem = name.partition(".")[0].rstrip("_")
        counted = _COUNTED.get(stem, int(name.startswith(("add", "badd"))))
        route = Route(name, handler, original, counted, self._are_products)
        self._library.impl(name, partial(_core.serve, route), key)
        return torch.library.get_kernel(f"aten::{name}", key)


class _KeepReductions(CustomGraphPass):  # type: ignore[misc]
    """Has Inductor call the operators that we take, where it would write kernels of its own."""

    def __init__(self, previous: Any) -> None:
        self.previous = previous
        self._passes = (
            previous if isinstance(previous, list | tuple) else [previous] * bool(previous)
        )

    @staticmethod
    def _names() -> set[str]:
        scopes = _scopes()
        products = _aten_products.HANDLERS if scopes and scopes[-1].matmul else {}
        names = [*_HANDLERS, *products, "sum", "mean"] if scopes else []
        return {f"aten::{name}" for name in names}

    def __call__(self, graph: Any) -> None:
        for each in self._passes:
            each(graph)
        names = self._names()
        for node in graph.nodes:
            if isinstance(node.target, torch._ops.OpOverload) and node.target.name() in names:
                node.meta["should_fallback"] = True

    def uuid(self) -> Any:
        """None keeps a graph out of Inductor's cache."""
        others = [each.uuid() if hasattr(each, "uuid") else None for each in self._passes]
        text = repr((sorted(self._names()), others))
        return None if None in others else hashlib.sha256(text.encode()).hexdigest()


_lock = threading.Lock()
_reductions = _Overrides({"CPU": _HANDLERS, "CUDA": _HANDLERS | _aten_layers.CUDA_HANDLERS}, False)
_products = _Overrides(dict.fromkeys(("CPU", "CUDA"), _aten_products.HANDLERS), True)


def enter(scope: Scope) -> None:
    with _lock:
        _reductions.acquire()
        if scope.matmul:
            _products.acquire()
        if not isinstance(inductor.post_grad_custom_post_pass, _KeepReductions):
            inductor.post_grad_custom_post_pass = _KeepReductions(
                inductor.post_grad_custom_post_pass
            )
    _scopes().append(scope)


def leave(scope: Scope) -> None:
    """Scopes may be left in any order."""
    scopes = _scopes()
    if scope not in scopes:
        raise RuntimeError("enabled is left in a thread that has not entered it")
    del scopes[len(scopes) - 1 - scopes[::-1].index(scope)]
    with _lock:
        _reductions.release()
        if scope.matmul:
            _products.release()
        current = inductor.post_grad_custom_post_pass
        if _reductions.users == 0 and isinstance(current, _KeepReductions):
            inductor.post_grad_custom_post_pass = current.previous
