"""One rank's part of a distributed reduction, as the bytes that it sends for each output."""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenfold import _core
from tenfold._accumulator import Accumulator
from tenfold._fields import FieldArray
from tenfold._libraries import Jax, Library, Torch, library_of
from tenfold._names import TRAITS
from tenfold._request import Request, aligned_factors, check_broadcasts, sorted_axes
from tenfold._wires import Wire

STATES = "states"


def size_of(code: int) -> int:
    return math.prod(_core.WORDS[code])


@dataclass(frozen=True)
class Report:
    """What a rank tells the others before any data moves."""

    #: What all ranks must have in common, by name.
    facts: dict[str, Any]
    #: The elements that it has for each output.
    rows: int
    #: The bytes that it sends for each output: of its states, or else of each of its operands.
    sizes: dict[str, int]


class Shard:
    """Checks a request. `streams` then has an array for each of `report.sizes`, whose first axis
    runs over the outputs."""

    def __init__(self, wire: Wire, request: Request, extents: Any = None) -> None:
        self.request, self.library = request, library_of(request.inputs[0])
        # An index counts elements, which `extents` may space out.
        counts_extents = extents is not None and "index" in TRAITS[request.op]
        operands = dict(zip(("x", "y"), request.inputs, strict=False)) | request.extras
        described = {name: _core.describe(self.library.source(x)) for name, x in operands.items()}
        self.codes = {name: code for name, (_, code) in described.items()}

        shape = self._shape([described[name][0] for name in ("x", "y") if name in operands])
        for name in request.extras:
            check_broadcasts(name, described[name][0], shape)
        axes = sorted_axes(request.axis, len(shape))
        self.kept = tuple(n for a, n in enumerate(shape) if a not in axes)
        self.padded = tuple(1 if a in axes else n for a, n in enumerate(shape))
        self.outputs, reduced = math.prod(self.kept), [shape[a] for a in axes]
        inner = list(extents)[1:] if counts_extents else reduced[1:]
        rows = math.prod([*reduced[:1], *inner])

        #: It has the operation and the types, and no elements.
        self.model = self.accumulator()
        self.model._state.start(list(map(self.codes.get, ("x", "y", "weights", "where"))))
        state = self.model._state.state_size()
        sizes = {name: rows * size_of(code) for name, code in self.codes.items()}
        if sum(sizes.values()) <= state and not counts_extents and self._can_rearrange(operands):
            self.streams = self._rows(operands, shape, axes, rows)
        else:
            sizes, self.streams = {STATES: state}, {STATES: self._states(wire, extents, state)}

        #: The results' types, as the shard's library has them.
        self.results = [
            _core.describe(self.library.allocate((0,), code)[1])[1]
            for code in self.model._state.result_types()
        ]
        facts = {
            "operation": request.op,
            "mode": request.mode,
            "types": {n: _core.DTYPES[code] for n, code in self.codes.items() if n != "where"},
            "result types": [_core.DTYPES[code] for code in self.results],
            "kept shape": self.padded,
            "axes": axes,
            "extents of the other reduced axes": inner if "index" in TRAITS[request.op] else None,
            "initial": repr(request.initial),
            "skip_nan, correction and ord": self.model._state.settings(),
            "data on a GPU": wire.on_gpu,
        }
        self.report = Report(facts, rows, sizes)

    def accumulator(self, axis: Any = 0, extents: Any = None) -> Accumulator:
        return Accumulator(**self.request.settings, axis=axis, extents=extents)

    def _shape(self, shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
        """That of the inputs together."""
        stand_ins = [np.broadcast_to(0, shape) for shape in shapes]
        if len(shapes) == 2:
            stand_ins = aligned_factors(stand_ins, self.request.axis, np.transpose)
        return np.broadcast_shapes(*(each.shape for each in stand_ins))

    def _can_rearrange(self, operands: dict[str, Any]) -> bool:
        arrays = operands.values()
        if any(isinstance(x, FieldArray) for x in arrays):
            return False
        kinds = {type(library_of(x)) for x in arrays}
        return kinds <= {Library, Jax} or (
            kinds == {Torch} and len({x.device for x in arrays}) == 1
        )

    def _rows(
        self, operands: dict[str, Any], shape: tuple[int, ...], axes: list[int], rows: int
    ) -> dict[str, Any]:
        xp: Any = sys.modules["torch"] if isinstance(self.library, Torch) else np
        admit = self.library.admit if xp is not np else Library(None).admit
        permute = np.transpose if xp is np else xp.permute
        arrays = {name: admit(x, False) for name, x in operands.items()}
        if "y" in arrays:
            factors = [arrays["x"], arrays["y"]]
            arrays["x"], arrays["y"] = aligned_factors(factors, self.request.axis, permute)
        order = [a for a in range(len(shape)) if a not in axes] + axes
        return {
            name: permute(xp.broadcast_to(x, shape), order).reshape(self.outputs, rows)
            for name, x in arrays.items()
        }

    def _states(self, wire: Wire, extents: Any, state: int) -> Any:
        request = self.request
        local = self.accumulator(request.axis, extents)
        local.update(
            request.inputs if len(request.inputs) == 2 else request.inputs[0], **request.extras
        )
        states = wire.empty(self.outputs * state)
        local._state.export_states(states)
        return states.reshape(self.outputs, state)
