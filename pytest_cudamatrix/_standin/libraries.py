"""Building the stand-in libraries."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path

from .._os.native import shared_library
from .._os.probe_cache import remembered
from .._os.tempdirs import scratch_folder

_NATIVE = Path(__file__).with_name("native")
_DRIVER: tuple[str, ...] = (
    "driver.h",
    "device.c",
    "modules.c",
    "kernels.c",
    "launches.c",
    "graphs.c",
    "memory.c",
    "tests.c",
)

DRIVER_SONAME, NVML_SONAME = "libcuda.so.1", "libnvidia-ml.so.1"
# CUDA_ERROR_STUB_LIBRARY
_STUB = 34


def driver_library(real: Path | None) -> Path:
    """Without a real driver, it only records that a process tried to use one. Raises NotBuilt."""
    return _wrapping(real, "driver", _DRIVER, [f"-Wl,-soname,{DRIVER_SONAME}"])


def nvrtc_library(real: Path, soname: str) -> Path:
    """NVRTC's symbols have its soname for their version."""
    return _wrapping(real, "nvrtc", ["nvrtc.c"], [f"-Wl,-soname,{soname}", "-Wl,--default-symver"])


def nvml_library(real: Path) -> Path:
    return _wrapping(real, "nvml", ["driver.h", "nvml.c"], [f"-Wl,-soname,{NVML_SONAME}"])


def _wrapping(real: Path | None, name: str, files: Sequence[str], flags: list[str]) -> Path:
    flags += ["-fvisibility=hidden", "-Wl,-Bsymbolic", "-Wl,-z,nodelete", "-pthread"]
    flags.append(f"-DWRAPPED_LIBRARY={json.dumps(str(real or ''), ensure_ascii=False)}")
    inputs = [_NATIVE / file for file in ("link.h", "link.c", *files)]
    if real:
        # Both have one soname, so ours has to depend on the real one by its path.
        inputs += [shared_library("empty", [_NATIVE / "empty.c"], ["-Xlinker", f"-soname={real}"])]
        flags.append("-Wl,--no-as-needed")
    return shared_library(name, inputs, flags)


def process_library() -> Path:
    files = ("process.h", "process.c", "writes.c", "children.c", "exits.c")
    return shared_library("process", [_NATIVE / file for file in files], ["-fvisibility=hidden"])


def frameworks_library() -> Path:
    return _wrapping(None, "frameworks", ["torch.c", "nvjitlink.c"], ["-fexceptions"])


def driver_stub(header: Path, soname: str) -> Path:
    """What a program links against, for a toolkit that comes without it. Raises NotBuilt."""
    names = remembered("functions", [header], lambda: (_functions_in(header), ()))
    forms = sorted({name + ending for name in names for ending in ("", "_ptsz", "_ptds")})
    lines = [f"static int stub(void) {{ return {_STUB}; }}"]
    lines += [f'int {form}(void) __attribute__((alias("stub")));' for form in forms]
    with scratch_folder() as folder:
        source = folder / "stub.c"
        source.write_text("\n".join(lines))
        return shared_library("stub", [source], ["-O0", f"-Wl,-soname,{soname}"])


def _functions_in(header: Path) -> list[str]:
    return sorted(set(re.findall(r"\b(?:cu|nvml)[A-Z]\w+", header.read_text("latin-1"))))
