"""Keeping every job slot busy with the builds that tests will ask for."""

from __future__ import annotations

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable

from ..._base.errors import Stop
from ..._os.cpu_limits import Memory
from ..._os.locks import JobSlots
from ..compiler import compiler_of
from ..entries import Entries
from ..job import Job
from ..request import Request
from ..supplier import Guess
from .backlog import Backlog, Wanted

# How long a test waits for a slot before a guess has to give one up.
_PATIENCE = 10.0
# Running compilers can grow by about this much each between two looks at the memory.
_RESERVE_PER_JOB = 256 << 20
_SORTED_AT_ONCE = 512
# Most of a build's threads may be waiting for work that they share.
_THREADS_PER_JOB = 8


class BuildScheduler:
    """One thread sorts out the guesses that are in the cache. Another waits for a free slot, and
    gives it to the backlog's first build, in a thread of its own. The owner calls `supervise`
    often, which stops the youngest build if memory runs short or a test gets no slot.
    """

    def __init__(self, entries: Entries, slots: JobSlots, memory: Memory) -> None:
        self._entries, self._slots, self._memory = entries, slots, memory
        self._reserve = min(slots.count * _RESERVE_PER_JOB, memory.total // 8)
        self._backlog = Backlog()
        self._unsorted: deque[Guess] = deque()
        self._running: dict[Job, Wanted] = {}
        self._most = slots.count * _THREADS_PER_JOB
        self._least_free, self._unawaited_at = memory.free(), time.monotonic()
        self._changed, self._closed = threading.Condition(), False
        self._next = Job(slots, is_guess=True)
        for task in (self._sort, self._dispatch):
            threading.Thread(target=task, daemon=True).start()

    def start(self, requests: Iterable[Request]) -> None:
        with self._changed:
            self._unsorted.extendleft(reversed([Guess("", request) for request in requests]))
            self._changed.notify_all()

    def expect(self, guesses: Iterable[Guess]) -> None:
        with self._changed:
            self._unsorted.extend(guesses)
            self._changed.notify_all()

    def withdraw(self, tests: Iterable[str]) -> None:
        with self._changed:
            for test in tests:
                self._backlog.withdraw(test)
            for job, wanted in self._running.items():
                if not wanted.tests:
                    job.cancel()

    def supervise(self) -> None:
        if not self._running:
            self._unawaited_at = time.monotonic()
            return
        free, now = self._memory.free(), time.monotonic()
        with self._changed:
            self._least_free = min(self._least_free, free)
            if now - self._unawaited_at > _PATIENCE / 10 and not self._slots.is_awaited():
                self._unawaited_at = now
            starved = now - self._unawaited_at > _PATIENCE
            compiling = [job for job in self._running if job.groups]
            short = free < self._reserve
            if compiling and (starved or short) and not any(job.cancelled for job in self._running):
                compiling[-1].cancel()
                self._unawaited_at = now
                if short:
                    self._most = max(1, len(compiling) - 1)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for job in (self._next, *self._running):
                job.cancel()
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._running)

    def _wait_for(self, condition: Callable[[], object]) -> bool:
        """False once it is closed. Memory comes free without a word, so it looks now and then."""
        with self._changed:
            while not (self._closed or condition()):
                self._changed.wait(0.2)
        return not self._closed

    def _sort(self) -> None:
        while self._wait_for(lambda: self._unsorted):
            with self._changed:
                count = min(len(self._unsorted), _SORTED_AT_ONCE)
                batch = [self._unsorted.popleft() for _ in range(count)]
            missing = []
            for test, request in batch:
                with contextlib.suppress(Exception, Stop):
                    key, entry = self._entries.find(request)
                    if entry is None:
                        header_key = compiler_of(request.compiler).header_key(request)
                        missing.append((test, key, request, header_key))
            with self._changed:
                # Those without a test go to the front one by one.
                for build in [m for m in missing if m[0]] + [m for m in missing[::-1] if not m[0]]:
                    self._backlog.add(*build)
                self._changed.notify_all()

    def _has_room(self) -> bool:
        return len(self._running) < self._most and (
            self._memory.free() > (2 if self._running else 1) * self._reserve
        )

    def _dispatch(self) -> None:
        while self._wait_for(lambda: self._backlog and self._has_room()):
            job = self._next
            try:
                job.reserve()
            except (OSError, Stop):
                return
            with self._changed:
                wanted = self._backlog.pop() if not self._closed and self._has_room() else None
                if wanted is None:
                    job.release()
                    continue
                # Headers are worth precompiling only if each slot has several builds before it.
                if len(self._backlog) >= 4 * self._slots.count:
                    job.alike = self._backlog.alike(wanted)
                self._running[job], self._next = wanted, Job(self._slots, is_guess=True)
            threading.Thread(target=self._build, args=(job, wanted), daemon=True).start()

    def _build(self, job: Job, wanted: Wanted) -> None:
        # Whatever goes wrong will do so again, and be reported, when a test asks.
        with contextlib.suppress(Exception, Stop):
            self._entries.obtain(wanted.request, job)
        job.release()
        with self._changed:
            del self._running[job]
            self._backlog.end(wanted, interrupted=job.cancelled)
            if not job.cancelled:
                if self._least_free > 3 * self._reserve:
                    self._most = min(self._most + 1, self._slots.count * _THREADS_PER_JOB)
                self._least_free = self._memory.total
            self._changed.notify_all()
