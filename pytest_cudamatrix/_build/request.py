"""Everything that decides one build."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

from .._cmdline.parse import Option, split_options
from .._cuda.arch import Arch
from .._cuda.arch_list import ArchList, lowest_ptx
from .._cuda.flags import Flag, is_known
from .._toolkit.probe.host import HostCompiler
from .._toolkit.toolkit import Toolkit

Kind = Literal["module", "ptx", "object", "executable"]
KINDS: tuple[Kind, ...] = ("module", "ptx", "object", "executable")

FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
# nvcc.profile appends to these, and so hands them to nvcc's steps.
PROFILE_VARIABLES = (
    "CUDAFE_FLAGS",
    "INCLUDES",
    "LIBRARIES",
    "NVLINK_FLAGS",
    "NVVM_FLAGS",
    "OCG_FLAGS",
    "PTXAS_FLAGS",
    "SYSTEM_INCLUDES",
)
PATH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH")
VARIABLES = frozenset(
    (
        *FLAG_VARIABLES,
        *PROFILE_VARIABLES,
        *PATH_VARIABLES,
        "COMPILER_PATH",
        "GCC_EXEC_PREFIX",
        "LD_RUN_PATH",
        "LIBRARY_PATH",
        "NVCC_CCBIN",
        "SOURCE_DATE_EPOCH",
    )
)


@dataclass(frozen=True)
class Request:
    toolkit: Toolkit
    compiler: str
    host: HostCompiler | None
    archs: ArchList
    # The compiler's working directory, and the project that moves with it between checkouts.
    folder: Path
    root: Path
    sources: tuple[Path, ...] = ()
    code: str | None = None
    generated: tuple[Flag, ...] = ()
    flags: tuple[str, ...] = ()
    defines: tuple[tuple[str, str | None], ...] = ()
    includes: tuple[Path, ...] = ()
    kind: Kind = "module"
    kernels: tuple[str, ...] = ()
    wants_lto: bool = False
    # Assemble the one architecture's code path for this GPU instead.
    retarget: Arch | None = None
    env: tuple[tuple[str, str], ...] = ()

    @cached_property
    def left_out(self) -> tuple[Flag, ...]:
        """Generated flags that mean nothing to this compiler or kind of output."""
        return tuple(
            flag
            for flag in self.generated
            if not (flag.forced or is_known(flag, self.compiler, self.toolkit.version))
            or (flag == "-dlto" and self.kind == "ptx")
        )

    @cached_property
    def spelled_flags(self) -> tuple[str, ...]:
        """Generated flags, then the user's, which so have the last word. LTO is spelled apart."""
        kept = (str(f) for f in self.generated if f not in self.left_out and f != "-dlto")
        return (*kept, *self.flags)

    @cached_property
    def options(self) -> list[Option]:
        """Every option that the compiler will see beside ours, the environment's included."""
        env = dict(self.env)
        before, after = (env.get(name, "").split() for name in FLAG_VARIABLES)
        words = [*before, *self.spelled_flags, *after]
        return split_options(words) if words else []

    def values_of(self, *names: str) -> list[str]:
        return [option.value or "" for option in self.options if option.name in names]

    @cached_property
    def lto(self) -> bool:
        return self.wants_lto or ("-dlto" in self.generated and "-dlto" not in self.left_out)

    @cached_property
    def relocatable(self) -> bool:
        several = len(self.sources) > 1 and self.kind == "module"
        return (
            several
            or self.lto
            or self.values_of("-rdc")[-1:] == ["true"]
            or "-fgpu-rdc" in self.flags
        )

    @property
    def cross(self) -> bool:
        return self.host is not None and self.host.cross

    @property
    def format(self) -> str:
        """The file to expect. A cross cell proves its host compiler by building an object."""
        if self.kind == "module":
            return "object" if self.cross else "fatbin"
        return self.kind

    @property
    def linked(self) -> bool:
        """Whether the device linker makes the artifact."""
        return self.relocatable and self.format in ("fatbin", "executable")

    @cached_property
    def pairs(self) -> tuple[tuple[Arch, Arch], ...]:
        """Each code path with the architecture that it is assembled for."""
        if self.kind == "ptx" and not self.retarget:
            # The driver compiles PTX for a GPU, never for the `a` or `f` form of another target.
            low = lowest_ptx(self.archs)
            gpus = (low if arch.number == low.number else arch.base for arch in self.archs)
            return tuple((low, gpu) for gpu in dict.fromkeys(gpus))
        return tuple((arch, self.retarget or arch) for arch in self.archs)

    def spell(self, path: Path) -> str:
        """A path as the compiler gets it: relative inside the project, so that caches travel."""
        return _spell(path, self.folder, self.root)


@lru_cache(maxsize=4096)
def _spell(path: Path, folder: Path, root: Path) -> str:
    if path.is_relative_to(folder):
        relative = str(path.relative_to(folder))
    elif path.is_relative_to(root) and folder.is_relative_to(root) and folder == folder.resolve():
        relative = os.path.relpath(path, folder)
    else:
        return str(path)
    return f"./{relative}" if relative.startswith(("-", "@")) else relative
