"""What a call would do, without running it."""

from collections.abc import Callable
from typing import Any, cast

from tenfold import _core, _eager, _fused, _groups, _order
from tenfold._forms import dispatch, operands_of
from tenfold._fuse import Fused
from tenfold._names import FUSED, ORDERED
from tenfold._request import Axis, Form, Request, as_tuple
from tenfold._traced import Trace, Traced
from tenfold._typing import ArrayLike


class _Listener(Trace):
    """Catches the request that a public function makes of a stand-in."""

    def reduce(self, request: Request) -> Request:
        return request


def plan(
    x: Any, op: str | Callable[..., Any], axis: Axis, architecture: str | None, **keywords: Any
) -> _core.Plan:
    form = Form(architecture=architecture or "")
    arrays = as_tuple(x)
    if axis is not None:
        keywords["axis"] = axis
    if isinstance(op, Fused):
        result = op._run(form.architecture, arrays, keywords)
    elif op in ("reduce_segments", "reduce_by_key", "reduce_many"):
        result = getattr(_groups, op)(*arrays, **keywords, _architecture=form.architecture)
    elif op in (*FUSED, *ORDERED, "median"):
        stand_in = Traced(_core.Expr.input(0), _Listener())
        request = getattr(_fused if op in FUSED else _order, op)(stand_in, *arrays[1:], **keywords)
        result = _eager.run(request._replace(inputs=(arrays[0], *request.inputs[1:]), form=form))
    else:
        result = dispatch(op, operands_of(x, op), form, keywords)
    return cast("_core.Plan", result)


def explain(
    x: ArrayLike,
    op: str | Callable[..., Any] = "sum",
    axis: Axis = None,
    *,
    architecture: str | None = None,
    **keywords: Any,
) -> str:
    """Describes the plan for a call, without running it.

    `op` names a reduction or a function such as "softmax", or is a function of `fuse`. Where it
    takes several positional arguments, `x` is a tuple. `axis` defaults to the function's own. With
    an `architecture` such as "sm_90", it is the plan for that GPU, which need not be here.

    Example:
        >>> plan = tenfold.explain(np.ones((64, 1000)), "sum", axis=1, architecture="sm_90")
        >>> "rows" in plan
        True
    """
    return plan(x, op, axis, architecture, **keywords).describe()
