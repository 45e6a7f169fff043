"""CMake's build and test presets, which have to work in the cell's build folder."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence
from typing import Any

from .._base.errors import InputError
from .._base.limits import parse_json, read_text
from .workspace import Workspace

_OURS = "cudamatrix"
_MOST_BYTES = 16 << 20


def value_of(option: str, words: Sequence[str]) -> str:
    """The last value of one of CMake's long options, or nothing."""
    parts = [part for word in words for part in word.split("=", word.startswith("--"))]
    return next((b for a, b in reversed([*itertools.pairwise(parts)]) if a == option), "")


def check_presets(configure: Sequence[str], build: Sequence[str], test: Sequence[str]) -> None:
    if value_of("--preset", [*build, *test]) and not value_of("--preset", configure):
        raise InputError(
            "a build or test preset needs its configure preset: add --cuda-cmake-args=--preset=NAME"
        )


def for_the_cell(
    kind: str, words: Sequence[str], configure: Sequence[str], workspace: Workspace
) -> list[str]:
    """The words, with a preset of this kind that inherits from theirs and has the cell's folder.

    It joins the user presets of the cell's copy, since no option overrides a preset's folder.
    """
    path = workspace.folder / "CMakeUserPresets.json"
    try:
        presets: Any = {"version": 3}
        presets = parse_json(read_text(path, _MOST_BYTES)) if path.exists() else presets
        parents = {"configure": configure, kind: words}
        for each, parent in parents.items():
            own = {"name": _OURS, "inherits": value_of("--preset", parent)}
            own |= (
                {"configurePreset": _OURS} if each == kind else {"binaryDir": str(workspace.build)}
            )
            others = [p for p in presets.get(f"{each}Presets", ()) if p["name"] != _OURS]
            presets[f"{each}Presets"] = [*others, own]
    except (ValueError, LookupError, TypeError, AttributeError):
        return list(words)  # CMake says what is wrong with the file.
    path.unlink(missing_ok=True)
    path.write_text(json.dumps(presets))
    name = value_of("--preset", words)
    pairs = itertools.pairwise(["", *words])
    rest = [b for a, b in pairs if "--preset" not in (a, b) and b != f"--preset={name}"]
    return [f"--preset={_OURS}", *rest]
