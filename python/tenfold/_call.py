"""The one way from a public function to the engine."""

import sys
from typing import Any

import numpy as np

from tenfold import _core
from tenfold._libraries import library_of, scalar
from tenfold._names import OPS, dtype_code, is_exact

Axis = int | tuple[int, ...] | list[int] | None
Extras = dict[str, Any] | None


def call(
    op: str,
    inputs: tuple[Any, ...],
    axis: Axis = None,
    keepdims: bool = False,
    dtype: Any = None,
    out: Any = None,
    where: Any = None,
    initial: Any = None,
    skip_nan: bool = False,
    mode: str = "deterministic",
    extras: Extras = None,
) -> Any:
    """Returns the result, or a tuple where there are several."""
    x = inputs[0]
    torch = None if type(x) is np.ndarray else sys.modules.get("torch")
    compiling = torch is not None and torch.compiler.is_dynamo_compiling()
    if dtype is out is where is initial is extras is None and len(inputs) == 1 and not compiling:
        result = _core.reduce_plainly(
            OPS[op], x, axis, bool(keepdims), bool(skip_nan), is_exact(mode)
        )
        if result is not None:
            return result

    if _is_special(inputs):
        keywords = {
            "axis": axis,
            "keepdims": keepdims,
            "dtype": dtype,
            "out": out,
            "where": where,
            "initial": initial,
            "skip_nan": skip_nan,
            "mode": mode,
            "extras": extras,
        }
        if hasattr(x, "__dask_graph__"):
            from tenfold._dask import reduce_lazily

            return reduce_lazily(op, inputs, **keywords)
        from tenfold._operator import through_operator

        return through_operator(op, inputs, **keywords)

    library = library_of(x)
    outs = out if out is None or isinstance(out, tuple) else (out,)
    sources = [library.source(array) for array in inputs]
    mask = None if where is None or where is True else library.source(where)
    targets = None if outs is None else [library.source(array, True) for array in outs]
    results = _core.reduce(
        OPS[op],
        sources,
        axis,
        bool(keepdims),
        None if dtype is None else dtype_code(dtype),
        targets,
        mask,
        None if initial is None else scalar(initial),
        bool(skip_nan),
        is_exact(mode),
        extras,
        library.allocate,
        library.stream,
    )
    if isinstance(results, _core.Plan):
        return results
    library.finish()
    if outs is not None:
        library.mark_written(outs)
        return out
    return (
        library.deliver(results[0]) if len(results) == 1 else tuple(map(library.deliver, results))
    )


def _is_special(inputs: tuple[Any, ...]) -> bool:
    """Whether Dask, autograd or torch.compile has to see this call."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(inputs[0], torch.Tensor):
        if torch.compiler.is_dynamo_compiling():
            return True
        wanted = inputs[0].requires_grad or getattr(inputs[-1], "requires_grad", False)
        return bool(wanted and torch.is_grad_enabled())
    return hasattr(inputs[0], "__dask_graph__")


def tuning_extras(
    op: str, correction: float | None, ddof: float | None, ord: float | None
) -> dict[str, Any]:
    """The keywords that only var, std, var_mean and vector_norm take."""
    if correction is not None and ddof is not None:
        raise ValueError(
            f"correction is {correction} and ddof is {ddof}; expected only one of them"
        )
    given = {"correction": ddof if correction is None else correction, "ord": ord}
    extras = {name: scalar(value) for name, value in given.items() if value is not None}
    for name, value in extras.items():
        if op not in (("vector_norm",) if name == "ord" else ("var", "std", "var_mean")):
            raise ValueError(f"{name} is {value!r}, which {op} does not take; expected None")
    return extras
