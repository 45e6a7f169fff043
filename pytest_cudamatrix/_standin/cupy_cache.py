"""Keeping kernels that include the user's headers out of a cell's CuPy cache.

CuPy's key covers a kernel's source and CuPy's own headers. It would go on serving the kernel after
any other header has changed, or after a new one has come to shadow one that it includes.
"""

from __future__ import annotations

import contextlib
import os
import re
import uuid
from collections.abc import Sequence
from pathlib import Path

from .._cmdline.parse import split_options
from .._os.atomic import replacing

# CuPy's headers, and what NVRTC opens besides headers: the driver's files and its cache.
_NOT_THE_USERS = re.compile(
    r"/(?:dev|etc|proc|sys|usr/share)/|.*/(?:\.nv|cupy/_core/include|cupy/_cccl)/"
)


class CupyCache:
    """CuPy stores a kernel after its compile. A marker file holds the time of that compile, so
    that the next run can withdraw the entry if this one is killed first."""

    def __init__(self, folder: Path, toolkit_headers: Sequence[Path]) -> None:
        self._folder, self._marker = folder, folder.with_name(f"withdraw-{uuid.uuid4().hex}")
        self._toolkit_headers = tuple(f"{each.resolve()}/" for each in toolkit_headers)
        for marker in folder.parent.glob("withdraw-*"):
            self._withdraw_since(marker)

    def nvrtc_read(self, path: str) -> None:
        if self._is_the_users(path) and os.path.isfile(path):
            self.distrust()

    def nvrtc_given(self, options: Sequence[str]) -> None:
        """A folder of the user's may come to hold any header, even if none is read there now."""
        folders = (each.value or "" for each in split_options(options) if each.name == "-I")
        if any(self._is_the_users(f"{os.path.realpath(folder)}/") for folder in folders):
            self.distrust()

    def _is_the_users(self, path: str) -> bool:
        return not (path.startswith(self._toolkit_headers) or _NOT_THE_USERS.match(path))

    def distrust(self) -> None:
        """What CuPy stores from now until the next `withdraw` will not be used again."""
        if not self._marker.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            self._marker.touch()

    def withdraw(self) -> None:
        self._withdraw_since(self._marker)

    def _withdraw_since(self, marker: Path) -> None:
        with contextlib.suppress(FileNotFoundError):
            since = marker.stat().st_mtime_ns
            for entry in (*self._folder.glob("*.cubin"), *self._folder.glob("*.ltoir")):
                # An empty entry is a miss. Removing it would break a CuPy that is about to open it.
                if entry.stat().st_mtime_ns >= since:
                    with replacing(entry):
                        pass
            marker.unlink()
