"""The files of a project that each cell gets a copy of, and the folders that no step may change."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .._base.errors import InputError

MAX_FILES, MAX_BYTES = 500_000, 8 << 30
# A larger folder behind a link stays a link, and can only be read.
MAX_LINKED_FILES, MAX_LINKED_BYTES = 50_000, 1 << 30
_SKIPPED = frozenset({"__pycache__", ".hypothesis", ".tox", ".nox", ".pixi", ".venv"})
# A virtual environment or a cache has one of these.
_NOT_SOURCE = ("pyvenv.cfg", "CACHEDIR.TAG", "conda-meta")
_NOT_FILES = ("/dev/", "/proc/", "/sys/")
_SYSTEM = ("/usr/lib", "/usr/include/", "/usr/share/", "/lib", "/etc/")
_SOURCE = re.compile(r".*\.(?:cuh?|cc?|cpp|cxx|hh?|hpp)")
_FOR_OUTPUT = re.compile(r"(?i).*(?:build|out|obj|bin|tmp|dist).*")


@dataclass
class Listing:
    """By their paths from its top. Parents come first."""

    folders: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)


@dataclass
class Tree:
    root: Path
    # What is copied, by its real path. The project comes first, then git's and linked folders.
    parts: dict[Path, Listing] = field(default_factory=dict)
    protected: set[Path] = field(default_factory=set)

    def part_of(self, path: Path) -> Path | None:
        return next((each for each in (path, *path.parents) if each in self.parts), None)


def tree_around(folder: Path, fallback: Path) -> Path:
    """A build may reach outside its own folder, so the whole repository is copied."""
    for each in (folder, *folder.parents):
        if (each / ".git").exists() and each != Path.home():
            return each
    return fallback if folder.is_relative_to(fallback) else folder


def read_tree(root: Path, cache: Path) -> Tree:
    """Raises InputError if it is too large."""
    tree, cache = Tree(_real(root)), _real(cache)
    if (listing := _listed(tree.root, cache, MAX_FILES, MAX_BYTES)) is None:
        raise InputError(
            f"{root} is too large to copy for each cell: the limit is {MAX_FILES:,} files and "
            f"{MAX_BYTES >> 30} GiB. Put a file CACHEDIR.TAG into folders that no build needs"
        )
    tree.parts[tree.root] = listing
    tree.protected.add(tree.root)
    pending = [(tree.root, listing)]
    while pending:
        top, listing = pending.pop()
        for path, is_needed in (*_git_folders(top, listing, tree), *_linked(top, listing)):
            is_known = tree.part_of(path) or (path in tree.protected and not is_needed)
            if is_known or path.is_relative_to(cache) or f"{path}/".startswith(_NOT_FILES):
                continue
            tree.protected.add(path)
            if path.is_file() or tree.root.is_relative_to(path) or _is_installed(path):
                continue
            limits = (MAX_FILES, MAX_BYTES) if is_needed else (MAX_LINKED_FILES, MAX_LINKED_BYTES)
            if found := Listing() if _is_cmake_build(path) else _listed(path, cache, *limits):
                pending.append((path, found))
                # A folder of sources stays a link, since they may include files from beside it.
                if is_needed or _is_for_output(path, found):
                    tree.parts[path] = found
    inner = {path for path in tree.protected if not tree.protected.isdisjoint(path.parents)}
    tree.protected -= inner
    return tree


def git_pointer(file: Path) -> Path | None:
    """Where a `.git`, `gitdir` or `commondir` file leads."""
    with contextlib.suppress(OSError, ValueError):
        text = os.fsdecode(file.read_bytes()).strip()
        if text and (file.name != ".git" or text.startswith("gitdir:")):
            return _real(file.parent / text.removeprefix("gitdir:").strip())
    return None


def is_git_store(folder: Path) -> bool:
    """The copy of a repository borrows these from the original."""
    return folder.name in ("objects", "lfs") and (folder.parent / "HEAD").is_file()


def _git_folders(top: Path, listing: Listing, tree: Tree) -> Iterator[tuple[Path, bool]]:
    """Those of its worktrees and submodules. The repositories' other worktrees are protected."""
    for name in (*listing.folders, *listing.files):
        if os.path.basename(name) == ".git":
            own = git_pointer(top / name) or top / name
            common = git_pointer(own / "commondir") or own
            others = filter(None, map(git_pointer, common.glob("worktrees/*/gitdir")))
            tree.protected.update(each.parent for each in (common, *others) if each.name == ".git")
            yield common, True


def _linked(top: Path, listing: Listing) -> Iterator[tuple[Path, bool]]:
    return ((_real(top / name), False) for name in listing.links)


def _is_for_output(folder: Path, listing: Listing) -> bool:
    has_objects = any(name.endswith((".o", ".a", ".so", ".fatbin")) for name in listing.files)
    has_sources = any(map(_SOURCE.fullmatch, listing.files))
    return has_objects or not has_sources or bool(_FOR_OUTPUT.fullmatch(folder.name))


def _is_installed(folder: Path) -> bool:
    signs = (os.path.exists(folder / name) for name in (*_NOT_SOURCE, "bin/nvcc"))
    return f"{folder}/".startswith(_SYSTEM) or any(signs)


def _is_cmake_build(folder: Path) -> bool:
    return os.path.exists(folder / "CMakeCache.txt") and not (folder / "CMakeLists.txt").exists()


def _listed(top: Path, cache: Path, most_files: int, most_bytes: int) -> Listing | None:
    """None if it is past a limit."""
    listing, size, pending = Listing(), 0, [""]
    while pending:
        folder = pending.pop()
        with contextlib.suppress(OSError), os.scandir(top / folder) as entries:
            for entry in entries:
                name = os.path.join(folder, entry.name)
                if entry.is_symlink():
                    listing.links += [name] * (not _real(Path(entry.path)).is_relative_to(cache))
                elif entry.is_file():
                    listing.files.append(name)
                    with contextlib.suppress(OSError):
                        size += entry.stat().st_size
                elif entry.is_dir() and not _is_left_out(path := Path(entry.path), cache):
                    listing.folders.append(name)
                    pending += [name] * (not is_git_store(path))
                if len(listing.files) > most_files or size > most_bytes:
                    return None
    return listing


def _is_left_out(folder: Path, cache: Path) -> bool:
    signs = (os.path.exists(folder / name) for name in _NOT_SOURCE)
    return folder.name in _SKIPPED or folder == cache or any(signs) or _is_cmake_build(folder)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
