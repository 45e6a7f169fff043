"""Making Hypothesis's `@given` work on a `cuda_cell` test with nothing to configure."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pytest
from hypothesis import HealthCheck, Verbosity, settings
from hypothesis.errors import InvalidArgument, UnsatisfiedAssumption

from .._base.errors import BuildError, CudaMatrixError, NotRun, Stop, Unsupported
from .._cell.record import CellRecord
from .._fuzz.campaign import NOTHING_BUILT, FuzzStats
from .._fuzz.examples import DrawContext, Example, draw_context
from .._fuzz.oracle import Judgement, assess
from .._matrix.cell_spec import CellSpec
from .._verdict.observation import Ending
from .internals import property_settings, rewired_property
from .outcome import CellOutcome

_EXAMPLE_HOOKS = ("setup_example", "execute_example", "teardown_example")
_SUPPRESSED = {
    HealthCheck.differing_executors,
    HealthCheck.function_scoped_fixture,
    HealthCheck.too_slow,
}


@contextlib.contextmanager
def as_property(
    item: pytest.Item,
    outcome: CellOutcome,
    stats: FuzzStats,
    count: int,
    seed: int | None,
    stored: Sequence[Example] | None,
) -> Iterator[None]:
    """Run a `@given` test so that each example is judged, and has a record of its own."""
    spec, examples = outcome.context.spec, _Examples(outcome, stats)
    assert spec.toolkit is not None and spec.compiler is not None
    outcome.context.drawing = True
    adjust = functools.partial(_adjusted, examples=count)
    token = draw_context.set(DrawContext(spec.toolkit, spec.compiler, stored))
    try:
        with rewired_property(item, examples.wrap, adjust, seed):
            yield
    except Exception:
        examples.keep_finding()
        raise
    finally:
        draw_context.reset(token)
        outcome.context.record = examples.total
    examples.conclude()


def preview(
    item: pytest.Item,
    spec: CellSpec,
    count: int,
    seed: int | None,
    look_at: Callable[[Mapping[str, object]], bool],
) -> None:
    """Show `look_at` the examples that the test will get if all pass, until it returns False.

    Only the strategies run, never the test. Hypothesis would call a class's own example hooks.
    """
    assert spec.toolkit is not None and spec.compiler is not None
    if not isinstance(item, pytest.Function) or any(hasattr(item.cls, h) for h in _EXAMPLE_HOOKS):
        return

    class Enough(BaseException):
        pass

    def wrap(inner: Any) -> Any:
        @functools.wraps(inner)
        def looked_at(*args: Any, **kwargs: Any) -> None:
            if not look_at(inspect.signature(inner).bind(*args, **kwargs).arguments):
                raise Enough

        return looked_at

    def adjust(own: settings, inner: Any) -> settings:
        return settings(_adjusted(own, inner, count), database=None, verbosity=Verbosity.quiet)

    # A decorator around `@given` is the user's code too.
    test = getattr(item.obj, "__func__", item.obj)
    if hasattr(test, "__wrapped__"):
        return
    token = draw_context.set(DrawContext(spec.toolkit, spec.compiler))
    try:
        with contextlib.suppress(Exception, Enough), rewired_property(item, wrap, adjust, seed):
            taken = inspect.signature(item.obj).parameters
            item.obj(**{name: item.funcargs[name] for name in taken})
    finally:
        draw_context.reset(token)


def is_unseeded(item: Any) -> bool:
    """Whether nobody has said which examples it gets, so that a seed of ours takes nothing away."""
    own, seed = property_settings(item)
    forced = item.config.getoption("hypothesis_seed", None) is not None
    derandomized = _adjusted(own, item.obj.hypothesis.inner_test, 0).derandomize
    return seed is None and not (forced or derandomized)


def _adjusted(own: settings, inner: Any, examples: int) -> settings:
    changes: dict[str, Any] = {"max_examples": examples} if examples else {}
    if own.derandomize and _is_derandomized_by_ci(inner):
        changes.update(derandomize=False, database=settings.get_profile("default").database)
    return settings(
        own,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=_SUPPRESSED.union(own.suppress_health_check),
        **changes,
    )


def _is_derandomized_by_ci(inner: Any) -> bool:
    """Under `CI` Hypothesis repeats its examples and forgets its findings, unasked."""
    try:
        if settings.default is not settings.get_profile("ci"):
            return False
        return "derandomize" not in inspect.getsource(inspect.getmodule(inner) or inner)
    except (InvalidArgument, OSError, TypeError):
        return False


class _Examples:
    def __init__(self, outcome: CellOutcome, stats: FuzzStats) -> None:
        self._outcome, self.total, self.stats = outcome, outcome.context.record, stats
        self._last_failure: tuple[Example, Judgement] | None = None
        self._excuse: BaseException | None = None

    def wrap(self, inner: Any) -> Any:
        @functools.wraps(inner)
        def judged(*args: Any, **kwargs: Any) -> None:
            __tracebackhide__ = True
            context = self._outcome.context
            context.record = CellRecord()
            try:
                with context.until_released():
                    inner(*args, **kwargs)
            except UnsatisfiedAssumption:
                raise
            except pytest.skip.Exception as skip:
                self._excuse = skip
                self._count(Judgement.of(context.record, Ending("skipped")))
            except (Exception, Stop, pytest.fail.Exception) as error:
                verdict = self._assess(error)
                if verdict.status != "failed":
                    self._excuse = error
                elif verdict.code == "false-diagnosis" and verdict.diagnosis:
                    raise context.attach_cell(
                        BuildError(verdict.diagnosis, command=verdict.command)
                    ) from None
                else:
                    raise
            else:
                self._assess(None)

        return judged

    def keep_finding(self) -> None:
        """Hypothesis's last failure is the one that it has shrunk."""
        if self._last_failure:
            example, verdict = self._last_failure
            self.stats.findings[example] = verdict
            self._outcome.command = verdict.command

    def conclude(self) -> None:
        """End the test as its examples ended, if none of them came through."""
        if self.stats.built_any:
            if self.total.not_run:
                raise NotRun(self.total.not_run[0])
        elif isinstance(self._excuse, Unsupported | pytest.skip.Exception):
            raise self._excuse
        elif isinstance(self._excuse, CudaMatrixError):
            evidence = (f"{self._excuse.diagnosis.code}: {self._excuse.diagnosis.summary}",)
            raise self._outcome.context.attach_cell(
                BuildError(replace(NOTHING_BUILT, evidence=evidence))
            )

    def _assess(self, error: BaseException | None) -> Judgement:
        context, own = self._outcome.context, self._outcome.context.archs
        return self._count(assess(context.record, error, context.runtime.supplier, own))

    def _count(self, verdict: Judgement) -> Judgement:
        record, own = self._outcome.context.record, self._outcome.context.archs
        requests = [request for request, _ in record.attempts]
        example = Example(
            next((request.generated for request in requests if request.generated), ()),
            archs=next((request.archs for request in requests if request.archs is not own), None),
        )
        self.total.absorb(record)
        self.stats.examples.append((example, verdict))
        if verdict.status == "failed":
            self._last_failure = example, verdict
        return verdict
