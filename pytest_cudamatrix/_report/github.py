"""Failures and warnings as workflow commands, which GitHub Actions shows beside the source."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .._base.diagnosis import Diagnosis
from .causes import cause, headline
from .model import CellResult, Report, in_order
from .printable import counted, one_line, printable
from .remarks import places, warnings_of

# As nvcc's front end and NVRTC name a line, then a host compiler, then compute-sanitizer.
_SOURCE_LINES = (
    re.compile(r"^\s*(.+?)\((\d{1,9})\): "),
    re.compile(r"^\s*(.+?):(\d{1,9})(?::\d+)?: "),
    re.compile(r".* in (.+?):(\d{1,9})\s*$"),
)
_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY = {**_MESSAGE, ord(":"): "%3A", ord(","): "%2C"}
_LONGEST_LINE = 500
_EVIDENCE_SHOWN = 10
# GitHub cuts the rest off.
_LONGEST_MESSAGE = 4096


class _Annotation(NamedTuple):
    level: str
    location: tuple[str, int] | None
    title: str
    text: str


def github_annotations(report: Report, root: Path = Path()) -> list[str]:
    """One line for each distinct failure or warning. Errors come first: GitHub shows only some.

    `root` is pytest's root folder. GitHub wants paths from that of the checkout.
    """
    groups: dict[_Annotation, list[tuple[CellResult, Diagnosis | None]]] = defaultdict(list)
    for cell in in_order(report.cells):
        for level, text, diagnosis in _said_by(cell):
            location = diagnosis and _source_line(diagnosis, cell, root)
            if not location and cell.location:
                file, number = cell.location
                location = _in_workspace(root / file) or file, number
            title = diagnosis.code if diagnosis else "failed"
            groups[_Annotation(level, location or None, title, text)].append((cell, diagnosis))
    lines = [_command("error", None, "CUDA matrix", [problem]) for problem in report.problems]
    for annotation in sorted(groups, key=lambda annotation: annotation.level):
        cells = [cell for cell, _ in groups[annotation]]
        diagnosis = groups[annotation][0][1]
        message = [annotation.text]
        if diagnosis:
            message += diagnosis.evidence[:_EVIDENCE_SHOWN]
            message += [f"fix: {diagnosis.fix}"] if diagnosis.fix else []
        message.append(f"test: {cells[0].nodeid}")
        if len(cells) > 1:
            message.append(f"in {counted(len(cells), 'cell')}: {places(cells)}")
        lines.append(_command(annotation.level, annotation.location, annotation.title, message))
    return lines


def _said_by(cell: CellResult) -> Iterator[tuple[str, str, Diagnosis | None]]:
    if cell.status == "failed":
        text = cause(cell)
        yield "error", text, next((d for d in cell.diagnoses if headline(d) == text), None)
    for warning in dict.fromkeys(warnings_of(cell)):
        yield "warning", headline(warning), warning


def _source_line(diagnosis: Diagnosis, cell: CellResult, root: Path) -> tuple[str, int] | None:
    """The first line that the evidence names in a file of the checkout."""
    folders = [cell.folder] if cell.folder else []
    folders += ["", os.path.dirname(cell.location[0])] if cell.location else [""]
    for line in printable("\n".join(diagnosis.evidence[:_EVIDENCE_SHOWN])).splitlines():
        for match in filter(None, (form.match(line[:_LONGEST_LINE]) for form in _SOURCE_LINES)):
            for folder in folders:
                if file := _in_workspace(root / folder / match[1]):
                    return file, int(match[2])
    return None


def _in_workspace(file: Path) -> str | None:
    if not os.path.isfile(file):
        return None
    path, here = file.resolve(), Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve()
    return path.relative_to(here).as_posix() if path.is_relative_to(here) else None


def _command(level: str, location: tuple[str, int] | None, title: str, message: list[str]) -> str:
    properties = {"file": location[0], "line": str(location[1])} if location else {}
    named = ",".join(
        f"{name}={one_line(value).translate(_PROPERTY)}"
        for name, value in {**properties, "title": title}.items()
    )
    lines = [printable(line, _LONGEST_LINE) for line in message]
    # The cause comes first, and the fix and the test last. The evidence between them gives way.
    while len(text := "\n".join(lines).translate(_MESSAGE)) > _LONGEST_MESSAGE and len(lines) > 1:
        del lines[max(len(lines) - 4, 1)]
    return f"::{level} {named}::{text}"
