"""A project's own tests, such as CTest's, across the cells that ran them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._base.text import natural
from .grid import by_strength
from .model import CellResult, ProjectTest
from .patterns import squares_of
from .printable import counted, some


class AcrossCells(NamedTuple):
    name: str
    tally: str
    failed: bool
    # Where and why it failed; or else why it proved no more.
    detail: str


def totals(cells: Sequence[CellResult]) -> str:
    """Such as "3 tests in 2 cells: 5 native, 1 failed"; empty if there are none."""
    own = [cell for cell in cells if cell.project_tests]
    names = {(cell.test, test.name) for cell in own for test in cell.project_tests}
    tally = _tally(test for cell in own for test in cell.project_tests)
    return f"{counted(len(names), 'test')} in {counted(len(own), 'cell')}: {tally}" * bool(own)


def each_test(cells: Sequence[CellResult]) -> list[AcrossCells]:
    """Those that failed come first. A name is led by its node's if several nodes have tests."""
    several = len({cell.test for cell in cells if cell.project_tests}) > 1
    groups: dict[str, list[tuple[CellResult, ProjectTest]]] = defaultdict(list)
    for cell in cells:
        for test in cell.project_tests:
            groups[f"{cell.test}: {test.name}" if several else test.name].append((cell, test))
    found = []
    for name, runs in groups.items():
        failed = [(cell, test) for cell, test in runs if test.status == "failed"]
        reasons = some(sorted({test.reason for _, test in failed or runs if test.reason}), "; ", 2)
        where = f"failed {squares_of(cell for cell, _ in failed)}" * bool(failed)
        detail = ": ".join(filter(None, (where, reasons)))
        found.append(AcrossCells(name, _tally(test for _, test in runs), bool(failed), detail))
    return sorted(found, key=lambda test: (not test.failed, natural(test.name)))


def _tally(tests: Iterable[ProjectTest]) -> str:
    counts = by_strength(Counter(test.status for test in tests))
    return ", ".join(f"{count} {status}" for status, count in counts)
