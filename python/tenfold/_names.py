"""The names of operations, types and functions, and the numbers that the engine knows them by."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tenfold import _core

OPS = {name: code for code, name in enumerate(_core.OPS)}
DTYPES = {name: code for code, name in enumerate(_core.DTYPES)}
FUNCTIONS = {name: code for code, name in enumerate(_core.FUNCTIONS)}
MODES = {"deterministic": False, "exact": True}

FIRST_FIELD = DTYPES["koalabear"]
FIELDS = _core.DTYPES[FIRST_FIELD:]

# From the engine's table of operations.
PAIRS = tuple(op for op in OPS if "pair" in _core.TRAITS[op])
DOTS = tuple(op for op in OPS if "dot" in _core.TRAITS[op])
TRAITS = {op: tuple(traits) for op, traits in _core.TRAITS.items()}

FUSED = ("softmax", "log_softmax", "rms_norm", "layer_norm", "cross_entropy")
#: The requests of `_order`. A median is a quantile's.
ORDERED = ("top_k", "quantile", "cumulative_sum", "cumulative_prod")
METHODS = ("linear", "lower", "higher", "nearest", "midpoint")

_OP_ALIASES = {"add": "sum", "mul": "prod"}
# cuTENSOR's names, where they differ from NumPy's.
_FUNCTION_ALIASES = {
    "abs": "absolute",
    "neg": "negative",
    "rcp": "reciprocal",
    "conj": "conjugate",
    "soft_plus": "softplus",
    "soft_sign": "softsign",
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "asinh": "arcsinh",
    "acosh": "arccosh",
    "atanh": "arctanh",
}


def refusal(argument: str, value: object, choices: Iterable[str]) -> ValueError:
    return ValueError(f"{argument} is {value!r}; expected one of {', '.join(choices)}")


def op_name(op: object) -> str:
    if isinstance(op, str) and _OP_ALIASES.get(op, op) in OPS:
        return _OP_ALIASES.get(op, op)
    raise refusal("op", op, OPS)


def is_exact(mode: object) -> bool:
    if isinstance(mode, str) and mode in MODES:
        return MODES[mode]
    raise refusal("mode", mode, MODES)


def function_code(argument: str, name: object) -> int:
    if isinstance(name, str) and _FUNCTION_ALIASES.get(name, name) in FUNCTIONS:
        return FUNCTIONS[_FUNCTION_ALIASES.get(name, name)]
    raise refusal(argument, name, _core.FUNCTIONS[: FUNCTIONS["add"]])


def dtype_code(dtype: Any) -> int:
    """Accepts a name, or a type of NumPy, ml_dtypes, PyTorch, CuPy or JAX."""
    name = dtype if isinstance(dtype, str) else str(dtype).removeprefix("torch.")
    if name not in DTYPES:
        try:
            name = np.dtype(dtype).name
        except TypeError:
            pass
    if name not in DTYPES:
        raise TypeError(f"dtype is {dtype!r}; expected one of {', '.join(DTYPES)}")
    return DTYPES[name]
