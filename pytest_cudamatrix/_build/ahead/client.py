"""A process's link to the run's build server."""

from __future__ import annotations

import contextlib
import logging
import os
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

from ..._os import local_socket, process
from ..._os.user_dirs import cache_home
from ..trace import preloading

if TYPE_CHECKING:  # This module is imported early, so that the server can start beside the rest.
    from ..request import Request
    from ..supplier import Guess

_BOOT = "import sys; sys.path[:] = sys.argv[3:]; from {}.server import main; main(*sys.argv[1:3])"
_PATIENCE = 30.0
_QUIET = 0.1

# Servers that may still be serving other workers. Python would warn if it lost sight of them.
_left_running: list[subprocess.Popen[bytes]] = []


@dataclass(frozen=True)
class Setup:
    """What a server needs before its first build. It keeps the first that it is sent."""

    store: Path
    jobs: int
    slots: Path
    timeout: float
    environ: dict[str, str]
    cache_home: Path = field(default_factory=cache_home)


class ServerLink:
    """The server is started once there is something to tell it. Processes that give the same `run`
    join one server, so they must have the same cache and the same folder of job slots.

    Nothing depends on it: if it can't be had or is lost, each test builds for itself.
    """

    def __init__(self, run: str = "") -> None:
        self.run, self._shared = run or uuid.uuid4().hex, bool(run)
        self._connection: Connection | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._usable = True
        # Whether the server has added to the cache. It is known after `close`.
        self.grew = False
        # It is asked for once, when the first message is due.
        self.setup: Callable[[], Setup] | None = None
        self._withdrawn: list[str] = []
        self._told_at = 0.0
        self._guard = threading.Lock()

    def open(self) -> bool:
        """Have the server start up. True if it is this process that started it."""
        if self._usable and not self._connection:
            with self._or_do_without():
                if listener := local_socket.listen(self.run):
                    with listener:
                        self._connection = local_socket.connect(self.run)
                        self._child = self._launch(listener.fileno())
                else:
                    self._connection = local_socket.connect(self.run)
        return self._child is not None

    def start(self, requests: Iterable[Request]) -> None:
        if self._usable and (wanted := list(requests)):
            self._send_builds("start", wanted)

    def expect(self, guesses: Iterable[Guess]) -> None:
        self._tell_withdrawn()
        if (expected := list(guesses)) and self._usable:
            self._send_builds("expect", expected)

    def withdraw(self, test: str) -> None:
        """Tests that follow each other quickly are told of together."""
        if self._connection:
            self._withdrawn.append(test)
            if time.monotonic() > self._told_at + _QUIET:
                self._tell_withdrawn()

    def close(self) -> None:
        """The last to leave waits until nothing is running."""
        self._tell_withdrawn()
        connection, child, is_last = self._connection, self._child, not self._shared
        with self._or_do_without():
            # The server greets before it does anything, so one that has not can just be ended.
            if connection and self._usable and (self._shared or connection.poll()):
                connection.send(("leave", None))
                if connection.poll(_PATIENCE) and connection.recv() and connection.poll(_PATIENCE):
                    self.grew, is_last = connection.recv()
        self._usable, self._connection, self._child = False, None, None
        if connection:
            connection.close()
        if child and is_last:
            process.end(child)
        elif child:
            _left_running.append(child)

    def _tell_withdrawn(self) -> None:
        tests, self._withdrawn, self._told_at = self._withdrawn, [], time.monotonic()
        if tests:
            self._send("withdraw", tests)

    def _launch(self, listener: int) -> subprocess.Popen[bytes]:
        argv = [sys.executable, "-c", _BOOT.format(__package__), str(listener), self.run]
        argv += map(os.path.abspath, sys.path)
        null = subprocess.DEVNULL
        if not self._shared:
            return process.start(argv, stdin=null, stdout=null, stderr=null, pass_fds=[listener])
        # It must outlive this worker. It ends by itself once it has no client left.
        return subprocess.Popen(
            argv, stdin=null, stdout=null, stderr=null, pass_fds=[listener], start_new_session=True
        )

    def _send_builds(self, verb: str, builds: object) -> None:
        if preloading():  # Without the tracer nothing is stored, so no test could find them.
            self.open()
            self._send(verb, builds)

    def _send(self, verb: str, argument: object) -> None:
        with self._guard, self._or_do_without():
            if self._connection and self._usable:
                if self.setup:
                    self._connection.send(("set_up", self.setup()))
                    self.setup = None
                self._connection.send((verb, argument))

    @contextlib.contextmanager
    def _or_do_without(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._usable = False  # After half a message, no other could be understood.
            if not isinstance(error, Exception):
                raise
            logging.getLogger(__name__).debug("there is no build server: %r", error)
