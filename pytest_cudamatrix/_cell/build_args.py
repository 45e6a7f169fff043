"""The arguments of a build, checked; and the request that they make in a cell."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from .._base.diagnosis import Diagnosis
from .._base.errors import InputError
from .._base.limits import listed
from .._build.compiler import compiler_of, environment_of
from .._build.request import KINDS, Kind, Request
from .._cmdline.parse import expand_option_files, overridden_by, split_options
from .._cuda.arch_list import ArchList
from .._cuda.arch_syntax import parse_explicit
from .._cuda.flags import Flag, option_of
from .._matrix.cell_spec import CellSpec
from .._toolkit.host_compiler import find_host
from .._toolkit.probe.host import HostCompiler
from .._verdict.accepting import accepted_codes

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_MACRO = re.compile(r"[A-Za-z_]\w*(?:\([\w, .]*\))?", re.ASCII)


@dataclass(frozen=True)
class BuildArgs:
    """What a test asks to have built, in whichever cell. The compiler runs in `folder`."""

    folder: Path
    sources: tuple[Path, ...] = ()
    code: str | None = None
    flags: tuple[str, ...] = ()
    defines: tuple[tuple[str, str | None], ...] = ()
    includes: tuple[Path, ...] = ()
    kind: Kind = "module"
    kernels: tuple[str, ...] = ()
    archs: ArchList | None = None
    lto: bool = False
    # `archs` is the cell's own list, in the form that the project builds.
    is_fitted: bool = False
    # In place of the cell's own.
    host: HostCompiler | None = None
    # What the report should say of how these arguments came about.
    notes: tuple[str, ...] = ()
    warnings: tuple[Diagnosis, ...] = ()
    # The codes of warnings, and of refusals by a target GPU, that are known and no fault.
    accept: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        kind = self.kind
        if bool(self.sources) == (self.code is not None) or not isinstance(self.code, str | None):
            raise InputError("build() takes either a source's path or code= with its text")
        if kind not in KINDS:
            raise InputError(f"kind={kind!r} is not one of {', '.join(KINDS)}")
        if kind in ("ptx", "object") and len(self.sources) > 1:
            raise InputError(
                f"kind={kind!r} takes one source; a module or executable links several"
            )
        if kind == "ptx" and self.lto:
            raise InputError("kind='ptx' can't be built with lto=True")


def build_args(
    folder: Path,
    /,
    source: Paths | None = None,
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
) -> BuildArgs:
    """The arguments of `Cell.build`, in a test that lies in `folder`."""
    return BuildArgs(
        folder,
        as_paths("source", source, folder),
        code,
        as_flags(flags),
        as_defines(defines),
        as_paths("includes", includes, folder),
        kind,
        tuple(listed("kernels", kernels, str, "a C++ name")),
        _as_archs(archs),
        lto,
        accept=accepted_codes(accept),
    )


def request_for(
    args: BuildArgs, spec: CellSpec, root: Path, added: Iterable[Flag] = (), line_info: bool = False
) -> Request:
    """The build in one cell. An `added` flag yields to the test's own choice."""
    assert spec.toolkit is not None and spec.compiler is not None and spec.archs is not None
    own = [flag for flag in args.flags if isinstance(flag, Flag)]
    generated = (*unclaimed(added, (*args.flags, *spec.flags)), *own)
    plain = [flag for flag in args.flags if not isinstance(flag, Flag)]
    takes_cuda_flags = compiler_of(spec.compiler).compiles_device_code
    if takes_cuda_flags:
        plain = overridden_by(expand_option_files(plain, args.folder), spec.flags)
    if line_info and takes_cuda_flags and not {"-G", "-lineinfo"} & {*generated, *plain}:
        plain = ["-lineinfo", *plain]
    host, options = args.host or spec.host, split_options(plain)
    named = [option.value or "" for option in options if option.name == "-ccbin"]
    if named and compiler_of(spec.compiler).compiles_host_code:
        if spec.clang:
            raise InputError("clang compiles the host code itself, so it takes no -ccbin")
        if spec.host_name:
            raise InputError("-ccbin would override --cuda-host-compilers; take one of them out")
        host = find_host(named[-1])
        plain = [token for option in options if option.name != "-ccbin" for token in option.tokens]
    return Request(
        spec.toolkit,
        spec.compiler,
        host,
        args.archs or spec.archs,
        args.folder,
        root,
        sources=args.sources,
        code=args.code,
        generated=generated,
        flags=tuple(plain),
        defines=args.defines,
        # Inline code has no folder of its own in which to look for headers.
        includes=(*args.includes, *(() if args.sources else (args.folder,))),
        kind=args.kind,
        kernels=args.kernels,
        wants_lto=args.lto,
        env=environment_of(spec.compiler, dict(spec.variables)),
    )


def _as_archs(archs: object) -> ArchList | None:
    if archs is None or isinstance(archs, ArchList):
        return archs
    return parse_explicit(",".join(map(str, listed("archs", archs, str | int, "an architecture"))))


def as_paths(name: str, value: Paths | None, folder: Path) -> tuple[Path, ...]:
    paths = () if value is None else listed(name, value, str | os.PathLike, "a path")
    return tuple(folder / path for path in paths)


def as_defines(defines: Mapping[str, object] | None) -> tuple[tuple[str, str | None], ...]:
    if defines is None:
        return ()
    if not isinstance(defines, Mapping):
        raise InputError(f"defines= takes a dict such as {{'N': 4}}, not {defines!r}")
    for name in defines:
        if not (isinstance(name, str) and _MACRO.fullmatch(name)):
            raise InputError(f"defines= has the key {name!r}, which is not a macro's name")
    return tuple(
        (name, None if value is None else str(int(value) if isinstance(value, bool) else value))
        for name, value in defines.items()
    )


def as_flags(flags: str | Iterable[str]) -> tuple[str, ...]:
    if isinstance(flags, str) and not isinstance(flags, Flag):
        try:
            flags = shlex.split(flags)
        except ValueError as error:
            raise InputError(f"flags={flags!r} can't be split: {error}") from None
    return tuple(listed("flags", flags, str, "a string"))


def unclaimed(added: Iterable[Flag], given: Iterable[str]) -> list[Flag]:
    """Those of the `added` flags whose option is not among the `given` ones."""
    bare = [flag.lstrip("-") for flag in given]
    return [
        flag
        for flag in added
        if not any(word.startswith(_stem(flag)) for word in bare if len(_stem(flag)) > 1)
    ]


def _stem(flag: Flag) -> str:
    return option_of(flag).name.lstrip("-")
