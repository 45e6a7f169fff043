"""Folders of the cache that other programs fill: build folders, and frameworks' caches.

Each is kept or removed whole, the least recently used first, and never while a process uses it.
"""

from __future__ import annotations

import atexit
import contextlib
import hashlib
import itertools
import os
import shutil
import stat
import threading
import uuid
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from . import locks
from .tempdirs import kept_folder

NAME = "workspaces"
_SIZE, _RUN = ".size", ".run"

_used: dict[Path, FileLock | None] = {}
_guard = threading.Lock()


def use(name: str) -> Path:
    """The folder of this name. It is safe from `trim` until this process ends or lets go."""
    folder = kept_folder(NAME) / name
    with _guard:
        if folder not in _used or not folder.is_dir():
            with locks.held(folder.parent / ".lock"):
                _enter(folder)
    return folder


def claim(name: str, key: str, run: str) -> Path:
    """A folder that this run has to itself. It has the same path each time, unless another run is
    using that one. Its name ends in a checksum."""

    def numbered(number: int) -> Path:
        return home / f"{name}-{hashlib.sha256(f'{name} {key} {number}'.encode()).hexdigest()[:12]}"

    home = kept_folder(NAME)
    with _guard, locks.held(home / ".lock"):
        runs = {file.parent: file.read_text() for file in home.glob(f"{name}-*/{_RUN}")}
        own = (folder for folder, owner in runs.items() if owner == f"{run} {key}")
        free = (f for f in map(numbered, itertools.count()) if f not in runs or not _is_in_use(f))
        _enter(folder := next(itertools.chain(own, free)))
        (folder / _RUN).write_text(f"{run} {key}")
    return folder


def _enter(folder: Path) -> None:
    if folder not in _used or not (folder / ".users").is_dir():
        (folder / ".users").mkdir(parents=True, exist_ok=True)
        _used[folder] = locks.try_hold(folder / ".users" / uuid.uuid4().hex)
        os.utime(folder / ".users")


def changed(folder: Path) -> None:
    """Its size has to be measured again."""
    (folder / _SIZE).unlink(missing_ok=True)


@atexit.register
def let_go() -> None:
    with _guard:
        while _used:
            if lock := _used.popitem()[1]:
                lock.release()


def have_changed(home: Path) -> bool:
    return any(not (users.parent / _SIZE).exists() for users in (home / NAME).glob("*/.users"))


def sizes(home: Path) -> dict[Path, int]:
    """The bytes in each, the least recently used first."""
    folders = [users.parent for users in (home / NAME).glob("*/.users")]
    folders.sort(key=lambda folder: (folder / ".users").stat().st_mtime_ns)
    return {folder: _size(folder) for folder in folders}


def trim(home: Path, limit: int) -> list[Path]:
    """Returns those that it removed."""
    if not (home / NAME).is_dir():
        return []
    with locks.held(home / NAME / ".lock"):
        found, removed = sizes(home), []
        excess = sum(found.values()) - limit
        for folder, size in found.items():
            if (excess > 0 or not limit) and not _is_in_use(folder):
                remove(folder)
                removed.append(folder)
                excess -= size
    return removed


def remove(folder: Path) -> None:
    """A folder, a file or a link. Builds can leave folders that are read-only."""
    if folder.is_symlink() or not folder.is_dir():
        return folder.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.islink(path):
                with contextlib.suppress(OSError):
                    os.chmod(path, stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def files_in(folder: Path) -> Iterator[Path]:
    """Its files and links, at any depth."""
    for parent, folders, names in os.walk(folder):
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        yield from (Path(parent, name) for name in (*names, *links))


def _size(folder: Path) -> int:
    with contextlib.suppress(OSError, ValueError):
        return int((folder / _SIZE).read_text())
    size = 0
    for file in files_in(folder):
        with contextlib.suppress(OSError):
            size += file.lstat().st_size
    if not _is_in_use(folder):
        with contextlib.suppress(OSError):
            (folder / _SIZE).write_text(str(size))
    return size


def _is_in_use(folder: Path) -> bool:
    users, busy = folder / ".users", False
    last_use = users.stat()
    for marker in list(users.iterdir()):
        if lock := locks.try_hold(marker):
            lock.release()
            marker.unlink(missing_ok=True)
        busy |= lock is None
    os.utime(users, ns=(last_use.st_atime_ns, last_use.st_mtime_ns))
    return busy
