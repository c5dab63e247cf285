"""The handlers of PyTorch's matrix products, as dot products of rows."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from tenfold._aten import INEXACT, Handler, admit, in_place, require, run, wider, with_out
from tenfold._request import check_broadcasts


def _product(ranks: tuple[int, int], mode: str, a: Tensor, b: Tensor, dtype: Any = None) -> Any:
    admit(a, INEXACT)
    admit(b, frozenset([a.dtype]))
    require((a.ndim, b.ndim) == ranks and a.shape[:-2] == b.shape[:-2], "its shapes do not match")
    if b.ndim > 1:
        a, b = a.unsqueeze(-2), b.mT.unsqueeze(-3)
    # Where both have contiguous rows, the order of a sum depends on nothing but its length.
    a, b = (x.resolve_conj().resolve_neg().contiguous() for x in (a.conj(), b))
    return run(("vecdot", (a, b), -1, False, dtype, None, None, None, False, mode))


def _added(
    ranks: tuple[int, int],
    mode: str,
    x: Tensor,
    a: Tensor,
    b: Tensor,
    *,
    beta: Any = 1,
    alpha: Any = 1,
) -> Any:
    require(x.dtype == a.dtype and x.device == a.device, "its addend is of another kind")
    require(x.is_complex() or complex not in (type(alpha), type(beta)), "a factor is complex")
    require(alpha != 0, "its alpha is 0")
    result = _product(ranks, mode, a, b, wider(a.dtype))
    check_broadcasts("its addend", tuple(x.shape), tuple(result.shape))
    # Each step is rounded by itself, since PyTorch fuses them only in some lanes.
    if alpha != 1:
        result = result * alpha
    if beta != 0:
        result = result + (x if beta == 1 else torch.mul(x.to(result.dtype), beta))
    return result.to(a.dtype)


HANDLERS: dict[str, Handler] = {"dot": partial(_product, (1, 1))}
for _name, _ranks in (("mm", (2, 2)), ("bmm", (3, 3))):
    HANDLERS[_name] = partial(_product, _ranks)
    HANDLERS[f"{_name}.out"] = with_out(HANDLERS[_name], "out")
for _name, _ranks in (("addmv", (2, 1)), ("addmm", (2, 2)), ("baddbmm", (3, 3))):
    HANDLERS[_name] = partial(_added, _ranks)
    HANDLERS[f"{_name}.out"] = with_out(HANDLERS[_name], "out")
    HANDLERS[f"{_name}_"] = in_place(HANDLERS[_name])
