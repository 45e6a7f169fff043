"""The names of CUDA compilers, as users type them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from .._base.errors import InputError

# The two that come with a toolkit. Its default is the first that it has.
OF_THE_TOOLKIT = ("nvcc", "nvrtc")
_CLANG = re.compile(r"clang(?:\+\+)?(?:-?(\d[\d.]*))?")


def kind_of(name: str) -> str:
    """`clang` for each of its names and paths. Any other name stays."""
    return "clang" if _CLANG.fullmatch(os.path.basename(name)) else name


def clang_version_in(name: str) -> str:
    match = _CLANG.fullmatch(name)
    return (match and match[1]) or ""


def parse_compilers(words: Iterable[str]) -> tuple[str, ...]:
    names = [word if os.sep in word else word.lower() for word in words]
    for name in names or [""]:
        if kind_of(name) not in (*OF_THE_TOOLKIT, "clang"):
            raise InputError(f"{name!r} is not one of nvcc, nvrtc, or a clang such as clang++-19")
    return tuple(sorted(set(names)))
