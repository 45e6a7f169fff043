"""Makes CuPy, Numba and cuda.core compile with the toolkit in CUDA_HOME.

They find it through cuda-pathfinder, for which installed wheels beat every variable. Any Python
may run this file, so it uses the standard library alone.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

_COMPILER_PARTS = {"nvrtc": "lib64", "nvJitLink": "lib64", "nvvm": "nvvm/lib64"}
_LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"
_HEADERS = {"cudart": "cuda_runtime.h", "nvcc": "crt", "cccl": "cuda/std", "nvrtc": "nvrtc.h"}


def _load_first(libname: str, home: str) -> None:
    """A library that is loaded already comes before all others. A cell may have a stand-in."""
    import ctypes
    import glob

    own = os.path.join(home, _COMPILER_PARTS[libname])
    folders = [glob.escape(f) for f in (os.environ.get("_CUDAMATRIX_CELL"), own) if f]
    for name in (f"lib{libname}-builtins.so.*", f"lib{libname}.so.*"):
        found = [p for f in folders for p in sorted(glob.glob(os.path.join(f, name)))]
        for library in found[:1]:
            ctypes.CDLL(library)


def _prefer(pathfinder: Any, home: str) -> None:
    load = pathfinder.load_nvidia_dynamic_lib

    def load_ours(libname: str) -> Any:
        if libname in _COMPILER_PARTS:
            _load_first(libname, home)
        return load(libname)

    def headers(name: str) -> list[tuple[str, str]]:
        trees = [os.path.join(home, tree) for tree in ("include/cccl", "include")]
        return [(tree, os.path.join(tree, _HEADERS[name])) for tree in trees if name in _HEADERS]

    def prefer(function: str, places: Callable[[str], list[tuple[str, str]]]) -> None:
        """`places` gives each path with a file that shows it to be there."""
        find = getattr(pathfinder, function)

        def find_ours(name: str) -> Any:
            path = next((path for path, sign in places(name) if os.path.exists(sign)), None)
            if path and function.startswith("locate_"):
                file = os.path.basename(path)
                return SimpleNamespace(
                    name=name, abs_path=path, filename=file, found_via="CUDA_HOME"
                )
            return path or find(name)

        setattr(pathfinder, function, find_ours)

    pathfinder.load_nvidia_dynamic_lib = load_ours
    for thing, places in (
        ("nvidia_header_directory", headers),
        ("nvidia_binary_utility", lambda name: [(os.path.join(home, "bin", name),) * 2]),
        ("bitcode_lib", lambda name: [(os.path.join(home, _LIBDEVICE),) * 2] * (name == "device")),
    ):
        for function in filter(vars(pathfinder).get, (f"find_{thing}", f"locate_{thing}")):
            prefer(function, places)


def _prefer_in_numba(cuda_paths: Any, home: str) -> None:
    """It searches for libdevice by itself."""
    if os.path.exists(libdevice := os.path.join(home, _LIBDEVICE)):
        cuda_paths._get_libdevice_path_decision = lambda: ("CUDA_HOME", libdevice)


class _AfterImport:
    def __init__(self, module: str, change: Callable[[Any, str], None]) -> None:
        self._module, self._change = module, change

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self._module or not os.environ.get("CUDA_HOME"):
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        if spec:
            execute = spec.loader.exec_module

            def execute_and_prefer(module: ModuleType) -> None:
                execute(module)
                self._change(module, os.environ["CUDA_HOME"])

            spec.loader.exec_module = execute_and_prefer
        return spec


class _BeforeTorch:
    """PyTorch brings an NVRTC of its own, which CuPy would then find loaded."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name == "torch" and os.environ.get("CUDA_HOME"):
            _load_first("nvrtc", os.environ["CUDA_HOME"])


def _run_the_one_that_this_hides() -> None:
    rest = [p for p in sys.path if not p.endswith(os.path.join("_toolkit", "startup"))]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", rest)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    sys.meta_path[:0] = [
        _AfterImport("cuda.pathfinder", _prefer),
        _AfterImport("numba.cuda.cuda_paths", _prefer_in_numba),
        _BeforeTorch(),
    ]
    _run_the_one_that_this_hides()
