"""The builds that are wanted and not in the cache, in the order of their tests."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass, field

from ..request import Request

_MOST_TRIES = 3


@dataclass
class Wanted:
    key: str
    request: Request
    # Builds with the same key can use the same precompiled headers.
    header_key: Hashable
    tests: set[str] = field(default_factory=set)
    tries: int = 0
    queued: bool = False


class Backlog:
    """A build is listed from `add` until it is done, or until none of its tests is left."""

    def __init__(self) -> None:
        self._listed: dict[str, Wanted] = {}
        self._queue: deque[Wanted] = deque()
        self._by_test: defaultdict[str, list[Wanted]] = defaultdict(list)
        self._over: set[str] = set()
        self._counts = Counter[Hashable]()

    def __len__(self) -> int:
        return self._counts.total()

    def add(self, test: str, key: str, request: Request, header_key: Hashable) -> None:
        """A build without a test is no guess, but is needed next."""
        if test in self._over:
            return
        if key not in self._listed:
            self._listed[key] = Wanted(key, request, header_key)
            self._enqueue(self._listed[key], first=not test)
        self._listed[key].tests.add(test)
        self._by_test[test].append(self._listed[key])

    def pop(self) -> Wanted | None:
        while self._queue:
            if (wanted := self._queue.popleft()).queued:
                self._dequeue(wanted)
                wanted.tries += 1
                return wanted
        return None

    def alike(self, wanted: Wanted) -> int:
        return self._counts[wanted.header_key] if wanted.header_key else 0

    def end(self, wanted: Wanted, *, interrupted: bool) -> None:
        if interrupted and wanted.tests and wanted.tries < _MOST_TRIES:
            self._enqueue(wanted, first=True)
        elif self._listed.get(wanted.key) is wanted:
            del self._listed[wanted.key]

    def withdraw(self, test: str) -> None:
        self._over.add(test)
        for wanted in self._by_test.pop(test, ()):
            wanted.tests.discard(test)
            if not wanted.tests:
                self._dequeue(wanted)
                self.end(wanted, interrupted=False)

    def _enqueue(self, wanted: Wanted, *, first: bool) -> None:
        wanted.queued = True
        self._counts[wanted.header_key] += 1
        (self._queue.appendleft if first else self._queue.append)(wanted)

    def _dequeue(self, wanted: Wanted) -> None:
        self._counts[wanted.header_key] -= wanted.queued
        wanted.queued = False
