"""Runs a request on arrays that their libraries lend, or stages it for XLA."""

from typing import Any

from tenfold import _core
from tenfold._fields import is_typed, with_fields
from tenfold._libraries import Staged, has_tracer, library_of, scalar
from tenfold._names import dtype_code
from tenfold._request import Request, as_tuple


def run(request: Request) -> Any:
    """Returns the result, a tuple where there are several, or the plan if one is wanted."""
    library = (Staged if has_tracer(request.operands) else library_of)(request.inputs[0])
    out, mask = request.out, request.mask
    outs = () if out is None else as_tuple(out)
    # The sources must outlive `finish`.
    inputs = [library.source(array) for array in request.inputs]
    where = None if mask is None else library.source(mask)
    weights = None if request.weights is None else library.source(request.weights)
    targets = [library.source(array, True) for array in outs]
    codes: list[int] = []

    def allocate(shape: tuple[int, ...], code: int) -> tuple[Any, Any]:
        codes.append(code)
        return library.allocate(shape, code)

    results = (_core.stage if library.stages else _core.reduce)(
        request,
        inputs,
        where,
        weights,
        targets,
        None if request.dtype is None else dtype_code(request.dtype),
        None if request.initial is None else scalar(request.initial),
        allocate,
        library.stream,
    )
    if isinstance(results, _core.Plan):
        return results
    library.finish()
    if out is None:
        arrays = library.deliver_all(results)
        return with_fields(arrays, codes) if is_typed(request.inputs) else arrays
    for array in outs:
        library_of(array).mark_written()
    return out
