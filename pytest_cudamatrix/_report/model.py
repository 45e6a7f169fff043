"""What a run proved, cell by cell. These names are those of the JSON report."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from .._base.diagnosis import Diagnosis
from .._base.status import RAN, Status, Via
from .._base.text import natural
from .._compare.model import Change, Comparison
from .._compare.results import Results
from .._cuda.arch import Arch
from .._cuda.image import Image
from .._cuda.resources import Resources


@dataclass(frozen=True)
class Ran:
    """The code for `arch` ran on `gpu`, whose driver serves the CUDA version `driver`."""

    arch: Arch
    via: Via
    gpu: str = ""
    driver: str = ""
    # The architecture whose limits that GPU had meanwhile, if not simply its own.
    stood_in_for: Arch | None = None
    # The instructions that were replaced by sequences for that GPU.
    lowered: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finding:
    flags: tuple[str, ...] = ()
    code: str = ""
    summary: str = ""
    command: tuple[str, ...] = ()


@dataclass(frozen=True)
class FuzzSummary:
    """`statuses` and `codes` count the examples."""

    examples: int = 0
    statuses: dict[str, int] = field(default_factory=dict)
    codes: dict[str, int] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class ProjectTest:
    """One of a project's own tests within a node, as CTest names it."""

    name: str
    status: Status
    reason: str = ""
    seconds: float = 0.0


@dataclass(frozen=True)
class CellResult:
    """One test in one cell. An axis that the test doesn't use is None, or empty."""

    nodeid: str
    toolkit: str | None = None
    compiler: str | None = None
    host_compiler: str | None = None
    archs: tuple[Arch, ...] = ()
    outcome: str = "skipped"
    status: Status = "skipped"
    reason: str = ""
    images: tuple[Image, ...] = ()
    ran: tuple[Ran, ...] = ()
    diagnoses: tuple[Diagnosis, ...] = ()
    cached: bool = False
    seconds: float = 0.0
    command: tuple[str, ...] = ()
    resources: tuple[Resources, ...] = ()
    notes: tuple[str, ...] = ()
    runner: str = ""
    location: tuple[str, int] | None = None
    fuzz: FuzzSummary | None = None
    # The node id without the cell, which is the same in all the cells of one test.
    test: str = ""
    # Where its last compiler ran, from the root folder. Paths in the evidence start there.
    folder: str = ""
    gpu_model: str | None = None
    project_tests: tuple[ProjectTest, ...] = ()
    # Its values on the user's own axes.
    axes: dict[str, str] = field(default_factory=dict, hash=False)
    # Under --cuda-compare.
    results: Results | None = None

    @property
    def used_a_gpu(self) -> bool:
        """It has no `ran` rows if one of its project's tests could not run, even if others did."""
        return bool(self.ran) or any(test.status in RAN for test in self.project_tests)


@dataclass(frozen=True)
class Shard:
    """Share `number` of `total` of a run. `plan` is the same for all shares of one run."""

    number: int
    total: int
    plan: str = ""
    # What was asked for. Only all shares together can show that something was built for each.
    archs: tuple[str, ...] = ()
    toolkits: tuple[str, ...] = ()


@dataclass(frozen=True)
class Report:
    """A whole run. `problems` are failures of the run that belong to no cell."""

    gpus: tuple[dict[str, Any], ...] = ()
    toolkits: tuple[dict[str, Any], ...] = ()
    cells: tuple[CellResult, ...] = ()
    problems: tuple[str, ...] = ()
    interrupted: bool = False
    # What was asked for and had no effect, and the like.
    notes: tuple[str, ...] = ()
    # With a baseline. A broken rule is among the problems too.
    comparison: Comparison | None = None
    changes: tuple[Change, ...] = ()
    # The shares that it holds of runs that it does not hold whole.
    shards: tuple[Shard, ...] = ()

    @property
    def failed(self) -> bool:
        return bool(self.problems) or any(cell.status == "failed" for cell in self.cells)


def in_order(cells: Iterable[CellResult]) -> list[CellResult]:
    """The cells in an order that doesn't depend on which finished first."""
    return sorted(
        cells,
        key=lambda cell: (
            natural(cell.nodeid),
            (cell.toolkit or "", cell.compiler or "", cell.host_compiler or ""),
            sorted(cell.axes.items()),
            (" ".join(cell.archs), cell.runner, cell.status),
        ),
    )


def without_cell(nodeid: str, start: int) -> str:
    """A node id up to the cell that begins at `start`, with the test's own parameters closed."""
    if start < 1:
        return nodeid
    return nodeid[: start - 1] + "]" * (nodeid[start - 1] == "-")


def cell_name(cell: CellResult) -> str:
    """The part of its node id that names the cell."""
    return cell.nodeid[len(cell.test.removesuffix("]")) :].strip("[]-") or cell.nodeid
