"""Sharing out the paths and node ids on the command line among the workers."""

from __future__ import annotations

import os
from collections.abc import Sequence

import pytest

from ..._matrix.cell_spec import CellSpec
from ..._project.model import Project
from ..run_config import RunConfig
from .ids import split_cell
from .selection import Assignment


class Arguments:
    def __init__(self, config: pytest.Config, run: RunConfig, projects: Sequence[Project]) -> None:
        settings = run.settings
        self._config = config
        self._cells = [spec.id for spec in run.matrix.suite_specs(settings.per)]
        whole = [project for project in projects if project.kind != "package"]
        added = (settings.reference, settings.sources, settings.compile_commands, whole)
        self._options_add = any(added)
        self._project_files = {str(project.file) for project in projects}
        # The ids of the tests that take a CUDA fixture, as the cells' workers have met them.
        self.others: set[str] = set()
        # The cells whose package did not build.
        self.unbuilt: list[str] = []
        cache = getattr(config, "cache", None) if config.getoption("lf", False) else None
        failed = cache.get("cache/lastfailed", {}) if cache else {}
        marks = [f"cuda{row.name}-" for row in run.matrix.rows]
        is_ours = any("::" not in name or any(mark in name for mark in marks) for name in failed)
        self._failed = tuple(failed) if is_ours else None

    @property
    def has_others(self) -> bool:
        """Tests outside the cells, a package's builds aside."""
        return bool(self.others or self._options_add)

    def of_cell(self, spec: CellSpec) -> list[str]:
        split = (
            split_cell(arg, self._cells) for arg in self._config.args if not self._is_added(arg)
        )
        return [plain for plain, cell in split if cell in ("", spec.id)]

    def assignment(self, spec: CellSpec | None) -> Assignment:
        if spec:
            return Assignment(spec.id, tuple(self.of_cell(spec)), failed=self._failed)
        root = self._config.rootpath
        files = tuple(sorted({nodeid.partition("::")[0] for nodeid in self.others}))
        args = [arg for arg in self._config.args if self._is_for_outside(arg, files)]
        # A package that did not build is reported, whatever was selected.
        builds = tuple(f"build[{cell}]" for cell in self.unbuilt)
        return Assignment("", tuple(args or [str(root)]), files, self._failed, builds)

    def _path(self, argument: str) -> str:
        return os.path.abspath(self._config.invocation_params.dir / argument.partition("::")[0])

    def _is_added(self, argument: str) -> bool:
        return self._path(argument) in self._project_files or self._path(argument).endswith(".cu")

    def _is_for_outside(self, argument: str, files: Sequence[str]) -> bool:
        if self._is_added(argument) or not os.path.isfile(self._path(argument)):
            return True
        if split_cell(argument, self._cells)[1]:
            return any(nodeid.endswith(argument[argument.find("::") :]) for nodeid in self.others)
        return any(self._path(argument) == str(self._config.rootpath / file) for file in files)
