"""What became of one test, phase by phase, and its row in the report."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pytest

from .._base.diagnosis import Diagnosis
from .._base.errors import Stop
from .._base.status import Status
from .._bundle.format import Collected
from .._cell.context import CellContext
from .._cell.runtime import Runtime
from .._fuzz.campaign import FuzzStats
from .._matrix.cell_spec import CellSpec
from .._report.model import CellResult, without_cell
from .marks import spec_of


def planned(nodeid: str, spec: CellSpec) -> CellResult:
    """The row of a cell that has not been reached."""
    return CellResult(**_place(nodeid, spec), compiler=spec.compiler, reason="never reached")


def _place(nodeid: str, spec: CellSpec) -> dict[str, Any]:
    """The fields of a row that say which test and cell it is of."""
    return {
        "nodeid": nodeid,
        "toolkit": str(spec.toolkit.version) if spec.toolkit else None,
        "host_compiler": spec.host_name or None,
        "archs": tuple(spec.archs or ()),
        "test": without_cell(nodeid, nodeid.rfind(spec.id)),
        "gpu_model": spec.product.name if spec.product else None,
    }


@dataclass(frozen=True)
class Plan:
    """What a process collected. It is sent ahead, so that a crash can't lose a cell."""

    cells: tuple[CellResult, ...] = ()
    deselected: tuple[CellResult, ...] = ()


def planned_rows(items: Iterable[pytest.Item]) -> tuple[CellResult, ...]:
    return tuple(planned(item.nodeid, spec) for item in items if (spec := spec_of(item)))


@dataclass(frozen=True)
class Output:
    """What a process that ran tests leaves at its end."""

    plan: Plan
    notes: tuple[str, ...] = ()
    # The fields of a bundle's `Contents`.
    bundle: dict[str, Any] | None = None


OUTPUT = pytest.StashKey[Output]()
# The row that this process made last, and its data. A reporter here need not read that back.
LAST_ROW = pytest.StashKey[tuple[CellResult, object]]()
# The tests that options added, and notes on what was left out.
COLLECTED = pytest.StashKey[tuple[Collected, list[str]]]()


@dataclass
class CellOutcome:
    """Opened at a test's set-up, fed by each of its reports, and closed with its row."""

    context: CellContext
    outcome: str = "passed"
    # Why it failed or was skipped.
    reason: str = ""
    # The status with which the plugin itself ended the test early.
    ended_as: Status | None = None
    failure: Diagnosis | None = None
    command: tuple[str, ...] = ()
    # What the test raised last, before pytest saw it.
    error: BaseException | None = None
    seconds: float = 0.0
    stats: FuzzStats | None = None
    # One of several runs of the test under --cuda-fuzz.
    is_example: bool = False
    # A test of an unchanged suite, which proves something only by a launch.
    is_unchanged: bool = False
    # What a campaign found, with which the test is to fail.
    findings: str = ""
    # The body of the test is running, so a report is that of a subtest.
    in_call: bool = False
    stop_in_subtest: Stop | None = None

    def note(self, report: pytest.TestReport) -> None:
        self.seconds += report.duration
        if report.failed and self.outcome != "failed":
            self.outcome, self.reason = "failed", _headline(report)
        elif report.skipped and self.outcome == "passed" and not self.in_call:
            self.outcome, self.reason = "skipped", _skip_reason(report)

    def result(self, item: pytest.Item, runner: str) -> CellResult:
        record, spec = self.context.record, self.context.spec
        status, reason = record.status, record.reason
        if self.is_unchanged and status == "built" and not self.ended_as:
            status = "unverified"
        elif status == "unverified" and not (spec.compiler or record.idle):
            reason = "the test drives its own build"
        if self.outcome == "failed":
            status = "failed"
            reason = f"{self.failure.code}: {self.failure.summary}" if self.failure else self.reason
        elif self.outcome == "skipped" and self.ended_as != "built":
            status, reason = self.ended_as or "skipped", self.reason
        root, (path, line, _) = item.config.rootpath, item.location
        return CellResult(
            **_place(item.nodeid, spec),
            compiler=self.context.compiler or spec.compiler,
            outcome=self.outcome,
            status=status,
            reason=reason,
            images=record.images,
            ran=record.ran,
            diagnoses=tuple(dict.fromkeys(filter(None, [self.failure, *record.diagnoses]))),
            cached=record.is_cached,
            project_tests=record.project_tests,
            seconds=round(self.seconds, 4),
            command=self.command or record.command,
            resources=record.resources,
            notes=tuple(dict.fromkeys(record.notes)),
            runner=runner,
            folder=_from_root(root, record.attempts[-1][0].folder) if record.attempts else "",
            location=(path, (line or 0) + 1),
            fuzz=self.stats.summary() if self.stats else None,
        )


OUTCOME = pytest.StashKey[CellOutcome]()


def open_outcome(item: pytest.Item, runtime: Runtime, spec: CellSpec) -> CellOutcome:
    exclusive = item.get_closest_marker("cuda_exclusive") is not None
    item.stash[OUTCOME] = CellOutcome(CellContext(runtime, spec, item.nodeid, exclusive=exclusive))
    return item.stash[OUTCOME]


@lru_cache(maxsize=256)
def _from_root(root: Path, folder: Path) -> str:
    return os.path.relpath(folder, root)


def _headline(report: pytest.TestReport) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    text = crash.message if crash else str(report.longrepr)
    return next((line for line in text.splitlines() if line.strip()), "")[:500]


def _skip_reason(report: pytest.TestReport) -> str:
    if hasattr(report, "wasxfail"):
        return f"xfailed: {report.wasxfail}".removesuffix(": ")
    detail = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
    return detail.removeprefix("Skipped: ")
