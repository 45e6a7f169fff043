"""Which kernel of one build is which of the other."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from .._binary.names import stable, without_parameters
from .inventory import Inventory, Item, Row

Key = Callable[[Item, Row], Hashable]
Pair = tuple[Item, Item]


@dataclass
class Pairing:
    # Each old row's counterpart.
    rows: dict[Row, Row]
    pairs: list[Pair] = field(default_factory=list)
    gone: list[Item] = field(default_factory=list)
    fresh: list[Item] = field(default_factory=list)
    # How many kernels could not be looked for on the other side, by the reason.
    unseen: Counter[str] = field(default_factory=Counter)


def pair_up(old: Inventory, new: Inventory) -> Pairing:
    rows = _paired_rows(old.rows, new.rows)
    found = Pairing(rows)
    backwards = {after: before for before, after in rows.items()}
    found.gone = _kept(old.items, found, lambda i: _lacks(i.row, rows, new))
    found.fresh = _kept(new.items, found, lambda i: _lacks(i.row, backwards, old))
    _match(found, lambda i, row: (i.where, row, i.used.arch, stable(i.used.kernel)))
    found.gone = _kept(found.gone, found, lambda i: new.gap(i.where, rows[i.row], i.used.arch))
    found.fresh = _kept(
        found.fresh, found, lambda i: old.gap(i.where, backwards[i.row], i.used.arch)
    )
    # A kernel must not slip past the rules as a new one when its target gains a suffix, its file
    # or its test is renamed, or it takes another parameter.
    _match(found, lambda i, row: (i.where, row, _base(i), stable(i.used.kernel)))
    _match(found, lambda i, row: (row, _base(i), stable(i.used.kernel)))
    _match(found, lambda i, row: (i.where, row, _base(i), _bare(i)), only_if_unique=True)
    _match(found, lambda i, row: (row, _base(i), _bare(i)), only_if_unique=True)
    return found


def _base(item: Item) -> str:
    return item.used.arch.rstrip("af")


def _bare(item: Item) -> str:
    return without_parameters(stable(item.used.kernel))


def _lacks(row: Row, counterparts: dict[Row, Row], other: Inventory) -> str:
    return "" if row in counterparts else f"{other.name} has nothing from {row}"


def _kept(items: list[Item], found: Pairing, why_not: Callable[[Item], str]) -> list[Item]:
    reasons = list(map(why_not, items))
    found.unseen.update(filter(None, reasons))
    return [item for item, reason in zip(items, reasons, strict=True) if not reason]


def _paired_rows(old: Sequence[Row], new: Sequence[Row]) -> dict[Row, Row]:
    """Equal rows; then a toolkit or a host compiler with the one that took its place."""
    rows = {row: row for row in old if row in new}
    is_single = all(len({row.axes for row in side}) == 1 for side in (old, new))
    alike: tuple[Callable[[Row], object], ...] = (
        lambda row: (row.compiler, row.axes, row.host_compiler),
        lambda row: (row.compiler, row.axes, row.toolkit),
        lambda row: (row.compiler, row.axes),
        # One side has no axes of the user's, or their labels differ.
        lambda row: row.compiler if is_single else row,
    )
    for kind in alike:
        for before in reversed([row for row in old if row not in rows]):
            free = [row for row in new if kind(row) == kind(before) and row not in rows.values()]
            rows.update({before: free[-1]} if free else {})
    return rows


def _match(found: Pairing, key: Key, *, only_if_unique: bool = False) -> None:
    if not (found.gone and found.fresh):
        return
    groups: dict[Hashable, tuple[list[Item], list[Item]]] = defaultdict(lambda: ([], []))
    for item in found.gone:
        groups[key(item, found.rows[item.row])][0].append(item)
    for item in found.fresh:
        groups[key(item, item.row)][1].append(item)
    found.gone, found.fresh = [], []
    for old, new in groups.values():
        names = (len({stable(item.used.kernel) for item in side}) for side in (old, new))
        if old and new and not (only_if_unique and max(names) > 1):
            found.pairs += _namesakes(old, new)
        else:
            found.gone += old
            found.fresh += new


def _figures(item: Item) -> tuple[int, ...]:
    used = item.used
    return used.registers, used.spill_bytes, used.stack_bytes, used.shared_bytes


def _size(item: Item) -> tuple[int, ...]:
    return *_figures(item), item.used.code_bytes or 0


def _whole(item: Item) -> tuple[object, ...]:
    return *_size(item), item.used.occupancy or 0, item.used.sass or ""


def _namesakes(old: list[Item], new: list[Item]) -> Iterator[Pair]:
    """Several sources, or builds, can each hold a kernel of one name. The most alike are paired."""
    if len(old) == len(new) == 1:
        yield old[0], new[0]
        return
    old, new = sorted(old, key=_whole), sorted(new, key=_whole)
    gone, fresh = old, new
    for likeness in (_whole, _size, _figures):
        waiting = defaultdict(list)
        for item in gone:
            waiting[likeness(item)].append(item)
        unmatched = []
        for item in fresh:
            if same := waiting[likeness(item)]:
                yield same.pop(), item
            else:
                unmatched.append(item)
        gone, fresh = sorted((i for rest in waiting.values() for i in rest), key=_whole), unmatched
    yield from zip(gone, fresh, strict=False)
    # Equal copies count as one, so what is left over may be a copy that has changed.
    yield from ((item, _nearest(item, new)) for item in gone[len(fresh) :])
    yield from ((_nearest(item, old), item) for item in fresh[len(gone) :])


def _nearest(item: Item, others: list[Item]) -> Item:
    def distance(other: Item) -> tuple[object, ...]:
        gaps = (abs(a - b) for a, b in zip(_size(item), _size(other), strict=True))
        return *gaps, other.used.sass != item.used.sass

    return min(others, key=distance)
