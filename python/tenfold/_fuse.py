"""Functions of the caller's own that reduce and then apply, traced once for each signature."""

import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenfold import _core, _eager
from tenfold._fields import FieldArray
from tenfold._libraries import is_lazy, library_of, scalar
from tenfold._names import FIRST_FIELD, OPS, PAIRS, TRAITS, dtype_code
from tenfold._request import Form, Request, sorted_axes
from tenfold._traced import Trace, Traced, type_of_number

Shape = tuple[int, ...]
_TRACES = 256
_JOINS = {"sum": "add", "vecdot": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}


@dataclass(frozen=True, slots=True)
class _Array:
    shape: Shape
    dtype: int


@dataclass(frozen=True, slots=True)
class _Number:
    kind: type
    #: None for a plain number, which takes the type of what it meets.
    dtype: int | None


@dataclass(frozen=True, slots=True)
class _Setting:
    """An argument that the function sees as it is."""

    kind: type
    value: Any


def _describe(array: Any) -> _Array:
    if is_lazy(array):
        raise TypeError("a Dask array is given to a function of fuse; expected a computed one")
    return _Array(*_core.describe(library_of(array).source(array)))


def _signature_of(value: Any) -> _Array | _Number | _Setting:
    if (dtype := type_of_number(value)) is not None:
        return _Number(int, dtype)
    if isinstance(value, float | complex):
        return _Number(type(value), None)
    lends = hasattr(type(value), "__dlpack__") or hasattr(type(value), "__array__")
    if lends or isinstance(value, FieldArray | list):
        return _describe(value)
    return _Setting(type(value), value)


class _Shaped(Traced):
    """A stand-in for a whole array."""

    _trace: "_Fusion"

    def __init__(self, expr: _core.Expr, trace: "_Fusion", shape: Shape) -> None:
        super().__init__(expr, trace)
        self.shape, self.ndim = shape, len(shape)

    @property
    def dtype(self) -> Any:
        code = self._trace.type_of(self)
        return np.dtype(_core.DTYPES[code]) if code < FIRST_FIELD else _core.DTYPES[code]


class _Fusion(Trace):
    """What a function does for one signature. `inputs` has None in place of its arguments."""

    def __init__(
        self, function: Callable[..., Any], names: Sequence[str], signature: Sequence[Any]
    ) -> None:
        super().__init__()
        self._arrays: list[_Array] = []
        self._examples: list[Any] = []
        #: The axes that are reduced, counted from the end, and the operands' shapes.
        self._axes: list[int] | None = None
        self._reduced: list[tuple[str, Shape]] = []

        values = [self._stand_in(each) for each in signature]
        count = len(values) - len(names)
        returned = function(*values[:count], **dict(zip(names, values[count:], strict=True)))
        self.several = isinstance(returned, tuple | list)
        results = [self._shaped(value) for value in (returned if self.several else [returned])]
        if not self.inputs or not results:
            raise ValueError(
                f"there are {len(self.inputs)} arrays and {len(results)} results; "
                "expected some of each"
            )
        self.axes: list[int] = self._axes or []
        self._check_shapes(results)
        self.map = [result._expr for result in results]
        self.results = [(result.shape, self.type_of(result)) for result in results]
        self.captured = [array for array in self.inputs if array is not None]

    def _stand_in(self, argument: _Array | _Number | _Setting) -> Any:
        if isinstance(argument, _Setting):
            return argument.value
        if isinstance(argument, _Array):
            self.inputs.append(None)
            self._arrays.append(argument)
            return self.input(len(self.inputs) - 1)
        number = _core.Expr.parameter(len(self._examples))
        self._examples.append(argument.kind())
        return self.derive(number if argument.dtype is None else number.cast(argument.dtype), [])

    def _shaped(self, value: Any) -> _Shaped:
        shaped = self.lift(value)
        assert isinstance(shaped, _Shaped)
        return shaped

    def type_of(self, value: Traced) -> int:
        return value._expr.dtype([array.dtype for array in self._arrays], self._examples)

    def input(self, index: int) -> Traced:
        if index == len(self._arrays):
            self._arrays.append(_describe(self.inputs[index]))
        return _Shaped(_core.Expr.input(index), self, self._arrays[index].shape)

    def derive(self, expr: _core.Expr, arguments: Sequence[Traced]) -> Traced:
        return _Shaped(expr, self, np.broadcast_shapes(*(self._shaped(x).shape for x in arguments)))

    def reduce(self, request: Request) -> Any:
        op = request.op
        if op not in OPS or request.form is not None or request.out is not None:
            what = op if op not in OPS else "out" if request.out is not None else "another form"
            raise TypeError(f"{what} is used inside a function of fuse; expected a plain reduction")
        if request.weights is not None:
            raise TypeError(f"weights is given for {op} inside a function of fuse; expected None")
        if not request.keepdims:
            raise ValueError(f"keepdims is False for {op} inside a function of fuse; expected True")
        operands = [self._shaped(x) for x in request.inputs]
        for operand in operands:
            axes = [a - operand.ndim for a in sorted_axes(request.axis, operand.ndim)]
            if self._axes not in (None, axes):
                raise ValueError(
                    f"axis is {request.axis} for {op}; expected {tuple(self._axes or ())}, "
                    "since all reductions of a function of fuse are over one set of axes"
                )
            self._axes = axes
            self._reduced.append((op, operand.shape))
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        mask = None if request.mask is None else self._shaped(request.mask)
        if mask is not None and np.broadcast_shapes(shape, mask.shape) != shape:
            raise ValueError(
                f"where has shape {mask.shape}; expected one that broadcasts to {shape}"
            )
        if (
            "needs_initial" in TRAITS[op]
            and request.initial is None
            and (mask is not None or 0 in (shape[a] for a in axes))
        ):
            raise ValueError(
                f"{op} may be over no elements, and initial is None; expected a value for initial"
            )

        def result(which: int) -> Traced:
            expr = _core.Expr.reduced(
                request,
                [operand._expr for operand in operands],
                None if mask is None else mask._expr,
                None if request.dtype is None else dtype_code(request.dtype),
                which,
            )
            value = _Shaped(expr, self, self._with_ones(shape))
            return value if request.initial is None else self._with_initial(value, which, request)

        return (result(0), result(1)) if op in PAIRS else result(0)

    def _with_initial(self, value: Traced, which: int, request: Request) -> Traced:
        join = _JOINS.get(("min", "max")[which] if request.op == "minmax" else request.op)
        if join is None or (request.mode == "exact" and join == "add"):
            raise ValueError(
                f"initial is {request.initial!r} for {request.op} in {request.mode} mode, "
                "inside a function of fuse; expected None"
            )
        dtype = _core.DTYPES[self.type_of(value)]
        return value._apply(join, value, self.lift(request.initial).astype(dtype))

    def _with_ones(self, shape: Shape) -> Shape:
        return tuple(1 if a - len(shape) in (self._axes or ()) else n for a, n in enumerate(shape))

    def _check_shapes(self, results: Sequence[_Shaped]) -> None:
        full = np.broadcast_shapes(*(array.shape for array in self._arrays))
        for op, shape in self._reduced:
            if any(shape[axis] != full[axis] for axis in self.axes):
                raise ValueError(
                    f"{op} is of an array of shape {shape}; expected the extents of {full} "
                    f"along axes {tuple(self.axes)}, which do not broadcast"
                )
        shapes = dict.fromkeys([full, self._with_ones(full)])
        for i, result in enumerate(results):
            if result.shape not in shapes:
                raise ValueError(
                    f"result {i} has shape {result.shape}; expected {' or '.join(map(str, shapes))}"
                )


class Fused:
    """What `fuse` returns."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._trace = functools.lru_cache(_TRACES)(functools.partial(_Fusion, function))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if any(isinstance(value, Traced) for value in (*arguments, *keywords.values())):
            return self.__dict__["__wrapped__"](*arguments, **keywords)
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(self._run)(None, arguments, keywords)
        return self._run(None, arguments, keywords)

    def _run(
        self, architecture: str | None, arguments: Sequence[Any], keywords: dict[str, Any]
    ) -> Any:
        """With an `architecture`, even an empty one, it gives the plan."""
        values = (*arguments, *keywords.values())
        signature = tuple(map(_signature_of, values))
        fusion = self._trace(tuple(keywords), signature)
        pairs = list(zip(values, signature, strict=True))
        request = Request(
            "fuse",
            (*(value for value, kind in pairs if isinstance(kind, _Array)), *fusion.captured),
            fusion.axes,
            parameter=[scalar(value) for value, kind in pairs if isinstance(kind, _Number)],
            form=Form(map=fusion.map, results=fusion.results, architecture=architecture),
        )
        results = _eager.run(request)
        wraps = fusion.several and len(fusion.map) == 1 and architecture is None
        return (results,) if wraps else results


def fuse(function: Callable[..., Any], /) -> Callable[..., Any]:
    """Makes one program of a function that reduces arrays and then uses the results.

    `function` may use what `map_reduce` traces, and tenfold's reductions with `keepdims=True`, all
    over one set of axes. Each result has the shape of all the arrays together, or that shape with
    1s for those axes.

    It is traced once for each signature: the shapes and types of the arrays, the types of floats
    and NumPy scalars, and the values of all other arguments. Numbers that it reads from elsewhere
    are fixed then. Tensors that require gradients are refused.

    Example:
        >>> center = tenfold.fuse(lambda x: x - tenfold.mean(x, axis=-1, keepdims=True))
        >>> center(np.array([1.0, 5.0]))
        array([-2.,  2.])
    """
    return Fused(function)
