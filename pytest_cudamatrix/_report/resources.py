"""Each kernel's registers and memory, side by side across the cells that built it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from .._base.text import natural
from .._cuda.resources import Resources
from .grid import Row, row_of, sorted_archs, sorted_rows
from .model import CellResult


@dataclass(frozen=True)
class Usage:
    """One kernel of one test: for each architecture, what it takes under each compiler."""

    test: str
    kernel: str
    by_arch: dict[str, dict[Row, Resources]]

    @property
    def spills(self) -> set[int]:
        every = (used for rows in self.by_arch.values() for used in rows.values())
        return {used.spill_bytes for used in every if used.spills_known}


def usages(cells: Iterable[CellResult]) -> list[Usage]:
    """Those whose spills differ come first. Of several builds in a cell, the hungriest counts."""
    found: dict[tuple[str, str], dict[str, dict[Row, Resources]]] = defaultdict(dict)
    for cell in cells:
        if cell.resources:
            test, row = cell.test, row_of(cell)
            for used in cell.resources:
                rows = found[test, used.kernel].setdefault(str(used.arch), {})
                rows[row] = max(used, rows.get(row, used), key=_appetite)
    table = [
        Usage(test, kernel, {arch: _in_order(archs[arch]) for arch in sorted_archs(archs)})
        for (test, kernel), archs in found.items()
    ]
    return sorted(table, key=lambda u: (len(u.spills) < 2, natural(u.test), natural(u.kernel)))


def _appetite(used: Resources) -> tuple[int, ...]:
    memory = (used.stack_bytes, used.shared_bytes, used.constant_bytes)
    return (used.spill_bytes, used.registers, *memory)


def _in_order(rows: dict[Row, Resources]) -> dict[Row, Resources]:
    return {row: rows[row] for row in sorted_rows(rows)}
