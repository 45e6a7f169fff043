"""The build cache on disk: entries by key, and files by content.

Everything is written under a temporary name and renamed, and carries its own checksum, so that a
damaged or half-written piece reads as missing.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from ..._os import locks
from ..._os.atomic import replacing
from ..._os.private import private_folder

DEFAULT_LIMIT = 5 << 30

# Entries are builds. Hints are what a run leaves for the next to guess by.
Shelf = Literal["entries", "hints"]


# Every hit asks for several, and most of those are the same each time.
_path = lru_cache(maxsize=1024)(Path)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:40]


class Store:
    """The `builds` folder of a cache directory."""

    def __init__(self, home: Path) -> None:
        self.folder = home.absolute() / "builds"
        self.grew = False
        self._thread_locks: dict[str, threading.Lock] = {}
        self._used: set[str] = set()
        self._files = str(self.folder / "files")

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps other runs from evicting what this one touches. Raises OSError if read-only."""
        marker = private_folder(self.folder) / "runs" / f"{time.time_ns()}-{uuid.uuid4().hex}"
        marker.parent.mkdir(parents=True, exist_ok=True)
        try:
            with locks.held(marker):
                yield
        finally:
            with contextlib.suppress(OSError):
                marker.unlink()

    @contextlib.contextmanager
    def lock(self, key: str, waiting: Callable[[], object] = lambda: None) -> Iterator[None]:
        """`waiting` is called now and then while another has the lock, and may raise to give up."""
        (self.folder / "locks").mkdir(parents=True, exist_ok=True)
        # Our own threads sleep on the first lock, where they would have to poll the second.
        ours, patience = self._thread_locks.setdefault(key, threading.Lock()), 0.0
        while not ours.acquire(timeout=patience):
            waiting()
            patience = 0.1
        # Signals reach the main thread, so it needs no call of `waiting` to be stopped.
        asleep = threading.current_thread() is threading.main_thread()
        try:
            with locks.held(self.folder / "locks" / key, waiting, asleep=asleep):
                yield
        finally:
            ours.release()

    def read(self, key: str, shelf: Shelf = "entries") -> dict[str, Any] | None:
        checksum, _, body = (self._load(f"{self.folder}/{shelf}/{key}") or b"").partition(b"\n")
        if checksum != digest(key.encode() + body).encode():
            return None
        entry: dict[str, Any] = json.loads(body)
        return entry

    def write(self, key: str, entry: dict[str, Any], shelf: Shelf = "entries") -> None:
        body = json.dumps(entry).encode()
        self._save(self.folder / shelf / key, digest(key.encode() + body).encode() + b"\n" + body)

    def put(self, data: bytes, name: str, *, executable: bool = False) -> str:
        """Store a file, and return the handle by which `get` and `path` find it."""
        handle = f"{digest(data)}/{name}"
        if self.get(handle) is None:
            self._save(self.path(handle), data, 0o777 if executable else 0o666)
        elif executable:
            self.path(handle).chmod(0o755)
        return handle

    def get(self, handle: str) -> bytes | None:
        data = self._load(f"{self._files}/{handle}")
        return data if data is not None and handle.startswith(digest(data)) else None

    def path(self, handle: str) -> Path:
        return _path(f"{self._files}/{handle}")

    def _load(self, path: str) -> bytes | None:
        try:
            with open(path, "rb", buffering=0) as file:
                data = file.read()
        except OSError:
            return None
        if path not in self._used:  # Eviction goes by the last run that used a file.
            self._used.add(path)
            with contextlib.suppress(OSError):
                os.utime(path)
        return data

    def _save(self, path: Path, data: bytes, mode: int = 0o666) -> None:
        with replacing(path, mode) as file:
            file.write(data)
        self.grew = True

    def contents(self) -> list[tuple[int, int, Path]]:
        """Last use, size and path of every file, oldest first."""
        found = []
        patterns = ("entries/*", "hints/*", "files/*/*")
        for path in (path for pattern in patterns for path in self.folder.glob(pattern)):
            with contextlib.suppress(OSError):
                status = path.stat()
                found.append((status.st_mtime_ns, status.st_size, path))
        return sorted(found)

    def trim(self, limit: int) -> None:
        """Evict the least recently used files down to `limit`, but none that a live run uses."""
        oldest_run = self._oldest_live_run()
        contents = self.contents()
        excess = sum(size for _, size, _ in contents) - limit
        for used, size, path in contents:
            if excess <= 0 or (oldest_run and used >= oldest_run):
                break
            excess -= size
            with contextlib.suppress(OSError):
                path.unlink()
                if path.parent.parent.name == "files":
                    path.parent.rmdir()
        if not oldest_run:
            shutil.rmtree(self.folder / "locks", ignore_errors=True)

    def _oldest_live_run(self) -> int | None:
        starts = []
        for marker in self.folder.glob("runs/[0-9]*-*"):
            with contextlib.suppress(OSError, ValueError):
                if lock := locks.try_hold(marker):
                    lock.release()
                    marker.unlink()
                else:
                    # File times lag behind the clock, by seconds on some file systems.
                    starts.append(int(marker.name.partition("-")[0]) - 2_000_000_000)
        return min(starts, default=None)
