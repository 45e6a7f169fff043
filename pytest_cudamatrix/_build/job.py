"""One build's hold on the machine: its job slots, its locks and its processes."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence

from .._base.errors import Stop
from .._os.locks import JobSlots
from .cache.store import Store


class Cancelled(Stop):
    pass


class Job:
    """It lasts from a miss in the cache to the new entry, and may be cancelled from any thread."""

    def __init__(self, slots: JobSlots, *, is_guess: bool = False) -> None:
        self.cancelled, self.groups = False, set[int]()
        # How many builds are still to come that could use the same precompiled headers.
        self.alike = 0
        self._slots, self._is_guess = slots, is_guess
        self._reserved: list[contextlib.ExitStack] = []

    def reserve(self) -> None:
        """Wait for the slot of its first step."""
        self._reserved.append(self._take())

    def release(self) -> None:
        """Give that slot back if it has not been used."""
        with contextlib.suppress(IndexError):
            self._reserved.pop().close()

    def cancel(self) -> None:
        self.cancelled = True
        for group in list(self.groups):
            with contextlib.suppress(OSError):
                os.killpg(group, signal.SIGKILL)

    def check(self) -> None:
        if self.cancelled:
            raise Cancelled

    @contextlib.contextmanager
    def slot(self) -> Iterator[None]:
        try:
            slot = self._reserved.pop()
        except IndexError:
            slot = self._take()
        with slot:
            self.check()
            yield

    @contextlib.contextmanager
    def watching(self, group: int) -> Iterator[None]:
        self.groups.add(group)
        try:
            self.check()
            yield
        finally:
            self.groups.discard(group)
        self.check()

    def making(self, store: Store, key: str) -> contextlib.AbstractContextManager[None]:
        def waiting() -> None:
            self.check()
            self.release()  # Whoever has the lock may need the slot.

        return store.lock(key, waiting)

    def side_by_side(self, tasks: Sequence[Callable[[], object]]) -> None:
        """Do tasks that raise nothing, each in a thread. None of those outlasts the call."""
        threads = [threading.Thread(target=task, name="cudamatrix-build") for task in tasks]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        except BaseException:
            self.cancel()
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()
            raise

    def _take(self) -> contextlib.ExitStack:
        slot = contextlib.ExitStack()
        slot.enter_context(self._slots.take(self.check, is_guess=self._is_guess))
        return slot
