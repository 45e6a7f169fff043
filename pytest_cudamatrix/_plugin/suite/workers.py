"""xdist's workers as processes inside cells: their start, and their end."""

from __future__ import annotations

import contextlib
import os
import shlex
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import execnet

from ..._cell.runtime import Runtime
from ..._gpu.lock import gpu_lock
from ..._os import process
from ..._project.site import target_of, variables_of
from ..._standin import tool_main
from ..._standin.environment import Environment, environment, put_first
from ..options import SITE
from .dealing import Group

Watching = Callable[[int], contextlib.AbstractContextManager[object]]

# As long as xdist gives a worker to end.
_EXIT_SECONDS = 10
# None of the project's code, and nothing that reaches for a GPU.
_IMPORTS = f"import {__package__.rpartition('.')[0]}.activate, {__package__}.judging"


class Worker:
    """A process in a cell. It makes its imports, and then waits for xdist to set it up."""

    def __init__(self, group: Group, runtime: Runtime, name: str) -> None:
        self.group = group
        # The place of each test in its own collection.
        self.places: dict[str, int] | None = None
        # The tests that it was given and has not ended, and the one that it has begun.
        self.held: dict[str, None] = {}
        self.running = ""
        self.has_ended_a_test = self.is_poisoned = False
        self._gateways, self._leaving = _OneGateway(), threading.Lock()
        with contextlib.ExitStack() as stack:
            stack.callback(self._terminate)
            self._spec, watching = stack.enter_context(_gateway_spec(group, runtime))
            self._spec.id = name
            gateway = self._gateways.makegateway(self._spec)
            stack.enter_context(watching(gateway._rinfo().pid))
            self._imports = gateway.remote_exec(_IMPORTS)
            self._resources = stack.pop_all()

    @property
    def is_alive(self) -> bool:
        return bool(self._imports.gateway.hasreceiver())

    def set_up(self, nodes: Any, put: Callable[[Any], None]) -> Any:
        """The node, from xdist's `NodeManager`."""
        with contextlib.suppress(execnet.RemoteError):  # pytest will meet it again.
            self._imports.waitclose()
        nodes.group = self._gateways
        return nodes.setup_node(self._spec, put)

    def leave(self, then: Callable[[], object]) -> None:
        """Let it unconfigure its plugins and run its exit handlers, as pytest does."""
        self._leaving.acquire()

        def wait() -> None:
            try:
                self._terminate()
            finally:
                self._leaving.release()
                then()

        threading.Thread(target=wait, daemon=True).start()

    def close(self) -> None:
        """Unless it is leaving, this kills it. All that it started goes too."""
        with self._leaving:
            self._resources.close()

    def _terminate(self) -> None:
        self._gateways.terminate(_EXIT_SECONDS)


class _OneGateway(execnet.Group):
    def __init__(self) -> None:
        super().__init__(execmodel="main_thread_only")

    def makegateway(self, spec: Any = None) -> Any:
        """xdist asks for it when it has been made already."""
        return next(iter(self), None) or super().makegateway(spec)


@contextlib.contextmanager
def _gateway_spec(group: Group, runtime: Runtime) -> Iterator[tuple[Any, Watching]]:
    """The cell's stand-ins are served from this process, for as long as the context lasts."""
    with contextlib.ExitStack() as stack:
        made = Environment(dict(os.environ))
        if group.spec:
            target, variables = target_of(group.spec, runtime), variables_of(group.spec)
            if target.present:
                variables |= stack.enter_context(gpu_lock(target.present, exclusive=False))
            driver = runtime.gpus.driver.library
            made = stack.enter_context(environment(target, driver, variables))
            if made.not_built:
                made.trace.escapes.append(f"it can't be built: {made.not_built}")
            stack.callback(process.kill_marked, tool_main.VARIABLE, made.env[tool_main.VARIABLE])
        env = made.env
        env[SITE] = group.site
        if group.site:
            put_first(env, "PYTHONPATH", group.site)
            put_first(env, "PATH", os.path.join(group.site, "bin"))
        spec = execnet.XSpec("popen//execmodel=main_thread_only")
        # execnet's own `env` comes too late for the loader.
        spec.python = shlex.join(["env", *_changes(env), sys.executable])
        yield spec, made.watching


def _changes(env: Mapping[str, str]) -> list[str]:
    gone = [f"--unset={name}" for name in os.environ if name not in env]
    return [*gone, *(f"{n}={value}" for n, value in env.items() if os.environ.get(n) != value)]
