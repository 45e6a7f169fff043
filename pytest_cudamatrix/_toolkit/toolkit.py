"""One CUDA toolkit."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from .._base.diagnosis import Diagnosis
from .._base.errors import InputError
from .._cuda.arch import Arch
from .._cuda.version import Version
from .._os.probe_cache import content_hash
from .._os.process import variables_now
from .layout import MACHINE, builtins_beside, children, is_program, real_folders

_STAGES = ("cudafe++", "cicc", "ptxas", "fatbinary", "nvlink")
_RUNTIME = ("libcudart_static.a", "libcudadevrt.a", "libcudart.so")
_ROOT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT")
# Putting one of these first would shadow far more than another toolkit.
_SYSTEM_LIBRARIES = {Path("/usr/lib"), Path("/usr/lib64"), Path(f"/usr/lib/{MACHINE}-linux-gnu")}


class ToolkitError(InputError):
    """A toolkit that is missing or can't be used."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        super().__init__(diagnosis)
        self.diagnosis = diagnosis


@dataclass(frozen=True)
class Toolkit:
    """A CUDA toolkit: nvcc, the NVRTC library or both, and the `archs` that it can target."""

    version: Version
    root: Path
    found_by: str
    nvcc: Path | None
    nvrtc: Path | None
    archs: tuple[Arch, ...] = field(repr=False)
    nvrtc_archs: tuple[Arch, ...] = field(default=(), repr=False)
    # Its own headers, resolved: the main tree first, and those for other targets last.
    include_dirs: tuple[Path, ...] = field(default=(), repr=False)
    link_flags: tuple[str, ...] = field(default=(), repr=False)
    # What nvcc.profile puts before PATH, and where the runtime library and libdevice are.
    tool_dirs: tuple[Path, ...] = field(default=(), repr=False)
    library_dir: Path | None = field(default=None, repr=False)
    libdevice_dir: Path | None = field(default=None, repr=False)
    # A folder with the usual bin, include and lib64, where the root is laid out otherwise.
    home: Path | None = field(default=None, repr=False)
    # What was done to make it work on this machine.
    notes: tuple[str, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        return f"CUDA {self.version}"

    @property
    def env(self) -> dict[str, str]:
        """A copy of the environment in which this toolkit comes first."""
        home = self.home or self.root
        env = {**variables_now(), **dict.fromkeys(_ROOT_VARIABLES, str(home))}
        env["PYTHONPATH"] = _before(
            [Path(__file__).with_name("startup")], env.get("PYTHONPATH", "")
        )
        env.pop("CUDACXX", None)
        if self.nvcc:
            nvcc = self.home / "bin" / "nvcc" if self.home else self.nvcc
            env["CUDACXX"] = str(nvcc)
            env["PATH"] = _before([nvcc.parent], env.get("PATH", os.defpath))
        if libraries := runtime_dirs(self):
            env["LD_LIBRARY_PATH"] = _before(libraries, env.get("LD_LIBRARY_PATH", ""))
        return env

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the contents of its compilers and libraries."""
        files = [self.nvcc, *(find_tool(self, name) for name in _STAGES), self.nvrtc]
        if self.nvcc:
            files += [self.nvcc.with_name("nvcc.profile"), self.nvcc.parent / "crt" / "link.stub"]
        if self.nvrtc:
            files.append(builtins_beside(self.nvrtc).get(self.version))
        if self.library_dir:
            files += [self.library_dir / name for name in _RUNTIME]
            files += sorted(self.library_dir.glob(f"libcudart.so.{self.version.major}"))
        if self.libdevice_dir:
            files += children(self.libdevice_dir)
        return content_hash(file for file in files if file and os.path.isfile(file))


def runtime_dirs(toolkit: Toolkit) -> list[Path]:
    """The folders of its shared libraries, where the loader would not look by itself."""
    folders = (toolkit.library_dir, toolkit.nvrtc and toolkit.nvrtc.parent)
    return [f for f in dict.fromkeys(folders) if f and f not in _SYSTEM_LIBRARIES]


def find_tool(toolkit: Toolkit, name: str) -> Path | None:
    """One of the toolkit's own programs, such as ptxas. Another toolkit's is never taken."""
    root = toolkit.root
    folders = [*toolkit.tool_dirs, root / "bin", root / "nvvm" / "bin", root / "compute-sanitizer"]
    if root.name == "cuda_nvrtc":
        folders += real_folders([root.parent / "cuda_nvcc" / "bin"])
    return next((folder / name for folder in folders if is_program(folder / name)), None)


def _before(folders: Iterable[Path], rest: str) -> str:
    return os.pathsep.join([*map(str, folders), *([rest] if rest else [])])
