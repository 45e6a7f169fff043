"""The hooks of a process that runs tests: pytest itself, or an xdist worker."""

from __future__ import annotations

import os
import traceback
from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path

import pytest

from .._base.errors import BuildError, CudaMatrixError, InputError, NotRun, Stop, Unsupported
from .._bundle.suppliers import Exporter
from .._cell.building import try_fix
from .._cell.runtime import Runtime
from .._cuda.plain_data import to_data
from .._os import workspaces
from .._os.user_dirs import cache_home
from .._verdict.observation import PASSED, Ending, Verdict
from .gateways import Needs
from .internals import end_with, kept_failure
from .junit import properties_of
from .marks import SPEC, skip_if_parameter_excludes, spec_of
from .outcome import (
    LAST_ROW,
    OUTCOME,
    OUTPUT,
    SHARED_OUT,
    CellOutcome,
    Output,
    Plan,
    open_outcome,
    planned_rows,
)
from .run_config import RunConfig

_LOG_SHOWN = 4000


class RunPlugin:
    def __init__(self, run: RunConfig, runtime: Runtime) -> None:
        self._run, self._runtime = run, runtime
        self._plan, self._plan_sent = Plan(), False
        self._variables = pytest.MonkeyPatch()

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """The cache may be within the project, and it holds copies of the project's tests."""
        is_named_so = collection_path.name == workspaces.NAME
        return (is_named_so and collection_path.resolve().parent == cache_home().resolve()) or None

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._plan = replace(self._plan, deselected=self._plan.deselected + planned_rows(items))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        shared_out = session.config.stash.get(SHARED_OUT, "")
        self._plan = replace(self._plan, cells=planned_rows(session.items), shared_out=shared_out)
        specs = {item: spec for item in session.items if (spec := spec_of(item))}
        if channel := getattr(session.config, "workerinput", {}).get("cudamatrix_channel"):
            channel.send(to_data({item.nodeid: Needs.of(spec) for item, spec in specs.items()}))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        if (spec := spec_of(item)) and OUTCOME not in item.stash:
            open_outcome(item, self._runtime, self._run.local(spec))
        # A suite's worker has had them from its start.
        for name, value in spec.variables if spec and SPEC not in item.stash else ():
            self._variables.setenv(name, value)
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
        with outcome.context.until_released(only_if_sanitized=True):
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

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None]:
        outcome = item.stash.get(OUTCOME, None)
        if outcome is None:
            return (yield)
        try:
            with outcome.context.until_released():
                return (yield)
        finally:
            self._variables.undo()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        outcome = item.stash.get(OUTCOME, None)
        ending, verdict = _judge_phase(item, outcome, call) if outcome else (PASSED, None)
        report = yield
        if outcome:
            _present(item, outcome, call, report, verdict)
            outcome.note(report, ending, verdict)
            if call.when == "teardown" and not outcome.is_example:
                del item.stash[OUTCOME]
                result = outcome.result(item, self._run)
                report.user_properties.extend(properties_of(result))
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


def _judge_phase(
    item: pytest.Item, outcome: CellOutcome, call: pytest.CallInfo[None]
) -> tuple[Ending, Verdict | None]:
    """Ask the judge, and have pytest see the phase end as the verdict says."""
    record, error = (
        outcome.context.record,
        kept_failure(item) or (call.excinfo and call.excinfo.value),
    )
    if error is None and (call.when == "setup" or outcome.in_call or outcome.outcome == "failed"):
        return PASSED, None
    if isinstance(error, NotRun):
        refusals = (refusal.diagnosis for refusal in record.left_to_the_target)
        record.notes += [f"the bundle's run will meet {d.code}: {d.summary}" for d in refusals]
    if isinstance(error, BuildError) and not outcome.is_example:
        try_fix(outcome.context, error)
    ending = outcome.ending if error is None else outcome.ending_of(error)
    verdict, outcome.error = outcome.judge(ending), error or outcome.error
    if ending.how == "failed" and verdict.is_excused:
        ending, outcome.error = Ending("stopped", verdict.not_run), NotRun(verdict.not_run)
    if outcome.in_call and isinstance(outcome.error, Stop) and ending.how != "failed":
        # A subtest has caught it. That is skipped, and the test ends so once all have run.
        outcome.stop_in_subtest = outcome.stop_in_subtest or outcome.error
        end_with(item, call, pytest.skip.Exception(ending.reason))
    elif verdict.failure and (
        ending.how != "failed" or (record.errors and outcome.outcome != "failed")
    ):
        command = outcome.command or record.command
        failure = outcome.context.attach_cell(CudaMatrixError(verdict.failure, command=command))
        end_with(item, call, failure)
        outcome.error = failure
    elif verdict.status == "failed" and ending.how != "failed":
        end_with(item, call, pytest.fail.Exception(verdict.reason, pytrace=False))
    elif error and ending.how in ("stopped", "unsupported"):
        said = f"built, not run: {ending.reason}" if verdict.status == "built" else verdict.reason
        end_with(item, call, pytest.skip.Exception(said))
    return ending, verdict


def _present(
    item: pytest.Item,
    outcome: CellOutcome,
    call: pytest.CallInfo[None],
    report: pytest.TestReport,
    verdict: Verdict | None,
) -> None:
    error = call.excinfo and call.excinfo.value
    if report.failed and isinstance(error, CudaMatrixError | InputError):
        _show_plainly(item, report, error)
        if isinstance(error, CudaMatrixError) and outcome.outcome != "failed":
            outcome.command = tuple(error.command)
            report.longrepr = outcome.findings or report.longrepr
    elif report.failed and verdict and verdict.not_run:
        report.sections.append(("CUDA", f"The failure is not put down to this: {verdict.not_run}"))
    is_ours = verdict and (verdict.is_excused or verdict.status == "unsupported")
    if verdict and is_ours and report.skipped and isinstance(report.longrepr, tuple):
        path, line, _ = item.reportinfo()
        report.longrepr = (str(path), (line or 0) + 1, report.longrepr[2])
        vars(report)["cudamatrix_built"] = verdict.status == "built"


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
