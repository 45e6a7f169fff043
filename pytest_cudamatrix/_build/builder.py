"""Turning requests into artifacts, in the process that runs the tests."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from .._base.errors import BuildError
from .._os.locks import JobSlots
from .._os.tempdirs import scratch_folder
from .ahead.client import ServerLink, Setup
from .artifact import Artifact, artifact_from_data
from .cache.store import DEFAULT_LIMIT, Store
from .compiler import COMPILERS, compiler_of
from .entries import PROJECT_RECORD, Entries, Entry
from .invoke import machine_fault
from .job import Job
from .request import Request
from .supplier import Guess

_MOST_RECENT = 256


class Builder:
    """Builds for the length of one run. `home` is the cache directory; None keeps nothing.

    What is asked for is looked up or built here. What is only expected goes to the build `server`,
    which fills the same cache.
    """

    def __init__(
        self,
        home: Path | None,
        slots: JobSlots,
        timeout: float,
        *,
        limit: int = DEFAULT_LIMIT,
        server: ServerLink | None = None,
    ) -> None:
        self.notes: list[str] = []
        self._slots, self._timeout, self._limit = slots, timeout, limit
        self.jobs = slots.count
        self._link(server or ServerLink())
        # As it is before any test has changed it.
        self._environ = dict(os.environ)
        self._reported: set[str] = set()
        self._guard = threading.Lock()
        self._resources = contextlib.ExitStack()
        self._shared = Store(home) if home else None
        self._use(self._shared or self._private_store())
        try:
            self._resources.enter_context(self.store.in_use())
        except OSError as error:
            self._give_up_cache(error)

    def build(self, request: Request, upcoming: Iterable[Guess] = ()) -> Artifact:
        try:
            key, entry = self._entries.find(request)
            if entry is None:
                self.expect(upcoming)
                key, entry = self._obtain(request)
        except BuildError as error:
            error.command = list(self._command(request))
            raise
        except OSError as error:
            raise BuildError(machine_fault(error), command=self._command(request)) from None
        store, is_new = self.store, entry["run"] == self.server.run
        cached = (
            store is self._shared and entry["cacheable"] and (key in self._reported or not is_new)
        )
        if is_new:
            self._reported.add(key)
            store.grew = True
        return replace(self._artifact(request, key, entry), cached=cached)

    def start(self, requests: Iterable[Request]) -> None:
        self.server.start(requests)

    def expect(self, guesses: Iterable[Guess]) -> None:
        self.server.expect(guesses)

    def withdraw(self, test: str) -> None:
        self.server.withdraw(test)

    def close(self) -> None:
        self.server.close()
        for compiler in COMPILERS.values():
            compiler.close()
        self._resources.close()
        if self._shared and (self.server.grew or self._shared.grew or self._limit != DEFAULT_LIMIT):
            shared, self._shared = self._shared, None
            shared.trim(self._limit)

    def _obtain(self, request: Request) -> tuple[str, Entry]:
        entries = self._entries
        try:
            return entries.obtain(request, Job(self._slots))
        except OSError as error:
            if entries.store is not self._shared or not _concerns(error, entries.store):
                raise
            with self._guard:
                if self.store is self._shared:
                    self._give_up_cache(error)
            return self._obtain(request)

    def _artifact(self, request: Request, key: str, entry: Entry) -> Artifact:
        """Many tests of a suite ask for the same build, so it is read back once."""
        store, place = self.store, (key, request.folder)
        if (known := self._recent.get(place)) and known[0] == entry:
            return known[1]
        artifact = replace(
            artifact_from_data(entry["artifact"], store.path(entry["file"])),
            inputs=tuple(store.path(h) for h in entry["inputs"] if h.endswith(PROJECT_RECORD)),
            command=self._command(request),
        )
        if len(self._recent) >= _MOST_RECENT:
            self._recent.clear()
        self._recent[place] = entry, artifact
        return artifact

    def _link(self, server: ServerLink) -> None:
        self.server, server.setup = server, self._setup
        if self.jobs == 1:
            server.close()

    def _setup(self) -> Setup:
        slots = self._slots
        slots.folder = slots.folder or self._resources.enter_context(scratch_folder())
        return Setup(
            self.store.folder.parent, slots.count, slots.folder, self._timeout, self._environ
        )

    def _command(self, request: Request) -> tuple[str, ...]:
        inline = [] if request.code is None else [self._save(request.code, "code.cu")]
        sources = [*inline, *map(str, request.sources)]
        return compiler_of(request.compiler).command(request, sources, self._save)

    def _save(self, text: str, name: str) -> str:
        """The path of a file with this text; just its name if there is no room for one."""
        try:
            return str(self.store.path(self.store.put(text.encode(errors="replace"), name)))
        except OSError:
            return name

    def _use(self, store: Store) -> None:
        self.store = store
        self._entries = Entries(store, self._timeout, self.server.run, self.notes)
        self._recent: dict[tuple[str, Path], tuple[Entry, Artifact]] = {}

    def _private_store(self) -> Store:
        return Store(self._resources.enter_context(scratch_folder()))

    def _give_up_cache(self, error: OSError) -> None:
        place = self.store.folder.parent
        self.notes.append(f"builds are not cached: {place}: {error.strerror or error}")
        self.server.close()  # It would go on filling the other store.
        self._link(ServerLink())
        self._use(self._private_store())


def _concerns(error: OSError, store: Store) -> bool:
    """Whether the cache could be to blame. A failed write names no file."""
    return error.filename is None or str(error.filename).startswith(str(store.folder.parent))
