"""Noticing processes that get at the real driver without the stand-in.

A process that starts CUDA keeps the driver mapped for a tenth of a second at the very least, so
looking at the memory maps of a command's processes a few times in that span finds it.
"""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

_INTERVAL = 0.02


class Watcher:
    def __init__(self, real: Path, stand_in: Path, found: Callable[[str], None]) -> None:
        self._real, self._stand_in = (os.fsencode(path.resolve().name) for path in (real, stand_in))
        self._found, self._ended = found, threading.Event()
        self._descends: dict[int, bool] = {}
        self._settled: set[int] = set()

    @contextlib.contextmanager
    def watching(self, root: int) -> Iterator[None]:
        """Watch a process and all that it starts."""
        self._descends[root] = True
        self._ended.clear()
        thread = threading.Thread(target=self._watch, args=(root,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._ended.set()
            thread.join()

    def _watch(self, root: int) -> None:
        while not self._ended.wait(_INTERVAL):
            for pid in {
                int(name) for name in os.listdir("/proc") if name.isdigit()
            } - self._settled:
                with contextlib.suppress(OSError, ValueError):
                    self._look_at(pid, root)

    def _look_at(self, pid: int, root: int) -> None:
        if not self._is_ours(pid, root):
            self._settled.add(pid)
            return
        # The list breaks off if the process ends or starts another program while it is read.
        for _ in range(2):
            maps = Path(f"/proc/{pid}/maps").read_bytes()
            if b"/" + self._real not in maps:
                return
            if self._stand_in in maps:
                break
        else:
            name = Path(f"/proc/{pid}/comm").read_text(errors="replace").strip()
            self._found(f"{name} loaded the real driver, not by way of LD_LIBRARY_PATH")
        self._settled.add(pid)

    def _is_ours(self, pid: int, root: int) -> bool:
        if pid not in self._descends:
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            parent, session = int(fields[1]), int(fields[3])
            self._descends[pid] = session == root or (parent > 1 and self._is_ours(parent, root))
        return self._descends[pid]
