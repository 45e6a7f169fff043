"""Gathering the plans and outputs of workers that each collect other tests."""

from __future__ import annotations

from collections.abc import Iterable

import pytest

from ..._cuda.plain_data import from_data, to_data
from ..._matrix.cell_spec import CellSpec
from ..._report.model import CellResult
from ..._verdict.judge import Rules, judge
from ..._verdict.observation import Ending, Observation, Verdict
from ..outcome import Output, Plan, planned, with_verdict
from .cell_worker import VERDICT
from .ids import with_cell


class Rows:
    def __init__(self) -> None:
        self._cells: dict[str, CellResult] = {}
        self._deselected: dict[str, CellResult] = {}
        self._notes: dict[str, None] = {}
        self.problems: list[str] = []

    @property
    def output(self) -> Output:
        plan = Plan(tuple(self._cells.values()), tuple(self._deselected.values()))
        return Output(plan, tuple(self._notes), problems=tuple(dict.fromkeys(self.problems)))

    def expect(self, ids: Iterable[str], spec: CellSpec) -> None:
        self._cells |= {nodeid: planned(nodeid, spec) for nodeid in ids}

    def take_plan(self, data: object) -> None:
        plan = from_data(data, Plan)
        self._cells = {cell.nodeid: cell for cell in plan.cells} | self._cells
        self._deselected |= {cell.nodeid: cell for cell in plan.deselected}

    def take_output(self, data: object) -> None:
        output = from_data(data, Output)
        self.take_plan(to_data(output.plan))
        self._notes |= dict.fromkeys(output.notes)

    def add_uncollected(self, report: pytest.CollectReport, spec: CellSpec) -> None:
        """A file that gave no tests in a cell still has a row there."""
        row = planned(with_cell(report.nodeid or "collection", spec.id), spec)
        if isinstance(report.longrepr, tuple | list):
            reason = report.longrepr[2].removeprefix("Skipped: ").removeprefix(f"{spec.id}: ")
            ending = Ending("skipped", reason)
        else:
            lines = str(report.longrepr).strip().splitlines() or [""]
            reason = f"it can't be collected: {lines[-1].removeprefix('E').strip()}"[:500]
            ending = Ending("failed", reason)
        verdict = judge(Observation(), ending, Rules())
        if own := getattr(report, VERDICT, None):
            judged = from_data(own, Verdict)
            verdict = judged if judged.failure or judged.status == "unsupported" else verdict
        self._cells[row.nodeid] = with_verdict(row, verdict)
