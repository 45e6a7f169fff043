"""`--cuda-fuzz`: a test is run whole for each example, so that its fixtures start afresh."""

from __future__ import annotations

import time
import zlib
from collections import deque
from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import pytest

from .._build.request import Request
from .._bundle.suppliers import Exporter
from .._cell.build_args import unclaimed
from .._cell.context import CellContext
from .._cell.runtime import Runtime
from .._cuda.plain_data import from_data, to_data
from .._fuzz.campaign import NOTHING_BUILT, Campaign, FindingStore, FuzzStats, finding_text
from .._fuzz.examples import DrawContext, Example
from .._fuzz.oracle import Judgement, assess
from .._matrix.cell_spec import CellSpec
from .._os.cpu_limits import default_jobs
from .._verdict.observation import Ending
from .marks import spec_of
from .outcome import OUTCOME, CellOutcome, open_outcome, run_unseen
from .planning import read_builds
from .run_config import RunConfig

if TYPE_CHECKING:
    from .comparing import FlagComparison

_EXAMPLES_PER_JOB = 4


class FuzzPlugin:
    def __init__(self, run: RunConfig, runtime: Runtime) -> None:
        self._run, self._runtime = run, runtime
        self._drawn: dict[pytest.Item, list[Example]] = {}
        self._undrawn: deque[pytest.Item] | None = None

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        """Try the examples unseen. pytest's own run of the test comes last, and is reported."""
        spec = spec_of(item)
        if not (spec and spec.compiler and spec.archs) or _is_property(item):
            return
        if not (self._run.settings.fuzz or self._stored(item)):
            return
        spec, started = self._run.local(spec), time.monotonic()
        self._draw_ahead(item, nextitem)
        plain = run_unseen(item, self._runtime, spec)
        works = plain.context.record.builds and plain.outcome != "failed"
        works = works and plain.ending.how in ("passed", "stopped")
        comparison = None
        if works and (tolerance := self._run.settings.compare) is not None:
            from .comparing import FlagComparison

            comparison = FlagComparison(item, plain, tolerance)
        stats = self._fuzz(item, plain.context, comparison) if works else None
        self._drawn.pop(item, None)
        outcome = open_outcome(item, self._runtime, spec)
        outcome.seconds = time.monotonic() - started
        if stats and comparison:
            comparison.conclude(outcome, stats)
        if stats:
            take_findings(outcome, stats)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        outcome = item.stash.get(OUTCOME, None)
        if not (outcome and outcome.context.spec.compiler and _is_property(item)):
            return (yield)
        from .hypothesis import as_property, is_unseeded

        stats = outcome.stats = FuzzStats()
        count, seed = self._run.settings.fuzz, self._run.settings.fuzz_seed
        if seed is None and (self._jobs > 1 or self._runtime.arrays) and is_unseeded(item):
            seed = self._seed(item)
        if self._jobs > 1:
            self._expect_drawn(item, outcome.context.spec, seed)
        try:
            with as_property(item, outcome, stats, count, seed, self._stored(item)):
                return (yield)
        finally:
            self._keep(item, [example for example, _ in stats.examples])

    @cached_property
    def _jobs(self) -> int:
        return 0 if self._run.bundle else self._run.settings.jobs or default_jobs()

    def _draw_ahead(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        """Have the next cells' examples built too, since one cell's may not fill the cores."""
        if hasattr(item.config, "workerinput"):  # It is told only its next test.
            self._undrawn = deque(filter(None, [item, nextitem]))
        elif self._undrawn is None:
            self._undrawn = deque(item.session.items)
        enough = max(2, _EXAMPLES_PER_JOB * self._jobs // (self._run.settings.fuzz or 1))
        while self._jobs > 1 and self._undrawn and len(self._drawn) < enough:
            later, prefetcher = self._undrawn.popleft(), self._runtime.prefetcher
            spec, builds = spec_of(later), prefetcher.expected(later.nodeid)
            if spec and builds and later not in self._drawn and not _is_property(later):
                examples = self._drawn[later] = self._draw(later, self._run.local(spec))
                requests = (_under(example, build) for example in examples for build in builds)
                self._runtime.supplier.expect(prefetcher.also(later.nodeid, requests))

    def _expect_drawn(self, item: pytest.Item, spec: CellSpec, seed: int | None) -> None:
        """Have the builds started that a `@given` test's source shows for its coming examples."""
        from .hypothesis import preview

        prefetcher, found = self._runtime.prefetcher, dict[Request | None, None]()

        def look_at(drawn: Mapping[str, object]) -> bool:
            builds = read_builds(item, spec, drawn)
            found.update((prefetcher.request(spec, args), None) for args in builds)
            return bool(builds)

        # Where only the data is drawn, the plan has the builds already.
        if not prefetcher.expected(item.nodeid):
            preview(item, spec, self._run.settings.fuzz, seed, look_at)
        if len(found) > 1:
            self._runtime.supplier.expect(prefetcher.also(item.nodeid, filter(None, found)))

    def _seed(self, item: pytest.Item) -> int:
        """Cells whose results are compared must draw the same examples."""
        name = item.nodeid.partition("[")[0] if self._runtime.arrays else item.nodeid
        return self._run.seed ^ zlib.crc32(name.encode(errors="replace"))

    def _stored(self, item: pytest.Item) -> tuple[Example, ...] | None:
        """The examples for which a bundle holds builds; None if the run has no bundle."""
        bundle = self._run.bundle
        return (
            from_data(bundle.examples.get(item.nodeid, ()), tuple[Example, ...]) if bundle else None
        )

    def _keep(self, item: pytest.Item, examples: Sequence[Example]) -> None:
        if isinstance(supplier := self._runtime.supplier, Exporter):
            supplier.contents.examples[item.nodeid] = to_data([*dict.fromkeys(examples)])

    def _fuzz(
        self, item: pytest.Item, plain: CellContext, comparison: FlagComparison | None
    ) -> FuzzStats:
        supplier, stored = self._runtime.supplier, self._stored(item)

        def attempt(example: Example) -> Judgement:
            outcome = run_unseen(item, self._runtime, plain.spec, example.flags)
            record = outcome.context.record
            if outcome.outcome == "skipped" and outcome.ending.how == "skipped":
                return Judgement.of(record, outcome.ending)
            if comparison and not outcome.error and (found := comparison.check(example, record)):
                return Judgement.of(record, Ending("failed", cause=found), record.command)
            return assess(record, outcome.error, supplier, plain.archs)

        campaign = Campaign(attempt, FindingStore(item.config.rootpath, item.nodeid))
        examples = campaign.plan(self._draw(item, plain.spec)) if stored is None else stored
        self._keep(item, examples)
        builds = [request for request, error in plain.record.attempts if error is None]
        supplier.start(_under(example, request) for example in examples for request in builds)
        for example in examples:
            campaign.try_example(example)
        return campaign.stats

    def _draw(self, item: pytest.Item, spec: CellSpec) -> list[Example]:
        from .._fuzz.strategies import draw_examples, flag_lists

        assert spec.toolkit is not None and spec.compiler is not None
        count = self._run.settings.fuzz
        # In a short campaign, examples that are wrong on purpose could be the only ones.
        flags = flag_lists(self._run.settings.fuzz_families, invalid=count >= 10)
        strategy = flags.map(lambda drawn: Example(tuple(drawn)))
        cell = DrawContext(spec.toolkit, spec.compiler)
        return self._drawn.get(item) or draw_examples(strategy, cell, count, self._seed(item))


def _is_property(item: pytest.Item) -> bool:
    return hasattr(getattr(item, "obj", None), "hypothesis")


def _under(example: Example, request: Request) -> Request:
    added = unclaimed(example.flags, (*request.generated, *request.flags))
    return replace(request, generated=(*added, *request.generated))


def take_findings(outcome: CellOutcome, stats: FuzzStats) -> None:
    outcome.stats, errors = stats, outcome.context.record.errors
    if stats.findings:
        first = next(iter(stats.findings.values()))
        errors += filter(None, [first.diagnosis])
        texts = (finding_text(*found, outcome.context.spec.id) for found in stats.findings.items())
        outcome.findings, outcome.command = "\n\n".join(texts), first.command
    elif not stats.built_any:
        errors.append(NOTHING_BUILT)
