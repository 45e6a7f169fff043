"""Running under compute-sanitizer, and reading what it found."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .._base.diagnosis import Diagnosis
from .._base.errors import InputError, LaunchError
from .._toolkit.toolkit import Toolkit, find_tool

TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")
PRINT_LIMIT = 100

_PREFIX = "========="
_SUMMARY = re.compile(r"(?:ERROR|RACECHECK) SUMMARY: (\d+)")
_FINDING = re.compile(
    rf"^{_PREFIX} (?:(?:Error|Warning): )?(?:Invalid|Uninitialized|Race reported|Potential|Barrier|"
    r"Leaked|Malloc/Free|Out-of-range|Misaligned|Stack overflow|Illegal|Hardware|Warp|Trace/)",
    re.M,
)
_SOURCE_LINE = re.compile(r" in (\S.*?:\d+)")
_NOT_EVIDENCE = re.compile(r"COMPUTE-SANITIZER|Host Frame|Saved host backtrace|SUMMARY|^$")


@dataclass(frozen=True)
class Sanitizer:
    program: Path
    tool: str

    @property
    def launcher(self) -> list[str]:
        # CuPy and the runtime probe for features through calls that are meant to fail.
        quiet = ["--report-api-errors=no"] if self.tool == "memcheck" else []
        return [
            str(self.program),
            f"--tool={self.tool}",
            f"--print-limit={PRINT_LIMIT}",
            *quiet,
            "--require-cuda-init=no",
        ]

    def verdict(self, output: str) -> Diagnosis | None:
        """For its whole output: a finding, or that it did not see the run to its end."""
        counts, evidence = _SUMMARY.findall(output), _evidence(output)
        if counts and not any(map(int, counts)):
            return None
        if counts and "not supported" not in " ".join(evidence[:1]):
            return self.finding(output)
        summary = f"compute-sanitizer could not check this run with {self.tool}"
        fix = "use a compute-sanitizer as new as the driver, on a GPU that allows debugging"
        return Diagnosis("unknown", summary, evidence, fix)

    def finding(self, output: str) -> Diagnosis:
        place = _SOURCE_LINE.search("\n".join(evidence := _evidence(output)))
        summary = f"{self.tool} found an error" + (f" at {place[1]}" if place else "")
        fix = "correct the access that the first lines name; later ones often follow from it"
        return Diagnosis("sanitizer-finding", summary, evidence, fix)

    def check(self, output: str) -> None:
        if found := self.verdict(output):
            raise LaunchError(found, log=output)


def saw_no_cuda(output: str) -> bool:
    """It prints no summary for a program that makes no CUDA call."""
    return all("before first instrumented API call" in line for line in _evidence(output))


def count_findings(output: str) -> int:
    return len(_FINDING.findall(output))


def _evidence(output: str) -> tuple[str, ...]:
    lines = (
        line[len(_PREFIX) :].strip() for line in output.splitlines() if line.startswith(_PREFIX)
    )
    return tuple(line for line in lines if not _NOT_EVIDENCE.search(line))[:8]


def find_sanitizer(tool: str, toolkits: Sequence[Toolkit]) -> Sanitizer:
    newest_first = sorted(toolkits, key=lambda toolkit: toolkit.version, reverse=True)
    places = [
        shutil.which("compute-sanitizer"),
        *(find_tool(t, "compute-sanitizer") for t in newest_first),
    ]
    for program in filter(None, places):
        return Sanitizer(Path(program), tool)
    raise InputError(
        "--cuda-sanitize needs compute-sanitizer, which is neither on PATH nor in a toolkit; "
        "get it with `cudamatrix install VERSION --with sanitizer`"
    )
