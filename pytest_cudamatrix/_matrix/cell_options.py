"""Reading the flags and variables that the user gives every cell."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Sequence

from .._base.errors import InputError
from .._cmdline.archs import ARCH_OPTIONS
from .._cmdline.parse import split_options
from .axes import placeholders_in

_THE_CELLS_VARIABLES = re.compile(
    r"PATH|CUDA_(?:HOME|PATH|VISIBLE_DEVICES)|CUDACXX|CUDAARCHS|CMAKE_CUDA_ARCHITECTURES"
    r"|TORCH_CUDA_ARCH_LIST|_?CUDAMATRIX_\w+"
)


def split_words(lines: Iterable[str]) -> tuple[str, ...]:
    try:
        return tuple(word for line in lines for word in shlex.split(line))
    except ValueError as error:
        raise InputError(f"it can't be split into words: {error}") from None


def parse_flags(lines: Iterable[str]) -> tuple[str, ...]:
    flags = split_words(lines)
    _refuse_the_toolkits_folder(flags)
    for option in split_options(flags):
        if option.name in (*ARCH_OPTIONS, "-ccbin"):
            raise InputError(
                f"{option.tokens[0]} is the cell's to set: "
                "use --cuda-archs and --cuda-host-compilers"
            )
    return flags


def parse_variables(lines: Sequence[str]) -> tuple[tuple[str, str], ...]:
    _refuse_the_toolkits_folder(lines)
    found = {}
    for line in lines:
        match = re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]*)(?: += *|=)([^\0]*)", line)
        if not match:
            raise InputError(f"{line!r} is not a variable and its value, as in KERNEL_IMPL=tiled")
        if _THE_CELLS_VARIABLES.fullmatch(match[1]):
            raise InputError(f"{match[1]} is the cell's to set, from its toolkit and its GPU")
        found[match[1]] = match[2]
    return tuple(found.items())


def _refuse_the_toolkits_folder(words: Sequence[str]) -> None:
    """It is not known before the cell is entered, and may differ between machines."""
    if "cuda_home" in placeholders_in(words):
        raise InputError("{cuda_home} is only for a project's commands and CMake's arguments")
