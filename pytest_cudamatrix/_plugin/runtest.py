"""The hooks of a process that runs tests: pytest itself, or an xdist worker."""

from __future__ import annotations

import contextlib
import os
import traceback
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

import pytest

from .._base.diagnosis import Diagnosis
from .._base.errors import CudaMatrixError, InputError, NotRun, Stop, Unsupported
from .._base.status import weakness
from .._bundle.suppliers import Exporter
from .._cell.record import CellRecord
from .._cell.runtime import Runtime
from .._cuda.plain_data import to_data
from .._fuzz.oracle import diagnosis_of
from .._report.model import CellResult
from .gateways import Needs
from .marks import skip_if_parameter_excludes, spec_of
from .outcome import (
    LAST_ROW,
    OUTCOME,
    OUTPUT,
    CellOutcome,
    Output,
    Plan,
    open_outcome,
    planned_rows,
)
from .run_config import RunConfig

_LOG_SHOWN = 4000
_PROPERTIES = ("toolkit", "compiler", "host_compiler", "status", "reason")


class RunPlugin:
    def __init__(self, run: RunConfig, runtime: Runtime) -> None:
        self._run, self._runtime = run, runtime
        self._plan, self._plan_sent = Plan(), False

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._plan = replace(self._plan, deselected=self._plan.deselected + planned_rows(items))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._plan = replace(self._plan, cells=planned_rows(session.items))
        specs = {item: spec for item in session.items if (spec := spec_of(item))}
        if channel := getattr(session.config, "workerinput", {}).get("cudamatrix_channel"):
            channel.send(to_data({item.nodeid: Needs.of(spec) for item, spec in specs.items()}))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        spec = spec_of(item)
        if spec is None:
            return (yield)
        with self._stops(
            item.stash.get(OUTCOME, None)
            or open_outcome(item, self._runtime, self._run.local(spec))
        ):
            return (yield)

    @pytest.hookimpl(specname="pytest_runtest_setup")
    def pytest_stop_impossible_cell(self, item: pytest.Item) -> None:
        """This comes after skip markers, and before any fixture."""
        if outcome := item.stash.get(OUTCOME, None):
            if outcome.context.spec.broken:
                pytest.fail(outcome.context.spec.broken, pytrace=False)
            skip_if_parameter_excludes(item, outcome.context.spec)
            if outcome.context.spec.unsupported:
                raise Unsupported(outcome.context.spec.unsupported)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        outcome = item.stash.get(OUTCOME, None)
        if outcome is None:
            return (yield)
        with self._stops(outcome), outcome.context.until_released(only_if_sanitized=True):
            outcome.in_call = True
            try:
                yield
            finally:
                outcome.in_call = False
            if outcome.stop_in_subtest:
                raise outcome.stop_in_subtest
            for refusal in outcome.context.record.left_to_the_target[:1]:
                if not outcome.context.record.wanted_to_run:
                    raise outcome.context.attach_cell(refusal)
        self._require_proof(outcome)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None]:
        outcome = item.stash.get(OUTCOME, None)
        if outcome is None:
            return (yield)
        with self._stops(outcome), outcome.context.until_released():
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        outcome, error = item.stash.get(OUTCOME, None), call.excinfo and call.excinfo.value
        if outcome and outcome.in_call and isinstance(error, Stop):
            # A subtest has caught it. That is skipped, and the test ends so once all have run.
            outcome.stop_in_subtest = outcome.stop_in_subtest or error
            skip = pytest.CallInfo.from_call(lambda: pytest.skip(str(error)), call.when)
            call.excinfo = skip.excinfo
        report = yield
        if outcome:
            if call.excinfo and report.failed:
                self._explain(item, outcome, report, call.excinfo.value)
            if (
                outcome.findings
                and not (report.failed or outcome.in_call)
                and (call.when == "call" or report.skipped)
            ):
                report.outcome, report.longrepr, outcome.findings = "failed", outcome.findings, ""
            if report.skipped and outcome.ended_as and isinstance(report.longrepr, tuple):
                path, line, _ = item.reportinfo()
                report.longrepr = (str(path), (line or 0) + 1, report.longrepr[2])
                vars(report)["cudamatrix_built"] = outcome.ended_as == "built"
            outcome.note(report)
            if call.when == "teardown" and not outcome.is_example:
                del item.stash[OUTCOME]
                result = outcome.result(item, self._run.runner)
                report.user_properties.extend(_properties(result))
                data = vars(report)["cudamatrix_cell"] = to_data(result)
                item.config.stash[LAST_ROW] = result, data
        if hasattr(item.config, "workerinput") and not (
            self._plan_sent or (outcome and outcome.is_example)
        ):
            self._plan_sent, vars(report)["cudamatrix_plan"] = True, to_data(self._plan)
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._runtime.close()
        supplier = self._runtime.supplier
        bundle = vars(supplier.contents) if isinstance(supplier, Exporter) else None
        output = session.config.stash[OUTPUT] = Output(self._plan, tuple(supplier.notes), bundle)
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["cudamatrix"] = to_data(output)

    @contextlib.contextmanager
    def _stops(self, outcome: CellOutcome) -> Iterator[None]:
        """Turn the plugin's own early endings into pytest's skips, or into failures."""
        try:
            with _excusing(outcome.context.record):
                yield
        except NotRun as stop:
            outcome.error = stop
            self._require_proof(outcome)
            outcome.ended_as = "built"
            record = outcome.context.record
            refusals = (refusal.diagnosis for refusal in record.left_to_the_target)
            record.notes += [f"the bundle's run will meet {d.code}: {d.summary}" for d in refusals]
            pytest.skip(f"built, not run: {stop}")
        except Unsupported as stop:
            outcome.error = stop
            if self._run.settings.strict and not outcome.is_example:
                pytest.fail(f"unsupported, under --cuda-strict: {stop}", pytrace=False)
            outcome.ended_as = "unsupported"
            pytest.skip(str(stop))
        except BaseException as error:
            outcome.error = error
            raise

    def _require_proof(self, outcome: CellOutcome) -> None:
        required, record = self._run.settings.require, outcome.context.record
        if not (required and record.wanted_to_run) or outcome.is_example:
            return
        if weakness(record.status) > weakness("native" if required == "native" else "retargeted"):
            summary = f"--cuda-require={required}, but this cell is only {record.status}"
            why = record.reason or "the build has no machine code for this GPU"
            fix = "run it on a GPU of this architecture, or leave it out of this job's SM list"
            error = CudaMatrixError(Diagnosis("proof-too-weak", summary, (why,), fix))
            raise outcome.context.attach_cell(error) from None

    def _explain(
        self,
        item: pytest.Item,
        outcome: CellOutcome,
        report: pytest.TestReport,
        error: BaseException,
    ) -> None:
        outcome.failure = outcome.failure or diagnosis_of(error, outcome.context.record)
        if isinstance(error, CudaMatrixError):
            outcome.command = tuple(error.command)
        if isinstance(error, CudaMatrixError | InputError):
            _show_plainly(item, report, error)


@contextlib.contextmanager
def _excusing(record: CellRecord) -> Iterator[None]:
    """A command that lacked its GPU may still exit with 0, and print what no test expects."""
    try:
        yield
    except AssertionError:
        if record.excuse:
            raise NotRun(record.excuse) from None
        raise


def _properties(result: CellResult) -> list[tuple[str, object]]:
    values = {name: getattr(result, name) for name in _PROPERTIES}
    values["archs"] = ",".join(result.archs)
    values["diagnosis"] = ",".join(diagnosis.code for diagnosis in result.diagnoses)
    return [(f"cuda.{name}", value) for name, value in values.items() if value]


def _show_plainly(item: pytest.Item, report: pytest.TestReport, error: BaseException) -> None:
    """The cause and the test's line, with no traceback through us."""
    if item.config.option.fulltrace:
        return
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename == str(item.path)]
    lines = [str(error), *getattr(error, "__notes__", ())]
    for frame in own[-1:]:
        place = os.path.relpath(frame.filename, item.config.invocation_params.dir)
        lines += ["", f"{place}:{frame.lineno}: {frame.line}"]
    report.longrepr = "\n".join(lines)
    if isinstance(error, CudaMatrixError) and error.log:
        if item.config.option.verbose >= 2:
            report.sections.append(("CUDA log", error.log))
        elif error.diagnosis.code == "unknown":
            report.sections.append(("CUDA log, its end (-vv shows all)", error.log[-_LOG_SHOWN:]))
