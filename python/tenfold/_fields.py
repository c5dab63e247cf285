"""Arrays of stored words, typed as elements of a finite field."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tenfold import _core
from tenfold._names import DTYPES, FIELDS, FIRST_FIELD, refusal
from tenfold._typing import Array


@dataclass(frozen=True, eq=False)
class FieldArray:
    """What `as_field` returns: `words` read as elements of `field`."""

    words: Any
    field: str
    #: Whether the results of reductions of it are such arrays too, and not bare words.
    typed: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """Without the axis of an extension's coefficients."""
        shape = tuple(self.words.shape)
        return shape[:-1] if degree(DTYPES[self.field]) > 1 else shape

    def __getitem__(self, index: Any) -> "FieldArray":
        """Indexes the elements, and never their coefficients."""
        index = index if isinstance(index, tuple) else (index,)
        whole = (slice(None),) * (degree(DTYPES[self.field]) > 1)
        rest = () if any(each is ... for each in index) else (...,)
        return FieldArray(self.words[*index, *rest, *whole], self.field, self.typed)


def is_typed(inputs: Sequence[Any]) -> bool:
    return any(isinstance(x, FieldArray) and x.typed for x in inputs)


def with_fields(results: Any, codes: Sequence[int]) -> Any:
    """A result, or a tuple of them, with the field of each whose type is one."""
    if isinstance(results, tuple):
        return tuple(with_fields(each, [code]) for each, code in zip(results, codes, strict=True))
    return results if codes[0] < FIRST_FIELD else FieldArray(results, _core.DTYPES[codes[0]], True)


def degree(code: int) -> int:
    return _core.WORDS[code][1]


def word_bits(code: int) -> int:
    return 8 * _core.WORDS[code][0]


def as_field(words: Array, field: str, *, typed: bool = False) -> FieldArray:
    """Types an array of stored words as elements of a finite field, with no copy.

    `field` is koalabear, babybear, mersenne31, goldilocks, koalabear4, babybear4, cm31, qm31 or
    goldilocks2, stored as Plonky3 stores it. For an extension the last axis holds the
    coefficients, with any stride, and is not counted in `axis`. Reductions return bare words,
    unless an input is `typed`: then they keep their field, and have the words as `.words`.

    Example:
        >>> int(tenfold.sum(tenfold.as_field(np.uint32([2**31 - 2, 5]), "mersenne31")))
        4
    """
    if field not in FIELDS:
        raise refusal("field", field, FIELDS)
    code = DTYPES[field]
    if not hasattr(words, "shape"):
        raise TypeError(f"words is a {type(words).__name__}; expected an array")
    dtype = str(getattr(words, "dtype", f"int{word_bits(code)}"))
    if not dtype.endswith(f"int{word_bits(code)}"):
        raise TypeError(f"words has type {dtype}; expected {word_bits(code)}-bit integers")
    if degree(code) > 1 and tuple(words.shape[-1:]) != (degree(code),):
        raise ValueError(f"words has shape {words.shape}; expected a last axis of {degree(code)}")
    return FieldArray(words, field, bool(typed))
