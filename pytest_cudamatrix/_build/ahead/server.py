"""The process that builds ahead for a whole run. It ends when its last client has left or died."""

from __future__ import annotations

import contextlib
import gc
import os
import socket
import sys
from multiprocessing.connection import Connection, wait
from pathlib import Path

from ..._os import local_socket
from ..._os.cpu_limits import Memory
from ..._os.locks import JobSlots
from ..._os.user_dirs import use_cache_home
from ..cache.store import Store
from ..compiler import COMPILERS
from ..entries import Entries
from .client import Setup
from .scheduler import BuildScheduler

_TICK = 0.1


def main(descriptor: str, run: str) -> None:
    # If the kernel has to kill for memory, it should take a guess and not a test.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("800")
    # A job slot stands empty for as long as its thread waits for the interpreter.
    sys.setswitchinterval(0.001)
    gc.freeze()
    with contextlib.closing(_Server(socket.socket(fileno=int(descriptor)), run)) as server:
        server.serve()


class _Server:
    def __init__(self, listener: socket.socket, run: str) -> None:
        self._listener, self._run = listener, run
        self._clients: list[Connection] = []
        self._store: Store | None = None
        self._scheduler: BuildScheduler | None = None

    def serve(self) -> None:
        self._admit()
        while self._clients:
            ready = wait([self._listener, *self._clients], _TICK)
            if self._listener in ready:
                self._admit()
            for client in [each for each in self._clients if each in ready]:
                self._listen_to(client)
            if self._scheduler:
                self._scheduler.supervise()

    def close(self) -> None:
        self._listener.close()
        if self._scheduler:
            self._scheduler.close()
            self._scheduler = None
        for compiler in COMPILERS.values():
            compiler.close()

    def _admit(self) -> None:
        with contextlib.suppress(OSError):
            client = local_socket.accept(self._listener)
            client.send("ready")
            self._clients.append(client)

    def _listen_to(self, client: Connection) -> None:
        try:
            verb, argument = client.recv()
        except (OSError, EOFError):
            verb, argument = "leave", None
        if verb == "leave":
            self._clients.remove(client)
            if not self._clients:
                self.close()
            with contextlib.suppress(OSError), client:
                client.send((bool(self._store and self._store.grew), not self._clients))
        elif verb == "set_up":
            self._scheduler = self._scheduler or self._set_up(argument)
        else:
            getattr(self._scheduler, verb)(argument)

    def _set_up(self, setup: Setup) -> BuildScheduler:
        os.environ.clear()
        os.environ.update(setup.environ)
        use_cache_home(setup.cache_home)
        self._store = Store(setup.store)
        entries = Entries(self._store, setup.timeout, self._run, [])
        return BuildScheduler(entries, JobSlots(setup.jobs, setup.slots), Memory())
