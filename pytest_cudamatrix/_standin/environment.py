"""The variables that put a process inside a cell, and the server that its stand-ins talk to."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from .._build.cache.store import digest
from .._build.request import VARIABLES
from .._gpu.devices import visible_only
from .._os import workspaces
from .._os.native import NotBuilt
from .._os.process import variables_now
from .._os.tempdirs import scratch_folder
from .._os.user_dirs import cache_home
from .._toolkit.home import Plan, with_additions
from .._toolkit.toolkit import Toolkit, find_tool, runtime_dirs
from .._verdict.observation import Observation
from . import libraries
from .compiles import Compiles
from .cubin_cache import CubinCache
from .cupy_cache import CupyCache
from .device import Device
from .escapes import Watcher
from .frameworks import Frameworks, cache_variables
from .loads import Loads
from .preload import Events, write_settings
from .server import Answer, Question, serving
from .target import Target
from .tool_call import ProjectBuild
from .tool_main import VARIABLE

_STUBS = "lib64/stubs"
# The libraries that come with the driver, by their headers.
_OF_THE_DRIVER = {"cuda.h": "libcuda.so", "nvml.h": "libnvidia-ml.so"}
# Outside a cell it is the real tool, since build systems keep its path.
_TOOL_SCRIPT = f"""#!/bin/sh
[ -x "${VARIABLE}/tool" ] && exec "${VARIABLE}/tool" {{0}} "$@"
exec {{0}} "$@"
"""


@dataclass
class Environment:
    env: dict[str, str]
    seen: Observation = field(default_factory=Observation)
    # Why there are no stand-ins, if they were wanted.
    not_built: str = ""
    # The words before a command that is to run here.
    launcher: list[str] = field(default_factory=list)
    # Wraps the time for which the process of this id runs.
    watching: Callable[[int], contextlib.AbstractContextManager[object]] = contextlib.nullcontext
    # These add to `seen` what has been written to a file meanwhile.
    collectors: list[Callable[[], None]] = field(default_factory=list)
    # It is called when a process first shows itself.
    on_arrival: Callable[[], None] = lambda: None

    def take(self) -> Observation:
        """All that was seen since the last time."""
        for collect in self.collectors:
            collect()
        taken = self.seen.take()
        taken.wanted_to_run, self.seen.wanted_to_run = self.seen.wanted_to_run, False
        taken.not_run += [f"the stand-in can't be built: {self.not_built}"] * bool(self.not_built)
        return taken


def plain_environment(target: Target, extra: Mapping[str, str]) -> Environment:
    """Only the toolkit and the GPU, with no stand-in."""
    env = _variables(target.toolkit, target, extra)
    if target.cell_flags:
        env["NVCC_APPEND_FLAGS"] = " ".join([env.get("NVCC_APPEND_FLAGS", ""), *target.cell_flags])
    return Environment(env)


@contextlib.contextmanager
def environment(
    target: Target, driver: Path | None, extra: Mapping[str, str], build: ProjectBuild | None = None
) -> Iterator[Environment]:
    """`driver` is the real one."""
    toolkit, cubins = target.toolkit, CubinCache()
    with _folder_for(build) as root:
        fitted, folder = toolkit and with_stand_ins(toolkit), root / "lib64"
        # A build's are as fresh as its folder. With no GPU only a compile proves anything.
        caches = build.root if build else root if target.why_absent else cubins.folder
        variables = cache_variables(caches / _cell_name(target))
        headers = [*fitted.include_dirs, (fitted.home or fitted.root) / "include"] if fitted else []
        cupy = CupyCache(Path(variables["CUPY_CACHE_DIR"]), headers)
        variables |= extra
        if target.arch.major < 8:  # Or NVIDIA's libraries would use it, on a GPU that has it.
            variables["NVIDIA_TF32_OVERRIDE"] = "0"
        made = Environment(_variables(fitted, target, variables))
        folder.mkdir()
        # CuPy takes the folder above NVRTC's for the toolkit.
        for name in ("bin", "include", "lib") if fitted and _is_here(fitted) else ():
            (root / name).symlink_to(Path(made.env["CUDA_HOME"], name))
        try:
            preloads = _link_libraries(folder, made, driver, target)
        except NotBuilt as error:
            made.not_built, preloads = str(error), []
        _enter(made, folder, target, preloads, build)
        events = Events(folder, made.seen, cupy.nvrtc_read)
        made.collectors.append(events.collect)
        loads = Loads(target, cubins, made.seen, events.deny)
        compiles = Compiles(target, cubins, made.seen, build, events, cupy)
        made.collectors.append(compiles.collect)
        parties = (
            loads,
            Device(target, made.seen, loads, events.deny),
            compiles,
            Frameworks(target, folder, cubins, made.seen, made.take),
        )
        with serving(folder, _answerer(made, parties)):
            yield made


@contextlib.contextmanager
def _folder_for(build: ProjectBuild | None) -> Iterator[Path]:
    """That of a build has the same path in every run, since compilers are told of it."""
    if build is None:
        with scratch_folder() as folder:
            yield folder
        return
    workspaces.remove(folder := build.root / "cell")
    folder.mkdir()
    yield folder


def _cell_name(target: Target) -> str:
    gpu = target.product.label if target.product else target.arch
    present, toolkit = target.present, target.toolkit
    here = present and f"{present.arch}{present.held_to}"
    name = f"{toolkit and toolkit.version}-{gpu}-on-{here}".lower().replace(":", "_")
    # The frameworks' caches know nothing of these.
    added = (*target.cell_flags, *(pair for pair in target.variables if pair[0] in VARIABLES))
    return f"{name}-{digest(ascii(added).encode())[:12]}" if added else name


def _is_here(toolkit: Toolkit) -> bool:
    """A bundle's toolkit is on another machine."""
    return any(part and part.exists() for part in (toolkit.nvcc, toolkit.nvrtc))


def _variables(toolkit: Toolkit | None, target: Target, extra: Mapping[str, str]) -> dict[str, str]:
    env = toolkit.env if toolkit and _is_here(toolkit) else variables_now()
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
            added[f"bin/{name}"] = os.fsencode(_TOOL_SCRIPT.format(shlex.quote(str(real))))
    for name, library in _OF_THE_DRIVER.items() if added else ():
        header, stub = home / "include" / name, f"{_STUBS}/{library}"
        if header.exists() and not (home / stub).exists():
            with contextlib.suppress(NotBuilt):
                added[stub] = libraries.driver_stub(header, f"{library}.1")
    return with_additions(toolkit, added) if added else toolkit


def _link_libraries(
    folder: Path, made: Environment, driver: Path | None, target: Target
) -> list[Path]:
    """Returns those to preload. Each finds the cell beside the path by which it was loaded."""
    library, toolkit = libraries.driver_library(driver), target.toolkit
    # Numba asks for the name without a version.
    for name in (libraries.DRIVER_SONAME, "libcuda.so"):
        (folder / name).symlink_to(library)
    if toolkit and toolkit.nvrtc and toolkit.nvrtc.exists():
        major = toolkit.version.major
        soname = f"libnvrtc.so.{major if major > 11 else 11.2}"
        shutil.copy(libraries.nvrtc_library(toolkit.nvrtc, soname), folder / soname)
        (folder / "libnvrtc.so").symlink_to(soname)
    if driver:

        def escaped(how: str) -> None:
            made.on_arrival()
            made.seen.escapes.append(how)

        made.watching = Watcher(driver, library, escaped).watching
    # A copy, so that a cell within a cell has both loaded.
    preloads = [Path(shutil.copy(libraries.process_library(), folder / "process.so"))]
    if driver and target.stood_in_for:
        preloads.append(folder / "frameworks.so")
        preloads[-1].symlink_to(libraries.frameworks_library())
        if (nvml := driver.with_name(libraries.NVML_SONAME)).exists():
            (folder / nvml.name).symlink_to(libraries.nvml_library(nvml))
    return preloads


def _enter(
    made: Environment,
    folder: Path,
    target: Target,
    preloads: Sequence[Path],
    build: ProjectBuild | None,
) -> None:
    toolkit, clang = target.toolkit, target.clang
    env, paths = made.env, [folder, *(runtime_dirs(toolkit) if toolkit else ())]
    env[VARIABLE] = str(folder)
    put_first(env, "LD_LIBRARY_PATH", folder)
    if preloads:
        put_first(env, "LD_PRELOAD", *preloads)
        # AddressSanitizer refuses to start unless it is the first library.
        put_first(env, "ASAN_OPTIONS", "verify_asan_link_order=0")
    if build:
        write_settings(folder, paths, preloads, build.protected, [cache_home(), build.root])
        made.launcher = [str(folder / "confine"), "--step"]
        if any(map(Path(tempfile.gettempdir()).resolve().is_relative_to, build.protected)):
            env["TMPDIR"] = str(folder.parent)
    else:
        write_settings(folder, paths, preloads)
    if toolkit and find_tool(toolkit, "ptxas") and "CUDA_HOME" in env:
        ptxas = os.path.join(env["CUDA_HOME"], "bin", "ptxas")
        env |= dict.fromkeys(("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH"), ptxas)
    if toolkit and toolkit.nvcc and "CUDACXX" in env:
        env["NVCC"] = env["CUDACXX"]
        # So that -lcuda links as it does on a machine with a driver.
        put_first(env, "LIBRARY_PATH", Path(env["CUDA_HOME"], _STUBS))
    if clang:
        env["CUDACXX"] = str(clang.path)


def _answerer(made: Environment, parties: Sequence[object]) -> Callable[[Question], Answer]:
    def answer(question: Question) -> Answer:
        try:
            if question.verb in ("hello", "plan", "nvrtc"):
                made.on_arrival()
            party = next(party for party in parties if hasattr(party, question.verb))
            found: Answer = getattr(party, question.verb)(question)
        except ConnectionError:
            raise
        except Exception as error:
            said = f"it failed at {question.verb}: {type(error).__name__}: {error}"
            made.seen.escapes.append(said)
            return Answer()
        return found

    return answer
