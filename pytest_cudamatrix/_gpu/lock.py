"""Sharing a GPU with other processes, or having it alone.

Sharers hold a seat each. One who wants it alone shuts the gate, and waits for the seats to empty.
So nobody who holds a seat may wait at the gate: a process has one seat for all of its work, and
what it starts meets in a folder of its own.
"""

from __future__ import annotations

import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock

from .._cuda.gpu import Gpu
from .._os.locks import held, hold_any
from .._os.private import user_temp

_FOLDER = "CUDAMATRIX_LOCK_DIR"
# How many processes may share one GPU at a time.
_SEATS = 64


class _Seat:
    """That of this process, which it holds for as long as anyone uses it."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._guard, self._users = folder, threading.Lock(), 0
        self._lock: FileLock | None = None

    def take(self, waiting: Callable[[], object]) -> Path:
        with self._guard:
            if self._lock is None:
                with held(self._folder / "gate", waiting):
                    self._lock = hold_any(self._folder, _SEATS)
            self._users += 1
            return Path(self._lock.lock_file)

    def leave(self) -> None:
        with self._guard:
            self._users -= 1
            if self._lock and not self._users:
                self._lock.release()
                self._lock = None


_seats: dict[Path, _Seat] = {}


@contextlib.contextmanager
def gpu_lock(
    gpu: Gpu, *, exclusive: bool, waiting: Callable[[], object] = lambda: None
) -> Iterator[dict[str, str]]:
    """Gives the variables for the processes that the holder starts.

    `waiting` is called now and then at a shut gate, and may raise to give up.
    """
    folder = _folder_of(gpu)
    with contextlib.ExitStack() as stack:
        if exclusive:
            stack.enter_context(held(own := folder / "gate", waiting))
            for taken in sorted(folder.glob("*.lock")):
                with held(taken):
                    pass  # Its holder has left, and the gate keeps newcomers out.
        else:
            seat = _seats.setdefault(folder, _Seat(folder))
            own = seat.take(waiting)
            stack.callback(seat.leave)
        yield {_FOLDER: str(own.with_suffix(".within"))}


def _folder_of(gpu: Gpu) -> Path:
    base = Path(os.environ.get(_FOLDER) or user_temp())
    folder = base / re.sub(r"[^\w-]", "_", gpu.uuid or str(gpu.index))
    folder.mkdir(parents=True, exist_ok=True)
    return folder
