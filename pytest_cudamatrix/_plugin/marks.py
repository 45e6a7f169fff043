"""Our markers: the one that narrows the matrix, and the one that carries a test's cell."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Iterable

import pytest

from .._base.errors import InputError
from .._base.text import items
from .._cuda.compiler_names import parse_compilers
from .._cuda.selectors import arch_choice, toolkit_choice
from .._matrix.cell_spec import CellSpec
from .._matrix.matrix import Narrowing

# The cell of a suite's test.
SPEC = pytest.StashKey[CellSpec]()


def cell_mark(spec: CellSpec) -> pytest.MarkDecorator:
    return pytest.mark.cudamatrix.with_args(spec)


def spec_of(item: pytest.Item) -> CellSpec | None:
    specs = (mark.args[0] for mark in item.own_markers if mark.name == "cudamatrix" and mark.args)
    return next(specs, None) or item.stash.get(SPEC, None)


def narrowing_of(node: pytest.Item) -> Narrowing:
    """Ranges on a module, a class and a test all apply; for the rest, the closest wins."""
    whole = Narrowing()
    for mark in node.iter_markers("cuda_matrix"):
        try:
            _check_keywords(mark)
            one = read_narrowing(**mark.kwargs)
        except InputError as error:
            raise pytest.UsageError(f"{node.nodeid}: cuda_matrix: {error}") from None
        whole = Narrowing(
            whole.archs + one.archs,
            whole.toolkits + one.toolkits,
            whole.compilers or one.compilers,
            whole.per or one.per,
            one.stand_in if whole.stand_in is None else whole.stand_in,
        )
    return whole


def skip_if_parameter_excludes(item: pytest.Item, spec: CellSpec) -> None:
    """A marker on `pytest.param` comes to light only after the cells have been made."""
    marks = getattr(getattr(item, "callspec", None), "marks", ())
    if any(mark.name == "cuda_matrix" for mark in marks) and not is_admitted(item, spec):
        pytest.skip("this parameter's cuda_matrix marker leaves the cell out")


def is_admitted(item: pytest.Item, spec: CellSpec) -> bool:
    narrowing = narrowing_of(item)
    versions = [spec.toolkit.version] if spec.toolkit else []
    return (
        all(choice.admits(arch) for choice in narrowing.archs for arch in spec.archs or ())
        and all(choice.admits(version) for choice in narrowing.toolkits for version in versions)
        and (spec.compiler is None or narrowing.admits_compiler(spec.compiler))
    )


def _check_keywords(mark: pytest.Mark) -> None:
    known = list(inspect.signature(read_narrowing).parameters)
    if mark.args:
        raise InputError(f"its arguments need names, as in archs={mark.args[0]!r}")
    for name in mark.kwargs.keys() - known:
        near = difflib.get_close_matches(name, known, 1)
        hint = f"did you mean {near[0]}?" if near else f"it takes {', '.join(known)}"
        raise InputError(f"there is no argument {name!r}; {hint}")


def read_narrowing(
    *,
    archs: object = None,
    toolkits: object = None,
    compilers: str | Iterable[str] | None = None,
    per: str = "",
    stand_in: bool | None = None,
) -> Narrowing:
    if not isinstance(stand_in, bool | None):
        raise InputError(f"stand_in={stand_in!r} is neither True nor False")
    if per not in ("", "arch", "list"):
        raise InputError(f"per={per!r} is neither 'arch' nor 'list'")
    names = [] if compilers is None else items(str(compilers).lower().strip("{}"))
    try:
        chosen = tuple(names) if compilers is None or names == ["all"] else parse_compilers(names)
    except InputError:
        raise InputError(f"compilers={compilers!r} should name nvcc, nvrtc, clang or all") from None
    return Narrowing(
        () if archs is None else (arch_choice(archs),),
        () if toolkits is None else (toolkit_choice(toolkits),),
        chosen,
        per,
        stand_in,
    )
