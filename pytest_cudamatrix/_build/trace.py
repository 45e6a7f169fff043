"""What a compiler really read and looked for, as seen by a library that is preloaded into it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from .._os.native import NotBuilt, shared_library
from .._os.user_dirs import cache_home

_NOT_FILES = ("/proc/", "/sys/", "/dev/")


@dataclass(frozen=True)
class Trace:
    """Paths as the compiler spelled them. `read` holds the `programs` too."""

    read: set[str] = field(default_factory=set)
    present: set[str] = field(default_factory=set)
    absent: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)
    programs: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    # Those of the written files that had been read before.
    overwritten: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)


def preloading(env: Mapping[str, str] = os.environ) -> dict[str, str]:
    """What a process's environment needs in order to be traced. Empty if that can't be done."""
    library = _library(cache_home())
    if isinstance(library, NotBuilt):
        return {}
    return {"LD_PRELOAD": f"{env.get('LD_PRELOAD', '')} {library}".strip()}


def tracing(file: Path, folder: Path, env: Mapping[str, str] = os.environ) -> dict[str, str]:
    """The variables under which a compiler that runs in `folder` is traced into `file`."""
    return {
        **preloading(env),
        # ccache would answer in the compiler's place, and hide what that reads.
        "CCACHE_DISABLE": "1",
        "CUDAMATRIX_TRACE": str(file),
        "CUDAMATRIX_TRACE_FOLDER": os.path.realpath(folder),
    }


def why_untraced() -> str:
    library = _library(cache_home())
    return str(library) if isinstance(library, NotBuilt) else "a compiler's reads can't be seen"


@lru_cache(maxsize=8)
def _library(home: Path) -> Path | NotBuilt:
    try:
        return shared_library("trace", [Path(__file__).with_name("trace.c")])
    except NotBuilt as error:
        return error


def read_trace(file: Path, restore: Callable[[str], str]) -> Trace:
    """What the compile wrote itself does not count as read. `restore` undoes our aliases."""
    text = restore(os.fsdecode(file.read_bytes())) if file.exists() else ""
    by_kind: dict[str, set[str]] = {kind: set() for kind in "readxwv"}
    own, overwritten = (*_NOT_FILES, str(file.parent)), set()
    for note in dict.fromkeys(text.split("\0")):
        if note[:1] in by_kind and not note.startswith(own, 1):
            by_kind[note[0]].add(note[1:])
            if note[0] == "w" and note[1:] in by_kind["r"]:
                overwritten.add(note[1:])
    written, variables = by_kind["w"], by_kind["v"]
    read, present, absent, listed, programs = (by_kind[kind] - written for kind in "readx")
    found = read | programs, present - read, absent, listed, programs
    return Trace(*found, written, overwritten, variables)


def write_trace(file: Path, trace: Trace, written: Iterable[str] = ()) -> None:
    """Add to a trace what was read on its compile's behalf. One that was removed stays so."""
    kinds = trace.read, trace.present, trace.absent, trace.listed, trace.programs, written
    notes = (
        f"{kind}{path}\0" for kind, paths in zip("readxw", kinds, strict=True) for path in paths
    )
    if file.exists():
        with file.open("ab") as stream:
            stream.write(os.fsencode("".join(notes)))
