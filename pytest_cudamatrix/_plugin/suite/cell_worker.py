"""The hooks of a worker that lives in a cell: each test's record is what the stand-ins saw."""

from __future__ import annotations

import os
import shlex
import sys
import traceback
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path

import pytest

from ..._base.diagnosis import Diagnosis, render
from ..._base.errors import Unsupported
from ..._cell.record import CellRecord
from ..._cell.runtime import Runtime
from ..._cuda.plain_data import to_data
from ..._fuzz.oracle import diagnosis_of
from ..._matrix.cell_spec import CellSpec
from ..._project.cell_settings import target_of
from ..._report.grid import axis_value
from ..._runner.causes import context_of
from ..._runner.session import repeat_line, with_warnings
from ..._standin.client import CellClient
from ..._toolkit.toolkit import Toolkit
from ..._verdict.judge import judge
from ..._verdict.observation import Denial, Ending, Observation
from ..internals import end_with, kept_failure
from ..outcome import OUTCOME, failed_with
from .ids import split_cell

# These are attributes of reports, for the controller.
REPLACE_WORKER, VERDICT = "cudamatrix_replace_worker", "cudamatrix_verdict"

_NOT_LAUNCHED = "the test launched no kernel that was compiled for its cell"


def why_unusable(toolkit: Toolkit) -> str:
    """Why a framework that the suite has imported can't work with a toolkit."""
    built_for = {}
    if version := getattr(sys.modules.get("torch.version"), "cuda", None):
        built_for["PyTorch"] = int(version.split(".")[0])
    if driver := sys.modules.get("cupy_backends.cuda.api.driver"):
        built_for["CuPy"] = driver.get_build_version() // 1000
    for name, major in built_for.items():
        if major != toolkit.version.major:
            return f"{name} here is for CUDA {major}, and can't compile with {toolkit}"
    return ""


class CellPlugin:
    def __init__(self, spec: CellSpec, runtime: Runtime, package: Path | None) -> None:
        assert spec.toolkit is not None
        self._spec, self._toolkit, self._package = spec, spec.toolkit, package
        self._target, self._client = target_of(spec, runtime), CellClient()
        self._sanitizer = runtime.sanitizer
        self._rules = replace(runtime.rules, why_absent=self._target.why_absent, needs_launch=True)
        # After a fault or a sanitizer's finding, this process can run no more tests.
        self._is_spent = False
        # What went past the stand-ins once may do so unseen from then on.
        self._escapes: list[str] = []
        # A framework asks for the driver once, and then remembers that there is none.
        self._denials: list[Denial] = []
        # What modules compiled while they were imported. It counts for the first test.
        self._at_import = Observation()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """A module may compile and launch while it is imported."""
        report = yield
        if not (report.failed or isinstance(collector, pytest.Module)):
            return report
        seen, excinfo = self._take(), getattr(getattr(report, "call", None), "excinfo", None)
        self._at_import.compiles += [each for each in seen.compiles if not each.failed]
        self._at_import.warnings += seen.warnings
        ending = Ending("skipped" if report.skipped else "passed")
        if report.failed and (why := self._spec.unsupported or why_unusable(self._toolkit)):
            ending = Ending("unsupported", why)
        elif report.failed and excinfo:
            ending = failed_with(excinfo.value, self._diagnose(excinfo.value, CellRecord()))
        elif report.failed:
            return report
        verdict = judge(seen, ending, self._rules.for_a_part)
        if verdict.failure and report.failed:
            report.sections.append(("CUDA diagnosis", render(verdict.failure, cell=self._spec.id)))
        elif verdict.failure:
            report.outcome, report.longrepr = "failed", render(verdict.failure, cell=self._spec.id)
        elif report.failed and verdict.status != "failed":
            said = f"Skipped: {self._spec.id}: {verdict.reason}"
            report.outcome, report.longrepr = "skipped", (str(collector.path), 1, said)
        vars(report)[VERDICT] = to_data(verdict)
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        getattr(session.config, "workeroutput", {})["cudamatrix"]["plan"]["cells"] = []
        self._client.close()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self) -> bool | None:
        """The controller gives the tests that are left to a new worker."""
        return self._is_spent or None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        outcome = item.stash[OUTCOME]
        outcome.rules, outcome.diagnose = self._rules, self._diagnose
        outcome.context.record.extend(self._at_import.take())
        outcome.context.record.idle = _NOT_LAUNCHED
        if why := why_unusable(self._toolkit):
            raise Unsupported(why)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """This goes around the hook that asks the judge."""
        outcome = item.stash[OUTCOME]
        error = kept_failure(item) or (call.excinfo and call.excinfo.value)
        if error or call.when != "setup":
            seen = self._take()
            outcome.context.record.extend(seen)
            if error or seen.refusals or seen.kernel_faults or seen.errors or seen.warnings:
                outcome.command = self._repeat(item)
        if isinstance(error, Exception) and (why := why_unusable(self._toolkit)):
            end_with(item, call, Unsupported(why))
        had_failed = outcome.outcome == "failed"
        report = yield
        vars(report).pop("cudamatrix_plan", None)  # The controller has it from the ids.
        found = outcome.verdict and outcome.verdict.failure
        if found and not had_failed and (add := getattr(report.longrepr, "addsection", None)):
            repeat = shlex.join(outcome.command)
            add("CUDA diagnosis", render(found, cell=self._spec.id, repeat=repeat))
        if call.when == "teardown":
            is_found = any(e.code == "sanitizer-finding" for e in outcome.context.record.errors)
            self._is_spent = vars(report)[REPLACE_WORKER] = self._client.has_faulted or is_found
        return report

    def _take(self) -> Observation:
        seen = with_warnings(self._client.take(), self._target)
        self._escapes = seen.escapes = list(dict.fromkeys([*self._escapes, *seen.escapes]))
        if self._target.why_absent:
            self._denials = self._denials or seen.denials[:1]
            seen.denials += self._denials
        return seen

    def _diagnose(self, error: BaseException, record: CellRecord) -> Diagnosis | None:
        from ..._diagnose.explain import explain_text

        said = "".join(traceback.format_exception(error))
        return next(iter(explain_text(said, context_of(self._target))), diagnosis_of(error, record))

    def _repeat(self, item: pytest.Item) -> tuple[str, ...]:
        path = os.path.relpath(item.path, item.config.invocation_params.dir)
        test = f"{path}::{item.nodeid.partition('::')[2]}"
        if self._package is None:
            plain = split_cell(test, [self._spec.id])[0]
            return tuple(repeat_line(["pytest", plain], self._target, self._sanitizer))
        gpu = self._spec.product.name if self._spec.product else self._spec.archs
        cell = [f"--cuda-toolkits={self._toolkit.version}", f"--cuda-archs={gpu}"]
        held_to = self._target.present and self._target.present.held_to
        cell += [f"--cuda-runner-gpu={held_to}"] if held_to else []
        cell += [f"--cuda-sanitize={self._sanitizer.tool}"] if self._sanitizer else []
        cell += [f"--cuda-host-compilers={self._spec.host_name}"] * bool(self._spec.host_name)
        cell += [f"--cuda-flags={shlex.join(self._spec.flags)}"] * bool(self._spec.flags)
        cell += [f"--cuda-env={name}={value}" for name, value in self._spec.variables]
        cell += [f"--cuda-axis={axis_value(*pair)}" for pair in self._spec.axes]
        return ("pytest", "--cuda-suite", f"--cuda-package={self._package}", *cell, test)
