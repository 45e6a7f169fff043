"""What is known of lone cubins, which frameworks keep in their caches from one run to the next."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path

from .._binary.cubin import Cubin
from .._cuda.arch import Arch
from .._os import workspaces
from .._os.atomic import replacing


class CubinCache:
    def __init__(self) -> None:
        self.folder = workspaces.use("stand-in")

    def grows(self) -> None:
        """The frameworks' caches are within it too, so any compile or link may add to it."""
        workspaces.changed(self.folder)

    def keep_ptx(self, cubin: Cubin, ptx: bytes) -> None:
        """Remember the PTX from which a cubin was assembled."""
        self._write(cubin.digest, "ptx", ptx.rstrip(b"\0"))

    def ptx_of(self, cubin: Cubin) -> bytes | None:
        return self._read(cubin.digest, "ptx")

    def keep_retargeted(self, cubin: Cubin, retargeted: bytes, arch: Arch) -> None:
        """Remember its code path as machine code for another GPU, where PTX won't serve."""
        self._write(cubin.digest, arch.sm, retargeted)

    def retargeted_of(self, cubin: Cubin, arch: Arch) -> bytes | None:
        return self._read(cubin.digest, arch.sm)

    def keep_linked(self, cubin: Cubin, code_path: Arch, lowered: Sequence[str] = ()) -> None:
        """Remember that the driver linked a cubin for the present GPU from this code path."""
        self._write(cubin.digest, "linked", "\n".join([code_path, *lowered]).encode())

    def linked_from(self, cubin: Cubin) -> tuple[Arch | None, tuple[str, ...]]:
        """The code path, and what was lowered in it."""
        path, *lowered = (self._read(cubin.digest, "linked") or b"").decode().split("\n")
        return Arch(path) if path else None, tuple(lowered)

    def keep_assembled(self, key: str, data: bytes) -> None:
        self._write(key, "assembled", data)

    def assembled_for(self, key: str) -> bytes | None:
        return self._read(key, "assembled")

    def file_of(self, data: bytes, suffix: str) -> Path:
        self._write(key := hashlib.sha256(data).hexdigest(), suffix, data)
        return self.folder / f"{key}.{suffix}"

    def _write(self, key: str, suffix: str, data: bytes) -> None:
        self.grows()
        with replacing(self.folder / f"{key}.{suffix}") as file:
            file.write(data)

    def _read(self, key: str, suffix: str) -> bytes | None:
        try:
            with open(f"{self.folder}/{key}.{suffix}", "rb", buffering=0) as file:
                return file.read()
        except FileNotFoundError:
            return None
