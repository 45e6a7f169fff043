"""Checking a launch against the cell's GPU, which needs no GPU."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from pathlib import Path

from .._base.diagnosis import Diagnosis
from .._base.errors import InputError
from .._binary.demangle import demangle
from .._binary.model import Kernel
from .._binary.read import read_kernels
from .._build.artifact import Artifact
from .._cuda.image import Image
from .._cuda.occupancy import Footprint
from .._cuda.refusals import Launch, refusal_of, unportable_cluster
from .._gpu.retarget import loaded_by
from .._standin.target import Target


def footprint_on(target: Target, artifact: Artifact, symbol: str) -> Footprint | None:
    """None if the cell's GPU would load nothing of the build."""
    verdict = loaded_by(target.gpu, artifact)
    if verdict.arch is None:
        return None
    wanted = ("sass" if verdict.via == "native" else "ptx", verdict.arch)
    listed = (
        ks for image, ks in _kernels(artifact.path).items() if (image.kind, image.arch) == wanted
    )
    found = next((k.footprint for kernels in listed for k in kernels if k.name == symbol), None)
    if found and verdict.via == "native":
        return found
    # PTX was assembled when it was built, to check it.
    rows = {row.arch: row for row in artifact.resources if row.kernel == demangle(symbol)}
    own, any_row = rows.get(target.arch) or rows.get(target.arch.base), rows.get(verdict.arch)
    shared = row.shared_bytes if (row := own or any_row) else 0
    return replace(found or Footprint(), registers=own.registers if own else 0, shared_bytes=shared)


def refusal_on(target: Target, launch: Launch) -> Diagnosis | None:
    refusal = target.limits and refusal_of(launch, target.limits)
    return refusal.diagnosis if refusal else unportable_cluster(launch)


@functools.lru_cache(maxsize=64)
def _kernels(path: Path) -> dict[Image, tuple[Kernel, ...]]:
    """An artifact's path holds the digest of its content."""
    with contextlib.suppress(InputError):
        return read_kernels(path)
    return {}
