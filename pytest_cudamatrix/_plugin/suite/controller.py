"""The process that reports a suite. It runs no test, but has xdist's workers run them.

xdist's own session starts all workers at once and wants the same tests from each, so this takes
its place. The events are those of `xdist.remote`.
"""

from __future__ import annotations

import contextlib
import queue
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import pytest

from ..._cuda.plain_data import to_data
from ..._project.model import Project, StepResult
from ..._project.runner import Runner
from ..._project.site import target_of
from ..options import ASSIGNMENT
from ..outcome import OUTPUT
from ..project.items import QUIET_SECONDS, project_cells, show_progress
from ..run_config import RunConfig
from .arguments import Arguments
from .crew import Crew, Event
from .dealing import Group, next_group
from .events import receive_packed
from .judging import POISONED
from .rows import Rows
from .selection import CHANNEL
from .workers import Worker


class SuitePlugin:
    def __init__(
        self, config: pytest.Config, run: RunConfig, runner: Runner, projects: Sequence[Project]
    ) -> None:
        self._config, self._run, self._runner = config, run, runner
        self._package = next((each for each in projects if each.kind == "package"), None)
        self._events: queue.Queue[Event] = queue.Queue()
        self._crew = Crew(config, runner.runtime, runner.run, self._events.put)
        # The last worker ends while the report is written.
        config.add_cleanup(self._crew.close)
        self._workers = self._crew.working
        self._arguments = Arguments(config, run, projects)
        specs = run.matrix.suite_specs(run.settings.per)
        self._cells = [Group(spec) for spec in specs if self._arguments.of_cell(spec)]
        self._outside = Group(None, is_ready=False)
        self._rows, self._told = Rows(), set[str]()
        if reporter := config.pluginmanager.get_plugin("terminaldistreporter"):
            config.pluginmanager.unregister(reporter)

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_setupnodes(self, specs: list[Any]) -> None:
        specs.clear()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool:
        return True

    @pytest.hookimpl(trylast=True)
    def pytest_configure_node(self, node: Any) -> None:
        assert self._crew.starting is not None
        spec = self._crew.starting.group.spec
        receive_packed(node)
        node.workerinput[ASSIGNMENT] = to_data(self._arguments.assignment(spec))
        if spec:
            channel = node.workerinput[CHANNEL] = node.gateway.newchannel()
            channel.setcallback(self._arguments.others.update)
            if present := target_of(spec, self._runner.runtime).present:
                node.workerinput["cudamatrix"]["gpus"] = to_data([present])

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._session, started = session, time.monotonic()
        self._start_builds()
        while self._fill():
            try:
                name, details = self._events.get(timeout=QUIET_SECONDS)
            except queue.Empty:
                if self._package and not self._workers:
                    seconds = time.monotonic() - started
                    show_progress(self._config, f"building the package, {seconds:.0f} s")
            else:
                getattr(self, f"_on_{name}", lambda **_: None)(**details)
        if self._config.option.collectonly:
            self._list_tests()
        if session.shouldfail:
            raise session.Failed(session.shouldfail)
        if session.shouldstop:
            raise session.Interrupted(session.shouldstop)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._runner.close()
        self._crew.stop()
        self._config.stash[OUTPUT] = self._rows.output

    @property
    def _is_stopping(self) -> bool:
        return bool(self._session.shouldfail or self._session.shouldstop)

    def _start_builds(self) -> None:
        if self._package is None:
            return
        buildable = {
            s.id: s for s, _ in project_cells(self._run, self._package) if not s.unsupported
        }
        for group in self._cells:
            if spec := group.spec and buildable.get(group.spec.id):
                group.is_ready = False
                self._runner.start(self._package, spec, 0).add_done_callback(
                    partial(self._put, "built", group=group)
                )
            else:
                group.give_up()

    def _put(self, name: str, value: object, **details: object) -> None:
        self._events.put((name, {"value": value, **details}))

    def _on_built(self, value: Any, group: Group) -> None:
        assert self._package is not None and group.spec is not None
        result: StepResult = value.result()[-1]
        group.is_ready = True
        if result.lets_others_follow:
            group.site = str(self._runner.workspace(self._package, group.spec).site)
            self._outside.site = self._outside.site or group.site
        else:
            self._arguments.unbuilt.append(group.spec.id)
            group.give_up()

    def _fill(self) -> bool:
        """Start workers while there is room. False once all is done."""
        if not self._outside.is_ready and all(group.ids is not None for group in self._cells):
            self._outside.is_ready, self._outside.uses_gpu = True, self._arguments.has_others
            if not (self._arguments.has_others or self._package):
                self._outside.give_up()
        groups = [*self._cells, self._outside]
        if self._is_stopping:
            for node in self._workers:
                node.shutdown()
            return bool(self._workers)
        while (group := next_group(groups)) and self._crew.has_room_for(group):
            self._crew.start(group)
        if all(worker.places is not None for worker in self._workers.values()):
            self._crew.prepare(group for group in groups if group.is_waiting)
        return not all(group.is_done for group in groups)

    def _on_left(self, worker: Worker) -> None:
        self._crew.see_off(worker)

    def _on_workerready(self, node: Any, workerinfo: dict[str, Any]) -> None:
        node.workerinfo = {**workerinfo, "id": node.gateway.id, "spec": node.gateway.spec}
        self._config.hook.pytest_testnodeready(node=node)

    def _on_collectreport(self, node: Any, rep: pytest.CollectReport) -> None:
        group = self._workers[node].group
        if group.spec:
            self._rows.add_uncollected(rep, group.spec)
        if (text := f"{rep.nodeid} {rep.longrepr}") not in self._told:
            self._told.add(text)
            self._config.hook.pytest_collectreport(report=rep)

    def _on_collectionfinish(self, node: Any, ids: list[str], group_names: Any = None) -> None:
        worker, option = self._workers[node], self._config.option
        group, worker.places = worker.group, {nodeid: place for place, nodeid in enumerate(ids)}
        if group.ids is None:
            group.add(list(worker.places), option.dist, group_names)
            if group.spec:
                self._rows.expect(ids, group.spec)
            self._count()
        if option.collectonly:
            group.pending.clear()
        self._deal(node)

    def _count(self) -> None:
        """Until a cell has been collected, it is taken to be as large as the largest so far."""
        sizes = [len(group.ids) for group in self._cells if group.ids is not None]
        guess = max(sizes, default=0) * (len(self._cells) - len(sizes))
        self._session.testscollected = sum(sizes) + guess + len(self._outside.ids or ())

    def _deal(self, node: Any) -> None:
        worker = self._workers[node]
        if worker.places is None or node.shutting_down or self._is_stopping:
            return
        if len(worker.held) < 2:
            dealt = worker.group.deal(self._crew.limit, sparingly=bool(self._config.option.maxfail))
            for nodeid in (nodeid for nodeid in dealt if nodeid not in worker.places):
                self._fail(node, nodeid, "another process of the cell did not collect this test")
            known = [nodeid for nodeid in dealt if nodeid in worker.places]
            worker.held |= dict.fromkeys(known)
            with contextlib.suppress(OSError):
                node.send_runtest_some([worker.places[nodeid] for nodeid in known])
        if len(worker.held) < 2 or not worker.group.pending:
            node.shutdown()

    def _on_logstart(self, node: Any, nodeid: str, location: Any) -> None:
        self._workers[node].running = nodeid
        self._config.hook.pytest_runtest_logstart(nodeid=nodeid, location=location)

    def _on_testreport(self, node: Any, rep: pytest.TestReport) -> None:
        extras = vars(rep)
        if plan := extras.pop("cudamatrix_plan", None):
            self._rows.take_plan(plan)
        if extras.pop(POISONED, False):
            self._workers[node].is_poisoned = True
            node.shutdown()
        extras["node"] = node
        self._config.hook.pytest_runtest_logreport(report=rep)

    def _on_logfinish(self, node: Any, nodeid: str, location: Any) -> None:
        worker = self._workers[node]
        worker.running, worker.has_ended_a_test = "", True
        worker.held.pop(nodeid, None)
        self._config.hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)
        self._deal(node)

    def _on_warning_recorded(self, **details: Any) -> None:
        self._config.hook.pytest_warning_recorded.call_historic(kwargs=details)

    def _on_internal_error(self, node: Any, formatted_error: str) -> None:
        if not self._workers[node].is_poisoned:
            raise RuntimeError(f"in a worker: {formatted_error}")

    def _on_workerfinished(self, node: Any) -> None:
        output, session = node.workeroutput, self._session
        if "cudamatrix" in output:
            self._rows.take_output(output.pop("cudamatrix"))
        if output["exitstatus"] == pytest.ExitCode.USAGE_ERROR:
            said = output.get("usage_error") or [
                "a worker found no such test, or met a usage error"
            ]
            raise pytest.UsageError(*said)
        if output["exitstatus"] == pytest.ExitCode.INTERRUPTED and self._workers[node].running:
            self._workers[node].running = ""
            session.shouldstop = "a worker was interrupted"
        session.shouldfail = session.shouldfail or output["shouldfail"]
        session.shouldstop = session.shouldstop or output["shouldstop"]
        self._on_errordown(node, None)

    def _on_errordown(self, node: Any, error: object) -> None:
        worker = self._workers.get(node)
        if worker is None:
            return
        # After a fault even its end may fail, which costs nothing more.
        self._config.hook.pytest_testnodedown(
            node=node, error=None if worker.is_poisoned else error
        )
        self._crew.dismiss(node, at_once=worker.is_poisoned or error is not None)
        group = worker.group
        if worker.running:
            worker.held.pop(worker.running, None)
            self._fail(node, worker.running, "the process crashed while it ran this test")
        elif not (worker.has_ended_a_test or self._is_stopping) and (
            worker.held or group.ids is None
        ):
            said = f"the process ended before it ran a test: {error or 'see above'}"
            self._on_lost(group, pytest.CollectReport("", "failed", said, []))
            return
        if worker.held:
            group.pending.appendleft(list(worker.held))

    def _on_lost(self, group: Group, report: pytest.CollectReport) -> None:
        if group.spec:
            self._rows.add_uncollected(report, group.spec)
            report.longrepr = f"in {group.spec.id}, {report.longrepr}"
        self._config.hook.pytest_collectreport(report=report)
        group.give_up()

    def _fail(self, node: Any, nodeid: str, why: str) -> None:
        """In the form that xdist gives a crash."""
        path = nodeid.partition("::")[0]
        phase: Any = "???"
        report = pytest.TestReport(
            nodeid, (path, None, nodeid), {}, "failed", why, phase, node=node
        )
        self._config.hook.pytest_runtest_logreport(report=report)

    def _list_tests(self) -> None:
        terminal: Any = self._config.pluginmanager.get_plugin("terminalreporter")
        if terminal:
            for group in (*self._cells, self._outside):
                for nodeid in group.ids or ():
                    terminal.write_line(nodeid)
            terminal._numcollected = self._session.testscollected
