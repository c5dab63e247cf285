"""Threads, and where to find NVRTC."""

import operator
import sys
from pathlib import Path

from tenfold import _core


def set_num_threads(count: int, /) -> None:
    """Sets how many threads CPU reductions use, the caller included. It changes no bit.

    Example:
        >>> before = tenfold.get_num_threads()
        >>> tenfold.set_num_threads(3)
        >>> tenfold.get_num_threads()
        3
        >>> tenfold.set_num_threads(before)
    """
    if not hasattr(count, "__index__") or abs(operator.index(count)) >= 2**31:
        raise TypeError(f"the number of threads is {count!r}; expected a small integer")
    _core.set_num_threads(operator.index(count))


def get_num_threads() -> int:
    """By default TENFOLD_NUM_THREADS, else OMP_NUM_THREADS, else this process's share of CPUs.

    Example:
        >>> tenfold.get_num_threads() >= 1
        True
    """
    return _core.get_num_threads()


# NVIDIA's wheels, which the `cuda` extra, PyTorch and CuPy bring, lie outside the loader's path.
for _folder in sys.path:
    for _library in sorted(
        Path(_folder, "nvidia").glob("cu*/lib/libnvrtc.so.1[2-9]"), reverse=True
    ):
        _core.add_nvrtc_candidate(str(_library))
