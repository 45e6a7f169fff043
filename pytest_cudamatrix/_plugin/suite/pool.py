"""The worker processes of a suite."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import pytest
from xdist.workermanage import NodeManager

from ..._cell.runtime import Runtime
from .groups import Group
from .workers import Worker

Event = tuple[str, dict[str, Any]]


class WorkerPool:
    """At most `limit` of them can hold a GPU. One that is ending still does."""

    def __init__(
        self, config: pytest.Config, runtime: Runtime, run: str, put: Callable[[Event], None]
    ) -> None:
        self.limit = max(len(config.getoption("tx") or ()), 1)
        # By xdist's node.
        self.working: dict[Any, Worker] = {}
        # The one whose node is being configured.
        self.starting: Worker | None = None
        self.ending: list[Worker] = []
        self._runtime, self._put, self._numbers = runtime, put, itertools.count()
        self._nodes = NodeManager(config, ["popen"] * self.limit)
        self._nodes.testrunuid = run

    def has_room_for(self, group: Group) -> bool:
        return len(self.working) + len(self.ending) * group.uses_gpu < self.limit

    def start(self, group: Group) -> None:
        self.starting = Worker(group, self._runtime, f"gw{next(self._numbers)}")
        self.working[self.starting.gateway.set_up(self._nodes, self._put)] = self.starting
        self.starting, group.workers = None, group.workers + 1

    def end(self, node: Any, *, at_once: bool) -> None:
        """The event `ended` follows, unless it is to go at once."""
        worker = self.working.pop(node)
        worker.group.workers -= 1
        if at_once:
            worker.close()
        else:
            self.ending.append(worker)
            worker.let_end(lambda: self._put(("ended", {"worker": worker})))

    def remove(self, worker: Worker) -> None:
        self.ending.remove(worker)
        worker.close()

    def close(self) -> None:
        for worker in filter(None, (self.starting, *self.working.values(), *self.ending)):
            worker.close()
        self.working.clear()
        self.starting, self.ending = None, []
