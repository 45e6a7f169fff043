"""The `cudamatrix bisect` line that would narrow the failure of a project's build."""

from __future__ import annotations

import itertools
import os
import shlex
from collections.abc import Iterator, Sequence

from .._cuda.releases import RELEASES
from .._cuda.version import Version
from .._matrix.axes import filled_words
from .._report.model import CellResult
from .._report.patterns import by_test
from .settings import Settings


def bisect_lines(settings: Settings, cells: Sequence[CellResult]) -> Iterator[str]:
    """Where a step fails with one toolkit and passes with the next, and releases lie between."""
    steps = [words for _, words in settings.command]
    if not steps and settings.cmake:
        configure = ("cmake", "-S", os.path.relpath(settings.cmake), "-B", "bisect-build")
        steps = [
            (*configure, *settings.cmake_args),
            ("cmake", "--build", "bisect-build", *settings.build_args),
        ]
    of_steps = [
        c for c in cells if c.compiler == "nvcc" and not c.host_compiler and len(c.archs) == 1
    ]
    for test, own in by_test(of_steps if steps else ()).items():
        if not ("::step" in test if settings.command else test.endswith("CMakeLists.txt::build")):
            continue
        tried = (cell for cell in own if cell.status not in ("skipped", "unsupported"))
        for a, b in itertools.pairwise(sorted(tried, key=_toolkit_last)):
            old, new = _toolkit_last(a), _toolkit_last(b)
            has_gap = any(old[1] < release.version < new[1] for release in RELEASES)
            if old[0] == new[0] and (a.status == "failed") != (b.status == "failed") and has_gap:
                yield f"to find the release at which that changes: {_line(settings, steps, a, b)}"
                return


def _toolkit_last(cell: CellResult) -> tuple[str, Version]:
    return repr((cell.archs, cell.gpu_model, cell.axes)), Version(str(cell.toolkit))


def _line(settings: Settings, steps: Sequence[Sequence[str]], a: CellResult, b: CellResult) -> str:
    commands = [filled_words(words, a.axes) for words in steps]
    argv = (
        commands[0] if len(commands) == 1 else ("sh", "-c", " && ".join(map(shlex.join, commands)))
    )
    variables = filled_words((f"{name}={value}" for name, value in settings.env), a.axes)
    flags = filled_words(settings.flags, a.axes)
    cell = [f"--toolkits={a.toolkit}..{b.toolkit}", f"--archs={a.gpu_model or a.archs[0]}"]
    cell += [f"--flags={shlex.join(flags)}"] * bool(flags)
    return shlex.join(["cudamatrix", "bisect", *cell, "--install", "--", *variables, *argv])
