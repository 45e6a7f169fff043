"""Sharing cells out among the jobs of a CI matrix."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from .._base.errors import InputError
from .._base.text import natural
from .cell_spec import CellSpec

MOST_SHARDS = 1000


class Share(NamedTuple):
    """Shard `number` of `total`, counted from 1."""

    number: int
    total: int

    def builds_among(self, cells: Iterable[CellSpec]) -> set[str]:
        """The `build_id`s that fall to it. `cells` has one item for each test.

        Neighbours in the order of ids stay together: they have one toolkit, and share host code.
        """
        weights = Counter[str]()
        for cell in cells:
            weights[cell.build_id] += 0 if cell.unsupported else 1
        whole, before, found = max(weights.total(), 1), 0, set()
        for name in sorted(weights, key=natural):
            # Each belongs to the shard in which its middle lies.
            shard = (2 * before + weights[name]) * self.total // (2 * whole) + 1
            if min(shard, self.total) == self.number:
                found.add(name)
            before += weights[name]
        return found


def parse_share(text: str) -> Share:
    match = re.fullmatch(r"([0-9]{1,9}) *(?:/|of) *([0-9]{1,9})", text.lower())
    if not (match and 1 <= int(match[1]) <= int(match[2]) <= MOST_SHARDS):
        raise InputError(
            f"{text!r} is not a shard such as 2/4: they count from 1, up to {MOST_SHARDS} of them"
        )
    return Share(int(match[1]), int(match[2]))
