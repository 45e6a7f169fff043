"""What a run was asked for and did not do: faults, and notes on options that had no effect."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .._binary.verdict import images_verdict
from .._cuda.image import Image
from .._matrix.selection import Selection
from .._report.model import CellResult
from .options import OPTIONS, SOURCE_OPTIONS, flag_of
from .run_config import RunConfig

_OTHER_VARIABLES = ("HOME", "TOOLKIT_PATH", "LOCK_DIR", "NVRTC_INCLUDE", "CONDA_CHANNEL")
_FOR_CMAKE = ("cmake_args", "build_args", "ctest_args")
_FOR_COMPILERS = ("install", "jobs", "cache_size", "no_cache")


def unserved_targets(run: RunConfig) -> Iterator[str]:
    """Each SM list must load on each target GPU; for a bundle, be it only once retargeted."""
    for row in run.matrix.rows if not run.own_archs else ():
        for archs in row.lists:
            images = [Image("sass", a) for a in archs.sass] + [Image("ptx", a) for a in archs.ptx]
            images = [image for image in images if image.arch in row.toolkit.archs]
            for gpu in run.settings.target_gpu if images else ():
                found = images_verdict(images, gpu, toolkit=row.toolkit.version).diagnosis
                retargets = (
                    bool(run.settings.export or run.bundle)
                    and row.toolkit.version.major <= gpu.driver.major
                    and gpu.arch in row.toolkit.archs
                )
                if found and not retargets:
                    target = f"--cuda-target-gpu={gpu.arch}@{gpu.driver}"
                    what = f"{archs} from {row.toolkit} does not load on {target}"
                    yield f"{found.code}: {what}: {found.summary}; {found.fix}"


def left_out(run: RunConfig) -> Iterator[str]:
    """What each choice of cells leaves of those that a test without markers would have."""
    matrix, cells = run.matrix, run.matrix.plain_cells() if run.matrix.selections else []
    every = replace(matrix, selections=()).combined(cells, matrix.axes)
    for selection in matrix.selections:
        steps = [(f"--cuda-only={' | '.join(selection.only)}", Selection(only=selection.only))]
        steps += [(f"--cuda-exclude={r}", Selection(exclude=(r,))) for r in selection.exclude]
        steps.append((f"--cuda-cover={selection.cover}", Selection(cover=selection.cover)))
        for option, step in steps:
            before = len(every)
            every.select(step)
            if step != Selection():
                yield f"{option} left out {before - len(every):,} of {before:,} cells"


def without_effect(run: RunConfig, cells: Sequence[CellResult]) -> Iterator[str]:
    settings = run.settings
    collects = bool(settings.sources or settings.compile_commands)
    ran, fuzzed = any(cell.used_a_gpu for cell in cells), any(cell.fuzz for cell in cells)
    reasons = {
        "per": not (collects or settings.has_project)
        and "it is for collected files and projects; a test takes cuda_matrix(per=)",
        **dict.fromkeys(_FOR_CMAKE, not settings.cmake and "it needs --cuda-cmake=DIR"),
        "fuzz": settings.fuzz and not fuzzed and "no cuda_cell test built without flags",
        "fuzz_families": not settings.fuzz and "it needs --cuda-fuzz=N",
        "fuzz_seed": not fuzzed and "nothing was fuzzed",
        "sanitize": not ran and "nothing ran on a GPU",
        "runner_gpu": not run.driver.gpus and "there is no GPU",
        "require": not (ran or any(c.status == "failed" for c in cells)) and "no test calls run",
        "target_gpu": not any(c.images for c in cells) and "only the SM lists could be judged",
        **dict.fromkeys(_FOR_COMPILERS, bool(run.bundle) and "a bundle's builds need no compiler"),
    }
    yield from settings.overridden
    for name, why in reasons.items():
        if why and name in settings.origins:
            yield f"{flag_of(name)} had no effect: {why}"
    if not collects and any(
        line.strip() and "accept=" not in line for line in settings.source_options
    ):
        yield f"cuda_{SOURCE_OPTIONS} had no effect: no source was collected"
    for option, names, used in (
        ("compilers", settings.compilers, {cell.compiler for cell in cells if cell.command}),
        ("host_compilers", settings.host_compilers, {c.host_compiler for c in cells if c.command}),
    ):
        for name in (name for name in names if name not in used and not settings.shard):
            yield f"{flag_of(option)}={name} was asked for, but nothing was built with it"
    known = [
        f"CUDAMATRIX_{n.upper()}"
        for n in (*(o[0] for o in OPTIONS), SOURCE_OPTIONS, *_OTHER_VARIABLES)
    ]
    for name in sorted(n for n in os.environ if n.startswith("CUDAMATRIX_") and n not in known):
        near = difflib.get_close_matches(name, known, 1, 0.9)
        yield f"{name} is no variable of this plugin" + (
            f"; did you mean {near[0]}?" if near else ""
        )
