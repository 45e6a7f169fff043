"""Giving each test its cells."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import pytest

from .._matrix.cell_spec import CellSpec
from .._matrix.matrix import Matrix, Narrowing
from .internals import is_our_fixture
from .marks import cell_mark, narrowing_of, spec_of
from .run_config import RunConfig

_MISUSE = "cudamatrix-MisusePlugin"
_VALUES = {
    "cuda_cell": lambda spec: spec,
    "cuda_toolkit": lambda spec: spec.toolkit,
    "cuda_archs": lambda spec: spec.archs,
    "cuda_arch": lambda spec: spec.archs and spec.archs[0],
}


def parametrize(
    metafunc: pytest.Metafunc, used: frozenset[str], activate: Callable[[pytest.Config], RunConfig]
) -> None:
    names = tuple(sorted(name for name in used if is_our_fixture(metafunc, name)))
    if not names:
        return
    try:
        run, narrowing = activate(metafunc.config), narrowing_of(metafunc.definition)
        if run.config_error:
            raise pytest.UsageError(run.config_error)
        parameters = _parameters(run.matrix, names, narrowing)
    except pytest.UsageError as error:
        # Raised here, it would be shown as a collection error, with a traceback.
        if not metafunc.config.pluginmanager.has_plugin(_MISUSE):
            metafunc.config.pluginmanager.register(MisusePlugin(), _MISUSE)
        spec = CellSpec(broken=str(error))
        parameters = [_parameter(spec, [cell_mark(spec)], names)]
    metafunc.parametrize(names, parameters, indirect=True)


def cells_of(
    matrix: Matrix, fixtures: Iterable[str], narrowing: Narrowing
) -> list[tuple[CellSpec, list[pytest.MarkDecorator]]]:
    """A test's cells with their markers. If it is narrowed to nothing, it gets one skip."""
    if specs := matrix.specs(frozenset(fixtures), narrowing):
        return [(spec, [cell_mark(spec)]) for spec in specs]
    wanted = [
        *(f"archs={choice.text}" for choice in narrowing.archs),
        *(f"toolkits={choice.text}" for choice in narrowing.toolkits),
        *([f"compilers={','.join(narrowing.compilers)}"] if narrowing.compilers else []),
    ]
    has = [f"archs {','.join(matrix.archs)}", f"toolkits {','.join(r.name for r in matrix.rows)}"]
    has += [f"compilers {','.join(matrix.compilers)}"] if matrix.compilers else []
    has += ["after --cuda-only and --cuda-exclude"] * bool(matrix.selections)
    reason = f"cuda_matrix({', '.join(wanted)}) leaves no cell of {'; '.join(has)}"
    return [(CellSpec(), [cell_mark(CellSpec()), pytest.mark.skip(reason=reason)])]


@lru_cache(maxsize=256)
def _parameters(matrix: Matrix, names: tuple[str, ...], narrowing: Narrowing) -> list[Any]:
    return [_parameter(*cell, names) for cell in cells_of(matrix, names, narrowing)]


def _parameter(spec: CellSpec, marks: list[pytest.MarkDecorator], names: tuple[str, ...]) -> Any:
    return pytest.param(*(_VALUES[name](spec) for name in names), id=spec.id, marks=marks)


class MisusePlugin:
    """Usage errors that come to light only while tests are collected."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        specs = filter(None, map(spec_of, session.items))
        messages = "\n".join(dict.fromkeys(spec.broken for spec in specs if spec.broken))
        if not messages:
            return
        if not hasattr(session.config, "workeroutput"):
            raise pytest.UsageError(messages)
        # A worker can't raise it: xdist would take that for a crash.
        session.config.workeroutput["cudamatrix_misuse"] = messages

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if (spec := spec_of(item)) and spec.broken:
            pytest.fail(spec.broken, pytrace=False)
