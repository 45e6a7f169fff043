"""What a compiler made: as it came out, and once it has been checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._base.diagnosis import Diagnosis
from .._cuda.arch import Arch
from .._cuda.image import Image
from .._cuda.plain_data import from_data, to_data
from .._cuda.resources import Resources

SUFFIXES = {"fatbin": ".fatbin", "ptx": ".ptx", "object": ".o", "executable": ""}

# A kernel's parameters: the size of each, and "float", "int", "bytes" or "" where unknown.
Signature = list[tuple[int, str]]


@dataclass
class Compiled:
    """A compiler's output, not yet checked. Its files lie in a scratch folder."""

    output: Path
    log: str
    # The PTX of each code path, one file for each source.
    ptx: dict[Arch, list[Path]] = field(default_factory=dict)
    # Cubins that were assembled only to check the PTX.
    trial_cubins: list[Path] = field(default_factory=list)
    # C++ names that were asked for, and their symbols.
    names: dict[str, str] = field(default_factory=dict)
    # What `ptxas -v` said, which alone tells spills.
    usage: str = ""
    # Architectures that were assembled before, and need not be again.
    known_resources: Mapping[Arch, tuple[Resources, ...]] = field(default_factory=dict)
    # Nothing has checked its PTX or told of its spills yet.
    needs_ptxas: bool = False
    # It is known not to depend on `__CUDA_ARCH_LIST__`.
    ignores_arch_list: bool = False
    # The trace holds all that the compiler read.
    traced: bool = False
    warnings: tuple[Diagnosis, ...] = ()


@dataclass(frozen=True)
class Artifact:
    """A build whose images are those that were asked for."""

    path: Path
    format: str
    images: tuple[Image, ...]
    log: str
    names: Mapping[str, str]
    signatures: Mapping[str, Signature]
    resources: tuple[Resources, ...]
    warnings: tuple[Diagnosis, ...]
    # The records of what the compiler read of the project. There are none if that is unknown.
    inputs: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    cached: bool = False


def artifact_to_data(artifact: Artifact) -> dict[str, Any]:
    """All but the file itself and what depends on the run. Bundles store this form."""
    data: dict[str, Any] = to_data(artifact)
    del data["path"], data["command"], data["cached"], data["inputs"]
    return {**data, "resources": [list(row.values()) for row in data["resources"]]}


def artifact_from_data(data: Mapping[str, Any], path: Path) -> Artifact:
    return from_data({**data, "path": path}, Artifact)
