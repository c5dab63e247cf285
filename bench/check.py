"""Checks a case's result against PyTorch's arithmetic in 64 bits."""

import math
from typing import Any

import torch
from cases import Case, Operands, results

#: Operations whose result is one of the elements, and so has no error.
SELECTIONS = ("min", "max", "minmax", "max_with_index")
#: The parts of those that have two results.
PAIRS = {"minmax": ("min", "max"), "max_with_index": ("max", "argmax"), "var_mean": ("var", "mean")}


def _expected(op: str, case: Case, x: Any, present: Any) -> Any:
    axes = case.axes

    def filled(values: Any, identity: float) -> Any:
        return values if present is None else values.where(present, identity)

    def total(values: Any) -> Any:
        return filled(values, 0).sum(axes, keepdim=True)

    def mean(values: Any) -> Any:
        return total(values) / (case.length if present is None else total(present.long()))

    match op:
        case "sum" | "vecdot":
            return total(x)
        case "mean":
            return mean(x)
        case "prod":
            return filled(x, 1).prod(axes[0])
        case "min" | "max":
            sign = 1 if op == "max" else -1
            top = filled(sign * x, -math.inf).amax(axes)
            if "int" in case.dtype:  # Over no elements it is the type's own end.
                limits = torch.iinfo(getattr(torch, case.dtype))
                top = top.clamp(min=limits.min if op == "max" else -limits.max)
            return sign * (top if case.initial is None else top.clamp(min=sign * case.initial))
        case "argmax":
            top, index = filled(x, -math.inf).max(axes[0])
            return index.where(top > -math.inf, -1)
        case "any":
            return total(x != 0) > 0
        case "count_nonzero":
            return total(x != 0)
        case "var" | "std":
            return mean((x - mean(x)).abs().square()) ** (1 if op == "var" else 0.5)
        case "vector_norm":
            return torch.linalg.vector_norm(filled(x, 0), case.ord, axes)
        case "logsumexp":
            return filled(x, -math.inf).logsumexp(axes)
    raise ValueError(f"{op} has no reference")


def _agrees(case: Case, got: Any, want: Any) -> bool:
    """Allows the result's rounding and a pairwise error."""
    want = want.reshape(got.shape)
    if not (got.is_floating_point() or got.is_complex()):
        signed = got.view(torch.int64) if got.dtype == torch.uint64 else got.long()
        return bool(torch.equal(signed, want.long()))
    epsilon = torch.finfo(got.dtype).eps
    # Where the reference is no wider than the result, its own error is the larger.
    noise = 64 * 2.0**-23 if epsilon >= 2.0**-23 else 1024 * epsilon
    if case.op in ("sum", "prod", "vecdot"):
        noise *= math.sqrt(case.length)
    elif case.op in ("var", "std", "var_mean"):
        noise *= want.abs().clamp(min=1)
    elif case.op == "vector_norm" and (case.ord != 2 or epsilon < 2.0**-23):
        # Only a narrow type's 2-norm is certain to add up in a wider one.
        noise *= want / 8
    bound = 0 if case.op in SELECTIONS else 2 * epsilon * want.abs() + noise
    rounded, got = want.to(got.dtype).to(want.dtype), got.to(want.dtype)
    close = ((got - want).abs() <= bound) & want.isfinite()
    return bool((close | (got == rounded) | (got.isnan() & want.isnan())).all())


def is_right(case: Case, operands: Operands, result: Any) -> bool:
    """A GPU, if there is one, works out the reference: a CPU takes longer than all the timing."""
    judge = "cuda" if torch.cuda.is_available() else "cpu"
    x, y, present = Operands(*(None if each is None else each.to(judge) for each in operands))
    wraps = case.op == "prod" and "int" in case.dtype
    wide = x.to(torch.complex128 if x.is_complex() else torch.int64 if wraps else torch.float64)
    if y is not None:
        wide = wide.conj() * y.to(wide.dtype)
    if case.option == "skip_nan":
        present = ~wide.isnan()
    return all(
        _agrees(case, got.to(judge), _expected(op, case, wide, present))
        for op, got in zip(PAIRS.get(case.op, [case.op]), results(result), strict=True)
    )
