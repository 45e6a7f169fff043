"""A request as an nvcc line."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from ..._cuda.arch import Arch
from ..._cuda.arch_list import lowest_ptx
from ..._toolkit.host_compiler import host_flags
from ..request import Request
from .quoting import define_flag, effective_options, expands, is_literal

_MODES = {"fatbin": ["-fatbin"], "ptx": ["-ptx"], "object": ["-c"], "executable": []}
HOST_SUFFIXES = frozenset({".c", ".cc", ".cpp", ".cxx"})


def gencode(virtual: Arch, code: object) -> str:
    return f"-gencode=arch={virtual.compute},code={code}"


def sass_flags(request: Request) -> list[str]:
    return [gencode(virtual, real.sm) for virtual, real in request.pairs]


def target_flags(request: Request) -> list[str]:
    """What to compile each source for."""
    if request.format == "ptx":
        return [f"-arch={lowest_ptx(request.archs).compute}"]
    if request.lto:
        return [gencode(arch, f"lto_{arch}") for arch in request.archs]
    if request.retarget or (request.linked and request.format == "fatbin"):
        return sass_flags(request)
    return request.archs.nvcc_flags


def nvcc_start(request: Request) -> list[str]:
    """nvcc and its host compiler."""
    assert request.host is not None
    host = host_flags(request.toolkit, request.host)
    return [str(request.toolkit.nvcc), *host]


def nvcc_flags(request: Request, includes: Sequence[str]) -> list[str]:
    """The flags of the compile step that don't name an architecture or a file."""
    implied = request.relocatable and not request.values_of("-rdc")
    return [
        *(["-rdc=true"] if implied else []),
        *(f"-I{folder}" for folder in includes),
        *(define_flag(name, value) for name, value in request.defines),
        *(token for option in effective_options(request) for token in option.tokens),
    ]


def language_flags(request: Request, suffix: str) -> list[str]:
    """nvcc goes by the suffix: it would refuse `k.cuh`, and take `k.cpp` for host code."""
    host_code = suffix in HOST_SUFFIXES and request.kind == "executable"
    return (
        []
        if suffix == ".cu" or host_code or not request.archs or request.values_of("-x")
        else ["-x", "cu"]
    )


def equivalent(
    request: Request, sources: Sequence[str], instantiating: str = ""
) -> tuple[str, ...]:
    """One line that makes the same images from any folder, unless `flags` hold relative paths.

    `instantiating` is a file that names the request's `kernels`.
    """
    start: list[str] = []
    includes = [str(folder) for folder in request.includes]
    if not all(map(is_literal, (*sources, *includes))):
        # The odd part may lie in the project's own path, which relative paths leave out.
        start = ["env", "-C", str(request.folder)]
        includes = [request.spell(folder) for folder in request.includes]
        sources = [request.spell(Path(s)) if Path(s).is_absolute() else s for s in sources]
    lost = [path for path in (*sources, *includes) if not is_literal(path.replace(",", ""))]
    if lost or any(expands(os.path.realpath(request.folder / source)) for source in sources):
        start = ["false", "nvcc can't take these paths; copy the files to plainer ones for:"]
    includes = [f'"{folder}"' if "," in folder else folder for folder in includes]
    mode, targets = _MODES[request.format], target_flags(request)
    if request.retarget and request.format == "ptx":
        mode, targets = ["-fatbin"], sass_flags(request)
    if request.linked:
        if request.lto and len(request.pairs) == 1 and not request.retarget:
            targets = ["-dlto", f"-arch={request.archs[0].sm}"]
        mode = [*mode, "-dlink"] if mode and "lto_" not in targets[0] else mode
    language = language_flags(request, request.sources[0].suffix if request.sources else ".cu")
    libraries = request.toolkit.link_flags if request.format == "executable" else ()
    flags = nvcc_flags(request, includes)
    if instantiating and len(sources) == 1:
        sources = ["-include", sources[0], instantiating]
    return (*start, *nvcc_start(request), *mode, *targets, *flags, *libraries, *language, *sources)
