"""What a grid can't show: reasons, warnings and counts, worded once for every format."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from .._base.diagnosis import Diagnosis
from .._base.status import MEANINGS, RAN, Status
from .._base.text import natural
from .causes import cause, causes, headline
from .grid import Row, column_name, proofs, row_of, sorted_archs, sorted_rows, tally
from .model import CellResult, Report
from .patterns import failure_patterns
from .printable import counted, some
from .project_tests import each_test, totals
from .resources import usages

PROJECT_TESTS, PATTERNS = "The project's own tests", "Tests that fail in some cells only"

# On a cell that passed, these say why it didn't run natively on one machine.
_LOAD_CODES = frozenset({"no-device", "driver-too-old", "no-kernel-image", "ptx-too-new"})
_LESS_THAN_ITS_CELL = {
    "built": "part of a whole SM list, of which another architecture ran",
    "unverified": "the test built no image for this architecture",
}


@dataclass(frozen=True)
class Remark:
    text: str
    where: str = ""


@dataclass(frozen=True)
class Section:
    """`status` is the one whose colour suits the section, if any."""

    title: str
    status: Status | None
    remarks: list[Remark]


def sections(report: Report, *, whole: bool = True) -> list[Section]:
    """Those that have something to say, the most urgent last, where a terminal ends.

    Unless `whole`, a project's own tests are counted, and only those that failed are named.
    """
    cells = report.cells
    reasons = _reasons(cells)
    warned = ((headline(each), cell) for cell in cells for each in warnings_of(cell))
    failed = ((each.title, cell) for each in causes(report) for cell in each.cells)
    stopped = ["the run was interrupted, so this report is incomplete"] * report.interrupted
    every = [
        *(Section(f"Why {status}", status, reasons[status]) for status in reasons),
        Section("Notes", None, _grouped((note, cell) for cell in cells for note in cell.notes)),
        Section("About this run", None, [*map(Remark, report.notes)]),
        Section("Spills that differ across cells", "built", list(_spills(cells))),
        Section("Fuzzing", None, list(_fuzzing(cells))),
        Section("Runners", None, list(_runners(cells))),
        Section(PROJECT_TESTS, None, list(_project_tests(cells, whole))),
        Section("Warnings", "built", _grouped(warned, name_tests=True)),
        Section("Failures", "failed", _grouped(failed, name_tests=True)),
        Section(PATTERNS, "failed", list(_patterns(report))),
        Section("Problems", "failed", [*map(Remark, dict.fromkeys([*stopped, *report.problems]))]),
    ]
    return [section for section in every if section.remarks]


def overview(report: Report) -> str:
    """Such as "4 cells: 3 native, 1 built; ran on NVIDIA H100 (sm_90), driver CUDA 13.0"."""
    if not report.cells:
        return "no cells"
    runs = {(run.gpu, run.driver) for cell in report.cells for run in cell.ran}
    gpus = [(gpu or "a GPU") + (cuda and f", driver CUDA {cuda}") for gpu, cuda in sorted(runs)]
    text = f"{counted(len(report.cells), 'cell')}: {tally(report.cells)}"
    if lists := sum(len(cell.archs) > 1 for cell in report.cells):
        text += f"; {lists} of them hold a whole SM list, and count in each of its columns"
    if gpus:
        roles = [
            cell.gpu_model or column_name(run.stood_in_for)
            for cell in report.cells
            for run in cell.ran
            if run.stood_in_for
        ]
        as_others = f", standing in for {some(sorted(set(roles), key=natural))}" * bool(roles)
        lowered = sorted(
            {name for cell in report.cells for run in cell.ran for name in run.lowered}
        )
        as_others += f", with {', '.join(lowered)} lowered" * bool(lowered)
        return f"{text}; ran on {some(gpus, ' and on ')}{as_others}"
    maybe = any(c.used_a_gpu or c.status in (*RAN, "unverified", "failed") for c in report.cells)
    return text if maybe else f"{text}; no run on a GPU was recorded"


def warnings_of(cell: CellResult) -> list[Diagnosis]:
    if cell.status in ("failed", "unsupported"):
        return []
    return [diagnosis for diagnosis in cell.diagnoses if diagnosis.code not in _LOAD_CODES]


def places(cells: Iterable[CellResult]) -> str:
    """The rows and columns that these cells lie in."""
    return _places([(row_of(cell), arch) for cell in cells for arch in cell.archs or [""]])


def _places(squares: Sequence[tuple[Row, str]]) -> str:
    rows = [row for row in sorted_rows(row for row, _ in squares) if any(row)]
    # Rows that are every combination of their axes read as one: CUDA 12.9/13.0 nvcc/nvrtc.
    axes = [list(dict.fromkeys(values)) for values in zip(*rows, strict=True)]
    if math.prod(map(len, axes)) == len(rows) and all(all(a) or a == [""] for a in axes):
        rows = [Row(*("/".join(values) for values in axes))]
    archs = [column_name(arch) for arch in sorted_archs(arch for _, arch in squares) if arch]
    return "; ".join(filter(None, (some([*map(str, rows)]), some(archs, limit=8))))


def _commonest_first(sizes: Mapping[str, int]) -> list[str]:
    return sorted(sizes, key=lambda text: (-sizes[text], natural(text)))


def _grouped(said: Iterable[tuple[str, CellResult]], name_tests: bool = False) -> list[Remark]:
    groups: dict[str, dict[int, CellResult]] = defaultdict(dict)
    for text, cell in said:
        groups[text][id(cell)] = cell
    remarks = []
    for text in _commonest_first({text: len(group) for text, group in groups.items()}):
        group = list(groups[text].values())
        count = counted(len(group), "cell")
        if name_tests:
            first = min((cell.nodeid for cell in group), key=natural)
            count = first if len(group) == 1 else f"{count}, such as {first}"
        shown = "" if name_tests and len(group) == 1 else places(group)
        remarks.append(Remark(text, "; ".join(filter(None, (count, shown)))))
    return remarks


def _reasons(cells: Sequence[CellResult]) -> dict[Status, list[Remark]]:
    squares: dict[tuple[Status, str], list[tuple[Row, str]]] = defaultdict(list)
    sizes: dict[Status, Counter[str]] = {status: Counter() for status in MEANINGS}
    for cell in cells:
        said = set()
        for arch, status in proofs(cell).items():
            if status != cell.status and status in _LESS_THAN_ITS_CELL:
                text = _LESS_THAN_ITS_CELL[status]
            elif status in ("native", "jit", "failed") or not (cell.reason or cell.diagnoses):
                continue
            else:
                text = cause(cell)
            squares[status, text].append((row_of(cell), arch))
            said.add((status, text))
        for status, text in said:
            sizes[status][text] += 1

    def remark(status: Status, text: str) -> Remark:
        where = (counted(sizes[status][text], "cell"), _places(squares[status, text]))
        return Remark(text, "; ".join(filter(None, where)))

    return {s: [remark(s, text) for text in _commonest_first(sizes[s])] for s in sizes}


def _patterns(report: Report) -> Iterator[Remark]:
    found = failure_patterns(report)
    for text in _commonest_first({text: len(tests) for text, tests in found.items()}):
        yield Remark(text, some(found[text]))


def _project_tests(cells: Sequence[CellResult], whole: bool) -> Iterator[Remark]:
    if text := totals(cells):
        yield Remark(text + ("" if whole else "; -v lists them"))
    for test in each_test(cells):
        if whole or test.failed:
            yield Remark(f"{test.name}: {test.tally}", test.detail)


def _spills(cells: Sequence[CellResult]) -> Iterator[Remark]:
    spilling = {cell.test for cell in cells for used in cell.resources if used.spill_bytes}
    for usage in usages(cell for cell in cells if cell.test in spilling):
        if len(spills := usage.spills) > 1:
            least = min(spills)
            more = [
                (used.spill_bytes, f"{used.spill_bytes} bytes with {row} on {column_name(arch)}")
                for arch, rows in usage.by_arch.items()
                for row, used in rows.items()
                if used.spill_bytes > least
            ]
            worst = some([text for _, text in sorted(more, key=lambda item: -item[0])])
            yield Remark(f"{usage.kernel} spills {worst}; {least} elsewhere", usage.test)


def summed(counts: Iterable[Mapping[str, int]]) -> str:
    """Such as "9 built, 1 rejected"."""
    total = sum(map(Counter, counts), Counter[str]())
    return ", ".join(f"{total[name]} {name}" for name in _commonest_first(total))


def _fuzzing(cells: Sequence[CellResult]) -> Iterator[Remark]:
    fuzzed = [cell.fuzz for cell in cells if cell.fuzz]
    if not fuzzed:
        return
    examples = counted(sum(fuzz.examples for fuzz in fuzzed), "example")
    statuses = summed(fuzz.statuses for fuzz in fuzzed) or "none finished"
    yield Remark(f"{examples} in {counted(len(fuzzed), 'cell')}: {statuses}")
    if built := sum(fuzz.statuses.get("built", 0) for fuzz in fuzzed):
        yield Remark(f"only built, so no result was checked: {counted(built, 'example')}")
    if codes := summed(fuzz.codes for fuzz in fuzzed):
        yield Remark(f"diagnoses: {codes}")
    findings = (
        (f"{each.code}: {each.summary}; flags: {' '.join(each.flags) or 'none'}", cell)
        for cell in cells
        if cell.fuzz
        for each in cell.fuzz.findings
    )
    yield from _grouped(findings, name_tests=True)


def _runners(cells: Sequence[CellResult]) -> Iterator[Remark]:
    groups: dict[str, list[CellResult]] = defaultdict(list)
    for cell in cells:
        if cell.runner:
            groups[cell.runner].append(cell)
    if len(groups) > 1:
        for runner in sorted(groups, key=natural):
            gpus = sorted({run.gpu for cell in groups[runner] for run in cell.ran if run.gpu})
            text = f"{runner}: {tally(groups[runner])}" + (f" on {some(gpus)}" if gpus else "")
            yield Remark(text, places(groups[runner]))
