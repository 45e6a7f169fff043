"""Which cell gets the next worker, and which tests a worker gets next."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ..._matrix.cell_spec import CellSpec

# Fewer tests than this for each worker are not worth the start of another.
_WORTH_A_START = 8
_MOST_AT_ONCE = 32


@dataclass(eq=False)
class Group:
    """The tests of one cell; or with no `spec`, those that choose their cells themselves."""

    spec: CellSpec | None
    is_ready: bool = True
    # Not so where it only reports the builds of a package.
    uses_gpu: bool = True
    # Where its package is, once that is built.
    site: str = ""
    # None until a worker has collected them.
    ids: list[str] | None = None
    # Each entry goes to one worker whole.
    pending: deque[list[str]] = field(default_factory=deque)
    workers: int = 0

    @property
    def is_done(self) -> bool:
        return self.ids is not None and not (self.pending or self.workers)

    def cancel(self) -> None:
        self.ids = self.ids or []
        self.pending.clear()

    def add(self, ids: Sequence[str], dist: str, marked: Sequence[str | None] | None) -> None:
        """`dist` is xdist's option, and `marked` has each test's xdist_group."""
        units: dict[str, list[str]] = {}
        for number, nodeid in enumerate(ids):
            name = nodeid.partition("[")[0]
            key = {
                "loadfile": nodeid.partition("::")[0],
                "loadscope": name.rpartition("::")[0],
                "loadgroup": marked[number] if marked else nodeid.partition("@")[2],
            }.get(dist)
            units.setdefault(key or f"{number}", []).append(nodeid)
        self.ids, self.pending = list(ids), deque(units.values())

    def take(self, limit: int, *, sparingly: bool) -> list[str]:
        """At least two tests, since a worker runs one only when it knows the next."""
        share = len(self.pending) if limit == 1 else len(self.pending) // (4 * limit)
        most = 2 if sparingly else share if limit == 1 else min(share, _MOST_AT_ONCE)
        taken: list[str] = []
        for _ in range(max(most, 2)):
            taken += self.pending.popleft() if self.pending else []
        return taken


def next_group(groups: Iterable[Group]) -> Group | None:
    """Cells in their order; once all have a worker, the one with the most to do."""
    ready = [group for group in groups if group.is_ready and not group.is_done]
    for group in ready:
        if not group.workers:
            return group
    busiest = max(ready, key=lambda g: len(g.pending) / (g.workers + 1), default=None)
    if busiest and len(busiest.pending) >= _WORTH_A_START * (busiest.workers + 1):
        return busiest
    return None
