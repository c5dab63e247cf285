"""The rounds of a distributed reduction. In each, every rank owns a share of some outputs: it gets
all ranks' bytes for those, reduces them, and gives the results to all."""

import math
from collections.abc import Sequence
from typing import Any

from tenfold import _core, _eager
from tenfold._accumulator import Accumulator
from tenfold._fields import is_typed, with_fields
from tenfold._libraries import library_of
from tenfold._names import DOTS, TRAITS
from tenfold._request import Request
from tenfold._shards import STATES, Report, Shard, size_of
from tenfold._wires import Wire

#: A message is long enough to hide its latency, and on the CPU stays in a cache until it is used.
HOST_MESSAGE_BYTES = 1 << 20
GPU_MESSAGE_BYTES = 1 << 25
#: MPI before 4.0 counts the bytes of a whole round in an int.
ROUND_BYTES = 1 << 30


class Exchange:
    def __init__(self, wire: Wire, shard: Shard, reports: Sequence[Report]) -> None:
        self._wire, self._shard, self._reports = wire, shard, reports
        widest = max(
            sum(map(size_of, shard.results)), *(sum(each.sizes.values()) for each in reports)
        )
        message = GPU_MESSAGE_BYTES if wire.on_gpu else HOST_MESSAGE_BYTES
        longest = min(message, ROUND_BYTES // wire.size) // widest
        self._share = max(1, min(longest, math.ceil(shard.outputs / wire.size)))
        names = sorted({name for each in reports for name in each.sizes})
        #: For each stream, the bytes that each rank has for an output.
        self._sizes = {name: [each.sizes.get(name, 0) for each in reports] for name in names}
        self._inboxes = {
            name: wire.empty(self._share * sum(sizes)) for name, sizes in self._sizes.items()
        }

    def run(self, keepdims: bool) -> Any:
        wire, shard, library = self._wire, self._shard, self._shard.library
        shape = shard.padded if keepdims else shard.kept
        results = [library.allocate(shape, code) for code in shard.results]
        sizes, step = list(map(size_of, shard.results)), self._share * wire.size
        # There is a round even for no outputs, so that what has no result is refused.
        for first in range(0, max(shard.outputs, 1), step):
            count = min(step, shard.outputs - first)
            padding = -count % wire.size
            in_place = padding == 0 and wire.can_write(results[0][0])
            boxes = [
                wire.bytes_of(result)[first * size : (first + count) * size]
                if in_place
                else wire.empty((count + padding) * size)
                for (result, _), size in zip(results, sizes, strict=True)
            ]
            self._round(first, count, boxes)
            if in_place:
                continue
            for (_, target), box, size in zip(results, boxes, sizes, strict=True):
                _core.copy(box[: count * size], target, first * size, library.stream_handle())
        arrays = library.deliver_all([result for result, _ in results])
        return with_fields(arrays, shard.results) if is_typed(shard.request.inputs) else arrays

    def _round(self, first: int, count: int, boxes: list[Any]) -> None:
        """Fills a box with each result of `count` outputs, from `first` on."""
        wire = self._wire
        share = math.ceil(count / wire.size)
        shares = [max(0, min(share, count - rank * share)) for rank in range(wire.size)]
        own = shares[wire.rank]
        for name, sizes in self._sizes.items():
            stream = self._shard.streams.get(name)
            wire.all_to_all(
                wire.empty(0) if stream is None else wire.bytes_of(stream[first : first + count]),
                [each * sizes[wire.rank] for each in shares],
                self._inboxes[name][: own * sum(sizes)],
                [own * size for size in sizes],
            )

        parts = [box.reshape(wire.size, len(box) // wire.size)[wire.rank] for box in boxes]
        outs = [
            wire.typed(part[: own * size_of(code)], code)
            for part, code in zip(parts, self._shard.results, strict=True)
        ]
        (self._reduce_at_once if self._is_free() else self._merge_in_order)(own, outs)
        for part, box in zip(parts, boxes, strict=True):
            wire.all_gather(part, box)

    def _is_free(self) -> bool:
        """Whether the rows may be reduced in any order. That way exact mode has its fast pass."""
        request = self._shard.request
        return (
            request.mode == "exact"
            and not {"index", "needs_initial"} & set(TRAITS[request.op])
            and all(each.sizes.keys() == self._sizes.keys() - {STATES} for each in self._reports)
        )

    def _received(self, name: str, rank: int, own: int) -> Any:
        sizes = self._sizes[name]
        return self._inboxes[name][own * sum(sizes[:rank]) : own * sum(sizes[: rank + 1])]

    def _typed(self, name: str, buffer: Any) -> Any:
        return self._wire.typed(buffer, self._shard.codes.get(name, _core.DTYPES.index("bool")))

    def _rows(self, name: str, rank: int, own: int) -> Any:
        rows = self._typed(name, self._received(name, rank, own))
        return rows.reshape(own, self._reports[rank].rows).T

    def _reduce_at_once(self, own: int, outs: list[Any]) -> None:
        rows = [each.rows for each in self._reports]

        def joined(name: str) -> Any:
            if max(rows) > 1:
                return self._wire.xp.concat([self._rows(name, r, own) for r in range(len(rows))])
            inbox = self._inboxes[name][: own * sum(self._sizes[name])]
            return self._typed(name, inbox).reshape(sum(rows), own)

        arrays = {name: joined(name) for name in self._sizes}
        request: Request = self._shard.request._replace(
            inputs=tuple(arrays.pop(name) for name in ("x", "y") if name in arrays),
            axis=0,
            dtype=None,
            out=tuple(outs),
        )
        _eager.run(request._replace(**arrays))

    def _merge_in_order(self, own: int, outs: list[Any]) -> None:
        total: Accumulator = self._shard.accumulator()
        for rank, report in enumerate(self._reports):
            if STATES in report.sizes:
                states = self._received(STATES, rank, own)
                total._state.merge_states(self._shard.model._state, states, report.rows)
                continue
            arrays = {name: self._rows(name, rank, own) for name in report.sizes}
            x = arrays.pop("x")
            total.update((x, arrays.pop("y")) if self._shard.request.op in DOTS else x, **arrays)
        library = library_of(outs[0])
        targets = (library.source(out, True) for out in outs)
        total._finish(False, lambda *_: (None, next(targets)), library.stream_handle())
