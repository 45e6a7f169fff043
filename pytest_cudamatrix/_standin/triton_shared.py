"""The shared memory of Triton's kernels. It is all dynamic, so a cubin does not show it."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

from .._cuda.resources import Resources
from .._verdict.observation import Compile

_LONGEST_FILE_NAME = 150


def with_shared(row: Resources, dynamic: int) -> Resources:
    """The occupancy was worked out without it."""
    if not dynamic:
        return row
    return replace(row, shared_bytes=row.shared_bytes + dynamic, occupancy=None)


@dataclass(frozen=True)
class TritonCompile:
    """A call of ptxas. Triton then puts the cubin in its cache, with what else it knows of it."""

    seen: Compile
    cubin: bytes
    cache: Path
    made_at: float

    def completed(self) -> Compile:
        """As it is, if this was no call of Triton's."""
        (row,) = self.seen.resources
        name = row.kernel[:_LONGEST_FILE_NAME]
        with contextlib.suppress(OSError):
            for folder in os.scandir(self.cache):
                with contextlib.suppress(OSError, ValueError, KeyError):
                    is_recent = folder.stat().st_mtime >= self.made_at
                    if is_recent and Path(folder, f"{name}.cubin").read_bytes() == self.cubin:
                        shared = json.loads(Path(folder, f"{name}.json").read_bytes())["shared"]
                        return replace(self.seen, resources=(with_shared(row, shared),))
        return self.seen
