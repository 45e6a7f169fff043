"""Building a C or C++ file with the host compiler alone, against a toolkit's headers."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

from .._cuda.arch import Arch
from .._toolkit.probe.host import HostCompiler
from .._toolkit.toolkit import Toolkit
from .artifact import Compiled
from .foreign_headers import own_headers_only
from .invoke import Steps
from .request import PROFILE_VARIABLES, VARIABLES, Request


class Host:
    title, compiles_host_code, compiles_device_code = "headers", True, False
    variables = frozenset(v for v in VARIABLES - {*PROFILE_VARIABLES} if "NVCC" not in v)

    def program(self, toolkit: Toolkit) -> Path | None:
        return next(iter(toolkit.include_dirs), None)

    def targets(self, toolkit: Toolkit, host: HostCompiler | None) -> Sequence[Arch]:
        return ()

    def identity(self, request: Request) -> object:
        return request.folder, request.toolkit.include_dirs

    def can_split(self, request: Request) -> bool:
        return False

    def header_key(self, request: Request) -> Hashable:
        return None

    def compile(self, steps: Steps) -> Compiled:
        request, output = steps.request, steps.scratch / "host.o"
        source = request.spell(request.sources[0])
        with own_headers_only(steps, request.toolkit.include_dirs):
            log = steps.run([*_line(request, source), "-o", output], output)
        return Compiled(output, log, traced=source in steps.traced().read)

    def command(
        self, request: Request, sources: Sequence[str], save: Callable[[str, str], str]
    ) -> tuple[str, ...]:
        return _line(request, sources[0])

    def close(self) -> None:
        """It keeps no process."""


def _line(request: Request, source: str) -> tuple[str, ...]:
    assert request.host is not None
    trees = [word for tree in request.toolkit.include_dirs for word in ("-isystem", str(tree))]
    return (str(request.host.path), *request.flags, *trees, "-fno-lto", "-c", source)
