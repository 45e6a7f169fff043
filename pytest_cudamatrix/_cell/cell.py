"""One cell of the matrix, as a test sees it."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._base.errors import CudaMatrixError, InputError, Unsupported
from .._build.request import Kind
from .._cuda.arch_list import ArchList
from .._cuda.gpu import Gpu
from .._cuda.limits import Limits, limits_of
from .._gpu.arguments import DeviceBuffer, check_array
from .build import Build
from .build_args import Paths, build_args
from .building import build_in
from .calling import call_in, checked_argv, seconds_of
from .context import CellContext, numbers
from .cupy_kernel import as_cupy_would, code_of, is_cupy_kernel, with_backend

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Cell:
    """A `toolkit`, a `compiler` ("nvcc", "nvrtc" or a clang) and the `archs` to build for.

    It lasts for one test. All that is built and run through it goes into that test's record, from
    which its status comes. Its buffers and modules leave the GPU when the test ends.
    """

    def __init__(self, context: CellContext, folder: Path) -> None:
        spec = context.spec
        assert spec.toolkit is not None and spec.compiler is not None and spec.archs is not None
        self.toolkit, self.compiler, self.archs = spec.toolkit, spec.compiler, spec.archs
        # Its values on the axes of --cuda-axis, by their names.
        self.axes: Mapping[str, str] = dict(spec.axes)
        self._context, self._folder = context, folder

    def __repr__(self) -> str:
        return f"<Cell {self._context.spec.id}>"

    @property
    def gpu(self) -> Gpu | None:
        """The GPU on which this cell's kernels would run, if there is one."""
        return self._context.gpu(self.archs) if self._context.runtime.gpus.driver.gpus else None

    @property
    def limits(self) -> Limits:
        """Those of the cell's GPU. With no stand-in, those of the present one, if there is one."""
        target = self._context.target()
        as_it_is = target.present if not self._context.stands_in else None
        limits = limits_of(as_it_is.arch) if as_it_is else target.limits
        if limits is None:
            raise Unsupported(f"the limits of {as_it_is or target} are not known to this release")
        return limits

    def call(
        self,
        argv: Sequence[str | os.PathLike[str]],
        *,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        check: bool = True,
    ) -> subprocess.CompletedProcess[str]:
        """Run any command with the cell's toolkit, and on the cell's GPU.

        It starts in the folder of the test's file, and `env` adds to its variables. With `check`,
        a refused launch or another exit status than 0 is a diagnosed error.
        """
        context = self._context
        try:
            return call_in(
                context,
                checked_argv(argv),
                context.target(),
                cwd=self._folder / (cwd or "."),
                env=env,
                timeout=seconds_of(timeout, context.runtime.call_timeout),
                check=check,
            )
        except CudaMatrixError as error:
            raise context.attach_cell(error) from None

    def build(
        self,
        source: Paths | Any = None,
        *,
        code: str | None = None,
        flags: Iterable[str] = (),
        defines: Mapping[str, object] | None = None,
        includes: Paths = (),
        kind: Kind = "module",
        kernels: Iterable[str] = (),
        archs: ArchList | str | None = None,
        lto: bool = False,
        accept: str | Iterable[str] = (),
        signature: Mapping[str, str] | None = None,
        constants: Mapping[str, object] | None = None,
        options: Mapping[str, object] | None = None,
    ) -> Build:
        """Compile for this cell, and check that the result holds just the cell's images.

        Paths are relative to the test's file. A CuPy `RawKernel` or `RawModule` is compiled as CuPy
        would, by its own backend. `archs` replaces the cell's SM list. `accept` names warnings that
        are known, and so no failure under `--cuda-strict`.

        A `@triton.jit` function takes the types of its arguments as `signature`, the values of its
        `constants`, and `options` such as `num_warps`.
        """
        context = self._context
        of_triton = [{} if each is None else each for each in (signature, constants, options)]
        if _is_triton_kernel(source):
            if code or flags or defines or includes or kernels or archs or lto or kind != "module":
                raise InputError("a Triton kernel takes only signature=, constants= and options=")
            return self._build_triton(source, *of_triton)
        if any(of_triton):
            raise InputError("signature=, constants= and options= are for a @triton.jit function")
        kernel: Any = source if is_cupy_kernel(source) else None
        if kernel is not None:
            source, code = None, code_of(kernel)
        args = build_args(
            self._folder,
            source,
            code=code,
            flags=flags,
            defines=defines,
            includes=includes,
            kind=kind,
            kernels=kernels,
            archs=archs,
            lto=lto,
            accept=accept,
        )
        if kernel is not None:
            args = as_cupy_would(kernel, args, self.toolkit)
            spec, context.compiler = context.spec, kernel.backend
            context.spec = with_backend(kernel, spec)
            try:
                return Build(context, *build_in(context, args))
            finally:
                context.spec = spec
        return Build(context, *build_in(context, args))

    def _build_triton(self, *described: Any) -> Build:
        from .triton_kernel import TritonKernel

        context, kernel = self._context, TritonKernel(*described)
        context.compiler = "triton"
        try:
            artifact = kernel.build(context.spec)
        except CudaMatrixError as error:
            raise context.attach_cell(error) from None
        context.record.add_build(artifact)
        request = context.request(build_args(self._folder, code=kernel.function.src))
        return Build(context, replace(request, compiler="triton"), artifact)

    def to_device(self, array: NDArray[Any]) -> DeviceBuffer:
        """A copy of an array that stays on the GPU across launches, to pass in its place."""
        import numpy as np

        array = np.asarray(array)
        try:
            check_array("the array", array)
        except CudaMatrixError as error:
            raise self._context.attach_cell(error) from None
        return DeviceBuffer(next(numbers), array, self._fetch)

    def _fetch(self, buffer: DeviceBuffer) -> bytes:
        self._context.gpu(self.archs)
        return self._context.session.fetch(buffer)


def _is_triton_kernel(value: object) -> bool:
    triton = sys.modules.get("triton")
    return triton is not None and isinstance(value, triton.runtime.KernelInterface)
