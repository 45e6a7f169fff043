"""What is known of lone cubins, which frameworks keep in their caches from one run to the next."""

from __future__ import annotations

from pathlib import Path

from .._binary.cubin import Cubin
from .._cuda.arch import Arch
from .._os import workspaces
from .._os.atomic import replacing


def folder() -> Path:
    found = workspaces.use("stand-in")
    workspaces.changed(found)
    return found


def keep_ptx(cubin: Cubin, ptx: bytes) -> None:
    """Remember the PTX from which a cubin was assembled."""
    _write(cubin, ".ptx", ptx.rstrip(b"\0"))


def ptx_of(cubin: Cubin) -> bytes | None:
    return _read(cubin, ".ptx")


def keep_twin(cubin: Cubin, twin: bytes, arch: Arch) -> None:
    """Remember the same device link for another architecture. A link leaves no PTX."""
    _write(cubin, f".{arch.sm}", twin)


def twin_of(cubin: Cubin, arch: Arch) -> bytes | None:
    return _read(cubin, f".{arch.sm}")


def keep_linked(cubin: Cubin, code_path: Arch) -> None:
    """Remember that the driver linked a cubin for the present GPU from this code path."""
    _write(cubin, ".linked", code_path.encode())


def linked_from(cubin: Cubin) -> Arch | None:
    found = _read(cubin, ".linked")
    return Arch(found.decode()) if found else None


def _write(cubin: Cubin, suffix: str, data: bytes) -> None:
    with replacing(folder() / (cubin.digest + suffix)) as file:
        file.write(data)


def _read(cubin: Cubin, suffix: str) -> bytes | None:
    path = folder() / (cubin.digest + suffix)
    return path.read_bytes() if path.is_file() else None
