"""Fuzzing a source file that has no test: a program must exit with 0, and kernels must load."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from hypothesis import strategies as st

from .._base.errors import CudaMatrixError, Stop
from .._build.compiler import compiler_of
from .._build.request import Kind, Request
from .._cell.build import Build
from .._cell.build_args import BuildArgs
from .._cell.building import build_in
from .._cell.context import CellContext
from .._cell.loading import Loader
from .._cell.runtime import Runtime
from .._cmdline.main_function import has_main
from .._cuda.arch import Arch
from .._matrix.cell_spec import CellSpec
from .examples import DrawContext, Example
from .oracle import Judgement, assess
from .strategies import draw_examples, flag_lists, sm_lists


class FileTrial:
    """One file in one cell."""

    def __init__(
        self, runtime: Runtime, spec: CellSpec, source: Path, flags: Sequence[str]
    ) -> None:
        self.spec = spec
        self._runtime, self._source, self._flags = runtime, source, flags
        self._program = has_main(source)

    def draw(
        self, count: int, seed: int, families: Sequence[str], archs: Sequence[Arch]
    ) -> list[Example]:
        toolkit, compiler = self.spec.toolkit, self.spec.compiler
        assert toolkit is not None and compiler is not None
        kinds: list[Kind | None] = [None, None, None, "ptx"]
        kinds += ["object"] if compiler_of(compiler).compiles_host_code else []
        targets = [arch for arch in archs if arch in toolkit.archs]
        strategy = st.builds(
            Example,
            flag_lists(families, True).map(tuple),
            st.sampled_from(kinds),
            st.none() | sm_lists(targets, 3, True),
        )
        return draw_examples(strategy, DrawContext(toolkit, compiler), count, seed)

    def request(self, example: Example) -> Request:
        return CellContext(self._runtime, self.spec).request(self._args(example))

    def attempt(self, example: Example) -> Judgement:
        context, error = CellContext(self._runtime, self.spec), None
        try:
            with context.until_released():
                request, artifact = build_in(context, self._args(example))
                if request.kind == "executable":
                    Build(context, request, artifact).execute(retarget=True)
                else:
                    loader = Loader(context, request, artifact)
                    loader.module(loader.runnable(True).artifact)
        except (CudaMatrixError, Stop) as raised:
            error = raised
        return assess(context.record, error, self._runtime.supplier, context.archs)

    def _args(self, example: Example) -> BuildArgs:
        return BuildArgs(
            Path.cwd(),
            (self._source,),
            flags=(*example.flags, *self._flags),
            kind=example.kind or ("executable" if self._program else "module"),
            archs=example.archs,
        )
