"""The per-user folders."""

from __future__ import annotations

import os
from functools import lru_cache
from pathlib import Path

from .private import is_foreign, user_temp

CACHE_PARTS = ("builds", "workspaces", "probes", "homes", "channel")
_cache_override: Path | None = None


def cache_home() -> Path:
    """Where all that can be made again is kept. It may not exist yet."""
    return user_temp() / "cache" if untrusted_cache() else _chosen_cache()


def untrusted_cache() -> Path | None:
    """The chosen cache, or a part of it, if another user owns that. It holds code that we run."""
    return _foreign_part(_chosen_cache())


def _chosen_cache() -> Path:
    return _cache_override or _folder("CUDAMATRIX_CACHE_DIR", "XDG_CACHE_HOME", ".cache")


@lru_cache(maxsize=8)
def _foreign_part(home: Path) -> Path | None:
    return next(filter(is_foreign, (home, *(home / name for name in CACHE_PARTS))), None)


def use_cache_home(path: Path | None) -> None:
    """Override `cache_home` for this process. None goes back to the environment's choice."""
    global _cache_override
    _cache_override = path.absolute() if path else None


def toolkits_home() -> Path:
    """Where `cudamatrix install` puts toolkits. It may not exist yet."""
    return _folder("CUDAMATRIX_HOME", "XDG_DATA_HOME", ".local/share") / "toolkits"


def typed_path(text: str) -> Path:
    """A path as people type it: perhaps quoted, relative or starting with a tilde."""
    bare = text if os.path.lexists(text) else text.strip().strip("\"'")
    return Path(os.path.abspath(os.path.expanduser(bare)))


def listed_paths(variable: str) -> list[Path]:
    """The entries of an environment variable that is separated as PATH is."""
    entries = os.environ.get(variable, "").split(os.pathsep)
    return [typed_path(entry) for entry in entries if entry.strip()]


def _folder(ours: str, xdg: str, under_home: str) -> Path:
    if (chosen := os.environ.get(ours, "")).strip():
        return typed_path(chosen)
    # The XDG specification says to ignore a relative path.
    if os.path.isabs(base := os.environ.get(xdg, "")):
        return Path(base, "cudamatrix")
    home = os.path.expanduser("~")
    if not os.path.isabs(home):  # A container's user may have no home at all.
        home = str(user_temp())
    return Path(home, under_home, "cudamatrix")
