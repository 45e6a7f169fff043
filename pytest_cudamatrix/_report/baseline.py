"""A report as one side of a comparison, and a run held against its baseline."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from .._compare.diff import compare
from .._compare.inventory import Inventory, Item
from .._compare.rules import Rule
from .changes import broken_rules
from .grid import row_of, sorted_rows
from .model import Report

_THIS_RUN = "this run"
_WITHOUT_KERNELS = {
    "failed": "failed",
    "skipped": "was skipped or never reached",
    "unsupported": "is unsupported",
    "unverified": "showed no build",
}


def inventory_of_report(report: Report, name: str) -> Inventory:
    inventory = Inventory(name, rows=sorted_rows(map(row_of, report.cells)))
    items: dict[Item, None] = {}
    for cell in report.cells:
        row = row_of(cell)
        items.update((Item(cell.test, row, used), None) for used in cell.resources)
        if why := _WITHOUT_KERNELS.get(cell.status):
            for arch in cell.archs or [""]:
                inventory.gaps[cell.test, row, arch.rstrip("af")] = f"their cell {why} in {name}"
    inventory.items = list(items)
    return inventory


def with_changes(
    run: Report, baseline: Inventory, rules: Sequence[Rule], left_out: Callable[[str], bool]
) -> Report:
    """What a run was not asked to build has not gone: a test may be `left_out` of it."""
    now = inventory_of_report(run, _THIS_RUN)
    archs = {arch.rstrip("af") for cell in run.cells for arch in cell.archs}
    archs |= {item.used.arch.rstrip("af") for item in now.items}
    reached = {(c.test, row_of(c), a.rstrip("af")) for c in run.cells for a in c.archs or [""]}
    for where, arch in {(item.where, item.used.arch.rstrip("af")) for item in baseline.items}:
        for row in now.rows:
            if arch not in archs:
                now.gaps["", row, arch] = f"{_THIS_RUN} has no cell for sm_{arch}"
            elif not {(where, row, arch), (where, row, "")} & reached and left_out(where):
                now.gaps[where, row, arch] = f"their test is not part of {_THIS_RUN}"
    diff = compare(baseline, now, rules)
    problems = (*run.problems, *broken_rules(diff.changes))
    if rules and not any(totals.compared for totals in diff.comparison.totals):
        problems += (f"--cuda-fail-on checked nothing: no kernel is also in {baseline.name}",)
    return replace(run, comparison=diff.comparison, changes=diff.changes, problems=problems)
