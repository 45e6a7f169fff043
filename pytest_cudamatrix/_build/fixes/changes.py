"""The changes to a compile that are worth trying for a diagnosis, the likeliest first."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._base.diagnosis import Diagnosis
from ..._cuda.arch import Arch
from ..._toolkit.host_compiler import find_hosts, refusal
from ..._toolkit.probe.host import HostCompiler
from ..._toolkit.search import find_toolkits
from ..._toolkit.search_paths import fetched_compiler_dirs
from ..._toolkit.toolkit import Toolkit

_ADVISED = re.compile(
    r"#include <(?P<header>[\w./]+)>"
    r"|\bremove (?P<removed>-Werror (?!or\b)[a-z][\w-]+|-(?:[^\s,;]|,(?=\S))+)"
    r"|\bwrite (?P<passed>-Xcompiler=(?P<of_host>[^\s;]+))"
    r"|(?<![\w=-])(?P<flags>--extended-lambda|--expt-[\w-]+|-std=c\+\+\d\d|-rdc=true|-x cu\b"
    r"|-static-global-template-stub=false|-[DU]\w+(?: -[DU]\w+)*(?![\w=]))"
)
_PLACE = re.compile(r"^(/.+?)[(:](\d{1,9})[):]", re.M)
# No change mends that, and more compiles would only use up more of the memory.
_ENDED_FROM_OUTSIDE = re.compile(r"killed|from outside|SIGKILL|SIGTERM")
_OF_THE_HOST = ("host-compiler-unsupported", "host-header-incompatible")
_OF_THE_ARCH = ("feature-needs-arch", "feature-needs-suffix")
_OF_THE_TOOLKIT = ("api-too-new", "api-removed", "flag-unknown", "header-not-found")
_UNEXPLAINED = ("source-error", "unknown")


@dataclass(frozen=True)
class Change:
    """`advice` is how a user would make it. `mention` is where the diagnosis has suggested it."""

    advice: str
    mention: str = ""
    flags: tuple[str, ...] = ()
    removed: str = ""
    arch: Arch | None = None
    host: HostCompiler | None = None
    toolkit: Toolkit | None = None


def changes_for(
    found: Diagnosis, toolkit: Toolkit, compiler: str, standard: int, macros: Sequence[str]
) -> Iterator[Change]:
    """`standard`, such as 17, and `macros`, such as N=1, are those of the failed line.

    Other compilers are looked for late.
    """
    if found.code == "compiler-crash" and _ENDED_FROM_OUTSIDE.search(found.summary):
        return
    yield from _without_clashing_macros(found, toolkit, macros)
    yield from _advised(found, toolkit)
    if found.code in _UNEXPLAINED:
        later = (number for number in (17, 20) if number > standard)
        yield from (_adding(f"-std=c++{number}") for number in later)
    if found.code == "compiler-crash":
        yield _adding("-Xptxas=-O0")
    if found.code in _OF_THE_HOST and compiler == "nvcc":
        hosts = (host for host in find_hosts(fetched_compiler_dirs()) if not host.cross)
        usable = sorted((h for h in hosts if not refusal(toolkit, h)), key=_oldest_gcc_first)
        for host in usable[:2]:
            yield Change(f"use the host compiler {host.name} (-ccbin {host.path})", host=host)
    if found.code in (*_OF_THE_TOOLKIT, *_OF_THE_HOST, *_UNEXPLAINED, "compiler-crash"):
        for other in _other_toolkits(found, toolkit, compiler):
            yield Change(f"use {other}", toolkit=other)
    if found.code in _UNEXPLAINED and compiler == "nvcc":
        yield _adding("--expt-relaxed-constexpr")


def _adding(flags: str, mention: str = "") -> Change:
    return Change(f"add {flags}", mention, tuple(flags.split()))


def _without_clashing_macros(
    found: Diagnosis, toolkit: Toolkit, macros: Sequence[str]
) -> Iterator[Change]:
    """The log shows a header's line after the macro has changed it, so the header is read."""
    for file, number in _PLACE.findall("\n".join(found.evidence)):
        is_in_toolkit = Path(file).resolve().is_relative_to(toolkit.root.resolve())
        if not (is_in_toolkit or found.code == "host-header-incompatible"):
            continue
        words = re.findall(r"\w+", linecache.getline(file, int(number)))
        for macro in (macro for macro in macros if macro.partition("=")[0] in words):
            why = f"{Path(file).name} uses that name"
            yield Change(f"remove -D{macro} or rename it, since {why}", removed=f"-D{macro}")


def _advised(found: Diagnosis, toolkit: Toolkit) -> Iterator[Change]:
    headers = list(dict.fromkeys(filter(None, (m["header"] for m in _ADVISED.finditer(found.fix)))))
    for match in _ADVISED.finditer(found.fix):
        if match["header"]:
            lines = " and ".join(f"`#include <{header}>`" for header in headers)
            yield Change(f"add {lines}", match[0], tuple(f"--pre-include={h}" for h in headers))
        elif match["removed"]:
            yield Change(match[0], match[0], removed=match["removed"])
        elif match["passed"]:
            yield Change(match[0], match[0], (match["passed"],), match["of_host"])
        else:
            yield _adding(match["flags"], match[0])
    named = re.findall(r"\bsm_(\d+[af]?)\b", found.fix) if found.code in _OF_THE_ARCH else []
    for arch in [arch for arch in toolkit.archs if arch in named][:2]:
        yield Change(f"build for {arch.sm}", arch=arch)


def _oldest_gcc_first(host: HostCompiler) -> tuple[object, ...]:
    return host.family != "gcc", host.version


def _other_toolkits(found: Diagnosis, toolkit: Toolkit, compiler: str) -> list[Toolkit]:
    """The newest, and the nearest older one; for a name that is gone, the older ones."""
    usable = (
        each for each in find_toolkits() if (each.nvrtc if compiler == "nvrtc" else each.nvcc)
    )
    others = sorted({each.version: each for each in usable}.items())
    for bound, side in re.findall(r"CUDA (\d+\.\d+) or (older|newer)", found.fix)[:1]:
        others = [
            (v, each) for v, each in others if (v <= bound if side == "older" else v >= bound)
        ]
    newer = [each for version, each in others if version > toolkit.version]
    older = [each for version, each in reversed(others) if version < toolkit.version]
    if found.code == "api-removed":
        return [*older[:1], *older[1:][-1:]]
    if found.code == "api-too-new":
        return [*newer[:1], *newer[1:][-1:]]
    # What an older toolkit has and this one lacks is often of an earlier major version.
    earlier = [each for each in older if each.version.major < toolkit.version.major]
    return [*newer[-1:], *(earlier or older)[:1]]
