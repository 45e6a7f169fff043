"""What is known of lone cubins, which frameworks keep in their caches from one run to the next."""

from __future__ import annotations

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
        self._write(cubin, "ptx", ptx.rstrip(b"\0"))

    def ptx_of(self, cubin: Cubin) -> bytes | None:
        return self._read(cubin, "ptx")

    def keep_retargeted(self, cubin: Cubin, retargeted: bytes, arch: Arch) -> None:
        """Remember its code path as machine code for another GPU, where PTX won't serve."""
        self._write(cubin, arch.sm, retargeted)

    def retargeted_of(self, cubin: Cubin, arch: Arch) -> bytes | None:
        return self._read(cubin, arch.sm)

    def keep_linked(self, cubin: Cubin, code_path: Arch) -> None:
        """Remember that the driver linked a cubin for the present GPU from this code path."""
        self._write(cubin, "linked", code_path.encode())

    def linked_from(self, cubin: Cubin) -> Arch | None:
        found = self._read(cubin, "linked")
        return Arch(found.decode()) if found else None

    def _write(self, cubin: Cubin, suffix: str, data: bytes) -> None:
        self.grows()
        with replacing(self.folder / f"{cubin.digest}.{suffix}") as file:
            file.write(data)

    def _read(self, cubin: Cubin, suffix: str) -> bytes | None:
        try:
            with open(f"{self.folder}/{cubin.digest}.{suffix}", "rb", buffering=0) as file:
                return file.read()
        except FileNotFoundError:
            return None
