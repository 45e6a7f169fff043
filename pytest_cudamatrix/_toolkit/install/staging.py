"""A toolkit is put together out of sight, and then takes its place in one step."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..._os import locks, reaper
from .download import progress

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextlib.contextmanager
def staging(final: Path) -> Iterator[Path]:
    """The sole right to change `final`, and a hidden folder beside it to work in."""
    final.parent.mkdir(parents=True, exist_ok=True)
    say = functools.cache(lambda: progress(f"waiting for another install of CUDA {final.name}"))
    with locks.held(final.with_name(f".{final.name}.lock"), say, asleep=True):
        prefix = f".{final.name}-partial-"
        for left_over in final.parent.glob(f"{prefix}*"):
            shutil.rmtree(left_over, ignore_errors=True)
        work = Path(tempfile.mkdtemp(prefix=prefix, dir=final.parent))
        reaper.watch_folder(work)
        try:
            yield work
        finally:
            shutil.rmtree(work, ignore_errors=True)
            reaper.forget_folder(work)


def overlay(source: Path, target: Path) -> None:
    """Give `target` whatever it lacks of `source`, as hard links where the disk has them."""
    if source.is_dir() and not source.is_symlink():
        target.mkdir(exist_ok=True)
        for entry in source.iterdir():
            overlay(entry, target / entry.name)
        return
    if os.path.exists(target):
        return
    target.unlink(missing_ok=True)  # A link to a library that was left out at first.
    if source.is_symlink():
        target.symlink_to(os.readlink(source))
        return
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def publish(root: Path, final: Path) -> None:
    """Move `root` to `final`. What was there ends up beside `root`."""
    if os.path.lexists(final):
        if _exchange(root, final):
            return
        # For a moment there is no toolkit, but there is never a part of one.
        final.rename(root.with_name("replaced"))
    root.rename(final)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step, so that a build that is under way notices nothing."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    paths = (_AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other))
    return rename is not None and rename(*paths, _RENAME_EXCHANGE) == 0
