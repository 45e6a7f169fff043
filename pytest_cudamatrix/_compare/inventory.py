"""One side of a comparison: every kernel that was built, and where none could be seen."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from .._cuda.resources import Resources


class Row(NamedTuple):
    """What built a kernel. An axis that its test doesn't use is empty, as all are for a binary."""

    toolkit: str = ""
    compiler: str = ""
    host_compiler: str = ""
    # The user's own, as in "opt=2 std=17".
    axes: str = ""

    def __str__(self) -> str:
        words = (self.toolkit and f"CUDA {self.toolkit}", *self[1:])
        return " ".join(filter(None, words)) or "no toolkit"


class Origin(NamedTuple):
    """How to find a kernel again: its file, which of that file's images, and its symbol."""

    file: str
    image: int
    symbol: str


class Item(NamedTuple):
    where: str
    row: Row
    used: Resources
    origin: Origin | None = None


@dataclass
class Inventory:
    name: str
    items: list[Item] = field(default_factory=list)
    # Oldest toolkit first, and with those that built nothing.
    rows: list[Row] = field(default_factory=lambda: [Row()])
    # Why kernels may be missing, by test or file, row and architecture. An empty one means any.
    gaps: dict[tuple[str, Row, str], str] = field(default_factory=dict)
    # PTX images, whose kernels have no figures yet.
    ptx: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def gap(self, where: str, row: Row, arch: str) -> str:
        keys = ((w, row, a) for w in (where, "") for a in (arch.rstrip("af"), ""))
        return next((self.gaps[key] for key in keys if key in self.gaps), "")
