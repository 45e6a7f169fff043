"""A stand-in's question, and its answer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Question(NamedTuple):
    verb: str
    numbers: Sequence[int]
    parts: Sequence[bytes]


class Answer(NamedTuple):
    value: int = 0
    detail: int = 0
    data: bytes = b""
