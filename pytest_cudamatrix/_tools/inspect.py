"""`pytest_cudamatrix.inspect`: the images in binaries, and what a driver will do with them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from numbers import Real
from pathlib import Path

from .._base.diagnosis import Diagnosis
from .._base.errors import InputError
from .._base.limits import listed
from .._binary.audit import extra_images, missing_archs, pooled
from .._binary.dispatch import is_nvidias
from .._binary.model import Binary, distinct
from .._binary.verdict import Verdict, load_verdict
from .._binary.walk import binaries_under
from .._cuda.arch_list import ArchList
from .._cuda.gpu import Gpu
from .._cuda.image import Image
from .._gpu.spec import read_gpu

_GLOB_FORMS = ("{}", "*/{}", "{}/*", "*/{}/*")


@dataclass(frozen=True)
class InspectedFile:
    """One library, program or image. It has one of `verdicts` for each GPU that was named, and
    `verdict` is the first that fails, else the first.
    """

    path: str
    format: str
    machine: str | None
    images: tuple[Image, ...]
    extras: tuple[Image, ...]
    verdict: Verdict | None
    diagnoses: tuple[Diagnosis, ...]
    verdicts: tuple[Verdict, ...] = ()


@dataclass(frozen=True)
class Inspection:
    """What `inspect` found. Its other attributes sum up `files`."""

    files: tuple[InspectedFile, ...]
    gpu: Gpu | None = None
    gpus: tuple[Gpu, ...] = ()

    @property
    def images(self) -> tuple[Image, ...]:
        return distinct(image for file in self.files for image in file.images)

    @property
    def diagnoses(self) -> tuple[Diagnosis, ...]:
        return tuple(diagnosis for file in self.files for diagnosis in file.diagnoses)

    @property
    def ok(self) -> bool:
        return not self.diagnoses

    @property
    def verdict(self) -> Verdict | None:
        """That of the first file that fails to load, else that of the first file."""
        return _decisive([file.verdict for file in self.files if file.verdict])

    def __bool__(self) -> bool:
        """So that `assert inspect(...)` can fail."""
        return self.ok


def inspect(
    path: str | os.PathLike[str],
    *,
    archs: str | int | ArchList | Iterable[str | int] | None = None,
    gpu: str | int | float | Iterable[str | int | float] | None = None,
    driver: str | int | float | None = None,
    exclude: str | Iterable[str] = (),
) -> Inspection:
    """List the device code in a binary, a wheel or a folder. Needs no toolkit and no GPU.

    `archs` is the SM list that it promises. `gpu`, such as 90 or "native", asks for a verdict,
    and so do several. `driver` is a CUDA version or a driver's own, and by default is new enough
    for anything.
    Files that match a glob of `exclude` are left out. Raises ValueError for unreadable input.
    """
    promised = None if archs is None else read_archs(archs)
    if gpu is None and driver is not None:
        raise InputError("a driver needs a GPU: add gpu=90, or gpu='native' for the present one")
    gpus = tuple(read_gpu(name, driver) for name in gpu_names(gpu))
    globs = listed("exclude", exclude, str, "a glob")
    files = inspect_files(Path(path), promised, gpus, Exclusions(globs))
    return Inspection(tuple(files), next(iter(gpus), None), gpus)


def gpu_names(gpu: object) -> list[str]:
    if gpu is None:
        return []
    several = listed("gpu", gpu, str | Real | Gpu, "a GPU")
    names = [name.strip() for each in several for name in re.split("[,;]", str(each))]
    return list(dict.fromkeys([*filter(None, names)] or [""]))


class Exclusions:
    """Globs, each of which may match a whole path, or its end from any folder on."""

    def __init__(self, globs: Sequence[str]) -> None:
        self.matched: dict[str, list[str]] = {glob: [] for glob in globs}

    def __call__(self, name: str) -> bool:
        for glob, names in self.matched.items():
            if any(fnmatchcase(name, form.format(glob.rstrip("/"))) for form in _GLOB_FORMS):
                names.append(name)
                return True
        return False


def _decisive(verdicts: Sequence[Verdict]) -> Verdict | None:
    return next((v for v in verdicts if not v.loads), next(iter(verdicts), None))


def inspect_files(
    path: Path, archs: ArchList | None, gpus: Sequence[Gpu], excluded: Exclusions
) -> list[InspectedFile]:
    if excluded(str(path)):
        return []
    found = dict(binaries_under(path, excluded))
    if str(path) not in found:
        # Of a package's files, only those with device code matter.
        with_code = {name: binary for name, binary in found.items() if binary.with_code}
        found = with_code or {name: binary for name, binary in found.items() if binary.images}
    if not found:
        nothing = Binary("fatbin")
        file = _inspected(str(path), nothing, nothing, archs, gpus)
        return [replace(file, format="folder" if path.is_dir() else "zip")]
    # The cubins and PTX files of one folder keep a promise together; the first answers for all.
    promisers: dict[str, Binary | None] = dict(found)
    folders: dict[str, list[str]] = {}
    for name in (name for name, binary in found.items() if binary.lone):
        folders.setdefault(os.path.dirname(name), []).append(name)
    for names in folders.values():
        promisers |= {**dict.fromkeys(names), names[0]: pooled(found[name] for name in names)}
    return [_inspected(name, found[name], promisers[name], archs, gpus) for name in found]


def _inspected(
    name: str, binary: Binary, promiser: Binary | None, archs: ArchList | None, gpus: Sequence[Gpu]
) -> InspectedFile:
    nvidias = is_nvidias(name)
    verdicts = tuple(load_verdict(binary, gpu, nvidias=nvidias) for gpu in gpus)
    missing = missing_archs(promiser, archs, nvidias=nvidias) if archs and promiser else None
    extras = extra_images(binary, archs) if archs else ()
    diagnoses = tuple(dict.fromkeys(filter(None, (missing, *(v.diagnosis for v in verdicts)))))
    return InspectedFile(
        name,
        binary.format,
        binary.machine,
        binary.images,
        extras,
        _decisive(verdicts),
        diagnoses,
        verdicts,
    )


def read_archs(archs: str | int | ArchList | Iterable[str | int]) -> ArchList:
    from .._cuda.arch_syntax import parse_explicit

    if isinstance(archs, ArchList):
        return archs
    return parse_explicit(",".join(map(str, listed("archs", archs, str | Real, "an architecture"))))
