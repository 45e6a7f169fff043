"""A CuPy `RawKernel` or `RawModule` as the arguments of a build."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._base.errors import InputError, Unsupported
from .._matrix.cell_spec import CellSpec
from .._toolkit.host_compiler import default_host
from .._toolkit.toolkit import Toolkit
from .build_args import BuildArgs

_COMPLEX_HEADER = "cuComplex.h"


def is_cupy_kernel(value: object) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(value, cupy.RawKernel | cupy.RawModule)


def as_cupy_would(kernel: Any, args: BuildArgs, toolkit: Toolkit) -> BuildArgs:
    """`args` has the kernel's code, and whatever the test adds."""
    cupy, backend = sys.modules["cupy"], kernel.backend
    if getattr(toolkit, backend) is None:
        raise Unsupported(f"the kernel's backend is {backend}, which {toolkit} here lacks")
    headers = Path(cupy.__file__ or "").with_name("_core") / "include"
    own = [headers / "cupy" / "_cccl" / name for name in ("cub", "thrust", "libcudacxx")]
    flags = [*kernel.options, *args.flags, "-ftz=true"]
    if not any(flag.lstrip("-").startswith("std") for flag in flags):
        flags.append("--std=c++11" if cupy.__version__.startswith("13.") else "--std=c++17")
    if backend == "nvrtc":
        flags.append("--device-as-default-execution-space")
    named = getattr(kernel, "name_expressions", None) or ()
    return replace(
        args,
        flags=tuple(flags),
        includes=(*own, *args.includes, headers),
        kernels=(*named, *args.kernels),
    )


def with_backend(kernel: Any, spec: CellSpec) -> CellSpec:
    """The cell with the compiler that CuPy would use, which its report then names."""
    assert spec.toolkit is not None
    own = None if spec.clang else spec.host
    host = (own or default_host(spec.toolkit)[0]) if kernel.backend == "nvcc" else None
    return replace(spec, compiler=kernel.backend, host=host)


def code_of(kernel: Any) -> str:
    if kernel.code is None:
        raise InputError(f"{kernel.file_path} is compiled already; `cudamatrix inspect` reads it")
    state = kernel.__getstate__() if hasattr(kernel, "name") else {}
    if isinstance(state, dict) and state.get("translate_cucomplex"):
        return str(kernel.code).replace(_COMPLEX_HEADER, "cupy/cuComplex_bridge.h")
    return str(kernel.code)
