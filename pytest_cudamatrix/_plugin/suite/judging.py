"""The hooks of a worker that lives in a cell: each test's record is what the stand-ins saw."""

from __future__ import annotations

import contextlib
import inspect
import os
import re
import shlex
import subprocess
import sys
import traceback
import unittest
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from ..._base.diagnosis import Diagnosis, render
from ..._base.errors import LaunchError, NotRun, Stop, Unsupported
from ..._cell.calling import enter, repeat_line
from ..._cell.compiled import warnings_of
from ..._cell.runtime import Runtime
from ..._matrix.cell_spec import CellSpec
from ..._project.site import target_of
from ..._standin.boundary import Boundary
from ..._standin.environment import Environment
from ..._standin.trace import Trace
from ..._toolkit.toolkit import Toolkit
from ..internals import drop_kept_failure, kept_failure
from ..outcome import OUTCOME, CellOutcome
from .ids import split_cell

POISONED = "cudamatrix_poisoned"

_NO_GPU = ("no-device", "driver-too-old", "library-not-found", "driver-stub")
_EXPECTS_ERRORS = re.compile(r"[rR]aises|\bexcept\b")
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
        self._package = package
        self._spec, self._toolkit, self._strict = spec, spec.toolkit, runtime.strict
        self._target, self._boundary = target_of(spec, runtime), Boundary()
        # A framework asks for the driver once, and then remembers that there is none.
        self._has_reached = self._is_poisoned = False
        # What went past the stand-ins once may do so unseen from then on.
        self._escapes: list[str] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """A module may compile and launch while it is imported."""
        report = yield
        if report.failed:
            trace, said = self._taken(), str(report.longrepr)
            found = trace.refusals[:1] or self._explained(said)
            why = self._spec.unsupported or why_unusable(self._toolkit) or self._excuse(trace, said)
            if why:
                report.outcome = "skipped"
                report.longrepr = (str(collector.path), 1, f"Skipped: {self._spec.id}: {why}")
            elif found:
                report.sections.append(("CUDA diagnosis", render(found[0], cell=self._spec.id)))
            vars(report)["cudamatrix_unsupported"] = bool(why) and not self._excuse(trace, said)
        return report

    def pytest_collection_finish(self) -> None:
        self._taken()

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        getattr(session.config, "workeroutput", {})["cudamatrix"]["plan"]["cells"] = []
        self._boundary.close()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self) -> bool | None:
        """After a fault, the controller gives the tests that are left to a new worker."""
        return self._is_poisoned or None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        outcome = item.stash[OUTCOME]
        outcome.is_unchanged = True
        if why := why_unusable(self._toolkit):
            raise Unsupported(why)
        with self._judging(item, outcome, if_it_passes=False):
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        with self._judging(item, item.stash[OUTCOME]):
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        outcome = item.stash.get(OUTCOME, None)
        if outcome and outcome.in_call and call.excinfo:  # A subtest.
            try:
                self._judge(item, outcome, call.excinfo.value)
            except Stop:
                call.excinfo = pytest.ExceptionInfo.from_current()
        report = yield
        vars(report).pop("cudamatrix_plan", None)  # The controller has it from the ids.
        found = outcome and outcome.failure
        is_shown = call.excinfo and isinstance(call.excinfo.value, LaunchError)
        add_section = getattr(report.longrepr, "addsection", None)
        if found and add_section and report.failed and call.when != "teardown" and not is_shown:
            repeat = shlex.join(self._repeat(item))
            add_section("CUDA diagnosis", render(found, cell=self._spec.id, repeat=repeat))
        if call.when == "teardown":
            self._is_poisoned = vars(report)[POISONED] = bool(self._boundary.fault())
            self._taken()
        return report

    @contextlib.contextmanager
    def _judging(
        self, item: pytest.Item, outcome: CellOutcome, *, if_it_passes: bool = True
    ) -> Iterator[None]:
        try:
            yield
        except (Exception, pytest.fail.Exception) as error:
            self._judge(item, outcome, error)
            raise
        if if_it_passes:
            self._judge(item, outcome, kept_failure(item))

    def _judge(self, item: pytest.Item, outcome: CellOutcome, error: BaseException | None) -> None:
        """Raises what is to end the test in place of `error`, if anything."""
        if isinstance(error, pytest.skip.Exception | pytest.xfail.Exception | unittest.SkipTest):
            return
        record, fault, trace = outcome.context.record, self._boundary.fault(), self._taken()
        said = "".join(traceback.format_exception(error)) if error else ""
        excuse = self._excuse(trace, said) if error else ""
        done = subprocess.CompletedProcess[str]([], 0, "", "")
        seen = replace(trace, refusals=[], setbacks=[], reached=bool(excuse))
        enter(record, Environment({}, seen), self._target, done)
        record.idle, record.excuse = next(iter(trace.ignored), _NOT_LAUNCHED), ""
        warnings = warnings_of(trace.compiles, self._target)
        record.diagnoses += warnings
        if error and (why := why_unusable(self._toolkit)):
            drop_kept_failure(item)
            raise Unsupported(why)
        if excuse and not trace.refusals:
            drop_kept_failure(item)
            raise NotRun(excuse)
        faults = [_fault(fault)] if fault else []
        if error or faults or trace.refusals:
            outcome.command = self._repeat(item)
        if error:
            found = trace.refusals or trace.setbacks[-1:] or self._explained(said) or faults
            outcome.failure = outcome.failure or next(iter(found), None)
        elif not ((trace.refusals or faults) and _expects_errors(item)):
            ignored = [_ignored(refusal) for refusal in trace.refusals]
            for diagnosis in (*ignored, *faults, *(warnings if self._strict else ())):
                raise outcome.context.attach_cell(LaunchError(diagnosis, command=outcome.command))
        else:
            record.notes += [f"the test got over this: {d.summary}" for d in trace.refusals[:3]]

    def _repeat(self, item: pytest.Item) -> tuple[str, ...]:
        path = os.path.relpath(item.path, item.config.invocation_params.dir)
        test = f"{path}::{item.nodeid.partition('::')[2]}"
        if self._package is None:
            plain = split_cell(test, [self._spec.id])[0]
            return tuple(repeat_line(["pytest", plain], self._target))
        gpu = self._spec.product.name if self._spec.product else self._spec.archs
        cell = (f"--cuda-toolkits={self._toolkit.version}", f"--cuda-archs={gpu}")
        return ("pytest", "--cuda-suite", f"--cuda-package={self._package}", *cell, test)

    def _taken(self) -> Trace:
        trace = self._boundary.take()
        self._has_reached |= trace.reached
        self._escapes = trace.escapes = list(dict.fromkeys([*self._escapes, *trace.escapes]))
        return trace

    def _explained(self, said: str) -> list[Diagnosis]:
        from ..._diagnose.explain import Context, explain_text

        target = self._target
        return explain_text(
            said, Context(self._toolkit.version, (target.arch,), gpu=target.as_diagnosed)
        )

    def _excuse(self, trace: Trace, said: str) -> str:
        """Why a test that failed can't have gone as it would on the cell's GPU."""
        if any(each.failed for each in trace.compiles[-1:]):
            return ""
        if why := self._target.why_absent:
            lacked = self._has_reached and (
                "undefined symbol: cu" in said
                or any(found.code in _NO_GPU for found in self._explained(said))
            )
            return f"the test reached for a GPU, and {why}" if trace.reached or lacked else ""
        return next(iter(trace.shortfalls), "")


def _expects_errors(item: pytest.Item) -> bool:
    function: Any = getattr(item, "function", None)
    try:
        return _EXPECTS_ERRORS.search(inspect.getsource(function)) is not None
    except (OSError, TypeError):
        return False


def _ignored(refusal: Diagnosis) -> Diagnosis:
    return replace(refusal, evidence=(*refusal.evidence, "the test went on, and passed"))


def _fault(how: str) -> Diagnosis:
    fix = "find the line with `cudamatrix run -- compute-sanitizer pytest` on this test"
    return Diagnosis("kernel-fault", f"a kernel of this test ended with {how}", (), fix)
