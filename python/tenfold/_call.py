"""The one way from a public function to the engine, by way of any library that must see it."""

import sys
from typing import Any

import numpy as np

from tenfold import _core, _eager
from tenfold._libraries import Torch, has_tracer, is_lazy
from tenfold._names import OPS, ORDERED, dtype_code
from tenfold._request import Fields, Request
from tenfold._traced import Traced


def call(fields: Fields) -> Any:
    """Returns the result, or a tuple where there are several.

    Takes a Request, or its fields as far as `mode`: making one would add a sixth to a small call.
    """
    x = fields[1][0]
    torch = None if type(x) is np.ndarray else sys.modules.get("torch")
    compiling = torch is not None and torch.compiler.is_dynamo_compiling()
    if not compiling and (result := _core.reduce_plainly(fields, dtype_code)) is not None:
        return result

    request = fields if isinstance(fields, Request) else Request(*fields)
    for array in request.operands:
        if isinstance(array, Traced):
            return array._trace.reduce(request)
    if torch is not None and isinstance(x, torch.Tensor):
        if compiling or Torch.is_watching(request.operands):
            from tenfold import _fused_operator, _operator, _order_operator

            other = _order_operator if request.op in ORDERED else _fused_operator
            operator = _operator if request.op in OPS else other
            if operator.serves(request):
                return operator.reduce(request)
        if compiling:  # It runs outside the graph, or is refused there.
            return torch.compiler.disable(call)(request)
    if has_tracer(request.operands):
        from tenfold import _jax_operator

        if _jax_operator.serves(request):
            return _jax_operator.reduce(request)
    if any(map(is_lazy, request.operands)):
        from tenfold import _dask

        # Beside a first input that is at hand, a lazy one may be computed instead.
        if is_lazy(x) or _dask.serves(request):
            return _dask.reduce(request)
    return _eager.run(request)
