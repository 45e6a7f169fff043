"""clang as a CUDA compiler: finding one, and asking it what it can do with a toolkit."""

from __future__ import annotations

import contextlib
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from .._base.errors import InputError
from .._cuda.arch import Arch
from .._cuda.compiler_names import clang_version_in
from .._os import process
from .._os.probe_cache import remembered
from .._os.tempdirs import scratch_folder
from .host_compiler import find_host, find_hosts
from .probe.host import HostCompiler
from .probe.nvcc import clean_environment
from .search_paths import fetched_compiler_dirs
from .toolkit import Toolkit, find_tool

_HEADERS = Path(__file__).with_name("clang_headers")
_FIRST_ERROR = re.compile(r"(?:[^\s:]*/)?([^\s:/]*:.*(?:error|fatal).*)")


def toolkit_flags(toolkit: Toolkit) -> list[str]:
    """The options that make clang use this toolkit. A later --cuda-path still counts."""
    return [
        f"--cuda-path={toolkit.home or toolkit.root}",
        f"--ptxas-path={find_tool(toolkit, 'ptxas')}",
        f"-idirafter{_HEADERS}",
        # Whether it can read the toolkit has been tried.
        "-Wno-unknown-cuda-version",
    ]


def clangs_named(name: str) -> list[HostCompiler]:
    """Those that the name may mean: the one that a shell would run, and then the newest."""
    version, found = clang_version_in(name), []
    with contextlib.suppress(InputError):
        driver = re.sub(r"clang(?!\+\+)(?=[^/]*$)", "clang++", name)
        found.append(find_host(driver))
    if os.sep not in name:
        others = find_hosts(fetched_compiler_dirs())
        others = [
            each for each in others if f"{each.version}.".startswith(f"{version}." * bool(version))
        ]
        found += sorted(others, key=lambda each: each.version, reverse=True)
    return [each for each in found if each.family == "clang" and not each.cross]


def clang_for(toolkit: Toolkit, name: str) -> tuple[HostCompiler | None, str]:
    """The first clang of this name that can read the toolkit, with its `archs`. Or why none can."""
    found = clangs_named(name)
    if not found:
        return None, f"compiler-not-found: there is no {name} here; add --cuda-install to fetch it"
    if not find_tool(toolkit, "ptxas"):
        return (
            None,
            f"{toolkit} here has no ptxas; `cudamatrix install {toolkit.version}` brings one",
        )
    refusals = []
    for clang in found:
        said, archs = _abilities(clang, toolkit)
        if not said:
            return replace(clang, archs=tuple(map(Arch, archs))), ""
        refusals.append(f"{clang} can't compile with {toolkit}: {said}")
    return None, f"{refusals[0]}; use a newer clang or an older toolkit"


def _abilities(clang: HostCompiler, toolkit: Toolkit) -> tuple[str, list[str]]:
    """Its first error on an empty file, and the architectures for which it can make a cubin."""

    def error_of(arch: Arch, *flags: str) -> str:
        with scratch_folder() as folder:
            argv = [str(clang.path), *toolkit_flags(toolkit), f"--offload-arch={arch.sm}", *flags]
            argv += ["-c", "-x", "cuda", os.devnull, "-o", "out"]
            done = process.run(argv, timeout=300, cwd=folder, env=clean_environment())
        if done.timed_out:
            raise InputError(f"compiler-not-found: {clang.path} gave no answer in 300 s")
        said = _FIRST_ERROR.search(done.output)
        return (said[1][:200] if said else "it failed") if done.returncode else ""

    def ask() -> tuple[tuple[str, list[str]], list[Path]]:
        with ThreadPoolExecutor(4) as pool:
            errors = pool.map(
                lambda a: error_of(a, "--cuda-device-only", "-nocudainc"), toolkit.archs
            )
        archs = [arch for arch, error in zip(toolkit.archs, errors, strict=True) if not error]
        return (error_of((archs or toolkit.archs)[0]), [*map(str, archs)]), []

    context = [clang.answer, toolkit.fingerprint, *toolkit_flags(toolkit)]
    said, archs = remembered("clang", [clang.path, *clang.programs], ask, context)
    return said, archs
