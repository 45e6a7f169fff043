"""The variables that put a process inside a cell, and the server that its stand-ins talk to."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from .._gpu.devices import visible_only
from .._os.native import NotBuilt
from .._os.tempdirs import scratch_folder
from .._os.user_dirs import cache_home
from .._toolkit.home import Plan, with_additions
from .._toolkit.toolkit import Toolkit, find_tool, runtime_dirs
from . import libraries, tool_main
from .compiles import Compiles
from .device import Device
from .escapes import Watcher
from .frameworks import Frameworks, cache_variables
from .kept import Kept
from .loads import Loads
from .server import serving
from .target import Target
from .tools import Tools
from .trace import Trace
from .wire import Answer, Question

_STUBS = "lib64/stubs"
# The libraries that come with the driver, by their headers.
_OF_THE_DRIVER = {"cuda.h": "libcuda.so", "nvml.h": "libnvidia-ml.so"}


@dataclass
class Environment:
    env: dict[str, str]
    trace: Trace = field(default_factory=Trace)
    # Why there is no stand-in driver, if there is none.
    not_built: str = ""
    # Wraps the time for which the process of this id runs.
    watching: Callable[[int], contextlib.AbstractContextManager[object]] = contextlib.nullcontext
    # It is told each verb before that is answered.
    before: Callable[[str], None] = lambda verb: None


@contextlib.contextmanager
def environment(
    target: Target,
    driver: Path | None,
    extra: Mapping[str, str],
    *,
    stands_in: bool = True,
    tools: Tools | None = None,
    root: Path | None = None,
) -> Iterator[Environment]:
    """`driver` is the real one. Without `stands_in` there is only the toolkit and the GPU.

    `tools` is for a build, and hears of every compiler that runs. `root` is a scratch folder
    for it, where that had to be known ahead.
    """
    toolkit = target.toolkit
    if not stands_in:
        yield Environment(_variables(toolkit, target, extra))
        return
    with contextlib.nullcontext(root) if root else scratch_folder() as root:
        fitted, folder = toolkit and with_stand_ins(toolkit), root / "lib64"
        kept = Kept()
        caches = cache_variables(kept.folder / _cell_name(target))
        made = Environment(_variables(fitted, target, {**caches, **extra}))
        folder.mkdir(exist_ok=True)
        # CuPy takes the folder above NVRTC's for the toolkit.
        for name in ("bin", "include", "lib") if fitted and _is_here(fitted) else ():
            (root / name).symlink_to(Path(made.env["CUDA_HOME"], name))
        try:
            _link_libraries(folder, made, driver, toolkit)
            if tools:
                tools.stand_in = made.env.get("CUDACXX", "")
                _preload(made.env, folder, libraries.builds_library())
            if driver and target.stood_in_for:
                _preload(made.env, folder, libraries.frameworks_library())
        except NotBuilt as error:
            made.not_built = str(error)
        _enter(made.env, folder, toolkit)
        loads = Loads(target, kept, made.trace)
        parties = (
            loads,
            Device(target, made.trace, loads),
            Compiles(target, root, kept, made.trace),
            Frameworks(target, folder, kept, made.trace),
            tools,
        )
        with serving(folder, _answerer(made, parties)):
            yield made


def _cell_name(target: Target) -> str:
    gpu = target.product.name if target.product else target.arch
    present, toolkit = target.present, target.toolkit
    return f"{toolkit and toolkit.version}-{gpu}-on-{present and present.arch}".lower()


def _is_here(toolkit: Toolkit) -> bool:
    """A bundle's toolkit is on another machine."""
    return any(part and part.exists() for part in (toolkit.nvcc, toolkit.nvrtc))


def _variables(toolkit: Toolkit | None, target: Target, extra: Mapping[str, str]) -> dict[str, str]:
    env = toolkit.env if toolkit and _is_here(toolkit) else dict(os.environ)
    if target.present:
        env["CUDA_VISIBLE_DEVICES"] = visible_only(target.present)["CUDA_VISIBLE_DEVICES"]
    env |= extra
    if toolkit and "LD_LIBRARY_PATH" in extra:
        put_first(env, "LD_LIBRARY_PATH", *runtime_dirs(toolkit))
    return env


def put_first(env: dict[str, str], variable: str, *entries: object) -> None:
    env[variable] = os.pathsep.join(filter(None, [*map(str, entries), env.get(variable, "")]))


def with_stand_ins(toolkit: Toolkit) -> Toolkit:
    """The toolkit as a process in a cell sees it."""
    return _with_stand_ins(toolkit, cache_home())


@lru_cache(maxsize=32)
def _with_stand_ins(toolkit: Toolkit, cache: Path) -> Toolkit:
    home, added = toolkit.home or toolkit.root, Plan()
    nvcc = toolkit.nvcc and (home / "bin" / "nvcc" if toolkit.home else toolkit.nvcc)
    for name, real in (("nvcc", nvcc), ("ptxas", find_tool(toolkit, "ptxas"))):
        if real and real.exists():
            command = shlex.join([sys.executable, "-I", "-S", tool_main.__file__, str(real)])
            added[f"bin/{name}"] = os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n')
    for name, library in _OF_THE_DRIVER.items() if added else ():
        header, stub = home / "include" / name, f"{_STUBS}/{library}"
        if header.exists() and not (home / stub).exists():
            with contextlib.suppress(NotBuilt):
                added[stub] = libraries.driver_stub(header, f"{library}.1")
    return with_additions(toolkit, added) if added else toolkit


def _link_libraries(
    folder: Path, made: Environment, driver: Path | None, toolkit: Toolkit | None
) -> None:
    library = libraries.driver_library(driver)
    # Numba asks for the name without a version.
    for name in (libraries.DRIVER_SONAME, "libcuda.so"):
        (folder / name).symlink_to(library)
    if toolkit and toolkit.nvrtc and toolkit.nvrtc.exists():
        major = toolkit.version.major
        soname = f"libnvrtc.so.{major if major > 11 else 11.2}"
        shutil.copy(libraries.nvrtc_library(toolkit.nvrtc, soname), folder / soname)
        (folder / "libnvrtc.so").symlink_to(soname)
    if driver:
        made.watching = Watcher(driver, library, made.trace.escapes.append).watching


def _preload(env: dict[str, str], folder: Path, library: Path) -> None:
    """It finds the socket beside the path by which it was loaded."""
    (folder / library.name).unlink(missing_ok=True)
    (folder / library.name).symlink_to(library)
    put_first(env, "LD_PRELOAD", folder / library.name)
    # AddressSanitizer refuses to start unless it is the first library.
    put_first(env, "ASAN_OPTIONS", "verify_asan_link_order=0")


def _enter(env: dict[str, str], folder: Path, toolkit: Toolkit | None) -> None:
    env[tool_main.VARIABLE] = str(folder)
    put_first(env, "LD_LIBRARY_PATH", folder)
    if toolkit and find_tool(toolkit, "ptxas") and "CUDA_HOME" in env:
        ptxas = os.path.join(env["CUDA_HOME"], "bin", "ptxas")
        env |= dict.fromkeys(("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH"), ptxas)
    if toolkit and toolkit.nvcc and "CUDACXX" in env:
        env["NVCC"] = env["CUDACXX"]
        # So that -lcuda links as it does on a machine with a driver.
        put_first(env, "LIBRARY_PATH", Path(env["CUDA_HOME"], _STUBS))


def _answerer(made: Environment, parties: Sequence[object]) -> Callable[[Question], Answer]:
    def answer(question: Question) -> Answer:
        try:
            made.before(question.verb)
            party = next(party for party in parties if hasattr(party, question.verb))
            found: Answer = getattr(party, question.verb)(question)
        except Exception as error:
            said = f"it failed at {question.verb}: {type(error).__name__}: {error}"
            made.trace.escapes.append(said)
            return Answer()
        return found

    return answer
