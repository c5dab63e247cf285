"""Any reduction of any strided tensor, at the speed of memory, with the same bits every time."""

from tenfold import _core, distributed
from tenfold._accumulator import Accumulator
from tenfold._fields import as_field
from tenfold._forms import explain, reduce, reduce_axis, reduce_modes, reduce_to, sum_into
from tenfold._reductions import (
    all,
    any,
    argmax,
    argmin,
    count_nonzero,
    logsumexp,
    max,
    max_with_index,
    mean,
    min,
    min_with_index,
    minmax,
    prod,
    std,
    sum,
    var,
    var_mean,
    vecdot,
    vector_norm,
)
from tenfold._system import get_num_threads, set_num_threads
from tenfold._tracing import map_reduce, where

__version__: str = _core.VERSION
__all__ = [
    "Accumulator",
    "all",
    "any",
    "argmax",
    "argmin",
    "as_field",
    "count_nonzero",
    "distributed",
    "explain",
    "get_num_threads",
    "logsumexp",
    "map_reduce",
    "max",
    "max_with_index",
    "mean",
    "min",
    "min_with_index",
    "minmax",
    "prod",
    "reduce",
    "reduce_axis",
    "reduce_modes",
    "reduce_to",
    "set_num_threads",
    "std",
    "sum",
    "sum_into",
    "var",
    "var_mean",
    "vecdot",
    "vector_norm",
    "where",
]
