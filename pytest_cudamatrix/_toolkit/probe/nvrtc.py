"""What an NVRTC library says about itself, asked in a child process."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._base.diagnosis import Diagnosis
from ..._cuda.arch import Arch
from ..._cuda.releases import targets_of
from ..._cuda.version import Version
from ..._os.probe_cache import remembered
from ..._os.rpc import ChildLost, ask_once
from ..layout import builtins_beside
from ..toolkit import ToolkitError


@dataclass(frozen=True)
class Nvrtc:
    path: Path
    version: Version
    archs: tuple[Arch, ...]


def probe_nvrtc(library: Path) -> Nvrtc:
    """Raises ToolkitError if the library doesn't load."""

    def ask() -> tuple[Any, list[Path]]:
        folders = filter(None, [str(library.parent), os.environ.get("LD_LIBRARY_PATH")])
        env = {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(folders)}
        try:
            answer = ask_once(f"{__package__}.nvrtc_main", str(library), env, 120)
        except ChildLost as lost:
            summary = f"{library} does not load as NVRTC"
            fix = "reinstall it; `cudamatrix install VERSION` fetches a whole toolkit"
            raise ToolkitError(
                Diagnosis("compiler-not-found", summary, (lost.last_line,), fix)
            ) from None
        return answer, [*builtins_beside(library).values()]

    answer = remembered("nvrtc", [library], ask)
    version = Version(answer["version"])
    archs = sorted(map(Arch, answer["archs"])) or targets_of(version)
    return Nvrtc(library, version, tuple(archs))
