"""What a host compiler says about itself."""

from __future__ import annotations

import hashlib
import os
import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from ..._base.errors import InputError
from ..._cuda.arch import Arch
from ..._cuda.version import Version
from ..._os import process
from ..._os.probe_cache import content_hash, remembered
from ..layout import MACHINE, is_native_program, real_folders
from .nvcc import clean_environment

# The first row whose macro is defined counts: most compilers also claim to be GCC.
_FAMILIES = (
    ("nvhpc", "__NVCOMPILER_MAJOR__", "__NVCOMPILER_MINOR__"),
    ("icx", "__INTEL_LLVM_COMPILER", ""),
    ("clang", "__clang_major__", "__clang_minor__"),
    ("gcc", "__GNUC__", "__GNUC_MINOR__"),
)
_MACHINES = {
    "__x86_64__": "x86_64",
    "__aarch64__": "aarch64",
    "__powerpc64__": "ppc64le",
    "__riscv": "riscv64",
    "__arm__": "arm",
    "__i386__": "i386",
}
_INCLUDE_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "DEPENDENCIES_OUTPUT")
_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc")


@dataclass(frozen=True)
class HostCompiler:
    """A C++ compiler for nvcc. Its `path` is not resolved: a compiler acts on its own name."""

    name: str
    path: Path
    family: str
    version: Version
    machine: str
    cross: bool
    system_includes: tuple[Path, ...] = field(default=(), repr=False)
    # The programs that it starts, such as cc1plus.
    programs: tuple[Path, ...] = field(default=(), repr=False)
    # What nvcc is given as -ccbin, if not its path: a folder, or "-" where nvcc finds it itself.
    ccbin: str = field(default="", repr=False)
    # A hash of what it said of itself, which shows what a wrapper script has added.
    answer: str = field(default="", repr=False)
    # What a clang can compile CUDA for, with the toolkit that it is paired with.
    archs: tuple[Arch, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        target = f" for {self.machine}" if self.cross else ""
        return f"{self.name} ({self.family} {self.version}{target})"

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the contents of the compiler and of the programs that it starts."""
        return content_hash([self.path, *self.programs]) + self.answer


def probe_host(name: str, path: Path) -> HostCompiler:
    """Raises InputError if it doesn't work as a C++ compiler."""

    if is_native_program(path) and Path(os.path.realpath(path)).name not in _LAUNCHERS:
        answer = remembered("compiler", [path], lambda: _ask(path), _context(path))
    else:  # What a wrapper runs can change while it stays the same.
        answer = _asked_in_this_run(path, (content_hash([path]), os.environ.get("PATH")))
    return HostCompiler(
        name,
        path,
        answer["family"],
        Version(answer["version"]),
        answer["machine"],
        answer["machine"] != MACHINE,
        real_folders(map(Path, answer["includes"])),
        tuple(map(Path, answer["programs"])),
        answer=answer["hash"],
    )


def _ask(path: Path) -> tuple[dict[str, Any], list[Path]]:
    done = _preprocess(path, "-dM", "-v", os.devnull)
    macros = dict(re.findall(r"^#define (\w+) (.*)$", done.output, re.M))
    family = next((row for row in _FAMILIES if row[1] in macros), None)
    if done.returncode or family is None:
        said = done.errors.strip().splitlines()[-1:] or [f"exit status {done.returncode}"]
        raise InputError(f"compiler-not-found: {path} is not a working C++ compiler: {said[0]}")
    listed = done.errors.partition("<...> search starts here:")[2].partition("End of search")[0]
    started = re.findall(r'^ "?(/[^"\n]*?)"? (?:-E|-cc1) ', done.errors, re.M)
    answer = {
        "family": family[0],
        "version": f"{macros[family[1]][:4]}.{macros.get(family[2], 0)}",
        "machine": next((m for macro, m in _MACHINES.items() if macro in macros), "unknown"),
        "includes": [line.strip() for line in listed.splitlines() if line.strip()],
        "programs": started,
        "hash": hashlib.sha256((done.output + done.errors).encode()).hexdigest()[:16],
    }
    return answer, [Path(program) for program in started]


def objection(host: HostCompiler, config: Path) -> str:
    """The #error that a toolkit's crt/host_config.h raises under this compiler, if any."""

    def ask() -> tuple[str, list[Path]]:
        done = _preprocess(host.path, "-D__CUDACC__", "-D__NVCC__", str(config))
        pattern = r"host_config\.h:\d+.*?error: (?:#error)?[\s\"-]*(.*?unsupported.*|unsupported.*)"
        match = re.search(pattern, done.errors, re.I)
        return match[1].partition(" The nvcc flag")[0].strip() if match else "", []

    files = [config, host.path, *host.programs]
    return str(remembered("pairing", files, ask, [host.answer]))


def _context(path: Path) -> list[str]:
    """What else decides which compiler runs."""
    return [os.environ.get(name, "") for name in ("GCC_EXEC_PREFIX", "COMPILER_PATH")]


@lru_cache(maxsize=64)
def _asked_in_this_run(path: Path, environment: object) -> dict[str, Any]:
    return _ask(path)[0]


def _preprocess(compiler: Path, *arguments: str) -> process.Finished:
    env = {k: v for k, v in clean_environment().items() if k not in _INCLUDE_VARIABLES}
    argv = [str(compiler), "-x", "c++", "-E", *arguments]
    try:
        done = process.run(argv, timeout=30, env=env, split_errors=True)
    except OSError as error:
        raise InputError(f"compiler-not-found: {compiler} can't start: {error.strerror}") from None
    if done.timed_out:
        raise InputError(f"compiler-not-found: {compiler} gave no answer in 30 s")
    return done
