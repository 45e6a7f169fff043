"""Few cells that hold every value, or every pair of values.

A set of cells is an integer with one bit for each. The method is that of AETG (Cohen and others,
1997): several candidates are built greedily, and the one that covers the most is taken.
"""

from __future__ import annotations

import itertools
import random
from collections.abc import Sequence

_MOST_CANDIDATES = 12
# For each axis, and each of its values, the cells that have it.
Axes = Sequence[Sequence[int]]


def cover(axes: Axes, tiers: Sequence[int], strength: int) -> int:
    """Cells that hold each value (strength 1) or pair (2) that any cell of the `tiers` holds.

    A later tier is used only for what no earlier one has.
    """
    chosen = 0
    axes = [values for values in axes if len(values) > 1]
    if not axes:
        return next(filter(None, tiers), 0)
    # In a small matrix one unlucky choice counts for much, and another search costs little.
    tries = max(1, min(16, 2000 // sum(map(len, axes)) ** 2))
    for allowed in filter(None, tiers):
        searches = (_Search(axes, allowed, chosen, strength, seed) for seed in range(tries))
        chosen |= min((search.run() for search in searches), key=int.bit_count)
    return chosen


class _Search:
    """Values are numbered across all axes. With strength 1, a value pairs with itself."""

    def __init__(self, axes: Axes, allowed: int, known: int, strength: int, seed: int) -> None:
        self._allowed, self._cells = allowed, [cells for values in axes for cells in values]
        numbers = itertools.count()
        self._axes = [[next(numbers) for _ in values] for values in axes]
        # For each value, those with which it has yet to be seen.
        self._open: list[set[int]] = [set() for _ in self._cells]
        pairs = [(value, value) for value in range(len(self._cells))]
        if strength > 1 and len(axes) > 1:
            both = itertools.combinations(self._axes, 2)
            pairs = [pair for two in both for pair in itertools.product(*two)]
        for a, b in pairs:
            cells = self._cells[a] & self._cells[b]
            if cells & allowed and not cells & known:
                self._open[a].add(b)
                self._open[b].add(a)
        # Of a generator's methods, only random() gives the same numbers in every Python.
        self._random = random.Random(seed).random
        # Later searches are less greedy in their first choices.
        self._noise = 1 + seed
        # A large matrix has many equally good candidates.
        self._candidates = max(1, min(_MOST_CANDIDATES, 20_000 // len(pairs)))

    def run(self) -> int:
        chosen = 0
        while any(self._open):
            candidates = (self._candidate() for _ in range(self._candidates))
            _, values, cells = max(candidates, key=lambda candidate: candidate[0])
            chosen |= cells & -cells
            for value in values:
                self._open[value] -= values
        return chosen

    def _candidate(self) -> tuple[int, set[int], int]:
        """How much it covers, its values, and the cells that have those."""
        unseen, cells = self._open, self._cells

        def need(value: int) -> float:
            return len(unseen[value]) + self._noise * self._random()

        first = max((value for value, others in enumerate(unseen) if others), key=need)
        second = max(sorted(unseen[first]), key=need)
        values, left = {first, second}, self._allowed & cells[first] & cells[second]

        def worth(value: int) -> tuple[int, int, float]:
            return len(unseen[value] & values), len(unseen[value]), self._random()

        for axis in sorted(self._axes, key=lambda _: self._random()):
            if values.isdisjoint(axis):
                best = next(v for v in sorted(axis, key=worth, reverse=True) if left & cells[v])
                values.add(best)
                left &= cells[best]
        return sum(len(unseen[value] & values) for value in values), values, left
