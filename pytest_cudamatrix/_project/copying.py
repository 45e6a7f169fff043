"""A fresh copy of a project, in which no link and none of git's pointers leads to the original."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from pathlib import Path

from .._binary import archive, elf, fatbin
from .tree import Tree, git_pointer, is_git_store

_BUILT = (elf.MAGIC, fatbin.MAGIC, archive.MAGIC)
_LONG_AGO = 86400
_WORKTREE = re.compile(r'^(\s*worktree\s*=\s*)"?(.*?)"?\s*$', re.M)
_CMAKE_OUTPUT = re.compile(
    r"CMakeCache\.txt|Makefile|.*\.ninja|CTestTestfile\.cmake|cmake_install\..*"
)
_CMAKE_HOME = re.compile(r"^CMAKE_HOME_DIRECTORY:INTERNAL=(.+)", re.M)
# What CMake found of the user's own toolkit, and all comments.
_THE_CELLS_TO_SET = re.compile(
    r"^(?://|CMAKE_CUDA_(?:COMPILER|ARCHITECTURES)\b|CUDAToolkit_|CUDA_\w+:(?:\w*PATH|INTERNAL)).*\n",
    re.M,
)


def copy_tree(tree: Tree, copy: Path) -> None:
    """The folders from outside the project go beside the copy's parent."""
    others = (part for part in tree.parts if part != tree.root)
    places = {
        part: copy.parents[1] / "linked" / str(n) / part.name for n, part in enumerate(others)
    }
    _Copier(tree, {tree.root: copy, **places}).copy()


class _Copier:
    def __init__(self, tree: Tree, places: dict[Path, Path]) -> None:
        self._tree, self._places = tree, places

    def copy(self) -> None:
        for top, listing in self._tree.parts.items():
            place = self._places[top]
            # A link may lead to what the build has yet to make.
            (place if top.is_dir() else place.parent).mkdir(parents=True, exist_ok=True)
            for name in listing.folders:
                (place / name).mkdir()
                if name.endswith("objects") and is_git_store(top / name):
                    (place / name / "info").mkdir()
                    (place / name / "info/alternates").write_bytes(os.fsencode(top / name))
            for name in listing.files:
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    self._copy_file(top / name, place / name)
            for name in listing.links:
                with contextlib.suppress(FileNotFoundError):
                    self._copy_link(top / name, place / name)
            for name in listing.files:
                if os.path.basename(name) == "CMakeCache.txt":
                    _reconfigure((place / name).parent)

    def _moved(self, path: Path) -> Path:
        part = self._tree.part_of(path)
        return self._places[part] / path.relative_to(part) if part else path

    def _copy_file(self, source: Path, target: Path) -> None:
        """What a compiler once made is dated long ago. So make builds it again if it has a rule
        for it, and a prebuilt library stays."""
        shutil.copy2(source, target)
        with source.open("rb") as file:
            if file.read(8).startswith(_BUILT) or source.suffix == ".ptx":
                os.utime(target, (_LONG_AGO, _LONG_AGO))
        if source.name not in (".git", "gitdir", "commondir", "config", "config.worktree"):
            return
        if source.name != ".git" and not (source.parent / "HEAD").is_file():
            return
        if source.name.startswith("config"):

            def moved(setting: re.Match[str]) -> str:
                return f'{setting[1]}"{self._moved((source.parent / setting[2]).resolve())}"'

            _rewrite(target, _WORKTREE.sub(moved, os.fsdecode(source.read_bytes())))
        elif led_to := git_pointer(source):
            _rewrite(target, "gitdir: " * (source.name == ".git") + f"{self._moved(led_to)}\n")

    def _copy_link(self, source: Path, target: Path) -> None:
        """Its text stays as it is where that leads to the same place, since git compares it."""
        text, real = os.readlink(source), Path(os.path.realpath(source))
        part = self._tree.part_of(source.parent)
        as_written = Path(os.path.normpath(source.parent / text))
        stays = part and not os.path.isabs(text) and as_written.is_relative_to(part)
        # It may climb out of the project and into it again by its name.
        stays = stays and self._moved(as_written) == Path(os.path.normpath(target.parent / text))
        target.symlink_to(text if stays else self._moved(real))


def _reconfigure(folder: Path) -> None:
    """CMake was run in the source folder. Its files are made to name the copy, where it then
    configures again with the user's options and the cell's toolkit."""
    cache = folder / "CMakeCache.txt"
    home = _CMAKE_HOME.search(os.fsdecode(cache.read_bytes())) if cache.exists() else None
    if home is None:
        return
    _rewrite(cache, _THE_CELLS_TO_SET.sub("", os.fsdecode(cache.read_bytes())))
    old = re.compile(rf"(?:(?<![\w./-])|(?<=-[IL])){re.escape(home[1])}(?![\w.-])")
    for parent, folders, names in os.walk(folder):
        is_internal = "CMakeFiles" in Path(parent).relative_to(folder).parts
        for path in (Path(parent, name) for name in names):
            is_output = _CMAKE_OUTPUT.fullmatch(path.name) and not path.is_symlink()
            if is_output and (is_internal or "CMakeFiles" in folders or path == cache):
                _rewrite(path, old.sub(str(folder), os.fsdecode(path.read_bytes())))
            elif is_internal:
                path.unlink()


def _rewrite(file: Path, text: str) -> None:
    status = file.stat()
    file.chmod(status.st_mode | 0o200)
    file.write_bytes(os.fsencode(text))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
