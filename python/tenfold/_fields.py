"""Arrays of stored words, typed as elements of a finite field."""

from dataclasses import dataclass
from typing import Any

from tenfold import _core
from tenfold._names import DTYPES, FIELDS, refusal


@dataclass(frozen=True, eq=False)
class FieldArray:
    """What `as_field` returns: `words` read as elements of `field`."""

    words: Any
    field: str

    @property
    def shape(self) -> tuple[int, ...]:
        """Without the axis of an extension's coefficients."""
        shape = tuple(self.words.shape)
        return shape[:-1] if degree(DTYPES[self.field]) > 1 else shape


def degree(code: int) -> int:
    return _core.WORDS[code][1]


def word_bits(code: int) -> int:
    return 8 * _core.WORDS[code][0]


def as_field(words: Any, field: str) -> FieldArray:
    """Types an array of stored words as elements of a finite field, with no copy.

    `field` is koalabear, babybear, mersenne31, goldilocks, koalabear4, babybear4, cm31, qm31 or
    goldilocks2, stored as Plonky3 stores it. For an extension the last axis holds the
    coefficients, with any stride, and is not counted in `axis`. Reductions return words.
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
    return FieldArray(words, field)
