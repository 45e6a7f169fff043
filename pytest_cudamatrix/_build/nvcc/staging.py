"""Presenting sources and include folders to nvcc in a form that it takes literally."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..._base.diagnosis import Diagnosis
from ..._base.errors import BuildError
from ..._os.tempdirs import is_shell_safe
from ..invoke import Steps
from ..request import Request
from .command import HOST_SUFFIXES
from .quoting import expands

KERNEL_MARKER = "cudamatrix_kernel_"
_MARKED = re.compile(rf"\b{KERNEL_MARKER}(\d+) = (?:generic\()?([\w$]+)")


@dataclass(frozen=True)
class Unit:
    """One source as nvcc gets it, and the folder for its intermediate files."""

    arguments: tuple[str, ...]
    suffix: str
    folder: Path


def instantiations(kernels: Sequence[str]) -> str:
    """Taking a kernel's address instantiates it, and leaves its symbol readable in the PTX."""
    return "".join(
        f'extern "C" {{ __device__ void* {KERNEL_MARKER}{number} = (void*)&{name}; }}\n'
        for number, name in enumerate(kernels)
    )


def marked_kernels(request: Request, ptx: str) -> dict[str, str]:
    """The symbols of the request's `kernels`, by their names."""
    marked = _MARKED.findall(ptx) if request.kernels else []
    return {request.kernels[int(number)]: symbol for number, symbol in marked}


def with_code_as_file(request: Request, scratch: Path) -> Request:
    if request.code is None:
        return request
    source = scratch / "inline" / "code.cu"
    source.parent.mkdir()
    text = '#line 1 "code.cu"\n' + request.code.removeprefix("\ufeff")
    source.write_bytes(text.encode(errors="surrogateescape"))
    return replace(request, code=None, sources=(source,))


def names_by_absolute_path(request: Request) -> bool:
    """Whether a source will be named by its absolute path, which ties the build to this place."""
    return not all(is_shell_safe(request.spell(source)) for source in request.sources)


class Staging:
    def __init__(self, steps: Steps) -> None:
        request = self._request = steps.request
        self._scratch, self._aliases = steps.scratch, steps.aliases
        self.includes = [self._plain_folder(request.spell(path)) for path in request.includes]
        self.units = [self._unit(number, source) for number, source in enumerate(request.sources)]

    def _plain_folder(self, spelled: str) -> str:
        if is_shell_safe(spelled):
            return spelled
        alias = self._scratch / f"folder{len(self._aliases)}"
        alias.symlink_to(self._request.folder / spelled)
        self._aliases[str(alias)] = spelled
        return str(alias)

    def _unit(self, number: int, source: Path) -> Unit:
        folder = self._scratch / f"unit{number}"
        folder.mkdir()
        spelled = self._request.spell(source)
        last = number == len(self._request.sources) - 1
        tail = instantiations(self._request.kernels) if last else ""
        if is_shell_safe(spelled):
            if not tail and not expands(os.path.realpath(source)):
                return Unit((spelled,), source.suffix, folder)
            before, text = ["-include", spelled], tail
        else:
            before, text = [], f"#include {_header_name(source)}\n{tail}"
        suffix = source.suffix if source.suffix in HOST_SUFFIXES else ".cu"
        stand_in = folder / f"{source.stem if is_shell_safe(source.stem) else 'source'}{suffix}"
        stand_in.write_bytes(os.fsencode(text))
        return Unit((*before, str(stand_in)), suffix, folder)


def _header_name(source: Path) -> str:
    path = str(source)
    for opening, closing in ('""', "<>"):
        if closing not in path and "\n" not in path:
            return f"{opening}{path}{closing}"
    summary = "a source's path holds characters that can't be given to nvcc"
    raise BuildError(Diagnosis("unsafe-argument", summary, (path,), "rename the file or folder"))
