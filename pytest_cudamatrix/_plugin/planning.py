"""Telling the build server what the collected tests will build, and which of them are over."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Generator, Mapping, Sequence
from functools import partial

import pytest

from .._base.errors import InputError
from .._build.ahead.client import ServerLink
from .._build.builder import Builder
from .._cell.build_args import BuildArgs
from .._cell.build_calls import builds_of
from .._cell.history import History
from .._cell.prefetch import PlannedTest
from .._cell.runtime import Runtime
from .._matrix.cell_spec import CellSpec
from .collect.items import SourceItem
from .early_start import JOBS_TO_SPARE, is_local_worker, own_server, runs_tests, shared_server
from .internals import fixtures_that_take_the_cell
from .marks import spec_of
from .run_config import RunConfig

# The rest wait for the first miss, so that a large suite that is all in the cache pays little.
_ANNOUNCED_EARLY = 256


def server_for(config: pytest.Config, run: RunConfig) -> ServerLink:
    return shared_server(config) if _shares_server(config, run) else own_server(config)


def _shares_server(config: pytest.Config, run: RunConfig) -> bool:
    """Whether it is one of several workers that have the same machine, cache and tests."""
    return is_local_worker(config) and run.job_slots is not None and not run.settings.no_cache


class PlanPlugin:
    def __init__(
        self, config: pytest.Config, run: RunConfig, runtime: Runtime, builder: Builder
    ) -> None:
        self._run, self._runtime, self._builder = run, runtime, builder
        # A gateway, or a worker with no cache, builds for just the tests that it is sent.
        self._whole_run = not hasattr(config, "workerinput") or _shares_server(config, run)
        self._early = runs_tests(config) and self._whole_run and builder.jobs >= JOBS_TO_SPARE
        self._unannounced: list[str] = []
        runtime.prefetcher.unannounced = self._announce
        if self._early and not run.config_error:
            builder.server.open()  # It starts up while the tests are collected.

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        runtime = self._runtime
        cells = ((item, self._run.local(s)) for item in session.items if (s := spec_of(item)))
        tests = [
            _planned(item, spec)
            for item, spec in cells
            if spec.compiler and not (spec.unsupported or spec.broken or _is_skipped(item))
        ]
        history = History(self._builder.store, runtime.root)
        runtime.prefetcher.plan(tests, history, runtime.root, runtime.line_info)
        if self._whole_run and len(tests) > 1:
            self._unannounced = [test.name for test in tests]
        if self._early and not session.testsfailed:
            self._builder.expect(runtime.prefetcher.guesses(self._announce(_ANNOUNCED_EARLY)))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        if nextitem and not self._whole_run:
            self._unannounced = [nextitem.nodeid]
        try:
            return (yield)
        finally:
            self._runtime.prefetcher.finish(item.nodeid)
            self._builder.withdraw(item.nodeid)

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        self._runtime.prefetcher.save()
        return (yield)

    def _announce(self, most: int = sys.maxsize) -> list[str]:
        """All workers have the same tests, so the one that started the server speaks for them."""
        names, self._unannounced = self._unannounced[:most], self._unannounced[most:]
        return names if names and self._builder.server.open() else []


def _is_skipped(item: pytest.Item) -> bool:
    """As far as that shows without evaluating a condition."""
    return any(
        mark.name == "skip"
        or (mark.name == "skipif" and any(condition is True for condition in mark.args))
        or (mark.name == "xfail" and mark.kwargs.get("run") is False)
        for mark in item.iter_markers()
    )


def _planned(item: pytest.Item, spec: CellSpec) -> PlannedTest:
    function = item.parent, getattr(item, "originalname", item.name)
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    own = tuple(id(value) for name, value in parameters.items() if not name.startswith("cuda_"))
    family = item if isinstance(item, SourceItem) else (function, own)
    return PlannedTest(item.nodeid, spec, function, family, partial(read_builds, item, spec))


def read_builds(
    item: pytest.Item, spec: CellSpec, drawn: Mapping[str, object] | None = None
) -> Sequence[BuildArgs]:
    """What the test's source shows that it builds. None of it is run."""
    if isinstance(item, SourceItem):
        try:
            return [item.source.args_for(spec)]
        except InputError:
            return []
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    test = getattr(item, "function", None)
    if inspect.isfunction(test) and (given := vars(test).get("hypothesis")):
        test = given.inner_test
    arguments = {**parameters, "cuda_arch": spec.archs and spec.archs[0], **(drawn or {})}
    return [
        args
        for function in (*fixtures_that_take_the_cell(item), test)
        for args in builds_of(function, arguments, spec, item.path.parent)
    ]
