"""Running a toolkit's programs for one request, and turning their failures into diagnoses."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NoReturn

from .._base.diagnosis import Diagnosis
from .._base.errors import BuildError
from .._cuda.compiler_names import kind_of
from .._os import process
from .encoding import misencoded
from .ptxas_log import without_usage
from .request import VARIABLES, Request
from .trace import Trace, read_trace, tracing

_VAGUE = ("compiler-not-found", "unknown")
_LEAST_ROOM = 1 << 20

# Files and logs by name. It is empty for a part that turned out not to be shareable.
Part = dict[str, bytes]
# Takes all that decides the part beside the request and what its steps read, and how to make it.
Share = Callable[[object, Callable[["Steps"], Part]], Part]


@dataclass
class Steps:
    request: Request
    scratch: Path
    timeout: float
    # Held while a compiler runs.
    job_slot: Callable[[], AbstractContextManager[None]]
    # Links in the scratch folder that stand in for the user's folders.
    aliases: dict[str, str] = field(default_factory=dict)
    # Is given each compiler's process group, and wraps the wait for it.
    watching: Callable[[int], AbstractContextManager[object]] = nullcontext
    # Does a part of the build once for all the architectures that it is the same for.
    share: Share | None = None
    # How many builds are still to come that could use the same precompiled headers.
    alike: int = 0
    trace_name: str = "trace"

    def __post_init__(self) -> None:
        self.trace_file = self.scratch / self.trace_name
        self._trace: tuple[object, Trace] | None = None
        self.trace_file.touch()

    def traced(self) -> Trace:
        """What the steps so far have read."""
        state = self.trace_file.exists() and self.trace_file.stat().st_size, len(self.aliases)
        if self._trace is None or self._trace[0] != state:
            self._trace = state, read_trace(self.trace_file, self.restore)
        return self._trace[1]

    def restore(self, text: str) -> str:
        """Text with our stand-in folders under the names that the user knows."""
        for alias, original in reversed(self.aliases.items()):
            text = text.replace(alias, original)
        return text

    @contextmanager
    def in_one_slot(self) -> Iterator[None]:
        """For several steps in a row, between which nothing is waited for."""
        take = self.job_slot
        with take():
            self.job_slot = nullcontext
            try:
                yield
            finally:
                self.job_slot = take

    def run(
        self, argv: Sequence[str | Path], output: Path, variables: Mapping[str, str] | None = None
    ) -> str:
        """Run a step that must write `output`, and return what it printed."""
        env = {**self._environment, **(variables or {})}
        try:
            with self.job_slot():
                done = process.run(
                    argv,
                    timeout=self.timeout,
                    cwd=self.request.folder,
                    env=env,
                    watching=self.watching,
                )
        except OSError as error:
            if not isinstance(error, FileNotFoundError | PermissionError):
                raise
            summary = f"{argv[0]} can't be started in {self.request.folder}"
            fix = "check the toolkit with `cudamatrix doctor`"
            raise BuildError(Diagnosis("compiler-not-found", summary, (str(error),), fix)) from None
        if done.timed_out:
            self.timed_out(Path(argv[0]).name, done.output)
        if done.returncode:
            self.fail(done.output, done.returncode)
        if not output.is_file():
            self.wrote_nothing(done.output)
        return done.output

    @cached_property
    def _environment(self) -> dict[str, str]:
        env = {name: value for name, value in os.environ.items() if name not in VARIABLES}
        env.update(self.request.env, TMPDIR=str(self.scratch), LANGUAGE="C", LC_MESSAGES="C")
        return {**env, **tracing(self.trace_file, self.request.folder)}

    def fail(self, log: str, returncode: int) -> NoReturn:
        from .._diagnose.explain import Context, diagnose_failure

        request, log = self.request, without_usage(log)
        context = Context(
            toolkit=request.toolkit.version,
            archs=tuple(request.archs),
            compiler=kind_of(request.compiler),
            host_compiler=request.host.name if request.host else "",
            command=(request.compiler, *request.archs.nvcc_flags, *request.spelled_flags),
        )
        found = diagnose_failure(log, context, returncode)
        if found.code in _VAGUE and is_full(self.scratch):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.scratch.parent))
        if found.code == "arch-missing":
            found = replace(found, evidence=(*overrides(request), *found.evidence))
        own = [*map(request.spell, request.sources), *sorted(self.traced().read)]
        raise BuildError(misencoded(request, own, log) or found, log=log)

    def timed_out(self, name: str, log: str) -> NoReturn:
        diagnosis = Diagnosis(
            "timeout",
            f"{name} did not finish within {self.timeout:g} s, and was stopped",
            tuple(line[:300] for line in log.splitlines()[-3:]),
            "raise --cuda-timeout, or split the source if it is only slow",
        )
        raise BuildError(diagnosis, log=log)

    def wrote_nothing(self, log: str) -> NoReturn:
        diagnosis = Diagnosis(
            "arch-missing",
            "the compiler exited with 0 but wrote no output, so no architecture was built",
            (*overrides(self.request), *(line[:300] for line in log.splitlines()[:3])),
            "take out the flag or variable that stops the compiler early or redirects its output",
        )
        raise BuildError(diagnosis, log=log)


def overrides(request: Request) -> list[str]:
    """What the user added to the compiler's line, as lines of evidence."""
    flags = [f"flags: {' '.join(request.spelled_flags)}"] if request.spelled_flags else []
    return [*flags, *(f"{name}={value}" for name, value in request.env if name.endswith("FLAGS"))]


def machine_fault(error: OSError) -> Diagnosis:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        fix = "free some space, or point TMPDIR and --cuda-cache-dir at another disk"
        return Diagnosis("disk-full", "there is no room for the build's files", (str(error),), fix)
    fix = "check the permissions of that path, and of TMPDIR"
    return Diagnosis("unknown", "the build's files could not be used", (str(error),), fix)


def is_full(folder: Path) -> bool:
    """On a full disk, a compiler or CMake may fail in words that say nothing of it."""
    return shutil.disk_usage(folder).free < _LEAST_ROOM
