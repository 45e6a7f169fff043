"""Each step of each cell runs once in a run, whichever process asks for it first."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._build.cache.commands import CommandCache
from .._build.cache.store import Store, digest
from .._build.invoke import machine_fault
from .._cell.runtime import Runtime
from .._matrix.cell_spec import CellSpec, id_safe
from .._os import locks, process, workspaces
from .._os.user_dirs import cache_home
from .._standin.tool_call import ProjectBuild
from . import recipes
from .bundling import Bundling
from .cell_settings import target_of
from .model import Project, StepResult
from .progress import progress_line
from .step import Step
from .tree import Tree, read_tree
from .workspace import Workspace

_LONGEST_NAME = 100


def cells_at_once(jobs: int) -> int:
    """More than the compilers, since a cell often configures, links or waits for another's file."""
    return 2 * jobs


@contextlib.contextmanager
def command_cache(limit: int) -> Iterator[CommandCache | None]:
    """None where the cache can't be written."""
    store, cache = Store(cache_home()), None
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            stack.enter_context(store.in_use())
            cache = CommandCache(store)
        yield cache
    if store.grew:
        with contextlib.suppress(OSError):
            store.trim(limit)


class _AlreadyDone(Exception):
    """The step that is waited for has ended, and the lock's holder has gone on to a later one."""


class StepScheduler:
    """`run` is the same in all the processes of one pytest run, and in no other. `seconds` limits
    a step that builds, and `accepted` has the codes that are known for a project."""

    def __init__(
        self,
        runtime: Runtime,
        slots: locks.JobSlots,
        cache: CommandCache | None,
        bundling: Bundling,
        run: str,
        seconds: float,
    ) -> None:
        self.runtime, self.run = runtime, run
        self._slots, self._cache, self._bundling, self._seconds = slots, cache, bundling, seconds
        self._trees: dict[Path, Tree] = {}
        self._started: list[Future[list[StepResult]]] = []
        # The steps that are running, with their starts; and how long each step last took.
        self._running: dict[tuple[str, str], tuple[float, Workspace]] = {}
        self._took: dict[str, float] = {}
        self._guard, self._closed = threading.Lock(), False
        self._ahead = ThreadPoolExecutor(cells_at_once(slots.count))
        self._wanted = ThreadPoolExecutor()

    def start(self, project: Project, spec: CellSpec, index: int) -> Future[list[StepResult]]:
        """Do the steps up to this one when there is room."""
        return self._submit(self._ahead, project, spec, index, ())

    def results(
        self, project: Project, spec: CellSpec, index: int, flags: tuple[str, ...] = ()
    ) -> Future[list[StepResult]]:
        """Those of the steps up to this one, or up to one that the others can't follow."""
        return self._submit(self._wanted, project, spec, index, flags)

    def progress(self) -> list[str]:
        """A line for each step that this process is running."""
        now = time.monotonic()
        return [
            progress_line(
                f"{step}[{cell}]", now - began, *place.last_output(), self._took.get(step)
            )
            for (step, cell), (began, place) in sorted(self._running.copy().items())
        ]

    def close(self) -> None:
        self._closed = True
        for pool in (self._ahead, self._wanted):
            pool.shutdown(wait=False, cancel_futures=True)
        while futures.wait([each for each in self._started if not each.done()], 0.05).not_done:
            process.kill_all()

    def workspace(self, project: Project, spec: CellSpec, flags: tuple[str, ...] = ()) -> Workspace:
        """Its path does not depend on the checkout's, since compilers are told of it."""
        with self._guard:
            if project.tree not in self._trees:
                self._trees[project.tree] = read_tree(project.tree, cache_home())
        folder = os.path.relpath(project.folder, project.tree)
        # CTest's arguments can't change a compile, and a fuzzed build is removed after its use.
        words = project.words[:2] if project.kind == "cmake" else project.words
        key = ascii((folder, words, spec.id if flags else spec.build_id, flags))
        root = workspaces.claim(
            id_safe(f"{project.kind}-{spec.build_id}")[:_LONGEST_NAME], key, self.run
        )
        own = digest(spec.id.encode())[:8] * (spec.id != spec.build_id)
        return Workspace(root, project, self._trees[project.tree], own)

    def discard(self, project: Project, spec: CellSpec, flags: tuple[str, ...]) -> None:
        workspaces.remove(self.workspace(project, spec, flags).root)

    def _submit(self, pool: ThreadPoolExecutor, *arguments: Any) -> Future[list[StepResult]]:
        self._started.append(pool.submit(self._results, *arguments))
        return self._started[-1]

    def _results(
        self, project: Project, spec: CellSpec, index: int, flags: tuple[str, ...] = ()
    ) -> list[StepResult]:
        def stop_if_done() -> None:
            if workspace.steps_done(self.run) > index:
                raise _AlreadyDone

        try:
            workspace = self.workspace(project, spec, flags)
            with contextlib.suppress(_AlreadyDone), locks.held(workspace.lock, stop_if_done):
                progress = workspace.progress(self.run)
                done = progress.results
                while len(done) <= index and all(result.lets_others_follow for result in done):
                    done.append(self._next(workspace, spec, flags, done))
                    workspace.keep_progress(progress)
                return done[: index + 1]
            return workspace.progress(self.run).results[: index + 1]
        except OSError as error:
            return [StepResult.of_error(machine_fault(error))]

    def _next(
        self, workspace: Workspace, spec: CellSpec, flags: tuple[str, ...], done: list[StepResult]
    ) -> StepResult:
        runtime, started = self.runtime, time.monotonic()
        workspace.take_over(self.run)
        if not done:
            workspace.start()
        protected = tuple(sorted(workspace.tree.protected))
        build = ProjectBuild(workspace.root, protected, self._slots, self._cache, self.run)
        target = target_of(spec, runtime, flags)
        accept = (*runtime.rules.accept, *runtime.accepted.get(workspace.project.file, ()))
        rules = replace(runtime.rules.for_a_part, accept=accept, why_absent=target.why_absent)
        step = Step(
            runtime,
            spec,
            target,
            workspace,
            build,
            rules,
            done,
            self._seconds,
            lambda: self._closed,
            is_fuzzed=bool(flags),
        )
        self._running[step.name, spec.id] = started, workspace
        try:
            result = recipes.run_step(step) if flags else self._bundling.run_step(step)
        finally:
            self._running.pop((step.name, spec.id), None)
        seconds = time.monotonic() - started
        if result.lets_others_follow:
            self._took[step.name] = seconds
        return replace(result, seconds=seconds)
