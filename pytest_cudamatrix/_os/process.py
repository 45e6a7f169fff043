"""Child processes that never outlive us, flood us or pass through a shell."""

from __future__ import annotations

import contextlib
import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from . import reaper

# The first error is near the start of an output and the verdict near its end.
_KEPT_AT_EACH_END = 1 << 20
# One that is found may just have started another.
_SWEEPS = 20

_running: set[subprocess.Popen[bytes]] = set()
_guard = threading.Lock()


@dataclass(frozen=True)
class Finished:
    returncode: int
    output: str
    errors: str = ""
    timed_out: bool = False

    @property
    def text(self) -> str:
        return self.output + self.errors


class _Bounded:
    """Keeps both ends of a stream."""

    def __init__(self, log: IO[bytes] | None) -> None:
        self._log = log
        self._head, self._tail, self._dropped = bytearray(), bytearray(), 0

    def add(self, chunk: bytes) -> None:
        if self._log:
            self._log.write(chunk)
        (self._head if len(self._head) < _KEPT_AT_EACH_END else self._tail).extend(chunk)
        if (excess := len(self._tail) - _KEPT_AT_EACH_END) > 0:
            del self._tail[:excess]
            self._dropped += excess

    def text(self) -> str:
        gap = f"\n[{self._dropped} bytes left out]\n".encode() if self._dropped else b""
        return (self._head + gap + self._tail).decode(errors="replace")


def start(argv: Sequence[str | Path], **options: Any) -> subprocess.Popen[bytes]:
    """Start a child in a process group of its own. Every child is given to `end` at last."""
    with _guard:
        child = subprocess.Popen(argv, start_new_session=True, **options)
        _running.add(child)
    reaper.watch_group(child.pid)
    return child


def end(child: subprocess.Popen[bytes]) -> None:
    """Kill a child and all that it started: nvcc alone would leave cicc running."""
    with _guard:
        ours = child in _running
        _running.discard(child)
    if ours:
        _kill_group(child)
        reaper.forget_group(child.pid)
    child.wait()


def kill_all() -> None:
    """Kill every child that is still running; whoever waits for it then ends it."""
    with _guard:
        for child in _running:
            _kill_group(child)


def kill_marked(variable: str, value: str) -> None:
    """Kill what our children left outside their groups, as Ninja and daemons do. Only they have
    this variable with this value."""
    mark = os.fsencode(f"{variable}={value}")
    for _ in range(_SWEEPS):
        found = False
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                if mark in Path("/proc", name, "environ").read_bytes().split(b"\0"):
                    os.kill(int(name), signal.SIGKILL)
                    found = True
        if not found:
            return


def _kill_group(child: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)


def run(
    argv: Sequence[str | Path],
    *,
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    split_errors: bool = False,
    log: IO[bytes] | None = None,
    watching: Callable[[int], contextlib.AbstractContextManager[object]] = contextlib.nullcontext,
) -> Finished:
    """Run a program to its end, or to the timeout. Raises OSError if it can't start.

    Standard error is part of `output` unless `split_errors` is set. `watching` is given the
    child's id, and wraps the wait for it. `log` is given all of the output, as it comes.
    """
    deadline = time.monotonic() + timeout
    errors = subprocess.PIPE if split_errors else subprocess.STDOUT
    child = start(
        argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
    )
    streams = {pipe: _Bounded(log) for pipe in (child.stdout, child.stderr) if pipe}
    try:
        with watching(child.pid):
            timed_out = not _drain(child, streams, deadline)
    finally:
        end(child)
        for pipe in streams:
            pipe.close()
    output, *rest = (kept.text() for kept in streams.values())
    return Finished(child.returncode, output, "".join(rest), timed_out)


def _drain(
    child: subprocess.Popen[bytes], streams: Mapping[IO[bytes], _Bounded], deadline: float
) -> bool:
    """Read until the child is done. False if the deadline comes first."""
    with selectors.DefaultSelector() as selector:
        for pipe, kept in streams.items():
            selector.register(pipe, selectors.EVENT_READ, kept)
        while selector.get_map():
            if time.monotonic() > deadline:
                return False
            ready = selector.select(0.2)
            if not ready and child.poll() is not None:
                return True  # Something that it left behind holds the pipe open.
            for key, _ in ready:
                if chunk := os.read(key.fd, 1 << 18):
                    key.data.add(chunk)
                else:
                    selector.unregister(key.fileobj)
    try:
        child.wait(max(deadline - time.monotonic(), 0.1))
    except subprocess.TimeoutExpired:
        return False
    return True


def variables_now() -> dict[str, str]:
    """A copy of the environment. Unlike `dict`, it bears a variable's removal by another thread."""
    return {name: value for name in list(os.environ) if (value := os.getenv(name)) is not None}
