"""What a call asks for, as one value that every layer reads."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from tenfold import _core
from tenfold._names import TRAITS

Axis = int | tuple[int, ...] | list[int] | None


class Grouping(NamedTuple):
    """How a reduction of groups finds them. Any offsets or keys are the request's second input."""

    kind: int
    size: int | None
    #: `check`, or for arrays `combine`.
    flag: bool


#: The kinds, as the engine numbers them.
SEGMENTS, KEYS, GROUPS, ARRAYS = range(4)


@dataclass(slots=True)
class Form:
    """What only the other forms, maps and plans ask for."""

    kind: Literal["axes", "modes", "axis", "to", "into"] = "axes"
    #: The result's, where the kind decides it.
    shape: Sequence[int] | None = None
    #: The labels of the input and of the result.
    modes: tuple[Sequence[int], Sequence[int]] | None = None
    #: Outer, length and inner.
    extents: tuple[int, ...] | None = None
    alpha: Any = None
    beta: Any = None
    op_a: int | None = None
    op_c: int | None = None
    blocks: int | None = None
    map: Sequence[_core.Expr] | None = None
    #: The shape and type of each result of a function of `fuse`.
    results: Sequence[tuple[tuple[int, ...], int]] | None = None
    grouping: Grouping | None = None
    #: Set where a plan is wanted in place of a run. If it is empty, the plan is for the inputs.
    architecture: str | None = None


class Request(NamedTuple):
    """The arguments of `tenfold.sum` and its like, as given. `_core` reads them in this order."""

    op: str
    inputs: tuple[Any, ...]
    axis: Axis = None
    keepdims: bool = False
    dtype: Any = None
    out: Any = None
    where: Any = None
    initial: Any = None
    skip_nan: bool = False
    mode: str = "deterministic"
    #: The correction or the order, whichever the operation takes; or else Settings or an Order.
    parameter: Any = None
    weights: Any = None
    form: Form | None = None

    @property
    def mask(self) -> Any:
        return None if self.where is True else self.where

    @property
    def extras(self) -> dict[str, Any]:
        """The arrays that broadcast to the inputs, by their keywords."""
        given = {"where": self.mask, "weights": self.weights}
        return {name: array for name, array in given.items() if array is not None}

    @property
    def operands(self) -> tuple[Any, ...]:
        """Every array that is read."""
        if self.where is None and self.weights is None:
            return self.inputs
        return (*self.inputs, *self.extras.values())

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments of an Accumulator, less its axes."""
        return {
            "op": self.op,
            "dtype": self.dtype,
            "initial": self.initial,
            "skip_nan": self.skip_nan,
            "mode": self.mode,
            "ord" if "ord" in TRAITS[self.op] else "correction": self.parameter,
        }


class Settings(NamedTuple):
    """What only the fused functions take. `_core` reads them from any tuple, in this order."""

    #: eps or label_smoothing.
    number: float = 0.0
    #: Whether the inputs end with a weight, and with a bias.
    weighted: bool = False
    biased: bool = False
    ignore_index: int = -100
    check: bool = False
    #: Which gradients a norm's backward pass gives: those of x, the weight and the bias.
    wanted: tuple[bool, ...] = ()
    #: The size of each row's statistics, if they follow the result or its gradient: 4 or 8.
    statistic_bytes: int = 0


class Order(NamedTuple):
    """What only selection and scans take. `_core` reads them from any tuple, in this order."""

    #: `largest`, `include_initial`, or whether the result has an axis for `q`.
    first: bool
    #: `sorted` or `reverse`.
    second: bool
    #: `k`, or the place of the method.
    number: int = 0
    q: Sequence[float] = ()


Fields = tuple[str, tuple[Any, ...], *tuple[Any, ...]]


def fused_fields(
    op: str,
    inputs: tuple[Any, ...],
    axis: Axis,
    dtype: Any,
    out: Any,
    where: Any,
    settings: tuple[Any, ...] = (),
) -> Fields:
    return op, inputs, axis, False, dtype, out, where, None, False, "deterministic", settings


def norm_fields(
    op: str,
    inputs: tuple[Any, ...],
    weight: Any,
    bias: Any,
    axis: Axis,
    eps: float,
    dtype: Any = None,
    out: Any = None,
    wanted: tuple[bool, ...] = (),
    statistic_bytes: int = 0,
) -> Fields:
    weighted, biased = weight is not None, bias is not None
    inputs += (weight,) * weighted + (bias,) * biased
    settings = (eps, weighted, biased, 0, False, wanted, statistic_bytes)
    return fused_fields(op, inputs, axis, dtype, out, None, settings)


def order_fields(
    op: str,
    x: Any,
    axis: Axis,
    order: tuple[Any, ...],
    out: Any = None,
    where: Any = None,
    skip_nan: bool = False,
    keepdims: bool = False,
    dtype: Any = None,
) -> Fields:
    mode = "deterministic"
    return op, (x,), axis, bool(keepdims), dtype, out, where, None, bool(skip_nan), mode, order


def parameter_of(op: str, correction: Any, ddof: Any, ord: Any = None) -> Any:
    """Whichever of the keywords is given, if `op` takes it."""
    if correction is not None and ddof is not None:
        raise ValueError(
            f"correction is {correction} and ddof is {ddof}; expected only one of them"
        )
    correction = ddof if correction is None else correction
    for name, value in (("correction", correction), ("ord", ord)):
        if value is not None and name not in TRAITS[op]:
            raise ValueError(f"{name} is {value!r}, which {op} does not take; expected None")
    return ord if correction is None else correction


def as_tuple(value: Any) -> tuple[Any, ...]:
    """Each of several arrays, or the only one."""
    return value if isinstance(value, tuple) else (value,)


def integer(name: str, value: Any) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} has {value!r}; expected an integer")
    return operator.index(value)


# The libraries that keep a graph work out shapes before the engine sees the call.


def axes_of(axis: Axis, rank: int) -> list[int]:
    """As they were given, but checked and in a list."""
    given = range(rank) if axis is None else axis if isinstance(axis, tuple | list) else [axis]
    axes = [a if isinstance(a, int) else integer("axis", a) for a in given]
    if len({a % rank for a in axes if -rank <= a < rank}) != len(axes):
        raise ValueError(f"axis is {axis}; expected distinct axes of an array of rank {rank}")
    return axes


def sorted_axes(axis: Axis, rank: int) -> list[int]:
    """Checked, counted from the front, and in order."""
    return sorted(a % rank for a in axes_of(axis, rank))


def axes_of_order(request: Request, shape: Sequence[int]) -> list[int]:
    """The same, for selection and scans."""
    axis = request.axis
    if request.op != "quantile" and (axis is not None or request.op == "top_k"):
        axis = integer("axis", axis)
    elif request.op != "quantile" and len(shape) != 1:
        raise ValueError(f"axis is None for shape {list(shape)}; expected an axis")
    return sorted_axes(axis, len(shape))


def _broadcasts(own: Sequence[int], shape: Sequence[int]) -> bool:
    extents = zip(own[::-1], shape[::-1], strict=False)
    return len(own) <= len(shape) and all(m in (1, n) for m, n in extents)


def undone_axes(target: Sequence[int], shape: Sequence[int]) -> list[int]:
    """Those along which `target` would be broadcast to `shape`."""
    if not _broadcasts(target, shape):
        raise ValueError(f"shape is {target}; expected one that broadcasts to {tuple(shape)}")
    padded = (1,) * (len(shape) - len(target)) + tuple(target)
    return [a for a, n in enumerate(shape) if padded[a] != n]


def check_broadcasts(name: str, own: tuple[int, ...], shape: tuple[int, ...]) -> None:
    if not _broadcasts(own, shape):
        raise ValueError(f"{name} has shape {own}; expected one that broadcasts to {shape}")


def aligned_factors(factors: Sequence[Any], axis: Axis, permute: Any) -> list[Any]:
    """The inputs of a dot product with one rank. Each has the summed axes among its own."""
    rank = max(factor.ndim for factor in factors)
    axes, aligned = axes_of(axis, rank), []
    for factor in factors:
        own, order = factor.ndim, list(range(rank))
        if all(-own <= a < own for a in axes):
            summed = [a % own + rank - own for a in axes_of(axes, own)]
            order = [a for a in order if a not in summed]
            for to, source in sorted(zip([a % rank for a in axes], summed, strict=True)):
                order.insert(to, source)
        aligned.append(permute(factor[(None,) * (rank - own)], order))
    if any(aligned[0].shape[a] != aligned[1].shape[a] for a in axes):
        raise ValueError(
            f"the inputs have shapes {tuple(factors[0].shape)} and {tuple(factors[1].shape)}; "
            f"expected equal extents along axes {axes}, which do not broadcast"
        )
    return aligned
