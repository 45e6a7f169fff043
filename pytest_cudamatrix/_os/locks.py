"""Locks between processes. The kernel frees them when their holder dies."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

_POLL, _SLOWEST_POLL = 0.01, 0.1
_AWAITED = "awaited"


def _lock(path: Path) -> FileLock:
    return FileLock(path, thread_local=False)


def _pause(since: float) -> float:
    """Polling takes a tenth of a core from the compilers, so a long wait does less of it."""
    return min(_POLL + (time.monotonic() - since) / 16, _SLOWEST_POLL)


@contextlib.contextmanager
def held(
    path: Path, waiting: Callable[[], object] = lambda: None, *, asleep: bool = False
) -> Iterator[None]:
    """`waiting` is called now and then while another has the lock, and may raise to give up.

    A wait `asleep` takes no CPU time, but after that first call only a signal can end it early.
    """
    lock, since = _lock(path), time.monotonic()
    while not _try_to_take(lock):
        waiting()
        if not (asleep and _slept_until_free(path)):
            time.sleep(_pause(since))
    try:
        yield
    finally:
        lock.release()


def _slept_until_free(path: Path) -> bool:
    """False where the system or the file system can't do that."""
    try:
        import fcntl

        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            fcntl.flock(file, fcntl.LOCK_UN)  # A fork of this process may have the file open too.
    except (ImportError, OSError):
        return False
    return True


def try_hold(path: Path) -> FileLock | None:
    return lock if _try_to_take(lock := _lock(path)) else None


def _try_to_take(lock: FileLock) -> bool:
    try:
        lock.acquire(timeout=0)
    except Timeout:
        return False
    return True


def hold_any(folder: Path, count: int) -> FileLock:
    while True:
        for number in range(count):
            if lock := try_hold(folder / f"{number}.lock"):
                return lock
        time.sleep(_POLL)


class JobSlots:
    """Lets `count` compilers run at once, in all the processes that name the same folder.

    Takers are served in turn. A guess waits for as long as a test of any process does, so that a
    slot which a guess was made to give up goes to that test.
    """

    def __init__(self, count: int, folder: Path | None = None) -> None:
        self.count, self.folder = count, folder
        self._changed = threading.Condition()
        self._takers: list[object] = []
        self._free = list(range(count))

    @contextlib.contextmanager
    def take(
        self, waiting: Callable[[], object] = lambda: None, *, is_guess: bool = False
    ) -> Iterator[None]:
        """`waiting` is called now and then until there is a slot, and may raise to give up."""
        number, lock = self._wait(is_guess, waiting)
        try:
            yield
        finally:
            with self._changed:
                if lock:
                    lock.release()
                self._free.insert(0, number)
                self._changed.notify_all()

    def is_awaited(self) -> bool:
        """Whether a test, in any process, has found no slot."""
        folder = self._shared_folder()
        sign = folder and try_hold(folder / _AWAITED)
        if sign:
            sign.release()
        return bool(folder and not sign)

    def _shared_folder(self) -> Path | None:
        """It is removed when its owner is killed, and a lock would make it again."""
        return self.folder if self.folder and os.path.isdir(self.folder) else None

    def _wait(self, is_guess: bool, waiting: Callable[[], object]) -> tuple[int, FileLock | None]:
        sign, since = None, time.monotonic()
        with self._changed:
            self._takers.append(ticket := object())
            try:
                while True:
                    its_turn = bool(self._free) and ticket is self._takers[0]
                    if its_turn and (slot := self._try(is_guess)):
                        return slot
                    if not (is_guess or sign) and (folder := self._shared_folder()):
                        sign = try_hold(folder / _AWAITED)
                    waiting()
                    self._changed.wait(_pause(since) if its_turn else _SLOWEST_POLL)
            finally:
                self._takers.remove(ticket)
                self._changed.notify_all()
                if sign:
                    sign.release()

    def _try(self, is_guess: bool) -> tuple[int, FileLock | None] | None:
        if not (folder := self._shared_folder()):
            return self._free.pop(), None
        if not (is_guess and self.is_awaited()):
            for number in self._free:
                if lock := try_hold(folder / f"{number}.lock"):
                    self._free.remove(number)
                    return number, lock
        return None
