"""One call of a tool that is stood in for, and the build of a project that it may be part of."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from .._build.cache.commands import CommandCache
from .._os.locks import JobSlots
from .tool_main import ERRORS, OUT


@dataclass(frozen=True)
class Invocation:
    """`argv` starts with the real tool."""

    argv: list[str]
    cwd: str
    env: dict[str, str]


class Plan(NamedTuple):
    """The lines are tried in turn until one succeeds. There are none if the result is known."""

    lines: list[list[str]]
    added: dict[str, str] = {}  # noqa: RUF012 (never changed)
    # The streams of the last line that the stand-in is to read. It shares the others.
    captured: tuple[int, ...] = (OUT, ERRORS)


class Result(NamedTuple):
    status: int = 0
    out: bytes = b""
    errors: bytes = b""


class ToolCall(Protocol):
    def plan(self) -> Plan: ...

    def finish(self, result: Result) -> Result:
        """What the stand-in is to print and exit with."""


@dataclass
class ProjectBuild:
    """What a project's steps have beyond the cell's environment. They write only within `root`."""

    root: Path
    protected: tuple[Path, ...]
    slots: JobSlots
    # None under --cuda-no-cache.
    cache: CommandCache | None
    # It is the same in all the processes of one run, and in no other.
    run: str
    # The files within `root` that compilers have read.
    read: set[str] = field(default_factory=set)
