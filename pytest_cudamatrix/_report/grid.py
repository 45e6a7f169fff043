"""Cells counted by toolkit, compiler and architecture."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from .._base.status import MEANINGS, RAN, Status, weakness
from .._base.text import natural
from .._compare.inventory import Row as Row
from .._cuda.arch import Arch, ptx_runs_on
from .model import CellResult

# The column of tests that have no architecture.
NO_ARCH = ""

_arch = lru_cache(maxsize=256)(Arch)


@dataclass(frozen=True)
class Grid:
    rows: list[Row]
    columns: list[str]
    counts: dict[tuple[Row, str], Counter[Status]]

    def square(self, row: Row, column: str) -> list[tuple[Status, int]]:
        """How many tests have each status there, strongest proof first."""
        return by_strength(self.counts.get((row, column), Counter()))

    @property
    def statuses(self) -> list[Status]:
        present = {status for counts in self.counts.values() for status in counts}
        return sorted(present, key=weakness)


def make_grid(cells: Iterable[CellResult]) -> Grid:
    counts: dict[tuple[Row, str], Counter[Status]] = defaultdict(Counter)
    for cell in cells:
        row = row_of(cell)
        for arch, status in proofs(cell).items():
            counts[row, arch][status] += 1
    rows = sorted_rows(row for row, _ in counts)
    return Grid(rows, sorted_archs(arch for _, arch in counts), dict(counts))


def proofs(cell: CellResult) -> dict[str, Status]:
    """What the cell proved for each of its architectures, which can be less than its status."""
    if not cell.archs:
        return {NO_ARCH: cell.status}
    if (cell.status != "built" and cell.status not in RAN) or is_judged_as_its_gpu(cell):
        return {str(arch): cell.status for arch in cell.archs}
    return {str(arch): _proof(cell, str(arch)) for arch in cell.archs}


def is_judged_as_its_gpu(cell: CellResult) -> bool:
    """Whether its one GPU is known to load its code, which may be for an older architecture."""
    if len(cell.archs) != 1 or not (cell.diagnoses or cell.ran):
        return False
    warned = any(d.code == "arch-missing" for d in cell.diagnoses) and cell.status != "failed"
    own = {arch.rstrip("af") for arch in cell.archs}
    ran = any((run.stood_in_for or run.arch.base) in own for run in cell.ran)
    return warned or ran


def _proof(cell: CellResult, arch: str) -> Status:
    if cell.images and not any(
        arch in (image.arch, image.arch.base)
        or (image.kind == "ptx" and ptx_runs_on(image.arch, _arch(arch)))
        for image in cell.images
    ):
        return "unverified"
    if len(cell.archs) == 1 or cell.status == "built":
        return cell.status
    vias: list[Status] = [run.via for run in cell.ran if run.arch == arch]
    return max(vias, key=weakness, default="built")


def row_of(cell: CellResult) -> Row:
    own = " ".join(axis_value(name, value) for name, value in sorted(cell.axes.items()))
    return Row(str(cell.toolkit or ""), cell.compiler or "", cell.host_compiler or "", own)


def axis_value(name: str, value: str) -> str:
    """As a rule would have it."""
    return f"{name}={value}" if re.fullmatch(r"[^\s,;]+", value) else f'{name}="{value}"'


def sorted_rows(rows: Iterable[Row]) -> list[Row]:
    return sorted(set(rows), key=lambda row: (not row.toolkit, *map(natural, row)))


def sorted_archs(archs: Iterable[str]) -> list[str]:
    return sorted(set(archs), key=lambda arch: _arch(arch).sort_key if arch else (1000, 0))


def column_name(arch: str) -> str:
    return f"sm_{arch}" if arch else "no arch"


def by_strength(counts: Counter[Status]) -> list[tuple[Status, int]]:
    return [(status, counts[status]) for status in MEANINGS if counts[status]]


def tally(cells: Iterable[CellResult]) -> str:
    """Such as "3 native, 1 built"."""
    counts = Counter(cell.status for cell in cells)
    return ", ".join(f"{count} {status}" for status, count in by_strength(counts))
