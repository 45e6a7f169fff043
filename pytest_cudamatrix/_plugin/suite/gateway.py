"""A process for one of xdist's workers. It is started first, and then set up."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import execnet

# As long as xdist gives a worker to end.
_EXIT_SECONDS = 10


class Gateway:
    def __init__(self, env: Mapping[str, str], launcher: Sequence[str], name: str) -> None:
        self._spec = execnet.XSpec(f"popen//execmodel=main_thread_only//id={name}")
        gone = [f"--unset={variable}" for variable in os.environ if variable not in env]
        changed = [f"{key}={value}" for key, value in env.items() if os.environ.get(key) != value]
        # execnet's own `env` comes too late for the loader.
        self._spec.python = shlex.join(["env", *gone, *changed, *launcher, sys.executable])
        self._group = _OfOne(execmodel="main_thread_only")
        self._gateway = self._group.makegateway(self._spec)
        self.pid: int = self._gateway._rinfo().pid

    def set_up(self, nodes: Any, put: Callable[[Any], None]) -> Any:
        """The node, from xdist's `NodeManager`."""
        nodes.group = self._group
        return nodes.setup_node(self._spec, put)

    def end(self) -> None:
        """Wait while it unconfigures its plugins and runs its exit handlers."""
        self._group.terminate(_EXIT_SECONDS)

    def kill(self) -> None:
        if len(self._group) and self._gateway.hasreceiver():  # So its id is still ours.
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        self.end()


class _OfOne(execnet.Group):
    def makegateway(self, spec: Any = None) -> Any:
        """xdist asks for it when it has been made already."""
        return next(iter(self), None) or super().makegateway(spec)
