"""Any reduction of any strided tensor, at the speed of memory, with the same bits every time."""

from tenfold import _core, distributed
from tenfold._accumulator import Accumulator
from tenfold._fields import as_field
from tenfold._forms import reduce, reduce_axis, reduce_modes, reduce_to, sum_into
from tenfold._fuse import fuse
from tenfold._fused import cross_entropy, layer_norm, log_softmax, rms_norm, softmax
from tenfold._groups import Groups, reduce_by_key, reduce_many, reduce_segments
from tenfold._maps import map_reduce, where
from tenfold._order import cumulative_prod, cumulative_sum, median, quantile, top_k
from tenfold._plans import explain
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

__version__: str = _core.VERSION
__all__ = [
    "Accumulator",
    "Groups",
    "all",
    "any",
    "argmax",
    "argmin",
    "as_field",
    "count_nonzero",
    "cross_entropy",
    "cumulative_prod",
    "cumulative_sum",
    "distributed",
    "explain",
    "fuse",
    "get_num_threads",
    "layer_norm",
    "log_softmax",
    "logsumexp",
    "map_reduce",
    "max",
    "max_with_index",
    "mean",
    "median",
    "min",
    "min_with_index",
    "minmax",
    "prod",
    "quantile",
    "reduce",
    "reduce_axis",
    "reduce_by_key",
    "reduce_many",
    "reduce_modes",
    "reduce_segments",
    "reduce_to",
    "rms_norm",
    "set_num_threads",
    "softmax",
    "std",
    "sum",
    "sum_into",
    "top_k",
    "var",
    "var_mean",
    "vecdot",
    "vector_norm",
    "where",
]
