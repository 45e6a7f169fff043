"""What the two sources of toolkits have in common."""

from __future__ import annotations

import contextlib
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence

from ..._os import process

_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+(?=@)|(?<=/t/)[^/\s]+")


class SourceError(Exception):
    """A channel or an index could not be reached, or a download from it failed."""

    def __init__(self, message: str) -> None:
        super().__init__(without_credentials(message))


class NotOffered(SourceError):
    """The source answered, and does not have the package."""


def without_credentials(text: str) -> str:
    return _CREDENTIALS.sub("***", text)


def progress(line: str) -> None:
    print(without_credentials(line), file=sys.stderr, flush=True)


@contextlib.contextmanager
def with_lines(
    argv: Sequence[str], env: Mapping[str, str]
) -> Iterator[tuple[subprocess.Popen[bytes], Iterator[str]]]:
    """A child that downloads, and its lines as they come."""
    pipe = subprocess.PIPE
    child = process.start(
        argv, env=env, stdin=subprocess.DEVNULL, stdout=pipe, stderr=subprocess.STDOUT
    )
    assert child.stdout
    try:
        yield child, (line.decode(errors="replace").strip() for line in child.stdout)
    finally:
        process.end(child)
        child.stdout.close()
