"""`--cuda-compile-commands`: a project's own lines as tests."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..._base.errors import InputError
from ..._cell.replay import left_out, own_archs, replayed, why_not_cuda
from ..._cmdline.compile_commands import Recorded, read_compile_commands
from ..._matrix.matrix import PER_TOOLKIT
from ..._os.cpu_limits import default_jobs
from ..run_config import RunConfig
from .items import Source
from .sources import SourceOptions, narrowing_in, values_for

# The line itself settles all the rest.
_USED_KEYS = frozenset({"archs", "toolkits", "per", "accept"})


def recorded_sources(
    path: Path, run: RunConfig, rules: Sequence[SourceOptions], notes: list[str]
) -> Iterator[tuple[Path, Source]]:
    """Each line that uses CUDA. What is left out is named in `notes`."""
    database = read_compile_commands(path)
    of_host = [line for line in database.lines if line.compiler == "host"]
    with ThreadPoolExecutor(run.settings.jobs or default_jobs()) as pool:
        reasons = dict(zip(of_host, pool.map(why_not_cuda, of_host), strict=True))
    lines = [line for line in database.lines if not reasons.get(line)]
    if not lines:
        raise InputError(f"{database.contents}; nor does any host file read a CUDA header")
    unused = {"are for another compiler than nvcc, or GCC or Clang on host code": database.others}
    for line, why in reasons.items():
        unused.setdefault(why, []).append(line.source)
    for why, files in unused.items():
        names = ", ".join(file.name for file in files[:5]) + ", ..." * (len(files) > 5)
        notes += (
            [f"left out of {path.name}, as they {why}: {len(files)} ({names})"]
            if why and files
            else []
        )
    for line in lines:
        yield line.source, _source(line, run, rules)


def _source(line: Recorded, run: RunConfig, rules: Sequence[SourceOptions]) -> Source:
    gpus = [gpu.arch for gpu in run.driver.gpus]
    narrowing = narrowing_in({"per": run.settings.per, **dict(values_for(line.source, rules))})
    narrowing = replace(narrowing, compilers=(line.compiler,))
    matrix = None
    if line.host_only:
        narrowing = replace(narrowing, per=PER_TOOLKIT)
    elif run.own_archs:
        lists = ((row, own_archs(line, row.toolkit, gpus)) for row in run.matrix.rows)
        rows = (replace(row, lists=(archs,)) if archs else row for row, archs in lists)
        matrix = replace(run.matrix, rows=tuple(rows))
    return Source(
        partial(replayed, line, gpus),
        narrowing,
        used_keys=_USED_KEYS,
        matrix=matrix,
        left_out=partial(left_out, line),
    )
