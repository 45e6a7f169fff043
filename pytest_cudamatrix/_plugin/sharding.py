"""`--cuda-shard`: leaving out the tests that fall to other jobs."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import replace

import pytest

from .._build.cache.store import digest
from .._matrix.cell_spec import CellSpec
from .._matrix.shards import Share
from .marks import spec_of
from .outcome import SHARED_OUT


class ShardPlugin:
    def __init__(self, share: Share, suite_cells: Sequence[CellSpec]) -> None:
        """`suite_cells` are those of an unchanged suite in all shards."""
        self._share, own = share, share.builds_among(suite_cells)
        self._is_own_suite_cell = {cell.build_id: cell.build_id in own for cell in suite_cells}

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None]:
        """After -k and the like, so that the shards are balanced. Tests outside the matrix stay."""
        yield
        cells = {item: spec for item in items if (spec := spec_of(item)) and not spec.is_sharded}
        own = self._share.builds_among(cells.values())
        # What a test proves counts for the suite's cell, so it has to be in that cell's shard.
        is_own = {
            spec: self._is_own_suite_cell.get(
                replace(spec, compiler=None).build_id, spec.build_id in own
            )
            for spec in set(cells.values())
        }
        others = {item: None for item, spec in cells.items() if not is_own[spec]}
        config.stash[SHARED_OUT] = digest(ascii(sorted(item.nodeid for item in cells)).encode())
        if others:
            config.hook.pytest_deselected(items=list(others))
            items[:] = [item for item in items if item not in others]
