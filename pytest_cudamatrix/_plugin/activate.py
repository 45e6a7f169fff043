"""Setting a pytest process up for CUDA: its configuration, its runtime and its plugins.

The plugins never hold one another. They meet in a test's stash and on its reports. One that serves
an option is imported only when that is given, since every run and every worker pays for imports.
"""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import pytest

from .._base.errors import InputError
from .._build.builder import Builder
from .._build.cache.store import DEFAULT_LIMIT, Store
from .._build.supplier import BUILD_TIMEOUT, Supplier
from .._bundle.suppliers import Exporter, Importer
from .._cell.runtime import RUN_TIMEOUT, Runtime
from .._cuda.plain_data import from_data
from .._gpu.devices import Gpus
from .._os import workspaces
from .._os.cpu_limits import default_jobs
from .._os.locks import JobSlots
from .._os.user_dirs import cache_home
from .._verdict.judge import Rules
from .collect.sources import SourceOptions, accepted_warnings, read_rules
from .fuzz import FuzzPlugin
from .options import ASSIGNMENT
from .planning import PlanPlugin, server_for
from .resolve import resolve_run
from .run_config import RunConfig
from .runtest import RunPlugin
from .xdist.controller import XdistPlugin

_RUN = pytest.StashKey[RunConfig]()


def activate(config: pytest.Config) -> RunConfig:
    if _RUN not in config.stash:
        resources = contextlib.ExitStack()
        config.add_cleanup(resources.close)
        try:
            run = resolve_run(config, resources)
            plugins = _plugins(config, run, resources)
        except InputError as error:
            raise pytest.UsageError(str(error)) from None
        config.stash[_RUN] = run
        for plugin in plugins:
            config.pluginmanager.register(plugin, f"cudamatrix-{type(plugin).__name__}")
        on_main_thread = threading.current_thread() is threading.main_thread()
        if on_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _interrupt)
            resources.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
    return config.stash[_RUN]


def _plugins(
    config: pytest.Config, run: RunConfig, resources: contextlib.ExitStack
) -> list[object]:
    settings, plugins = run.settings, list[object]()
    worker, projects, cell = getattr(config, "workerinput", {}), [], None
    rules = read_rules(
        settings.source_options, config.inipath.parent if config.inipath else config.rootpath
    )

    def new_runtime(supplier: Supplier | None = None) -> Runtime:
        runtime = _runtime(config, run, rules, supplier or _supplier(config, run))
        return resources.enter_context(contextlib.closing(runtime))

    if ASSIGNMENT in worker:
        from .suite.selection import Assignment, SelectionPlugin

        assignment = from_data(worker[ASSIGNMENT], Assignment)
        cell = next((spec for spec in run.suite_cells if spec.id == assignment.cell), None)
        plugins.append(SelectionPlugin(config, assignment, cell))
    if settings.has_project and not cell:
        from .project.hooks import ProjectPlugin, projects_of, scheduler_for

        projects = projects_of(settings, config.rootpath)
    if not cell and any(
        (settings.reference, settings.sources, settings.compile_commands, *projects)
    ):
        from .collect.hooks import CollectPlugin

        plugins.append(CollectPlugin(config, run, rules))
    if settings.suite and not worker:
        from .suite.controller import SuitePlugin

        scheduler = scheduler_for(config, run, new_runtime(), resources)
        plugins += [XdistPlugin(run), SuitePlugin(config, run, scheduler, projects)]
    elif config.pluginmanager.has_plugin("dsession"):
        plugins.append(XdistPlugin(run))
    elif cell:
        from .suite.cell_worker import CellPlugin

        runtime = new_runtime()
        plugins += [RunPlugin(run, runtime), CellPlugin(cell, runtime, settings.package)]
        plugins[-1:-1] = _comparing(run, runtime)
    else:
        supplier = _supplier(config, run)
        runtime = new_runtime(supplier)
        if isinstance(supplier, Builder):
            plugins.append(PlanPlugin(config, run, runtime, supplier))
        # The later one's wrappers go around the earlier one's.
        plugins += [FuzzPlugin(run, runtime), *_comparing(run, runtime), RunPlugin(run, runtime)]
        if projects:
            scheduler = scheduler_for(config, run, runtime, resources)
            plugins.append(ProjectPlugin(run, projects, scheduler))
    if settings.shard and not cell:
        from .sharding import ShardPlugin

        suite_cells = run.matrix.suite_specs(settings.per) if settings.suite else []
        plugins.append(ShardPlugin(settings.shard, suite_cells))
    if not worker:
        from .reporter import ReportPlugin

        resources.callback(_trim_workspaces, cache_home(), settings.cache_size)
        plugins.append(ReportPlugin(config, run))
    return plugins


def _comparing(run: RunConfig, runtime: Runtime) -> list[object]:
    if run.arrays is None:
        return []
    from .comparing import ComparePlugin

    return [ComparePlugin(run, runtime)]


def _supplier(config: pytest.Config, run: RunConfig) -> Supplier:
    settings = run.settings
    if settings.import_ and run.bundle:
        return Importer(settings.import_, run.bundle)
    return Builder(
        cache_home(),
        JobSlots(settings.jobs or default_jobs(), run.job_slots),
        settings.timeout or BUILD_TIMEOUT,
        limit=settings.cache_size,
        server=server_for(config, run),
    )


def _runtime(
    config: pytest.Config, run: RunConfig, rules: Sequence[SourceOptions], supplier: Supplier
) -> Runtime:
    settings, worker = run.settings, getattr(config, "workerinput", {})
    turn = int("0" + "".join(filter(str.isdigit, worker.get("workerid", ""))))
    why_absent = "" if run.driver.gpus else "there is no GPU"
    return Runtime(
        Exporter(supplier) if settings.export else supplier,
        Gpus(run.driver, turn),
        config.rootpath,
        run_timeout=settings.timeout or RUN_TIMEOUT,
        call_timeout=settings.timeout or BUILD_TIMEOUT,
        stand_in=settings.stand_in,
        tries_fixes=settings.try_fixes and not run.bundle,
        rules=Rules(settings.accept, settings.strict, settings.require, why_absent),
        target_gpus=settings.target_gpu,
        exporting=settings.export is not None,
        line_info=run.bundle.line_info if run.bundle else bool(settings.sanitize),
        sanitizer=run.sanitizer,
        archs=run.matrix.archs,
        accepted=accepted_warnings(rules),
        arrays=run.arrays,
    )


def _trim_workspaces(home: Path, limit: int) -> None:
    """They share the cache's limit with its builds."""
    workspaces.let_go()
    with contextlib.suppress(OSError):
        if workspaces.have_changed(home) or (limit != DEFAULT_LIMIT and workspaces.sizes(home)):
            builds = sum(size for _, size, _ in Store(home).contents())
            workspaces.trim(home, max(limit - builds, 0))


def _interrupt(number: int, frame: object) -> NoReturn:
    """Treat a cancelled CI job as Ctrl-C, so that it cleans up and still reports."""
    raise KeyboardInterrupt("terminated")
