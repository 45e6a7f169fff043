"""Reading files that others wrote, within stated limits."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .errors import InputError
from .text import decode

MAX_JSON_DEPTH = 32
MAX_ITEMS = 100_000


def too_large(name: object, limit: int) -> InputError:
    return InputError(f"{name} is larger than the limit of {limit >> 20:,} MiB")


def read_text(path: str | Path, limit: int) -> str:
    """Raises OSError, or InputError if it is too large. A pipe or a device has no size to ask."""
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size > limit or len(data := file.read(limit + 1)) > limit:
            raise too_large(path, limit)
    return decode(data)


def parse_json(text: str | bytes) -> Any:
    """Raises ValueError, also for what is nested too deeply."""
    too_deep = ValueError(f"it is nested deeper than the limit of {MAX_JSON_DEPTH}")
    try:
        data = json.loads(text, strict=False)
    except RecursionError:
        raise too_deep from None
    level = [data]
    for _ in range(MAX_JSON_DEPTH):
        inner = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
    if level:
        raise too_deep
    return data


def listed(name: str, value: Any, kind: Any, noun: str) -> list[Any]:
    """The items of an argument that takes one value of a type, or several.

    An object that has only `__getitem__`, such as a Triton kernel, would give items for ever.
    """
    if isinstance(value, kind):
        return [value]
    found, is_iterable = [], isinstance(value, Iterable) and not isinstance(value, bytes)
    for item in itertools.islice(value, MAX_ITEMS + 1) if is_iterable else [value]:
        if not isinstance(item, kind):
            raise InputError(f"{name}= takes {noun} or several, not a {type(item).__name__}")
        found.append(item)
    if len(found) > MAX_ITEMS:
        raise InputError(f"{name}= has more than the limit of {MAX_ITEMS:,} items")
    return found


def seconds(text: str) -> float:
    """A time limit as it is typed."""
    with contextlib.suppress(ValueError):
        if 0 < (number := float(text.strip().removesuffix("s"))) <= 1e6:
            return number
    raise InputError(f"{text!r} is not a number of seconds between 0 and a million")
