"""The hooks of the process that reports: pytest itself, or the xdist controller."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import pytest

from .._build.cache.store import digest
from .._bundle.format import Collected, Contents, write_bundle
from .._cuda.plain_data import from_data, to_data
from .._os.user_dirs import cache_home, untrusted_cache
from .._report.coverage import idle_cells, still_asked, unproven
from .._report.github import github_annotations
from .._report.model import CellResult, Report, Shard
from .._report.terminal import summary_lines
from .._verdict.judge import Rules, judge
from .._verdict.observation import Ending, Observation
from .baseline import Baseline
from .bisect_advice import bisect_lines
from .failures import REPORT, FailuresPlugin, count_as_failed
from .header import header_lines
from .junit import add_cases
from .options import COMMAND_LINE, flag_of
from .outcome import COLLECTED, LAST_ROW, OUTPUT, Output, Plan, with_verdict
from .run_config import RunConfig
from .unused_options import left_out, unserved_targets, without_effect

_TOOLKIT_FIELDS = ("version", "root", "found_by", "nvcc", "nvrtc", "archs")
_STOPPED_EARLY = "tests stopped at their first run: any build that comes later is not in the bundle"
_NOT_A_WHOLE_RUN = ("collectonly", "setuponly", "setupplan", "showfixtures")


class ReportPlugin:
    def __init__(self, config: pytest.Config, run: RunConfig) -> None:
        self._config, self._run = config, run
        self._cells: dict[str, CellResult] = {}
        self._crashed: dict[str, Ending] = {}
        self._plan: Plan | None = None
        self._notes: dict[str, None] = {}
        self._of_parts: list[str] = []
        self._bundle = Contents()
        self._report: Report | None = None
        self._header_shown = self._has_differences = False
        # Node ids and --lf leave tests out before they are collected, so we never see those.
        cache = getattr(config, "cache", None) if config.getoption("lf", False) else None
        failed_before = bool(cache and cache.get("cache/lastfailed", {}))
        self._picked = failed_before or any("::" in argument for argument in config.args)
        self._workers_met_misuse = False
        self._baseline = Baseline(config, run.settings, rules_typed=self._typed("fail_on"))
        config.pluginmanager.register(FailuresPlugin(config), "cudamatrix-FailuresPlugin")

    def _add(self, cell: CellResult) -> None:
        known = self._cells.get(cell.nodeid)
        # Under --dist=each every worker runs every cell, and no failure may be written over.
        each = self._config.getoption("dist", "") == "each"
        if not (known and known.status == "failed" and each):
            self._cells[cell.nodeid] = cell

    def _take(self, output: Output) -> None:
        self._notes.update(dict.fromkeys(output.notes))
        self._bundle.add(Contents(**output.bundle or {}))
        self._plan = self._plan or output.plan
        self._of_parts += output.problems

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        output = getattr(node, "workeroutput", {})
        self._workers_met_misuse |= "cudamatrix_misuse" in output
        if "cudamatrix" in output:
            self._take(from_data(output["cudamatrix"], Output))

    def pytest_report_header(self) -> list[str]:
        self._header_shown = True
        return header_lines(self._run)

    def pytest_report_collectionfinish(self) -> list[str]:
        quiet = self._config.option.verbose < 0 or self._config.option.no_header
        return [] if self._header_shown or quiet else self.pytest_report_header()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        extras = vars(report)
        plan = extras.pop("cudamatrix_plan", None)
        if plan and self._plan is None:
            self._plan = from_data(plan, Plan)
        if cell := extras.pop("cudamatrix_cell", None):
            last = self._config.stash.get(LAST_ROW, None)
            row = last[0] if last and last[1] is cell else from_data(cell, CellResult)
            self._add(row)
            add_cases(self._config, row, row.project_tests)
        elif report.failed and report.when not in ("setup", "call", "teardown"):
            cause = extras.get("cudamatrix_cause")
            self._crashed[report.nodeid] = Ending("failed", str(report.longrepr), cause)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        built = report.skipped and getattr(report, "cudamatrix_built", False)
        return ("built", "b", "BUILT") if built else None

    @pytest.hookimpl(specname="pytest_sessionfinish", tryfirst=True)
    def pytest_compare_results(self) -> None:
        """This comes before pytest writes its JUnit file."""
        if self._run.arrays is None:
            return
        from .._report.agreement import Agreement

        agreement = Agreement(self._run.arrays)
        rows = [cell for cell in self._cells.values() if cell.nodeid not in self._crashed]
        for before, cell in zip(rows, agreement.judged(rows), strict=True):
            self._cells[cell.nodeid] = cell
            if cell.status != before.status:
                self._has_differences = True
                count_as_failed(self._config, cell)
        self._notes.update(dict.fromkeys(agreement.notes))
        self._of_parts += [] if self._run.settings.shard else agreement.problems

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if self._workers_met_misuse:
            exitstatus = session.exitstatus = pytest.ExitCode.USAGE_ERROR
        skipped_run = any(self._config.getoption(name, False) for name in _NOT_A_WHOLE_RUN)
        if skipped_run or exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        self._take(self._config.stash.get(OUTPUT, Output(Plan())))
        plan = self._plan or Plan()
        cells = tuple(self._outcome_of(cell) for cell in plan.cells)
        interrupted = exitstatus == pytest.ExitCode.INTERRUPTED
        cut_short = interrupted or session.shouldfail or session.shouldstop
        self._notes.update(dict.fromkeys(self._config.stash.get(COLLECTED, (None, []))[1]))
        problems = () if cut_short else tuple(self._problems(plan, cells))
        if cells and not cut_short:
            self._notes.update(dict.fromkeys(without_effect(self._run, cells)))
        self._notes.update(dict.fromkeys(left_out(self._run)))
        self._notes.update(dict.fromkeys(bisect_lines(self._run.settings, cells)))
        if foreign := untrusted_cache():
            self._notes[f"another user owns {foreign}, so the cache is {cache_home()}"] = None
        if session.testsfailed and self._run.keep_files:
            self._notes[f"the files of this run are kept in {self._run.keep_files()}"] = None
        report = Report(
            tuple(self._gpus()),
            tuple(self._toolkits()),
            cells,
            problems,
            interrupted,
            tuple(self._notes),
            shards=self._shards(plan, cells),
        )
        in_part = cut_short or self._picked or (report.shards and self._run.settings.suite)
        if self._run.matrix.selections:  # Its tests have lost cells, as they do to -k.
            plan = replace(plan, deselected=(*plan.deselected, *cells))
        report = self._baseline.held_against(report, plan, in_part=bool(in_part))
        self._report = self._config.stash[REPORT] = self._written(report)
        passing = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        is_suite_elsewhere = self._run.settings.suite and not self._run.suite_cells
        if exitstatus in passing and report.shards and (plan.deselected or is_suite_elsewhere):
            # There may be more shards than cells.
            exitstatus = session.exitstatus = pytest.ExitCode.OK
        if (self._report.problems or self._has_differences) and (
            exitstatus == pytest.ExitCode.OK or (cells and exitstatus in passing)
        ):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        report, option = self._report, self._config.option
        if report is None or not (report.cells or report.problems or report.comparison):
            return
        terminalreporter.section("CUDA matrix")
        for line in self.pytest_report_collectionfinish():
            terminalreporter.line(line)
        width = self._config.get_terminal_writer().fullwidth
        for spans in summary_lines(report, width=width, verbose=option.verbose > 0):
            for text, colour in spans:
                terminalreporter.write(text, **({colour: True} if colour else {}))
            terminalreporter.write("\n")
        settings = self._run.settings
        for path in filter(None, (*settings.report, settings.export)):
            if not any(str(path) in problem for problem in report.problems):
                terminalreporter.line(f"wrote {path}")
        if os.environ.get("GITHUB_ACTIONS") == "true":
            for line in github_annotations(report, self._config.rootpath):
                terminalreporter.line(line)

    def _outcome_of(self, planned: CellResult) -> CellResult:
        if crash := self._crashed.get(planned.nodeid):
            return with_verdict(planned, judge(Observation(), crash, Rules()))
        return self._cells.get(planned.nodeid, planned)

    def _gpus(self) -> list[dict[str, Any]]:
        gateways = self._run.gateways.values()
        gpus = [g for m in gateways for g in m.gpus] if gateways else self._run.driver.gpus
        return [to_data(gpu) for gpu in dict.fromkeys(gpus)]

    def _toolkits(self) -> list[dict[str, Any]]:
        described = (to_data(row.toolkit) for row in self._run.matrix.rows)
        return [{name: data[name] for name in _TOOLKIT_FIELDS} for data in described]

    def _problems(self, plan: Plan, cells: tuple[CellResult, ...]) -> list[str]:
        settings, problems = self._run.settings, list(self._of_parts)
        is_empty_shard = settings.shard and all(cell.status == "unsupported" for cell in cells)
        if settings.require_gpu and not (is_empty_shard or any(cell.used_a_gpu for cell in cells)):
            problems.append("--cuda-require-gpu: no cell ran on a GPU")
        problems += [] if settings.shard else unproven(cells, *self._asked(plan, cells))
        if (settings.suite or settings.package) and not self._picked:
            ids = [spec.id for spec in self._run.suite_cells]
            problems += idle_cells(cells, ids, must_run=settings.suite and bool(settings.require))
        problems += unserved_targets(self._run) if cells else []
        if settings.export and any(cell.outcome == "skipped" and cell.images for cell in cells):
            self._notes[_STOPPED_EARLY] = None
        return problems

    def _asked(
        self, plan: Plan, cells: tuple[CellResult, ...]
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The architectures and the toolkits for which something has to be built."""
        archs, toolkits = self._run.matrix.chosen_values
        archs = archs if self._asked_for("archs", cells) else ()
        if self._run.own_archs:
            archs = tuple(sorted({arch for cell in cells for arch in cell.archs}))
        is_unused = cells and not any(cell.toolkit for cell in cells)
        if not self._asked_for("toolkits", cells) or (is_unused and not self._typed("toolkits")):
            toolkits = ()
        return still_asked(cells, plan.deselected, map(str, archs), toolkits, self._picked)

    def _shards(self, plan: Plan, cells: tuple[CellResult, ...]) -> tuple[Shard, ...]:
        settings, matrix = self._run.settings, self._run.matrix
        if settings.shard is None:
            return ()
        # A shard knows only those tests of a suite that run in its own cells.
        whole = (
            [s.id for s in matrix.suite_specs(settings.per)] if settings.suite else plan.shared_out
        )
        checksum = digest(ascii(whole).encode())[:16]
        return (Shard(*settings.shard, checksum, *self._asked(plan, cells)),)

    def _typed(self, name: str) -> bool:
        words = map(str, self._config.invocation_params.args)
        typed = any(word.partition("=")[0] == flag_of(name) for word in words)
        return typed and self._run.settings.origins.get(name, ("", ""))[1] == COMMAND_LINE

    def _asked_for(self, name: str, cells: tuple[CellResult, ...]) -> bool:
        """A standing setting binds a run of the whole suite; a typed one binds any run."""
        settings = self._run.settings
        if self._typed(name):
            return True
        standing = name in settings.origins or settings.import_ is not None
        part_of_suite = self._config.args_source == pytest.Config.ArgsSource.ARGS and any(
            os.path.isfile(self._config.invocation_params.dir / path) for path in self._config.args
        )
        return standing and bool(cells) and not part_of_suite

    def _written(self, report: Report) -> Report:
        """The report, with a problem for each file that could not be written."""
        run, failures = self._run, []
        if (path := run.settings.export) and report.interrupted:
            failures.append(f"{path} was not written, since the run was interrupted")
        elif path:
            try:
                line_info = bool(run.settings.sanitize)
                collected = self._config.stash.get(COLLECTED, (Collected(), []))[0]
                write_bundle(path, self._bundle, run.matrix, line_info, collected)
            except OSError as error:
                failures.append(f"{path} could not be written: {error.strerror}")
        for path in run.settings.report:
            from .._report.writing import write_report

            try:
                write_report(replace(report, problems=(*report.problems, *failures)), path)
            except OSError as error:
                failures.append(f"{path} could not be written: {error.strerror}")
        return replace(report, problems=(*report.problems, *failures))
