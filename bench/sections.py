"""The kinds of measurement, whose means and tables are kept apart."""

from collections.abc import Iterable
from typing import Any

Row = dict[str, Any]
#: Any other group is one of the suite's, or of a draw.
_APART = (
    "small",
    "sweep",
    "fused",
    "hostile",
    "weights",
    "layers",
    "decoding",
    "lengths",
    "groups",
    "ready groups",
    "order",
    "ordered data",
)


def by_section(rows: Iterable[Row]) -> dict[str, list[Row]]:
    sections: dict[str, list[Row]] = {}
    for row in rows:
        sections.setdefault(row["group"] if row["group"] in _APART else "large", []).append(row)
    return sections
