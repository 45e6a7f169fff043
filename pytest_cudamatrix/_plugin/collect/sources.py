"""`--cuda-sources`: each file as a test, with its options chosen by glob."""

from __future__ import annotations

import glob
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._base.errors import InputError
from ..._base.text import items
from ..._build.compiler import compiler_of
from ..._build.request import Kind
from ..._cell.build_args import BuildArgs, as_defines, as_paths
from ..._cmdline.main_function import has_main
from ..._matrix.cell_spec import CellSpec
from ..._matrix.matrix import Narrowing
from ..._verdict.accepting import accepted_codes
from ..marks import read_narrowing
from .items import Program, Source

# Values of these add up over all the lines that match a file. For the rest, the last line wins.
_LISTS = ("flags", "includes", "defines", "link", "kernels", "args", "accept")
_MARKER_KEYS = ("archs", "toolkits", "compilers", "per", "stand_in")
_KEYS = (*_LISTS, *_MARKER_KEYS, "cwd", "skip_statuses", "run", "main")
_RUN_KEYS = {"args", "cwd", "skip_statuses"}


@dataclass(frozen=True)
class SourceOptions:
    files: frozenset[Path]
    values: tuple[tuple[str, str], ...]
    folder: Path
    pattern: str


def _matches(folder: Path, pattern: str) -> list[Path]:
    whole = os.path.join(glob.escape(str(folder)), os.path.expanduser(pattern))
    found = glob.glob(whole, recursive=True) or [os.path.join(folder, pattern)]
    # Unlike `Path`, `os.path` takes a name that is too long for one that is not there.
    inside = (str(p) for name in filter(os.path.isdir, found) for p in Path(name).glob("**/*.cu"))
    return sorted({Path(os.path.normpath(p)) for p in (*found, *inside) if os.path.isfile(p)})


def has_wildcard(pattern: str) -> bool:
    return glob.escape(pattern) != pattern


def sources_at(folder: Path, pattern: str) -> list[Path]:
    """A folder or `src/*` means the .cu files there, without those of CMake's own probes."""
    found = _matches(folder, pattern)
    if pattern.endswith("*"):
        found = [path for path in found if path.suffix == ".cu"]
    if "CMakeFiles" in pattern:
        return found
    return [path for path in found if "CMakeFiles" not in path.parts]


def find_sources(patterns: Iterable[tuple[Path, str]]) -> list[Path]:
    found: dict[Path, None] = {}
    for folder, pattern in patterns:
        parts = [pattern] if sources_at(folder, pattern) else re.split(r"[,;\s]+", pattern)
        for part in parts:
            if not (part and (matches := sources_at(folder, part))):
                raise InputError(f"--cuda-sources: {part!r} matches no source under {folder}")
            found.update(dict.fromkeys(matches))
    return list(found)


def read_rules(lines: Iterable[str], folder: Path) -> list[SourceOptions]:
    rules = []
    for line in map(str.strip, lines):
        if not line or line.startswith("#"):
            continue
        try:
            pattern, *words = shlex.split(line)
            values = tuple(_setting(word, folder) for word in words)
            if not (files := _matches(folder, pattern)):
                raise ValueError(f"{pattern!r} matches no file under {folder}")
        except ValueError as error:
            raise InputError(f"cuda_source_options: {line}: {error}") from None
        rules.append(SourceOptions(frozenset(files), values, folder, pattern))
    return rules


def _setting(word: str, folder: Path) -> tuple[str, str]:
    key, equals, value = word.partition("=")
    if key not in _KEYS:
        raise ValueError(f"{key!r} is not one of {', '.join(_KEYS)}; quote a value that has spaces")
    if not equals:
        raise ValueError(f"{key} needs a value, as in {key}=..., with no space around the =")
    if key == "skip_statuses" and not all(word.isdecimal() for word in items(value)):
        raise ValueError("skip_statuses takes exit statuses, as in 2,77")
    if key in ("run", "main", "stand_in") and value.lower() not in ("true", "false"):
        raise ValueError(f"{key} is true or false")
    if key in _MARKER_KEYS:
        narrowing_in({key: value})
    if key == "accept":
        accepted_codes(value)
    if key == "cwd" and not os.path.isdir(folder / value):
        raise ValueError(f"there is no folder {folder / value}")
    for part in shlex.split(value) if key in _LISTS else ():
        if key == "link" and not _matches(folder, part):
            raise ValueError(f"link: {part!r} matches no file under {folder}")
    return key, value


def accepted_warnings(rules: Sequence[SourceOptions]) -> dict[Path, tuple[str, ...]]:
    found: dict[Path, tuple[str, ...]] = {}
    for rule in rules:
        codes = accepted_codes(value for key, value in rule.values if key == "accept")
        found |= {file: (*found.get(file, ()), *codes) for file in rule.files if codes}
    return found


def values_for(source: Path, rules: Sequence[SourceOptions]) -> list[tuple[str, str]]:
    return [pair for rule in rules if source in rule.files for pair in rule.values]


def narrowing_in(values: Mapping[str, str]) -> Narrowing:
    return read_narrowing(
        archs=values.get("archs"),
        toolkits=values.get("toolkits"),
        compilers=values.get("compilers"),
        per=values.get("per", ""),
        stand_in=values.get("stand_in", "true").lower() == "true",
    )


def source_of(source: Path, rules: Sequence[SourceOptions], per: str) -> Source:
    given = values_for(source, rules)
    last = {"per": per, "skip_statuses": "77", "run": "true", **dict(given)}
    lists = {
        key: [w for k, value in given if k == key for w in shlex.split(value)] for key in _LISTS
    }
    folder = rules[0].folder if given else source.parent
    program = last["main"].lower() == "true" if "main" in last else has_main(source)

    linked = [path for pattern in lists["link"] for path in _matches(folder, pattern)]
    defines = (define.partition("=") for define in lists["defines"])
    named = {name: value if equals else None for name, equals, value in defines}

    def args_for(spec: CellSpec) -> BuildArgs:
        makes_objects = compiler_of(spec.compiler or "").compiles_host_code
        alone: Kind = "object" if makes_objects and not linked else "module"
        return BuildArgs(
            folder,
            tuple(dict.fromkeys([source, *linked])),
            flags=tuple(lists["flags"]),
            defines=as_defines(named),
            includes=as_paths("includes", lists["includes"], folder),
            kind="executable" if program else alone,
            kernels=tuple(lists["kernels"]),
        )

    narrowing = narrowing_in(last)
    if not (program and last["run"].lower() == "true"):
        return Source(args_for, narrowing, used_keys=frozenset(_KEYS) - _RUN_KEYS)
    cwd = folder / last["cwd"] if "cwd" in last else source.parent
    statuses = [int(word) for word in items(last["skip_statuses"])]
    return Source(args_for, narrowing, Program(lists["args"], cwd, statuses), frozenset(_KEYS))
