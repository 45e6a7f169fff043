"""One cell's copy of a project and its build folder. Both are made anew in every run."""

from __future__ import annotations

import contextlib
import os
import pickle
import time
from dataclasses import dataclass, field
from pathlib import Path

from .._os import workspaces
from .._os.atomic import replacing
from .._os.tempdirs import is_shell_safe
from .copying import copy_tree
from .model import Project, StepResult
from .tree import Tree


@dataclass
class Progress:
    """The steps that one run has done so far. Any of its processes may do the next."""

    run: str
    results: list[StepResult] = field(default_factory=list)


class Workspace:
    """Whoever changes it holds `lock`.

    Compiles can be shared only under one path, so cells that differ in nothing but a variable take
    turns in one `root`. `cell` tells them apart.
    """

    def __init__(self, root: Path, project: Project, tree: Tree, cell: str = "") -> None:
        self._cell = cell
        self.root, self.project, self.tree, self.lock = root, project, tree, root / ".lock"
        self.copy = root / "copy" / _name_of_copy(project, tree)
        self.folder = self.copy / project.folder.relative_to(project.tree)
        self.build, self.site = root / "build", root / "site" / cell
        self._logs, self._progress = root / "logs" / cell, root / f".progress{cell}"

    def take_over(self, run: str) -> None:
        """Set aside the files of the cell that was here last, and bring back this one's.

        Nothing of an earlier run stays. The cache serves the compiles that are the same.
        """
        marker, aside = self.root / ".cell", self.root / "aside"
        of_run, _, last = (marker.read_text() if marker.exists() else "").rpartition(" ")
        if of_run != run:
            for entry in (*self.root.glob("[!.]*"), *self.root.glob(".progress*")):
                workspaces.remove(entry)
        elif last != self._cell:
            (aside / last).mkdir(parents=True, exist_ok=True)
            for entry in list(self.root.glob("[!.]*")):
                if entry.name not in ("aside", "logs", "site"):
                    entry.rename(aside / last / entry.name)
            for entry in list((aside / self._cell).glob("*")):
                entry.rename(self.root / entry.name)
        marker.write_text(f"{run} {self._cell}")

    def start(self) -> None:
        """A worker that crashed may have left part of a first step."""
        for entry in (self.copy.parent, self.build, self.site):
            workspaces.remove(entry)
        copy_tree(self.tree, self.copy)
        # A Makefile may name its own folder, from above.
        with contextlib.suppress(OSError, ValueError):
            self.copy.with_name(self.project.tree.name).symlink_to(self.copy.name)
        workspaces.changed(self.root)

    def log(self, name: str) -> Path:
        self._logs.mkdir(parents=True, exist_ok=True)
        return self._logs / f"{name}.log"

    def last_output(self) -> tuple[str, float]:
        """What the step that is running said last, and how many seconds ago."""
        with contextlib.suppress(OSError, IndexError):
            latest = sorted(self._logs.glob("*.log"), key=os.path.getmtime)[-1]
            with latest.open("rb") as log:
                log.seek(max(latest.stat().st_size - 4096, 0))
                text = log.read().decode(errors="replace").replace("\r", "\n")
            return text, time.time() - latest.stat().st_mtime
        return "", 0

    def in_the_copy(self, value: str) -> str:
        """A variable's value, moved into the copy if it is a path in the project. One that leads
        to what the copy leaves out, such as a virtual environment, stays."""
        for top in (self.project.tree, self.tree.root):
            if os.pathsep not in value and Path(value).is_relative_to(top):
                moved = self.copy / Path(value).relative_to(top)
                return str(moved) if os.path.exists(moved) or not os.path.exists(value) else value
        return value

    def as_original(self, text: str) -> str:
        """With the paths of the user's own files."""
        return text.replace(f"{self.copy}/", f"{self.project.tree}/")

    def progress(self, run: str) -> Progress:
        with contextlib.suppress(FileNotFoundError), self._progress.open("rb") as file:
            if file.readline().startswith(f"{run} ".encode()):
                return Progress(run, pickle.load(file))
        return Progress(run)

    def steps_done(self, run: str) -> int:
        """It needs no lock, and reads none of the results."""
        with contextlib.suppress(FileNotFoundError), self._progress.open("rb") as file:
            of_run, _, count = file.readline().rpartition(b" ")
            return int(count) if of_run == run.encode() else 0
        return 0

    def keep_progress(self, progress: Progress) -> None:
        with replacing(self._progress) as file:
            file.write(f"{progress.run} {len(progress.results)}\n".encode())
            file.write(pickle.dumps(progress.results))


def _name_of_copy(project: Project, tree: Tree) -> str:
    """The same for every checkout, so that they share compiles. But a build may work a file's name
    out from its folder's, so a name that is in use stays."""
    name, listing = project.tree.name, tree.parts[tree.root]
    words = (*listing.files, *listing.folders, *(word for argv in project.words for word in argv))
    is_used = any(os.path.basename(word).partition(".")[0] == name for word in words)
    return name if is_used and is_shell_safe(name) else "project"
