"""Toolkits from NVIDIA's wheels. pip fetches them, so that all of its configuration counts."""

from __future__ import annotations

import os
import re
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from ..._cuda.version import Version
from .download import NotOffered, SourceError, progress, with_lines

# Before this, the "nvcc" wheel holds only ptxas and some headers.
FIRST_WITH_NVCC = 13
CCCL = "nvidia-cuda-cccl"
_PARTS = ("nvidia-cuda-nvcc", "nvidia-cuda-nvrtc", "nvidia-cuda-runtime")
_LATER_PARTS = ("nvidia-cuda-crt", "nvidia-nvvm", CCCL)
# These bear the toolkit's version. The others have numbers of their own.
_IN_STEP = re.compile(r"nvidia-(cuda-(?!cccl).*|nvvm|nvtx|nvml-dev|nvjitlink)")
_TAKING = re.compile(
    r"^(?:Downloading|Using cached|Processing) .*?(nvidia_\w+)-([^-]+)-\S+\.whl(?!\S)( \(\d.*B\))?"
)
_UNREACHABLE = re.compile(r"Retrying|ProxyError|SSLError|Could not fetch URL|HTTP error")


def wheel_versions(major: int) -> set[Version]:
    """The CUDA versions that have nvcc, or for a `major` before those, that have NVRTC."""
    name = "nvidia-cuda-nvcc" if major >= FIRST_WITH_NVCC else f"nvidia-cuda-nvrtc-cu{major}"
    try:
        output = _pip("index", "versions", name)
    except NotOffered:
        return set()
    listed = output.partition("Available versions:")[2].partition("\n")[0]
    found = {Version(text) for text in re.findall(r"(?<![\d.])\d+\.\d+", listed)}
    return {version for version in found if version.major >= major}


def toolkit_wheels(version: Version) -> tuple[str, ...]:
    return _PARTS + (_LATER_PARTS if version.major >= FIRST_WITH_NVCC else ())


def fetch_wheels(version: Version, names: Sequence[str], root: Path) -> None:
    """Unpack the wheels that go with a CUDA version into one root, with bin, include and lib."""
    suffix = f"-cu{version.major}" if version.major < FIRST_WITH_NVCC else ""
    pins = {} if all(map(_IN_STEP.fullmatch, names)) else _pins(version, root.parent)
    requirements = []
    for name in names:
        pin = pins.get(name + suffix)
        if pin and not _IN_STEP.fullmatch(name):
            # The pinned release, or where a mirror lacks it the one before.
            wanted = f"=={'.'.join(pin.split('.')[:2])}.*,<={pin}"
        elif name.startswith("nvidia-cuda-") or _IN_STEP.fullmatch(name):
            wanted = f"=={version}.*"
        else:
            raise NotOffered(f"no wheel of {name} is known to go with CUDA {version}")
        requirements.append(name + suffix + wanted)
    for wheel in _download(requirements, root.parent):
        _unpack(wheel, root)
    _add_link_names(root / "lib")


def _pins(version: Version, work: Path) -> dict[str, str]:
    """The version of each wheel, as NVIDIA's cuda-toolkit package lists them for a release."""
    try:
        (wheel,) = _download([f"cuda-toolkit=={version}.*"], work)
    except NotOffered:
        return {}
    with zipfile.ZipFile(wheel) as archive:
        text = b"".join(archive.read(n) for n in archive.namelist() if n.endswith("/METADATA"))
    pinned = r"^Requires-Dist: *([\w-]+) *\(?== *(\d+(?:\.\d+)+)"
    return dict(re.findall(pinned, text.decode(errors="replace"), re.M))


def _download(requirements: list[str], work: Path) -> list[Path]:
    folder = Path(tempfile.mkdtemp(dir=work))
    options = ("--no-deps", "--only-binary=:all:", "--progress-bar=off", f"--dest={folder}")
    _pip("download", *options, *requirements)
    return sorted(folder.glob("*.whl"))


def _unpack(wheel: Path, root: Path) -> None:
    try:
        with zipfile.ZipFile(wheel) as archive:
            for member in archive.infolist():
                if place := _place_of(member):
                    member.filename = place
                    path = Path(archive.extract(member, root))
                    if member.external_attr >> 16 & 0o111 or path.parent.name == "bin":
                        path.chmod(path.stat().st_mode | 0o111)
    except zipfile.BadZipFile as error:
        raise SourceError(f"{wheel.name} is damaged: {error}") from None
    wheel.unlink()


def _place_of(member: zipfile.ZipInfo) -> str | None:
    """Its path in a toolkit's root: that in the wheel without nvidia/cu13 or nvidia/cublas."""
    path = PurePosixPath(member.filename)
    if member.is_dir() or path.name == "__init__.py":
        return None
    if path.parts[0] == "nvidia":
        return "/".join(path.parts[2:]) or None
    is_licence = path.name.lower().startswith("licen")
    return f"licenses/{path.parts[0].partition('-')[0]}/{path.name}" if is_licence else None


def _add_link_names(folder: Path) -> None:
    """Wheels can't hold links, so they lack the libcublas.so that -lcublas looks for."""
    for library in sorted(folder.glob("lib*.so.*")):
        link = folder / f"{library.name.partition('.so.')[0]}.so"
        if not os.path.lexists(link) and "builtins" not in link.name:
            link.symlink_to(library.name)


def _pip(*arguments: str) -> str:
    """Run pip, and show which wheels it takes. It gives up on a silent server by itself."""
    options = ["--no-input", "--disable-pip-version-check"]
    options += [] if "PIP_RETRIES" in os.environ else ["--retries=2"]
    # A quiet pip would not print the versions.
    env = {**os.environ, "PIP_QUIET": "0", "PIP_REQUIRE_VIRTUALENV": "0"}
    lines = []
    with with_lines([sys.executable, "-m", "pip", *arguments, *options], env) as (child, said):
        for line in said:
            lines.append(line)
            if match := _TAKING.search(line):
                progress(f"  {match[1].replace('_', '-')} {match[2]}{match[3] or ''}")
        if child.wait() == 0:
            return "\n".join(lines)
    trouble = [line for line in lines if _UNREACHABLE.search(line)][-1:]
    errors = [line for line in lines if line.startswith("ERROR")][-1:] or lines[-1:]
    message = "\n".join(f"pip: {line[:400]}" for line in trouble + errors) or "pip gave no answer"
    absent = any("No matching distribution" in line for line in lines) and not trouble
    raise (NotOffered if absent else SourceError)(message)
