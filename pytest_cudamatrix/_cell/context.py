"""One test's use of its cell: its record so far, and its hold on a GPU."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import NoReturn

from .._base.diagnosis import Diagnosis
from .._base.errors import CudaMatrixError, NotRun
from .._build.request import Request
from .._cuda.arch_list import ArchList
from .._cuda.flags import Flag
from .._cuda.gpu import Gpu
from .._gpu.session import GpuSession
from .._matrix.cell_spec import CellSpec
from .._standin.target import Target
from .._verdict.accepting import split_accepted
from .build_args import BuildArgs, request_for
from .record import CellRecord
from .runtime import Runtime

# Modules and buffers are numbered across tests, so that a stale one can't pass for a new one.
numbers = itertools.count(1)


class CellContext:
    def __init__(
        self, runtime: Runtime, spec: CellSpec, test: str = "", *, exclusive: bool = False
    ) -> None:
        self.runtime, self.spec, self.test, self._exclusive = runtime, spec, test, exclusive
        self.record = CellRecord()
        # That of a CuPy kernel, which takes the place of the cell's.
        self.compiler = ""
        # Flags that a fuzz campaign adds to every build.
        self.generated: tuple[Flag, ...] = ()
        # Hypothesis draws the arguments of its builds.
        self.drawing = False
        self.accepted: dict[Request, tuple[str, ...]] = {}
        self._gpu: Gpu | None = None
        self._session: GpuSession | None = None

    @property
    def archs(self) -> ArchList:
        assert self.spec.archs is not None
        return self.spec.archs

    def request(self, args: BuildArgs) -> Request:
        runtime = self.runtime
        return request_for(args, self.spec, runtime.root, self.generated, runtime.line_info)

    def accepted_for(self, request: Request) -> tuple[str, ...]:
        """The codes that the user has accepted for this build alone."""
        by_file = (code for file in request.sources for code in self.runtime.accepted.get(file, ()))
        return (*self.accepted.get(request, ()), *by_file)

    def unaccepted(self, found: Sequence[Diagnosis], request: Request) -> list[Diagnosis]:
        """Of those about a build, the ones that are not accepted. The rest become notes."""
        codes = (*self.runtime.rules.accept, *self.accepted_for(request)) if found else ()
        left, notes = split_accepted(found, codes)
        self.record.notes += notes
        return left

    def gpu(self, archs: ArchList) -> Gpu:
        """The test keeps to one GPU, where its buffers are."""
        try:
            self._gpu = self._gpu or self.runtime.gpus.choose(archs)
        except NotRun as stop:
            self.stop(str(stop))
        return self._gpu

    @property
    def stands_in(self) -> bool:
        """A whole list tests the artifact, on the GPU as it is."""
        return self.runtime.stand_in and self.spec.stand_in and not self.spec.whole_list

    def target(self, archs: ArchList | None = None) -> Target:
        """The cell's GPU, and the one here that would run code for `archs`."""
        present = self.gpu(archs or self.archs) if self.runtime.gpus.driver.gpus else None
        spec = self.spec
        return Target(
            self.archs[0],
            spec.product,
            present,
            spec.toolkit,
            cell_flags=spec.flags,
            variables=spec.variables,
            flagged_sources=spec.flagged_sources,
            clang=spec.clang,
        )

    @property
    def session(self) -> GpuSession:
        return self.hold_gpu()

    def hold_gpu(self) -> GpuSession:
        assert self._gpu is not None
        if self._session is None:
            runtime = self.runtime
            runtime.gpus.use_variables(self.spec.variables)
            self._session = GpuSession(
                runtime.gpus, self._gpu, exclusive=self._exclusive, sanitizer=runtime.sanitizer
            )
        return self._session

    def stop(self, reason: str) -> NoReturn:
        self.record.not_run.append(reason)
        raise NotRun(reason)

    def attach_cell(self, error: CudaMatrixError) -> CudaMatrixError:
        """The error with the cell that it happened in."""
        error.cell = f"{self.spec.id} on {self._gpu}" if self._gpu else self.spec.id
        return error

    @contextlib.contextmanager
    def until_released(self, *, only_if_sanitized: bool = False) -> Iterator[None]:
        """Give the GPU back afterwards. What the sanitizer found outranks a failed check."""
        try:
            yield
        finally:
            if self._session and (self.runtime.sanitizer or not only_if_sanitized):
                session, self._session = self._session, None
                try:
                    session.end()
                except CudaMatrixError as error:
                    raise self.attach_cell(error) from None
