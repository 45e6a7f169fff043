"""nvcc's command line, split into options as nvcc itself splits it."""

from __future__ import annotations

import itertools
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._base.errors import InputError
from .._base.limits import read_text
from .._cuda.version import Version
from .options import DISPENSABLE, SHORT_NAMES, TAKES_VALUE

_ATTACHED = re.compile(r"(-[IDULlO]|-[tm](?=\d+$))(.+)", re.DOTALL)
_FILE_WORD = re.compile(r'(?:\\.|"(?:\\.|[^"\\])*"|[^\s"\\])+|(")', re.DOTALL)
_LIST_ITEM = re.compile(r'(?:\\.|"[^"]*"|[^,"\\])+', re.DOTALL)
_FORWARDING = ("-forward-unknown-to-host-compiler", "-forward-unknown-opts")
_SINGLE_VALUED = {"-std", "-O", "-maxrregcount", "-rdc", "-default-stream", "-cudart"}
_SINGLE_VALUED |= {"-fmad", "-ftz", "-prec-div", "-prec-sqrt"}
# Its value looks like an option of nvcc's.
_OF_CLANG = "-Xcuda-ptxas"
_DEEPEST = 16
MAX_RESPONSE_BYTES = 16 << 20
_MOST_FILES = 1000


@dataclass(frozen=True)
class Option:
    """`name` is nvcc's short name, an unknown option's own, or empty for an input file."""

    name: str
    value: str | None
    tokens: tuple[str, ...]


def split_options(tokens: Sequence[str]) -> list[Option]:
    """Every token ends up in exactly one option, in order."""
    options = []
    rest = iter(tokens)
    for token in rest:
        spelling, equals, value = token.partition("=")
        name = SHORT_NAMES.get(spelling)
        if not token.startswith("-") or token == "-":
            options.append(Option("", token, (token,)))
        elif token == _OF_CLANG and (following := next(rest, None)) is not None:
            options.append(Option(token, following, (token, following)))
        elif name in TAKES_VALUE and not equals and (following := next(rest, None)) is not None:
            options.append(Option(name, following, (token, following)))
        elif name is None and (attached := _ATTACHED.fullmatch(token)):
            options.append(Option(attached[1], attached[2], (token,)))
        else:
            options.append(Option(name or spelling, value if equals else None, (token,)))
    return options


def overridden_by(words: Sequence[str], flags: Sequence[str]) -> list[str]:
    """The words and then the flags. An option that a flag sets again goes, or nvcc would warn."""

    def key(option: Option) -> str:
        macro = (option.value or "").partition("=")[0]
        return macro if option.name == "-D" else option.name * (option.name in _SINGLE_VALUED)

    again = set(map(key, split_options(flags))) - {""}
    return [*(t for o in split_options(words) if key(o) not in again for t in o.tokens), *flags]


def list_items(value: str) -> list[str]:
    """The items of a value such as `a,"b,c"`, without their quotes and backslashes."""
    return [re.sub(r'\\(.)|"', r"\1", item) for item in _LIST_ITEM.findall(value)]


def expand_option_files(tokens: Sequence[str], directory: Path) -> list[str]:
    """The tokens with each `--options-file` or `@file` replaced by what it holds.

    As for nvcc, even a nested file is relative to `directory`. Raises InputError.
    """
    return list(_expanded(tokens, directory, (), itertools.count(1)))


def expand_at_files(words: Sequence[str], directory: Path) -> Iterator[str]:
    """For a line of GCC's or Clang's, whose other options are not nvcc's."""
    for word in words:
        yield from expand_option_files([word], directory) if word.startswith("@") else [word]


def _expanded(
    tokens: Sequence[str], directory: Path, within: tuple[str, ...], opened: Iterator[int]
) -> Iterator[str]:
    for option in split_options(tokens):
        value = option.value or ""
        split: Callable[[str], list[str]]
        if option.name == "-optf" and value:
            files, split = list_items(value), _split_as_nvcc
        elif not option.name and value.startswith("@"):
            files, split = [value[1:]], shlex.split  # Not nvcc's own: ccache expands it.
        else:
            yield from option.tokens
            continue
        for file in files:
            path = os.path.join(directory, file)
            if path in within:
                raise InputError(f"the response file {path} includes itself")
            if len(within) >= _DEEPEST or next(opened) > _MOST_FILES:
                limits = f"{_DEEPEST} deep and {_MOST_FILES} in all"
                raise InputError(f"with {path}, response files pass the limit of {limits}")
            try:
                words = split(read_text(path, MAX_RESPONSE_BYTES))
            except (OSError, ValueError) as error:
                why = getattr(error, "strerror", None) or error
                raise InputError(f"can't read the response file {path}: {why}") from None
            yield from _expanded(words, directory, (*within, path), opened)


def _split_as_nvcc(text: str) -> list[str]:
    """nvcc takes out one level of backslashes, and then the double quotes that are left bare."""
    words = []
    for match in _FILE_WORD.finditer(re.sub(r"\\\r?\n", " ", text)):
        if match[1]:
            raise ValueError("it has a stray double quote")
        unescaped = re.sub(r"\\(.)", r"\1", match[0])
        words.append(re.sub(r'(\\.)|"', r"\1", unescaped))
    return words


def drop_newer_options(flags: Sequence[str], toolkit: Version) -> tuple[list[str], list[str]]:
    """The flags to keep, and a note for each that this nvcc lacks and the code doesn't need."""
    options = split_options(flags)
    forwards = any(option.name in _FORWARDING for option in options)
    kept: list[str] = []
    notes: list[str] = []
    for option in options:
        meant = _compression_in(option) or option
        known = DISPENSABLE.get(meant.name)
        if (
            known is None
            or toolkit >= known.since
            or known.value not in (None, meant.value)
            or (forwards and known.host_knows and not option.tokens[0].startswith("--"))
        ):
            kept += option.tokens
        else:
            spelt = " ".join(option.tokens)
            notes.append(f"dropped {spelt}: it is for CUDA {known.since} and newer")
    return kept, notes


def _compression_in(option: Option) -> Option | None:
    """fatbinary learnt `-compress-mode` together with nvcc, and some projects ask it directly."""
    match = re.fullmatch(r"--?compress-mode[= ](\w+)", option.value or "")
    if option.name == "-Xfatbin" and match:
        return Option("-compress-mode", match[1], option.tokens)
    return None
