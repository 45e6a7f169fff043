"""Which tests a worker has: those of its cell, or those that choose their cells themselves."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from ..._matrix.cell_spec import CellSpec
from ..internals import names_match, rename, silence_terminal
from ..marks import SPEC, cell_mark, is_admitted, spec_of
from .events import send_packed
from .ids import with_cell

CHANNEL, EXIT = "cudamatrix_others", "cudamatrix_exit"

_IS_PLAIN = pytest.StashKey[bool]()


@dataclass(frozen=True)
class Assignment:
    """What the controller tells a worker."""

    # Empty for a worker outside all cells, which has the tests of CUDA fixtures and of options.
    cell: str
    args: tuple[str, ...]
    # For that worker, the files that have tests of CUDA fixtures.
    files: tuple[str, ...] = ()
    # Under --lf, the ids of the tests and files that failed.
    failed: tuple[str, ...] | None = None
    # The names of tests that no option deselects.
    kept: tuple[str, ...] = ()


class SelectionPlugin:
    def __init__(
        self, config: pytest.Config, assignment: Assignment, spec: CellSpec | None
    ) -> None:
        self._assignment, self._spec = assignment, spec
        self._files = {config.rootpath / file for file in assignment.files}
        self._folders = {folder for file in self._files for folder in file.parents}
        self._config = config
        config.args[:] = assignment.args
        send_packed(config)
        if config.getoption("capture") == "no":
            # A worker's standard output leads nowhere, and its own report is to stay unseen.
            silence_terminal(config)
            os.dup2(2, 1)

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        is_wanted = collection_path in self._files or collection_path in self._folders
        return None if self._spec or is_wanted else True

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self,
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """Early, since --lf compares ids while it collects."""
        report = yield
        for item in report.result:
            if isinstance(item, pytest.Item) and spec_of(item) is None:
                item.stash[_IS_PLAIN] = True
                if self._spec:
                    _put_in(item, self._spec)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None]:
        others = [item for item in items if _IS_PLAIN not in item.stash]
        if self._spec:
            channel = getattr(config, "workerinput", {})[CHANNEL]
            channel.send([item.nodeid for item in others])
        items[:] = [item for item in items if _IS_PLAIN in item.stash] if self._spec else others
        failed = set(self._assignment.failed or ())
        if failed:
            # pytest would run all of a cell in which nothing failed.
            kept = {i for i in items if {i.nodeid, i.nodeid.partition("::")[0]} & failed}
            config.hook.pytest_deselected(items=[item for item in items if item not in kept])
            items[:] = [item for item in items if item in kept]
        with _options_for(self._spec, config, items):
            yield
        for item in items if self._spec else ():
            item.add_marker(cell_mark(item.stash[SPEC]))
        items += [i for i in others if i.name in self._assignment.kept and i not in items]

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if isinstance(error := excinfo.value, pytest.exit.Exception):
            code = None if error.returncode is None else int(error.returncode)
            vars(self._config)["workeroutput"][EXIT] = error.msg, code


@contextlib.contextmanager
def _options_for(
    spec: CellSpec | None, config: pytest.Config, items: Sequence[pytest.Item]
) -> Iterator[None]:
    """-k, -m and --deselect keep the meaning that they have without us, and can name the cell."""
    option = config.option
    before = option.keyword, option.markexpr, option.deselect
    if spec:
        matchers = [names_match(item) for item in items] if option.keyword else []
        markers = [re.split(r"[:(]", line)[0].lower() for line in config.getini("markers")]

        def names_the_cell(word: str) -> bool:
            is_plain = word.lower() in markers or any(match(word) for match in matchers)
            return f"-{word.lower().strip('[]')}-" in f"-{spec.id.lower()}-" and not is_plain

        option.keyword = _made_true(option.keyword, names_the_cell)
        option.markexpr = _made_true(option.markexpr, "cudamatrix".__eq__)
        whole = (prefix for prefix in option.deselect or () if prefix.endswith("]"))
        option.deselect = [*(option.deselect or ()), *(with_cell(name, spec.id) for name in whole)]
    try:
        yield
    finally:
        option.keyword, option.markexpr, option.deselect = before


def _made_true(expression: str, is_true: Callable[[str], bool]) -> str:
    def replaced(word: re.Match[str]) -> str:
        return f"({word[0]} or not {word[0]})" if is_true(word[0]) else word[0]

    return re.sub(r"[^\s()]+", replaced, expression)


def _put_in(item: pytest.Item, spec: CellSpec) -> None:
    path, line, heading = item.location
    item.location = path, line, with_cell(heading, spec.id)
    rename(item, with_cell(item.nodeid, spec.id))
    # Its marker comes later, since -k would match the marker's name.
    item.stash[SPEC] = spec
    if item.get_closest_marker("cuda_matrix") and not is_admitted(item, spec):
        item.add_marker(pytest.mark.skip(reason="its cuda_matrix marker leaves the cell out"))
