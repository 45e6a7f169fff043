"""One of xdist's workers inside a cell, from its start to its end."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from ..._cell.runtime import Runtime
from ..._gpu.lock import gpu_lock
from ..._os import process
from ..._project.site import target_of, variables_of
from ..._standin import tool_main
from ..._standin.environment import Environment, environment, put_first
from ..options import SITE
from .dealing import Group
from .forerunner import Forerunner
from .gateway import Gateway


class Worker:
    def __init__(
        self, group: Group, runtime: Runtime, name: str, forerunner: Forerunner | None
    ) -> None:
        self.group = group
        # The place of each test in its own collection.
        self.places: dict[str, int] | None = None
        # The tests that it was given and has not ended, and the one that it has begun.
        self.held: dict[str, None] = {}
        self.running = ""
        self.has_ended_a_test = self.is_poisoned = False
        self._leaving: threading.Thread | None = None
        with contextlib.ExitStack() as stack:
            folder = forerunner.folder if forerunner else None
            made = stack.enter_context(_environment_of(group, runtime, folder))
            self.gateway = (forerunner and forerunner.take(made.env)) or Gateway(made.env, name)
            stack.callback(self.gateway.kill)
            stack.enter_context(made.watching(self.gateway.pid))
            self._resources = stack.pop_all()

    def leave(self, then: Callable[[], object]) -> None:
        """Let it end by itself, as pytest does."""

        def wait() -> None:
            try:
                self.gateway.end()
            finally:
                then()

        self._leaving = threading.Thread(target=wait, daemon=True)
        self._leaving.start()

    def close(self) -> None:
        """Unless it is leaving, this kills it. All that it started goes too."""
        with self._resources:
            if self._leaving:
                self._leaving.join()


@contextlib.contextmanager
def _environment_of(group: Group, runtime: Runtime, folder: Path | None) -> Iterator[Environment]:
    """The cell's stand-ins are served from this process, for as long as the context lasts."""
    with contextlib.ExitStack() as stack:
        made = Environment(dict(os.environ))
        if group.spec:
            target, variables = target_of(group.spec, runtime), variables_of(group.spec)
            if target.present:
                variables |= stack.enter_context(gpu_lock(target.present, exclusive=False))
            driver = runtime.gpus.driver.library
            made = stack.enter_context(environment(target, driver, variables, root=folder))
            if made.not_built:
                made.trace.escapes.append(f"it can't be built: {made.not_built}")
            stack.callback(process.kill_marked, tool_main.VARIABLE, made.env[tool_main.VARIABLE])
        made.env[SITE] = group.site
        if group.site:
            put_first(made.env, "PYTHONPATH", group.site)
            put_first(made.env, "PATH", os.path.join(group.site, "bin"))
        yield made
