"""What a compiler has to offer, and the compilers that there are."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from .._cuda.arch import Arch
from .._cuda.compiler_names import kind_of
from .._toolkit.probe.host import HostCompiler
from .._toolkit.toolkit import Toolkit
from .artifact import Compiled
from .clang import Clang
from .host import Host
from .invoke import Steps
from .nvcc.compiler import Nvcc
from .nvrtc.compiler import Nvrtc
from .request import Request


class Compiler(Protocol):
    title: str
    # Such a compiler is paired with a host compiler, and can make objects and programs.
    compiles_host_code: bool
    # Only such a compiler is an axis of the matrix.
    compiles_device_code: bool
    # The environment variables that can change its builds.
    variables: frozenset[str]

    def program(self, toolkit: Toolkit) -> Path | None:
        """Its executable or library, if the toolkit has it."""

    def targets(self, toolkit: Toolkit, host: HostCompiler | None) -> Sequence[Arch]: ...

    def identity(self, request: Request) -> object:
        """What the cache key needs beyond the request's own fields."""

    def can_split(self, request: Request) -> bool:
        """Whether the build can be put together from one for each architecture."""

    def header_key(self, request: Request) -> Hashable:
        """What builds have in common that can use the same precompiled headers. Or None."""

    def compile(self, steps: Steps) -> Compiled: ...

    def command(
        self, request: Request, sources: Sequence[str], save: Callable[[str, str], str]
    ) -> tuple[str, ...]:
        """A line that repeats the build. `save` keeps a text under a name, and gives its path."""

    def close(self) -> None:
        """End any children that it keeps."""


COMPILERS: dict[str, Compiler] = {
    "nvcc": Nvcc(),
    "nvrtc": Nvrtc(),
    "clang": Clang(),
    "host": Host(),
}


def compiler_of(name: str) -> Compiler:
    return COMPILERS[kind_of(name)]


def environment_of(compiler: str, of_cell: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """The variables that can change a compiler's builds, as they are now."""
    found = (
        (n, of_cell.get(n, os.environ.get(n))) for n in sorted(compiler_of(compiler).variables)
    )
    return tuple((name, value) for name, value in found if value is not None)
