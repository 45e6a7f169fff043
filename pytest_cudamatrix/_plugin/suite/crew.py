"""The processes of a suite: those at work, those that stand by, and those on their way out."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import pytest
from xdist.workermanage import NodeManager

from ..._cell.runtime import Runtime
from .dealing import Group
from .forerunner import FIRST_NAME, FORERUNNER
from .workers import Worker

Event = tuple[str, dict[str, Any]]


class Crew:
    """At most `limit` of them can hold a GPU: one that is leaving still does."""

    def __init__(
        self, config: pytest.Config, runtime: Runtime, run: str, put: Callable[[Event], None]
    ) -> None:
        self.limit = max(len(config.getoption("tx") or ()), 1)
        # By xdist's node.
        self.working: dict[Any, Worker] = {}
        # The one whose node is being configured.
        self.starting: Worker | None = None
        self._standing_by: dict[Group, Worker] = {}
        self._leaving: list[Worker] = []
        self._runtime, self._put, self._numbers = runtime, put, itertools.count()
        self._forerunner = config.stash.get(FORERUNNER, None)
        self._nodes = NodeManager(config, ["popen"] * self.limit)
        self._nodes.testrunuid = run

    def has_room_for(self, group: Group) -> bool:
        return len(self.working) + len(self._leaving) * group.uses_gpu < self.limit

    def start(self, group: Group) -> None:
        if not self._stand_by(group).gateway.is_alive:
            self._standing_by.pop(group).close()
        self.starting = self._stand_by(group)
        node = self.starting.gateway.set_up(self._nodes, self._put)
        self.working[node] = self._standing_by.pop(group)
        group.workers += 1

    def prepare(self, groups: Iterable[Group]) -> None:
        """The next few groups get their processes while the others work."""
        for group in itertools.islice(groups, self.limit):
            self._stand_by(group)

    def dismiss(self, node: Any, *, at_once: bool) -> None:
        """The event `left` follows, unless it is to go at once."""
        worker = self.working.pop(node)
        worker.group.workers -= 1
        if at_once:
            worker.close()
        else:
            self._leaving.append(worker)
            worker.leave(lambda: self._put(("left", {"worker": worker})))

    def see_off(self, worker: Worker) -> None:
        self._leaving.remove(worker)
        worker.close()

    def stop(self) -> None:
        """End all but those that are leaving."""
        for workers in (self.working, self._standing_by):
            while workers:
                workers.popitem()[1].close()

    def close(self) -> None:
        self.stop()
        while self._leaving:
            self.see_off(self._leaving[0])

    def _stand_by(self, group: Group) -> Worker:
        if group not in self._standing_by:
            name = f"gw{next(self._numbers)}"
            forerunner = self._forerunner if name == FIRST_NAME else None
            self._standing_by[group] = Worker(group, self._runtime, name, forerunner)
        return self._standing_by[group]
