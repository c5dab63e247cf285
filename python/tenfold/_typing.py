"""The types in the public functions' signatures. None names a library that may be absent."""

from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, TypedDict, TypeVar, cast, overload

import numpy as np
from numpy.typing import NDArray


class Array(Protocol):
    """An array of any library, the elements of a field, or a stand-in while tracing."""

    @property
    def shape(self) -> Sequence[Any]: ...


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> object: ...


class SupportsArray(Protocol):
    def __array__(self) -> NDArray[Any]: ...


Out = Array | SupportsDLPack
ArrayLike = Out | SupportsArray | complex | Sequence["ArrayLike"]
Scalar = complex | Array
#: A name, a type of NumPy, CuPy or JAX, or a `torch.dtype`, of which there is no common base.
DTypeLike = object


class OpKeywords(TypedDict, total=False):
    """What the operations' own functions take, but for where the result goes."""

    dtype: DTypeLike
    initial: Scalar | None
    skip_nan: bool
    correction: float | None
    ddof: float | None
    ord: float | None


class ShardKeywords(OpKeywords, total=False):
    extents: Sequence[int] | None


class FormKeywords(OpKeywords, total=False):
    where: ArrayLike | None
    weights: ArrayLike | None
    mode: str


class AxesKeywords(FormKeywords, total=False):
    keepdims: bool


class OutKeywords(FormKeywords, total=False):
    out: Out | tuple[Out, ...] | None


class MapKeywords(AxesKeywords, OutKeywords, total=False):
    pass


# A result belongs to the library of the first argument. These decorators say so to type checkers,
# in place of three overloads of each function, and do nothing else.

_P = ParamSpec("_P")
_Own = TypeVar("_Own", bound=SupportsDLPack)
_ForNumPy = NDArray[Any] | np.generic | complex | Sequence[Any]
#: Or a scalar, which only the values of the arguments tell.
_NumPy = NDArray[Any] | Any


class _One(Protocol[_P]):
    @overload
    def __call__(self, x: _ForNumPy, /, *args: _P.args, **kwargs: _P.kwargs) -> _NumPy: ...
    @overload
    def __call__(self, x: _Own, /, *args: _P.args, **kwargs: _P.kwargs) -> _Own: ...
    @overload
    def __call__(self, x: ArrayLike, /, *args: _P.args, **kwargs: _P.kwargs) -> Any: ...


class _Two(Protocol[_P]):
    @overload
    def __call__(
        self, x: _ForNumPy, /, *args: _P.args, **kwargs: _P.kwargs
    ) -> tuple[_NumPy, _NumPy]: ...
    @overload
    def __call__(self, x: _Own, /, *args: _P.args, **kwargs: _P.kwargs) -> tuple[_Own, _Own]: ...
    @overload
    def __call__(self, x: ArrayLike, /, *args: _P.args, **kwargs: _P.kwargs) -> tuple[Any, Any]: ...


def gives_array(function: Callable[Concatenate[ArrayLike, _P], Any]) -> _One[_P]:
    return cast("_One[_P]", function)


def gives_pair(function: Callable[Concatenate[ArrayLike, _P], Any]) -> _Two[_P]:
    return cast("_Two[_P]", function)
