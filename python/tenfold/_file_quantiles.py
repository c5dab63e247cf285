"""Quantiles of a .npy file in bounded memory, by reading it several times."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tenfold import _files
from tenfold._order import quantile
from tenfold._request import sorted_axes

_DIGIT_BITS = 16
#: Keys take several times their elements' bytes while they are counted.
_COUNTED_SHARE = 16

#: Gives each piece of a view of the file, and where in the view it lies.
Reader = Callable[[Any, int], Iterator[tuple[Any, Any]]]


def quantile_of_file(x: Any, q: Any, axis: tuple[int, ...] | None, **keywords: Any) -> Any:
    """Gathers as many whole lines as fit. One that does not is narrowed by a digit at each read."""
    axes = sorted_axes(axis, x.ndim)
    if x.nbytes <= _files.CHUNK_BYTES:
        return quantile(x, q, axes, **keywords)
    kept = [a for a in range(x.ndim) if a not in axes]
    like = quantile(x.flat[:1], q, **keywords)
    result = np.empty([*like.shape, *(x.shape[a] for a in kept)], like.dtype)
    lines = _files.CHUNK_BYTES // (x.itemsize * math.prod(x.shape[a] for a in axes))
    block = _files.chunk_shape(x, kept, lines)

    with _files.progress(x, None) as drop:

        def read(part: Any, size: int) -> Iterator[tuple[Any, Any]]:
            window = _files.chunk_shape(x, range(x.ndim), size // x.itemsize)
            for place in _files.cuts(part, window, range(x.ndim)):
                yield place, part[place]
                drop(part[place])

        for outer in _files.cuts(x, block, kept):
            place: Any = (..., *(outer[a] for a in kept))
            if lines:
                result[place] = quantile(_gathered(x[outer], read), q, axes, **keywords)
            else:
                found = _narrowed(x[outer], np.ravel(q).tolist(), read, **keywords)
                result[place] = np.reshape(found, like.shape + (1,) * len(kept))
    return result[()]


def _gathered(part: Any, read: Reader) -> Any:
    copy = np.empty_like(part, part.dtype.newbyteorder("="), subok=False)
    for place, piece in read(part, _files.CHUNK_BYTES):
        copy[place] = piece
    return copy


def _flipped(words: Any, kind: str, undoes: bool) -> Any:
    """Turns the words of numbers into unsigned keys that have their order, or back."""
    sign = words.dtype.type(1 << 8 * words.itemsize - 1)
    if kind == "f":
        return np.where((words >= sign) != undoes, ~words, words ^ sign)
    return words ^ sign if kind == "i" else words


def _narrowed(line: Any, q: Sequence[float], read: Reader, method: str, skip_nan: bool) -> Any:
    dtype, unsigned = line.dtype.newbyteorder("="), np.dtype(f"u{line.itemsize}")
    width = min(_DIGIT_BITS, 8 * line.itemsize)
    shifts = range(8 * line.itemsize - width, -1, -width)

    def count_digits(prefixes: set[int], shift: int) -> dict[int, Any]:
        """The keys up to each digit, among those with each prefix."""
        counts = {prefix: np.zeros(1 << width, int) for prefix in prefixes}
        for _, piece in read(line, _files.CHUNK_BYTES // _COUNTED_SHARE):
            keys = _flipped(piece[piece == piece].astype(dtype).view(unsigned), dtype.kind, False)
            keys >>= shift
            for prefix, own in counts.items():
                digits = keys[keys >> width == prefix] - (prefix << width)
                own += np.bincount(digits.astype(int), minlength=len(own))
        return {prefix: own.cumsum() for prefix, own in counts.items()}

    reached = count_digits({0}, shifts[0])
    count = int(reached[0][-1])
    if count == 0 or (count < line.size and not skip_nan):
        return np.full(len(q), np.nan)
    places = (count - 1) * np.array(q, float)
    places = places.round() if method == "nearest" else places
    wanted = [(0, int(end(place))) for place in places for end in (math.floor, math.ceil)]
    for shift in shifts:
        if shift != shifts[0]:
            reached = count_digits({prefix for prefix, _ in wanted}, shift)
        for i, (prefix, rank) in enumerate(wanted):
            digit = int(reached[prefix].searchsorted(rank, "right"))
            wanted[i] = prefix << width | digit, rank - (digit and reached[prefix][digit - 1])
    ends = _flipped(np.array([key for key, _ in wanted], unsigned), dtype.kind, True).view(dtype)
    pairs = zip(ends.reshape(-1, 2), places % 1, strict=True)
    return [quantile(pair, weight, method=method) for pair, weight in pairs]
