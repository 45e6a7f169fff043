"""A process for one of xdist's workers. It makes its imports, and then waits to be set up."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import sys
from collections.abc import Callable, Mapping
from typing import Any

import execnet

# As long as xdist gives a worker to end.
_EXIT_SECONDS = 10
# None of the project's code, and nothing that reaches for a GPU. They leave no garbage, and
# no later collection needs to look at them.
_IMPORTS = f"""
import gc
gc.disable()
try:
    import {__package__.rpartition(".")[0]}.activate, {__package__}.judging
finally:
    gc.freeze()
    gc.enable()
"""


class Gateway:
    def __init__(self, env: Mapping[str, str], name: str) -> None:
        self._spec = execnet.XSpec(f"popen//execmodel=main_thread_only//id={name}")
        gone = [f"--unset={variable}" for variable in os.environ if variable not in env]
        changed = [f"{variable}={value}" for variable, value in changes_in(env).items()]
        # execnet's own `env` comes too late for the loader.
        self._spec.python = shlex.join(["env", *gone, *changed, sys.executable])
        self._group = _OfOne(execmodel="main_thread_only")
        self._gateway = self._group.makegateway(self._spec)
        self.pid: int = self._gateway._rinfo().pid
        self._imports = self._gateway.remote_exec(_IMPORTS)

    @property
    def is_alive(self) -> bool:
        return bool(self._gateway.hasreceiver())

    def set_up(self, nodes: Any, put: Callable[[Any], None]) -> Any:
        """The node, from xdist's `NodeManager`."""
        with contextlib.suppress(execnet.RemoteError):  # pytest will meet it again.
            self._imports.waitclose()
        nodes.group = self._group
        return nodes.setup_node(self._spec, put)

    def end(self) -> None:
        """Wait while it unconfigures its plugins and runs its exit handlers."""
        self._group.terminate(_EXIT_SECONDS)

    def kill(self) -> None:
        if len(self._group):  # So its id is still ours.
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        self.end()


def changes_in(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if os.environ.get(name) != value}


class _OfOne(execnet.Group):
    def makegateway(self, spec: Any = None) -> Any:
        """xdist asks for it when it has been made already."""
        return next(iter(self), None) or super().makegateway(spec)
