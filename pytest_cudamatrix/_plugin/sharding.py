"""`--cuda-shard`: leaving out the tests that fall to other jobs."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from .._build.cache.store import digest
from .._matrix.shards import Share
from .marks import spec_of
from .outcome import SHARED_OUT


class ShardPlugin:
    def __init__(self, share: Share) -> None:
        self._share = share

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None]:
        """After -k and the like, so that the shards are balanced. Tests outside the matrix stay."""
        yield
        cells = {item: spec for item in items if (spec := spec_of(item)) and not spec.is_sharded}
        own = self._share.builds_among(cells.values())
        others = {item: None for item, spec in cells.items() if spec.build_id not in own}
        config.stash[SHARED_OUT] = digest(ascii(sorted(item.nodeid for item in cells)).encode())
        if others:
            config.hook.pytest_deselected(items=list(others))
            items[:] = [item for item in items if item not in others]
