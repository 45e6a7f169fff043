"""Folders that no other user can read, and that none has prepared for us."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import tempfile
from pathlib import Path


def private_folder(path: Path) -> Path:
    """Make the folder, or take over one of ours. Raises OSError if it is another user's."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    path.mkdir(0o700, exist_ok=True)
    if is_foreign(path):
        raise PermissionError(errno.EPERM, "another user owns it", str(path))
    status = path.stat()
    if status.st_mode & 0o077 and status.st_uid == os.geteuid():
        with contextlib.suppress(OSError):  # Some file systems have no modes.
            path.chmod(status.st_mode & 0o700)
    return path


def is_foreign(path: Path) -> bool:
    """Whether another user owns it, or the link by which it is reached. Root is trusted."""
    try:
        return not {path.lstat().st_uid, path.stat().st_uid} <= {0, os.geteuid()}
    except OSError:
        return False


def user_temp() -> Path:
    """The folder in which all processes of this user meet. Raises OSError if there can be none."""
    # Not TMPDIR, which differs between the jobs that have to meet here.
    common = "/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir()
    for number in itertools.count():
        folder = Path(common, f"cudamatrix.locks.{os.geteuid()}" + f".{number}" * bool(number))
        with contextlib.suppress(FileExistsError):
            folder.mkdir(0o700)
        if folder.lstat().st_uid == os.geteuid() and folder.is_dir() and not folder.is_symlink():
            break
    return private_folder(folder)
