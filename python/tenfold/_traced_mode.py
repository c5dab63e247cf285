"""`enabled` where it is entered inside a function that Dynamo traces, and so cannot reach the
dispatcher. There the plain reductions become tenfold's operators as they are traced."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from tenfold import _call, _operator
from tenfold._names import DTYPES
from tenfold._request import Request

# Each reader takes PyTorch's arguments and gives (op, dim, keepdim, dtype, parameter). One that
# does not fit, as with `out=` or a matrix norm, leaves the call to PyTorch.
_Reading = tuple[str, Any, bool, Any, float | None] | None


def _plain(op: str) -> Callable[..., _Reading]:
    def read(dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> _Reading:
        return op, dim, keepdim, dtype, None

    return read


def _var(
    dim: Any = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> _Reading:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    return "var", dim, keepdim, None, int(unbiased) if correction is None else correction


def _vector_norm(
    ord: float = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> _Reading:
    return "vector_norm", dim, keepdim, dtype, ord


def _norm(
    p: Any = "fro", dim: Any = None, keepdim: bool = False, out: Any = None, dtype: Any = None
) -> _Reading:
    return (
        None
        if p == "nuc" or out is not None
        else _vector_norm(2 if p in ("fro", None) else p, dim, keepdim, dtype=dtype)
    )


def _linalg_norm(
    ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> _Reading:
    is_vector = ord is None or (isinstance(dim, int) and not isinstance(ord, str))
    return _vector_norm(2 if ord is None else ord, dim, keepdim, dtype=dtype) if is_vector else None


_BY_NAME: dict[str, Callable[..., _Reading]] = {
    "sum": _plain("sum"),
    "mean": _plain("mean"),
    "amax": _plain("max"),
    "amin": _plain("min"),
    "argmax": _plain("argmax"),
    "logsumexp": _plain("logsumexp"),
    "var": _var,
    "norm": _norm,
}
_READERS = {
    getattr(owner, name): read for name, read in _BY_NAME.items() for owner in (torch, torch.Tensor)
}
_READERS |= {torch.linalg.vector_norm: _vector_norm, torch.linalg.norm: _linalg_norm}
_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}


class TracedMode(TorchFunctionMode):  # type: ignore[misc]
    _mode: str

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        result = (
            self._take(_READERS[function], arguments, keywords)
            if function in _READERS and arguments
            else None
        )
        return function(*arguments, **keywords) if result is None else result

    def _take(self, read: Callable[..., _Reading], arguments: Any, keywords: dict[str, Any]) -> Any:
        x = arguments[0]
        if (
            type(x) not in (torch.Tensor, torch.nn.Parameter)
            or x.layout is not torch.strided
            or x.is_nested
        ):
            return None
        try:
            reading = read(
                *arguments[1:],
                **{_SPELLINGS.get(name, name): value for name, value in keywords.items()},
            )
        except TypeError:
            return None
        if reading is None or not (x.is_cpu or x.is_cuda) or x.ndim == 0 or x.numel() == 0:
            return None
        op, dim, keepdim, dtype, parameter = reading
        inexact = x.is_floating_point() or x.is_complex()
        if str(x.dtype).removeprefix("torch.") not in DTYPES or (x.itemsize == 1 and inexact):
            return None
        if not inexact and op == "sum" and dtype is None:
            dtype = torch.int64
        elif (not inexact and op not in ("min", "max", "argmax")) or (
            dtype is not None and torch.promote_types(x.dtype, dtype) != dtype
        ):
            return None  # PyTorch converts these first, or refuses them.
        if x.is_complex() and op in ("min", "max", "argmax", "logsumexp"):
            return None
        if (
            x.is_cuda
            and inexact
            and dtype is None
            and op in ("sum", "vector_norm", "logsumexp")
            and torch.is_autocast_enabled()
        ):
            wide = torch.promote_types(x.dtype, torch.float32)
            dtype = _operator.RESULT_TYPES[op][wide]
        mode = self._mode if op in ("sum", "mean") else "deterministic"
        axis = None if dim in ((), []) else dim
        return _call.call(Request(op, (x,), axis, keepdim, dtype, mode=mode, parameter=parameter))
