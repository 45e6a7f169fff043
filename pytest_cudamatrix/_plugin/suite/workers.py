"""One of xdist's workers inside a cell, from its start to its end."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable

from ..._base.diagnosis import Diagnosis
from ..._cell.runtime import Runtime
from ..._project.cell_settings import target_of, variables_of
from ..._runner.session import Place, Session, entered
from ..._standin.environment import put_first
from ..options import SITE
from .gateway import Gateway
from .groups import Group


class Worker:
    """The stand-ins of its cell are served from this process, until it is closed."""

    def __init__(self, group: Group, runtime: Runtime, name: str) -> None:
        self.group = group
        # The place of each test in its own collection.
        self.places: dict[str, int] | None = None
        # The tests that it was given and has not ended; the one that it has begun, and when.
        self.held: dict[str, None] = {}
        self.running, self.running_since = "", 0.0
        self.has_ended_a_test = self.is_spent = False
        self._waiter: threading.Thread | None = None
        self._session: Session | None = None
        with contextlib.ExitStack() as stack:
            env, launcher = dict(os.environ), []
            if spec := group.spec:
                target, driver = target_of(spec, runtime), runtime.gpus.driver.library
                place = Place(target, driver, variables_of(spec), runtime.sanitizer)
                self._session = stack.enter_context(entered(place))
                env, launcher = self._session.environment.env, self._session.launcher
            env[SITE] = group.site
            if group.site:
                put_first(env, "PYTHONPATH", group.site)
                put_first(env, "PATH", os.path.join(group.site, "bin"))
            self.gateway = Gateway(env, launcher, name)
            stack.callback(self.gateway.kill)
            if self._session:
                stack.enter_context(self._session.environment.watching(self.gateway.pid))
            self._resources = stack.pop_all()

    def let_end(self, then: Callable[[], object]) -> None:
        """Wait, in a thread, for it to end by itself."""

        def wait() -> None:
            try:
                self.gateway.end()
            finally:
                then()

        self._waiter = threading.Thread(target=wait, daemon=True)
        self._waiter.start()

    def last_errors(self) -> list[Diagnosis]:
        """Once it has ended: what the sanitizer has to say that belongs to no test."""
        if not (self._session and self._session.sanitizer):
            return []
        self._session.sanitizer.finish(self.gateway.pid, 0)
        # It gives no summary if it had to be killed for a child that lingered.
        return [error for error in self._session.environment.seen.errors if error.evidence]

    def close(self) -> None:
        """Unless it is ending, this kills it. All that it started goes too."""
        with self._resources:
            if self._waiter:
                self._waiter.join()
